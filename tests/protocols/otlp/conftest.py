import pytest

from resolver.protocols.otlp import json_outline, json_parts, protobuf_parts
from tests.protocols.otlp.wire import Proxied, Sink


@pytest.fixture(scope="package")
def _pipelines(engine):
    options = ("--otlp-max-request-mib", 1, "--otlp-forward-header", "X-Scope-OrgID")
    options += ("--otlp-forward-header", "authorization")
    secret = {"RESOLVER_OTLP_UPSTREAM_HEADER": "Authorization=Bearer%20a%2Cb==,x-team=shop"}
    with (
        Sink("grpc") as grpc_sink,
        Sink("http") as http_sink,
        Proxied(grpc_sink.url, "grpc", *options, env=secret) as to_grpc,
        Proxied(f"{http_sink.url}/otlp/", "http", *options, env=secret) as to_http,
    ):
        yield {"grpc": (to_grpc, grpc_sink), "http": (to_http, http_sink)}


@pytest.fixture
def pipelines(_pipelines):
    """By upstream protocol: a proxy for the demo cluster, and its upstream."""
    for _, sink in _pipelines.values():
        sink.script.clear()
        sink.received.queue.clear()
    return _pipelines


@pytest.fixture(scope="class", params=["whole", "in runs", "outlined"])
def any_part_size(request):
    """Makes small requests take the paths of large ones, in this process."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param != "whole":
            patch.setattr(json_outline, "MAX_RUN_BYTES", 48)
            patch.setattr(protobuf_parts, "MAX_RUN_FIELDS", 2)
        if request.param == "outlined":
            patch.setattr(json_parts, "MAX_WHOLE_BYTES", 48)
            patch.setattr(protobuf_parts, "MAX_RUN_BYTES", 16)
        yield


@pytest.fixture(params=["grpc", "http"])
def protocol(request):
    return request.param


@pytest.fixture
def pipeline(pipelines, protocol):
    return pipelines[protocol]
