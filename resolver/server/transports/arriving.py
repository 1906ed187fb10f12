"""Bounds the memory that grpcio holds for requests that have only partly arrived.

grpcio buffers a message out of our sight until it is whole, and an idle stream looks the same as
one with 4 MiB buffered. The kernel knows how many bytes each connection has received, though.
What it has received and grpcio has not handed over is what grpcio holds.
"""

import asyncio
import resource
from collections import defaultdict
from functools import partial
from time import perf_counter, thread_time

from resolver.protocols.handlers import MAX_MESSAGE_BYTES
from resolver.runtime.pacing import JobGroup, Pacer
from resolver.server.limits import (
    ARRIVING_FULL,
    MAX_ARRIVING_BYTES,
    Connection,
    Limits,
    Slot,
    overloaded,
)
from resolver.server.transports.sockets import AcceptedSockets, peer_of

_LARGE_REQUEST = 256 << 10

CALL_OVERHEAD = 2048
MESSAGE_OVERHEAD = 128
"""These two are more than the headers and other frames that go with a call and a message."""

# This is more than the pings of an idle connection.
_OVERHEAD_PER_SECOND = 32
# This is twice the size of a full batch of the longest ASCII keys.
_HUGE_REQUEST = 2 << 20
_HUGE_REQUEST_INTERVAL = 0.04
_INTERVAL = 0.02
_ALERT_INTERVAL = 0.005
"""For while calls that may be large are beginning, as those can bring a megabyte a millisecond."""
_GROWTH_KIB = 4096
_MAX_SHARE_OF_TIME = 0.05
_PRUNE_INTERVAL = 10.0
_FULL_FOR = 0.25


class GrpcioConnection(Connection):
    """A connection, with an estimate of the bytes of its requests that grpcio holds."""

    def __init__(self, sockets: AcceptedSockets, peer_text: str) -> None:
        self.peer = peer_of(peer_text)
        super().__init__(partial(sockets.shut_down, self.peer))
        self.explained_bytes = 0
        """The requests and overheads since the last measurement."""
        self.last_size = 0
        self.sends_small_requests = False
        """Whether its last request was small. A new connection has yet to show that."""
        self.arriving_bytes = 0
        self.arriving_since = self._measured_at = perf_counter()
        self._received = 0

    def note_request(self, size: int) -> bool:
        """Records that grpcio has handed over a request, and returns whether it must queue."""
        self.explained_bytes += size + MESSAGE_OVERHEAD
        self.last_size = size
        self.sends_small_requests = size <= _LARGE_REQUEST
        return not self.sends_small_requests

    def measure(self, received: int, now: float, unfinished_reads: int) -> None:
        """Updates `arriving_bytes`, given the connection's total from the kernel."""
        # A smaller total belongs to a new connection from the same port.
        new = received - self._received if received >= self._received else received
        # Frames and TLS records add under 1% to a large message.
        explained = self.explained_bytes * 1.01 + (now - self._measured_at) * _OVERHEAD_PER_SECOND
        if not self.arriving_bytes:
            self.arriving_since = now
        unexplained = max(0, self.arriving_bytes + new - int(explained))
        self.arriving_bytes = min(unexplained, unfinished_reads * MAX_MESSAGE_BYTES)
        self._received, self._measured_at, self.explained_bytes = received, now, 0


class Connections(dict[str, GrpcioConnection]):
    """The connections of one listener, by grpcio's text for the peer. A new one adds itself."""

    def __init__(self, sockets: AcceptedSockets, limits: Limits, pacer: Pacer) -> None:
        self._sockets = sockets
        self._limits = limits
        self._turn = asyncio.Lock()
        self._large_requests = JobGroup(pacer)
        self._queued_bytes = 0
        self._full_until = 0.0
        self._alert_until = 0.0
        self.call_began = asyncio.Event()
        """The transport sets this for each call, so that an idle server need not check."""

    def __missing__(self, peer_text: str) -> GrpcioConnection:
        connection = self[peer_text] = GrpcioConnection(self._sockets, peer_text)
        return connection

    async def screen(self, connection: GrpcioConnection, slot: Slot) -> None:
        """Returns when a call that may be large may be read, or raises `RefusalError`.

        grpcio hands calls over in order, so other callers would wait for all that reading.
        """
        self._alert_until = perf_counter() + _FULL_FOR
        if connection.last_size > _HUGE_REQUEST:
            async with self._turn:
                if slot.is_open and connection.last_size > _HUGE_REQUEST:
                    await asyncio.sleep(_HUGE_REQUEST_INTERVAL)
        if perf_counter() < self._full_until and not connection.sends_small_requests:
            raise overloaded(ARRIVING_FULL)

    async def queue_large_request(self, size: int) -> None:
        """Returns when the request may be handled, or raises `RefusalError`.

        If all were handled in one round of the event loop, more would pile up before any check.
        """
        if self._queued_bytes + size > MAX_ARRIVING_BYTES:
            raise overloaded(ARRIVING_FULL)
        self._queued_bytes += size
        try:
            await self._large_requests.pause()
        finally:
            self._queued_bytes -= size

    async def watch(self) -> None:
        """Keeps the arriving requests within their limit, and forgets closed connections."""
        next_check = next_prune = 0.0
        peak_at_check = 0
        while True:
            if not self._limits.slots:
                self.call_began.clear()
                await self.call_began.wait()
            await asyncio.sleep(
                _ALERT_INTERVAL if perf_counter() < self._alert_until else _INTERVAL
            )
            now, peak = perf_counter(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            # A check of thousands of connections is slow, so it is rare until memory grows.
            if now < next_check and peak < peak_at_check + _GROWTH_KIB:
                continue
            began = thread_time()
            self._sockets.allow_search()
            self._check(now)
            next_check = now + (thread_time() - began) / _MAX_SHARE_OF_TIME
            peak_at_check = peak
            if now > next_prune:
                next_prune = now + _PRUNE_INTERVAL
                self._prune()
            self._sockets.allow_search()

    def _check(self, now: float) -> None:
        reads = self._reads_by_connection()
        for connection, slots in reads.items():
            if (received := self._sockets.bytes_received(connection.peer)) is not None:
                connection.measure(received, now, len(slots))
        total = sum(connection.arriving_bytes for connection in reads)
        if total <= MAX_ARRIVING_BYTES:
            return

        def cost(connection: GrpcioConnection) -> float:
            return connection.arriving_bytes * (now - connection.arriving_since + _INTERVAL)

        self._full_until = perf_counter() + _FULL_FOR
        refusal = overloaded(ARRIVING_FULL)
        for connection in sorted(reads, key=cost, reverse=True):
            if total <= MAX_ARRIVING_BYTES // 2:
                break
            total -= connection.arriving_bytes
            connection.arriving_bytes = 0
            connection.sends_small_requests = False
            for slot in reads[connection]:
                slot.interrupt(refusal)

    def _reads_by_connection(self) -> dict[GrpcioConnection, list[Slot]]:
        """Returns the calls that are waiting for a request."""
        reads = defaultdict(list)
        for slot in self._limits.slots:
            if slot.receiving and isinstance(slot.connection, GrpcioConnection):
                reads[slot.connection].append(slot)
        return reads

    def _prune(self) -> None:
        for text, connection in list(self.items()):
            if not self._sockets.is_open(connection.peer):
                del self[text]
