"""Bad requests get a permanent error; our own troubles get one that is retried."""

import gzip
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.rpc.status_pb2 import Status
from grpc import StatusCode as Code

from resolver.protocols.otlp.status import ExportError
from testbed.stores import resolver_over
from testbed.waiting import eventually, free_port
from tests.protocols.otlp.inline import Inline
from tests.protocols.otlp.messages import JSON, PROTOBUF, attributes, traces
from tests.protocols.otlp.wire import CHECKOUT, Proxied, Sink

REQUEST = traces(CHECKOUT)
RAW = REQUEST.SerializeToString()
HUGE = traces(CHECKOUT, name="x" * 2**20).SerializeToString()
REQUESTS_TOTAL = "resolver_otlp_requests_total"
GZIP = {"Content-Encoding": "gzip"}


def held_until(event, protocol):
    return lambda *_: event.wait(30) and (b"" if protocol == "grpc" else (200, {}, b""))


@pytest.mark.parametrize(
    ("body", "options", "status", "cause"),
    [
        (RAW[:-3], {}, 400, "not OTLP traces"),
        (b"{", {"content_type": JSON}, 400, "not JSON"),
        (b'{"resourceSpans": {}}', {"content_type": JSON}, 400, "resourceSpans"),
        (RAW, {"headers": GZIP}, 400, "not gzip"),
        (gzip.compress(RAW)[:-4], {"headers": GZIP}, 400, "cut short"),
        (HUGE, {}, 413, "1048576 bytes"),
        ([HUGE], {}, 413, "1048576 bytes"),
        (gzip.compress(HUGE), {"headers": GZIP}, 413, "1048576 bytes"),
        (b"\n\0" * 100_001, {}, 413, "100000 resources"),
        (RAW, {"headers": {"Content-Encoding": "br"}}, 415, "gzip"),
        (RAW, {"headers": dict.fromkeys("abc", "x" * 6000)}, 431, "headers are over"),
        (RAW, {"content_type": "text/plain"}, 415, PROTOBUF),
        (RAW, {"path": "/metrics"}, 404, "/v1/traces"),
        (None, {"method": "GET"}, 405, "POST"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_http_request(pipeline, body, options, status, cause):
    server, sink = pipeline
    outcome = "too_large" if status == 413 else "malformed"
    before = server.metric(REQUESTS_TOTAL, outcome=outcome)
    reply = server.post(body, **options)
    # A request for another path or with another method is no export.
    assert server.metric(REQUESTS_TOTAL, outcome=outcome) - before == (status not in (404, 405))
    is_json = reply.headers["Content-Type"] == JSON
    message = (
        json.loads(reply.body)["message"] if is_json else Status.FromString(reply.body).message
    )
    assert reply.status == status
    assert cause in message
    assert sink.received.empty()
    assert server.metric("resolver_otlp_bytes_in_flight") == 0


@pytest.mark.parametrize(
    ("body", "compression", "code", "outcome"),
    [
        (RAW[:-3], None, Code.INVALID_ARGUMENT, "malformed"),
        (HUGE, grpc.Compression.Gzip, Code.RESOURCE_EXHAUSTED, "too_large"),
        (HUGE, None, Code.RESOURCE_EXHAUSTED, "too_large"),
    ],
    ids=["cut short", "too large once decompressed", "too large"],
)
def test_a_bad_grpc_request(pipelines, body, compression, code, outcome, engine):
    server, sink = pipelines["grpc"]
    if engine == "grpcio" and body is HUGE and not compression:
        # grpcio refuses it without telling us why.
        outcome = "incomplete"
    before = server.metric(REQUESTS_TOTAL, outcome=outcome)
    assert server.call(body, compression=compression).code() is code
    eventually(lambda: server.metric(REQUESTS_TOTAL, outcome=outcome) == before + 1)
    assert sink.received.empty()


def test_what_is_not_http_is_counted_and_not_logged(pipelines):
    server, _ = pipelines["http"]
    before = server.metric(REQUESTS_TOTAL, outcome="malformed")
    with socket.create_connection(("127.0.0.1", server.http_port), timeout=10) as link:
        link.sendall(b"POST /v1/traces HTTP/1.1\r\nno colon\r\n\r\n")
        assert b" 400 " in link.recv(100)
    assert server.metric(REQUESTS_TOTAL, outcome="malformed") == before + 1
    assert "Traceback" not in server.log


def test_the_listener_answers_no_lookups(pipelines):
    server, _ = pipelines["grpc"]
    for path in (
        "/resolver.v1.Resolver/Resolve",
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
    ):
        assert server.call(b"", path).code() is Code.UNIMPLEMENTED


def test_unusual_but_valid_requests(pipeline):
    server, sink = pipeline
    assert server.post([gzip.compress(RAW), gzip.compress(RAW)], headers=GZIP).status == 200
    assert attributes(sink.take().request, 1)["k8s.workload.name"] == "checkout"
    assert server.call(b"") == b""
    assert server.post(b"").status == server.post(b"{}", JSON).status == 200


def test_a_sender_that_leaves_mid_body_holds_nothing(pipelines):
    server, sink = pipelines["http"]
    head = f"POST /v1/traces HTTP/1.1\r\nHost: x\r\nContent-Type: {PROTOBUF}\r\n"
    with socket.create_connection(("127.0.0.1", server.http_port), timeout=10) as link:
        link.sendall(f"{head}Content-Length: 9999\r\nExpect: 100-continue\r\n\r\n".encode())
        assert link.recv(100).startswith(b"HTTP/1.1 100")
        link.sendall(RAW)
        eventually(lambda: server.metric("resolver_otlp_bytes_in_flight") > len(RAW))
    eventually(lambda: server.metric("resolver_otlp_bytes_in_flight") == 0)
    assert sink.received.empty()
    assert "Traceback" not in server.log


def test_a_grpc_request_larger_than_its_window(pipelines):
    server, sink = pipelines["grpc"]
    assert server.call(traces(CHECKOUT, name="x" * 900_000)) == b""
    assert sink.take().request.ByteSize() > 900_000


def test_before_the_first_sync():
    proxy = Inline(resolver_over())
    with pytest.raises(ExportError) as raised:
        proxy.enrich({})
    assert (raised.value.code, raised.value.http_status) == (Code.UNAVAILABLE.value[0], 503)


def test_upstream_down_then_back_then_silent(protocol):
    port, never = free_port(), threading.Event()
    with Proxied(f"http://127.0.0.1:{port}", protocol, "--otlp-upstream-timeout", "1s") as server:
        error = server.call(REQUEST)
        assert error.code() is Code.UNAVAILABLE
        assert str(port) not in error.details()
        assert server.post(REQUEST).status == 503
        assert server.log.count("the OTLP upstream failed") == 1
        with Sink(protocol, port) as sink:
            eventually(lambda: server.call(REQUEST) == b"")
            sink.script.append(held_until(never, protocol))
            assert server.post(REQUEST).status == 504
            never.set()


def test_overload_is_retryable_and_sigterm_drains(protocol):
    limits = ("--otlp-max-request-mib", 1, "--otlp-max-in-flight-mib", 1)
    big, release = traces(CHECKOUT, name="x" * 300_000), threading.Event()
    with (
        Sink(protocol) as sink,
        Proxied(sink.url, protocol, *limits, "--max-concurrent-calls", 1) as server,
        ThreadPoolExecutor() as pool,
    ):
        sink.script += [held_until(release, protocol)] * 2
        call, post = pool.submit(server.call, big), pool.submit(server.post, big)
        sink.take(), sink.take()
        assert server.call(big).code() is Code.UNAVAILABLE
        assert server.post(big).status == 503
        assert server.metric("resolver_otlp_requests_total", outcome="overloaded") == 2
        assert (server.call(REQUEST), server.post(REQUEST).status) == (b"", 200)
        server.process.terminate()
        eventually(lambda: _is_closed(server.http_port))
        assert not (call.done() or post.done())
        release.set()
        assert (call.result(), post.result().status) == (b"", 200)
        assert server.process.wait(20) == 0


def _is_closed(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def test_sigterm_lets_a_body_finish_arriving():
    body = REQUEST.SerializeToString()
    head = "POST /v1/traces HTTP/1.1\r\nHost: x\r\nContent-Type: application/x-protobuf\r\n"
    with (
        Sink("http") as sink,
        Proxied(sink.url, "http") as server,
        socket.create_connection(("127.0.0.1", server.http_port), timeout=5) as sender,
    ):
        sender.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body[:20])
        eventually(lambda: server.metric("resolver_otlp_bytes_in_flight"))
        server.process.terminate()
        eventually(lambda: _is_closed(server.http_port))
        sender.sendall(body[20:])
        assert sender.recv(100).startswith(b"HTTP/1.1 200")
