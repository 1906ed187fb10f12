"""Bounds the memory of senders' connections between their exports."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from resolver.protocols.stats import Stats
from resolver.server.limits import closed_connections

K = TypeVar("K", bound=Hashable)

MAX_IDLE_BYTES = 64 * 1024 * 1024

_DELAY = 0.1
_CLOSES_PER_STEP = 500


class IdleConnections(Generic[K]):
    """Closes the connections of a listener that have been idle longest, once they hold too much.

    It never closes one that has an open export. A sender connects again for its next export, so
    any number of senders can take turns.
    """

    def __init__(self, close: Callable[[list[K]], int], stats: Stats) -> None:
        """`close` returns how many of the connections were still open."""
        self._close = close
        self._closed = closed_connections(stats)
        self._open_exports: dict[K, int] = {}
        self._idle: OrderedDict[K, int] = OrderedDict()
        """The bytes that each is taken to hold, with the one that has been idle longest first."""
        self._total = 0
        self._timer: asyncio.TimerHandle | None = None

    def begin_export(self, connection: K) -> None:
        self.forget(connection)
        self._open_exports[connection] = self._open_exports.get(connection, 0) + 1

    def end_export(self, connection: K, held_bytes: int) -> None:
        if others := self._open_exports.pop(connection) - 1:
            self._open_exports[connection] = others
        else:
            self.add(connection, held_bytes)

    def add(self, connection: K, held_bytes: int) -> None:
        self._idle[connection] = held_bytes
        self._total += held_bytes
        self._schedule()

    def forget(self, connection: K) -> None:
        self._total -= self._idle.pop(connection, 0)

    def _schedule(self) -> None:
        # The delay lets the last replies leave, and has one step close many connections.
        if self._total > MAX_IDLE_BYTES and self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_DELAY, self._close_oldest)

    def _close_oldest(self) -> None:
        self._timer = None
        oldest: list[K] = []
        while self._total > MAX_IDLE_BYTES and len(oldest) < _CLOSES_PER_STEP:
            connection, held_bytes = self._idle.popitem(last=False)
            self._total -= held_bytes
            oldest.append(connection)
        self._closed["idle_senders"] += self._close(oldest)
        self._schedule()
