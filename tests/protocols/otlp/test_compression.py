"""Every compression that a Collector can be set to is taken, within the one limit on size."""

import gzip
import random
import zlib

import cramjam
import grpc
import pytest

from testbed import frames
from testbed.otlp_overload import EXPORT, MIB
from testbed.raw_grpc import Call, Callers
from testbed.waiting import eventually
from tests.protocols.otlp.messages import attributes, traces
from tests.protocols.otlp.wire import CHECKOUT, Proxied, Sink

COMPRESSORS = [
    ("gzip", gzip.compress),
    ("deflate", zlib.compress),
    ("zlib", zlib.compress),
    ("zstd", cramjam.zstd.compress),
    ("snappy", cramjam.snappy.compress_raw),
    ("snappy", cramjam.snappy.compress),
    ("x-snappy-framed", cramjam.snappy.compress),
    ("lz4", cramjam.lz4.compress),
]
LIMIT = 6 * MIB


@pytest.fixture(scope="module")
def proxied(engine):
    with Sink("grpc") as sink, Proxied(sink.url, "grpc", "--otlp-max-request-mib", 6) as server:
        yield server, sink


def of_size(size):
    overhead = traces(CHECKOUT, name="x" * size).ByteSize() - size
    return traces(CHECKOUT, name="x" * (size - overhead)).SerializeToString()


@pytest.mark.parametrize(("encoding", "compress"), COMPRESSORS)
def test_over_http(proxied, encoding, compress):
    server, sink = proxied

    def post(body):
        return server.post(bytes(body), headers={"Content-Encoding": encoding}).status

    noise = traces(CHECKOUT, name=random.Random(1).randbytes(400_000).hex()).SerializeToString()
    for raw in (of_size(1000), noise, of_size(LIMIT)):
        assert post(compress(raw)) == 200
        received, sent = sink.take().request, type(traces()).FromString(raw)
        assert received.resource_spans[0].scope_spans == sent.resource_spans[0].scope_spans
        assert attributes(received)["k8s.workload.name"] == "checkout"
    assert post(compress(of_size(LIMIT + 1))) == 413
    assert post(bytes(compress(of_size(1000)))[:-4]) == 400
    assert sink.received.empty()


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_over_grpc(proxied, compression):
    server, sink = proxied
    for size in (1000, LIMIT):
        assert server.call(of_size(size), compression=compression) == b""
        assert attributes(sink.take().request)["k8s.workload.name"] == "checkout"


def test_grpc_itself_refuses_other_compressions(proxied, engine):
    server, sink = proxied
    body = bytes(cramjam.zstd.compress(of_size(1000)))
    call = Call(EXPORT, frames.prefix(len(body), compressed=True) + body, encoding="zstd")
    # grpcio refuses it without telling us why.
    outcome = "incomplete" if engine == "grpcio" else "malformed"
    before = server.metric("resolver_otlp_requests_total", outcome=outcome)
    with Callers(server.grpc_port, call, 1) as callers:
        assert callers.run(20) == {"INTERNAL": 1}
    eventually(lambda: server.metric("resolver_otlp_requests_total", outcome=outcome) == before + 1)
    assert sink.received.empty()
