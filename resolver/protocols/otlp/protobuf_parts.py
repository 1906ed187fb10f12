"""Cuts a large protobuf message into parts, each of which is quick and small to parse."""

from collections.abc import Iterator
from typing import NamedTuple

from google.protobuf.message import DecodeError

from resolver.wire.encoding import read_varint

MAX_RUN_BYTES = 512 * 1024
MAX_RUN_FIELDS = 2000

_VARINT, _DELIMITED, _FIXED_SIZES = 0, 2, {1: 8, 5: 4}


class LargeField(NamedTuple):
    """A string or message that is too large for a run."""

    number: int
    payload: memoryview
    whole: memoryview
    """The payload with its tag and length."""


def split(message: memoryview) -> Iterator[memoryview | LargeField]:
    """Yields large fields, and runs of neighbouring small ones. Raises `DecodeError`."""
    run_start = position = count = 0
    size = len(message)
    while position < size:
        key, payload_start, end = _read_field(message, position)
        if end > size:
            raise DecodeError("a field is cut short")
        if count and (count == MAX_RUN_FIELDS or end - run_start > MAX_RUN_BYTES):
            yield message[run_start:position]
            run_start, count = position, 0
        if end - payload_start > MAX_RUN_BYTES:
            yield LargeField(key >> 3, message[payload_start:end], message[position:end])
            run_start = end
        else:
            count += 1
        position = end
    if count:
        yield message[run_start:]


def _read_field(message: memoryview, position: int) -> tuple[int, int, int]:
    """The field's key, and where its payload starts and ends."""
    try:
        key, position = read_varint(message, position)
        if (wire_type := key & 7) == _DELIMITED:
            length, position = read_varint(message, position)
            return key, position, position + length
        if wire_type == _VARINT:
            return key, position, read_varint(message, position)[1]
        # The remaining types are those of groups, which OTLP's syntax does not have.
        return key, position, position + _FIXED_SIZES[wire_type]
    except (LookupError, ValueError):
        raise DecodeError("a field is malformed") from None
