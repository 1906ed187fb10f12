"""How the server is configured. Light to import."""

import ipaddress
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from resolver.core.errors import InputError


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @classmethod
    def parse(cls, text: str) -> "Address":
        """`IP:PORT`. Without an IP, every interface."""
        host, colon, port = text.strip().rpartition(":")
        host = {"": "0.0.0.0", "localhost": "127.0.0.1"}.get(host, host.strip("[]"))
        try:
            if colon and 0 <= int(port) <= 65535:
                return cls(str(ipaddress.ip_address(host)), int(port))
        except ValueError:
            pass
        raise InputError(f"{text!r} is not IP:PORT, such as 127.0.0.1:50051 or [::1]:50051")

    def bind(self, option: str) -> socket.socket:
        """A listening socket, or one line on why there can be none."""
        six = ":" in self.host
        try:
            return socket.create_server(
                self,
                family=socket.AF_INET6 if six else socket.AF_INET,
                dualstack_ipv6=self.host == "::" and socket.has_dualstack_ipv6(),
                backlog=1024,
            )
        except OSError as error:
            reason = (error.strerror or "").partition(" (while")[0].lower()
            raise InputError(f"cannot listen on {self} ({option}): {reason}") from None


@dataclass(frozen=True)
class Security:
    cert: Path | None = None
    key: Path | None = None
    client_ca: Path | None = None
    allow_unauthenticated: bool = False

    def __post_init__(self) -> None:
        if bool(self.cert) != bool(self.key):
            raise InputError("--tls-cert and --tls-key go together")
        if self.client_ca and not self.cert:
            raise InputError("--tls-client-ca needs --tls-cert and --tls-key")

    def permit(self, address: Address, option: str) -> None:
        chosen = self.client_ca or self.allow_unauthenticated
        if not (chosen or ipaddress.ip_address(address.host).is_loopback):
            raise InputError(
                f"{option} {address} would let anyone on the network in; require client"
                " certificates with --tls-client-ca, or pass --allow-unauthenticated"
            )


@dataclass(frozen=True)
class ServerOptions:
    listen: Address
    admin_listen: Address
    security: Security
    stale_after: float
    shutdown_delay: float
    max_connection_age: float
    max_concurrent_calls: int
    pod_info_metric: bool
    cluster_name: str

    def __post_init__(self) -> None:
        self.security.permit(self.listen, "--listen")
        self.security.permit(self.admin_listen, "--admin-listen")
