import asyncio
import functools

import pytest

from resolver.core.errors import NotReadyError
from resolver.protocols.handlers import MAX_MESSAGE_BYTES, RefusalError
from resolver.protocols.watch import change_log, entries, service
from resolver.protocols.watch.service import Watch
from resolver.v1 import resolver_pb2 as pb
from resolver.wire.status import Code
from testbed import objects as o
from testbed.server import workload_of
from testbed.stores import ScriptedStore, backend_of, resolver_over
from tests.protocols.watch.subscriber import Subscriber, rounds, settle

pytestmark = pytest.mark.usefixtures("no_gathering")


def on_a_loop(test):
    return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


def serving(objects, **options):
    store = ScriptedStore(objects, **options)
    return store, Watch(backend_of(resolver_over(store)))


def numbered(index, **fields):
    return o.pod(f"pod-{index}", ip=f"10.1.{index // 250}.{index % 250}", **fields)


@pytest.fixture
def encodings(monkeypatch):
    """The names of the pods that have been encoded, once for each time."""
    names, encode = [], entries.Entries._encode_pod

    def counting(self, store, uid):
        names.append(store.pod(uid).name)
        return encode(self, store, uid)

    monkeypatch.setattr(entries.Entries, "_encode_pod", counting)
    return names


@on_a_loop
async def test_an_owner_s_change_is_sent():
    _, replica_set, pod = objects = o.deployment("cart", ip="10.0.0.1")
    store, watch = serving(objects)
    subscriber = Subscriber(watch)
    await settle(subscriber)
    assert [each.synced for each in subscriber.messages[-2:]] == [False, True]
    assert workload_of(subscriber.table["10.0.0.1"]) == "Deployment/cart"
    del replica_set["metadata"]["ownerReferences"]
    store.put(o.record(replica_set))
    await settle(subscriber)
    assert workload_of(subscriber.table[o.uid_of(pod)]) == "ReplicaSet/cart-5d8f7c9b64"


@on_a_loop
async def test_a_filter_leaves_out_other_pods_and_their_changes():
    far = {"node": "node-2", "host_ip": "192.0.2.2", "namespace": "bank"}
    objects = [numbered(1), numbered(2, **far), o.service("api", "10.96.0.1", namespace="bank")]
    store, watch = serving(objects)
    by_node, by_namespace = Subscriber(watch, node="node-1"), Subscriber(watch, namespace="shop")
    await settle(by_node, by_namespace)
    keys = ["10.1.0.1", "10.1.0.2", "192.0.2.1", "192.0.2.2", "10.96.0.1"]
    assert [workload_of(by_node.table[key]) for key in keys] == (
        ["Pod/pod-1", "UNKNOWN", "NODE", "UNKNOWN", "SERVICE"]
    )
    assert [workload_of(by_namespace.table[key]) for key in keys] == (
        ["Pod/pod-1", "UNKNOWN", "NODE", "NODE", "UNKNOWN"]
    )
    store.put(o.record(numbered(3, **far)))
    await settle(by_node, by_namespace)
    assert by_node.messages[-1].synced
    assert by_namespace.messages[-1].synced


@on_a_loop
async def test_a_subscriber_that_stops_reading_is_cut_off_and_delays_no_other(monkeypatch):
    monkeypatch.setattr(change_log, "MAX_LOG_BYTES", 20_000)
    store, watch = serving([numbered(0)])
    stuck, healthy = watch.subscribe(b""), Subscriber(watch)
    await anext(stuck)
    await settle(healthy)
    (log,) = watch._logs.values()
    for index in range(1, 100):
        store.put(o.record(numbered(index)))
        await rounds(10)
    await settle(healthy)
    assert len(log.cursors) == 1
    assert log._log_bytes < 2000
    assert (workload_of(healthy.table["10.1.0.99"]), healthy.refusals) == ("Pod/pod-99", [])
    with pytest.raises(RefusalError, match="too far behind; start again") as refusal:
        await anext(stuck)
    assert refusal.value.code == Code.ABORTED


@on_a_loop
async def test_subscribers_that_are_stuck_in_a_snapshot_hold_only_one():
    store, watch = serving([numbered(index) for index in range(200)])
    streams = [watch.subscribe(b"") for _ in range(5)]
    for index, stream in enumerate(streams):
        await anext(stream)
        store.put(o.record(numbered(200 + index)))
        await rounds(10)
    (log,) = watch._logs.values()
    assert len({cursor.snapshot for cursor in log.cursors}) == 1
    late = Subscriber(watch)
    await settle(late)
    assert workload_of(late.table["10.1.0.204"]) == "Pod/pod-204"


@on_a_loop
async def test_a_subscriber_that_is_stuck_in_its_snapshot_costs_newcomers_nothing(monkeypatch):
    monkeypatch.setattr(change_log, "MAX_LOG_BYTES", 250_000)
    store, watch = serving([numbered(index) for index in range(200)])
    stuck = watch.subscribe(b"")
    await anext(stuck)
    for round_number in range(3):
        for index in range(200):
            store.put(o.record(numbered(index, labels={"round": str(round_number)})))
        await rounds(30)
        await settle(newcomer := Subscriber(watch))
        sent = [entry.answer.pod.name for each in newcomer.messages for entry in each.entries]
        assert (len([name for name in sent if name]), newcomer.refusals) == (200, [])
        await newcomer.close()


@on_a_loop
async def test_a_flood_of_changes_becomes_a_new_snapshot(monkeypatch):
    monkeypatch.setattr(change_log, "MAX_NOTED_KEYS", 20)
    store, watch = serving([])
    subscriber = Subscriber(watch)
    await settle(subscriber)
    for index in range(30):
        store.put(o.record(numbered(index)))
    await settle(subscriber)
    assert [each.code for each in subscriber.refusals] == [Code.ABORTED]
    assert workload_of(subscriber.table["10.1.0.29"]) == "Pod/pod-29"


@on_a_loop
async def test_subscribers_share_the_encoding_with_each_other_and_with_later_ones(encodings):
    store, watch = serving([numbered(index) for index in range(300)])
    subscribers = [Subscriber(watch) for _ in range(20)]
    await settle(*subscribers)
    store.put(o.record(numbered(300)))
    await settle(*subscribers)
    assert len(encodings) == 301
    assert {workload_of(each.table["10.1.1.50"]) for each in subscribers} == {"Pod/pod-300"}
    for subscriber in subscribers:
        await subscriber.close()
    assert not watch._logs
    store.put(o.record(numbered(7, labels={"app": "changed"})))
    await settle(later := Subscriber(watch))
    assert (encodings[301:], later.table["10.1.0.7"].canonical_service) == (["pod-7"], "changed")


@on_a_loop
async def test_snapshots_take_turns_of_one_page(encodings):
    _, watch = serving([numbered(index, namespace=f"team-{index % 5}") for index in range(1000)])
    subscribers = [Subscriber(watch, namespace=f"team-{index}") for index in range(5)]
    while any(each.table is None for each in subscribers):
        encodings.clear()
        await rounds(1)
        assert len(encodings) <= change_log.PAGE


@on_a_loop
async def test_large_pods_are_spread_over_messages():
    labels = {f"label-{index}": "x" * 60 for index in range(1200)}
    _, watch = serving([numbered(index, labels=labels) for index in range(64)])
    subscriber = Subscriber(watch)
    await settle(subscriber)
    sizes = [each.ByteSize() for each in subscriber.messages]
    assert sum(sizes) > MAX_MESSAGE_BYTES > max(sizes)


@on_a_loop
async def test_silence_is_broken_by_a_heartbeat(monkeypatch):
    monkeypatch.setattr(service, "HEARTBEAT", 0.05)
    stream = serving([])[1].subscribe(b"")
    while not pb.WatchResponse.FromString(await anext(stream)).synced:
        pass
    assert [await anext(stream), await anext(stream)] == [b"", b""]


@pytest.mark.parametrize(
    ("raw", "words"),
    [
        (b"\xff", "not a valid WatchRequest"),
        (pb.WatchRequest(cluster="mars").SerializeToString(), "no cluster"),
        (pb.WatchRequest(node="n" * 254).SerializeToString(), "at most 253"),
    ],
    ids=["malformed", "cluster", "long"],
)
@on_a_loop
async def test_a_bad_request_is_refused(raw, words):
    with pytest.raises(RefusalError, match=words) as refusal:
        await anext(serving([])[1].subscribe(raw))
    assert refusal.value.code == Code.INVALID_ARGUMENT


@on_a_loop
async def test_there_is_no_empty_snapshot_before_the_first_sync():
    with pytest.raises(NotReadyError):
        await anext(Watch(backend_of(resolver_over())).subscribe(b""))


@on_a_loop
async def test_subscribers_are_limited(monkeypatch):
    monkeypatch.setattr(service, "MAX_SUBSCRIBERS", 1)
    _, watch = serving([])
    first = watch.subscribe(b"")
    await anext(first)
    with pytest.raises(RefusalError, match="limit of 1 subscribers"):
        await anext(watch.subscribe(b""))
    await first.aclose()
    assert await anext(watch.subscribe(b""))
