"""Receives OTLP over gRPC."""

from typing import Any
from urllib.parse import unquote

import grpc

from resolver.protocols.otlp.proxy import Headers, Proxy
from resolver.protocols.otlp.signals import SIGNALS, Signal
from resolver.protocols.otlp.status import ExportError
from resolver.server.grpc_server import Context
from resolver.server.otlp_options import OtlpOptions
from resolver.server.otlp_upstream import RETRY_INFO_TRAILER, STATUS_TRAILER, forwarded

_STATUS = {status.value[0]: status for status in grpc.StatusCode}


def add_services(server: grpc.aio.Server, proxy: Proxy, options: OtlpOptions) -> None:
    server.add_generic_rpc_handlers(
        [
            grpc.method_handlers_generic_handler(
                signal.service, {"Export": _handler(signal, proxy, options)}
            )
            for signal in SIGNALS
        ]
    )


def _handler(signal: Signal, proxy: Proxy, options: OtlpOptions) -> Any:
    names, peer_is_pod = options.forwarded_headers, options.peer_is_pod

    async def export(request: bytes, context: Context) -> bytes:
        peer = _address(context.peer()) if peer_is_pod else ""
        headers: Headers = forwarded(context.invocation_metadata() or (), names) if names else ()
        try:
            return await proxy.export(signal, request, False, peer, headers)
        except ExportError as error:
            code, message = _STATUS[error.code], str(error)
            trailers = [(STATUS_TRAILER, error.status())]
            if error.retry_delay is not None:
                trailers.append((RETRY_INFO_TRAILER, error.retry_info()))
        # Not `abort`, whose exception would keep the request in memory until the next collection.
        context.set_code(code)
        context.set_details(message)
        context.set_trailing_metadata(tuple(trailers))
        return b""

    return grpc.unary_unary_rpc_method_handler(export)


def _address(peer: str) -> str:
    """Of `ipv4:10.0.0.5:41000` or `ipv6:%5Bfd00::5%5D:41000`."""
    return unquote(peer).partition(":")[2].rpartition(":")[0].strip("[]")
