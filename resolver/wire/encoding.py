"""The protobuf wire format, for joining and splitting messages without parsing them."""

from contextlib import suppress
from typing import Any

_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_SMALL = [
    bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80, value >> 7])
    for value in range(4096)
]


def varint(value: int) -> bytes:
    if value < len(_SMALL):
        return _SMALL[value]
    return bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def tag(number: int) -> bytes:
    """Starts a field that has a length: a string, bytes or a message."""
    return varint(number << 3 | 2)


def delimited(number: int, payload: bytes | memoryview) -> bytes:
    return tag(number) + varint(len(payload)) + payload


def read_varint(data: bytes | memoryview, position: int) -> tuple[int, int]:
    """The value and the position after it. Raises IndexError where the data ends first."""
    value = 0
    for shift in range(0, 70, 7):
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
    raise ValueError("a number is overlong")


def with_valid_text(data: bytes, descriptor: Any) -> bytes:
    """The same message, with U+FFFD in place of whatever is not UTF-8 in its string fields.

    From any field that is malformed, the bytes are left as they are for the parser to refuse.
    """
    pieces, position = [], 0
    with suppress(IndexError, ValueError, KeyError):
        while position < len(data):
            key, start = read_varint(data, position)
            if key & 7 == _DELIMITED:
                length, start = read_varint(data, start)
                end = start + length
            elif key & 7 == _VARINT:
                _, end = read_varint(data, start)
            else:
                end = start + _FIXED_SIZES[key & 7]
            if end > len(data):
                break
            piece, field = data[position:end], descriptor.fields_by_number.get(key >> 3)
            if field is not None and key & 7 == _DELIMITED:
                if field.message_type is not None:
                    piece = delimited(
                        key >> 3, with_valid_text(data[start:end], field.message_type)
                    )
                elif field.type == field.TYPE_STRING:
                    piece = delimited(key >> 3, data[start:end].decode(errors="replace").encode())
            pieces.append(piece)
            position = end
    return b"".join(pieces) + data[position:]
