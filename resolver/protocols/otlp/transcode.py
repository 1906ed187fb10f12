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
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from resolver.protocols.otlp.json_request import load
from resolver.protocols.otlp.signals import Signal
from resolver.protocols.otlp.status import malformed

_REQUESTS: dict[str, type[Message]] = {
    "traces": ExportTraceServiceRequest,
    "metrics": ExportMetricsServiceRequest,
    "logs": ExportLogsServiceRequest,
}
_HEXADECIMAL = ("trace_id", "span_id", "parent_span_id")

Convert = Callable[[Any], Any]
Fields = dict[str, tuple[str, Convert | None]]
"""By JSON key: the field's name, and how to convert a value that protobuf would not take."""


def to_protobuf(signal: Signal, raw: bytes) -> bytes:
    request_type, document = _REQUESTS[signal.name], load(raw)
    try:
        return request_type(**_converter(signal.name)(document)).SerializeToString()
    except (ValueError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise malformed(f"the request is not OTLP {signal.name} in JSON: {error}") from None


@cache
def _converter(signal_name: str) -> Convert:
    return _message(_REQUESTS[signal_name].DESCRIPTOR, {})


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
