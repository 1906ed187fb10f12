"""Bounds the memory of gRPC messages that are still arriving.

grpcio tells neither the size nor the progress of a message until it is whole, and a read cannot be
suspended. So each read must be taken to hold a request of the largest size, and only a few can run
at once. Flow control holds the other calls back at their senders.
"""

import asyncio
from collections import deque
from time import monotonic

from resolver.protocols.otlp.status import incomplete, overloaded
from resolver.server.transports.grpcio import Context

ARRIVAL_TIMEOUT = 30.0
"""The seconds that a request may take to arrive, on either listener."""
MAX_WAITING = 128
UNREAD_BYTES_PER_CALL = 256 * 1024

_MAX_WAIT = 0.75
_SPARED_READS = 2
_TICK = 0.003


class Reader:
    """Reads a few messages at a time, and lets no call wait long behind slow or stalled ones.

    Once a call has waited for `_MAX_WAIT`, unfinished reads are ended to make room. The oldest
    ones are spared, so slow senders finish one after another.
    """

    def __init__(self, reads_at_once: int) -> None:
        self._free = max(reads_at_once, _SPARED_READS + 1)
        self._reading: dict[asyncio.Timeout, None] = {}
        """The deadline of each read that is running, oldest first."""
        self._waiting: deque[tuple[float, asyncio.Future[bool]]] = deque()
        """When each call came, and the future that says whether it got a turn."""
        self._evictor: asyncio.Task[None] | None = None

    async def read(self, context: Context) -> bytes | None:
        """The call's message, or None if it ended without one. Raises `ExportError`."""
        if self._free:
            self._free -= 1
        else:
            await self._wait_for_turn()
        deadline = asyncio.timeout(ARRIVAL_TIMEOUT)
        self._reading[deadline] = None
        try:
            async with deadline:
                message = await context.read()
        except TimeoutError:
            if deadline in self._reading:
                raise incomplete() from None
            raise overloaded("too many requests are arriving slowly") from None
        finally:
            self._reading.pop(deadline, None)
            self._pass_turn()
        return message if isinstance(message, bytes) else None

    async def _wait_for_turn(self) -> None:
        if len(self._waiting) == MAX_WAITING:
            # Refusing the newcomer instead would let stalled calls shut everyone out.
            _, oldest = self._waiting.popleft()
            if not oldest.done():
                oldest.set_result(False)
        turn: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting.append((monotonic(), turn))
        if self._evictor is None:
            self._evictor = asyncio.create_task(self._evict())
        try:
            if not await turn:
                raise overloaded("too many requests are arriving at once")
        except asyncio.CancelledError:
            if not turn.cancelled() and turn.result():
                self._pass_turn()
            raise

    def _pass_turn(self) -> None:
        while self._waiting:
            _, turn = self._waiting.popleft()
            if not turn.done():
                turn.set_result(True)
                return
        self._free += 1

    async def _evict(self) -> None:
        while self._waiting:
            if (early := self._waiting[0][0] + _MAX_WAIT - monotonic()) > 0:
                await asyncio.sleep(early + _TICK)
                continue
            unfinished = list(self._reading)
            # A message that has arrived takes a few rounds of the loop to read, however long those
            # rounds are, so one longer sleep would not do.
            for _ in range(3):
                await asyncio.sleep(_TICK)
            for deadline in list(self._reading)[_SPARED_READS:][: len(self._waiting)]:
                if deadline in unfinished and not deadline.expired():
                    del self._reading[deadline]
                    deadline.reschedule(0)
        self._evictor = None
