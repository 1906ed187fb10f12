"""The stretches of time for which we saw every pod event as it happened."""

from collections import deque
from math import inf


class Coverage:
    def __init__(self) -> None:
        self.blind_since: float | None = -inf
        """Start of the gap that is still open. Everything before the first list is one."""
        self._gaps: deque[tuple[float, float]] = deque()
        self._forgotten_until = -inf

    def lose(self, since: float) -> None:
        self.blind_since = since if self.blind_since is None else min(since, self.blind_since)

    def regain(self, now: float) -> None:
        if self.blind_since is not None:
            self._gaps.append((self.blind_since, now))
            self.blind_since = None

    def forget(self, until: float) -> None:
        """History up to this time has been dropped."""
        self._forgotten_until = max(self._forgotten_until, until)
        while self._gaps and self._gaps[0][1] <= until:
            self._gaps.popleft()

    def is_unheard(self, time: float) -> bool:
        """Whether even the pods that we think are running may have been gone by then."""
        return self.blind_since is not None and time > self.blind_since

    def covers(self, first: float, last: float) -> bool:
        if first <= self._forgotten_until or self.is_unheard(last):
            return False
        return not any(start < last and first < end for start, end in self._gaps)
