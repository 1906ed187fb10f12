"""Spans a second through the OTLP proxy, where each has a client to name."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from bench import sink
from bench.figures import Figure, expect
from bench.load.generator import once
from bench.load.lookups import Key, groups
from bench.load.traces import Export
from bench.session import Session, busy, costed, middle
from bench.workers import Worker
from testbed import frames
from testbed.waiting import free_port

_TARGET = 200_000
_EXPORT = Export(1, 512)
_PREFIX_BYTES = 5


def peers(session: Session) -> Iterator[Figure]:
    port, pods = free_port(), [key for key in session.keys if key.pod]
    by_address = {key.text: key for key in pods}
    with Worker(sink.serve) as upstream:
        options = (
            f"--otlp-listen=127.0.0.1:{port}",
            f"--otlp-upstream=http://127.0.0.1:{upstream.receive()['grpc']}",
            "--otlp-name-peers",
        )
        with session.resolver(*options) as server:
            # The spans begin up to a second ago, and must lie in time that the server has watched.
            time.sleep(2)
            plain = _EXPORT.work(pods[:1])
            bodies = [_with_clients(plain.bodies[0], each) for each in groups(pods, _EXPORT.spans)]
            work = replace(plain, bodies=bodies)
            once(port, work)
            trial = partial(costed, server, port, work, session.seconds)
            load = middle(session.take_turns({"ours": trial})["ours"])
        for body in upstream.ask().samples:
            for span in _spans(ExportTraceServiceRequest.FromString(body)):
                got = {each.key: each.value.string_value for each in span.attributes}
                key = by_address[got["client.address"]]
                expect(f"the client at {key.text}", got.get("client.k8s.pod.name"), key.pod)
    note = f"{load.microseconds / _EXPORT.spans:.1f} µs of CPU each; {busy(load)}"
    rate = load.rate * _EXPORT.spans
    yield Figure(f"OTLP {_EXPORT}, a peer in each span", rate, "spans/s", None, _TARGET, note=note)


def _with_clients(message: bytes, clients: Sequence[Key]) -> bytes:
    request = ExportTraceServiceRequest.FromString(message[_PREFIX_BYTES:])
    for span, client in zip(_spans(request), clients, strict=True):
        span.attributes.add(key="client.address", value={"string_value": client.text})
    return frames.message(request.SerializeToString())


def _spans(request: ExportTraceServiceRequest) -> Sequence:
    return request.resource_spans[0].scope_spans[0].spans
