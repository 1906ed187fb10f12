"""The recent changes, encoded once for all subscribers. Each holds only its place in them."""

import asyncio
from collections import deque
from collections.abc import Sequence

from resolver.core.records import Pod
from resolver.core.store import keys_of
from resolver.core.time.claims import Entry
from resolver.protocols.handlers import RefusalError
from resolver.protocols.watch.entries import EVERYWHERE, Change, Entries, Scope, scope_of
from resolver.protocols.watch.snapshot import PAGE, Snapshot, weight
from resolver.runtime.pacing import JobGroup
from resolver.wire.status import Code

MAX_LOG_BYTES = 8 * 1024 * 1024
# Past this, a new snapshot is less work than the changes.
MAX_NOTED_KEYS = 50_000
# Under churn, changes gather for this long, so that each subscriber is written to less often.
_GATHER = 0.01


class Cursor:
    """One subscriber's place."""

    def __init__(self, position: int, snapshot: Snapshot) -> None:
        self.position = position
        self.snapshot: Snapshot | None = snapshot
        self.wake = asyncio.Event()
        self.cut_off = ""

    def require_whole(self) -> None:
        if self.cut_off:
            raise RefusalError(Code.ABORTED, f"{self.cut_off}; start again with an empty map")


class Feed:
    """A `Listener` for as long as it has subscribers."""

    def __init__(self, entries: Entries, jobs: JobGroup) -> None:
        self.entries = entries
        self.cursors: set[Cursor] = set()
        self.ended = False
        self._jobs = jobs
        self._log: deque[list[Change]] = deque()
        self._log_start = 0
        self._log_bytes = 0
        self._noted: dict[str, tuple[Scope, ...]] = {}
        """Keys that may have changed, and on whose account."""
        self._noted_logged = asyncio.Event()
        self._work = asyncio.Event()
        self._task = asyncio.create_task(self._keep_log())

    @property
    def log_end(self) -> int:
        return self._log_start + len(self._log)

    def join(self) -> Cursor:
        """Shares a snapshot that is still being read, and the changes since it began.

        So there is one at most, however many subscribers are stuck in it.
        """
        reading = next((each for each in self.cursors if each.snapshot), None)
        if reading and reading.snapshot:
            cursor = Cursor(reading.position, reading.snapshot)
        else:
            cursor = Cursor(self.log_end, Snapshot(self.entries, self._jobs))
        self.cursors.add(cursor)
        return cursor

    def leave(self, cursor: Cursor, reason: str) -> None:
        """Frees all that was kept for it, even while it is blocked in a write."""
        self.cursors.discard(cursor)
        cursor.cut_off, cursor.snapshot = cursor.cut_off or reason, None
        cursor.wake.set()
        if not self.cursors:
            self.ended = True
            self._task.cancel()
            self._noted_logged.set()
            self._noted.clear()
            self._log.clear()

    def read(self, cursor: Cursor) -> list[Change]:
        """The changes after the cursor, about a page of them at most."""
        cursor.require_whole()
        changes: list[Change] = []
        while cursor.position < self.log_end and len(changes) < PAGE:
            changes += self._log[cursor.position - self._log_start]
            cursor.position += 1
        return changes

    async def catch_up(self) -> None:
        """Returns once every change so far is in the log."""
        if not self.ended:
            self._work.set()
            await self._noted_logged.wait()

    def changed(self, keys: Sequence[str], pod: Pod | None) -> None:
        if self.ended:
            return
        scope, noted = scope_of(pod) if pod else EVERYWHERE, self._noted
        # A pod that moves is announced at its old place without its keys.
        for key in (*keys, *keys_of(pod)) if pod else keys:
            if scope not in (scopes := noted.get(key, ())):
                noted[key] = (*scopes, scope)
        self._work.set()
        if len(noted) > MAX_NOTED_KEYS:
            self._end("too much changed at once")

    def reset(self) -> None:
        self._end("every answer may have changed")

    def _end(self, reason: str) -> None:
        for cursor in list(self.cursors):
            self.leave(cursor, reason)

    async def _keep_log(self) -> None:
        try:
            while True:
                await self._work.wait()
                self._work.clear()
                noted, self._noted = self._noted, {}
                logged, self._noted_logged = self._noted_logged, asyncio.Event()
                try:
                    while noted:
                        await self._jobs.pause()
                        self._append(await self._encode_page(noted))
                finally:
                    logged.set()
                await asyncio.sleep(_GATHER)
        finally:
            # Heartbeats without changes would pass an old map off as current.
            self._end("the server stopped following changes")

    async def _encode_page(self, noted: dict[str, tuple[Scope, ...]]) -> list[Change]:
        changes: list[Change] = []
        while noted and len(changes) < PAGE:
            key, blamed = noted.popitem()
            if type(claimant := self.entries.claimant(key)) is Entry:
                change = self.entries.of_pod(claimant)
            else:
                change = await self.entries.of_key(key)
            former = {*blamed, *change.former}.union(*(noted.pop(each, ()) for each in change.keys))
            changes.append(change._replace(former=tuple(former)))
        return changes

    def _append(self, changes: list[Change]) -> None:
        self._log.append(changes)
        self._log_bytes += weight(changes)
        needed = min((cursor.position for cursor in self.cursors), default=self.log_end)
        while self._log_start < needed or (self._log_bytes > MAX_LOG_BYTES and len(self._log) > 1):
            self._log_bytes -= weight(self._log.popleft())
            self._log_start += 1
        for cursor in list(self.cursors):
            if cursor.position < self._log_start:
                self.leave(cursor, "the subscriber fell too far behind")
            cursor.wake.set()
