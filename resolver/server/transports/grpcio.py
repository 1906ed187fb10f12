"""Moves bytes and statuses between grpcio and the dispatcher."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import grpc

from resolver.core.errors import InputError
from resolver.protocols.handlers import MAX_MESSAGE_BYTES, Exchange, RefusalError, Unary
from resolver.server import limits
from resolver.server.dispatcher import Call, Dispatcher, Route
from resolver.server.options import Address, ServerOptions
from resolver.server.tls import Certificates
from resolver.server.transports.arriving import (
    CALL_OVERHEAD,
    MESSAGE_OVERHEAD,
    Connections,
    GrpcioConnection,
)
from resolver.server.transports.sockets import AcceptedSockets
from resolver.wire.status import REASON_KEY

Context = grpc.aio.ServicerContext[bytes, bytes]
_Body = Callable[[Call, GrpcioConnection, Context], Awaitable[bytes | None]]

STATUS_CODES = {status.value[0]: status for status in grpc.StatusCode}
_NEVER = 2**31 - 1
_UNREAD_BYTES_PER_CALL = 16 * 1024
_READ_BUFFER_BYTES = 8 * 1024
_MIN_QUEUE_LIMIT = 5120

_aborts: set[asyncio.Task[None]] = set()
"""The event loop keeps only weak references to its tasks."""


def shared_settings(options: ServerOptions) -> list[tuple[str, int]]:
    """Returns the settings that every gRPC listener has."""
    age = int(options.max_connection_age * 1000) or _NEVER
    # Each queued call holds a window of its request, so the queue is not much longer than needed.
    queue_limit = min(max(_MIN_QUEUE_LIMIT, options.max_concurrent_calls * 5 // 4), _NEVER)
    return [
        # Past these, gRPC cancels the calls that wait for us to take them, and we never see those.
        ("grpc.server.max_pending_requests", queue_limit),
        ("grpc.server.max_pending_requests_hard_limit", queue_limit),
        # A connection that says nothing would keep its place for two minutes.
        ("grpc.server_handshake_timeout_ms", limits.HANDSHAKE_TIMEOUT * 1000),
        # Otherwise a second server on the port would silently take some of the calls.
        ("grpc.so_reuseport", 0),
        # This makes clients reconnect now and then, and so find new replicas. Open streams go on.
        ("grpc.max_connection_age_ms", min(age, _NEVER)),
        ("grpc.keepalive_time_ms", limits.KEEPALIVE_AFTER * 1000),
        ("grpc.keepalive_timeout_ms", limits.KEEPALIVE_TIMEOUT * 1000),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
    ]


def listen(
    server: grpc.aio.Server, address: Address, option: str, certificates: Certificates | None
) -> Address:
    """Returns the address with the port that was taken."""
    # gRPC does not say why it cannot bind.
    address.bind(option).close()
    try:
        if certificates is None:
            port = server.add_insecure_port(str(address))
        else:
            port = server.add_secure_port(str(address), certificates.grpc_credentials())
    except RuntimeError:
        raise InputError(f"cannot listen on {address} ({option})") from None
    return address._replace(port=port)


class HandlersByPath(grpc.GenericRpcHandler):
    """Finds the handler of a call, in any service, with one lookup."""

    def __init__(self, handlers: dict[str, Any]) -> None:
        self._handlers = handlers

    def service(self, details: grpc.HandlerCallDetails) -> Any:
        return self._handlers.get(details.method)


class GrpcioListener:
    """Serves the dispatcher's methods on `--listen`. The port is taken on construction."""

    def __init__(
        self, dispatcher: Dispatcher, options: ServerOptions, certificates: Certificates | None
    ) -> None:
        self._dispatcher = dispatcher
        max_connections = limits.max_connections(options.max_concurrent_calls)
        self.server = grpc.aio.server(
            options=[
                *shared_settings(options),
                ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
                ("grpc.max_allowed_incoming_connections", max_connections),
                # The probe would let each call send megabytes before we ask for them.
                ("grpc.http2.bdp_probe", 0),
                ("grpc.http2.lookahead_bytes", _UNREAD_BYTES_PER_CALL),
                # A connection keeps its read buffer, at the largest size that it has needed.
                ("grpc.experimental.tcp_max_read_buffer_size", _READ_BUFFER_BYTES),
            ]
        )
        self.address = listen(self.server, options.listen, "--listen", certificates)
        self.connections = Connections(
            AcceptedSockets(self.address), dispatcher.limits, dispatcher.pacer
        )
        """Its `watch` must run for as long as the server does."""
        handlers = {path: self._handler(route) for path, route in dispatcher.routes.items()}
        # Registered method handlers cost each call more time than this does.
        self.server.add_generic_rpc_handlers([HandlersByPath(handlers)])
        logging.getLogger("grpc._cython.cygrpc").addFilter(_is_not_about_a_caller_that_left)

    async def start(self) -> None:
        await self.server.start()

    async def stop(self, grace: float) -> None:
        await self.server.stop(grace)

    def _handler(self, route: Route) -> Any:
        """Every method takes a stream, which is the same on the wire but leaves reading to us."""
        if isinstance(route.method, Unary):
            return grpc.stream_unary_rpc_method_handler(self._serve(route, self._unary))
        body = self._exchange if isinstance(route.method, Exchange) else self._subscription
        return grpc.stream_stream_rpc_method_handler(self._serve(route, body))

    def _serve(self, route: Route, body: _Body) -> Any:
        open_call, connections = self._dispatcher.open, self.connections

        async def serve(_: object, context: Context) -> bytes | None:
            task, connection = asyncio.current_task(), connections[context.peer()]
            assert task is not None
            connection.explained_bytes += CALL_OVERHEAD
            connections.call_began.set()
            try:
                call = open_call(route, connection, partial(interrupt, context))
                # The task lasts until the last reply has left, which is after we return.
                task.add_done_callback(call.close)
                if not connection.sends_small_requests:
                    await call.wait(connections.screen(connection, call))
                return await body(call, connection, context)
            except RefusalError as error:
                # Its traceback would keep the request in memory while the status is sent.
                refusal = RefusalError(error.code, str(error), error.reason)
            await _abort(context, refusal)
            return None

        return serve

    async def _unary(
        self, call: Call, connection: GrpcioConnection, context: Context
    ) -> bytes | None:
        request = await context.read()
        if not isinstance(request, bytes):
            raise call.missing_request()
        if connection.note_request(len(request)):
            await call.wait(self.connections.queue_large_request(len(request)))
        reply = call.answer(request)
        if reply is None or isinstance(reply, bytes):
            return reply
        del request
        return await reply

    async def _exchange(self, call: Call, connection: GrpcioConnection, context: Context) -> None:
        while isinstance(request := await context.read(), bytes):
            if connection.note_request(len(request)):
                await call.wait(self.connections.queue_large_request(len(request)))
            reply = call.answer(request)
            # An idle stream must not keep its last messages.
            del request
            if reply is not None:
                await context.write(reply if isinstance(reply, bytes) else await reply)
                del reply
                call.await_request()

    async def _subscription(
        self, call: Call, connection: GrpcioConnection, context: Context
    ) -> None:
        request = await context.read()
        if not isinstance(request, bytes):
            raise call.missing_request()
        connection.note_request(len(request))
        async with contextlib.aclosing(call.subscribe(request)) as replies:
            async for reply in replies:
                connection.explained_bytes += MESSAGE_OVERHEAD
                await context.write(reply)


def interrupt(context: Context, refusal: RefusalError) -> None:
    """Ends a call without cancelling its task, as grpcio would leak a message that it had read."""
    task = asyncio.create_task(_abort(context, refusal))
    _aborts.add(task)
    task.add_done_callback(_aborts.discard)


async def _abort(context: Context, refusal: RefusalError) -> None:
    trailers = ((REASON_KEY, refusal.reason.value),) if refusal.reason else ()
    try:
        await context.abort(STATUS_CODES[refusal.code], str(refusal), trailers)
    except grpc.aio.BaseError as error:
        # grpcio keeps this exception, and its traceback would tie the call into a cycle.
        error.__traceback__ = None


def _is_not_about_a_caller_that_left(record: logging.LogRecord) -> bool:
    """grpcio logs a traceback when a caller leaves while a reply or a status is being sent."""
    return not (record.exc_info and isinstance(record.exc_info[1], grpc.aio.InternalError))
