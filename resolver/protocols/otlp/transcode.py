"""OTLP's JSON as protobuf, for an upstream that speaks gRPC.

Protobuf's own JSON parser would read the hexadecimal IDs as base64, and is many times slower.
"""

from base64 import b64decode
from collections.abc import Callable
from decimal import Decimal
from functools import cache
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from msgspec import Raw
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from resolver.protocols.otlp import json_outline
from resolver.protocols.otlp.json_outline import ARRAY, OBJECT, STRING, Child
from resolver.protocols.otlp.json_parts import Value, open_document, parts_of
from resolver.protocols.otlp.json_text import ANY, decode
from resolver.protocols.otlp.pacing import ExportPacer
from resolver.protocols.otlp.signals import Signal
from resolver.protocols.otlp.status import malformed, too_large
from resolver.wire.encoding import tag, varint

_REQUESTS: dict[str, type[Message]] = {
    "traces": ExportTraceServiceRequest,
    "metrics": ExportMetricsServiceRequest,
    "logs": ExportLogsServiceRequest,
}
_MAX_DEPTH = 32
# Both base64 and hexadecimal text can be cut at a multiple of four.
_DIGITS_PER_STEP = 64 * 1024
_HEXADECIMAL = ("trace_id", "span_id", "parent_span_id")

Convert = Callable[[Any], Any]
Fields = dict[str, tuple[str, Convert | None]]
"""By JSON key: the field's name, and how to convert a value that protobuf would not take."""


async def to_protobuf(signal: Signal, raw: bytes, pacer: ExportPacer, limit: int) -> bytes:
    """Raises `ExportError` if the request is malformed, or the result would be over `limit`."""
    try:
        document = await open_document(raw, pacer)
        return await _Encoder(pacer, limit).message(_REQUESTS[signal.name].DESCRIPTOR, document)
    except (ValueError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise malformed(f"the request is not OTLP {signal.name} in JSON: {error}") from None


class _Encoder:
    """Converts one run at a time, as Python objects are many times the size of their text."""

    def __init__(self, pacer: ExportPacer, limit: int) -> None:
        self._pacer = pacer
        self._limit = limit
        self._written = 0

    async def message(self, descriptor: Any, value: Value, depth: int = 0) -> bytes:
        if isinstance(value, Raw) and len(value) <= json_outline.MAX_RUN_BYTES:
            return _encode_whole(descriptor, decode(ANY, value, "the request"))
        if depth > _MAX_DEPTH:
            raise ValueError("it is nested too deeply")
        by_key = {**descriptor.fields_by_name, **descriptor.fields_by_camelcase_name}
        pieces = []
        for part in await parts_of(value, OBJECT, descriptor.name, self._pacer):
            if not isinstance(part, Child):
                pieces.append(await self._run(descriptor, OBJECT % part))
            elif (field := by_key.get(part.key)) and field.is_repeated:
                pieces += await self._repeated(field, part.value, depth)
            elif field:
                pieces += await self._large(field, part.value, depth)
        return b"".join(pieces)

    async def _repeated(self, field: Any, value: Value, depth: int) -> list[bytes]:
        pieces = []
        for part in await parts_of(value, ARRAY, field.json_name, self._pacer):
            if isinstance(part, Child):
                pieces += await self._large(field, part.value, depth)
            else:
                text = b'{"%b":[%b]}' % (field.name.encode(), bytes(part))
                pieces.append(await self._run(field.containing_type, text))
        return pieces

    async def _large(self, field: Any, value: Value, depth: int) -> list[bytes]:
        if field.message_type:
            payload = await self.message(field.message_type, value, depth + 1)
        elif field.type == FieldDescriptor.TYPE_STRING:
            payload = await self._string(field, value)
        elif field.type == FieldDescriptor.TYPE_BYTES:
            payload = await self._bytes(field, await self._string(field, value))
        else:
            raise ValueError(f"{field.json_name} is too long")
        return [tag(field.number), varint(len(payload)), payload]

    async def _run(self, descriptor: Any, text: bytes) -> bytes:
        await self._pacer.pause()
        return self._counted(_encode_whole(descriptor, decode(ANY, text, descriptor.name)))

    async def _string(self, field: Any, value: Value) -> bytes:
        pieces = []
        for run in await parts_of(value, STRING, field.json_name, self._pacer):
            await self._pacer.pause()
            pieces.append(self._counted(decode(ANY, STRING % run, field.json_name).encode()))
        return b"".join(pieces)

    async def _bytes(self, field: Any, text: bytes) -> bytes:
        convert, pieces = _scalar(field), []
        assert convert
        for start in range(0, len(text), _DIGITS_PER_STEP):
            await self._pacer.pause()
            pieces.append(convert(text[start : start + _DIGITS_PER_STEP].decode()))
        return b"".join(pieces)

    def _counted(self, piece: bytes) -> bytes:
        """Some JSON grows: a byte that is not UTF-8 becomes three, and a lone digit eight."""
        self._written += len(piece)
        if self._written > self._limit:
            raise too_large(f"as protobuf, the request is over the limit of {self._limit} bytes")
        return piece


def _encode_whole(descriptor: Any, document: Any) -> bytes:
    arguments = _converter(descriptor)(document)
    return GetMessageClass(descriptor)(**arguments).SerializeToString()


@cache
def _converter(descriptor: Any) -> Convert:
    return _message(descriptor, {})


def _message(descriptor: Any, known: dict[str, Convert]) -> Convert:
    """Turns a JSON object into the arguments of a message's constructor."""
    if descriptor.full_name in known:
        return known[descriptor.full_name]
    fields: Fields = {}

    def convert(document: dict[str, Any]) -> dict[str, Any]:
        arguments = {}
        for key, value in document.items():
            if key in fields and value is not None:
                name, inner = fields[key]
                arguments[name] = inner(value) if inner else value
        return arguments

    known[descriptor.full_name] = convert
    for field in descriptor.fields:
        inner = _message(field.message_type, known) if field.message_type else _scalar(field)
        fields[field.json_name] = fields[field.name] = (
            field.name,
            _repeated(field.json_name, inner) if field.is_repeated else inner,
        )
    return convert


def _repeated(name: str, inner: Convert | None) -> Convert:
    def convert(values: object) -> list[Any]:
        if not isinstance(values, list):
            raise TypeError(f"{name} is not an array")
        return [inner(each) for each in values] if inner else values

    return convert


def _scalar(field: FieldDescriptor) -> Convert | None:
    if field.type == FieldDescriptor.TYPE_BYTES:
        return bytes.fromhex if field.name in _HEXADECIMAL else _base64
    if field.type == FieldDescriptor.TYPE_DOUBLE:
        return float
    as_they_are = (
        FieldDescriptor.TYPE_STRING,
        FieldDescriptor.TYPE_BOOL,
        FieldDescriptor.TYPE_ENUM,
    )
    return None if field.type in as_they_are else _integer


def _base64(text: str) -> bytes:
    """Takes either alphabet, with or without padding."""
    bare = text.rstrip("=")
    return b64decode(bare + "=" * (-len(bare) % 4), altchars="-_", validate=True)


def _integer(value: str | float) -> int:
    """Takes a number or a string, which may have an exponent but no fraction."""
    if isinstance(value, int) or (isinstance(value, str) and value.isdecimal()):
        return int(value)
    number = Decimal(value)
    if number.adjusted() > 20 or number != int(number):
        raise ValueError(f"{value!r} is not a 64-bit integer")
    return int(number)
