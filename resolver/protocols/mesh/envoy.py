"""Envoy's ext_authz and ext_proc, as sources of dynamic metadata. Neither ever stops traffic."""

from functools import partial
from typing import Any

from google.protobuf.message import DecodeError

from resolver.core.keys import parse_address
from resolver.core.records import Pod, Resource
from resolver.core.walk import Lineage
from resolver.protocols.backend import Backend
from resolver.protocols.handlers import Exchange, Method, Reply, StreamHandler, Unary
from resolver.protocols.mesh.peers import End, Peers, side_of
from resolver.wire import envoy_pb2 as pb
from resolver.wire.encoding import delimited, tag, varint

CHECK_PATH = "/envoy.service.auth.v3.Authorization/Check"
PROCESS_PATH = "/envoy.service.ext_proc.v3.ExternalProcessor/Process"
PROCESS_NAMESPACE = "envoy.filters.http.ext_proc"
"""Where Envoy puts the attributes that it sends, and where we put the metadata."""

_CHECK_METADATA = tag(pb.CheckResponse.DYNAMIC_METADATA_FIELD_NUMBER)
_NAMESPACE_KEY = delimited(1, PROCESS_NAMESPACE.encode())
_UNCHANGED = {
    field.name: delimited(field.number, b"")
    for field in pb.ProcessingResponse.DESCRIPTOR.oneofs_by_name["response"].fields
}
_HANDED_OVER = (pb.FULL_DUPLEX_STREAMED, pb.GRPC)
"""The modes in which Envoy keeps no copy of a body, and forwards only what comes back."""


class _Keys:
    """Encodes one end as entries of a Struct."""

    def __init__(self, end: str, *, with_container: bool = False) -> None:
        self._end = end
        self._with_container = with_container
        self.stale_mark = self._entry("stale", "true")

    def pod(self, pod: Pod) -> bytes:
        return self._entry("name", pod.name)

    def siblings(self, lineage: Lineage) -> bytes:
        entries = self._entry("namespace", lineage.template.namespace)
        # Without a label for it, the canonical service is the workload's name.
        if not (lineage.provisional and lineage.canonical_service == lineage.workload.name):
            entries += self._entry("canonical.service", lineage.canonical_service)
        return entries + self._entry("canonical.revision", lineage.canonical_revision)

    def workload(self, lineage: Lineage) -> bytes:
        return self._workload(lineage.workload, lineage.template.namespace)

    def service(self, service: Resource, behind: Resource | None = None) -> bytes:
        # A Service's address as a source is a load balancer's, and says nothing of the client.
        if self._end == "source":
            return b""
        entries = self._entry("service.name", service.name)
        entries += self._entry("service.namespace", service.namespace)
        return entries + (self._workload(behind, service.namespace) if behind else b"")

    def _workload(self, workload: Resource, namespace: str) -> bytes:
        return (
            self._entry("workload.name", workload.name)
            + self._entry("workload.namespace", workload.namespace or namespace)
            + self._entry("workload.kind", workload.kind[1])
        )

    def container(self, name: str) -> bytes:
        return self._entry("container.name", name) if self._with_container else b""

    def _entry(self, key: str, text: str) -> bytes:
        value = delimited(pb.Struct.Value.STRING_VALUE_FIELD_NUMBER, text.encode())
        return _struct_entry(delimited(1, f"{self._end}.{key}".encode()), value)


class Envoy:
    """Names the ends of each connection or request. It always lets the traffic through."""

    def __init__(self, backend: Backend) -> None:
        self._checks = Peers(backend, "ext_authz", refuse_unready=False)
        self._requests = Peers(backend, "ext_proc", refuse_unready=False)
        self._source = side_of(backend.resolver, _Keys("source"))
        self._destination = side_of(backend.resolver, _Keys("destination"))
        self._by_attribute = {
            "source.address": self._source,
            "destination.address": self._destination,
            "upstream.address": side_of(backend.resolver, _Keys("upstream", with_container=True)),
        }

    def check(self, raw: bytes) -> Reply:
        try:
            attributes = pb.CheckRequest.FromString(raw).attributes
        except DecodeError:
            return _allow(b"")
        source = attributes.source.address.socket_address
        destination = attributes.destination.address.socket_address
        ends = (
            (self._source, parse_address(source.address) or "", 0),
            (self._destination, parse_address(destination.address) or "", destination.port_value),
        )
        return self._checks.describe(ends, _allow)

    def open_stream(self) -> StreamHandler:
        """Returns the handler of one ext_proc stream."""
        return partial(self._process, set())

    def _process(self, bodies_to_return: set[str], raw: bytes) -> Reply | None:
        try:
            request = pb.ProcessingRequest.FromString(raw)
        except DecodeError:
            # A stream that is waiting for a reply most likely waits for this one.
            return _UNCHANGED["request_headers"]
        kind = request.WhichOneof("request")
        if kind is None or request.observability_mode:
            return None
        if request.HasField("protocol_config"):
            # Only a stream's first message has its modes.
            bodies_to_return.update(_bodies_handed_over(request.protocol_config))
        verdict = _UNCHANGED[kind]
        if kind in bodies_to_return:
            verdict = _returned_body(kind, getattr(request, kind))
        attributes = request.attributes.get(PROCESS_NAMESPACE)
        if attributes is None:
            return verdict
        return self._requests.describe(self._ends(attributes), partial(_with_metadata, verdict))

    def _ends(self, attributes: pb.Struct) -> list[End]:
        ends, fields = [], attributes.fields
        for name in fields:
            if (side := self._by_attribute.get(name)) is not None:
                host, _, port = fields[name].string_value.rpartition(b":")
                if len(port) <= 5 and port.isdigit():
                    address = parse_address(host.strip(b"[]").decode(errors="replace")) or ""
                    ends.append((side, address, 0 if side is self._source else int(port)))
        return ends


def methods(backend: Backend) -> list[Method]:
    envoy = Envoy(backend)
    return [Unary(CHECK_PATH, envoy.check), Exchange(PROCESS_PATH, envoy.open_stream)]


def _struct_entry(encoded_key: bytes, value: bytes) -> bytes:
    return delimited(pb.Struct.FIELDS_FIELD_NUMBER, encoded_key + delimited(2, value))


def _allow(entries: bytes) -> bytes:
    return _CHECK_METADATA + varint(len(entries)) + entries


def _with_metadata(verdict: bytes, entries: bytes) -> bytes:
    if not entries:
        return verdict
    value = delimited(pb.Struct.Value.STRUCT_VALUE_FIELD_NUMBER, entries)
    metadata = _struct_entry(_NAMESPACE_KEY, value)
    return verdict + delimited(pb.ProcessingResponse.DYNAMIC_METADATA_FIELD_NUMBER, metadata)


def _bodies_handed_over(config: pb.ProtocolConfiguration) -> list[str]:
    modes = {"request_body": config.request_body_mode, "response_body": config.response_body_mode}
    return [kind for kind, mode in modes.items() if mode in _HANDED_OVER]


def _returned_body(kind: str, body: bytes) -> bytes:
    fields: dict[str, Any] = {kind: {"response": {"body_mutation": {"streamed_response": body}}}}
    return pb.ProcessingResponse(**fields).SerializeToString()
