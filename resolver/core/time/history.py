"""The queue in which ended claims wait to expire."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from resolver.core.time.coverage import Coverage
from resolver.core.time.window import ROUNDING, Arrival

DEFAULT_RETENTION = 600.0
DEFAULT_MAX_HISTORY = 50_000


class HistoryLimits(NamedTuple):
    """How much of the past one cluster's store keeps."""

    retention: float = DEFAULT_RETENTION
    """In seconds."""
    records: int = DEFAULT_MAX_HISTORY


class History:
    """Drops each record once it is past either limit, and then tells the coverage.

    Ages are measured on the monotonic clock, so a step of the wall clock drops nothing early.
    """

    def __init__(self, limits: HistoryLimits, coverage: Coverage) -> None:
        self.limits = limits
        self.evictions = 0
        """Records that were dropped before the retention ended."""
        self._coverage = coverage
        self._records: deque[tuple[float, float, Callable[[], None]]] = deque()

    def __len__(self) -> int:
        return len(self._records)

    def add(self, arrival: Arrival, drop: Callable[[], None]) -> None:
        """Notes something that has ended. `drop` is called later to take it out of the store."""
        self._records.append((arrival.monotonic, arrival.window.by, drop))
        if not self.limits.retention:
            self._drop_oldest()
        elif len(self._records) > self.limits.records:
            self.evictions += 1
            self._drop_oldest()

    def expire(self, monotonic: float) -> Iterator[None]:
        """Drops the records that are past the retention, and yields after each."""
        horizon = monotonic - self.limits.retention
        while self._records and self._records[0][0] <= horizon:
            self._drop_oldest()
            yield

    def forget_future(self, now: float) -> None:
        """Drops every record if any ended after now, as the clock that dated them was ahead."""
        if any(ended > now + ROUNDING for _, ended, _ in self._records):
            while self._records:
                self._drop_oldest()
            self._coverage.restart(now)

    def _drop_oldest(self) -> None:
        _, ended, drop = self._records.popleft()
        self._coverage.forget(ended)
        drop()
