"""Receives OTLP over gRPC."""

from typing import Any
from urllib.parse import unquote

import grpc

from resolver.protocols.otlp.byte_budget import Reservation
from resolver.protocols.otlp.proxy import CALL_BYTES, Headers, Proxy
from resolver.protocols.otlp.signals import SIGNALS, Signal
from resolver.protocols.otlp.status import ExportError, refusal
from resolver.server.options import ServerOptions
from resolver.server.otlp.compression import Decompressor
from resolver.server.otlp.grpc_reader import UNREAD_BYTES_PER_CALL, Reader
from resolver.server.otlp.headers import RETRY_INFO_TRAILER, STATUS_TRAILER, forwarded
from resolver.server.otlp.options import OtlpOptions
from resolver.server.transports.grpcio import STATUS_CODES, Context, HandlersByPath, shared_settings

_READ_BUFFER_BYTES = 64 * 1024
_GZIP_MAGIC = b"\x1f\x8b"
_ZLIB_DEFLATE = 8


def new_otlp_server(
    proxy: Proxy, decompressor: Decompressor, otlp: OtlpOptions, options: ServerOptions
) -> grpc.aio.Server:
    """It refuses calls itself, as gRPC's limit on calls has a status that senders do not retry."""
    settings = dict(shared_settings(options)) | {
        "grpc.max_receive_message_length": otlp.max_request_bytes,
        # gRPC would decompress messages before they can be counted as in flight.
        "grpc.per_message_decompression": 0,
        # The probe would widen each call's window until it holds a whole message.
        "grpc.http2.bdp_probe": 0,
        "grpc.http2.lookahead_bytes": UNREAD_BYTES_PER_CALL,
        # A connection keeps its read buffer, at the largest size that it has needed.
        "grpc.experimental.tcp_max_read_buffer_size": _READ_BUFFER_BYTES,
    }
    server = grpc.aio.server(options=list(settings.items()))
    receiver = _Receiver(proxy, decompressor, otlp)
    handlers = {signal.grpc_path: receiver.handler(signal) for signal in SIGNALS}
    server.add_generic_rpc_handlers([HandlersByPath(handlers)])
    return server


class _Receiver:
    def __init__(self, proxy: Proxy, decompressor: Decompressor, options: OtlpOptions) -> None:
        self._proxy = proxy
        self._decompressor = decompressor
        self._options = options
        reads_at_once = options.max_in_flight_bytes // options.max_request_bytes + 1
        self._reader = Reader(reads_at_once, proxy.count_refusal)

    def handler(self, signal: Signal) -> Any:
        async def export(_: object, context: Context) -> bytes:
            try:
                with Reservation(self._proxy.budget) as memory:
                    return await self._export(signal, context, memory)
            except ExportError as error:
                self._proxy.count_refusal(error)
                _set_status(context, error)
                return b""

        # This is a unary method on the wire, but gRPC leaves the reading to us.
        return grpc.stream_unary_rpc_method_handler(export)

    async def _export(self, signal: Signal, context: Context, memory: Reservation) -> bytes:
        peer = _address(context.peer()) if self._options.peer_is_pod else ""
        names = self._options.forwarded_names
        headers: Headers = forwarded(context.invocation_metadata() or (), names) if names else ()
        raw = await self._reader.read(context)
        if raw is None:
            # If gRPC has refused the message for its size, the sender has that status already.
            raise refusal("incomplete", 400, "the call has no request")
        if encoding := _encoding_of(raw):
            memory.resize(CALL_BYTES + len(raw))
            raw = await self._decompressor.decompress(encoding, raw, memory)
        return await self._proxy.export(signal, raw, False, peer, headers, memory)


def _set_status(context: Context, error: ExportError) -> None:
    """The exception of `abort` would keep the request in memory until the next collection."""
    trailers = [(STATUS_TRAILER, error.status())]
    if error.retry_delay is not None:
        trailers.append((RETRY_INFO_TRAILER, error.retry_info()))
    context.set_code(STATUS_CODES[error.code])
    context.set_details(str(error))
    context.set_trailing_metadata(tuple(trailers))


def _encoding_of(message: bytes) -> str:
    """grpcio does not say how a message is compressed, but no request starts as these do."""
    if message.startswith(_GZIP_MAGIC):
        return "gzip"
    # A zlib stream names its method in four bits, and its first two bytes are a multiple of 31.
    if message and message[0] & 0x0F == _ZLIB_DEFLATE and int.from_bytes(message[:2]) % 31 == 0:
        return "deflate"
    return ""


def _address(peer: str) -> str:
    """Returns the IP address in `ipv4:10.0.0.5:41000` or `ipv6:%5Bfd00::5%5D:41000`."""
    return unquote(peer).partition(":")[2].rpartition(":")[0].strip("[]")
