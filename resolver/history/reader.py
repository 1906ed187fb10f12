"""Reads the records that lookups about the past need."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterable
from functools import partial
from math import inf
from typing import NamedTuple, TypeVar

from cachetools import LRUCache

from resolver.core.keys import SHORT_ID, InvalidKeyError, parse_key
from resolver.core.lookup import remembered_around
from resolver.core.resolver import Resolver
from resolver.core.time.claims import NODE_BASES
from resolver.core.time.window import MAX_CLOCK_SKEW, When
from resolver.core.walk import Lineage
from resolver.history import format as stored
from resolver.history.connection import HistoryError, UnusableError
from resolver.history.conversion import load_kept, load_lineage
from resolver.history.database import Database
from resolver.history.format import RECORD_BITS, index_key, seconds_down, seconds_up
from resolver.history.location import Location
from resolver.history.past import Found, held
from resolver.history.recollection import Recollection
from resolver.history.runs import Timeline, by_cluster
from resolver.history.worker import Worker
from resolver.history.writer import HistoryWriter
from resolver.runtime.clock import Clock
from resolver.runtime.pacing import Pacer

T = TypeVar("T")

TIMEOUT = 5.0
"""For each step of a read, with the time that it waits for its turn."""
_REST_AFTER_FAILURE = 1.0
_LOG_AGAIN_AFTER = 60.0
_SLOW, _MAX_HELD = 0.25, 256
"""No more than this many reads wait behind one that has taken that many seconds."""
_RUNS_AGE = 0.25
_WRITER_LAG = 2.0
_MAX_LINEAGES = 5000

Span = tuple[str, float, float]
"""A key, and the first and last of the times that it is asked about."""

log = logging.getLogger(__name__)


class _Runs(NamedTuple):
    """The runs as they were at one moment. Records that are read later are at least as new."""

    by_id: dict[int, stored.Run]
    timelines: list[Timeline]
    expired_until: float


class HistoryReader:
    """Answers for the clusters that its writer records or, with none, for all in the database.

    Every method that waits raises `HistoryError` if the database fails.
    """

    def __init__(
        self,
        location: Location,
        resolver: Resolver,
        clock: Clock,
        pacer: Pacer,
        writer: HistoryWriter | None = None,
    ) -> None:
        self.stands_alone = writer is None
        self._location = location
        self._resolver, self._clock, self._pacer = resolver, clock, pacer
        self._writer = writer
        self._worker = Worker(Database(location, writable=False))
        self._runs = _Runs({}, [], 0)
        self._runs_read = -inf
        self._lineages: LRUCache[tuple[int, float], Lineage] = LRUCache(_MAX_LINEAGES)
        """By the record's ID, and by when its run began, as a run's ID can be drawn again."""
        self._problem, self._failed = "", -inf

    async def close(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._worker.close(), _REST_AFTER_FAILURE)

    def is_needed(self, at: float, now: float, cluster: str = "") -> bool:
        """Whether the stores in memory cannot speak for that time by themselves."""
        stores = self._resolver.synced(cluster)
        remembered = all(remembered_around(store, When(at, now)).covered for store in stores)
        return at <= now + MAX_CLOCK_SKEW and not remembered

    def remembered(self, now: float) -> tuple[float, float]:
        """The latest stretch for all of which the history is not needed. It may be empty."""
        stretches = [remembered_around(each, When(now, now)) for each in self._resolver.synced()]
        if not (stretches and all(each.covered for each in stretches)):
            return inf, inf
        return max(each.since for each in stretches), min(each.until for each in stretches)

    def _require_written(self, at: float) -> None:
        """Raises if that time waits for a writer that is behind, so that it is not yet a gap."""
        lag = self._writer.lag() if self._writer else 0
        if lag > _WRITER_LAG and at > self._clock.now() - lag - _WRITER_LAG:
            raise self._failure(None)

    async def present(self) -> float:
        """Now, or the last moment that has been recorded if a writer is keeping that up to date."""
        runs, now = (await self._current_runs()).by_id.values(), self._clock.now()
        return min([run.until - 0.01 for run in runs if run.until > now - _WRITER_LAG], default=now)

    async def cluster_names(self) -> list[str]:
        return sorted({each.name for each in (await self._current_runs()).timelines})

    async def addresses(self, after: str, limit: int) -> list[str]:
        """The next addresses that anything has claimed, in the order of their text."""
        return await self._ask(partial(Database.addresses, after=after, limit=limit))

    async def recall(self, spans: Iterable[Span]) -> Recollection:
        """Reads all that is needed to resolve each caller's key between its two times."""
        runs, wanted, with_ports = await self._current_runs(), set(), []
        for raw, since, until in spans:
            try:
                key = parse_key(raw, _is_never_known, self._resolver.rules.cluster_domains)
            except InvalidKeyError:
                # It may be a UID that does not look like one.
                wanted.add((raw.strip(), since, until))
                continue
            wanted.update([(text, since, until) for text in key.dependencies])
            if key.port:
                with_ports.append((key.text, since, until))
            if self._pacer.is_due():
                await self._pacer.next_round()
        found = Found({}, {})
        await self._read(wanted, runs, found)
        host_ports = {
            (stored.host_ports_key(each.claim.holder.name or address), since, until)
            for address, since, until in with_ports
            for each in found.claims.get(address, ())
            if each.claim.basis in NODE_BASES
        }
        await self._read(host_ports, runs, found)
        return Recollection(self._resolver, runs.timelines, found, self._require_written)

    async def _read(self, spans: set[Span], runs: _Runs, found: Found) -> None:
        if not spans:
            return
        wanted = [(index_key(key), seconds_down(a), seconds_up(b)) for key, a, b in spans]
        holdings = await self._ask(partial(Database.holdings, wanted=wanted))
        holdings = [each for each in holdings if each.id >> RECORD_BITS in runs.by_id]
        lineages = await self._lineages_of(holdings, runs)
        keys = {key for key, _, _ in spans}
        starts = {key[:SHORT_ID] for key in keys}
        for holding in sorted(holdings, key=lambda each: each.id):
            run, lineage = runs.by_id[holding.id >> RECORD_BITS], lineages.get(holding.lineage)
            if holding.pod and lineage is None:
                if min(holding.stopped, holding.until, run.until) < runs.expired_until:
                    continue
                raise self._failure(UnusableError("it is corrupt: a pod's owners are missing"))
            for key, claim, container in holding.keyed_claims():
                if key in keys or (container and key[:SHORT_ID] in starts):
                    each = held(holding, claim, container, run, lineage)
                    found.claims.setdefault(key, []).append(each)
                    if container:
                        found.container_ids.setdefault(key[:SHORT_ID], set()).add(key)
            if self._pacer.is_due():
                await self._pacer.next_round()

    async def _lineages_of(self, holdings: list[stored.Holding], runs: _Runs) -> dict[int, Lineage]:
        lineages, missing, kept = {}, [], {}
        for record in {each.lineage for each in holdings if each.pod}:
            if lineage := self._lineages.get((record, runs.by_id[record >> RECORD_BITS].began)):
                lineages[record] = lineage
            else:
                missing.append(record)
        for each in await self._ask(partial(Database.lineages, ids=missing)) if missing else ():
            run = runs.by_id[each.id >> RECORD_BITS]
            if run.id not in kept:
                kept[run.id] = load_kept(run)
            lineage = load_lineage(each, run.cluster, kept[run.id])
            lineages[each.id] = self._lineages[each.id, run.began] = lineage
            if self._pacer.is_due():
                await self._pacer.next_round()
        return lineages

    async def _current_runs(self) -> _Runs:
        asked = self._clock.monotonic()
        stores = {each.name for each in self._runs.timelines}
        stores_changed = not self.stands_alone and stores != self._resolver.stores.keys()
        if stores_changed or asked > self._runs_read + _RUNS_AGE:
            runs, expired_until = await self._ask(Database.runs)
            timelines = self._timelines(runs, expired_until)
            by_id = {run.id: run for each in timelines for run in each.runs.values()}
            self._runs, self._runs_read = _Runs(by_id, timelines, expired_until), asked
        return self._runs

    def _timelines(self, runs: list[stored.Run], expired_until: float) -> list[Timeline]:
        groups = by_cluster(runs)
        if self._writer is None:
            timelines = [Timeline(runs[0].cluster, runs, expired_until) for _, runs in groups]
            return timelines or [Timeline("", (), expired_until)]
        timelines = []
        for name, store in self._resolver.stores.items():
            own_run = self._writer.run_of(store)
            own = [
                run
                for anchors, runs in groups
                if (runs[0].cluster == name and any(map(store.exists, anchors)))
                or any(each.id == own_run for each in runs)
                for run in runs
            ]
            timelines.append(Timeline(name, own, expired_until, store.status))
        return timelines

    async def _ask(self, job: Callable[[Database], T]) -> T:
        # Calls that pile up behind a failing database would leave no room for present lookups.
        if self._clock.monotonic() < self._failed + _REST_AFTER_FAILURE:
            raise self._failure(None)
        if self._worker.busy_for() > (_SLOW if self._worker.waiting > _MAX_HELD else TIMEOUT):
            raise self._failure(None)
        if self._writer and self._writer.refusal:
            raise self._failure(None)
        try:
            async with asyncio.timeout(TIMEOUT):
                return await self._try_twice(job)
        except TimeoutError:
            raise self._failure(HistoryError(f"no reply within {TIMEOUT:g} s")) from None
        except HistoryError as error:
            raise self._failure(error) from None

    async def _try_twice(self, job: Callable[[Database], T]) -> T:
        """The connection may have ended while it was idle, or the tables may not be made yet."""
        try:
            return await self._worker.run(job)
        except HistoryError:
            if self._writer is None:
                raise
            await self._writer.tried.wait()
            return await self._worker.run(job)

    def _failure(self, error: HistoryError | None) -> HistoryError:
        """Callers of a server learn neither where the database is nor what it said."""
        if self._writer:
            self._writer.count_failure("read")
        if error is not None:
            has_passed = self._clock.monotonic() > self._failed + _LOG_AGAIN_AFTER
            if (has_passed or self._problem != str(error)) and self._writer:
                log.warning("cannot read the history in %s: %s", self._location, error)
                self._writer.suspect |= isinstance(error, UnusableError)
            self._problem, self._failed = str(error), self._clock.monotonic()
        if self.stands_alone:
            return HistoryError(f"cannot read the history in {self._location}: {self._problem}")
        return HistoryError("that time needs the history database, which cannot be read just now")


def _is_never_known(key: str) -> bool:
    return False
