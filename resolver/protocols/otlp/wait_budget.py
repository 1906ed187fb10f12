"""Holds a batch for a pod that may be brand new, without letting hopeless keys slow every batch."""

from collections.abc import Collection, Iterable

from cachetools import TTLCache

from resolver.protocols.backend import Backend
from resolver.protocols.otlp.awaited import Awaited, Occasion, is_awaited

MAX_REMEMBERED = 20_000
REMEMBER_FOR = 600.0
MAX_KEYS_PER_BATCH = 2000
BURST = 10
"""How many waits in a row may come to nothing."""
SHARE = 0.05
"""After those, the share of the time that such waits may take."""

_Turn = tuple[str, str, Occasion]
"""A cluster, a key and an occasion. All lookups that have these in common share one wait."""


class WaitBudget:
    """Gives each key one wait for each occasion, and limits the time spent on waits in vain."""

    def __init__(self, backend: Backend, wait: float) -> None:
        self._resolver = backend.resolver
        self._waiters = backend.waiters
        self._pacer = backend.pacer
        self._wait = wait
        self._clock = clock = backend.clock.monotonic
        self._deadlines: TTLCache[_Turn, float] = TTLCache(MAX_REMEMBERED, REMEMBER_FOR, clock)
        self._exempt: TTLCache[_Turn, bool] = TTLCache(MAX_REMEMBERED, wait + 1, clock)
        self._allowance = BURST * wait
        """For how many more seconds batches may be held in vain."""
        self._allowance_at = self._charged_until = clock()

    def exempt(self, awaited: Iterable[Awaited]) -> None:
        """These belong to a resource whose pod was found, so waiting for them costs no budget."""
        self._exempt.update(dict.fromkeys(map(_turn, awaited), True))

    async def worth_waiting(self, awaited: Iterable[Awaited]) -> dict[Awaited, float]:
        """The deadline of each lookup whose key has not yet had its wait."""
        if not self._wait:
            return {}
        now, deadlines = self._clock(), {}
        exhausted = self._refill() < self._wait
        for each in awaited:
            deadline = self._deadlines.get(turn := _turn(each))
            # Senders can invent misses, but not pods.
            if deadline is None and (not exhausted or self._is_about_a_pod(each)):
                deadline = self._deadlines[turn] = now + self._wait
            if deadline is not None and deadline > now:
                deadlines[each] = deadline
                if len(deadlines) == MAX_KEYS_PER_BATCH:
                    break
            if self._pacer.is_due():
                await self._pacer.next_round()
        return deadlines

    async def hold(self, deadlines: dict[Awaited, float]) -> None:
        start = self._clock()
        seconds = max(deadlines.values()) - start
        try:
            await self._waiters.settle([each.lookup for each in deadlines], seconds)
        finally:
            # A sender that gives up first is charged too, or its waits would cost it nothing.
            self._charge(deadlines, start)

    def _charge(self, awaited: Collection[Awaited], start: float) -> None:
        in_vain = False
        for each in awaited:
            in_vain = in_vain or not self._is_about_a_pod(each)
            if self._is_known(each) and not is_awaited(
                each.lookup, self._waiters.resolve(each.lookup)
            ):
                # The wait was rewarded, so the key gets another the next time that it needs one.
                self._deadlines.pop(_turn(each), None)
        if in_vain:
            # Batches that waited side by side pay once, or one busy sender would use it all up.
            since, self._charged_until = max(start, self._charged_until), self._clock()
            self._allowance = max(self._refill() - (self._charged_until - since), 0)

    def _is_about_a_pod(self, awaited: Awaited) -> bool:
        return _turn(awaited) in self._exempt or self._is_known(awaited)

    def _is_known(self, awaited: Awaited) -> bool:
        return self._resolver.has_key(awaited.lookup.key.lower())

    def _refill(self) -> float:
        now = self._clock()
        earned = (now - self._allowance_at) * SHARE
        self._allowance, self._allowance_at = min(self._allowance + earned, BURST * self._wait), now
        return self._allowance


def _turn(awaited: Awaited) -> _Turn:
    return awaited.lookup.cluster, awaited.lookup.key, awaited.occasion
