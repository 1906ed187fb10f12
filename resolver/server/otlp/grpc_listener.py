"""Receives OTLP over gRPC."""

from typing import Any

import grpc

from resolver.protocols.otlp.byte_budget import Reservation
from resolver.protocols.otlp.proxy import CALL_BYTES, Headers, Proxy
from resolver.protocols.otlp.signals import SIGNALS, Signal
from resolver.protocols.otlp.status import ExportError, refusal
from resolver.server.limits import max_connections
from resolver.server.options import Address, ServerOptions
from resolver.server.otlp.compression import Decompressor
from resolver.server.otlp.grpc_reader import UNREAD_BYTES_PER_CALL, Reader
from resolver.server.otlp.headers import error_trailers, forwarded
from resolver.server.otlp.idle import IdleConnections
from resolver.server.otlp.options import OtlpOptions
from resolver.server.tls import Certificates
from resolver.server.transports.grpcio import (
    STATUS_CODES,
    Context,
    HandlersByPath,
    listen,
    shared_settings,
)
from resolver.server.transports.sockets import AcceptedSockets, peer_of

_READ_BUFFER_BYTES = 128 * 1024
_CONNECTION_BYTES = 28 * 1024
_MAX_IDLE_MS = 120_000
_GZIP_MAGIC = b"\x1f\x8b"
_ZLIB_DEFLATE = 8


def new_otlp_server(
    proxy: Proxy,
    decompressor: Decompressor,
    otlp: OtlpOptions,
    options: ServerOptions,
    certificates: Certificates | None,
) -> tuple[grpc.aio.Server, Address]:
    """Returns a server that has taken its port, and its address.

    It refuses calls itself, as gRPC's limit on calls has a status that senders do not retry.
    """
    assert otlp.listen
    settings = dict(shared_settings(options)) | {
        "grpc.max_receive_message_length": otlp.max_request_bytes,
        # gRPC would decompress messages before they can be counted as in flight.
        "grpc.per_message_decompression": 0,
        # The probe would widen each call's window until it holds a whole message.
        "grpc.http2.bdp_probe": 0,
        "grpc.http2.lookahead_bytes": UNREAD_BYTES_PER_CALL,
        # A connection keeps its read buffer, at the largest size that it has needed.
        "grpc.experimental.tcp_max_read_buffer_size": _READ_BUFFER_BYTES,
        # These two bound the connections that never export, which we do not get to see.
        "grpc.max_allowed_incoming_connections": max_connections(options.max_concurrent_calls),
        "grpc.max_connection_idle_ms": _MAX_IDLE_MS,
    }
    server = grpc.aio.server(options=list(settings.items()))
    address = listen(server, otlp.listen, "--otlp-listen", certificates)
    idle = IdleConnections(AcceptedSockets(address).shut_down_all, proxy.stats)
    receiver = _Receiver(proxy, decompressor, otlp, idle)
    handlers = {signal.grpc_path: receiver.handler(signal) for signal in SIGNALS}
    server.add_generic_rpc_handlers([HandlersByPath(handlers)])
    return server, address


class _Receiver:
    def __init__(
        self,
        proxy: Proxy,
        decompressor: Decompressor,
        options: OtlpOptions,
        idle: IdleConnections[str],
    ) -> None:
        self._idle = idle
        self._proxy = proxy
        self._decompressor = decompressor
        self._options = options
        reads_at_once = options.max_in_flight_bytes // options.max_request_bytes + 1
        self._reader = Reader(reads_at_once, proxy.count_refusal)

    def handler(self, signal: Signal) -> Any:
        async def export(_: object, context: Context) -> bytes:
            self._idle.begin_export(connection := context.peer())
            held_bytes = _CONNECTION_BYTES + _READ_BUFFER_BYTES
            try:
                with Reservation(self._proxy.budget) as memory:
                    response = await self._export(signal, context, memory)
                    # The reservation is at least as large as the request was.
                    held_bytes = min(held_bytes, _CONNECTION_BYTES + memory.size - CALL_BYTES)
                    return response
            except ExportError as error:
                self._proxy.count_refusal(error)
                _set_status(context, error)
                return b""
            finally:
                self._idle.end_export(connection, held_bytes)

        # This is a unary method on the wire, but gRPC leaves the reading to us.
        return grpc.stream_unary_rpc_method_handler(export)

    async def _export(self, signal: Signal, context: Context, memory: Reservation) -> bytes:
        peer = peer_of(context.peer())[0] if self._options.peer_is_pod else ""
        names = self._options.forwarded_names
        headers: Headers = forwarded(context.invocation_metadata() or (), names) if names else ()
        raw = await self._reader.read(context)
        if raw is None:
            # If gRPC has refused the message for its size, the sender has that status already.
            raise refusal("incomplete", 400, "the call has no request")
        if encoding := _encoding_of(raw):
            memory.resize(CALL_BYTES + len(raw))
            await self._proxy.pace()
            raw = await self._decompressor.decompress(encoding, raw, memory)
        return await self._proxy.export(signal, raw, False, peer, headers, memory)


def _set_status(context: Context, error: ExportError) -> None:
    """The exception of `abort` would keep the request in memory until the next collection."""
    context.set_code(STATUS_CODES[error.code])
    context.set_details(str(error))
    context.set_trailing_metadata(tuple(error_trailers(error)))


def _encoding_of(message: bytes) -> str:
    """grpcio does not say how a message is compressed, but no request starts as these do."""
    if message.startswith(_GZIP_MAGIC):
        return "gzip"
    # A zlib stream names its method in four bits, and its first two bytes are a multiple of 31.
    if message and message[0] & 0x0F == _ZLIB_DEFLATE and int.from_bytes(message[:2]) % 31 == 0:
        return "deflate"
    return ""
