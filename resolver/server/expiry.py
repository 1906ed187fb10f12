"""When the server's certificates expire. Only a server with TLS loads this module's library."""

from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

_LONGEST_NOTICE = 14 * 86400


class Expiry(NamedTuple):
    """When a file of certificates stops working, in Unix seconds."""

    file: Path
    expires: float
    renewal_due: float
    """The start of the last tenth of its life, but at most 14 days before it expires."""

    def warning(self, now: float) -> str:
        """Returns an empty text while there is nothing to do."""
        if now < self.renewal_due:
            return ""
        when = datetime.fromtimestamp(self.expires, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        if now < self.expires:
            return f"the certificate in {self.file} expires at {when}; renew it"
        return f"the certificate in {self.file} expired at {when}, so new connections fail"


def expiries_in(file: Path, pem: bytes) -> list[Expiry]:
    """Returns one for each certificate, or none if only OpenSSL can read the file."""
    from cryptography import x509

    try:
        certificates = x509.load_pem_x509_certificates(pem)
    except (ValueError, x509.InvalidVersion):
        return []
    expiries = []
    for certificate in certificates:
        expires = certificate.not_valid_after_utc.timestamp()
        life = expires - certificate.not_valid_before_utc.timestamp()
        expiries.append(Expiry(file, expires, expires - min(life / 10, _LONGEST_NOTICE)))
    return expiries
