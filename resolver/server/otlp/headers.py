"""The headers and trailers that pass between senders and upstream."""

from collections.abc import Collection, Iterable
from typing import Any

from resolver.protocols.otlp.proxy import Headers
from resolver.protocols.otlp.status import ExportError

STATUS_TRAILER = "grpc-status-details-bin"
RETRY_INFO_TRAILER = "google.rpc.retryinfo-bin"
"""The only place where the Python SDK looks for a retry delay."""


def error_trailers(error: ExportError) -> list[tuple[str, bytes]]:
    trailers = [(STATUS_TRAILER, error.status())]
    if error.retry_delay is not None:
        trailers.append((RETRY_INFO_TRAILER, error.retry_info()))
    return trailers


def forwarded(headers: Iterable[Any], names: Collection[str]) -> Headers:
    """Those of a sender's headers that are listed, and that both protocols can carry."""
    return [
        (name.lower(), value)
        for name, value in headers
        if name.lower() in names and value.isascii() and value.isprintable()
    ]
