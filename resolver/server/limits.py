"""Bounds the open calls and their unread replies, and makes stalled callers give way to others."""

from collections.abc import Callable
from math import inf
from time import perf_counter

from resolver.protocols.handlers import RefusalError
from resolver.protocols.stats import Stats
from resolver.wire.status import Code, Reason

MAX_UNREAD_BYTES = 40 << 20
MAX_UNREAD_BYTES_PER_CONNECTION = MAX_UNREAD_BYTES // 2
MAX_ARRIVING_BYTES = 32 << 20
ARRIVING_FULL = "this replica holds too many bytes of requests that it has not handled yet"
HANDSHAKE_TIMEOUT = 20
KEEPALIVE_AFTER = 60
KEEPALIVE_TIMEOUT = 20
"""A connection that has been quiet is pinged, and has this many seconds to answer."""
STALLED_AFTER = 1.0
"""A connection that leaves a reply unread for this many seconds is closed if room is needed."""

# The limit on calls is bound enough for replies of this size, so they are never refused.
SMALL_REPLY = 4096
# Subscriptions have their own limits on their number, and keep their messages under this size.
_USUAL_PUSHED_REPLY = 256 << 10
_SEARCH_INTERVAL = 0.05
_MIN_CONNECTION_LIMIT = 8192


def max_connections(max_calls: int) -> int:
    return min(max(_MIN_CONNECTION_LIMIT, 2 * max_calls), 2**31 - 1)


def overloaded(problem: str) -> RefusalError:
    return RefusalError(Code.RESOURCE_EXHAUSTED, f"{problem}; retry later", Reason.OVERLOADED)


def closed_connections(stats: Stats) -> dict[str, int]:
    """Returns the counts, by cause, of the connections that were closed to keep within a limit."""
    causes = ("unread_replies", "admin_connections", "scrapes", "idle_senders")
    return stats.counter("connections_closed", "Connections closed for room.", "cause", causes)


class Connection:
    """One peer of a listener. `disconnect` must free all that the transport holds for it."""

    def __init__(self, disconnect: Callable[[], None]) -> None:
        self.disconnect = disconnect
        self.unread_bytes = 0


class Limits:
    """The room that all calls of one server share. It takes no time while there is room."""

    def __init__(self, max_calls: int, stats: Stats) -> None:
        self.max_calls = max_calls
        self.slots: set[Slot] = set()
        self.yielding: dict[Slot, None] = {}
        """The calls whose only request has not arrived yet, oldest first."""
        self.unread_bytes = 0
        self._next_search = -inf
        self.closed = closed_connections(stats)
        stats.gauge("open_calls", "Open calls and streams.", lambda: len(self.slots))
        stats.gauge("unread_reply_bytes", "Large replies not yet read.", lambda: self.unread_bytes)

    def admit(self, slot: "Slot", extra_slots: int, *, yields: bool) -> None:
        """Raises `RefusalError` if the server is full of calls that are in good order.

        With `yields`, the call gives its place to a newer one until its request has arrived.
        """
        if len(self.slots) >= self.max_calls + extra_slots:
            self._disconnect_stalled()
        if len(self.slots) >= self.max_calls + extra_slots:
            refusal = overloaded(f"this replica has its limit of {self.max_calls} open calls")
            if not self.yielding:
                raise refusal
            next(iter(self.yielding)).interrupt(refusal)
        self.slots.add(slot)
        if yields:
            self.yielding[slot] = None

    def require_room(self, size: int) -> None:
        """Raises `RefusalError` if a reply of this size cannot be held."""
        if self.unread_bytes + size > MAX_UNREAD_BYTES:
            self._disconnect_stalled()
        if self.unread_bytes + size > MAX_UNREAD_BYTES:
            raise overloaded("this replica holds too many replies that callers have not read")

    def _disconnect_stalled(self) -> None:
        """A status would queue behind the unread reply, so only closing frees the memory."""
        now = perf_counter()
        if now < self._next_search:
            return
        self._next_search = now + _SEARCH_INTERVAL
        long_ago = now - STALLED_AFTER
        stalled = {slot.connection for slot in self.slots if slot.unread_since < long_ago}
        for slot in [slot for slot in self.slots if slot.connection in stalled]:
            slot.close()
        for connection in stalled:
            self.closed["unread_replies"] += 1
            connection.disconnect()


class Slot:
    """What one open call takes from the `Limits`. Closing it gives all of that back."""

    __slots__ = ("_held_bytes", "_limits", "connection", "is_open", "receiving", "unread_since")

    def __init__(self, limits: Limits, connection: Connection) -> None:
        self._limits = limits
        self._held_bytes = 0
        self.connection = connection
        self.is_open = True
        self.receiving = True
        """Whether the call is waiting for a request, or for the rest of one."""
        self.unread_since = inf

    def interrupt(self, refusal: RefusalError) -> None:
        """Closes a call that is `receiving`, and has the transport send the refusal."""
        raise NotImplementedError

    def begin_request(self) -> None:
        """Raises `RefusalError`, before any work is done, if the caller is far behind."""
        self.receiving = False
        if not self.is_open:
            raise overloaded("the call had to give way to others")
        self._limits.yielding.pop(self, None)
        if self.connection.unread_bytes >= MAX_UNREAD_BYTES_PER_CONNECTION:
            raise overloaded("this connection has too many replies that it has not read")

    def hold_reply(self, size: int, now: float) -> None:
        """Counts a reply until it has left, or raises `RefusalError` if there is no room."""
        if size > SMALL_REPLY:
            self._limits.require_room(size)
            if not self.is_open:
                raise overloaded("this connection was closed for replies that it had not read")
            self._set_held_bytes(size)
        self.unread_since = now

    def hold_pushed_reply(self, size: int, now: float) -> None:
        """As `hold_reply`, for a subscription. A crowd of those must not be refused for it."""
        self.hold_reply(size if size > _USUAL_PUSHED_REPLY else 0, now)

    def release_reply(self) -> None:
        self.unread_since = inf
        if self._held_bytes:
            self._set_held_bytes(0)

    def await_request(self) -> None:
        """The transport calls this on an `Exchange` once a reply has left."""
        self.release_reply()
        self.receiving = True

    def close(self, _: object = None) -> None:
        """Can be called twice. It ignores its argument, so that it can be a task's callback."""
        self.is_open = False
        self._limits.slots.discard(self)
        if self.receiving:
            self._limits.yielding.pop(self, None)
        if self._held_bytes:
            self._set_held_bytes(0)

    def _set_held_bytes(self, size: int) -> None:
        change = size - self._held_bytes
        self._held_bytes = size
        self._limits.unread_bytes += change
        self.connection.unread_bytes += change
