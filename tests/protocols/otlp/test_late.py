"""Records that are older than memory get their pod from the history database."""

import asyncio
import time

import pytest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from resolver.history.connection import HistoryError
from resolver.protocols.otlp.status import ExportError
from testbed import objects as o
from testbed.clock import Clock
from testbed.history import Recording, just_listed
from testbed.stores import ScriptedStore
from tests.protocols.otlp.inline import Inline
from tests.protocols.otlp.messages import attributes, timed
from tests.protocols.otlp.test_sdk import exporter_for
from tests.protocols.otlp.wire import Proxied, Sink

IP, CONTAINER, DAY = "10.0.0.1", "c" * 64, 86_400
OLD, NEXT, LIVE = (f"{letter * 8}-0000-4000-8000-000000000000" for letter in "abd")
WEB = o.obj("StatefulSet", "web")
KEYS = {
    "uid": {"k8s.pod.uid": OLD},
    "container": {"container.id": CONTAINER},
    "name": {"k8s.namespace.name": "shop", "k8s.pod.name": "web-1"},
    "address": {"k8s.pod.ip": IP},
}


class Yesterday:
    """`OLD` and then `NEXT` had a name and an address. A day later, a new proxy sees `LIVE`."""

    def __init__(self, location, api_uid="api", **options):
        api = o.service("kubernetes", "10.96.0.1", namespace="default", uid=api_uid)
        self.location, self.api = location, api
        self.clock = clock = Clock()
        clock.time = float(int(time.time()) - 2 * DAY)
        store = ScriptedStore([api, WEB], clock=clock, name="main")
        earlier = Recording(location, just_listed(store))
        self.during = {}
        for uid, container in ((OLD, CONTAINER), (NEXT, "e" * 64)):
            clock.advance(60)
            earlier.store.put(o.record(self._pod(uid, container)))
            earlier.flush()
            self.during[uid] = clock.time + 30
            clock.advance(60)
            earlier.store.delete(uid)
            earlier.flush()
        clock.advance(60)
        earlier.flush()
        earlier.close()
        clock.advance(DAY)
        store = ScriptedStore([api, WEB, self._pod(LIVE, "f" * 64)], clock=clock, name="main")
        clock.advance(10)
        self.replica = Recording(location, just_listed(store))
        self.replica.flush()
        backend = self.replica.backend
        self.proxy = Inline(backend.resolver, backend=backend, **options)

    def _pod(self, uid, container):
        now, ids = self.clock.stamp(), {"app": container}
        fields = {"ip": IP, "node": "node-a", "started": now, "container_ids": ids}
        return o.pod("web-1", WEB, uid=uid, creationTimestamp=now, **fields)

    def export(self, *resources, peer=""):
        sent = self.replica.run(self.proxy.export(timed("traces", *resources), peer=peer))
        return [attributes(sent, index) for index in range(len(resources))]

    def uids(self, *resources, peer=""):
        got = self.export(*resources, peer=peer)
        return [each["k8s.pod.uid"] if "k8s.workload.name" in each else None for each in got]


@pytest.fixture
def scene(history):
    scene = Yesterday(history, wait=30)
    yield scene
    scene.replica.close()


def break_database(scene, *, hangs=False):
    """Returns the list of the reads that are tried from now on."""
    reads = []

    async def recall(spans):
        reads.append(spans)
        await asyncio.sleep(3600 if hangs else 0)
        raise HistoryError("it is down")

    scene.replica.reader.recall = recall
    return reads


def test_each_key_finds_the_pod_of_its_time(scene):
    then, later = scene.during[OLD], scene.during[NEXT]
    assert scene.uids(*[(key, then, then + 1) for key in KEYS.values()]) == [OLD] * 4
    assert scene.proxy.counted("otlp_resources") == dict.fromkeys(KEYS, 1)
    resources = [(KEYS[key], at) for key in ("name", "address") for at in (later, scene.clock.time)]
    assert scene.uids(*resources) == [NEXT, LIVE] * 2


def test_the_rules_are_those_of_memory(scene):
    then, later, address = scene.during[OLD], scene.during[NEXT], KEYS["address"]
    ended = then + 30
    assert scene.uids((address, then, ended + 4), (address, ended + 1)) == [OLD, OLD]
    assert scene.uids((KEYS["uid"], ended + 20)) == [OLD]
    unmatched = [
        (address, then, later),
        (address, ended + 20),
        (address, later + DAY / 2),
        (address | {"k8s.node.name": "node-b"}, then),
        (KEYS["uid"] | {"k8s.namespace.name": "other"}, then),
    ]
    assert scene.uids(*unmatched) == [None] * len(unmatched)
    assert scene.uids(({}, then), peer=IP) == [None]


def test_an_id_that_only_the_history_knows_still_beats_an_address(scene):
    # Memory can prove who had this address then, but has never heard of the container.
    other = o.pod("other", ip="10.0.0.7", started="2020-01-01T00:00:00Z")
    running = {"running": {"startedAt": "2020-01-01T00:00:00Z"}}
    other["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z"
    other["status"]["containerStatuses"] = [{"name": "app", "state": running}]
    store = ScriptedStore([scene.api, other], clock=scene.clock, name="main")
    replica = Recording(scene.location, just_listed(store))
    scene.replica.close()
    scene.replica, scene.proxy = replica, Inline(replica.backend.resolver, backend=replica.backend)
    address, then = {"k8s.pod.ip": "10.0.0.7"}, scene.during[OLD]
    resources = [address, address | {"container.id": "9" * 64}, address | KEYS["container"]]
    assert scene.uids(*[(each, then) for each in resources]) == [*[o.uid_of(other)] * 2, OLD]


def test_late_records_alone_are_retried_if_the_database_fails(scene):
    break_database(scene)
    with pytest.raises(ExportError) as error:
        scene.uids((KEYS["uid"], scene.during[OLD]))
    assert error.value.http_status == 503


@pytest.mark.parametrize("hangs", [False, True])
def test_current_records_beside_late_ones_go_on_without_the_database(scene, hangs):
    reads = break_database(scene, hangs=hangs)
    mixed = (KEYS["address"], scene.during[OLD]), (KEYS["address"], scene.clock.time)
    assert scene.uids(*mixed) == scene.uids(*mixed) == [None, LIVE]
    assert len(reads) == (1 if hangs else 2)


def test_current_records_do_not_read_the_database_after_a_start_or_in_a_gap(history):
    scene = Yesterday(history)
    reads, unknown = break_database(scene), {"k8s.pod.ip": "10.0.0.2"}
    before_start = scene.clock.time - 20
    scene.replica.store.fall_behind()
    scene.clock.advance(5)
    now = scene.clock.time
    for times in ([before_start], [now], [now - DAY, now]):
        assert scene.uids((unknown, *times)) == [None]
    assert not reads
    scene.replica.close()


def test_an_sdk_that_exports_days_late_gets_the_pod_of_that_day(plane, history):
    scene = Yesterday(history, o.uid_of(plane.api.get("v1", "Service", "default", "kubernetes")))
    scene.replica.close()
    then = int(scene.during[OLD] * 1e9)
    source = ("--kubeconfig", plane.kubeconfig(), "--cluster-name", "main")
    with (
        Sink("grpc") as sink,
        Proxied(sink.url, "grpc", "--history", history, source=source) as server,
    ):
        provider = TracerProvider(resource=Resource.create(KEYS["address"]))
        provider.add_span_processor(SimpleSpanProcessor(exporter_for(server, "grpc", "traces")))
        provider.get_tracer("test").start_span("late", start_time=then).end(then + 1000)
        provider.shutdown()
        got = attributes(sink.take().request)
    assert (got["k8s.pod.uid"], got["k8s.statefulset.name"]) == (OLD, "web")
