"""The protobuf wire format, for joining messages that are already encoded."""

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


def delimited(number: int, payload: bytes) -> bytes:
    return tag(number) + varint(len(payload)) + payload
