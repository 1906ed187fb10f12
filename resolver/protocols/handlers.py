"""What an adapter gives a transport: functions from request bytes to response bytes."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from enum import IntEnum
from typing import NamedTuple

MAX_MESSAGE_BYTES = 4 * 1024 * 1024
"""What a gRPC peer accepts unless told otherwise."""

Reply = bytes | Awaitable[bytes]
"""A handler returns plain bytes whenever it need not wait, which spares a coroutine."""


class Code(IntEnum):
    """gRPC status codes."""

    INVALID_ARGUMENT = 3
    RESOURCE_EXHAUSTED = 8
    ABORTED = 10
    UNAVAILABLE = 14


class RefusalError(Exception):
    """Ends a call with a status. `NotReadyError` ends it with UNAVAILABLE."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code


class Unary(NamedTuple):
    path: str
    handle: Callable[[bytes], Reply]


class Exchange(NamedTuple):
    """A two-way stream on which each request gets its reply, or none, before the next is read."""

    path: str
    handle: Callable[[bytes], Reply | None]


class Subscription(NamedTuple):
    """One request, and a stream of replies. The iterator is closed when the caller leaves."""

    path: str
    handle: Callable[[bytes], AsyncGenerator[bytes, None]]


Method = Unary | Exchange | Subscription
