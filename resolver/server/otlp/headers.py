"""The headers and trailers that pass between senders and upstream."""

from collections.abc import Collection, Iterable
from typing import Any

from resolver.protocols.otlp.proxy import Headers

STATUS_TRAILER = "grpc-status-details-bin"
RETRY_INFO_TRAILER = "google.rpc.retryinfo-bin"
"""The only place where the Python SDK looks for a retry delay."""


def forwarded(headers: Iterable[Any], names: Collection[str]) -> Headers:
    """Those of a sender's headers that are listed, and that both protocols can carry."""
    return [
        (name.lower(), value)
        for name, value in headers
        if name.lower() in names and value.isascii() and value.isprintable()
    ]
