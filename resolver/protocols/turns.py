"""Lets long jobs share the event loop with lookups."""

import asyncio


class Turns:
    """However many jobs wait here, at most one goes on in each round of the event loop."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    async def take(self) -> None:
        """Call it before each millisecond or so of work."""
        async with self._lock:
            await asyncio.sleep(0)
