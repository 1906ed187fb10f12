"""Puts grpcio in front of the adapters' handlers."""

import contextlib
from collections.abc import Iterable
from time import perf_counter
from typing import Any

import grpc

from resolver.core.errors import InputError, NotReadyError
from resolver.protocols.handlers import (
    MAX_MESSAGE_BYTES,
    Exchange,
    Method,
    RefusalError,
    Subscription,
    Unary,
)
from resolver.runtime.pacing import Pacer
from resolver.server.latency import Latency
from resolver.server.options import Address, ServerOptions
from resolver.server.tls import Certificates
from resolver.wire.status import REASON_KEY, Code, Reason

Context = grpc.aio.ServicerContext[bytes, bytes]

STATUS_CODES = {status.value[0]: status for status in grpc.StatusCode}
_NEVER = 2**31 - 1


def shared_settings(options: ServerOptions) -> list[tuple[str, int]]:
    """Of every gRPC listener."""
    age = int(options.max_connection_age * 1000) or _NEVER
    return [
        # Otherwise a second server on the port would silently take some of the calls.
        ("grpc.so_reuseport", 0),
        # Makes clients reconnect now and then, and so find new replicas. Open streams go on.
        ("grpc.max_connection_age_ms", min(age, _NEVER)),
        ("grpc.keepalive_time_ms", 60_000),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
    ]


def new_server(options: ServerOptions) -> grpc.aio.Server:
    return grpc.aio.server(
        options=[*shared_settings(options), ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES)],
        maximum_concurrent_rpcs=options.max_concurrent_calls,
    )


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


def add_methods(
    server: grpc.aio.Server, methods: Iterable[Method], pacer: Pacer
) -> dict[str, Latency]:
    """Returns each method's latency, by its bare name."""
    services: dict[str, dict[str, Any]] = {}
    latencies = {}
    for method in methods:
        _, service, name = method.path.split("/")
        latency = latencies[name] = Latency()
        if isinstance(method, Unary):
            handler = _unary(method, latency, pacer)
        elif isinstance(method, Exchange):
            handler = _exchange(method, latency, pacer)
        else:
            handler = _subscription(method, latency, pacer)
        services.setdefault(service, {})[name] = handler
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(name, each) for name, each in services.items()]
    )
    return latencies


async def _refuse(context: Context, error: Exception, latency: Latency) -> bytes:
    latency.refusals += 1
    if not isinstance(error, RefusalError):
        error = RefusalError(Code.UNAVAILABLE, str(error), Reason.NOT_READY)
    trailers = ((REASON_KEY, error.reason.value),) if error.reason else ()
    await context.abort(STATUS_CODES[error.code], str(error), trailers)


def _unary(method: Unary, latency: Latency, pacer: Pacer) -> Any:
    handle = method.handle

    async def call(request: bytes, context: Context) -> bytes:
        start = pacer.last_call = perf_counter()
        try:
            reply = handle(request)
            if not isinstance(reply, bytes):
                reply = await reply
        except (RefusalError, NotReadyError) as error:
            return await _refuse(context, error, latency)
        latency.observe(perf_counter() - start)
        return reply

    return grpc.unary_unary_rpc_method_handler(call)


def _exchange(method: Exchange, latency: Latency, pacer: Pacer) -> Any:
    async def call(_: object, context: Context) -> None:
        handle = method.open()
        try:
            while isinstance(request := await context.read(), bytes):
                start = pacer.last_call = perf_counter()
                if (reply := handle(request)) is not None:
                    if not isinstance(reply, bytes):
                        reply = await reply
                    latency.observe(perf_counter() - start)
                    await context.write(reply)
        except (RefusalError, NotReadyError) as error:
            await _refuse(context, error, latency)

    return grpc.stream_stream_rpc_method_handler(call)


def _subscription(method: Subscription, latency: Latency, pacer: Pacer) -> Any:
    async def call(request: bytes, context: Context) -> None:
        # Lookups wait behind a crowd of subscribers that is still being taken in.
        pacer.last_call = perf_counter()
        try:
            async with contextlib.aclosing(method.handle(request)) as replies:
                async for reply in replies:
                    await context.write(reply)
        except (RefusalError, NotReadyError) as error:
            await _refuse(context, error, latency)

    return grpc.unary_stream_rpc_method_handler(call)
