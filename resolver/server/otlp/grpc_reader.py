"""Bounds the memory of gRPC messages that are still arriving.

grpcio tells neither the size nor the progress of a message until it is whole, and a read cannot be
suspended. So each read must be taken to hold a request of the largest size, and only a few can run
at once. Flow control holds the other calls back at their senders.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic

from resolver.protocols.handlers import RefusalError
from resolver.protocols.otlp.status import ExportError, incomplete, overloaded, too_slow
from resolver.server.transports.grpcio import Context, interrupt
from resolver.wire.status import Code

ARRIVAL_TIMEOUT = 30.0
"""The seconds that a request may take to arrive, on either listener."""
MAX_WAITING = 128
UNREAD_BYTES_PER_CALL = 32 * 1024

_MIN_READS = 4
_SPARED_READS = 2
_MAX_WAIT = 0.5
_BACKLOG = 48
_LARGE_BYTES = 512 * 1024
_REST = 0.02
_TICK, _IDLE_TICK = 0.002, 0.05
# A message that has arrived takes a few rounds of the loop to read, however long those rounds are.
_MIN_TICKS = 3


@dataclass(slots=True, eq=False)
class _Read:
    context: Context
    started: float
    ticks: int = 0
    """How often the supervisor has found it unfinished while a call was overdue."""
    refusal: Callable[[], ExportError] | None = None


class Reader:
    """Reads a few messages at a time, and lets no call wait long behind slow or stalled ones.

    Once a call has waited for `_MAX_WAIT`, unfinished reads are ended to make room. The oldest
    ones are spared, so slow senders finish one after another.
    """

    def __init__(self, reads_at_once: int, count_refusal: Callable[[ExportError], None]) -> None:
        self._count_refusal = count_refusal
        self._turns = self._free = max(reads_at_once, _MIN_READS)
        self._reading: list[_Read] = []
        """The reads that are running, oldest first."""
        self._waiting: deque[tuple[float, asyncio.Future[bool]]] = deque()
        """When each call came, and the future that says whether it got a turn."""
        self._supervisor: asyncio.Task[None] | None = None

    async def read(self, context: Context) -> bytes | None:
        """The call's message, or None if it ended without one. Raises `ExportError`."""
        # One task watches all reads, as a timeout for each would slow small exports by a tenth.
        if self._supervisor is None:
            self._supervisor = asyncio.create_task(self._supervise())
        if self._free:
            self._free -= 1
        else:
            await self._wait_for_turn()
        message: object = None
        self._reading.append(read := _Read(context, monotonic()))
        try:
            message = await context.read()
        except BaseException:
            # The call has been interrupted, or its sender has left, so no one else will count it.
            self._count_refusal((read.refusal or incomplete)())
            raise
        finally:
            self._reading.remove(read)
            self._end_turn(len(message) if isinstance(message, bytes) else 0)
        if read.refusal:
            raise read.refusal()
        return message if isinstance(message, bytes) else None

    async def _wait_for_turn(self) -> None:
        if len(self._waiting) == MAX_WAITING:
            # Refusing the newcomer instead would let stalled calls shut everyone out.
            _, oldest = self._waiting.popleft()
            if not oldest.done():
                oldest.set_result(False)
        turn: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting.append((monotonic(), turn))
        try:
            if not await turn:
                raise overloaded("too many requests are arriving at once")
        except asyncio.CancelledError:
            self._count_refusal(incomplete())
            if not turn.cancelled() and turn.result():
                self._pass_turn()
            raise

    def _end_turn(self, size: int) -> None:
        if size > _LARGE_BYTES and len(self._waiting) > _BACKLOG:
            # More calls are queued inside gRPC, where no one can overtake them. A rest from large
            # messages lets the loop take those calls in, and refuse the ones that are too many.
            asyncio.get_running_loop().call_later(_REST, self._pass_turn)
        else:
            self._pass_turn()

    def _pass_turn(self) -> None:
        while self._waiting:
            _, turn = self._waiting.popleft()
            if not turn.done():
                turn.set_result(True)
                return
        self._free += 1

    async def _supervise(self) -> None:
        await asyncio.sleep(_IDLE_TICK)
        while self._free < self._turns:
            overdue = self._waiting and monotonic() - self._waiting[0][0] > _MAX_WAIT
            self._end_reads(len(self._waiting) if overdue else 0)
            await asyncio.sleep(_TICK if overdue else _IDLE_TICK)
        self._supervisor = None

    def _end_reads(self, turns_wanted: int) -> None:
        """Ends the reads that are past their deadline, and others whose turns are wanted."""
        for position, read in enumerate(self._reading):
            if read.refusal:
                continue
            if monotonic() - read.started > ARRIVAL_TIMEOUT:
                read.refusal = incomplete
            elif _SPARED_READS <= position < _SPARED_READS + turns_wanted:
                read.ticks += 1
                if read.ticks > _MIN_TICKS:
                    read.refusal = too_slow
            if read.refusal:
                error = read.refusal()
                interrupt(read.context, RefusalError(Code(error.code), str(error)))
