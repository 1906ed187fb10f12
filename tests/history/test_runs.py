"""Which replicas' recordings speak for a time, and for which cluster."""

from math import inf

import pytest

from resolver.core.answer import Miss, Outcome
from resolver.core.records import POD, SERVICE
from resolver.core.time.coverage import Collection
from testbed.history import Recording, just_listed
from testbed.objects import deployment, node, record, service, uid_of
from testbed.stores import ScriptedStore
from tests.history.test_answers import DAY, IP, deploy, pass_time, workload
from tests.history.test_changes import CART, told

PUBLIC = "203.0.113.7"


def balanced(name, address=None):
    ingress = {"loadBalancer": {"ingress": [{"ip": address}] if address else []}}
    cluster_ip = f"10.96.1.{len(name)}"
    return service(name, cluster_ip, spec={"type": "LoadBalancer"}) | {"status": ingress}


def watching(replica, *namespaces):
    replica.store.writer.set_status(replica.store.status._replace(namespaces=namespaces))
    return replica


@pytest.mark.parametrize("release_is_seen", [True, False])
def test_a_load_balancer_address_that_passes_on_while_we_are_down(start, clock, release_is_seen):
    before = start([balanced("old", PUBLIC), balanced("newer")])
    began = clock.now()
    pass_time(before, 100)
    if release_is_seen:
        before.store.put(record(balanced("old")))
    pass_time(before, 5000)
    clock.advance(5000)
    after = start([balanced("old"), balanced("newer", PUBLIC)])
    assert told(after, PUBLIC, began, 7000) == [Miss.NOT_OBSERVED]
    pass_time(after, DAY)
    expected = ["old", "old", Miss.NOT_OBSERVED, "newer"]
    assert told(after, PUBLIC, began, -50, 50, 7000, 11_000) == expected
    assert told(after, "10.96.1.5", began, -50, 7000) == ["newer", "newer"]


def test_a_replica_that_was_killed_unaware_of_a_delay_yields_to_another(start, clock):
    objects = deployment("cart", ip=IP)
    stalled = start(objects)
    stalled.flush()
    healthy = start(objects)
    began = clock.advance(100)
    healthy.store.delete(uid_of(objects[2]))
    deploy(healthy, "checkout")
    pass_time(stalled, 15)
    pass_time(healthy, DAY)
    assert told(healthy, IP, began, -10, 10) == ["cart", "checkout"]


def test_replicas_of_the_same_namespaces_share_their_past(start, clock):
    before = watching(start(), "shop")
    began = clock.advance(10)
    deploy(before, "cart")
    pass_time(before, 100)
    after = watching(start(), "shop")
    pass_time(after, DAY)
    assert told(after, IP, began, -5, 50) == [Miss.NO_HOLDER, "cart"]


@pytest.mark.parametrize("namespaces", [(), ("bank",), ("bank", "shop")])
def test_a_replica_of_other_namespaces_does_not_watch_for_ours(start, clock, namespaces):
    other = watching(start(), "shop")
    began = clock.advance(10)
    pass_time(other, 100)
    ours = watching(start(deployment("ledger", namespace="bank", ip=IP)), *namespaces)
    pass_time(ours, DAY)
    assert told(ours, IP, began, 50) == ["ledger"]
    assert told(ours, "10.8.0.6", began, 50, 500) == [Miss.NOT_OBSERVED, Miss.NO_HOLDER]


def test_a_replica_that_could_not_list_services_does_not_watch_for_them(start, clock):
    before = start()
    before.store.writer.set_status(before.store.status._replace(unlisted=("services",)))
    began = clock.advance(10)
    pass_time(before, 100)
    after = start([CART])
    pass_time(after, DAY)
    assert told(after, "10.96.0.9", began, 50) == ["cart"]


def test_each_cluster_has_a_past_of_its_own(history, clock):
    def cluster(name):
        api = service("kubernetes", "10.96.0.1", namespace="default", uid=f"api-{name}")
        return just_listed(ScriptedStore([api], clock=clock, name=name, retention=0))

    east, west = cluster("east"), cluster("west")
    replica = Recording(history, east, west)
    began = clock.advance(10)
    for store, name in ((east, "cart"), (west, "ledger")):
        now = clock.stamp()
        for each in deployment(name, ip=IP, started=now, creationTimestamp=now):
            store.put(record(each))
        clock.advance(100)
    east.delete(east.sole_claimant(IP).uid)
    pass_time(replica, DAY)
    answers = [replica.resolve(IP, began + each) for each in (50, 150, 250)]
    by_name = [workload(replica.resolve(IP, began + 150, each)) for each in ("east", "west")]
    replica.close()
    assert [each.cluster for each in answers[::2]] == ["east", "west"]
    assert answers[1].outcome is Outcome.AMBIGUOUS
    assert by_name == ["cart", "ledger"]


@pytest.mark.parametrize("kinds_are_listed_apart", [False, True])
def test_a_cluster_that_is_rebuilt_under_a_running_server(start, clock, kinds_are_listed_apart):
    worker = node("node-1", "192.0.2.1")
    replica = start([CART, worker])
    store, began = replica.store, clock.advance(10)
    old = deploy(replica, "cart")
    pass_time(replica, 100)
    since = clock.now()
    store.writer.set_behind(Collection(SERVICE), since)
    clock.advance(100)
    for each in old:
        store.delete(uid_of(each))
    new = deploy(replica, "checkout")
    if kinds_are_listed_apart:
        replica.flush()
    for uid in ("api-first", uid_of(CART), uid_of(worker)):
        store.delete(uid)
    store.put(record(service("kubernetes", "10.96.0.1", namespace="default", uid="api-second")))
    store.writer.add_gap(Collection(POD), since, clock.now())
    store.writer.set_behind(Collection(SERVICE), inf)
    pass_time(replica, 100)
    pass_time(replica, DAY)
    restarted = start(new, identity="second")
    restarted.flush()
    for each in (replica, restarted):
        assert told(each, IP, began, 50, 1000) == [Miss.NOT_OBSERVED, "checkout"]
        assert told(each, "10.96.0.9", began, 50) == [Miss.NOT_OBSERVED]


@pytest.mark.parametrize("error", [-3600, 3600])
def test_time_that_a_wrong_clock_dated_is_not_watched(start, clock, error):
    began, clock.error = clock.time, error
    clock.compare(int(clock.time), clock.monotonic())
    replica = start([CART])
    pass_time(replica, 100)
    replica.store.delete(uid_of(CART))
    pass_time(replica, 100)
    clock.error = 0
    clock.compare(int(clock.time), clock.monotonic())
    # The writer may notice the correction before the store is told of it.
    for _ in range(2):
        replica.flush()
    replica.store.writer.forget_future(clock.now())
    replica.store.writer.add_gap(Collection(POD), -inf, max(clock.corrected_from, clock.now()))
    pass_time(replica, DAY)
    assert told(replica, IP, began, error + 50, 5000) == [Miss.NOT_OBSERVED, Miss.NO_HOLDER]
    assert told(replica, "10.96.0.9", began, 150) == [Miss.NOT_OBSERVED]
    assert replica.resolve("10.96.0.9", began + 3000).resource is None


def test_a_clock_that_is_corrected_after_a_suspension_keeps_the_past(start, clock):
    clock.compare(int(clock.time), clock.monotonic())
    replica = start()
    began = clock.advance(10)
    deploy(replica, "cart")
    pass_time(replica, 100)
    clock.compare(int(clock.time), clock.monotonic())
    # The monotonic clock stands still while a machine is suspended.
    clock._start += 3600
    clock.compare(int(clock.advance(3600)), clock.monotonic())
    replica.store.writer.add_gap(Collection(POD), -inf, clock.now())
    for _ in range(2):
        replica.flush()
    pass_time(replica, DAY)
    expected = [Miss.NO_HOLDER, Miss.NOT_OBSERVED, Miss.NO_HOLDER]
    assert told(replica, "10.8.0.6", began, 50, 2000, 5000) == expected
