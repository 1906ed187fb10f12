"""What the database answers once the store in memory has forgotten, or never knew."""

import pytest

from resolver.core.answer import Miss, Outcome
from resolver.core.time.claims import State
from testbed.objects import container, deployment, node, record, service, uid_of

IP = "10.8.0.5"
CONTAINER = "c0ffee" * 10 + "0123"
DAY = 86400


def deploy(replica, name, **fields):
    """Returns the objects of a new Deployment, whose pod starts now."""
    now = replica.clock.stamp()
    objects = deployment(name, **{"ip": IP, "started": now, "creationTimestamp": now} | fields)
    for each in objects:
        replica.store.put(record(each))
    return objects


def pass_time(replica, seconds):
    replica.clock.advance(seconds)
    replica.store.expire()
    replica.flush()


def workload(answer):
    return answer.lineage.workload.name if answer.lineage else answer.miss


@pytest.mark.parametrize("retention", [0, 600])
def test_an_address_that_changed_hands_days_ago(start, clock, retention):
    replica = start(retention=retention)
    began = clock.advance(10)
    first = deploy(replica, "cart", container_ids={"app": CONTAINER})
    clock.advance(100)
    replica.store.delete(uid_of(first[2]))
    clock.advance(100)
    deploy(replica, "checkout")
    pass_time(replica, 2 * DAY)
    assert replica.store.pod(uid_of(first[2])) is None
    expected = {-20: Miss.NOT_OBSERVED, 50: "cart", 150: Miss.NO_HOLDER, 250: "checkout"}
    assert {each: workload(replica.resolve(IP, began + each)) for each in expected} == expected
    for key in (uid_of(first[2]), CONTAINER, CONTAINER[:12], "shop/cart-5d8f7c9b64-x2k4p"):
        answer = replica.resolve(key, began + 50)
        assert (workload(answer), answer.state) == ("cart", State.DELETED)
    assert replica.resolve(CONTAINER, began + DAY).container.name == "app"


def test_a_pod_that_is_deleted_while_we_are_down(start, clock):
    before = start()
    began = clock.advance(10)
    cart, kept = deploy(before, "cart"), deploy(before, "kept", ip="10.8.0.6")
    pass_time(before, 100)
    clock.advance(1000)
    after = start(kept)
    pass_time(after, DAY)
    expected = {50: "cart", 500: Miss.NOT_OBSERVED, 2000: Miss.NO_HOLDER}
    assert {each: workload(after.resolve(IP, began + each)) for each in expected} == expected
    assert workload(after.resolve("10.8.0.6", began + 500)) == "kept"
    assert after.resolve(uid_of(cart[2]), began + 2000).ended


def test_a_rebuilt_cluster_does_not_inherit_the_past(start, clock):
    before = start()
    began = clock.advance(10)
    deploy(before, "cart")
    pass_time(before, 100)
    after = start(identity="second")
    pass_time(after, DAY)
    assert after.resolve(IP, began + 50).miss is Miss.NOT_OBSERVED


def test_a_pod_answers_with_the_labels_that_it_had_then(start, clock):
    replica = start()
    began = clock.advance(10)
    deploy(replica, "cart", labels={"version": "1"})
    pass_time(replica, 100)
    pod = replica.store.sole_claimant(IP)
    replica.store.put(pod._replace(template=pod.template._replace(labels=(("version", "2"),))))
    pass_time(replica, DAY)
    revisions = [replica.resolve(IP, began + each).lineage.canonical_revision for each in (50, 150)]
    assert revisions == ["1", "2"]


def test_nodes_services_and_their_ports(start, clock):
    ports = [{"port": 80, "nodePort": 30080}]
    cart = service("cart", "10.96.0.9", spec={"selector": {"app": "cart"}, "ports": ports})
    worker = node("node-1", "192.0.2.1")
    replica = start([cart, worker])
    began = clock.advance(10)
    exporter = container("exporter") | {"ports": [{"containerPort": 9100, "hostPort": 9100}]}
    objects = deploy(replica, "cart", labels={"app": "cart"}, spec={"containers": [exporter]})
    pass_time(replica, 100)
    for each in (objects[2], cart, worker):
        replica.store.delete(uid_of(each))
    pass_time(replica, DAY)
    keys = ("192.0.2.1", "192.0.2.1:9100", "192.0.2.1:30080", "cart.shop.svc", "10.96.0.9")
    then = [replica.resolve(key, began + 50) for key in keys]
    assert [each.outcome for each in then] == [Outcome.NODE, Outcome.POD, *[Outcome.SERVICE] * 3]
    assert then[-1].behind.name == "cart"
    assert {replica.resolve(key, began + 500).miss for key in keys} == {Miss.NO_HOLDER}


def test_expiry_keeps_what_is_still_held(start, clock):
    old = start()
    old.flush()
    replica = start(keep=DAY)
    began = clock.advance(10)
    cart = deploy(replica, "cart")
    deploy(replica, "kept", ip="10.8.0.6")
    clock.advance(100)
    replica.store.delete(uid_of(cart[2]))
    for _ in range(3):
        pass_time(replica, DAY)
        replica.run(replica.writer.expire())
    assert replica.resolve(IP, began + 50).miss is Miss.BEFORE_RETENTION
    assert replica.resolve(uid_of(cart[2]), began + 50).miss is Miss.BEFORE_RETENTION
    assert workload(replica.resolve("10.8.0.6", began + 50)) == "kept"
    assert IP not in replica.run(replica.reader.addresses("", 100))


def test_rows_join_the_database_and_the_store(start, clock):
    replica = start()
    began = clock.advance(10)
    cart = deploy(replica, "cart")
    clock.advance(100)
    replica.store.delete(uid_of(cart[2]))
    clock.advance(100)
    deploy(replica, "checkout")
    pass_time(replica, DAY)
    rows = replica.rows(since=began - 5, key="10.8.0.0/24")
    assert [(workload(e.answer), e.since - began, e.until - began) for e in rows] == [
        ("cart", 0, 100),
        ("checkout", 200, float("inf")),
    ]
    assert [each.address for each in replica.rows(since=began, workload="cart")] == [IP]
    assert [workload(each.answer) for each in replica.rows(namespace="shop")] == ["checkout"]
