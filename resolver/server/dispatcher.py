"""Stands between transports and handlers, so that every transport has the same limits and counts.

A transport makes a `Connection` for each peer, and a `Call` with `Dispatcher.open` for each
call. It passes requests to the call, says when each reply has left, and closes the call. It
sends any `RefusalError` to the caller as the call's status. No step needs a task, unless a
handler has to wait.
"""

import contextlib
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from time import perf_counter

from resolver.core.errors import NotReadyError
from resolver.history.connection import HistoryError
from resolver.protocols.backend import Backend
from resolver.protocols.handlers import (
    Exchange,
    Method,
    RefusalError,
    Reply,
    StreamHandler,
    Subscription,
    Unary,
)
from resolver.server.health import HEALTH_PATH
from resolver.server.latency import Latency
from resolver.server.limits import Connection, Limits, Slot, overloaded
from resolver.wire.status import Code, Reason

# Probes still get their answer from a server that is full.
_EXTRA_HEALTH_CHECKS = 64
# Each open audit keeps its findings for the whole cluster, and each open list its addresses.
_MAX_OPEN = {"Audit": 16, "List": 16}
# A subscription keeps its request in memory for as long as it is open.
_MAX_SUBSCRIPTION_REQUEST = 8192

Interrupt = Callable[[RefusalError], None]

log = logging.getLogger(__name__)


class Route:
    """A method, with the limits on its calls and the counts of them."""

    def __init__(self, method: Method) -> None:
        self.method = method
        name = method.path.rpartition("/")[2]
        is_health = method.path.startswith(HEALTH_PATH)
        self.name = f"Health.{name}" if is_health else name
        """The method's label in metrics."""
        self.extra_slots = _EXTRA_HEALTH_CHECKS if is_health and isinstance(method, Unary) else 0
        self.handle: StreamHandler | None = method.handle if isinstance(method, Unary) else None
        self.takes_one_request = not isinstance(method, Exchange)
        self.max_open = _MAX_OPEN.get(name)
        self.latency = Latency()
        self.refusals = 0


class Dispatcher:
    """Admits calls up to the server's limits, and counts every call that it refuses."""

    def __init__(self, methods: Iterable[Method], backend: Backend, max_calls: int) -> None:
        self.routes = {method.path: Route(method) for method in methods}
        self.limits = Limits(max_calls, backend.stats)
        self.pacer = backend.pacer

    def open(self, route: Route, connection: Connection, interrupt: Interrupt) -> "Call":
        """Admits a call whose headers have arrived, or raises `RefusalError`.

        `interrupt` is called if the call is refused while it waits for a request. The transport
        must then send that refusal, and drop what it has of the request.
        """
        call = Call(self, route, connection, interrupt)
        try:
            self.limits.admit(call, route.extra_slots, yields=route.takes_one_request)
        except RefusalError:
            route.refusals += 1
            raise
        return call


class Call(Slot):
    """One admitted call. Its methods raise nothing but a `RefusalError`, which has been counted."""

    __slots__ = ("_handle", "_interrupt", "_pacer", "_route")

    def __init__(
        self,
        dispatcher: Dispatcher,
        route: Route,
        connection: Connection,
        interrupt: Interrupt,
    ) -> None:
        Slot.__init__(self, dispatcher.limits, connection)
        self._pacer = dispatcher.pacer
        self._route = route
        self._interrupt = interrupt
        self._handle = route.handle

    def answer(self, request: bytes) -> Reply | None:
        """Handles a request of a `Unary` or an `Exchange`. Only the second may give None."""
        start = self._pacer.last_call = perf_counter()
        try:
            self.begin_request()
            reply = (self._handle or self._open_handler())(request)
            if isinstance(reply, bytes):
                return self._admit_reply(reply, start)
        except Exception as error:
            raise self._refused(error) from None
        if reply is None:
            self.await_request()
            return None
        return self._answer_later(reply, start)

    async def subscribe(self, request: bytes) -> AsyncGenerator[bytes, None]:
        """Yields a `Subscription`'s replies. Ask for the next only once the last has left."""
        route = self._route
        assert isinstance(route.method, Subscription)
        # Lookups wait behind a crowd of subscribers that is still being taken in.
        self._pacer.last_call = perf_counter()
        try:
            self.begin_request()
            if len(request) > _MAX_SUBSCRIPTION_REQUEST:
                problem = f"a request of {route.name} has at most {_MAX_SUBSCRIPTION_REQUEST} bytes"
                raise RefusalError(Code.INVALID_ARGUMENT, problem)
            if route.max_open and self._others_at_work() >= route.max_open:
                raise overloaded(f"{route.max_open} calls of {route.name} are open")
            async with contextlib.aclosing(route.method.handle(request)) as replies:
                async for reply in replies:
                    self.hold_pushed_reply(len(reply), perf_counter())
                    yield reply
                    self.release_reply()
        except Exception as error:
            raise self._refused(error) from None

    async def wait(self, turn: Awaitable[None]) -> None:
        """Awaits a limit of the transport's own, so that its refusal is counted too."""
        try:
            await turn
        except RefusalError as error:
            raise self._refused(error) from None

    def missing_request(self) -> RefusalError:
        """Returns the refusal of a call that ended before its request had arrived."""
        return self._refused(RefusalError(Code.INVALID_ARGUMENT, "the call has no request"))

    def refuse(self, error: Exception) -> RefusalError:
        """Returns the refusal for an error in the transport's own work on this call."""
        return self._refused(error)

    def interrupt(self, refusal: RefusalError) -> None:
        self._interrupt(self._refused(refusal))

    def _open_handler(self) -> StreamHandler:
        method = self._route.method
        assert isinstance(method, Exchange)
        self._handle = method.open()
        return self._handle

    async def _answer_later(self, reply: Awaitable[bytes], start: float) -> bytes:
        try:
            return self._admit_reply(await reply, start)
        except Exception as error:
            raise self._refused(error) from None

    def _admit_reply(self, reply: bytes, start: float) -> bytes:
        now = perf_counter()
        self.hold_reply(len(reply), now)
        self._route.latency.observe(now - start)
        return reply

    def _others_at_work(self) -> int:
        calls = [each for each in self._limits.slots if isinstance(each, Call)]
        return sum(each._route is self._route and not each.receiving for each in calls) - 1

    def _refused(self, error: Exception) -> RefusalError:
        """Closes the call, counts it once, and returns what the caller is told."""
        if self.is_open:
            self._route.refusals += 1
            self.close()
        if isinstance(error, RefusalError):
            return error
        if isinstance(error, HistoryError):
            return RefusalError(Code.UNAVAILABLE, str(error), Reason.HISTORY_UNAVAILABLE)
        if isinstance(error, NotReadyError):
            return RefusalError(Code.UNAVAILABLE, str(error), Reason.NOT_READY)
        log.error("%s failed on an internal error", self._route.name, exc_info=error)
        return RefusalError(Code.INTERNAL, "an internal error; the server's log has the details")
