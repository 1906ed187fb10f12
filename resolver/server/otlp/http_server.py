"""The connections of the OTLP HTTP listener, of which the idle ones give way to others."""

import asyncio
from collections.abc import Awaitable, Callable

from aiohttp import web

from resolver.protocols.otlp.proxy import Proxy
from resolver.protocols.otlp.status import malformed, overloaded
from resolver.server.otlp.idle import IdleConnections
from resolver.server.transports.http.buffers import BoundedServer, Connection

_IDLE_BYTES = 8 * 1024
# The event loop gives each TLS connection a large buffer, which costs what has been used of it.
_IDLE_TLS_BYTES, _TLS_BUFFER_BYTES = 48 * 1024, 256 * 1024


class SenderServer(BoundedServer):
    """Takes any number of senders, and keeps their idle connections within a limit."""

    def __init__(
        self, handler: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]], proxy: Proxy
    ) -> None:
        super().__init__(
            self._handle,
            lambda: proxy.count_refusal(overloaded("too many requests are arriving at once")),
            lambda: proxy.count_refusal(malformed("the request is not HTTP")),
        )
        self._handler = handler
        self._idle: IdleConnections[_Sender] = IdleConnections(_close, proxy.stats)

    def __call__(self) -> Connection:
        return _Sender(self, self._idle)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        sender = request.protocol
        assert isinstance(sender, _Sender)
        self._idle.begin_export(sender)
        try:
            return await self._handler(request)
        finally:
            self._idle.end_export(sender, sender.idle_bytes())
            if sender.transport is None:
                self._idle.forget(sender)


class _Sender(Connection):
    def __init__(self, server: SenderServer, idle: "IdleConnections[_Sender]") -> None:
        super().__init__(server)
        self._idle = idle
        self._has_tls = False
        self._largest_read = 0

    def idle_bytes(self) -> int:
        """Roughly the memory that it holds between requests."""
        if not self._has_tls:
            return _IDLE_BYTES
        return _IDLE_TLS_BYTES + min(self._largest_read, _TLS_BUFFER_BYTES)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._has_tls = transport.get_extra_info("sslcontext") is not None
        self._idle.add(self, self.idle_bytes())

    def data_received(self, data: bytes) -> None:
        self._largest_read = max(self._largest_read, len(data))
        super().data_received(data)

    def connection_lost(self, exc: BaseException | None) -> None:
        self._idle.forget(self)
        super().connection_lost(exc)


def _close(senders: list[_Sender]) -> int:
    for sender in senders:
        if sender.transport:
            sender.transport.abort()
    return len(senders)
