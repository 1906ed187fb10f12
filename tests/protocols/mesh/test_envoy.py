"""What the Envoy handlers answer, byte for byte."""

import pytest
from google.protobuf.json_format import MessageToDict
from google.protobuf.struct_pb2 import Struct
from hypothesis import given
from hypothesis import strategies as st

from resolver.core.answer import Outcome
from resolver.protocols.mesh.envoy import Envoy
from resolver.sources.files.snapshot import DEMO, load_snapshot
from testbed.objects import RULES, container, obj, pod, record, service, uid_of
from testbed.stores import ScriptedStore, backend_of, resolver_over
from tests.protocols.mesh.wire import decode, encode, finish, struct

NAMESPACE = "envoy.filters.http.ext_proc"
DEMO_ENVOY = Envoy(backend_of(resolver_over(load_snapshot(DEMO, RULES))))
CHECKOUT = {
    "name": "checkout-7d9f8b6c5d-x2k4p",
    "namespace": "shop",
    "workload.name": "checkout",
    "workload.namespace": "shop",
    "workload.kind": "Deployment",
    "canonical.service": "checkout",
    "canonical.revision": "v2",
}


def prefixed(end, keys):
    return {f"{end}.{key}": value for key, value in keys.items()}


def metadata(fields):
    return MessageToDict(Struct.FromString(b"".join(fields)))


def check(envoy, source="", destination="", port=9100, **options):
    peers = {1: {1: {1: {2: source, 3: port}}}, 2: {1: {1: {2: destination, 3: port}}}}
    reply = decode(finish(envoy.check(encode({1: peers})), **options))
    assert reply.keys() == {4}
    return metadata(reply[4])


def process(envoy, attributes):
    reply = decode(
        finish(envoy.open_stream()(encode({3: b"", 9: {1: NAMESPACE, 2: struct(attributes)}})))
    )
    assert reply[2] == [b""]
    return metadata(reply.get(8, [])).get(NAMESPACE, {})


def envoy_of(objects):
    store = ScriptedStore(objects)
    return store, Envoy(backend_of(resolver_over(store)))


@pytest.mark.parametrize("address", ["10.8.0.11", "::ffff:10.8.0.11", "fd00:8:0::11"])
def test_both_ends_get_the_same_keys(address):
    both = prefixed("source", CHECKOUT) | prefixed("destination", CHECKOUT)
    assert check(DEMO_ENVOY, address, address, 8080) == both
    with_port = f"[{address}]:15090" if ":" in address else f"{address}:15090"
    attributes = {f"{end}.address": with_port for end in ("source", "destination", "upstream")}
    upstream = prefixed("upstream", CHECKOUT | {"container.name": "proxy"})
    assert process(DEMO_ENVOY, attributes) == both | upstream


@pytest.mark.parametrize(
    "address",
    [
        *("", "10.9.9.9", "0.0.0.0", "192.0.2.2", "10.8.0.32", "fe80::1%eth0"),
        *("shop/orders-db-0", "6811d3e5-c433-5da3-ba39-1cb90d4533d1", "192.0.2.1:9100", "@x"),
    ],
)
def test_only_a_running_pods_address_gives_names(address):
    assert check(DEMO_ENVOY, address, address) == {}
    for text in (f"{address}:9100", f"{address}:{'9' * 5000}", address.partition(":")[0]):
        assert process(DEMO_ENVOY, {"source.address": text, "upstream.address": text}) == {}


def test_a_host_port_counts_for_destinations_only():
    keys = check(DEMO_ENVOY, "192.0.2.1", "192.0.2.1")
    assert keys["destination.workload.name"] == "node-exporter"
    assert "source.name" not in keys
    assert process(DEMO_ENVOY, {"source.address": "192.0.2.1:9100"}) == {}


def test_a_host_port_names_the_container_that_it_leads_to():
    containers = [container("inner", 80), container("published", (8080, 80))]
    _, envoy = envoy_of([pod("web", ip="10.0.0.1", spec={"containers": containers})])
    for address, name in (("192.0.2.1:80", "published"), ("10.0.0.1:80", "inner")):
        assert process(envoy, {"upstream.address": address})["upstream.container.name"] == name


def test_a_contested_address_gives_no_names():
    _, envoy = envoy_of([pod("a", ip="10.0.0.1"), pod("b", ip="10.0.0.1")])
    assert check(envoy, "10.0.0.1", "10.0.0.1") == {}


def test_an_address_follows_its_holders():
    first = pod("first", ip="10.0.0.1")
    store, envoy = envoy_of([first])
    assert check(envoy, "10.0.0.1")["source.name"] == "first"
    store.delete(uid_of(first))
    assert check(envoy, "10.0.0.1") == {}
    store.put(record(pod("second", ip="10.0.0.1")))
    assert check(envoy, "10.0.0.1")["source.name"] == "second"


def test_a_cluster_scoped_workload_takes_the_pods_namespace():
    owner = obj("Tenant", "acme", namespace="")
    _, envoy = envoy_of([owner, pod("web", owner, ip="10.0.0.1")])
    assert check(envoy, "10.0.0.1")["source.workload.namespace"] == "shop"


@pytest.mark.parametrize("labels", [{}, {"app": "reports"}])
def test_a_workload_that_may_yet_change_is_awaited_or_left_out(labels):
    cron_job = obj("CronJob", "backup")
    job = obj("Job", "backup-1", cron_job)
    store, envoy = envoy_of([cron_job])
    store.put(record(pod("run", job, ip="10.0.0.1", labels=labels)))
    known = {"name": "run", "namespace": "shop", "canonical.revision": "latest"}
    known |= {"canonical.service": "reports"} if labels else {}
    assert check(envoy, "10.0.0.1") == prefixed("source", known)
    keys = check(envoy, "10.0.0.1", meanwhile=lambda: store.put(record(job)))
    assert keys["source.workload.name"] == "backup"


def test_losing_the_cluster_during_a_wait_still_allows():
    store, envoy = envoy_of([])
    store.put(record(pod("run", obj("Job", "unseen"), ip="10.0.0.1")))
    keys = check(envoy, "10.0.0.1", meanwhile=lambda: store.set_state(ready=False, stale=False))
    assert keys == {}


def test_before_the_first_sync_it_allows():
    envoy = Envoy(backend_of(resolver_over()))
    assert check(envoy, "10.8.0.11") == {}
    assert process(envoy, {"source.address": "10.8.0.11:1"}) == {}


def test_each_end_is_counted_once():
    backend = backend_of(resolver_over(load_snapshot(DEMO, RULES)))
    check(Envoy(backend), "10.8.0.11", "10.8.0.32")
    counts = backend.stats.lookups("ext_authz")
    assert (counts[Outcome.POD], counts[Outcome.UNKNOWN], sum(counts)) == (1, 1, 2)


@pytest.mark.parametrize("number", range(2, 8))
def test_each_message_gets_its_own_empty_verdict(number):
    assert DEMO_ENVOY.open_stream()(encode({number: {1: "data"}})) == encode({number - 1: b""})
    assert DEMO_ENVOY.open_stream()(encode({number: b"", 10: 1})) is None


@pytest.mark.parametrize("mode", [4, 5])
def test_a_handed_over_body_is_returned_on_that_stream_only(mode):
    stream, other, body = DEMO_ENVOY.open_stream(), DEMO_ENVOY.open_stream(), {1: "data", 2: 1}
    stream(encode({2: b"", 11: {1: mode, 2: 1}}))
    for each in (body, b""):
        assert stream(encode({4: each})) == encode({3: {1: {3: {3: each}}}})
    assert stream(encode({5: body})) == encode({4: b""})
    assert other(encode({4: body})) == encode({3: b""})


def test_other_attributes_need_not_be_text():
    attributes = struct({"source.address": "10.8.0.11:1"})
    attributes += encode({1: {1: "request.path", 2: {3: b"\xff"}}})
    assert b"checkout" in DEMO_ENVOY.open_stream()(
        encode({2: b"", 9: {1: NAMESPACE, 2: attributes}})
    )


@given(st.binary(max_size=40), st.integers(0, 2**32 - 1))
def test_no_input_is_denied(noise, port):
    peer = {1: {1: {2: "192.0.2.1", 3: port}}}
    for raw in (noise, encode({1: {1: {1: {1: {2: noise}}}, 2: peer}})):
        assert decode(DEMO_ENVOY.check(raw)).keys() == {4}
    attributes = encode({1: {1: "upstream.address", 2: {3: noise + b":%d" % port}}})
    for raw in (noise, encode({2: b"", 9: {1: NAMESPACE, 2: attributes}})):
        reply = DEMO_ENVOY.open_stream()(raw)
        assert reply is None or decode(reply).keys() <= {1, 2, 3, 4, 5, 6, 8}


def test_no_name_while_another_cluster_might_have_the_address():
    west, east = (
        ScriptedStore([pod("a", ip="10.0.0.1")], name="west"),
        ScriptedStore([], name="east"),
    )
    envoy = Envoy(backend_of(resolver_over(west, east)))
    assert check(envoy, "10.0.0.1")["source.name"] == "a"
    east.set_state(ready=False, stale=False)
    assert check(envoy, "10.0.0.1") == {}


def test_a_destination_gets_the_one_service_that_its_address_and_port_single_out():
    def leading_to(name, address, target):
        spec = {"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": target}]}
        return service(name, address, spec=spec)

    app = container("app") | {"ports": [{"containerPort": 8080, "name": "http"}]}
    web = pod("web", ip="10.0.0.1", labels={"app": "web"}, spec={"containers": [app]})
    shared = [leading_to(name, f"10.96.0.{n}", 9090) for n, name in enumerate("ab", 2)]
    store, envoy = envoy_of([web, leading_to("site", "10.96.0.1", "http"), *shared])

    def services(address, port):
        keys = check(envoy, address, address, port)
        return {key: value for key, value in keys.items() if ".service." in key}

    site = {"destination.service.name": "site", "destination.service.namespace": "shop"}
    assert services("10.0.0.1", 8080) == services("10.96.0.1", 80) == site
    assert services("10.0.0.1", 9090) == services("10.0.0.1", 80) == {}
    assert check(envoy, "", "10.96.0.1", 80)["destination.workload.name"] == "web"
    assert process(envoy, {"upstream.address": "10.0.0.1:8080"})["upstream.service.name"] == "site"
    store.delete(uid_of(shared[0]))
    assert services("10.0.0.1", 9090)["destination.service.name"] == "b"


def test_a_service_is_named_only_at_the_ports_that_lead_to_it():
    def on_node(name, port, **spec):
        spec["containers"] = [container(name, port)]
        return pod(name, labels={"app": "edge"}, spec=spec)

    ports = [{"port": 80, "targetPort": 9100, "nodePort": 31080}]
    spec = {"selector": {"app": "edge"}, "ports": ports, "externalIPs": ["203.0.113.9"]}
    pods = [on_node("agent", 9100, hostNetwork=True), on_node("mapped", (9100, 443))]
    store, envoy = envoy_of([*pods, service("edge", "10.96.0.1", spec=spec)])

    def upstream(address):
        keys = process(envoy, {"upstream.address": address})
        return [keys.get(f"upstream.{key}") for key in ("service.name", "container.name", "stale")]

    assert upstream("192.0.2.1:9100") == ["edge", "agent", None]
    assert upstream("192.0.2.1:443") == [None, "mapped", None]
    assert upstream("192.0.2.1:31080") == upstream("203.0.113.9:80") == ["edge", None, None]
    assert upstream("203.0.113.9:22") == [None, None, None]
    store.set_state(ready=True, stale=True)
    assert upstream("192.0.2.1:31080") == upstream("10.96.0.1:80") == ["edge", None, "true"]
