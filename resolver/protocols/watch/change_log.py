"""The recent changes, encoded once for all subscribers. Each holds only its place in them."""

import asyncio
from collections import deque

from resolver.core.events import Event, OwnerChanged, PodChanged, Reset
from resolver.core.resolver import Resolver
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
# A newcomer that shares a snapshot is also sent the changes since it began, up to this share.
_MAX_REPEATED_SHARE = 1 / 32


class Cursor:
    """How far one subscriber has got: in its snapshot, and then in the log."""

    def __init__(self, position: int, snapshot: Snapshot) -> None:
        self.position = position
        self.snapshot: Snapshot | None = snapshot
        self.wake = asyncio.Event()
        self.cut_off = ""

    def require_whole(self) -> None:
        if self.cut_off:
            raise RefusalError(Code.ABORTED, f"{self.cut_off}; start again with an empty map")


class ChangeLog:
    """Follows the resolver for as long as it has subscribers, in a bounded amount of memory."""

    def __init__(self, resolver: Resolver, entries: Entries, jobs: JobGroup) -> None:
        self.entries = entries
        self.cursors: set[Cursor] = set()
        self.ended = False
        self._jobs = jobs
        self._log: deque[list[Change]] = deque()
        self._log_start = 0
        self._log_bytes = 0
        self._noted: dict[str, tuple[Scope, ...]] = {}
        """Keys that may have changed, each with the scopes of the pods that changed."""
        self._noted_logged = asyncio.Event()
        self._work = asyncio.Event()
        self._newest: Snapshot | None = None
        """The snapshot that newcomers share, while it is being read and little has changed."""
        self._newest_position = 0
        self._logged_since_newest = 0, 0
        """How many changes, and their bytes."""
        self._registration = resolver.subscribe(self._note)
        self._task = asyncio.create_task(self._keep_log())

    @property
    def log_end(self) -> int:
        return self._log_start + len(self._log)

    def join(self) -> Cursor:
        """Shares the newest snapshot if few changes have been logged since it began.

        A subscriber whose snapshot is older than the log is cut off, so there are never many.
        """
        newest, (count, size) = self._newest, self._logged_since_newest
        if (
            newest is None
            or not any(cursor.snapshot is newest for cursor in self.cursors)
            or count > newest.size * _MAX_REPEATED_SHARE
            or size > MAX_LOG_BYTES * _MAX_REPEATED_SHARE
        ):
            if newest is not None:
                newest.stop_sharing()
            self._newest = newest = Snapshot(self.entries, self._jobs)
            self._newest_position, self._logged_since_newest = self.log_end, (0, 0)
        cursor = Cursor(self._newest_position, newest)
        self.cursors.add(cursor)
        return cursor

    def finish_snapshot(self, cursor: Cursor) -> None:
        """Frees the cursor's snapshot, unless others are reading it."""
        cursor.snapshot = None
        if not any(each.snapshot is self._newest for each in self.cursors):
            self._newest = None

    def leave(self, cursor: Cursor, reason: str) -> None:
        """Frees all that was kept for it, even while it is blocked in a write."""
        self.cursors.discard(cursor)
        cursor.cut_off = cursor.cut_off or reason
        self.finish_snapshot(cursor)
        cursor.wake.set()
        if not self.cursors:
            self.ended = True
            self._registration.cancel()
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

    def _note(self, event: Event) -> None:
        if isinstance(event, Reset):
            self._end("every answer may have changed")
        if self.ended or not (event.keys or isinstance(event, PodChanged)):
            return
        keys, noted = event.keys, self._noted
        scope: tuple[Scope, ...] = () if isinstance(event, OwnerChanged) else (EVERYWHERE,)
        if isinstance(event, PodChanged):
            # A pod that moves is announced at its old place without its keys.
            keys, scope = (*keys, *event.pod.keys), (scope_of(event.pod),)
        for key in keys:
            scopes = noted.get(key, ())
            noted[key] = scopes if scope and scope[0] in scopes else scopes + scope
        self._work.set()
        if len(noted) > MAX_NOTED_KEYS:
            self._end("too much changed at once")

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
            # After a bug here, heartbeats would go on and pass an old map off as current.
            self._end("the server stopped following changes")

    async def _encode_page(self, noted: dict[str, tuple[Scope, ...]]) -> list[Change]:
        changes: list[Change] = []
        while noted and len(changes) < PAGE:
            key, scopes = noted.popitem()
            if claimant := self.entries.sole_claimant(key):
                change = self.entries.of_pod(*claimant)
            else:
                change = await self.entries.of_key(key)
            former = {*scopes, *change.former}.union(*(noted.pop(each, ()) for each in change.keys))
            changes.append(change._replace(former=tuple(former)))
        return changes

    def _append(self, changes: list[Change]) -> None:
        self._log.append(changes)
        self._log_bytes += (size := weight(changes))
        count, total = self._logged_since_newest
        self._logged_since_newest = count + len(changes), total + size
        needed = min((cursor.position for cursor in self.cursors), default=self.log_end)
        while self._log_start < needed or (self._log_bytes > MAX_LOG_BYTES and len(self._log) > 1):
            self._log_bytes -= weight(self._log.popleft())
            self._log_start += 1
        for cursor in list(self.cursors):
            if cursor.position < self._log_start:
                self.leave(cursor, "the subscriber fell too far behind")
            cursor.wake.set()
