"""OTLP's JSON as protobuf, for an upstream that speaks gRPC.

Protobuf's own JSON parser would read the hexadecimal IDs as base64, and is many times slower.
"""

from base64 import b64decode
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import cache
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from msgspec import DecodeError, Raw, ValidationError
from msgspec.json import decode
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from resolver.protocols.otlp.json_request import screened
from resolver.protocols.otlp.signals import Signal
from resolver.protocols.otlp.status import malformed
from resolver.runtime.pacing import Pacer
from resolver.wire.encoding import delimited

_REQUESTS: dict[str, type[Message]] = {
    "traces": ExportTraceServiceRequest,
    "metrics": ExportMetricsServiceRequest,
    "logs": ExportLogsServiceRequest,
}
_PIECE_BYTES = 32 * 1024
_MAX_DEPTH = 32
_HEXADECIMAL = ("trace_id", "span_id", "parent_span_id")

Convert = Callable[[Any], Any]
Fields = dict[str, tuple[str, Convert | None]]
"""By JSON key: the field's name, and how to convert a value that protobuf would not take."""


async def to_protobuf(signal: Signal, raw: bytes, pacer: Pacer) -> bytes:
    try:
        return await _encode(_REQUESTS[signal.name].DESCRIPTOR, Raw(screened(raw)), pacer)
    except (ValueError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        is_syntax = isinstance(error, DecodeError) and not isinstance(error, ValidationError)
        expected = "JSON" if is_syntax else f"OTLP {signal.name} in JSON"
        raise malformed(f"the request is not {expected}: {error}") from None


async def _encode(descriptor: Any, text: Raw, pacer: Pacer, depth: int = 0) -> bytes:
    """Takes a large object apart first, as Python objects are many times the size of their text."""
    if len(text) <= _PIECE_BYTES:
        return _encode_whole(descriptor, decode(text))
    if depth > _MAX_DEPTH:
        raise ValueError("it is nested too deeply")
    pieces = []
    for key, value in decode(text, type=dict[str, Raw]).items():
        field = descriptor.fields_by_camelcase_name.get(key) or descriptor.fields_by_name.get(key)
        if field is None:
            continue
        if not field.message_type or len(value) <= _PIECE_BYTES:
            pieces.append(_encode_whole(descriptor, {key: decode(value)}))
            continue
        for run in _runs(decode(value, type=list[Raw]) if field.is_repeated else [value]):
            if len(run) == 1:
                inner = await _encode(field.message_type, run[0], pacer, depth + 1)
                pieces.append(delimited(field.number, inner))
            else:
                pieces.append(_encode_whole(descriptor, {key: list(map(decode, run))}))
            await pacer.pause()
    return b"".join(pieces)


def _runs(items: list[Raw]) -> Iterator[list[Raw]]:
    """Neighbours that together are small, or one item alone."""
    run: list[Raw] = []
    size = 0
    for item in items:
        if run and size + len(item) > _PIECE_BYTES:
            yield run
            run, size = [], 0
        run.append(item)
        size += len(item)
    if run:
        yield run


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
    """Either alphabet, padded or not."""
    bare = text.rstrip("=")
    return b64decode(bare + "=" * (-len(bare) % 4), altchars="-_", validate=True)


def _integer(value: str | float) -> int:
    """A number or a string, in which an exponent is allowed but a fraction is not."""
    if isinstance(value, int) or (isinstance(value, str) and value.isdecimal()):
        return int(value)
    number = Decimal(value)
    if number.adjusted() > 20 or number != int(number):
        raise ValueError(f"{value!r} is not a 64-bit integer")
    return int(number)
