"""`--otlp-name-peers` names each end of a record, or leaves it alone where there is doubt."""

import asyncio

import pytest

from resolver.protocols.otlp.status import ExportError
from resolver.sources.files.rules_file import load_rules
from testbed import objects as o
from testbed.clock import Clock
from testbed.stores import ScriptedStore, resolver_over
from tests.protocols.otlp.inline import Inline
from tests.protocols.otlp.messages import any_value, timed
from tests.protocols.otlp.test_late import IP, OLD, Yesterday, break_database
from tests.protocols.otlp.test_properties import records
from tests.protocols.otlp.wire import CHECKOUT, Proxied, Sink

SERVER, CLIENT = 2, 3
WEB, CART, NODE = {"k8s.pod.ip": "10.0.0.9"}, "10.0.0.1", "192.0.2.1"
SPEC = {"selector": {"app": "cart"}, "ports": [{"port": 80, "nodePort": 30080}]}
OBJECTS = [
    *o.deployment("web", ip="10.0.0.9"),
    *o.deployment("cart", ip=CART, labels={"app": "cart"}),
    *o.deployment("odd", ip=["127.0.0.1", "fe80::1"]),
    o.service("basket", "10.96.0.5", spec=SPEC | {"externalIPs": ["198.51.100.1"]}),
    o.service("localhost", "10.96.0.6"),
    o.node("node-1", NODE),
]
WORKLOAD = {"workload.name": "cart", "workload.kind": "Deployment", "namespace.name": "shop"}
POD = WORKLOAD | {"pod.name": "cart-5d8f7c9b64-x2k4p"}
SERVICE = WORKLOAD | {"service.name": "basket"}


def under(prefix, names):
    return {f"{prefix}.k8s.{key}": value for key, value in names.items()}


def request_with(sent, sender=WEB, kind=0, times=(0,), signal="traces"):
    request = timed(signal, (sender, *times))
    for record in records(request):
        if kind:
            record.kind = kind
        for key, value in sent.items():
            record.attributes.add(key=key, value=any_value(value))
    return request


def added(proxy, sent, run=asyncio.run, signal="traces", **options):
    (record,) = records(run(proxy.export(request_with(sent, signal=signal, **options), signal)))
    return {each.key: each.value.string_value for each in record.attributes[len(sent) :]}


@pytest.fixture
def store():
    store = ScriptedStore(OBJECTS, clock=Clock(), name="a")
    store.clock.advance(60)
    return store


@pytest.fixture(params=[False, True], ids=["protobuf", "json"])
def proxy(request, store):
    return Inline(resolver_over(store), as_json=request.param, name_peers=True)


@pytest.mark.parametrize("signal", ["traces", "logs"])
def test_each_end_gets_its_pod_service_or_node(proxy, signal):
    holders = {CART: POD, "10.96.0.5": SERVICE, NODE: {"node.name": "node-1"}}
    for end in ("client", "server", "source", "destination", "network.peer"):
        for address, names in holders.items():
            assert added(proxy, {f"{end}.address": address}, signal=signal) == under(end, names)


def test_only_a_destination_is_named_by_its_port_or_load_balancer(proxy):
    for end, names in (("server", SERVICE), ("network.peer", {"node.name": "node-1"})):
        sent = {f"{end}.address": NODE, f"{end}.port": 30080}
        assert added(proxy, sent, kind=SERVER) == under(end, names)
    assert added(proxy, {"server.address": "198.51.100.1"}) == under("server", SERVICE)
    assert added(proxy, {"client.address": "198.51.100.1"}) == {}


def test_older_spellings_and_the_peer_service(proxy):
    sent, service = {"net.peer.name": CART}, {"peer.service": "cart"}
    assert added(proxy, sent, kind=SERVER) == under("client", POD)
    assert added(proxy, sent, kind=CLIENT) == under("server", POD) | service
    assert added(proxy, sent | {"service.peer.name": "x"}, kind=CLIENT) == under("server", POD)
    through_proxy = {"server.address": "example.com", "net.sock.peer.addr": CART}
    assert added(proxy, through_proxy, kind=CLIENT) == under("network.peer", POD)


def test_short_names_need_the_senders_namespace(proxy):
    for name in ("basket", "Basket.shop:80", "basket.shop.svc.cluster.local"):
        assert added(proxy, {"server.address": name}) == under("server", SERVICE)
        assert bool(added(proxy, {"server.address": name}, sender={})) == ("svc" in name)
    for namespace in ("other", "shop/x", "shop:80", "shöp"):
        sender = {"k8s.namespace.name": namespace}
        assert not added(proxy, {"server.address": "basket"}, sender=sender)


def test_what_may_mean_something_else_gets_nothing(proxy, store):
    outside = ["8.8.8.8", "github.com", "basket.shop.", "localhost", "127.0.0.1", "fe80::1"]
    for address in (*outside, ":30080", f"shop/{POD['pod.name']}"):
        assert added(proxy, {"server.address": address}) == {}
    sent = {"server.address": CART}
    assert added(proxy, sent, sender={"k8s.pod.uid": OLD}) == {}
    assert added(proxy, sent, sender={})
    store.set_state(ready=True, stale=True)
    assert added(proxy, sent, sender={}) == {}


def test_an_address_means_its_holder_during_the_record(proxy, store):
    clock, sent = store.clock, {"server.address": CART}
    before, _ = clock.time, clock.advance(10)
    store.delete(o.uid_of(OBJECTS[5]))
    between, _ = clock.advance(5), clock.advance(5)
    stamp = clock.stamp()
    store.put(o.record(o.pod("next", ip=CART, started=stamp, creationTimestamp=stamp)))
    after = clock.advance(10)
    names = {(before,): POD["pod.name"], (before, between): POD["pod.name"], (after,): "next"}
    for times, name in (names | {(between,): None, (before, after): None}).items():
        assert added(proxy, sent, times=times).get("server.k8s.pod.name") == name


def test_only_the_senders_cluster_is_searched(store):
    other = ScriptedStore([o.pod("other", ip=CART)], clock=store.clock, name="b")
    proxy, sent = Inline(resolver_over(store, other), name_peers=True), {"server.address": CART}
    assert added(proxy, sent) == under("server", POD)
    assert added(proxy, sent, sender={"k8s.cluster.name": "b"})["server.k8s.pod.name"] == "other"
    assert added(proxy, sent, sender={}) == {}


def test_an_export_that_would_grow_too_much_goes_on_as_it_came(store):
    proxy = Inline(resolver_over(store), name_peers=True, max_growth=1000)
    request = request_with({"client.address": CART}, sender={}, times=[0] * 20)
    assert asyncio.run(proxy.export(request)) == request
    assert proxy.counted("otlp_requests") == {"forwarded_unenriched": 1}
    assert proxy.proxy.budget.in_flight == 0


def test_late_records_use_the_history(history):
    scene = Yesterday(history, name_peers=True)
    then, sent = scene.during[OLD], {"client.address": IP}

    def workload(*times):
        got = added(scene.proxy, sent, scene.replica.run, sender={}, times=times)
        return got.get("client.k8s.workload.name")

    assert [workload(then), workload(then, then + 120), workload(then + 50)] == ["web", None, None]
    break_database(scene)
    assert workload(scene.clock.time) == "web"
    with pytest.raises(ExportError):
        workload(then + 7200)
    scene.replica.close()


def test_the_option_reaches_a_real_server():
    with Sink("grpc") as sink, Proxied(sink.url, "grpc", "--otlp-name-peers") as server:
        server.call(request_with({"server.address": CHECKOUT["k8s.pod.ip"]}, {}, CLIENT))
        last = records(sink.take().request)[0].attributes[-1]
    assert (last.key, last.value.string_value) == ("peer.service", "checkout")


def test_a_short_name_counts_only_where_the_sender_looked_it_up(proxy):
    # A server has its address from the caller's Host header, and a client's is a host's own name.
    assert added(proxy, {"server.address": "basket"}, kind=SERVER) == {}
    assert added(proxy, {"net.host.name": "basket"}, kind=SERVER) == {}
    for key in ("client.address", "source.address"):
        assert added(proxy, {key: "basket"}) == {}
    assert added(proxy, {"server.address": "basket.shop.svc"}, kind=SERVER)
    assert added(proxy, {"destination.address": "basket"}) == under("destination", SERVICE)


@pytest.mark.parametrize("key", ["pod.name", "pod.uid", "deployment.name", "cluster.name"])
def test_an_end_that_the_sender_has_begun_to_name_is_left_to_it(proxy, key):
    sent = {"server.address": CART, f"server.k8s.{key}": "theirs", "client.address": CART}
    assert added(proxy, sent, kind=CLIENT) == under("client", POD)


def test_a_sender_with_another_clusters_uid_gets_no_names(proxy, store):
    system = o.obj("Namespace", "kube-system", namespace="")
    sent, foreign = {"server.address": CART}, {"k8s.cluster.uid": OLD}
    assert added(proxy, sent, sender=foreign)
    store.put(o.record(system))
    assert added(proxy, sent, sender=foreign) == {}
    assert added(proxy, sent, sender={"k8s.cluster.uid": o.uid_of(system)})


def test_among_several_clusters_a_sender_in_none_of_them_gets_no_names(store):
    system = o.obj("Namespace", "kube-system", namespace="")
    other = ScriptedStore([system], clock=store.clock, name="b")
    proxy, sent = Inline(resolver_over(store, other), name_peers=True), {"server.address": CART}
    assert added(proxy, sent, sender={})
    assert added(proxy, sent, sender={"k8s.cluster.name": "c"}) == {}
    assert added(proxy, sent, sender={"k8s.cluster.uid": o.uid_of(system)}) == {}


def test_a_sender_whose_other_address_is_not_ours_gets_no_names(tmp_path):
    (path := tmp_path / "rules.yaml").write_text("telemetry: {addressAttributes: [ip]}")
    store = ScriptedStore(OBJECTS, load_rules(path), Clock())
    store.clock.advance(60)
    proxy, sent = Inline(resolver_over(store), name_peers=True), {"server.address": CART}
    assert added(proxy, sent, sender={"ip": "10.0.0.9"})
    assert added(proxy, sent, sender={"ip": "10.7.7.7"}) == {}


def test_an_outside_host_that_begins_like_an_address_gets_nothing_from_the_history(history):
    scene = Yesterday(history, name_peers=True)
    options = {"sender": {"k8s.namespace.name": "shop"}, "times": [scene.during[OLD]]}
    hosts = (IP, "10-0-0-1.example.com", "10-0-0-1.example")
    got = [added(scene.proxy, {"server.address": e}, scene.replica.run, **options) for e in hosts]
    scene.replica.close()
    assert [bool(each) for each in got] == [True, False, False]
