"""Starts the OTLP proxy's listeners, and drains them at the end."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from resolver.core.resolver import Resolver
from resolver.protocols.otlp.proxy import Proxy
from resolver.protocols.stats import Stats
from resolver.server.grpc_server import listen
from resolver.server.options import ServerOptions
from resolver.server.otlp_grpc import new_otlp_server
from resolver.server.otlp_http import start_http
from resolver.server.otlp_options import OtlpOptions
from resolver.server.otlp_upstream import open_upstream
from resolver.server.tls import Certificates

log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def serve_otlp(
    otlp: OtlpOptions,
    options: ServerOptions,
    certificates: Certificates | None,
    resolver: Resolver,
    stats: Stats,
) -> AsyncIterator[None]:
    upstream = open_upstream(otlp.upstream)
    proxy = Proxy(
        resolver,
        stats,
        upstream,
        wait=otlp.wait,
        max_growth=otlp.max_request_bytes,
        max_in_flight=otlp.max_in_flight_bytes,
    )
    # Waits for pods have been released by then, so only upstream can keep a request open.
    grace = otlp.upstream.timeout + 1
    stops: list[Callable[[], Awaitable[None]]] = []
    try:
        if otlp.grpc_listen:
            server = new_otlp_server(proxy, otlp, options)
            address = listen(server, otlp.grpc_listen, "--otlp-listen", certificates)
            await server.start()
            stops.append(partial(server.stop, grace))
            log.info("OTLP over gRPC on %s", address)
        if otlp.http_listen:
            listener = otlp.http_listen.bind("--otlp-http-listen")
            stops.append(await start_http(listener, certificates, proxy, otlp, grace))
            address = otlp.http_listen._replace(port=listener.getsockname()[1])
            log.info("OTLP over HTTP on %s", address)
        yield
    finally:
        await asyncio.gather(*[stop() for stop in stops])
        await upstream.close()
