"""OTLP trace exports from all over the cluster, and what must come out of a proxy for them."""

import gzip
import random
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import msgspec
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans

from bench.figures import expect
from bench.load import http1
from bench.load.generator import Work
from bench.load.http2 import Calls
from bench.load.lookups import Key, groups
from bench.protobuf import dig, field, header
from testbed import frames

_METHOD = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_IN_FLIGHT = 32
_ADDED = ("k8s.namespace.name", "k8s.pod.name", "k8s.deployment.name")


@dataclass(frozen=True)
class Export:
    resources: int
    spans: int
    """In each resource."""
    protocol: str = "grpc"
    encoding: str = "protobuf"
    gzip: bool = False
    by_uid: bool = False
    """Whether the keys are pods' UIDs, which need no record's time, in place of addresses."""

    @property
    def attribute(self) -> str:
        return "k8s.pod.uid" if self.by_uid else "k8s.pod.ip"

    def __str__(self) -> str:
        wire = "gRPC" if self.protocol == "grpc" else f"HTTP {self.encoding}"
        by = ", by UID" * self.by_uid
        return f"{wire}{', gzip' * self.gzip}, {self.resources} x {self.spans}{by}"

    def work(self, keys: Sequence[Key]) -> Work:
        batches = groups(keys, self.resources)
        scopes = [_scope(self.spans, random.Random(seed)) for seed in range(self.resources)]
        encoder = _json_encoder if self.encoding == "JSON" else _protobuf_encoder
        encode = encoder(scopes, self.attribute)
        if self.protocol == "grpc":
            headers = {"grpc-encoding": "gzip"} if self.gzip else {}
            connect, connections = partial(Calls, path=_METHOD, headers=headers), 4
        else:
            connect, connections = http1.Http1, _IN_FLIGHT
        bodies = [self._pieces(encode(each)) for each in batches]
        depth = _IN_FLIGHT // connections
        return Work(connect, _Joined(bodies), self._check_reply, 1, connections, depth)

    def check_forwarded(self, body: bytes, keys: Mapping[str, Key]) -> None:
        """Checks a request as it reached the upstream."""
        resources = msgspec.json.decode(body) if body.startswith(b"{") else _as_json(body)
        expect("resources forwarded", len(resources["resourceSpans"]), self.resources)
        for each in resources["resourceSpans"]:
            attributes = {a["key"]: a["value"] for a in each["resource"]["attributes"]}
            key = keys[attributes[self.attribute]["stringValue"]]
            added = tuple(attributes.get(name, {}).get("stringValue", "") for name in _ADDED)
            expect(f"attributes for {key.text}", added, (key.namespace, key.pod, key.workload))
            expect("spans forwarded", len(each["scopeSpans"][0]["spans"]), self.spans)

    def _pieces(self, pieces: list[bytes]) -> list[bytes]:
        if self.gzip:
            pieces = [gzip.compress(b"".join(pieces), compresslevel=1)]
        size = sum(map(len, pieces))
        if self.protocol == "grpc":
            return [frames.prefix(size, compressed=self.gzip), *pieces]
        kind = "json" if self.encoding == "JSON" else "x-protobuf"
        headers = {"Content-Type": f"application/{kind}"}
        if self.gzip:
            headers["Content-Encoding"] = "gzip"
        return [http1.post("/v1/traces", size, headers), *pieces]

    def _check_reply(self, _: int, reply: bytes) -> None:
        if self.encoding == "JSON":
            partial_success = msgspec.json.decode(reply).get("partialSuccess")
        else:
            partial_success = dig(reply[5:] if self.protocol == "grpc" else reply, 1)
        expect("partial success", partial_success or None, None)


class _Joined(Sequence[bytes]):
    """Bodies share their spans until they are sent. Whole, one for each pod would be gigabytes."""

    def __init__(self, bodies: list[list[bytes]]) -> None:
        self._bodies = bodies

    def __len__(self) -> int:
        return len(self._bodies)

    def __getitem__(self, index: int) -> bytes:
        return b"".join(self._bodies[index])


Encoder = Callable[[list[Key]], list[bytes]]


def _protobuf_encoder(scopes: list[ScopeSpans], attribute: str) -> Encoder:
    encoded = [field(2, scope.SerializeToString()) for scope in scopes]

    def encode(keys: list[Key]) -> list[bytes]:
        pieces = []
        for key, scope in zip(keys, encoded, strict=True):
            pairs = _resource(key, attribute).items()
            resource = field(1, *[field(1, field(1, k), field(2, field(1, v))) for k, v in pairs])
            pieces += (header(1, len(resource) + len(scope)) + resource, scope)
        return pieces

    return encode


def _json_encoder(scopes: list[ScopeSpans], attribute: str) -> Encoder:
    encoded = []
    for scope in scopes:
        document = MessageToDict(scope, use_integers_for_enums=True)
        for span, original in zip(document["spans"], scope.spans, strict=True):
            # OTLP has hexadecimal here, where protobuf's JSON has base64.
            span |= {"traceId": original.trace_id.hex(), "spanId": original.span_id.hex()}
        encoded.append(b',"scopeSpans":[%b]},' % msgspec.json.encode(document))

    def encode(keys: list[Key]) -> list[bytes]:
        pieces = [b'{"resourceSpans":[']
        for key, scope in zip(keys, encoded, strict=True):
            attributes = [
                {"key": k, "value": {"stringValue": v}}
                for k, v in _resource(key, attribute).items()
            ]
            pieces += (b'{"resource":' + msgspec.json.encode({"attributes": attributes}), scope)
        return [*pieces[:-1], pieces[-1].removesuffix(b","), b"]}"]

    return encode


def _as_json(body: bytes) -> dict:
    return MessageToDict(ExportTraceServiceRequest.FromString(body))


def _resource(key: Key, attribute: str) -> dict[str, str]:
    return {
        "service.name": f"{key.workload or 'outside'}-service",
        "telemetry.sdk.language": "go",
        "telemetry.sdk.name": "opentelemetry",
        "telemetry.sdk.version": "1.38.0",
        attribute: key.text,
    }


def _scope(spans: int, chance: random.Random) -> ScopeSpans:
    scope = ScopeSpans(scope={"name": "net/http", "version": "0.63.0"})
    for _ in range(spans):
        # A proxy names an address by when the span was made, so that must be a moment ago.
        began = time.time_ns() - chance.randrange(10**9)
        attributes = {
            "http.request.method": {"string_value": "GET"},
            "http.route": {"string_value": "/orders/{id}"},
            "url.path": {"string_value": f"/orders/{chance.randrange(10**6)}"},
            "http.response.status_code": {"int_value": 200},
        }
        scope.spans.add(
            trace_id=chance.randbytes(16),
            span_id=chance.randbytes(8),
            name="GET /orders/{id}",
            kind="SPAN_KIND_SERVER",
            start_time_unix_nano=began,
            end_time_unix_nano=began + chance.randrange(10**8),
            attributes=[{"key": key, "value": value} for key, value in attributes.items()],
        )
    return scope
