"""How the OTLP proxy is configured. `--help` imports this module, so it must load quickly.

On the command line, the name of each field follows `--otlp-`.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal
from urllib.parse import SplitResult, unquote, urlsplit

from resolver.core.errors import InputError
from resolver.runtime.waiting import MAX_WAIT
from resolver.server.declaring import option
from resolver.server.options import Address, Security

_MIB = 1024 * 1024
_MAX_REQUEST_MIB = 1024
_HEADER_NAME = r"[a-z0-9_.-]+"
# These describe one hop's own message, or are not text.
_TRANSPORT_HEADER = r"content-.*|grpc-.*|.*-bin|connection|host|te|transfer-encoding|upgrade|expect"


@dataclass(frozen=True, kw_only=True)
class OtlpSecurity(Security):
    """Who may send telemetry. It has no say in who may look keys up."""

    prefix = "otlp-"


@dataclass(frozen=True, kw_only=True)
class OtlpOptions:
    """The proxy's listeners, upstream and limits. It is off unless it has a listener."""

    listen: Address | None = option(None, "receive OTLP over gRPC, usually on port 4317")
    http_listen: Address | None = option(None, "and over HTTP, usually on port 4318")
    security: OtlpSecurity = OtlpSecurity()
    upstream: str = option("", "where to forward it: http:// or https://", "URL", secret=True)
    upstream_protocol: Literal["grpc", "http"] = option("grpc", "({default})")
    upstream_header: tuple[str, ...] = option(
        (), "send this header; VALUE is percent-encoded (repeatable)", "NAME=VALUE", secret=True
    )
    forward_header: tuple[str, ...] = option(
        (), "pass this header of the sender's on (repeatable)", "NAME"
    )
    upstream_ca: Path | None = option(
        None, "trust these PEM authorities in place of the public ones"
    )
    upstream_cert: Path | None = option(None, "a PEM client certificate for upstream")
    upstream_key: Path | None = option(None, "its PEM key")
    upstream_gzip: bool = option(False, "compress what is forwarded")
    peer_is_pod: bool = option(
        False, "take the connection's address for the pod's; never use it behind a forwarder"
    )
    name_peers: bool = option(False, "name the clients and servers in spans and log records")
    upstream_timeout: float = option(10, "how long to wait for upstream's answer ({default})")
    wait: float = option(
        2, "how long to wait for a pod that is not known yet; 0 for never ({default})"
    )
    max_request_mib: int = option(20, "size of one request, after decompression ({default})")
    max_in_flight_mib: int = option(64, "size of all open requests ({default})")

    def __post_init__(self) -> None:
        if not self.listeners:
            if self.upstream:
                raise InputError("--otlp-upstream needs --otlp-listen or --otlp-http-listen")
            return
        if not self.upstream:
            raise InputError("an OTLP listener needs --otlp-upstream")
        if self.wait > MAX_WAIT:
            raise InputError(f"--otlp-wait is at most {MAX_WAIT:g}s")
        if self.max_request_mib > min(self.max_in_flight_mib, _MAX_REQUEST_MIB):
            limits = f"--otlp-max-in-flight-mib and {_MAX_REQUEST_MIB}"
            raise InputError(f"--otlp-max-request-mib is at most {limits}")
        self._check_upstream()
        # Reading this property checks both lists of headers.
        _ = self.forwarded_names

    @property
    def own_security(self) -> Security | None:
        """Any one of the proxy's own security options sets all of the server's aside."""
        return self.security if self.listeners and self.security != OtlpSecurity() else None

    def check_listeners(self, security: Security) -> None:
        """Refuses a listener that is open to the network by accident, or is its own upstream."""
        for name, address in self.listeners.items():
            (self.own_security or security).permit(address, name, OtlpSecurity.prefix)
            if self.url.port == address.port and self.url.hostname in _names_of(address):
                raise InputError(f"--otlp-upstream is our own {name}, so data would go in a loop")

    @property
    def listeners(self) -> dict[str, Address]:
        """Those that are on, by the name of their option."""
        both = {"--otlp-listen": self.listen, "--otlp-http-listen": self.http_listen}
        return {name: address for name, address in both.items() if address}

    @property
    def max_request_bytes(self) -> int:
        return self.max_request_mib * _MIB

    @property
    def max_in_flight_bytes(self) -> int:
        return self.max_in_flight_mib * _MIB

    @cached_property
    def url(self) -> SplitResult:
        """Upstream's URL. No error repeats the text, which may hold a password."""
        try:
            url = urlsplit(self.upstream.strip())
            valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            valid = False
        if not valid or url.query or url.fragment:
            raise InputError("--otlp-upstream is not a URL such as http://collector:4317")
        if "@" in url.netloc:
            raise InputError("--otlp-upstream takes no credentials; use --otlp-upstream-header")
        return url

    @cached_property
    def headers(self) -> tuple[tuple[str, str], ...]:
        """The names and values that go upstream with every export."""
        return tuple(map(_header, self.upstream_header))

    @cached_property
    def forwarded_names(self) -> frozenset[str]:
        """The senders' headers that go upstream too. A configured header wins over a sender's."""
        names = {_header_name(each, "--otlp-forward-header") for each in self.forward_header}
        return frozenset(names - dict(self.headers).keys())

    def _check_upstream(self) -> None:
        if self.url.path.strip("/") and self.upstream_protocol == "grpc":
            raise InputError(
                "--otlp-upstream has a path, which needs --otlp-upstream-protocol http"
            )
        if bool(self.upstream_cert) != bool(self.upstream_key):
            raise InputError("--otlp-upstream-cert and --otlp-upstream-key go together")
        if (self.upstream_ca or self.upstream_cert) and self.url.scheme != "https":
            raise InputError("certificates for upstream need an https:// --otlp-upstream")
        if not self.upstream_timeout:
            raise InputError("--otlp-upstream-timeout must be above 0")


def _names_of(address: Address) -> set[str]:
    """The host names that certainly lead to a listener on this address."""
    names = {address.host}
    if address.host in ("127.0.0.1", "::1", "0.0.0.0", "::"):
        names.add("localhost")
    if address.host in ("0.0.0.0", "::"):
        names.add("127.0.0.1")
    return names


def _header(text: str) -> tuple[str, str]:
    """Reads an item of OTEL_EXPORTER_OTLP_HEADERS. No error repeats it, as it may be secret."""
    name, equals, value = text.partition("=")
    value = unquote(value.strip())
    if not (equals and value.isascii() and value.isprintable()):
        raise InputError(
            "--otlp-upstream-header is NAME=VALUE in printable ASCII, with %2C for a comma"
        )
    return _header_name(name, "--otlp-upstream-header"), value


def _header_name(text: str, option: str) -> str:
    name = text.strip().lower()
    if not re.fullmatch(_HEADER_NAME, name):
        raise InputError(f"{option}: a name has only letters, digits, '-', '_' and '.'")
    if re.fullmatch(_TRANSPORT_HEADER, name):
        raise InputError(f"{option}: {name} belongs to the transport")
    return name
