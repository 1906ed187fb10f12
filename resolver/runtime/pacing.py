"""Lets long jobs share the event loop with calls.

grpcio needs several rounds of the loop to take in one call. A job that only yielded between its
steps would put a step into each round, and calls would queue for as long as it ran.
"""

import asyncio
from math import inf
from time import perf_counter

_PAUSE = 0.001
_BUSY_FOR = 0.02
_WORK_PER_ROUND = 0.002


class Pacer:
    """Gives calls half of the event loop's time while they keep coming, and long jobs the rest.

    All long jobs on one event loop share one pacer.
    """

    def __init__(self) -> None:
        self.last_call = -inf
        """When the latest call came, on `perf_counter`'s clock. Every listener sets it."""
        self._last_pause = -inf
        self._next_resume = -inf
        self._round_began: float | None = None
        self._queue = asyncio.Lock()

    def is_due(self) -> bool:
        """Whether all who ask have used up their time in this round of the event loop."""
        now = perf_counter()
        if self._round_began is None:
            self._round_began = now
            asyncio.get_running_loop().call_soon(self._end_round)
        return now - self._round_began > _WORK_PER_ROUND

    async def next_round(self) -> None:
        """For a call that has much to do, once `is_due`. Such calls go on one in each round."""
        async with self._queue:
            await asyncio.sleep(0)

    def _end_round(self) -> None:
        self._round_began = None

    async def pause(self) -> None:
        """Lets calls run. A long job awaits this after each millisecond or so of work."""
        now = perf_counter()
        if now - self.last_call < _BUSY_FOR and now - self._last_pause > _PAUSE / 2:
            # Jobs resume one after another, or each would work through the others' pauses.
            self._next_resume = max(now + _PAUSE, self._next_resume + 2 * _PAUSE)
            await asyncio.sleep(self._next_resume - now)
            self._last_pause = perf_counter()
        else:
            await asyncio.sleep(0)


class JobGroup:
    """Makes any number of jobs take no more of the event loop than one job would."""

    def __init__(self, pacer: Pacer) -> None:
        self._pacer = pacer
        self._lock = asyncio.Lock()

    async def pause(self) -> None:
        """Returns once the group's earlier jobs, and any calls, have had their turn."""
        async with self._lock:
            await self._pacer.pause()
