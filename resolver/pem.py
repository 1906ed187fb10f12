"""Loads PEM files into a TLS context, and names the file that is at fault.

gRPC takes bad files without complaint and then only fails to bind or connect, so its users pass
their files through these functions first.
"""

import os
import ssl

from resolver.core.errors import InputError

File = str | os.PathLike[str]


def load_authorities(context: ssl.SSLContext, ca: File) -> None:
    """Makes `context` trust the certificates in `ca`, or raises `InputError`."""
    _check_readable(ca)
    try:
        context.load_verify_locations(ca)
    except OSError:
        raise InputError(f"{ca} holds no PEM certificate") from None


def load_identity(context: ssl.SSLContext, cert: File, key: File | None) -> None:
    """Makes `context` present the chain in `cert`, or raises `InputError`.

    Without `key`, the key must be in `cert` too.
    """
    _check_readable(cert)
    _check_readable(key or cert)
    try:
        # Without a password, OpenSSL would ask for one on the terminal.
        context.load_cert_chain(cert, key, password="")
    except OSError:
        problem = "are not a PEM certificate and its own unencrypted key"
        raise InputError(f"{cert} and {key or cert} {problem}") from None


def _check_readable(file: File) -> None:
    """The errors of the `ssl` module do not say which file is missing."""
    try:
        open(file, "rb").close()
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
