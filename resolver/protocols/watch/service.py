"""resolver.v1's Watch: a snapshot, an end marker, then changes."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Iterator
from functools import cache, partial
from time import monotonic

from resolver.protocols.backend import Backend
from resolver.protocols.handlers import Method, RefusalError, Subscription
from resolver.protocols.requests import (
    SERVICE_PATH,
    parse_request,
    require_cluster,
    require_fit,
)
from resolver.protocols.watch.change_log import ChangeLog, Cursor
from resolver.protocols.watch.entries import Change, Entries
from resolver.protocols.watch.snapshot import Filter
from resolver.runtime.pacing import JobGroup
from resolver.v1 import resolver_pb2 as pb
from resolver.wire.status import Code

HEARTBEAT = 5.0
MAX_SUBSCRIBERS = 1000
# A subscriber that stops reading keeps one message in our memory.
_MESSAGE_BYTES = 128 * 1024
_MAX_NAME_LENGTH = 253


def methods(backend: Backend) -> list[Method]:
    return [Subscription(f"{SERVICE_PATH}Watch", Watch(backend).subscribe)]


class Watch:
    """Serves subscribers, of whom a slow one delays no other and holds little memory."""

    def __init__(self, backend: Backend) -> None:
        self._resolver, stats = backend.resolver, backend.stats
        self._jobs = JobGroup(backend.pacer)
        self._logs: dict[tuple[str, bool], ChangeLog] = {}
        self._entries = cache(partial(Entries, backend))
        self._subscribers = 0
        stats.gauge("watch_subscribers", "Open Watch streams.", lambda: self._subscribers)
        self._ends = stats.counter(
            "watch_ends", "Watch streams that have ended.", "cause", ("left", "cut_off")
        )

    async def subscribe(self, raw: bytes) -> AsyncGenerator[bytes, None]:
        request = parse_request(pb.WatchRequest, raw)
        self._admit(request)
        wanted = Filter(request.node, request.namespace)
        with self._joined(request.cluster, request.brief) as (log, cursor):
            written = monotonic()
            async with contextlib.aclosing(self._steps(log, cursor, wanted)) as steps:
                async for messages in steps:
                    if messages or monotonic() - written >= HEARTBEAT:
                        for message in messages or [b""]:
                            cursor.require_whole()
                            yield message
                        written = monotonic()
                    elif cursor.snapshot is None and cursor.position == log.log_end:
                        await _pause(cursor, written + HEARTBEAT - monotonic())

    def _admit(self, request: pb.WatchRequest) -> None:
        if max(len(request.node), len(request.namespace)) > _MAX_NAME_LENGTH:
            problem = f"a node or namespace has at most {_MAX_NAME_LENGTH} characters"
            raise RefusalError(Code.INVALID_ARGUMENT, problem)
        require_cluster(self._resolver, request.cluster)
        if self._subscribers >= MAX_SUBSCRIBERS:
            problem = f"this replica has its limit of {MAX_SUBSCRIBERS} subscribers"
            raise RefusalError(Code.RESOURCE_EXHAUSTED, problem)

    @contextlib.contextmanager
    def _joined(self, cluster: str, brief: bool) -> Iterator[tuple[ChangeLog, Cursor]]:
        self._drop_ended_logs()
        if (log := self._logs.get((cluster, brief))) is None:
            log = ChangeLog(self._resolver, self._entries(cluster, brief), self._jobs)
            self._logs[cluster, brief] = log
        cursor = log.join()
        self._subscribers += 1
        try:
            yield log, cursor
        finally:
            self._subscribers -= 1
            self._ends["cut_off" if cursor.cut_off else "left"] += 1
            log.leave(cursor, "the subscriber left")
            self._drop_ended_logs()

    def _drop_ended_logs(self) -> None:
        for name in [name for name, log in self._logs.items() if log.ended]:
            del self._logs[name]

    async def _steps(
        self, log: ChangeLog, cursor: Cursor, wanted: Filter
    ) -> AsyncGenerator[list[bytes], None]:
        """Yields the messages of each step, of which there are often none."""
        start = 0
        while cursor.snapshot and (page := await cursor.snapshot.page(wanted, start)):
            start = page.end
            yield _pack(page.puts)
        page = None
        log.finish_snapshot(cursor)
        await log.catch_up()
        synced_at: int | None = log.log_end
        while True:
            await self._jobs.pause()
            messages = _messages(log.read(cursor), wanted)
            if synced_at is not None and cursor.position >= synced_at:
                messages.append(log.entries.end_marker())
                synced_at = None
            yield messages


async def _pause(cursor: Cursor, seconds: float) -> None:
    cursor.require_whole()
    cursor.wake.clear()
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await cursor.wake.wait()


def _messages(changes: list[Change], wanted: Filter) -> list[bytes]:
    pieces = []
    for change in changes:
        if wanted.passes(change.scopes):
            pieces.append(change.put)
        elif wanted.passes(change.former):
            pieces.append(change.removal())
    return _pack(pieces)


def _pack(pieces: list[bytes]) -> list[bytes]:
    size = sum(map(len, pieces))
    if size > _MESSAGE_BYTES and (half := len(pieces) // 2):
        return _pack(pieces[:half]) + _pack(pieces[half:])
    require_fit(size, "one entry is that large; ask for brief answers")
    return [b"".join(pieces)] if size else []
