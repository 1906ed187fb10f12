"""Answers the lookups that need the history database."""

from collections.abc import Callable, Sequence
from math import inf
from typing import TYPE_CHECKING, Generic, TypeVar

from resolver.core.answer import Answer, Miss, Outcome
from resolver.core.errors import NotReadyError
from resolver.core.events import Event, Reset
from resolver.core.lookup import oldest_remembered
from resolver.core.time.window import When
from resolver.protocols.backend import Backend
from resolver.runtime.caches import MAX_INTERVALS, Intervals

if TYPE_CHECKING:
    from resolver.history.reader import HistoryReader

V = TypeVar("V")

_NEARBY = 900.0
"""Each read also brings this many seconds on either side, as a log's next rows will need them."""
_KEEP_FOR = 60.0
_LONGEST_BATCH = 30.0
_SETTLED_AFTER = 60.0
"""A replica takes back what it has said of the last few seconds, if its watch proves stalled."""


class PastAnswers(Generic[V]):
    """Reads a whole batch's records at once, and keeps what it derives for up to a minute."""

    def __init__(
        self, backend: Backend, history: "HistoryReader", derive: Callable[[Answer], V]
    ) -> None:
        self._resolver, self._clock, self._pacer = backend.resolver, backend.clock, backend.pacer
        self._history = history
        self._derive = derive
        self._kept: Intervals[V] = Intervals(MAX_INTERVALS)
        self._emptied = -inf
        backend.resolver.subscribe(self._follow)

    def remembered(self, now: float) -> tuple[float, float]:
        """The times that need no history. Call it before the `get`s of each batch."""
        if self._clock.monotonic() > self._emptied + _KEEP_FOR:
            self._emptied = self._clock.monotonic()
            self._kept.clear()
        return self._history.remembered(now)

    def get(self, key: str, at: float) -> V | None:
        interval = self._kept.find(key, at)
        return interval[3] if interval else None

    async def fill(
        self,
        values: list[V | None],
        keys: Sequence[str],
        times: Sequence[float | None],
        cluster: str,
        owner_kind: str,
    ) -> None:
        """Sets each missing value whose time the stores in memory cannot speak for.

        Raises `NotReadyError` if the database fails, unless an object's own timestamps answer.
        """
        resolver, now = self._resolver, self._clock.now()
        resolver.require_ready(cluster)
        since, until = self.remembered(now)
        leaving = self._leaving_memory(now)
        needed = [
            (index, keys[index], at)
            for index, at in enumerate(times)
            if at
            and values[index] is None
            and (
                at < leaving
                or at < since < inf
                or (not since <= at < until and self._history.is_needed(at, now, cluster))
            )
        ]
        if not needed:
            return
        try:
            past = await self._history.recall([(k, t - _NEARBY, t + _NEARBY) for _, k, t in needed])
        except NotReadyError:
            for index, key, at in needed:
                answer = resolver.resolve(key, When(at, now), cluster)
                if answer.outcome is Outcome.UNKNOWN and self._history.is_needed(at, now, cluster):
                    raise
                values[index] = self._derive(resolver.with_owner(answer, owner_kind))
                if self._pacer.is_due():
                    await self._pacer.next_round()
            return
        plain = not (cluster or owner_kind)
        for index, key, at in needed:
            if self._pacer.is_due():
                await self._pacer.next_round()
            if plain and (value := self.get(key, at)) is not None:
                values[index] = value
                continue
            answer = past.resolve(key, When(at, now), cluster)
            values[index] = value = self._derive(resolver.with_owner(answer, owner_kind))
            first = max(answer.since, at - _NEARBY)
            end = min(answer.until, at + _NEARBY, now - _SETTLED_AFTER)
            # A replica that could not reach the database may yet fill a gap.
            final = answer.miss is not Miss.NOT_OBSERVED and not answer.unsearched
            if plain and final and first <= at < end:
                # A log moves on in time, and a full cache would turn its newer answers away.
                self._kept.drop_distant(key, at, _NEARBY)
                self._kept.insert(key, (first, end, bool(answer.miss), value), ())

    def _leaving_memory(self, now: float) -> float:
        """Earlier times could pass out of memory before their batch has been answered."""
        oldest = [oldest_remembered(each.retention, now) for each in self._resolver.synced()]
        latest = max(oldest, default=now)
        return latest + min((now - latest) / 2, _LONGEST_BATCH)

    def _follow(self, event: Event) -> None:
        if type(event) is Reset:
            self._kept.clear()
