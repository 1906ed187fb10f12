"""What is recorded of objects that change, also when their events come late."""

from math import inf

import pytest

from resolver.core.answer import Miss
from resolver.core.records import POD, SERVICE
from resolver.core.time.coverage import Collection
from resolver.core.time.window import Arrival, Window
from resolver.history import recorder
from resolver.history.database import Database
from resolver.history.location import Location
from resolver.protocols.native import inspection
from resolver.protocols.native.lookups import Native
from resolver.v1 import resolver_pb2 as pb
from testbed.objects import obj, pod, record, ref, service, uid_of
from tests.history.test_answers import DAY, IP, deploy, pass_time, workload

CART = service("cart", "10.96.0.9", spec={"selector": {"app": "cart"}})
SELECTED = {"labels": {"app": "cart"}}


def told(replica, key, began, *offsets):
    """At each of these seconds after `began`: the workload, Service or Node, or else the miss."""
    answers = [replica.resolve(key, began + each) for each in offsets]
    return [each.resource.name if each.resource else workload(each) for each in answers]


def behind(replica, began, *offsets):
    answers = [replica.resolve("10.96.0.9", began + each) for each in offsets]
    assert {each.resource.name for each in answers} == {"cart"}
    return [each.behind and each.behind.name for each in answers]


def change(replica, value, **fields):
    replica.store.put(record(value)._replace(**fields))


def find_gone(replica, kind, value, since):
    """A list ends an outage of one kind's watch, and the object is not in it."""
    writer, clock = replica.store.writer, replica.clock
    writer.delete(uid_of(value), Arrival(Window(since, clock.now(), False), clock.monotonic()))
    writer.add_gap(Collection(kind), since, clock.now())
    writer.set_behind(Collection(kind), inf)
    replica.flush()


def container_id(number):
    return f"{number:04x}" * 16


@pytest.mark.parametrize("retention", [0, 600])
@pytest.mark.parametrize("writes_each", [True, False])
def test_a_pod_that_moves_and_restarts_many_times(start, clock, retention, writes_each):
    replica = start(retention=retention)
    began = clock.advance(10)
    value = deploy(replica, "cart", ip="10.8.1.0", container_ids={"app": container_id(0)})[2]
    for number in range(1, 80):
        clock.advance(began + 10 * number - clock.time)
        labels = {"labels": {"version": str(number // 7)}}
        moved = record(value | {"metadata": value["metadata"] | labels})
        keys = {"ips": (f"10.8.1.{number % 3}",), "container_ids": (container_id(number),)}
        replica.store.put(moved._replace(**keys))
        if writes_each:
            replica.flush()
    pass_time(replica, DAY)
    for number in range(0, 80, 3):
        middle = 10 * number + 5
        assert told(replica, f"10.8.1.{number % 3}", began, middle) == ["cart"]
        assert told(replica, f"10.8.1.{(number + 1) % 3}", began, middle) == [Miss.NO_HOLDER]
        assert told(replica, container_id(number), began, middle) == ["cart"]


@pytest.mark.parametrize("kind", [POD, SERVICE])
def test_a_deletion_in_an_outage_reaches_a_record_that_has_been_closed(start, clock, kind):
    replica = start([CART])
    began = clock.advance(10)
    values = {POD: deploy(replica, "cart", **SELECTED)[2], SERVICE: CART}
    pass_time(replica, 100)
    since = clock.now()
    for each in values:
        replica.store.writer.set_behind(Collection(each), since)
    pass_time(replica, 1000)
    # The other kind is listed first, which changes the answer for this one.
    for each in sorted(values, key=kind.__eq__):
        find_gone(replica, each, values[each], since)
    pass_time(replica, DAY)
    for key in (IP, "10.96.0.9", "192.0.2.1"):
        assert told(replica, key, began, 500) == [Miss.NOT_OBSERVED]
    assert told(replica, IP, began, 50) == told(replica, "10.96.0.9", began, 50) == ["cart"]


def test_an_address_that_is_reported_after_the_pod_has_changed(start, clock):
    replica = start()
    began = clock.advance(10)
    value = deploy(replica, "cart", ip=(), **SELECTED)[2]
    pass_time(replica, 2)
    replica.store.put(record(CART))
    replica.flush()
    change(replica, value, ips=(IP,), running_since=int(began))
    pass_time(replica, DAY)
    assert told(replica, IP, began, 1.5, 50) == ["cart", "cart"]


@pytest.mark.parametrize("retention", [0, 600])
@pytest.mark.parametrize("writes_each", [True, False])
def test_the_workloads_that_were_behind_a_service(start, clock, retention, writes_each):
    replica = start([CART], retention=retention)
    began, last = clock.advance(10), None
    for number, name in enumerate(["blue", "green", "red"]):
        new = deploy(replica, name, ip=f"10.8.1.{number}", **SELECTED)[2]
        clock.advance(20)
        if last:
            replica.store.delete(uid_of(last))
        if writes_each:
            replica.flush()
        last = new
        clock.advance(began + 1000 * (number + 1) - clock.time)
        replica.store.expire()
    pass_time(replica, DAY)
    expected = [None, "blue", None, "green", None, "red"]
    assert behind(replica, began, -5, 500, 1010, 1500, 2010, 2500) == expected


def test_adoption_and_orphaning(start, clock):
    replica = start()
    began = clock.advance(10)
    replica_set = deploy(replica, "cart")[1]
    pass_time(replica, 100)
    change(replica, replica_set, references=())
    pass_time(replica, 100)
    adopter = obj("Deployment", "basket")
    replica.store.put(record(adopter))
    replica.store.put(record(obj("ReplicaSet", replica_set["metadata"]["name"], adopter)))
    pass_time(replica, DAY)
    assert told(replica, IP, began, 50, 150, 250) == ["cart", "cart-5d8f7c9b64", "basket"]


def test_an_owner_that_arrives_late_was_the_owner_all_along(start, clock):
    replica = start(retention=0)
    began = clock.advance(10)
    cron = obj("CronJob", "report")
    job = obj("Job", "manual", cron)
    now = clock.stamp()
    replica.store.put(record(pod("manual-x", ref(job), ip=IP, started=now, creationTimestamp=now)))
    pass_time(replica, 5)
    for each in (job, cron):
        replica.store.put(record(each))
    pass_time(replica, 100)
    replica.store.delete(uid_of(cron))
    pass_time(replica, DAY)
    assert told(replica, IP, began, 2, 50, 500) == ["report"] * 3


def test_static_uids_and_annotated_addresses_pass_from_pod_to_pod(start, clock):
    replica = start(retention=0)
    began, static_uid = clock.advance(10), "5e" * 16
    for name in ("first", "second"):
        value = deploy(replica, name)[2]
        change(replica, value, static_uid=static_uid, secondary_ips=("172.16.0.1",))
        clock.advance(100)
        replica.store.delete(uid_of(value))
        clock.advance(100)
    pass_time(replica, DAY)
    for key in (static_uid, "172.16.0.1"):
        assert told(replica, key, began, 50, 150, 250) == ["first", Miss.NO_HOLDER, "second"]


@pytest.mark.parametrize("retention", [0, 600])
def test_a_node_address_that_only_pods_tell_of(start, clock, retention):
    replica = start(retention=retention)
    began = clock.advance(10)
    for name in ("first", "second"):
        value = deploy(replica, name, node=f"{name}-node")[2]
        pass_time(replica, 99)
        replica.store.delete(uid_of(value))
        pass_time(replica, 99)
    pass_time(replica, DAY)
    expected = ["first-node", Miss.NO_HOLDER, "second-node", Miss.NO_HOLDER]
    assert told(replica, "192.0.2.1", began, 50, 150, 250, 350) == expected


def test_what_does_not_fit_in_the_queue_becomes_a_gap(start, clock, monkeypatch):
    monkeypatch.setattr(recorder, "MAX_QUEUED", 10)
    replica = start(retention=0)
    began = clock.advance(10)
    deploy(replica, "kept", ip="10.8.0.6")
    pass_time(replica, 99)
    for number in range(20):
        value = deploy(replica, f"job{number}")[2]
        clock.advance(10)
        replica.store.delete(uid_of(value))
    pass_time(replica, 100)
    pass_time(replica, DAY)
    expected = [Miss.NO_HOLDER, Miss.NOT_OBSERVED, Miss.NOT_OBSERVED, Miss.NO_HOLDER]
    assert told(replica, IP, began, 50, 105, 295, 350) == expected
    assert told(replica, "10.8.0.6", began, 50, 200, 350) == ["kept"] * 3
    assert replica.failures == {"restart": 1}


def test_expiry_leaves_no_row_behind(start, clock, history):
    old = start([CART], keep=DAY)
    value = deploy(old, "cart", container_ids={"app": container_id(0)}, **SELECTED)[2]
    deploy(old, "left-open", ip="10.8.0.6")
    for number in range(1, 4):
        pass_time(old, 10)
        change(old, value, ips=(f"10.8.1.{number}",), container_ids=(container_id(number),))
        change(old, CART, selector=(("app", "cart" * number),))
    old.store.delete(uid_of(value))
    old.flush()
    clock.advance(10)
    replica = start(keep=DAY)
    for _ in range(4):
        pass_time(replica, DAY)
        replica.run(replica.writer.expire())
    database = Database(Location(history), writable=False)
    with database._connected() as db:
        records = {each for (each,) in db.execute("SELECT id FROM resolver_records")}
        indexed = {each for (each,) in db.execute("SELECT record FROM resolver_keys")}
    database.close()
    # The API server's Service has an address and a name.
    assert indexed == records and len(records) == 2


def test_owner_kind_and_explain_read_the_history(start, clock):
    replica = start(retention=0)
    began = clock.advance(10)
    for name in ("cart", "checkout"):
        objects = deploy(replica, name)
        pass_time(replica, 99)
        for each in reversed(objects):
            replica.store.delete(uid_of(each))
    pass_time(replica, DAY)
    request = pb.ResolveRequest(key=IP, owner_kind="ReplicaSet")
    request.at.FromSeconds(int(began) + 50)
    reply = replica.run(Native(replica.backend).resolve(request.SerializeToString()))
    assert pb.ResolveResponse.FromString(reply).answer.owner.name == "cart-5d8f7c9b64"
    request = pb.ExplainRequest(key=IP, at=request.at)
    [explain] = [e for e in inspection.methods(replica.backend) if e[0].endswith("/Explain")]
    reply = replica.run(explain[1](request.SerializeToString()))
    explained = pb.ExplainResponse.FromString(reply)
    assert explained.answer.workload.name == "cart"
    assert "checkout" in str(explained)
