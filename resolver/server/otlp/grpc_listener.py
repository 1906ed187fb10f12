"""Receives OTLP over gRPC."""

import asyncio
from typing import Any
from urllib.parse import unquote

import grpc

from resolver.protocols.otlp.proxy import Headers, Proxy
from resolver.protocols.otlp.signals import SIGNALS, Signal
from resolver.protocols.otlp.status import ExportError, malformed
from resolver.server.options import ServerOptions
from resolver.server.otlp.options import OtlpOptions
from resolver.server.otlp.upstream import RETRY_INFO_TRAILER, STATUS_TRAILER, forwarded
from resolver.server.transports.grpcio import STATUS_CODES, Context, shared_settings

_READS_AT_ONCE = 4
_TURN = 0.25
_UNREAD_BYTES_PER_CALL = 512 * 1024


class _Reader:
    """gRPC gives a message's size only with the whole message, so only a few are read at once.

    Flow control holds the others back at their senders.
    """

    def __init__(self) -> None:
        self._turns = asyncio.Semaphore(_READS_AT_ONCE)
        self._loop = asyncio.get_running_loop()

    async def read(self, context: Context) -> bytes:
        await self._turns.acquire()
        ended = False

        def end_turn() -> None:
            nonlocal ended
            if not ended:
                ended = True
                self._turns.release()

        # A slow sender reads on, but keeps no one else waiting.
        timer = self._loop.call_later(_TURN, end_turn)
        try:
            request = await context.read()
        finally:
            timer.cancel()
            end_turn()
        if not isinstance(request, bytes):
            raise malformed("the call has no request")
        return request


def new_otlp_server(proxy: Proxy, otlp: OtlpOptions, options: ServerOptions) -> grpc.aio.Server:
    """It has no limit on calls, as gRPC refuses those with a status that makes senders give up."""
    server = grpc.aio.server(
        options=[
            *shared_settings(options),
            ("grpc.max_receive_message_length", otlp.max_request_bytes),
            # The probe would widen each call's window until it holds a whole message.
            ("grpc.http2.bdp_probe", 0),
            ("grpc.http2.lookahead_bytes", _UNREAD_BYTES_PER_CALL),
        ]
    )
    reader = _Reader()
    server.add_generic_rpc_handlers(
        [
            grpc.method_handlers_generic_handler(
                signal.service, {"Export": _handler(signal, reader, proxy, otlp)}
            )
            for signal in SIGNALS
        ]
    )
    return server


def _handler(signal: Signal, reader: _Reader, proxy: Proxy, options: OtlpOptions) -> Any:
    names, peer_is_pod = options.forwarded_headers, options.peer_is_pod

    async def export(_: object, context: Context) -> bytes:
        peer = _address(context.peer()) if peer_is_pod else ""
        headers: Headers = forwarded(context.invocation_metadata() or (), names) if names else ()
        try:
            return await proxy.export(signal, await reader.read(context), False, peer, headers)
        except ExportError as error:
            code, message = STATUS_CODES[error.code], str(error)
            trailers = [(STATUS_TRAILER, error.status())]
            if error.retry_delay is not None:
                trailers.append((RETRY_INFO_TRAILER, error.retry_info()))
        # Not `abort`, whose exception would keep the request in memory until the next collection.
        context.set_code(code)
        context.set_details(message)
        context.set_trailing_metadata(tuple(trailers))
        return b""

    # The same on the wire as a unary method, but gRPC leaves the reading to us.
    return grpc.stream_unary_rpc_method_handler(export)


def _address(peer: str) -> str:
    """Of `ipv4:10.0.0.5:41000` or `ipv6:%5Bfd00::5%5D:41000`."""
    return unquote(peer).partition(":")[2].rpartition(":")[0].strip("[]")
