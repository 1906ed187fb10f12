"""Appends the names of their ends to the records of a protobuf request."""

from collections.abc import Iterable
from functools import lru_cache, partial
from typing import Any

from google.protobuf.message import DecodeError

from resolver.protocols.otlp import protobuf_parts
from resolver.protocols.otlp.attributes import Attributes
from resolver.protocols.otlp.peers.addresses import port_of
from resolver.protocols.otlp.peers.ends import MAX_RECORD_BYTES, RECORDS_PER_STEP, End, ends_of
from resolver.protocols.otlp.peers.naming import Mention, Naming
from resolver.protocols.otlp.peers.senders import Origin
from resolver.protocols.otlp.protobuf_parts import LargeField, split
from resolver.protocols.otlp.protobuf_request import ProtobufRequest
from resolver.protocols.otlp.signals import Signal
from resolver.wire import otlp_records_pb2 as wire
from resolver.wire.encoding import delimited, tag, varint

_Pieces = list[bytes | memoryview]
_REQUEST, _BATCH, _SCOPE = range(3)
_MAX_KEPT_SHAPE_BYTES = 2048
_read_attribute = wire.Attribute.FromString


def _encode(number: int, attributes: Attributes) -> bytes:
    listed = wire.Parent.FromString(ProtobufRequest.encode(attributes)).first
    return b"".join([delimited(number, each) for each in listed])


ENCODERS = {"traces": partial(_encode, 9), "logs": partial(_encode, 6)}
"""By signal: encodes attributes as fields of its records."""


async def name_ends(
    signal: Signal, request: bytes, origins: Iterable[Origin | None], naming: Naming
) -> bytes:
    """`origins` has one item for each resource. Whatever cannot be read stays as it is."""
    return b"".join(await _Editor(signal, origins, naming).message(request, _REQUEST))


class _Editor:
    """Walks from a request down to its records, and parses only a short run of them at a time."""

    def __init__(self, signal: Signal, origins: Iterable[Origin | None], naming: Naming) -> None:
        self._are_spans = signal.name == "traces"
        self._origins = iter(origins)
        self._origin: Origin = ("", "")
        self._naming = naming

    async def message(self, message: bytes | memoryview, level: int) -> _Pieces:
        if level == _BATCH:
            if (origin := next(self._origins, None)) is None:
                return [message]
            self._origin = origin
        try:
            if len(message) <= protobuf_parts.MAX_RUN_BYTES:
                run = wire.Parent.FromString(bytes(message))
                if len(run.first) + len(run.second) <= protobuf_parts.MAX_RUN_FIELDS:
                    return [await self._run(run, level)]
                del run
            pieces: _Pieces = []
            for part in split(memoryview(message)):
                if isinstance(part, LargeField):
                    pieces += await self._large_field(part, level)
                else:
                    pieces.append(await self._run(wire.Parent.FromString(bytes(part)), level))
                await self._naming.pacer.pause()
        except DecodeError:
            return [message]
        return pieces

    async def _run(self, run: wire.Parent, level: int) -> bytes:
        children = run.first if level == _REQUEST else run.second
        if level == _SCOPE:
            edited = await self._records(children[:])
        else:
            edited = []
            for child in children[:]:
                edited.append(b"".join(await self.message(child, level + 1)))
                await self._naming.pacer.pause()
        del children[:]
        children.extend(edited)
        return run.SerializeToString()

    async def _large_field(self, field: LargeField, level: int) -> _Pieces:
        pieces: _Pieces
        if field.number != (1 if level == _REQUEST else 2):
            return [field.whole]
        if level != _SCOPE:
            pieces = await self.message(field.payload, level + 1)
        elif len(field.payload) <= MAX_RECORD_BYTES:
            pieces = [*await self._records([bytes(field.payload)])]
        else:
            return [field.whole]
        return [tag(field.number), varint(sum(map(len, pieces))), *pieces]

    async def _records(self, records: list[bytes]) -> list[bytes]:
        for start in range(0, len(records), RECORDS_PER_STEP):
            if start:
                await self._naming.pacer.pause()
            try:
                mentions = _mentions(records[start : start + RECORDS_PER_STEP], self._are_spans)
            except DecodeError:
                continue
            if mentions:
                added = await self._naming.additions(self._origin, mentions)
                for position, piece in added.items():
                    records[start + position] += piece
        return records


def _mentions(records: list[bytes], are_spans: bool) -> list[Mention]:
    """Records of one shape have their ends in the same places, so few attributes are parsed."""
    if max(map(len, records)) > MAX_RECORD_BYTES:
        records = [each if len(each) <= MAX_RECORD_BYTES else b"" for each in records]
    scope = wire.Parent(second=records).SerializeToString()
    shapes: Any = (wire.SpanShapes if are_spans else wire.LogShapes).FromString(scope)
    shapes.DiscardUnknownFields()
    parsed: Any = None
    mentions: list[Mention] = []
    for position, shape in enumerate(shapes.records[:]):
        encoded = shape.SerializeToString()
        read_shape = _kept_shape if len(encoded) <= _MAX_KEPT_SHAPE_BYTES else _read_shape
        kind, count, ends = read_shape(encoded, are_spans)
        if not ends:
            continue
        if parsed is None:
            parsed = (wire.Spans if are_spans else wire.Logs).FromString(scope).records
        record = parsed[position]
        attributes = record.attributes
        if len(attributes) != count:
            # An attribute with an empty key is missing from the shape.
            keys = [_read_attribute(each).key.decode(errors="replace") for each in attributes]
            ends = ends_of(kind, keys)
        if are_spans:
            first, last = record.start / 1e9, record.end / 1e9
        else:
            first = last = (record.time or record.observed) / 1e9
        for role, address, port_position in ends:
            text, port = _read_attribute(attributes[address]).value.text, 0
            if port_position is not None:
                value = _read_attribute(attributes[port_position]).value
                port = port_of(value.number or value.text.decode("latin-1"))
            mentions.append((position, role, text.decode("latin-1"), port, first, last))
    return mentions


def _read_shape(shape: bytes, is_span: bool) -> tuple[int, int, tuple[End, ...]]:
    """A record's kind, how many keys it has, and its ends."""
    record: Any = (wire.SpanShapes if is_span else wire.LogShapes).Record.FromString(shape)
    kind, keys = record.kind if is_span else 0, record.attributes.keys
    return kind, len(keys), ends_of(kind, [key.decode(errors="replace") for key in keys])


_kept_shape = lru_cache(1024)(_read_shape)
