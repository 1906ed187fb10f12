"""A listing of every key, encoded a page at a time for the subscribers who read it together.

Pages show the store as it is when they are encoded. The changes since the listing began follow
them, before the end marker, and put right whatever moved meanwhile.
"""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from cachetools import LRUCache

from resolver.core.time.claims import Entry
from resolver.protocols.watch.entries import Change, Entries, Scope
from resolver.runtime.pacing import JobGroup

PAGE = 64
"""Pods or keys: about a millisecond of work."""

_SCAN = 2048
_SHARED_BYTES = 2 * 1024 * 1024
_CHANGE_OVERHEAD = 400


class Filter(NamedTuple):
    node: str = ""
    namespace: str = ""

    def passes(self, scopes: Iterable[Scope]) -> bool:
        for node, namespace in scopes:
            on_node = not self.node or node in (None, self.node)
            if on_node and (not self.namespace or namespace in (None, self.namespace)):
                return True
        return False

    def positions(self, entries: Iterable[Entry]) -> Iterator[int]:
        """Of the pods that pass."""
        node, namespace = self
        return (
            position
            for position, entry in enumerate(entries)
            if (not node or entry.pod.placement.node == node)
            and (not namespace or entry.pod.template.namespace == namespace)
        )


def weight(changes: Sequence[Change]) -> int:
    return sum(len(change.put) for change in changes) + _CHANGE_OVERHEAD * len(changes)


class Page(NamedTuple):
    puts: list[bytes]
    end: int
    """Where the next one starts."""


class Snapshot:
    def __init__(self, entries: Entries, jobs: JobGroup) -> None:
        self._entries = entries
        self._jobs = jobs
        self._keys: list[str] = []
        """Those that are not one pod's alone. Their pages come first, the same for any filter."""
        self._pods: list[Entry] | None = None
        self._key_pages: LRUCache[int, list[Change]] = LRUCache(
            _SHARED_BYTES, lambda changes: min(weight(changes), _SHARED_BYTES)
        )
        self._busy = asyncio.Lock()

    async def page(self, wanted: Filter, start: int) -> Page | None:
        """None after the last."""
        async with self._busy:
            await self._jobs.pause()
            if self._pods is None:
                self._keys = await self._list_keys()
                self._pods = [pod for store in self._entries.stores for pod in store.pods.values()]
            first = start - len(self._keys)
            if first >= len(self._pods):
                return None
            if first < 0:
                return await self._of_keys(wanted, start)
            if any(wanted):
                return self._filtered(self._pods[first : first + _SCAN], wanted, start)
            puts = self._entries.puts(self._pods[first : first + PAGE])
            return Page(puts, start + len(puts))

    async def _of_keys(self, wanted: Filter, start: int) -> Page:
        if (changes := self._key_pages.get(start)) is None:
            changes = [await self._entries.of_key(key) for key in self._keys[start : start + PAGE]]
            self._key_pages[start] = changes
        puts = [change.put for change in changes if wanted.passes(change.scopes)]
        return Page(puts, start + len(changes))

    def _filtered(self, pods: list[Entry], wanted: Filter, start: int) -> Page:
        found = list(islice(wanted.positions(pods), PAGE + 1))
        scanned = found[PAGE] if len(found) > PAGE else len(pods)
        return Page(self._entries.puts(pods[i] for i in found[:PAGE]), start + scanned)

    async def _list_keys(self) -> list[str]:
        claimant, found = self._entries.claimant, list[str]()
        for store in self._entries.stores:
            keys = list(store.index.slots)
            for start in range(0, len(keys), _SCAN):
                await self._jobs.pause()
                found += [k for k in keys[start : start + _SCAN] if type(claimant(k)) is not Entry]
        return list(dict.fromkeys(found))
