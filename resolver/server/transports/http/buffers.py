"""Bounds what aiohttp buffers before a handler can count it.

aiohttp takes up to a megabyte of headers and half a megabyte of body from each connection, however
many connections there are.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Any

from aiohttp import web

from resolver.server.admin import is_not_about_a_bad_request

MAX_BUFFERED_BYTES = 24 * 1024 * 1024

_ALWAYS_ADMITTED = 16 * 1024
_STALLED_AFTER = 0.5
_OVERLOADED = b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"

log = logging.getLogger(__name__)
log.addFilter(is_not_about_a_bad_request)


class BoundedServer(web.Server):
    """Closes connections, stalled ones first, while their buffers together are over the limit."""

    def __init__(
        self,
        handler: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]],
        count_overloaded: Callable[[], None],
        count_malformed: Callable[[], None],
        *,
        handler_cancellation: bool = False,
    ) -> None:
        super().__init__(handler, handler_cancellation=handler_cancellation)
        self.count_overloaded = count_overloaded
        self.count_malformed = count_malformed
        self._buffered: dict[Connection, tuple[int, float]] = {}
        """Each connection's bytes and when it last sent any, with the longest silence first."""
        self._total = 0

    def __call__(self) -> "Connection":
        return Connection(self)

    def admit(self, connection: "Connection", size: int) -> bool:
        """Returns whether the connection may buffer this many more bytes."""
        earlier, now = self.release(connection), monotonic()
        # A body is read as it comes, so only its latest piece can be in the buffer.
        size += 0 if connection.is_in_body else earlier
        while self._total + size > MAX_BUFFERED_BYTES and size > _ALWAYS_ADMITTED:
            quietest, (_, last_heard) = next(iter(self._buffered.items()), (connection, (0, now)))
            if now - last_heard < _STALLED_AFTER:
                return False
            self.release(quietest)
            quietest.refuse()
        self._buffered[connection] = size, now
        self._total += size
        return True

    def release(self, connection: "Connection") -> int:
        size, _ = self._buffered.pop(connection, (0, 0))
        self._total -= size
        return size


class Connection(web.RequestHandler):
    """A peer's connection. Its bytes count as buffered until `take_body` or a `release`."""

    def __init__(self, server: BoundedServer, **options: Any) -> None:
        loop = asyncio.get_running_loop()
        # aiohttp's own decompression would take a body that is cut short.
        options |= {"logger": log, "access_log": None, "auto_decompress": False}
        super().__init__(server, loop=loop, **options)
        self._server = server
        self.is_in_body = self.is_refused = False

    def take_body(self, request: web.BaseRequest) -> None:
        """Says that the handler, or else aiohttp, will from now on read the body as it comes."""
        self.is_in_body = True
        request.content.on_eof(self._end_body)

    def _end_body(self) -> None:
        self.is_in_body = False
        self._server.release(self)

    def refuse(self) -> None:
        # Once a handler has the request, it is the handler that answers and counts.
        if not (self.is_in_body or self.is_refused):
            self._server.count_overloaded()
            if self.transport:
                self.transport.write(_OVERLOADED)
        self.is_refused = True
        if self.transport:
            self.transport.close()

    def data_received(self, data: bytes) -> None:
        if self._server.admit(self, len(data)):
            super().data_received(data)
        else:
            self.refuse()

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        if status == 400:
            self._server.count_malformed()
        return super().handle_error(request, status, exc, message)

    def connection_lost(self, exc: BaseException | None) -> None:
        self._server.release(self)
        super().connection_lost(exc)
