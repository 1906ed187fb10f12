"""The connections of `--http-listen`, with the limits that those of `--listen` have."""

import asyncio
import ipaddress
import re
from collections.abc import Awaitable, Callable
from math import inf
from time import monotonic
from typing import Any

from aiohttp import web

from resolver.server import limits
from resolver.server.options import ServerOptions
from resolver.server.transports.http.buffers import BoundedServer, Connection
from resolver.server.transports.sockets import discard_unsent_on_close

_IDLE_TIMEOUT = 120
_MAX_HEADERS = 64
_LOCAL_HOST = re.compile(r"(localhost\.?|\d+(\.\d+){3}|\[[0-9a-f:.]+\])(:\d*)?", re.I | re.A)


class CallerServer(BoundedServer):
    """Makes a `Caller` of each connection, and closes those past the limit."""

    def __init__(
        self,
        handler: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]],
        count_refusal: Callable[[], None],
        options: ServerOptions,
    ) -> None:
        # A held call must give up its place when its caller leaves.
        super().__init__(handler, count_refusal, count_refusal, handler_cancellation=True)
        self.max_age = options.max_connection_age or inf
        self.free_places = limits.max_connections(options.max_concurrent_calls)

    def __call__(self) -> "Caller":
        return Caller(self, keepalive_timeout=_IDLE_TIMEOUT, max_headers=_MAX_HEADERS)


class Caller(Connection):
    """One caller's connection, as the dispatcher and the check of its `Host` see it."""

    def __init__(self, server: CallerServer, **options: Any) -> None:
        super().__init__(server, **options)
        self._places = server
        self._has_place = False
        self._takes_any_host = False
        self.counted = limits.Connection(self.disconnect)
        self.expires = monotonic() + server.max_age

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if not self._places.free_places:
            self.disconnect()
            return
        self._places.free_places -= 1
        self._has_place = True
        local = transport.get_extra_info("sockname")[0].removeprefix("::ffff:")
        self._takes_any_host = bool(self.ssl_context) or not ipaddress.ip_address(local).is_loopback

    def connection_lost(self, exc: BaseException | None) -> None:
        self._places.free_places += self._has_place
        self._has_place = False
        super().connection_lost(exc)

    def end_request(self) -> None:
        """Says that a request has arrived whole, so that its bytes no longer count as arriving."""
        self._server.release(self)

    def may_ask_for(self, host: str) -> bool:
        """Whether a request with this `Host` can be answered.

        A web page can point its own DNS name at loopback and then read the replies, but its
        requests still carry that name. With TLS, the browser refuses our certificate first.
        """
        return self._takes_any_host or bool(_LOCAL_HOST.fullmatch(host))

    def disconnect(self) -> None:
        if self.transport and not self.transport.is_closing():
            discard_unsent_on_close(self.transport.get_extra_info("socket"))
        if self.transport:
            self.transport.abort()


def caller_of(request: web.BaseRequest) -> Caller:
    caller = request.protocol
    assert isinstance(caller, Caller)
    return caller
