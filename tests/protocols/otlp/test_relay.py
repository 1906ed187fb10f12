"""Upstream's answer is the sender's, whichever protocols the two speak."""

import json
import time
from email.utils import formatdate

import pytest
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from grpc import StatusCode as Code
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from tests.protocols.otlp.messages import JSON, PROTOBUF, attributes, traces
from tests.protocols.otlp.wire import CHECKOUT

REQUEST = traces(CHECKOUT)
UNMATCHED = traces({})
PARTIAL = ExportTraceServiceResponse(partial_success={"rejected_spans": 3, "error_message": "old"})
PARTIAL_JSON = {"partialSuccess": {"rejectedSpans": "3", "errorMessage": "old"}}


def aborting(code, delay=None, message="no"):
    def step(context):
        if delay is not None:
            status = Status(code=code.value[0], message=message)
            status.details.add().Pack(RetryInfo(retry_delay={"seconds": delay}))
            context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
        context.abort(code, message)

    return step


def answering(status, delay=None):
    headers = {"Content-Type": PROTOBUF} | ({"Retry-After": delay} if delay else {})
    return lambda: (status, headers, Status(message="no").SerializeToString())


def delay_of(error):
    status = Status.FromString(dict(error.trailing_metadata())["grpc-status-details-bin"])
    info = RetryInfo()
    return info.retry_delay.seconds if any(each.Unpack(info) for each in status.details) else None


@pytest.mark.parametrize(
    ("protocol", "given", "delay", "code", "status"),
    [
        ("grpc", Code.UNAVAILABLE, 7, Code.UNAVAILABLE, 503),
        ("grpc", Code.UNAVAILABLE, None, Code.UNAVAILABLE, 503),
        ("grpc", Code.ABORTED, None, Code.ABORTED, 503),
        ("grpc", Code.DATA_LOSS, None, Code.DATA_LOSS, 503),
        ("grpc", Code.RESOURCE_EXHAUSTED, 7, Code.RESOURCE_EXHAUSTED, 429),
        ("grpc", Code.RESOURCE_EXHAUSTED, None, Code.RESOURCE_EXHAUSTED, 413),
        ("grpc", Code.INVALID_ARGUMENT, None, Code.INVALID_ARGUMENT, 400),
        ("grpc", Code.UNAUTHENTICATED, None, Code.UNAUTHENTICATED, 401),
        ("grpc", Code.INTERNAL, None, Code.INTERNAL, 500),
        ("http", 429, 7, Code.RESOURCE_EXHAUSTED, 429),
        ("http", 429, None, Code.UNAVAILABLE, 429),
        ("http", 502, None, Code.UNAVAILABLE, 502),
        ("http", 503, 7, Code.UNAVAILABLE, 503),
        ("http", 400, None, Code.INVALID_ARGUMENT, 400),
        ("http", 403, None, Code.PERMISSION_DENIED, 403),
        ("http", 500, None, Code.UNKNOWN, 500),
    ],
)
def test_status_and_retry_delay_are_relayed(pipelines, protocol, given, delay, code, status):
    server, sink = pipelines[protocol]
    sink.script += [(aborting if protocol == "grpc" else answering)(given, delay)] * 3
    error = server.call(UNMATCHED)
    assert (error.code(), error.details(), delay_of(error)) == (code, "no", delay)
    reply = server.post(UNMATCHED)
    assert (reply.status, Status.FromString(reply.body).message) == (status, "no")
    assert reply.headers["Retry-After"] == (delay and str(delay))
    reply = server.post(UNMATCHED, JSON)
    assert (reply.status, json.loads(reply.body)["message"]) == (status, "no")


def test_retry_after_may_be_a_date(pipelines):
    server, sink = pipelines["http"]
    sink.script.append(answering(503, formatdate(time.time() + 600, usegmt=True)))
    assert 500 < delay_of(server.call(REQUEST)) <= 600


def test_a_redirect_is_not_followed(pipelines):
    server, sink = pipelines["http"]
    sink.script.append(lambda: (307, {"Location": f"{sink.url}/v1/traces"}, b""))
    assert server.post(REQUEST).status == 502
    assert sink.received.qsize() == 1


@pytest.mark.parametrize(
    ("protocol", "step"),
    [
        ("grpc", lambda _: PARTIAL.SerializeToString()),
        ("http", lambda: (200, {"Content-Type": PROTOBUF}, PARTIAL.SerializeToString())),
        ("http", lambda: (200, {"Content-Type": JSON}, json.dumps(PARTIAL_JSON).encode())),
    ],
)
def test_partial_success_is_relayed(pipelines, protocol, step):
    server, sink = pipelines[protocol]
    sink.script += [step] * 3
    assert server.call(REQUEST) == server.post(REQUEST).body == PARTIAL.SerializeToString()
    assert json.loads(server.post(REQUEST, JSON).body) == PARTIAL_JSON


def test_success_with_a_body_that_is_not_otlp_is_success(pipelines):
    server, sink = pipelines["http"]
    sink.script.append(lambda: (202, {"Content-Type": "text/plain"}, b"thanks"))
    assert server.call(REQUEST) == b""


def test_json_arrives_with_its_ids_and_the_sender_learns_nothing(pipeline):
    server, sink = pipeline
    reply = server.post(REQUEST, JSON, {"Content-Type": "application/json; charset=utf-8"})
    assert (reply.status, reply.headers["Content-Type"], reply.body) == (200, JSON, b"{}")
    sent = sink.take().request
    assert attributes(sent)["k8s.workload.name"] == "checkout"
    assert sent.resource_spans[0].scope_spans == REQUEST.resource_spans[0].scope_spans


def test_a_batch_that_we_made_too_large_is_sent_again_as_it_came(pipeline, protocol):
    server, sink = pipeline
    size = aborting(Code.RESOURCE_EXHAUSTED, message="received message larger than max (5 vs. 4)")
    collector = (400, {"Content-Type": JSON}, b'{"message": "http: request body too large"}')
    for refusal in [size] if protocol == "grpc" else [answering(413), lambda: collector]:
        sink.script.append(refusal)
        assert server.call(REQUEST) == b""
        assert [sink.take().request == REQUEST for _ in range(2)] == [False, True]


def test_a_quota_is_not_taken_for_a_size_limit(pipelines):
    server, sink = pipelines["grpc"]
    sink.script.append(aborting(Code.RESOURCE_EXHAUSTED, message="rate limited"))
    assert server.call(REQUEST).code() is Code.RESOURCE_EXHAUSTED
    assert sink.received.qsize() == 1


def test_only_configured_and_listed_headers_go_upstream(pipeline):
    server, sink = pipeline
    given = {"x-scope-orgid": "tenant", "authorization": "theirs", "cookie": "private"}
    server.call(REQUEST, metadata=tuple(given.items()))
    server.post(REQUEST, headers=given)
    for _ in range(2):
        headers = sink.take().headers
        got = [headers.get(name) for name in (*given, "x-team")]
        assert got == ["tenant", "Bearer a,b==", None, "shop"]
    assert "a,b" not in server.log
