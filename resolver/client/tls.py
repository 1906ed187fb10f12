"""The client's certificates."""

import ssl
from dataclasses import dataclass
from pathlib import Path

import grpc

from resolver.client.errors import ResolverError
from resolver.core.errors import InputError
from resolver.pem import File, load_authorities, load_identity

Pems = tuple[bytes | None, ...]


@dataclass(frozen=True)
class Tls:
    """Paths of PEM files. A client reads them again when they change."""

    ca: File | None = None
    """The authorities to trust. Without it, gRPC's public roots."""
    cert: File | None = None
    key: File | None = None
    server_name: str = ""
    """The name to expect in the server's certificate, if not the target's host."""

    def __post_init__(self) -> None:
        if bool(self.cert) != bool(self.key):
            raise ResolverError("a TLS certificate and its key go together")

    def read(self) -> Pems:
        try:
            files = (self.ca, self.key, self.cert)
            return tuple(Path(each).read_bytes() if each else None for each in files)
        except OSError as error:
            raise ResolverError(f"cannot read {error.filename}: {error.strerror}") from None

    def credentials(self, pems: Pems) -> grpc.ChannelCredentials:
        """Checks the files first: gRPC would only fail to connect, without saying why."""
        checker = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            if self.ca:
                load_authorities(checker, self.ca)
            if self.cert:
                load_identity(checker, self.cert, self.key)
        except InputError as error:
            raise ResolverError(str(error)) from None
        return grpc.ssl_channel_credentials(*pems)
