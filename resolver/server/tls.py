"""The server's certificates, read again whenever their files change."""

import logging
import ssl
import threading
from pathlib import Path
from typing import Any

import grpc

from resolver.core.errors import InputError
from resolver.server.options import Security

log = logging.getLogger(__name__)


class Certificates:
    """A half-written or mismatched set of files leaves the last good one in use."""

    def __init__(self, cert: Path, key: Path, client_ca: Path | None) -> None:
        self._cert, self._key, self._client_ca = cert, key, client_ca
        # gRPC asks from its own threads.
        self._lock = threading.Lock()
        self._problem = ""
        self._contents = self._read()
        self._context = self._check()

    @classmethod
    def of(cls, security: Security) -> "Certificates | None":
        if security.tls_cert and security.tls_key:
            return cls(security.tls_cert, security.tls_key, security.tls_client_ca)
        return None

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

    def _refresh(self) -> None:
        with self._lock:
            try:
                if (contents := self._read()) != self._contents:
                    self._context, self._contents = self._check(), contents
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

    def _check(self) -> ssl.SSLContext:
        """gRPC would say no more than that it cannot bind."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(self._cert, self._key, password="")
        except OSError:
            problem = "are not a PEM certificate and its own unencrypted key"
            raise InputError(f"{self._cert} and {self._key} {problem}") from None
        if self._client_ca:
            try:
                context.load_verify_locations(self._client_ca)
            except OSError:
                raise InputError(f"{self._client_ca} holds no PEM certificate") from None
            context.verify_mode = ssl.CERT_REQUIRED
        return context
