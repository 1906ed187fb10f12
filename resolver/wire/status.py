"""How a call ends: gRPC's status codes, and the reasons that this server adds to them."""

from enum import IntEnum, StrEnum

REASON_KEY = "resolver-reason"
"""The key in a failed call's trailing metadata whose value is a `Reason`."""


class Code(IntEnum):
    """The status codes of gRPC, with the numbers that they have on the wire."""

    OK = 0
    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16


class Reason(StrEnum):
    """Tells apart refusals that share a code. These values are stable, unlike a status's text."""

    REPLY_TOO_LARGE = "reply-too-large"
    """The same request would fail again on any replica. A smaller one may succeed."""
    OVERLOADED = "overloaded"
    """This replica is at one of its limits. The request may succeed later, or on another."""
    NOT_READY = "not-ready"
    """This replica has not finished its first sync."""
    HISTORY_UNAVAILABLE = "history-unavailable"
    """The time needs the history database, which is failing. Present lookups still succeed."""
