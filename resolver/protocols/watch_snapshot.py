"""A listing of every key, encoded a page at a time for the subscribers who read it together.

Pages show the store as it is when they are encoded. The changes since the listing began follow
them, before the end marker, and put right whatever moved meanwhile.
"""

import asyncio
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cachetools import LRUCache

from resolver.core.tenure import Entry
from resolver.protocols.turns import Turns
from resolver.protocols.watch_entries import Change, Entries, Scope, scope_of

PAGE = 64
"""Pods or keys: about a millisecond of work."""

_SCAN = 4096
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


def weight(changes: Sequence[Change]) -> int:
    return sum(len(change.put) for change in changes) + _CHANGE_OVERHEAD * len(changes)


class Snapshot:
    def __init__(self, entries: Entries, turns: Turns) -> None:
        self._entries = entries
        self._turns = turns
        self._keys: list[str] | None = None
        """Those that are not one pod's alone."""
        self._pods: dict[Filter, list[Entry]] = {}
        self._pages: LRUCache[tuple[Filter, int], list[Change]] = LRUCache(
            _SHARED_BYTES, lambda page: min(weight(page), _SHARED_BYTES)
        )
        self._busy = asyncio.Lock()

    async def page(self, wanted: Filter, number: int) -> list[Change] | None:
        """None after the last. The pages of keys come first, and are the same for any filter."""
        async with self._busy:
            await self._turns.take()
            if self._keys is None:
                self._keys = await self._list_keys()
            key_pages = -(-len(self._keys) // PAGE)
            name = (Filter() if number < key_pages else wanted, number)
            if (page := self._pages.get(name)) is not None:
                return page
            if number < key_pages:
                page = [await self._entries.of_key(key) for key in self._keys[_slice(number)]]
            else:
                if wanted not in self._pods:
                    self._pods[wanted] = await self._list_pods(wanted)
                pods = self._pods[wanted][_slice(number - key_pages)]
                page = list(map(self._entries.of_pod, pods))
            self._pages[name] = page
            return page or None

    async def _list_keys(self) -> list[str]:
        claimant, found = self._entries.claimant, list[str]()
        for store in self._entries.stores:
            keys = list(store.index.slots)
            for start in range(0, len(keys), _SCAN):
                await self._turns.take()
                found += [k for k in keys[start : start + _SCAN] if type(claimant(k)) is not Entry]
        return list(dict.fromkeys(found))

    async def _list_pods(self, wanted: Filter) -> list[Entry]:
        pods = [entry for store in self._entries.stores for entry in store.pods.values()]
        if not any(wanted):
            return pods
        found: list[Entry] = []
        for start in range(0, len(pods), _SCAN):
            await self._turns.take()
            found += [e for e in pods[start : start + _SCAN] if wanted.passes((scope_of(e.pod),))]
        return found


def _slice(page: int) -> slice:
    return slice(page * PAGE, (page + 1) * PAGE)
