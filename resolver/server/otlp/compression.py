"""Decompresses requests in every format that a Collector can send, up to a limit."""

import asyncio
import mmap
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cramjam

from resolver.protocols.otlp.byte_budget import Reservation
from resolver.protocols.otlp.status import ExportError, malformed, too_large

_SNAPPY_STREAM = b"\xff\x06\x00\x00sNaPpY"
_INLINE_INPUT_BYTES = 256 * 1024
_INLINE_OUTPUT_BYTES = 1024 * 1024
_GROWTH = 4
# These words are all that tells a full output buffer from damaged input.
_NO_ROOM = ("failed to write whole buffer", "is smaller than required")


def _snappy(packed: bytes, output: Any) -> int:
    """Collectors have sent both Snappy's blocks and its stream format under this name."""
    if packed.startswith(_SNAPPY_STREAM):
        return cramjam.snappy.decompress_into(packed, output)
    return cramjam.snappy.decompress_raw_into(packed, output)


ENCODINGS: dict[str, Callable[[bytes, Any], int]] = {
    "gzip": cramjam.gzip.decompress_into,
    # In both HTTP and gRPC, `deflate` means zlib's format.
    "deflate": cramjam.zlib.decompress_into,
    "zlib": cramjam.zlib.decompress_into,
    "zstd": cramjam.zstd.decompress_into,
    "snappy": _snappy,
    "x-snappy-framed": cramjam.snappy.decompress_into,
    "lz4": cramjam.lz4.decompress_into,
}


class Decompressor:
    """Decompresses small requests at once, and the others one at a time on a thread."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._scratch = bytearray(min(_INLINE_OUTPUT_BYTES, limit))
        self._thread = ThreadPoolExecutor(1, "otlp-decompress")

    async def decompress(self, encoding: str, packed: bytes, memory: Reservation) -> bytes:
        """The output's size is unknown, so this reserves ever larger buffers until one fits."""
        reserved, size = memory.size, len(self._scratch)
        if len(packed) <= _INLINE_INPUT_BYTES:
            raw = _decompress(encoding, packed, self._scratch)
            if raw is not None:
                return raw
        size = max(size, len(packed))
        while True:
            size = min(size * _GROWTH, self._limit)
            memory.resize(reserved + size)
            job = self._thread.submit(_decompress_up_to, encoding, packed, size)
            raw = await asyncio.wrap_future(job)
            if raw is not None:
                return raw
            if size == self._limit:
                raise over_limit(self._limit)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)


def over_limit(limit: int) -> ExportError:
    return too_large(f"the request is over the limit of {limit} bytes")


def _decompress_up_to(encoding: str, packed: bytes, size: int) -> bytes | None:
    # Mapped memory costs only the pages that are written, and returns to the system at once.
    with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE) as output:
        return _decompress(encoding, packed, output)


def _decompress(encoding: str, packed: bytes, output: bytearray | mmap.mmap) -> bytes | None:
    """Returns None if `output` is too small."""
    try:
        size = ENCODINGS[encoding](packed, output)
    except cramjam.DecompressionError as error:
        if any(words in str(error) for words in _NO_ROOM):
            return None
        raise malformed(f"the body is not {encoding}, or is cut short: {error}") from None
    return bytes(memoryview(output)[:size])
