"""Accepts the connections of one port, bounds them together, and drains them at the end."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from ngh2 import RequestReceived

from resolver.protocols.otlp.byte_budget import ByteBudget
from resolver.runtime.pacing import Pacer
from resolver.server.limits import MAX_UNREAD_BYTES, max_connections
from resolver.server.options import Address, ServerOptions
from resolver.server.otlp.idle import IdleConnections
from resolver.server.tls import Certificates
from resolver.server.transports.nghttp2.connection import Connection
from resolver.server.transports.nghttp2.link import Link
from resolver.server.transports.nghttp2.stream import Stream

MAX_UNSENT_BYTES = 2 * MAX_UNREAD_BYTES
"""The dispatcher's limits come first. This one also covers statuses and other small frames."""

OpenStream = Callable[[Connection, RequestReceived], Stream]


class Service(NamedTuple):
    """What a listener serves, and within which limits."""

    paths: Mapping[bytes, OpenStream]
    """Each function may refuse its call by raising `RefusalError`."""
    pacer: Pacer
    closed_connections: dict[str, int]
    budget: ByteBudget
    """It holds the requests that are arriving, or waiting to be handled."""
    max_request: int
    stream_window: int
    """How much a call may send before its first message has been admitted."""
    idle: IdleConnections[Link] | None = None
    """If set, it bounds the connections that have no open call."""


class Listener:
    """Serves gRPC on a port, which it takes on construction."""

    def __init__(
        self,
        service: Service,
        address: Address,
        option: str,
        options: ServerOptions,
        certificates: Certificates | None,
    ) -> None:
        self.service = service
        self.pacer = service.pacer
        self.certificates = certificates
        self.max_connection_age = options.max_connection_age
        self.huge_requests = asyncio.Lock()
        self.silent: dict[Link, None] = {}
        """The connections that have not yet begun HTTP/2, oldest first."""
        self._max_connections = max_connections(options.max_concurrent_calls)
        self._connections: set[Link] = set()
        self._unsent: dict[Link, int] = {}
        """The bytes of each blocked link, with the one that has been blocked longest first."""
        self._unsent_bytes = 0
        self._all_closed = asyncio.Event()
        self._socket = address.bind(option)
        self.address = address._replace(port=self._socket.getsockname()[1])

    async def start(self) -> None:
        self._server = await asyncio.get_running_loop().create_server(
            partial(Connection, self), sock=self._socket, backlog=self._max_connections
        )

    async def stop(self, grace: float) -> None:
        """Takes no more connections, and gives open calls this many seconds to finish."""
        self._server.close()
        self._all_closed.clear()
        for connection in list(self._connections):
            connection.drain(patience=min(1, grace / 2))
        if self._connections:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._all_closed.wait(), grace)
        for link in list(self._connections):
            link.transport.abort()
        # This round of the loop cancels their calls.
        await asyncio.sleep(0)

    def admit(self, connection: Link) -> None:
        """At the limit, the oldest silent connection is closed, which may be the new one."""
        self._connections.add(connection)
        self.silent[connection] = None
        if self.service.idle:
            self.service.idle.add(connection, connection.held_bytes)
        if len(self._connections) > self._max_connections:
            self._disconnect(next(iter(self.silent)))

    def forget(self, link: Link) -> None:
        self._connections.discard(link)
        self.silent.pop(link, None)
        self.note_unsent(link, 0)
        if self.service.idle:
            self.service.idle.forget(link)
        if not self._connections:
            self._all_closed.set()

    def note_unsent(self, link: Link, size: int) -> None:
        """Records what a link's peer has yet to read. Past the limit, links are closed."""
        self._unsent_bytes += size - self._unsent.get(link, 0)
        if not size:
            self._unsent.pop(link, None)
            return
        self._unsent[link] = size
        while self._unsent_bytes > MAX_UNSENT_BYTES:
            self.service.closed_connections["unread_replies"] += 1
            self._disconnect(next(iter(self._unsent)))

    def _disconnect(self, link: Link) -> None:
        self.forget(link)
        link.abort()
