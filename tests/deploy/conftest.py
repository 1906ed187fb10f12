from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from tests.deploy.chart import Release


class Upstream(trace_service_pb2_grpc.TraceServiceServicer):
    def __init__(self):
        self.url = ""
        self.received = []

    def Export(self, request, context):
        self.received.append((request, dict(context.invocation_metadata())))
        return trace_service_pb2.ExportTraceServiceResponse()


@pytest.fixture
def upstream():
    """Takes OTLP traces over gRPC."""
    upstream, server = Upstream(), grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(upstream, server)
    upstream.url = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    yield upstream
    server.stop(None).wait()


@pytest.fixture
def release(plane, namespace, tmp_path):
    """Not installed yet. Its namespace admits only pods that meet the restricted standard."""
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    plane.api.patch("v1", "Namespace", None, namespace, {"metadata": {"labels": labels}})
    release = Release(plane, namespace, tmp_path)
    yield release
    release.uninstall()
