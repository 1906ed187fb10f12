"""An address or a reusable name means the pod that held it when the records were made."""

import asyncio

import pytest

from resolver.core.records import POD
from resolver.core.time.coverage import Collection
from resolver.protocols.otlp.json_request import JsonRequest
from resolver.protocols.otlp.protobuf_request import ProtobufRequest
from testbed import objects as o
from testbed.clock import Clock
from testbed.stores import ScriptedStore, resolver_over
from tests.protocols.otlp.inline import Inline
from tests.protocols.otlp.messages import REQUESTS, attributes, timed

IP, CONTAINER, DAY = "10.0.0.1", "c" * 64, 86_400
WEB = o.obj("StatefulSet", "web")
BY_ADDRESS = {"k8s.pod.ip": IP}
BY_NAME = {"k8s.namespace.name": "shop", "k8s.pod.name": "web-1"}
OLD, NEW = (f"{letter * 8}-0000-4000-8000-000000000000" for letter in "ab")

each_reusable_key = pytest.mark.parametrize("key", [BY_ADDRESS, BY_NAME], ids=["address", "name"])


class Scene:
    """A proxy that has watched for a minute, in which the pod `OLD` has had both keys."""

    def __init__(self, signal, as_json, wait=0, **options):
        self.signal, self.clock = signal, Clock()
        old = self.pod(OLD, o.START, container_ids={"app": CONTAINER})
        self.store = ScriptedStore([WEB, old], clock=self.clock, **options)
        self.proxy = Inline(resolver_over(self.store), as_json=as_json, wait=wait)
        self.clock.advance(60)

    def pod(self, uid, created=None, name="web-1", **fields):
        created, letter = created or self.clock.stamp(), uid[0]
        spec = {"containers": [o.container(image=f"web:{letter}")]}
        fields = {"ip": IP, "node": f"node-{letter}", "started": created} | fields
        return o.pod(name, WEB, uid=uid, creationTimestamp=created, spec=spec, **fields)

    def start(self, uid, **fields):
        self.store.put(o.record(self.pod(uid, **fields)))
        return self.clock.time

    def delete(self, uid):
        self.store.delete(uid)
        return self.clock.time

    async def export(self, *resources):
        sent = await self.proxy.export(timed(self.signal, *resources), self.signal)
        return [attributes(sent, index) for index in range(len(resources))]

    def enriched(self, key, *times, peer=""):
        request = timed(self.signal, (key, *times))
        return attributes(asyncio.run(self.proxy.export(request, self.signal, peer)))

    def named(self, key, *times, peer=""):
        """The UID that the resource gets. Without one, it must get nothing at all."""
        got = self.enriched(key, *times, peer=peer)
        assert "k8s.pod.uid" in got or got == key
        return got.get("k8s.pod.uid")


@pytest.fixture(params=[(s, j) for s in REQUESTS for j in (False, True)], ids=str)
def scene_with(request):
    return lambda **options: Scene(*request.param, **options)


@pytest.fixture
def scene(scene_with):
    return scene_with()


@each_reusable_key
def test_a_late_record_gets_the_pod_that_made_it(scene, key):
    assert scene.named(key, scene.clock.time) == OLD
    made = scene.delete(OLD) - 3
    scene.clock.advance(0.5)
    scene.start(NEW)
    now = scene.clock.advance(0.5)
    for _ in range(2):
        got = asyncio.run(scene.export((key, made), (key, now)))
        facts = ("k8s.pod.uid", "container.image.tag", "k8s.node.name")
        assert [[each[fact] for fact in facts] for each in got] == [
            [OLD, "a", "node-a"],
            [NEW, "b", "node-b"],
        ]


@each_reusable_key
@pytest.mark.parametrize("pause", [0, 0.5, 30])
def test_records_that_straddle_two_holders_are_left_unnamed(scene, key, pause):
    ended = scene.delete(OLD)
    scene.clock.advance(pause)
    began = scene.start(NEW)
    scene.clock.advance(1)
    assert scene.named(key, began + 0.1) == NEW
    assert scene.named(key, ended - 0.1, began + 0.1) is None
    assert scene.named(key, ended - 0.1, 0) is None


@each_reusable_key
def test_data_older_than_the_only_known_holder_is_left_unnamed(scene_with, key):
    scene = scene_with(retention=20)
    ended = scene.delete(OLD)
    scene.clock.advance(30)
    scene.store.expire()
    began = scene.start(NEW)
    assert scene.store.pod(OLD) is None
    for made in (began - 3, ended - 1, began - DAY):
        assert scene.named(key, made) is None
        assert scene.named(key, made, began) is None


@each_reusable_key
def test_a_clock_that_is_a_little_off_costs_no_name(scene, key):
    assert scene.named(key, scene.clock.time + 4) == OLD
    assert scene.named(key, scene.clock.time + 6) is None
    ended = scene.delete(OLD)
    scene.clock.advance(30)
    began = scene.start(NEW)
    assert [scene.named(key, ended + late) for late in (1.9, 2.1)] == [OLD, None]
    assert [scene.named(key, began - early) for early in (1.9, 2.1)] == [NEW, None]


@each_reusable_key
@pytest.mark.parametrize("max_history", [1000, 0])
def test_skew_names_nobody_between_two_close_holders(scene_with, key, max_history):
    """That holds even once the first has been evicted."""
    scene = scene_with(max_history=max_history)
    ended = scene.delete(OLD)
    scene.clock.advance(2)
    scene.start(NEW)
    assert scene.named(key, ended + 1.5) is None


@each_reusable_key
def test_skew_names_nobody_just_after_a_gap(scene, key):
    """A pod that we never saw may have had the key until the gap's end."""
    ended = scene.delete(OLD)
    scene.store.writer.add_gap(Collection(POD), ended + 10, scene.clock.advance(20))
    scene.clock.advance(2)
    assert scene.named(key, scene.start(NEW) - 1) is None


@each_reusable_key
def test_a_span_may_end_just_after_its_pod(scene, key):
    ended = scene.delete(OLD)
    scene.clock.advance(10)
    assert scene.named(key, ended - 20, ended + 4.9) == OLD
    assert scene.named(key, ended - 20, ended + 5.1) is None


def test_a_pod_starting_on_the_node_casts_doubt_on_the_address_but_not_the_name(scene):
    ended = scene.delete(OLD)
    scene.clock.advance(2)
    scene.start(NEW, name="web-2", ip=(), node="node-a")
    assert scene.named(BY_ADDRESS, ended - 1) == OLD
    assert scene.named(BY_ADDRESS, ended + 1) is None
    assert scene.named(BY_NAME, ended - 1, ended + 2) == OLD


@each_reusable_key
def test_records_without_a_time_are_from_when_they_arrive(scene, key):
    assert scene.named(key, 0) == OLD
    scene.delete(OLD)
    scene.clock.advance(3)
    assert scene.named(key, 0) is None
    scene.start(NEW)
    assert scene.named(key, 0) == NEW


def test_a_key_that_is_never_reused_needs_no_times(scene, monkeypatch):
    for value in o.deployment("cart"):
        scene.store.put(o.record(value))
    for encoding in (JsonRequest, ProtobufRequest):
        monkeypatch.setattr(encoding, "time_range", None)
        monkeypatch.setattr(encoding, "time_ranges", None)
    for key in ({"k8s.pod.uid": OLD}, {"container.id": CONTAINER}):
        assert scene.enriched(key | BY_ADDRESS | BY_NAME, 1)["k8s.workload.name"] == "web"
    random_name = BY_NAME | {"k8s.pod.name": o.deployment("cart")[-1]["metadata"]["name"]}
    assert scene.enriched(random_name, 1)["k8s.workload.name"] == "cart"
    with pytest.raises(TypeError):
        scene.enriched(BY_ADDRESS, 1)


@each_reusable_key
def test_a_deleted_pod_does_not_name_the_next_holders_first_records(scene, key):
    assert scene.named(key, scene.clock.time) == OLD
    scene.delete(OLD)
    assert scene.named(key, scene.clock.advance(3)) is None


def test_a_connections_address_must_also_be_the_pods_now(scene):
    made = scene.clock.time - 1
    assert scene.named({}, made, peer=IP) == OLD
    scene.delete(OLD)
    assert scene.named({}, made, peer=IP) is None
    scene.start(NEW)
    assert scene.named({}, made, peer=IP) is None
    assert scene.named({}, scene.clock.advance(1), peer=IP) == NEW


def test_a_warm_proxy_does_not_name_a_pod_a_day_after_it_finished(scene):
    scene.store.put(o.record(scene.pod(OLD, o.START, phase="Succeeded")))
    ran = scene.clock.time - 1
    assert scene.named(BY_ADDRESS, ran) == scene.named(BY_ADDRESS, 0) == OLD
    scene.clock.advance(DAY)
    assert scene.named(BY_ADDRESS, scene.clock.time) is scene.named(BY_ADDRESS, 0) is None
    assert scene.named(BY_ADDRESS, ran) == OLD


@pytest.mark.parametrize(
    ("flushes", "pause", "starts_on_the_node"),
    [([0], 3, False), ([0, 2, 2], 5, False), ([33], 5, True)],
)
def test_the_last_flushes_leave_the_next_holder_its_wait(
    scene_with, flushes, pause, starts_on_the_node
):
    scene = scene_with(wait=0.001)
    scene.delete(OLD)
    for after in flushes:
        scene.named(BY_ADDRESS, scene.clock.advance(after))
    now = scene.clock.advance(pause)
    if starts_on_the_node:
        scene.start(NEW, ip=(), node="node-a")

    async def report_meanwhile(lookups, seconds):
        scene.start(NEW, node="node-a")

    scene.proxy.backend.waiters.settle = report_meanwhile
    assert scene.named(BY_ADDRESS, now) == NEW


def test_a_sender_that_outlives_its_pod_is_held_only_a_few_times():
    scene, held = Scene("traces", False, wait=0.01), []
    scene.delete(OLD)

    async def note(lookups, seconds):
        held.append(scene.clock.time)

    scene.proxy.backend.waiters.settle = note
    for _ in range(200):
        assert scene.named(BY_ADDRESS, scene.clock.advance(2.5)) is None
    assert len(held) == 8


def test_a_stale_cluster_names_pods_only_by_keys_that_are_never_reused(scene):
    cart = o.deployment("cart", ip="10.0.0.2")
    for value in cart:
        scene.store.put(o.record(value))
    reusable = [BY_ADDRESS, BY_NAME, {"k8s.pod.ip": "10.0.0.2"}]
    lasting = [{"k8s.pod.uid": OLD}, {"container.id": CONTAINER}]
    lasting.append(BY_NAME | {"k8s.pod.name": cart[-1]["metadata"]["name"]})
    for stale in (False, True, False):
        scene.store.set_state(ready=True, stale=stale)
        got = asyncio.run(scene.export(*[(key, 0) for key in reusable + lasting]))
        workloads = [each.get("k8s.workload.name") for each in got]
        assert workloads == ([None] * 3 if stale else ["web", "web", "cart"]) + [
            "web",
            "web",
            "cart",
        ]
        assert scene.named({}, 0, peer=IP) == (None if stale else OLD)


def test_a_starting_pod_is_known_by_the_address_in_its_annotation(scene):
    earlier = scene.clock.time - 20
    scene.start(OLD, created=o.START, phase="Succeeded")
    scene.clock.advance(20)
    annotations = {"cni.projectcalico.org/podIPs": f"{IP}/32"}
    scene.start(NEW, name="web-2", ip=(), phase="Pending", annotations=annotations)
    assert scene.named(BY_ADDRESS, scene.clock.advance(2)) == NEW
    assert scene.named(BY_ADDRESS, earlier) == OLD
