"""Protobuf by field number, so that a mistake in the product's own schemas cannot hide."""

from collections import defaultdict

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5


def varint(value: int) -> bytes:
    digits = bytearray()
    while value > 0x7F:
        digits.append(value & 0x7F | 0x80)
        value >>= 7
    digits.append(value)
    return bytes(digits)


def header(number: int, length: int) -> bytes:
    return varint(number << 3 | _DELIMITED) + varint(length)


def field(number: int, *parts: bytes | str) -> bytes:
    """Encodes a string, bytes or message field that holds these parts."""
    value = b"".join([part.encode() if isinstance(part, str) else part for part in parts])
    return header(number, len(value)) + value


def integer(number: int, value: int) -> bytes:
    return varint(number << 3 | _VARINT) + varint(value)


def fields(message: bytes) -> dict[int, list[bytes]]:
    """Returns the string, bytes and message fields, by number."""
    found, position = defaultdict(list), 0
    while position < len(message):
        tag, position = _read_varint(message, position)
        if tag & 7 in (_FIXED64, _FIXED32):
            position += 8 if tag & 7 == _FIXED64 else 4
            continue
        length, position = _read_varint(message, position)
        if tag & 7 == _DELIMITED:
            found[tag >> 3].append(message[position : position + length])
            position += length
    return found


def dig(message: bytes, *numbers: int) -> bytes:
    """Returns the value at a path of singular fields, or nothing."""
    for number in numbers:
        message = b"".join(fields(message)[number])
    return message


def _read_varint(data: bytes, position: int) -> tuple[int, int]:
    value = shift = 0
    while data[position] > 0x7F:
        value |= (data[position] & 0x7F) << shift
        position, shift = position + 1, shift + 7
    return value | data[position] << shift, position + 1
