"""The admin listener: probes and metrics, in plain HTTP.

At each of its limits the oldest caller gives way, so a probe or a scrape always gets in.
"""

import asyncio
import contextlib
import logging
import socket
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from time import perf_counter

from aiohttp import web
from aiohttp.http import HttpProcessingError

from resolver.protocols.backend import Backend
from resolver.server.limits import closed_connections
from resolver.server.transports.sockets import discard_unsent_on_close

Scrape = Callable[[], AsyncGenerator[bytes, None]]

MAX_CONNECTIONS = 128
MAX_SCRAPES = 16

_MAX_HEADERS = 48
_EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"


def is_not_about_a_bad_request(record: logging.LogRecord) -> bool:
    """The caller has had a 400 that says what is wrong, and the log need not repeat it."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


log = logging.getLogger(__name__)
log.addFilter(is_not_about_a_bad_request)


@contextlib.asynccontextmanager
async def serve_admin(
    listener: socket.socket, why_not_ready: Callable[[], str], scrape: Scrape, backend: Backend
) -> AsyncIterator[None]:
    closed = closed_connections(backend.stats)
    scrapers: list[web.RequestHandler] = []

    def make_room(connections: list[web.RequestHandler], limit: int, cause: str) -> None:
        transports = [each.transport for each in connections if each.transport]
        still_open = [each for each in transports if not each.is_closing()]
        if len(still_open) >= limit:
            closed[cause] += 1
            discard_unsent_on_close(still_open[0].get_extra_info("socket"))
            still_open[0].abort()

    async def healthz(_: web.Request) -> web.Response:
        # A watcher that fails ends the process, so an answer from the event loop is the proof.
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        if reason := why_not_ready():
            return web.Response(status=503, text=f"not ready: {reason}\n")
        return web.Response(text="ok\n")

    async def metrics(request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": _EXPOSITION})
        make_room(scrapers, MAX_SCRAPES, "scrapes")
        scrapers.append(request.protocol)
        try:
            with contextlib.suppress(ConnectionError):
                await response.prepare(request)
                async with contextlib.aclosing(scrape()) as pieces:
                    async for piece in pieces:
                        await response.write(piece)
        finally:
            scrapers.remove(request.protocol)
        return response

    app = web.Application()
    app.add_routes(
        [
            web.get("/healthz", healthz),
            web.get("/readyz", readyz),
            web.get("/metrics", metrics, allow_head=False),
        ]
    )
    runner = web.AppRunner(
        app,
        logger=log,
        access_log=None,
        shutdown_timeout=1,
        handler_cancellation=True,
        max_headers=_MAX_HEADERS,
        # No page takes a body.
        auto_decompress=False,
        read_bufsize=4096,
    )
    await runner.setup()

    def accept() -> web.RequestHandler:
        assert runner.server is not None
        # Each round of the loop accepts one connection, so scrapes must leave some rounds short.
        backend.pacer.last_call = perf_counter()
        make_room(runner.server.connections, MAX_CONNECTIONS, "admin_connections")
        return runner.server()

    try:
        server = await asyncio.get_running_loop().create_server(
            accept, sock=listener, backlog=socket.SOMAXCONN
        )
        with contextlib.closing(server):
            yield
    finally:
        await runner.cleanup()
