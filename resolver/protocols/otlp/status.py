"""Why an export failed, in terms that mean the same to a gRPC and to an HTTP sender."""

import re

from google.protobuf.message import DecodeError

from resolver.wire import otlp_pb2 as wire
from resolver.wire.status import Code

_RETRY_INFO = "type.googleapis.com/google.rpc.RetryInfo"
# The message travels twice in gRPC's trailers, once escaped, and those may hold 8 KiB.
_MAX_MESSAGE_BYTES = 1500
_MAX_RETRY_DELAY = 86_400
_SIZE_WORDS = re.compile("larger than max|too large|exceeds maximum size")


# In both directions, a failure that may be retried maps to one that may be retried.
_CODE_OF_HTTP = {
    400: Code.INVALID_ARGUMENT,
    401: Code.UNAUTHENTICATED,
    403: Code.PERMISSION_DENIED,
    404: Code.UNIMPLEMENTED,
    413: Code.RESOURCE_EXHAUSTED,
    429: Code.UNAVAILABLE,
    502: Code.UNAVAILABLE,
    503: Code.UNAVAILABLE,
    504: Code.DEADLINE_EXCEEDED,
}
_HTTP_OF_CODE: dict[int, int] = {code: status for status, code in _CODE_OF_HTTP.items()} | {
    Code.CANCELLED: 503,
    Code.ABORTED: 503,
    Code.OUT_OF_RANGE: 503,
    Code.DATA_LOSS: 503,
}
RETRYABLE_HTTP = (429, 502, 503, 504)


class ExportError(Exception):
    """A failed export, with a gRPC code and an HTTP status that agree on whether to retry."""

    outcome = ""
    """How a refusal of the proxy's own is counted. It is empty for an upstream's failure."""

    def __init__(
        self, code: int, http_status: int, message: str, retry_delay: float | None = None
    ) -> None:
        super().__init__(message.encode()[:_MAX_MESSAGE_BYTES].decode(errors="ignore"))
        self.code = code
        self.http_status = http_status
        # gRPC has one code for size and for quotas, and the Collector says 400 to a large body.
        self.is_about_size = http_status in (400, 413) and bool(_SIZE_WORDS.search(message))
        if retry_delay is not None:
            retry_delay = min(max(retry_delay, 0), _MAX_RETRY_DELAY)
        self.retry_delay = retry_delay

    @classmethod
    def of_grpc(cls, code: int, message: str, retry_delay: float | None = None) -> "ExportError":
        throttled = code == Code.RESOURCE_EXHAUSTED and retry_delay is not None
        return cls(code, 429 if throttled else _HTTP_OF_CODE.get(code, 500), message, retry_delay)

    @classmethod
    def of_http(cls, status: int, message: str, retry_delay: float | None = None) -> "ExportError":
        code = _CODE_OF_HTTP.get(status, Code.UNKNOWN)
        if status == 429 and retry_delay is not None:
            code = Code.RESOURCE_EXHAUSTED
        error = cls(code, status, message, retry_delay if status in RETRYABLE_HTTP else None)
        error.is_about_size |= status == 413
        return error

    def retry_info(self) -> bytes:
        info = wire.RetryInfo()
        info.retry_delay.FromNanoseconds(round((self.retry_delay or 0) * 1e9))
        return info.SerializeToString()

    def status(self) -> bytes:
        """Returns the error as an encoded google.rpc.Status."""
        status = wire.Status(code=self.code, message=str(self).encode())
        if self.retry_delay is not None:
            status.details.add(type_url=_RETRY_INFO, value=self.retry_info())
        return status.SerializeToString()


def refusal(outcome: str, http_status: int, message: str) -> ExportError:
    error = ExportError.of_http(http_status, message)
    error.outcome = outcome
    return error


def malformed(problem: str, http_status: int = 400) -> ExportError:
    return refusal("malformed", http_status, problem)


def too_large(problem: str) -> ExportError:
    return refusal("too_large", 413, f"{problem}; send smaller batches")


def overloaded(problem: str) -> ExportError:
    return refusal("overloaded", 503, f"{problem}; try again")


def too_slow() -> ExportError:
    return overloaded("too many requests are arriving slowly")


def incomplete() -> ExportError:
    return refusal("incomplete", 503, "the request did not arrive whole in time")


def retry_delay_in(status: bytes, retry_info: bytes | None) -> float | None:
    """Returns the delay that a google.rpc.Status asks for, or else that of a bare RetryInfo."""
    try:
        for detail in wire.Status.FromString(status).details:
            if detail.type_url == _RETRY_INFO:
                retry_info = detail.value
        if retry_info is None:
            return None
        delay = wire.RetryInfo.FromString(retry_info).retry_delay
    except DecodeError:
        return None
    return delay.seconds + delay.nanos / 1e9
