"""Keeps what a protocol derives from each key's present answer, until that answer changes."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from resolver.core.answer import Answer, Outcome
from resolver.core.records import Pod
from resolver.core.resolver import Resolver

V = TypeVar("V")

# Callers can invent any number of misses, ports and spellings; real keys bound themselves.
MAX_UNINDEXED = 30_000


class Memo(dict[str, V]):
    """`memo[raw_key]` is `derive(resolver.resolve(raw_key))`, at the price of a dict lookup.

    It raises `NotReadyError` before the first sync. It listens for as long as the resolver lives.
    """

    def __init__(self, resolver: Resolver, derive: Callable[[Answer], V]) -> None:
        self._resolver = resolver
        self._derive = derive
        self._spellings: dict[str, list[str]] = {}
        """By indexed key: the misses and other spellings that must go when it changes."""
        self._unindexed = 0
        resolver.listeners.append(self)

    def __missing__(self, raw: str) -> V:
        answer = self._resolver.resolve(raw)
        value = self._derive(answer)
        if answer.outcome is not Outcome.INVALID:
            if answer.store is None or raw not in answer.store.index.slots:
                self._note_spelling(raw)
            self[raw] = value
        return value

    def _note_spelling(self, raw: str) -> None:
        key = self._resolver.parse(raw)
        if self._unindexed >= MAX_UNINDEXED:
            self.changed(list(self._spellings), None)
        self._spellings.setdefault(key.text, []).append(raw)
        self._unindexed += 1

    def changed(self, keys: Sequence[str], pod: Pod | None) -> None:
        if not self:
            return
        for key in keys:
            self.pop(key, None)
            if key in self._spellings:
                for raw in self._spellings.pop(key):
                    self.pop(raw, None)
                    self._unindexed -= 1

    def reset(self) -> None:
        self.clear()
        self._spellings.clear()
        self._unindexed = 0
