"""Keeps what protocols derive from answers: once for each key, and once for all siblings."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from resolver.core.answer import Answer, Miss, Outcome
from resolver.core.events import CoverageChanged, Event, Reset
from resolver.core.key_cache import KeyCache
from resolver.core.lookup import oldest_remembered
from resolver.core.resolver import Resolver
from resolver.core.time.window import MAX_CLOCK_SKEW, When
from resolver.core.walk import Lineage

V = TypeVar("V")

MAX_OTHER_SPELLINGS = 30_000
"""Of misses, keys with ports, and keys that are not in their indexed spelling."""
MAX_INTERVALS = 60_000

_since = itemgetter(0)


class SiblingCache(Generic[V]):
    """Keeps one value for each lineage, for as long as the store or any answer has that lineage."""

    def __init__(self, derive: Callable[[Lineage], V]) -> None:
        self._derive = derive
        self._values: WeakKeyDictionary[Lineage, V] = WeakKeyDictionary()

    def __getitem__(self, lineage: Lineage) -> V:
        if lineage.personal:
            return self._derive(lineage)
        if (value := self._values.get(lineage)) is None:
            value = self._values[lineage] = self._derive(lineage)
        return value


class Intervals(KeyCache[str, list[tuple[float, float, bool, V]]]):
    """For each key, in order: since, until, whether the answer is a miss, and the value."""

    def find(self, raw: str, at: float) -> tuple[float, float, bool, V] | None:
        if intervals := self.get(raw):
            position = bisect_right(intervals, at, key=_since) if len(intervals) > 1 else 1
            interval = intervals[position - 1]
            if interval[0] <= at < interval[1]:
                return interval
        return None

    def drop_distant(self, raw: str, at: float, seconds: float) -> None:
        """Makes room for a key's interval by forgetting those that are far from its time."""
        if intervals := self.get(raw):
            intervals[:] = [e for e in intervals if at - seconds < e[1] and e[0] < at + seconds]

    def insert(self, raw: str, interval: tuple[float, float, bool, V], keys: Sequence[str]) -> None:
        since, until = interval[:2]
        others = [each for each in self.get(raw, ()) if each[1] <= since or until <= each[0]]
        intervals = sorted([*others, interval], key=_since)
        self.keep(raw, intervals, keys, len(intervals))


class AnswerCache(KeyCache[str, V]):
    """`cache[key]` is always `derive(resolver.resolve(key))`, at the price of a dict lookup.

    `cache.at(key, ...)` is the same for a given time, and derives one value for each interval in
    which the answer holds. Both raise `NotReadyError` before the first sync. With `cluster`, only
    that one is searched.
    """

    def __init__(
        self, resolver: Resolver, derive: Callable[[Answer], V], cluster: str = ""
    ) -> None:
        super().__init__(MAX_OTHER_SPELLINGS)
        self._resolver = resolver
        self._derive = derive
        self._cluster = cluster
        self._retention = resolver.retention
        self._intervals: Intervals[V] = Intervals(MAX_INTERVALS)
        resolver.subscribe(self._follow)

    def __missing__(self, raw: str) -> V:
        answer = self._resolver.resolve(raw, None, self._cluster)
        value = self._derive(answer)
        if self._resolver.has_key(raw):
            self[raw] = value
        elif answer.outcome is not Outcome.INVALID:
            self.keep(raw, value, self._resolver.parse(raw).dependencies)
        return value

    def get_at(self, raw: str, at: float, now: float) -> V | None:
        """The value for that time, if it is in the cache."""
        if (interval := self._intervals.find(raw, at)) is None or at > now + MAX_CLOCK_SKEW:
            return None
        # A miss changes its reason as it ages, and no event says so.
        aged = interval[2] and at < oldest_remembered(self._retention, now)
        return None if aged else interval[3]

    def at(self, raw: str, at: float, now: float) -> V:
        if (value := self.get_at(raw, at, now)) is not None:
            return value
        answer = self._resolver.resolve(raw, When(at, now), self._cluster)
        value = self._derive(answer)
        if answer.since <= at < answer.until and answer.miss is not Miss.BEFORE_RETENTION:
            interval = (answer.since, answer.until, bool(answer.miss), value)
            self._intervals.insert(raw, interval, self._resolver.parse(raw).dependencies)
        return value

    def _follow(self, event: Event) -> None:
        if event.keys:
            self.drop(event.keys)
            if self._intervals:
                self._intervals.drop(event.keys)
        elif isinstance(event, CoverageChanged):
            self._intervals.clear()
        elif isinstance(event, Reset):
            self.clear()
            self._intervals.clear()
            self._retention = self._resolver.retention
