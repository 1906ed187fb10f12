"""Starts the OTLP proxy's listeners, and drains them at the end."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from resolver.protocols.backend import Backend
from resolver.protocols.otlp.proxy import Proxy
from resolver.server.options import ServerOptions
from resolver.server.otlp.compression import Decompressor
from resolver.server.otlp.grpc_listener import new_otlp_server
from resolver.server.otlp.http_listener import start_http
from resolver.server.otlp.options import OtlpOptions
from resolver.server.otlp.upstream import ReconnectingUpstream
from resolver.server.tls import Certificates

log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def serve_otlp(
    otlp: OtlpOptions,
    options: ServerOptions,
    certificates: Certificates | None,
    backend: Backend,
) -> AsyncIterator[None]:
    """Serves for the length of a `with` block, and lets open exports finish at its end."""
    upstream = ReconnectingUpstream(otlp)
    proxy = Proxy(
        backend,
        upstream,
        wait=otlp.wait,
        max_growth=otlp.max_request_bytes,
        max_in_flight=otlp.max_in_flight_bytes,
        name_peers=otlp.name_peers,
    )
    decompressor = Decompressor(otlp.max_request_bytes)
    # Waits for pods have been released by then, so only upstream can keep a request open.
    grace = otlp.upstream_timeout + 1
    stops: list[Callable[[], Awaitable[None]]] = []
    try:
        if otlp.listen and options.engine == "nghttp2":
            from resolver.server.transports.nghttp2.exports import export_service
            from resolver.server.transports.nghttp2.listener import Listener

            service = export_service(proxy, decompressor, otlp, backend.pacer)
            grpc_listener = Listener(service, otlp.listen, "--otlp-listen", options, certificates)
            await grpc_listener.start()
            stops.append(partial(grpc_listener.stop, grace))
            log.info("OTLP over gRPC on %s", grpc_listener.address)
        elif otlp.listen:
            server, address = new_otlp_server(proxy, decompressor, otlp, options, certificates)
            await server.start()
            stops.append(partial(server.stop, grace))
            log.info("OTLP over gRPC on %s", address)
        if otlp.http_listen:
            listener = otlp.http_listen.bind("--otlp-http-listen")
            stops.append(await start_http(listener, certificates, proxy, decompressor, otlp, grace))
            address = otlp.http_listen._replace(port=listener.getsockname()[1])
            log.info("OTLP over HTTP on %s", address)
        yield
    finally:
        await asyncio.gather(*[stop() for stop in stops])
        decompressor.close()
        await upstream.close()
