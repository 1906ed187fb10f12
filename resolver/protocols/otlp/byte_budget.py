"""Limits the memory that open exports hold, without letting large or slow ones shut others out."""

from collections.abc import Callable
from time import monotonic

from resolver.protocols.otlp.status import overloaded

SLOW_AFTER = 1.0
"""A body that has been arriving for this many seconds may have to make room for others."""


class ByteBudget:
    """The bytes in flight. They stay within the limit, apart from those of one request.

    That one exception lets any request of a permitted size through, however small the limit is.
    """

    def __init__(self, limit: int) -> None:
        self.in_flight = 0
        self._limit = limit
        self._exempt: Reservation | None = None
        self.arriving: dict[Reservation, tuple[float, Callable[[], None]]] = {}
        """Bodies that are still arriving, oldest first: since when, and how to stop each."""

    def resize(self, reservation: "Reservation", size: int) -> None:
        """Raises `ExportError` if the reservation would grow and there is no room."""
        if size > reservation.size and reservation is not self._exempt:
            while not self._fits(reservation, size):
                if self._exempt is None:
                    self._exempt = reservation
                    break
                if not self._evict_for(reservation):
                    raise overloaded("too many bytes are in flight")
        self.in_flight += size - reservation.size
        reservation.size = size
        if reservation is self._exempt and not size:
            self._exempt = None

    def _fits(self, reservation: "Reservation", size: int) -> bool:
        others = self.in_flight - reservation.size - (self._exempt.size if self._exempt else 0)
        # Each request leaves some room, so a flood of large ones cannot shut smaller ones out.
        room = min(max(size, reservation.declared_size), self._limit // 8)
        return others + size + room <= self._limit

    def _evict_for(self, reservation: "Reservation") -> bool:
        """Stops a slow body. The oldest is spared, so slow senders finish one after another."""
        slow_since, bodies = monotonic() - SLOW_AFTER, iter(self.arriving.items())
        next(bodies, None)
        for victim, (since, stop) in bodies:
            if since > slow_since:
                break
            if victim is not reservation:
                del self.arriving[victim]
                self.resize(victim, 0)
                stop()
                return True
        return False


class Reservation:
    """One request's part of a budget. As a context manager, it gives everything back at the end."""

    __slots__ = ("_budget", "declared_size", "size")

    def __init__(self, budget: ByteBudget) -> None:
        self._budget = budget
        self.size = 0
        self.declared_size = 0
        """The size of a request that is still arriving, if its sender has said."""

    def __enter__(self) -> "Reservation":
        return self

    def __exit__(self, *_: object) -> None:
        self._budget.resize(self, 0)

    def resize(self, size: int) -> None:
        """Raises `ExportError` if the reservation would grow and there is no room."""
        self._budget.resize(self, size)
