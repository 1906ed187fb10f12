"""How upstream is reached: through which proxy, and with which certificates."""

import logging
import ssl
from time import monotonic
from typing import NamedTuple

from resolver.core.errors import InputError
from resolver.pem import load_authorities, load_identity
from resolver.protocols.otlp.status import ExportError
from resolver.server.otlp.options import OtlpOptions
from resolver.sources.kube.credential_loader.messages import CredentialError
from resolver.sources.kube.credential_loader.network import proxy_for

_LOG_INTERVAL = 30

log = logging.getLogger(__name__)


class Tls(NamedTuple):
    """Certificates that have been checked, in the forms that aiohttp and gRPC take."""

    context: ssl.SSLContext
    ca: bytes | None
    key: bytes | None
    cert: bytes | None


def load_tls(options: OtlpOptions, known: Tls | None = None) -> Tls:
    """Returns `known` itself if the files have not changed. Raises `InputError`."""
    files = (options.upstream_ca, options.upstream_key, options.upstream_cert)
    try:
        ca, key, cert = [path.read_bytes() if path else None for path in files]
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
    if known and (known.ca, known.key, known.cert) == (ca, key, cert):
        return known
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if options.upstream_ca:
        load_authorities(context, options.upstream_ca)
    else:
        context.load_default_certs()
    if options.upstream_cert:
        load_identity(context, options.upstream_cert, options.upstream_key)
    return Tls(context, ca, key, cert)


def find_proxy(options: OtlpOptions) -> str:
    """The proxy's URL, or empty for none. Plaintext, with its headers, never goes to a proxy."""
    try:
        proxy = proxy_for(options.url.geturl()) if options.url.scheme == "https" else ""
    except CredentialError as error:
        raise InputError(f"HTTPS_PROXY: {error}") from None
    # gRPC would pass over such a proxy in silence.
    if proxy.startswith("https:") and options.upstream_protocol == "grpc":
        raise InputError("HTTPS_PROXY must start with http:// for a gRPC --otlp-upstream")
    return proxy


class ThrottledLog:
    """Logs a warning, unless it logged one a short while ago."""

    def __init__(self, message: str) -> None:
        self._message = message
        self._quiet_until = 0.0

    def warn(self, cause: object) -> None:
        if (now := monotonic()) >= self._quiet_until:
            self._quiet_until = now + _LOG_INTERVAL
            log.warning("%s: %s", self._message, cause)


def unreachable() -> ExportError:
    """The cause goes to the log only, as it names addresses inside the cluster."""
    return ExportError.of_http(503, "the upstream cannot be reached")
