"""The protobuf wire format, for joining and splitting messages without parsing them."""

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
