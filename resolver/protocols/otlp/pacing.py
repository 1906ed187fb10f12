"""Shares the event loop between exports and everything else."""

import asyncio
from math import inf
from time import perf_counter

from resolver.runtime.pacing import Pacer

_STEP = 0.002
_SHORT_BYTES = 32 * 1024


class ExportPacer:
    """Makes all long exports together take no more of the event loop than one long job.

    Every export counts as a call, so other long jobs slow down for OTLP traffic. Long exports slow
    down for lookups and for short exports, but not for each other.
    """

    def __init__(self, pacer: Pacer) -> None:
        self._pacer = pacer
        self._lock = asyncio.Lock()
        self._burst = asyncio.Lock()
        self._step_started = self._last_long_call = -inf

    async def start(self, size: int) -> None:
        """An export awaits this before its first step, and after any other wait."""
        self._pacer.last_call = now = perf_counter()
        if size > _SHORT_BYTES:
            self._last_long_call = now
            # Otherwise the first steps of a burst of exports would run back to back.
            if self._lock.locked():
                await self._take_turn()
                return
        if self._pacer.is_due():
            await self.spread()
            now = perf_counter()
        self._step_started = now

    async def spread(self) -> None:
        """Once a round of the event loop has taken long enough, exports go on one in each round.

        They have a queue of their own, so that no lookup waits for the end of their burst.
        """
        if self._pacer.is_due():
            async with self._burst:
                await asyncio.sleep(0)

    async def pause(self) -> None:
        """Lets others run if the current step has taken long enough. It is cheap to await often."""
        if perf_counter() - self._step_started > _STEP:
            await self._take_turn()

    async def _take_turn(self) -> None:
        async with self._lock:
            if self._pacer.last_call == self._last_long_call:
                await asyncio.sleep(0)
            else:
                await self._pacer.pause()
        self._step_started = perf_counter()
