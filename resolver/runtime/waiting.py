"""Holds a lookup until its answer can be trusted or the caller's time is up."""

import asyncio
from collections.abc import Sequence

from resolver.core.answer import Answer, Miss, Outcome
from resolver.core.keys import Form, Key
from resolver.core.records import Pod
from resolver.core.resolver import Resolver
from resolver.core.walk import WalkEnd

MAX_WAIT = 30.0
MAX_WAITING_KEYS = 20_000
"""Over all held calls. A call that would pass it is answered at once."""
# An ended pod's address may already be in use by a pod whose status has not reached us yet.
_SUCCESSOR_WAIT = 2.0
_FINAL_MISSES = (Miss.BEFORE_RETENTION, Miss.IN_THE_FUTURE)


def lacks_owner(answer: Answer) -> bool:
    """Whether the chain ends at an owner that is expected to arrive soon."""
    return answer.lineage is not None and answer.lineage.end is WalkEnd.OWNER_NOT_SEEN


def may_improve(answer: Answer) -> bool:
    """Whether waiting could change this answer for the better."""
    if answer.entry is not None:
        return answer.entry.ended or lacks_owner(answer)
    return answer.outcome is Outcome.UNKNOWN and answer.miss not in _FINAL_MISSES


class Waiters:
    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self._by_key: dict[str, set[asyncio.Event]] = {}
        self._released = False
        self.waiting = 0
        self.refused = 0
        resolver.listeners.append(self)

    def changed(self, keys: Sequence[str], pod: Pod | None) -> None:
        if self._by_key:
            for key in keys:
                for event in self._by_key.get(key, ()):
                    event.set()

    def reset(self) -> None:
        self.changed(list(self._by_key), None)

    def release(self) -> None:
        """Ends every wait, now and from now on, so that a stopping server can drain."""
        self._released = True
        self.reset()

    async def settle(
        self,
        lookups: Sequence[tuple[str, float | None]],
        seconds: float,
        cluster: str = "",
        *,
        owners_only: bool = False,
    ) -> None:
        """Returns once none of the (key, at) lookups is worth waiting for any longer.

        `owners_only` waits for the owners of pods that are known, and never for a pod.
        """
        if self.waiting + len(lookups) > MAX_WAITING_KEYS:
            self.refused += 1
            return
        held = [
            self._settle(raw, at, min(seconds, MAX_WAIT), cluster, owners_only)
            for raw, at in dict.fromkeys(lookups)
            if may_improve(self._resolver.resolve(raw, at, cluster))
        ]
        self.waiting += len(lookups)
        try:
            await asyncio.gather(*held)
        finally:
            self.waiting -= len(lookups)

    async def _settle(
        self, raw: str, at: float | None, seconds: float, cluster: str, owners_only: bool
    ) -> None:
        loop, event, key = asyncio.get_running_loop(), asyncio.Event(), self._resolver.parse(raw)
        start = loop.time()
        events = self._by_key.setdefault(key.text, set())
        events.add(event)
        try:
            while not self._released:
                answer = self._resolver.resolve(raw, at, cluster)
                left = start + _patience(answer, key, at, seconds, owners_only) - loop.time()
                if left <= 0:
                    return
                if (
                    answer.store
                    and answer.lineage
                    and answer.lineage.unread
                    and lacks_owner(answer)
                ):
                    answer.store.fetch_owner(answer.lineage.unread)
                event.clear()
                timer = loop.call_later(left, event.set)
                try:
                    await event.wait()
                finally:
                    timer.cancel()
        finally:
            events.remove(event)
            if not events:
                del self._by_key[key.text]


def _patience(answer: Answer, key: Key, at: float | None, wait: float, owners_only: bool) -> float:
    """For how long from its start a lookup that has this answer should be held."""
    if lacks_owner(answer):
        return wait
    if owners_only or not may_improve(answer):
        return 0
    if answer.entry is None:
        return wait
    return min(wait, _SUCCESSOR_WAIT) if at is None and key.form is not Form.UNIQUE_ID else 0
