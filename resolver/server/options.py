"""How the server is configured. `--help` imports this module, so it must load quickly."""

import ipaddress
import socket
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

from resolver.core.errors import InputError
from resolver.core.time.history import DEFAULT_MAX_HISTORY, DEFAULT_RETENTION
from resolver.server.declaring import option


class Address(NamedTuple):
    """An IP address and a port to listen on. It prints as `parse` reads it."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Reads `IP:PORT`. Without an IP, the address stands for every interface."""
        host, colon, port = text.strip().rpartition(":")
        host = {"": "0.0.0.0", "localhost": "127.0.0.1"}.get(host, host.strip("[]"))
        try:
            if colon and 0 <= int(port) <= 65535:
                return cls(str(ipaddress.ip_address(host)), int(port))
        except ValueError:
            pass
        raise InputError(f"{text!r} is not IP:PORT, such as 127.0.0.1:50051 or [::1]:50051")

    def bind(self, option: str) -> socket.socket:
        """Returns a listening socket, or raises an error that names the option and the cause."""
        is_ipv6 = ":" in self.host
        try:
            return socket.create_server(
                self,
                family=socket.AF_INET6 if is_ipv6 else socket.AF_INET,
                dualstack_ipv6=self.host == "::" and socket.has_dualstack_ipv6(),
                backlog=1024,
            )
        except OSError as error:
            reason = (error.strerror or "").partition(" (while")[0].lower()
            raise InputError(f"cannot listen on {self} ({option}): {reason}") from None


@dataclass(frozen=True, kw_only=True)
class Security:
    """Who may connect to a listener."""

    prefix: ClassVar[str] = ""
    """What the names of these options begin with, after their two dashes."""

    tls_cert: Path | None = option(
        None, "the server's PEM certificate chain, reloaded when it changes"
    )
    tls_key: Path | None = option(None, "its PEM key")
    tls_client_ca: Path | None = option(
        None, "require client certificates from these PEM authorities"
    )
    allow_unauthenticated: bool = option(
        False, "listen beyond loopback without client certificates"
    )

    def __post_init__(self) -> None:
        tls = f"--{self.prefix}tls"
        if bool(self.tls_cert) != bool(self.tls_key):
            raise InputError(f"{tls}-cert and {tls}-key go together")
        if self.tls_client_ca and not self.tls_cert:
            raise InputError(f"{tls}-client-ca needs {tls}-cert and {tls}-key")

    def permit(self, address: Address, option: str, prefix: str = "") -> None:
        """Refuses an address beyond loopback, unless the operator has said who may connect.

        The error suggests the options that begin with `prefix`.
        """
        chosen = self.tls_client_ca or self.allow_unauthenticated
        if not (chosen or ipaddress.ip_address(address.host).is_loopback):
            raise InputError(
                f"{option} {address} would let anyone on the network in; require client"
                f" certificates with --{prefix}tls-client-ca,"
                f" or pass --{prefix}allow-unauthenticated"
            )


@dataclass(frozen=True, kw_only=True)
class ListenerOptions:
    """Where the server listens, and for whom. No listener is open to the network by accident."""

    listen: Address = option(Address("127.0.0.1", 50051), "for gRPC ({default})")
    http_listen: Address | None = option(None, "for lookups in HTTP and JSON (off)")
    admin_listen: Address = option(
        Address("127.0.0.1", 9464), "for /healthz, /readyz and /metrics ({default})"
    )
    engine: Literal["grpcio", "nghttp2"] = option(
        "grpcio", "what serves gRPC; nghttp2 is faster, and needs the extra `fast` ({default})"
    )
    security: Security = Security()
    pod_info_metric: bool = option(
        False, "publish each pod's workload on /metrics, which has no authentication"
    )

    def __post_init__(self) -> None:
        if self.engine == "nghttp2" and find_spec("ngh2") is None:
            raise InputError('--engine nghttp2 needs the extra `fast`: pip install ".[fast]"')
        self.security.permit(self.listen, "--listen")
        self.security.permit(self.admin_listen, "--admin-listen")
        if self.http_listen:
            self.security.permit(self.http_listen, "--http-listen")


@dataclass(frozen=True, kw_only=True)
class BehaviourOptions:
    """What the server keeps, how much it takes on, and how it logs. Durations are in seconds."""

    cluster_name: str = option("", "in answers (the context's name)", "NAME")
    retention: float = option(DEFAULT_RETENTION, "how long deleted pods keep answering ({default})")
    history_retention: float = option(7 * 86400, "how long --history keeps the past (7d)")
    stale_after: float = option(
        30, "mark answers stale once a broken watch is this far behind ({default})"
    )
    shutdown_delay: float = option(
        0, "serve on for this long after SIGTERM, while not ready ({default})"
    )
    max_connection_age: float = option(
        300, "make clients reconnect this often; 0 for never ({default})"
    )
    max_history: int = option(
        DEFAULT_MAX_HISTORY, "deleted pods and released keys kept per cluster ({default})"
    )
    max_concurrent_calls: int = option(
        4096, "open calls and streams, beyond which calls are refused ({default})"
    )
    log_format: Literal["auto", "text", "json"] = option(
        "auto", "auto is text on a terminal and JSON elsewhere"
    )
    log_level: Literal["debug", "info", "warning", "error"] = option("info", "({default})")

    def __post_init__(self) -> None:
        # A 0 that was meant as "for ever", or a 30 without its unit, would delete the history.
        if self.history_retention < 60:
            raise InputError("--history-retention must be at least 1m; give a unit, as in 30d")


@dataclass(frozen=True, kw_only=True)
class ServerOptions(ListenerOptions, BehaviourOptions):
    """Every option of `resolver serve` but those of its source and of the OTLP proxy."""

    def __post_init__(self) -> None:
        ListenerOptions.__post_init__(self)
        BehaviourOptions.__post_init__(self)
