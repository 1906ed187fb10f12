"""What gRPC keeps in HTTP/2's headers and trailers."""

import re
from base64 import b64encode
from collections.abc import Iterable
from urllib.parse import quote

from resolver.protocols.handlers import RefusalError
from resolver.wire.status import Code

Header = tuple[bytes, bytes]
Metadata = Iterable[tuple[str, str | bytes]]

MAX_HEADER_BYTES = 16 * 1024
RESPONSE = ((b":status", b"200"), (b"content-type", b"application/grpc"))
OK = ((b"grpc-status", b"0"),)
ACCEPTED_ENCODINGS = (b"grpc-accept-encoding", b"identity, deflate, gzip")

_TIMEOUT = re.compile(rb"(\d{1,9})([HMSmun])")
_SECONDS = {b"H": 3600, b"M": 60, b"S": 1, b"m": 1e-3, b"u": 1e-6, b"n": 1e-9}
_UNESCAPED = bytes(range(0x20, 0x7F)).replace(b"%", b"")


def require_grpc(fields: dict[bytes, bytes]) -> None:
    """Raises `RefusalError` for the headers that grpcio refuses, and with its codes."""
    if fields[b":method"] != b"POST" or b"te" not in fields:
        raise RefusalError(Code.UNKNOWN, "a gRPC call is a POST with the header te: trailers")
    if len(b"".join(fields.values())) > MAX_HEADER_BYTES:
        problem = f"the metadata is over the limit of {MAX_HEADER_BYTES} bytes"
        raise RefusalError(Code.RESOURCE_EXHAUSTED, problem)


def seconds_in(timeout: bytes) -> float | None:
    """Reads `grpc-timeout`. As in grpcio, a malformed value sets no deadline."""
    match = _TIMEOUT.fullmatch(timeout)
    return int(match[1]) * _SECONDS[match[2]] if match else None


def trailers(code: int, message: str, metadata: Metadata) -> list[Header]:
    """Binary values are those given as bytes, and their names must end in `-bin`."""
    escaped = quote(message, safe=_UNESCAPED, errors="replace")
    # HTTP/2 allows no space at either end of a value.
    escaped = re.sub("^ | $", "%20", escaped)
    fields = [(b"grpc-status", b"%d" % code), (b"grpc-message", escaped.encode())]
    for name, value in metadata:
        text = b64encode(value).rstrip(b"=") if isinstance(value, bytes) else value.encode()
        fields.append((name.encode(), text))
    return fields
