"""What an adapter gives the dispatcher: functions from request bytes to response bytes."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import NamedTuple

from resolver.wire.status import Code, Reason

MAX_MESSAGE_BYTES = 4 * 1024 * 1024
"""What a gRPC peer accepts unless told otherwise."""

Reply = bytes | Awaitable[bytes]
"""A handler returns plain bytes whenever it need not wait, which spares a coroutine."""

StreamHandler = Callable[[bytes], Reply | None]
"""Answers the requests of one stream, in order. None means that a request gets no reply."""


class RefusalError(Exception):
    """Ends a call with a status. The message is for people, and the reason is for programs."""

    def __init__(self, code: Code, message: str, reason: Reason | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.reason = reason


class Unary(NamedTuple):
    """A method with one request and one reply."""

    path: str
    handle: Callable[[bytes], Reply]


class Exchange(NamedTuple):
    """A two-way stream on which each request gets its reply, or none, before the next is read."""

    path: str
    open: Callable[[], StreamHandler]
    """Called once for each stream, so the handler that it returns can keep that stream's state."""


class Subscription(NamedTuple):
    """One request, and a stream of replies. The iterator is closed when the caller leaves."""

    path: str
    handle: Callable[[bytes], AsyncGenerator[bytes, None]]


Method = Unary | Exchange | Subscription
