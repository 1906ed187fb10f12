"""Holds a lookup until its answer can be trusted or the caller's time is up."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from resolver.core.answer import Answer, Miss, Outcome
from resolver.core.events import CoverageChanged, Event, Reset
from resolver.core.keys import Form, InvalidKeyError, Key
from resolver.core.resolver import Resolver
from resolver.core.short_ids import short_forms
from resolver.core.walk import WalkEnd
from resolver.runtime.clock import Clock
from resolver.runtime.pacing import Pacer

MAX_WAIT = 30.0
MAX_WAITING_KEYS = 20_000
"""Over all held calls. A call that would pass it is answered at once."""
# An ended pod's address may already be in use by a pod whose status has not reached us yet.
_SUCCESSOR_WAIT = 2.0
_FINAL_MISSES = (Miss.BEFORE_RETENTION, Miss.IN_THE_FUTURE)


class Lookup(NamedTuple):
    """One key to look up, for a given time or for the present, in one cluster or in all."""

    key: str
    at: float | None = None
    cluster: str = ""


def lacks_owner(answer: Answer) -> bool:
    """Whether the chain ends at an owner that is expected to arrive soon."""
    return answer.lineage is not None and answer.lineage.end is WalkEnd.OWNER_NOT_SEEN


def may_improve(answer: Answer) -> bool:
    """Whether waiting could change this answer for the better."""
    if answer.pod is not None:
        return answer.ended or lacks_owner(answer)
    return answer.outcome is Outcome.UNKNOWN and answer.miss not in _FINAL_MISSES


class Waiters:
    """Wakes each held lookup when an event names its key, so that nothing polls."""

    def __init__(self, resolver: Resolver, clock: Clock, pacer: Pacer) -> None:
        self._resolver = resolver
        self._clock = clock
        self._pacer = pacer
        self._by_key: dict[str, set[asyncio.Event]] = {}
        self._released = False
        self.waiting = 0
        self.refused = 0
        resolver.subscribe(self._wake)

    def release(self) -> None:
        """Ends every wait, now and from now on, so that a stopping server can drain."""
        self._released = True
        self._wake(Reset())

    async def settle(
        self, lookups: Sequence[Lookup], seconds: float, *, owners_only: bool = False
    ) -> None:
        """Returns once none of the lookups is worth waiting for any longer.

        `owners_only` waits for the owners of pods that are known, and never for a pod.
        """
        if self.waiting + len(lookups) > MAX_WAITING_KEYS:
            self.refused += 1
            return
        self.waiting += len(lookups)
        start, seconds = asyncio.get_running_loop().time(), min(seconds, MAX_WAIT)
        try:
            held = []
            for lookup in dict.fromkeys(lookups):
                if may_improve(self.resolve(lookup)):
                    held.append(lookup)
                if self._pacer.is_due():
                    await self._pacer.next_round()
            await asyncio.gather(*[self._hold(each, start, seconds, owners_only) for each in held])
        finally:
            self.waiting -= len(lookups)

    def resolve(self, lookup: Lookup) -> Answer:
        """The lookup's answer as it stands."""
        return self._resolver.resolve(lookup.key, self._clock.when(lookup.at), lookup.cluster)

    def _wake(self, event: Event) -> None:
        if self._by_key:
            everything = isinstance(event, Reset | CoverageChanged)
            for key in self._by_key if everything else (*event.keys, *short_forms(event.keys)):
                for waiter in self._by_key.get(key, ()):
                    waiter.set()

    async def _hold(self, lookup: Lookup, start: float, seconds: float, owners_only: bool) -> None:
        loop, woken = asyncio.get_running_loop(), asyncio.Event()
        try:
            key = self._resolver.parse(lookup.key)
        except InvalidKeyError:
            # A UID that is not a UUID is well-formed only while its pod is stored.
            return
        for text in key.dependencies:
            self._by_key.setdefault(text, set()).add(woken)
        try:
            while not self._released:
                # One event can wake thousands of lookups, which must not all run in one go.
                if self._pacer.is_due():
                    await self._pacer.next_round()
                woken.clear()
                answer = self.resolve(lookup)
                left = start + _hold_for(answer, key, lookup.at, seconds, owners_only) - loop.time()
                if left <= 0:
                    return
                if answer.lineage and answer.lineage.unread and lacks_owner(answer):
                    self._resolver.stores[answer.cluster].owners.request(answer.lineage.unread)
                timer = loop.call_later(left, woken.set)
                try:
                    await woken.wait()
                finally:
                    timer.cancel()
        finally:
            for text in key.dependencies:
                self._by_key[text].remove(woken)
                if not self._by_key[text]:
                    del self._by_key[text]


def _hold_for(answer: Answer, key: Key, at: float | None, wait: float, owners_only: bool) -> float:
    """For how long from its start a lookup that has this answer should be held."""
    if lacks_owner(answer):
        return wait
    if owners_only or not may_improve(answer):
        return 0
    if answer.pod is None:
        return wait
    return min(wait, _SUCCESSOR_WAIT) if at is None and key.form is not Form.UNIQUE_ID else 0
