"""The OpenTelemetry SDK's own exporters, through the real server, to either kind of upstream."""

import importlib

import grpc
import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from tests.protocols.otlp.messages import attributes
from tests.protocols.otlp.wire import CHECKOUT

EXPORTERS = {
    "traces": ("trace_exporter", "OTLPSpanExporter"),
    "metrics": ("metric_exporter", "OTLPMetricExporter"),
    "logs": ("log_exporter", "OTLPLogExporter"),
}


def exporter_for(server, transport, signal, compressed=False):
    module, name = EXPORTERS[signal]
    package = f"opentelemetry.exporter.otlp.proto.{transport}"
    build = getattr(importlib.import_module(f"{package}.{module}"), name)
    kinds = grpc.Compression if transport == "grpc" else Compression
    port, path = (server.grpc_port, "") if transport == "grpc" else (server.http_port, "/v1/")
    return build(
        endpoint=f"http://127.0.0.1:{port}{path and path + signal}",
        compression=kinds.Gzip if compressed else kinds.NoCompression,
    )


def emit(signal, exporter):
    resource = Resource.create(CHECKOUT)
    if signal == "traces":
        provider = TracerProvider(resource=resource)
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        provider.get_tracer("test").start_span("marker").end()
    elif signal == "metrics":
        provider = MeterProvider([PeriodicExportingMetricReader(exporter)], resource)
        provider.get_meter("test").create_counter("marker").add(1)
    else:
        provider = LoggerProvider(resource)
        provider.add_log_record_processor(SimpleLogRecordProcessor(exporter))
        provider.get_logger("test").emit(body="marker")
    provider.shutdown()


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("signal", EXPORTERS)
@pytest.mark.parametrize("transport", ["grpc", "http"])
def test_each_signal_arrives_with_its_workload(pipeline, transport, signal, compressed):
    server, sink = pipeline
    emit(signal, exporter_for(server, transport, signal, compressed))
    request, _, path = sink.take()
    got = attributes(request)
    assert path in (signal, f"/otlp/v1/{signal}")
    assert got["service.name"] == got["k8s.deployment.name"] == "checkout"
    assert got["telemetry.sdk.language"] == "python"
    assert '"marker"' in str(request)


@pytest.mark.parametrize("transport", ["grpc", "http"])
def test_the_sdk_retries_what_upstream_could_not_take(pipelines, transport):
    server, sink = pipelines["http"]
    sink.script.append(lambda: (429, {"Retry-After": "1"}, b""))
    emit("traces", exporter_for(server, transport, "traces"))
    assert sink.take().request == sink.take().request
