"""Serves `--http-listen`. Every call goes through the dispatcher, as a gRPC call does."""

import asyncio
import contextlib
import logging
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from time import monotonic, perf_counter

from aiohttp import web

from resolver.protocols.backend import Backend
from resolver.protocols.handlers import RefusalError
from resolver.protocols.native.json_answers import JsonAnswers
from resolver.protocols.requests import SERVICE_PATH
from resolver.server.dispatcher import Call, Dispatcher, Route
from resolver.server.limits import HANDSHAKE_TIMEOUT, SMALL_REPLY
from resolver.server.options import ServerOptions
from resolver.server.tls import Certificates
from resolver.server.transports.http import openapi
from resolver.server.transports.http.connections import CallerServer, caller_of
from resolver.server.transports.http.listing import Lists
from resolver.server.transports.http.lookups import Lookups
from resolver.server.transports.http.replies import json_response, refusal_response
from resolver.wire.status import Code

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]
CallHandler = Callable[[web.BaseRequest, Call], Awaitable[web.StreamResponse]]

log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def serve_http(
    dispatcher: Dispatcher,
    backend: Backend,
    options: ServerOptions,
    certificates: Certificates | None,
    grace: float,
) -> AsyncIterator[None]:
    """Serves for the length of a `with` block, and gives open calls `grace` seconds at its end."""
    address = options.http_listen
    assert address is not None
    listener = address.bind("--http-listen")
    runner = web.ServerRunner(_Router(dispatcher, backend, options).server, shutdown_timeout=grace)
    await runner.setup()
    try:
        assert runner.server is not None
        server = await asyncio.get_running_loop().create_server(
            runner.server,
            sock=listener,
            backlog=socket.SOMAXCONN,
            ssl=certificates.http_context() if certificates else None,
            ssl_handshake_timeout=HANDSHAKE_TIMEOUT if certificates else None,
        )
        log.info("HTTP on %s", address._replace(port=listener.getsockname()[1]))
        with contextlib.closing(server):
            yield
    finally:
        await runner.cleanup()


class _Router:
    def __init__(self, dispatcher: Dispatcher, backend: Backend, options: ServerOptions) -> None:
        self._dispatcher = dispatcher
        self._refusals = backend.stats.counter(
            "http_refusals",
            "HTTP requests refused before they reached a method.",
            "cause",
            ("host", "path", "unreadable"),
        )
        lookups = Lookups(JsonAnswers(), backend.pacer)
        self._paths: dict[str, dict[str, Handler]] = {
            "/v1/resolve": {
                "GET": self._calling("Resolve", lookups.resolve),
                "POST": self._calling("BatchResolve", lookups.resolve_batch),
            },
            "/v1/list": {"GET": self._calling("List", Lists(backend).list)},
            "/v1/openapi.json": {"GET": _describe},
        }
        self.server = CallerServer(self._handle, partial(self._count, "unreadable"), options)

    def _calling(self, method: str, handle: CallHandler) -> Handler:
        return partial(self._call, self._dispatcher.routes[SERVICE_PATH + method], handle)

    def _count(self, cause: str) -> None:
        self._refusals[cause] += 1

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        caller, methods = caller_of(request), self._paths.get(request.path, {})
        request.content.on_eof(caller.end_request)
        if not caller.may_ask_for(request.headers.get("Host", "localhost")):
            self._count("host")
            problem = "on loopback without TLS, Host must be localhost or an IP address"
            return refusal_response(RefusalError(Code.PERMISSION_DENIED, problem))
        if handler := methods.get(request.method):
            return await handler(request)
        self._count("path")
        if not methods:
            problem = f"the paths are {', '.join(self._paths)}"
            return refusal_response(RefusalError(Code.NOT_FOUND, problem))
        response = refusal_response(RefusalError(Code.UNIMPLEMENTED, f"use {' or '.join(methods)}"))
        response.headers["Allow"] = ", ".join(methods)
        return response

    async def _call(
        self, route: Route, handle: CallHandler, request: web.BaseRequest
    ) -> web.StreamResponse:
        caller = caller_of(request)
        try:
            call = self._dispatcher.open(route, caller.counted, request.content.set_exception)
        except RefusalError as error:
            return refusal_response(error)
        try:
            response = await handle(request, call)
            if monotonic() > caller.expires:
                response.force_close()
            if not response.prepared and (size := response.content_length or 0) > SMALL_REPLY:
                # The call keeps its place, and its reply counts as unread, until that has left.
                call.hold_reply(size, perf_counter())
                await _send(request, response)
            return response
        except Exception as error:
            response = refusal_response(call.refuse(error))
            if request.content.exception():
                # aiohttp would otherwise try to read the rest of the body, and log the failure.
                response.force_close()
                await _send(request, response)
                caller.force_close()
            return response
        finally:
            call.close()


async def _send(request: web.BaseRequest, response: web.StreamResponse) -> None:
    with contextlib.suppress(ConnectionError):
        await response.prepare(request)
        await response.write_eof()


async def _describe(_: web.BaseRequest) -> web.StreamResponse:
    return json_response(openapi.document())
