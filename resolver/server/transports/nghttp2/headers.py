"""What gRPC keeps in HTTP/2's headers and trailers."""

import re
from base64 import b64encode
from collections.abc import Iterable
from urllib.parse import quote

Header = tuple[bytes, bytes]
Metadata = Iterable[tuple[str, str | bytes]]

MAX_HEADER_BYTES = 16 * 1024
RESPONSE = ((b":status", b"200"), (b"content-type", b"application/grpc"))
OK = ((b"grpc-status", b"0"),)
ENCODINGS = {b"identity": "", b"deflate": "deflate", b"gzip": "gzip"}
ACCEPTED_ENCODINGS = (b"grpc-accept-encoding", b"identity, deflate, gzip")

_SECONDS = {b"H": 3600, b"M": 60, b"S": 1, b"m": 1e-3, b"u": 1e-6, b"n": 1e-9}
_UNESCAPED = bytes(range(0x20, 0x7F)).replace(b"%", b"")


def seconds_in(timeout: bytes) -> float | None:
    """Returns None if the value of `grpc-timeout` is malformed."""
    digits, unit = timeout[:-1], _SECONDS.get(timeout[-1:])
    return int(digits) * unit if unit and digits.isdigit() and len(digits) <= 10 else None


def trailers_for(code: int, message: str, metadata: Metadata) -> tuple[Header, ...]:
    """Binary values are those given as bytes, and their names must end in `-bin`."""
    escaped = quote(message, safe=_UNESCAPED, errors="replace")
    # HTTP/2 allows no space at either end of a value.
    escaped = re.sub("^ | $", "%20", escaped)
    fields = [(b"grpc-status", b"%d" % code), (b"grpc-message", escaped.encode())]
    for name, value in metadata:
        text = b64encode(value).rstrip(b"=") if isinstance(value, bytes) else value.encode()
        fields.append((name.encode(), text))
    return tuple(fields)
