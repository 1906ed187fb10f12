"""Lets long jobs share the event loop with lookups.

grpcio needs several rounds of the loop to take in one call. A job that only yielded between its
steps would put a step into each round, and calls would queue for as long as it ran.
"""

import asyncio
from math import inf
from time import perf_counter

_PAUSE = 0.001
_BUSY_FOR = 0.02


class _Demand:
    """One for the process, as the event loop is."""

    last_call = -inf
    """On `perf_counter`'s clock. The transport sets it."""
    last_pause = -inf
    next_turn = -inf


demand = _Demand()


async def give_way() -> None:
    """Call it after each millisecond or so of work. While calls come, they get half the time."""
    now = perf_counter()
    if now - demand.last_call < _BUSY_FOR and now - demand.last_pause > _PAUSE / 2:
        # Jobs resume one after another, or each would work through the others' pauses.
        demand.next_turn = max(now + _PAUSE, demand.next_turn + 2 * _PAUSE)
        await asyncio.sleep(demand.next_turn - now)
        demand.last_pause = perf_counter()
    else:
        await asyncio.sleep(0)


class Turns:
    """However many jobs wait here, they give way as one."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    async def take(self) -> None:
        async with self._lock:
            await give_way()
