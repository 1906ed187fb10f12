"""The files in examples/envoy, in the oldest Envoy that they support and in the newest."""

import os
import random
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grpc
import pytest
import yaml
from grpc_health.v1 import health, health_pb2_grpc

from testbed.envoy import (
    BACKEND,
    EXAMPLES,
    FRONTEND,
    GATEWAY,
    RECIPES,
    STRANGER,
    add_counter,
    example,
    http_filters,
    listener,
    network_filters,
)
from testbed.fault_proxy import FaultProxy
from testbed.loopback_tls import LoopbackTls
from testbed.objects import pod
from testbed.server import Server
from testbed.waiting import eventually, free_port

EXTENSIONS = "type.googleapis.com/envoy.extensions"
METADATA = {
    "per-connection": "envoy.filters.network.ext_authz",
    "per-request": "envoy.filters.http.ext_authz",
    "upstream": "envoy.filters.http.ext_proc",
}
ADDRESSES = {"frontend": FRONTEND, "gateway": GATEWAY, "checkout": BACKEND}
UNNAMED = {"status": 200}
SOURCE = {"source": "frontend", "source_namespace": "shop"}
UPSTREAM = {"upstream": "checkout", "upstream_pod": "checkout-0", "upstream_container": "app"}
UPSTREAM["upstream_service"] = "checkout"

each_recipe = pytest.mark.parametrize("recipe", RECIPES)
newest_only = pytest.mark.parametrize("envoy_program", ["newest"], indirect=True)


def beyond_source(recipe):
    return UNNAMED | {"destination": "gateway"} | (UPSTREAM if recipe == "upstream" else {})


@each_recipe
def test_logs_by_workload(proxy, recipe):
    with proxy(recipe) as envoy:
        assert envoy.get() == SOURCE | beyond_source(recipe)
        assert envoy.get(STRANGER) == beyond_source(recipe)
        forged = {"X-Forwarded-For": BACKEND}
        assert envoy.get(FRONTEND, forged) == SOURCE | beyond_source(recipe)
        assert envoy.get(STRANGER, forged) == beyond_source(recipe)


@newest_only
@each_recipe
def test_the_counter_counts_by_workload(proxy, recipe):
    with proxy(recipe, partial(add_counter, recipe)) as envoy:
        for source in (STRANGER, FRONTEND, FRONTEND):
            envoy.get(source)
        labels = {
            "source_stale": "",
            "destination_stale": "",
            "source_workload": "frontend",
            "source_namespace": "shop",
            "destination_workload": "checkout" if recipe == "upstream" else "gateway",
        }
        assert eventually(lambda: envoy.metric("envoy_workload_requests_total", **labels) == 2)


@each_recipe
def test_names_reach_traces(proxy, recipe, spans):
    def trace(config):
        manager = network_filters(config)[-1]["typed_config"]
        key = {"key": METADATA[recipe], "path": [{"key": "source.workload.name"}]}
        metadata = {"kind": {"request": {}}, "metadata_key": key}
        zipkin = {
            "@type": "type.googleapis.com/envoy.config.trace.v3.ZipkinConfig",
            "collector_cluster": "backend",
            "collector_endpoint": "/spans",
            "collector_endpoint_version": "HTTP_JSON",
        }
        manager["tracing"] = {
            "provider": {"name": "zipkin", "typed_config": zipkin},
            "custom_tags": [{"tag": "source.workload.name", "metadata": metadata}],
        }

    with proxy(recipe, trace) as envoy:
        # The tracer sends five spans at a time.
        for _ in range(5):
            envoy.get()
        served = eventually(
            lambda: [span for span in spans if "downstream_cluster" in span["tags"]]
        )
        assert served[0]["tags"]["source.workload.name"] == "frontend"


def test_one_lookup_serves_a_whole_connection(proxy, server):
    with proxy("per-connection") as envoy, envoy.connect() as connection:
        before = server.metric("resolver_lookups_total", protocol="ext_authz")
        for _ in range(3):
            connection.request("GET", "/")
            connection.getresponse().read()
            assert envoy.next_line()["source"] == "frontend"
        assert server.metric("resolver_lookups_total", protocol="ext_authz") == before + 2


def test_plain_tcp(proxy):
    def to_tcp(config):
        filters = network_filters(config)
        log = filters[-1]["typed_config"]["access_log"]
        kind = f"{EXTENSIONS}.filters.network.tcp_proxy.v3.TcpProxy"
        settings = {"@type": kind, "stat_prefix": "tcp", "cluster": "backend", "access_log": log}
        filters[-1] = {"name": "tcp", "typed_config": settings}

    with proxy("per-connection", to_tcp) as envoy:
        assert envoy.get() == SOURCE | {"destination": "gateway"}


@each_recipe
def test_a_unix_socket_has_no_names(proxy, recipe, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("unix") / "s")

    def to_pipe(config):
        listener(config)["address"] = {"pipe": {"path": path}}

    with proxy(recipe, to_pipe) as envoy, socket.socket(socket.AF_UNIX) as client:
        client.connect(path)
        client.sendall(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
        assert client.recv(100).startswith(b"HTTP/1.1 200")
        assert envoy.next_line() == UNNAMED | (UPSTREAM if recipe == "upstream" else {})


@each_recipe
def test_traffic_outlives_the_resolver(proxy, pods, recipe):
    with Server("--snapshot", pods) as own, proxy(recipe, resolver_port=own.port) as envoy:
        assert envoy.get()["source"] == "frontend"
        own.process.send_signal(signal.SIGSTOP)
        try:
            os.waitpid(own.process.pid, os.WUNTRACED)
            assert envoy.get() == UNNAMED
            envoy.await_resolver(healthy=0)
            assert envoy.get() == UNNAMED
        finally:
            own.process.send_signal(signal.SIGCONT)
        envoy.await_resolver(healthy=1)
        assert eventually(lambda: envoy.get().get("source")) == "frontend"
        own.stop()
        assert envoy.get() == UNNAMED


def test_traffic_flows_before_the_first_sync(proxy, plane):
    def without_health_checks(config):
        del config["static_resources"]["clusters"][0]["health_checks"]

    with FaultProxy(plane) as api:
        api.hold()
        with Server("--kubeconfig", plane.kubeconfig(server=api.url), ready=False) as unsynced:
            for recipe in RECIPES:
                for edit in (None, without_health_checks):
                    with proxy(recipe, edit, unsynced.port) as envoy:
                        assert envoy.get() == UNNAMED
            assert unsynced.http("/readyz")[0] == 503


@pytest.fixture
def cut_off(plane, namespace):
    """A resolver that knows the recipes' three pods, and has since lost its API server."""
    plane.api.apply([pod(name, namespace=namespace, ip=ip) for name, ip in ADDRESSES.items()])
    with FaultProxy(plane) as api:
        source = ("--kubeconfig", plane.kubeconfig(server=api.url), "--namespace", namespace)
        with Server(*source, "--stale-after", "1s") as server:
            api.inject(drop=True)
            api.cut()
            eventually(lambda: server.resolve(FRONTEND).stale)
            yield server


def test_names_from_a_stale_cluster_are_marked_in_the_log(proxy, cut_off):
    for recipe in RECIPES:
        ends = ["source", "destination", *(["upstream"] if recipe == "upstream" else [])]
        with proxy(recipe, resolver_port=cut_off.port) as envoy:
            line = envoy.get()
            assert [line[end] for end in ends] == list(ADDRESSES)[: len(ends)]
            assert {line[f"{end}_stale"] for end in ends} == {"true"}


@newest_only
def test_names_from_a_stale_cluster_are_marked_in_the_counter(proxy, cut_off):
    labels = {"source_stale": "true", "destination_stale": "true"}
    for recipe in RECIPES:
        with proxy(recipe, partial(add_counter, recipe), cut_off.port) as envoy:
            envoy.get()
            eventually(partial(envoy.metric, "envoy_workload_requests_total", **labels))


@pytest.mark.parametrize("recipe", ["per-connection", "per-request"])
def test_ext_authz_names_the_real_peer_where_envoy_trusts_forwarded_for(proxy, recipe):
    def behind_a_load_balancer(config):
        manager = network_filters(config)[-1]["typed_config"]
        manager |= {"use_remote_address": True, "xff_num_trusted_hops": 1}

    with proxy(recipe, behind_a_load_balancer) as envoy:
        assert envoy.get(FRONTEND, {"X-Forwarded-For": BACKEND})["source"] == "frontend"


def test_ext_proc_names_no_source_unless_it_is_asked_to(proxy):
    """The manual advises this where a client can choose `source.address`."""

    def as_in_a_sidecar(config):
        network_filters(config)[-1]["typed_config"]["use_remote_address"] = False
        http_filters(config)[0]["typed_config"]["request_attributes"].remove("source.address")

    with proxy("upstream", as_in_a_sidecar) as envoy:
        assert envoy.get(FRONTEND, {"X-Forwarded-For": BACKEND}) == beyond_source("upstream")


class Recorder(grpc.GenericRpcHandler):
    """Stands in for the resolver, to see what Envoy sends."""

    def __init__(self):
        self.seen = []

    def service(self, details):
        def record(requests, _):
            for request in requests:
                self.seen.append(request + repr(details.invocation_metadata).encode())
                # An empty verdict for ext_proc's two header messages, and an empty CheckResponse.
                replies = (b"\x0a\x00", b"\x12\x00") if "ext_proc" in details.method else (b"",)
                yield replies[len(self.seen) - 1]

        return grpc.stream_stream_rpc_method_handler(record) if "envoy" in details.method else None


@each_recipe
def test_no_cookie_or_token_is_sent(proxy, recipe):
    recorder = Recorder()
    stand_in = grpc.server(ThreadPoolExecutor(2), [recorder])
    health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), stand_in)
    port = stand_in.add_insecure_port("127.0.0.1:0")
    stand_in.start()
    try:
        with proxy(recipe, resolver_port=port) as envoy:
            envoy.get(headers={"Cookie": "secret", "Authorization": "secret", "X-Key": "secret"})
    finally:
        stand_in.stop(None).wait()
    assert len(recorder.seen) == (2 if recipe == "upstream" else 1)
    assert FRONTEND.encode() in recorder.seen[0]
    assert b"secret" not in b"".join(recorder.seen)


@pytest.mark.parametrize(
    "mode", ["STREAMED", "BUFFERED", "BUFFERED_PARTIAL", "FULL_DUPLEX_STREAMED"]
)
def test_every_body_mode_leaves_the_traffic_as_it_is(proxy, mode):
    def send_everything(config):
        settings = http_filters(config)[0]["typed_config"]
        # So that a wrong reply cannot pass for a right one.
        settings |= {"failure_mode_allow": False, "message_timeout": "10s"}
        for way in ("request", "response"):
            settings["processing_mode"] |= {f"{way}_body_mode": mode, f"{way}_trailer_mode": "SEND"}

    with proxy("upstream", send_everything) as envoy, envoy.connect() as connection:
        for size in (300_000, 0, 1):
            body = random.Random(size).randbytes(size)
            connection.request("POST", "/", body, {"X-Probe": "kept"})
            response = connection.getresponse()
            assert (response.read(), response.headers["X-Probe"]) == (body, "kept")
            assert envoy.next_line() == SOURCE | beyond_source("upstream")
        assert "spurious_msgs_received: 0" in envoy.admin("/stats?filter=spurious")


def test_beside_real_authorization(proxy):
    def authorize(config):
        uri = {"uri": "http://backend", "cluster": "backend", "timeout": "10s"}
        settings = {
            "@type": f"{EXTENSIONS}.filters.http.ext_authz.v3.ExtAuthz",
            "http_service": {"server_uri": uri, "path_prefix": "/authorize"},
        }
        http_filters(config).insert(1, {"name": "authorization", "typed_config": settings})

    named = SOURCE | beyond_source("per-request")
    with proxy("per-request", authorize) as envoy:
        assert envoy.get(headers={"Authorization": "good"}) == named
        assert envoy.get(headers={"Authorization": "bad"}) == named | {"status": 403}


def test_mutual_tls(proxy, pods, tmp_path):
    tls = LoopbackTls(tmp_path)
    tls.issue("envoy", tmp_path / "tls.crt", tmp_path / "tls.key")
    text = example("mutual-tls", {}).replace("/etc/envoy/resolver", str(tmp_path))

    def with_tls(config):
        config["static_resources"]["clusters"][0] |= yaml.safe_load(text)

    options = ("--tls-cert", tls.cert, "--tls-key", tls.key, "--tls-client-ca", tls.ca)
    with Server("--snapshot", pods, *options) as secured:
        with proxy("per-connection", with_tls, secured.port) as envoy:
            assert envoy.get()["source"] == "frontend"
        with proxy("per-connection", resolver_port=secured.port) as envoy:
            assert envoy.get() == UNNAMED


def test_every_example_is_run():
    others = ("counter", "mutual-tls", "pods")
    assert {path.stem for path in EXAMPLES.glob("*.yaml")} == {*RECIPES, *others}


@each_recipe
def test_the_service_that_leads_to_the_listener(proxy, recipe, tmp_path):
    port, pods = free_port(), tmp_path / "pods.yaml"
    gateway = proxy(recipe, resolver_port=port)
    pods.write_text(example("pods", {10000: gateway.port}))
    with Server("--snapshot", pods, port=port), gateway as envoy:
        assert envoy.get()["destination_service"] == "gateway"
