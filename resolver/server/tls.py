"""The server's certificates, read again whenever their files change."""

import asyncio
import logging
import ssl
import threading
import time
from pathlib import Path
from typing import Any

import grpc

from resolver.core.errors import InputError
from resolver.pem import load_authorities, load_identity
from resolver.server.expiry import Expiry, expiries_in
from resolver.server.options import Security

_EXPIRY_CHECK_INTERVAL = 60

log = logging.getLogger(__name__)


class Certificates:
    """Gives listeners their TLS. Half-written or mismatched files leave the last good set."""

    def __init__(self, cert: Path, key: Path, client_ca: Path | None, prefix: str = "") -> None:
        self._prefix = prefix.replace("-", "_")
        self._cert, self._key, self._client_ca = cert, key, client_ca
        # gRPC asks from its own threads.
        self._lock = threading.Lock()
        self._problem = ""
        self._contents = self._read()
        self._context, self._http2_context = self._check()

    @classmethod
    def of(cls, security: Security) -> "Certificates | None":
        if security.tls_cert and security.tls_key:
            return cls(security.tls_cert, security.tls_key, security.tls_client_ca, security.prefix)
        return None

    def expiries(self) -> dict[str, Expiry]:
        """Returns the expiry of the files in use, as `cert` and `client_ca` after the prefix."""
        self._refresh()
        cert, _, authority = self._contents
        found = {}
        # A chain fails with its first certificate to expire, and authorities with their last.
        if chain := expiries_in(self._cert, cert):
            found[f"{self._prefix}cert"] = min(chain)
        if self._client_ca and (authorities := expiries_in(self._client_ca, authority)):
            found[f"{self._prefix}client_ca"] = max(authorities)
        return found

    async def warn_of_expiry(self) -> None:
        """Logs once when a renewal is due, and once more when a certificate has expired."""
        logged = set[str]()
        while True:
            warnings = {each.warning(time.time()) for each in self.expiries().values()} - {""}
            for warning in sorted(warnings - logged):
                log.warning("%s", warning)
            logged = warnings
            await asyncio.sleep(_EXPIRY_CHECK_INTERVAL)

    def grpc_credentials(self) -> grpc.ServerCredentials:
        served = self._contents

        def configuration() -> grpc.ServerCertificateConfiguration:
            cert, key, authority = served
            return grpc.ssl_server_certificate_configuration([(key, cert)], authority or None)

        def before_handshake() -> grpc.ServerCertificateConfiguration | None:
            nonlocal served
            self._refresh()
            if served is self._contents:
                return None
            served = self._contents
            return configuration()

        return grpc.dynamic_ssl_server_credentials(
            configuration(),
            before_handshake,  # type: ignore[arg-type]  # None means "as it is".
            require_client_authentication=self._client_ca is not None,
        )

    def http_context(self) -> ssl.SSLContext:
        """Hands each connection to the current context, so no session outlives its authority."""

        def wrap_bio(*arguments: Any, **options: Any) -> ssl.SSLObject:
            self._refresh()
            return self._context.wrap_bio(*arguments, **options)

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.wrap_bio = wrap_bio  # type: ignore[method-assign]
        return context

    def http2_context(self) -> ssl.SSLContext:
        """Returns the current context, which is good for one new connection."""
        self._refresh()
        return self._http2_context

    def _refresh(self) -> None:
        with self._lock:
            try:
                if (contents := self._read()) != self._contents:
                    self._context, self._http2_context = self._check()
                    self._contents = contents
                    log.info("loaded the new certificates")
                self._problem = ""
            except InputError as error:
                if self._problem != str(error):
                    log.warning("keeping the old certificates: %s", error)
                self._problem = str(error)

    def _read(self) -> tuple[bytes, bytes, bytes]:
        try:
            authority = self._client_ca.read_bytes() if self._client_ca else b""
            return self._cert.read_bytes(), self._key.read_bytes(), authority
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}") from None

    def _check(self) -> tuple[ssl.SSLContext, ssl.SSLContext]:
        """Returns the contexts for HTTP/1.1 and for HTTP/2."""
        http2 = self._load()
        http2.set_alpn_protocols(["h2"])
        # HTTP/2 forbids renegotiation, and the ciphers of TLS 1.2 that are not listed here.
        http2.options |= ssl.OP_NO_RENEGOTIATION
        http2.set_ciphers("ECDHE+AESGCM:ECDHE+CHACHA20")
        return self._load(), http2

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        load_identity(context, self._cert, self._key)
        if self._client_ca:
            load_authorities(context, self._client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
        return context
