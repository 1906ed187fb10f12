"""How the OTLP proxy is configured. Light to import."""

from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import SplitResult

from resolver.server.options import Address


@dataclass(frozen=True)
class UpstreamOptions:
    url: SplitResult
    protocol: str
    """`grpc` or `http`."""
    headers: tuple[tuple[str, str], ...] = field(repr=False)
    ca: Path | None
    cert: Path | None
    key: Path | None
    gzip: bool
    timeout: float


@dataclass(frozen=True)
class OtlpOptions:
    grpc_listen: Address | None
    http_listen: Address | None
    upstream: UpstreamOptions
    forwarded_headers: frozenset[str]
    peer_is_pod: bool
    wait: float
    max_request_bytes: int
    max_in_flight_bytes: int
