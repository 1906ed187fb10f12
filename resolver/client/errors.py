"""What the client raises."""

import re
from typing import TYPE_CHECKING

import grpc

if TYPE_CHECKING:
    from resolver.client.tls import Tls

# gRPC has no code for a failed connection, or for its cause. Its message has one of these forms.
_NO_CONNECTION = re.compile(
    "failed to connect to all|connections to all backends failing|errors? resolving"
    "|DNS resolution failed|empty address list"
)
_CAUSE_FOLLOWS = "last error: "
# The first of these that the cause matches explains it.
_TLS_FAILURES = (
    ("certificate has expired", "the server's TLS certificate has expired"),
    ("certificate is not yet valid", "the server's TLS certificate is not valid yet"),
    ("CERTIFICATE_VERIFY_FAILED", "the server's TLS certificate is not from a trusted authority"),
    ("Hostname Verification", "the server's TLS certificate is for another name"),
    ("WRONG_VERSION_NUMBER", "we use TLS, and the server does not seem to"),
)
# A server that refuses our side of the handshake closes the connection. If it sends an alert
# first, gRPC reports that as corrupted data.
_CLOSED_BY_SERVER = re.compile(
    "Socket closed|reset by peer|Broken pipe|End of TCP stream|_ALERT_|TSI_DATA_CORRUPTED"
)


class ResolverError(Exception):
    """No answer could be had. A miss or a malformed key is an answer, and raises nothing."""

    def __init__(self, message: str, code: grpc.StatusCode | None = None) -> None:
        super().__init__(message)
        self.code = code
        """The status of the last try; None where no call was made."""

    @classmethod
    def of(cls, target: str, error: grpc.RpcError, tls: "Tls | None" = None) -> "ResolverError":
        """Describes a failed call. `tls` is what the call was made with."""
        details = error.details() or error.code().name
        if not could_not_connect(error):
            return cls(f"{target}: {details}", error.code())
        cause = details.rpartition(_CAUSE_FOLLOWS)[2]
        if explanation := _explain_tls_failure(cause, tls):
            cause = f"{explanation} ({cause})"
        return cls(f"cannot connect to {target}: {cause}", error.code())


def could_not_connect(error: grpc.RpcError) -> bool:
    """Whether a call failed for want of a connection, rather than on one."""
    details = error.details() or ""
    return error.code() == grpc.StatusCode.UNAVAILABLE and bool(_NO_CONNECTION.search(details))


def _explain_tls_failure(cause: str, tls: "Tls | None") -> str:
    """Empty unless the cause looks like TLS."""
    for sign, explanation in _TLS_FAILURES:
        if sign in cause:
            return explanation
    if not _CLOSED_BY_SERVER.search(cause):
        return ""
    closed = "the server closed the connection"
    if tls is None:
        return f"{closed}; it may require TLS"
    if tls.cert is None:
        return f"{closed}; it may require a TLS client certificate"
    return f"{closed}; our TLS client certificate may have expired, or not be one that it trusts"
