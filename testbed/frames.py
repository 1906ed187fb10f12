"""The part of HTTP/2 (RFC 9113), HPACK (RFC 7541) and gRPC's framing that load needs."""

import struct

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, RST_STREAM, SETTINGS, PING, GOAWAY, WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
CONTINUATION = 9
END_STREAM = ACK = 1
END_HEADERS = 4
INITIAL_WINDOW_SIZE, MAX_FRAME_SIZE = 4, 5
DEFAULT_WINDOW = 65_535
DEFAULT_FRAME = 16_384
WINDOW = 1 << 30

HEAD = struct.Struct(">IBI")
"""A frame's length and type in one number, its flags, and its stream."""


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return HEAD.pack(len(payload) << 8 | kind, flags, stream) + payload


def window_update(size: int) -> bytes:
    return frame(WINDOW_UPDATE, 0, 0, size.to_bytes(4))


def greeting() -> bytes:
    """Settings under which the other side never waits for us."""
    settings = struct.pack(">HIHI", INITIAL_WINDOW_SIZE, WINDOW, MAX_FRAME_SIZE, 1 << 20)
    return frame(SETTINGS, 0, 0, settings) + window_update(WINDOW)


def literal_headers(headers: dict[str, str], *, indexed: bool = False) -> bytes:
    """Names and values must be shorter than 127 bytes."""
    return b"".join(
        bytes([0x40 * indexed, len(name), *name.encode(), len(value), *value.encode()])
        for name, value in headers.items()
    )


def indexed_headers(count: int) -> bytes:
    """The same headers again, after `literal_headers` has had them indexed."""
    return bytes(0x80 | 61 + age for age in range(count, 0, -1))


def prefix(size: int, *, compressed: bool = False) -> bytes:
    return bytes([compressed]) + size.to_bytes(4)


def message(body: bytes) -> bytes:
    return prefix(len(body)) + body


def split_messages(data: bytes) -> tuple[list[bytes], bytes]:
    """The whole gRPC messages in `data`, and the rest."""
    messages, position, size = [], 0, len(data)
    while (start := position + 5) <= size:
        if (end := start + int.from_bytes(data[position + 1 : start])) > size:
            break
        messages.append(data[start:end])
        position = end
    return messages, data[position:]
