"""One connection of the load generator."""

import mmap
import socket
import ssl
from typing import Self

from bench.figures import Failure

_BUFFER_BYTES = 4 << 20


class Link:
    """Requests go in with a tag, and replies come out with it. It never blocks."""

    def __init__(self, port: int, host: str = "127.0.0.1", source: str = "127.0.0.1") -> None:
        self.socket = socket.create_connection((host, port), source_address=(source, 0))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.setblocking(False)
        self.unsent: list[bytes | memoryview] = []
        # Unlike a bytearray, this costs nothing until it is written to.
        self._buffer = memoryview(mmap.mmap(-1, _BUFFER_BYTES, mmap.MAP_PRIVATE))
        self._filled = 0

    def secured(self, context: ssl.SSLContext) -> Self:
        """Makes a TLS handshake. Call it before the first `flush`."""
        self.socket.setblocking(True)
        self.socket = context.wrap_socket(self.socket, server_hostname="localhost")
        self.socket.setblocking(False)
        return self

    def fileno(self) -> int:
        return self.socket.fileno()

    def close(self) -> None:
        self.socket.close()

    def submit(self, tag: object, body: bytes) -> None:
        raise NotImplementedError

    def flush(self) -> None:
        if not self.unsent:
            return
        data = self.unsent[0] if len(self.unsent) == 1 else b"".join(self.unsent)
        try:
            sent = self.socket.send(data)
        except (BlockingIOError, ssl.SSLWantWriteError):
            sent = 0
        self.unsent = [memoryview(data)[sent:]] if sent < len(data) else []

    def receive(self) -> list[tuple[object, bytes]]:
        """Call it when the socket is readable."""
        try:
            count = self.socket.recv_into(self._buffer[self._filled :])
        except ssl.SSLWantReadError:
            return []
        if not count:
            raise Failure("the server closed the connection")
        end, replies = self._filled + count, []
        used = self._parse(self._buffer[:end], replies)
        self._filled = end - used
        if used and self._filled:
            self._buffer[: self._filled] = self._buffer[used:end]
        return replies

    def _parse(self, data: memoryview, replies: list[tuple[object, bytes]]) -> int:
        """Adds the whole replies in `data`, and returns how many bytes it is done with."""
        raise NotImplementedError
