"""Says which records need the history database, and keeps current ones from depending on it."""

import asyncio
from collections.abc import Awaitable, Callable
from math import inf
from typing import TYPE_CHECKING

from resolver.core.errors import NotReadyError
from resolver.protocols.otlp.times import TimeRange
from resolver.runtime.clock import Clock
from resolver.runtime.waiting import MAX_WAIT

if TYPE_CHECKING:
    from resolver.history.reader import HistoryReader

LATE_AFTER = MAX_WAIT
"""Records that arrive within this many seconds are current, whatever memory knows of their time."""
MIXED_TIMEOUT = 0.25
"""How long the late records of an export may take, where it has current ones too."""
_REST_AFTER_TIMEOUT = 10.0


class LateData:
    """Decides when an export reads the history. One with current records never fails for it."""

    def __init__(self, history: "HistoryReader", clock: Clock) -> None:
        self.history = history
        self._clock = clock
        self._resting_until = -inf

    def needs_history(self, made: TimeRange, arrival: float) -> bool:
        now = self._clock.now()
        return not is_current(made, arrival) and any(self.history.is_needed(t, now) for t in made)

    async def attempt(
        self,
        work: Callable[[], Awaitable[None]],
        *,
        has_current: bool,
        seconds: float = MIXED_TIMEOUT,
    ) -> None:
        """Runs work that reads the history, and that may be stopped at any of its pauses.

        It raises `NotReadyError` only for an export that has no current records.
        """
        if not has_current:
            await work()
        elif self._clock.monotonic() >= self._resting_until:
            try:
                async with asyncio.timeout(seconds):
                    await work()
            except TimeoutError:
                self._resting_until = self._clock.monotonic() + _REST_AFTER_TIMEOUT
            except NotReadyError:
                # The reader has logged and counted it.
                return


def is_current(made: TimeRange, arrival: float) -> bool:
    return made[1] >= arrival - LATE_AFTER
