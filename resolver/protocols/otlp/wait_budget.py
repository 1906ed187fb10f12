"""Holds a batch for a pod that may be brand new, without letting hopeless keys slow every batch."""

import asyncio
from collections.abc import Callable, Collection
from time import monotonic

from cachetools import TTLCache

from resolver.protocols.backend import Backend
from resolver.protocols.otlp.matching import is_awaited

MAX_REMEMBERED = 20_000
REMEMBER_FOR = 600.0
MAX_KEYS_PER_BATCH = 2000
BURST = 10
"""How many waits in a row may come to nothing."""
SHARE = 0.05
"""After those, the share of the time that such waits may take."""

Lookup = tuple[str, str]
"""A cluster, or "" for any, and a key."""


class Patience:
    def __init__(
        self, backend: Backend, wait: float, clock: Callable[[], float] = monotonic
    ) -> None:
        self._resolver = backend.resolver
        self._waiters = backend.waiters
        self._wait = wait
        self._clock = clock
        self._deadlines: TTLCache[Lookup, float] = TTLCache(MAX_REMEMBERED, REMEMBER_FOR, clock)
        """Each key gets one wait, which all batches that come meanwhile share."""
        self._excused: TTLCache[Lookup, bool] = TTLCache(MAX_REMEMBERED, wait + 1, clock)
        self._allowance = BURST * wait
        """For how many more seconds batches may be held in vain."""
        self._allowance_at = self._charged_until = clock()

    def excuse(self, lookups: Collection[Lookup]) -> None:
        """These are of a resource whose pod was found, so their wait is not one for nothing."""
        self._excused.update(dict.fromkeys(lookups, True))

    def worth_waiting(self, lookups: Collection[Lookup]) -> dict[Lookup, float]:
        """The deadline of each key that has not yet had its chance."""
        if not self._wait:
            return {}
        now, deadlines = self._clock(), {}
        exhausted = self._refill() < self._wait
        for lookup in lookups:
            deadline = self._deadlines.get(lookup)
            # Senders can invent misses, but not pods.
            if deadline is None and (not exhausted or self._is_known(lookup)):
                deadline = self._deadlines[lookup] = now + self._wait
            if deadline is not None and deadline > now:
                deadlines[lookup] = deadline
                if len(deadlines) == MAX_KEYS_PER_BATCH:
                    break
        return deadlines

    async def hold(self, deadlines: dict[Lookup, float]) -> None:
        start, clusters = self._clock(), {cluster for cluster, _ in deadlines}
        seconds = max(deadlines.values()) - start
        try:
            await asyncio.gather(*[self._settle(deadlines, each, seconds) for each in clusters])
        finally:
            # Also when the sender gives up first, or its waits would cost it nothing.
            self._account(deadlines, start)

    async def _settle(self, lookups: Collection[Lookup], cluster: str, seconds: float) -> None:
        keys = [(key, None) for each, key in lookups if each == cluster]
        await self._waiters.settle(keys, seconds, cluster)

    def _account(self, lookups: Collection[Lookup], start: float) -> None:
        in_vain = False
        for cluster, key in lookups:
            answer = self._resolver.resolve(key, None, cluster)
            in_vain |= not self._is_known((cluster, key))
            if not is_awaited(key, answer):
                # The next pod with this name or address gets a wait of its own.
                self._deadlines.pop((cluster, key), None)
        if in_vain:
            # Batches that waited side by side pay once, or one busy sender would use it all up.
            since, self._charged_until = max(start, self._charged_until), self._clock()
            self._allowance = max(self._refill() - (self._charged_until - since), 0)

    def _is_known(self, lookup: Lookup) -> bool:
        cluster, key = lookup
        return lookup in self._excused or bool(self._resolver.resolve(key, None, cluster).entry)

    def _refill(self) -> float:
        now = self._clock()
        earned = (now - self._allowance_at) * SHARE
        self._allowance, self._allowance_at = min(self._allowance + earned, BURST * self._wait), now
        return self._allowance
