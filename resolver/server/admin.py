"""The admin listener: probes and metrics, in plain HTTP."""

import contextlib
import socket
from collections.abc import AsyncIterator, Callable

from aiohttp import web

Scrape = Callable[[], AsyncIterator[bytes]]

_EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"


@contextlib.asynccontextmanager
async def serve_admin(
    listener: socket.socket, why_not_ready: Callable[[], str], scrape: Scrape
) -> AsyncIterator[None]:
    async def healthz(_: web.Request) -> web.Response:
        # A watcher that fails ends the process, so an answer from the event loop is the proof.
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        if reason := why_not_ready():
            return web.Response(status=503, text=f"not ready: {reason}\n")
        return web.Response(text="ok\n")

    async def metrics(request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": _EXPOSITION})
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            async for piece in scrape():
                await response.write(piece)
        return response

    app = web.Application()
    app.add_routes(
        [
            web.get("/healthz", healthz),
            web.get("/readyz", readyz),
            web.get("/metrics", metrics, allow_head=False),
        ]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield
    finally:
        await runner.cleanup()
