"""gRPC's health protocol, through the standard client."""

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from testbed.server import Server


@pytest.mark.parametrize("service", ["", "resolver.v1.Resolver"])
def test_a_watch_follows_readiness(service):
    with Server("--demo", "--shutdown-delay", "1s") as server:
        request, stub = HealthCheckRequest(service=service), HealthStub(server.channel)
        statuses = stub.Watch(request, timeout=30)
        assert next(statuses).status == stub.Check(request).status == HealthCheckResponse.SERVING
        server.process.terminate()
        assert next(statuses).status == HealthCheckResponse.NOT_SERVING


def test_an_unknown_service_is_told_apart(demo):
    request, stub = HealthCheckRequest(service="other"), HealthStub(demo.channel)
    assert stub.Check.future(request).code() == grpc.StatusCode.NOT_FOUND
    statuses = stub.Watch(request, timeout=30)
    assert next(statuses).status == HealthCheckResponse.SERVICE_UNKNOWN
    statuses.cancel()


@pytest.mark.parametrize(
    "path",
    [
        "/grpc.health.v1.Health/Check",
        "/grpc.health.v1.Health/Watch",
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
    ],
)
def test_a_malformed_request_is_refused_and_not_logged(demo, path):
    logged = demo.log
    assert demo.channel.unary_unary(path).future(b"\xff").code() == grpc.StatusCode.INVALID_ARGUMENT
    assert demo.log == logged
