"""A listing of every key, encoded a page at a time for the subscribers who read it together.

Pages show the store as it is when they are encoded. The changes since the listing began follow
them, before the end marker, and put right whatever moved meanwhile.
"""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from resolver.core.records import Pod
from resolver.core.store.reader import Store
from resolver.protocols.watch.entries import Change, Entries, Scope, scope_of
from resolver.runtime.pacing import JobGroup

PAGE = 64
"""Pods or keys: about a millisecond of work."""

_SCAN = 2048
_SHARED_BYTES = 2 * 1024 * 1024
_CHANGE_OVERHEAD = 400


class Filter(NamedTuple):
    """The node and namespace that a subscriber wants. "" stands for any."""

    node: str = ""
    namespace: str = ""

    def passes(self, scopes: Iterable[Scope]) -> bool:
        for node, namespace in scopes:
            on_node = not self.node or node in (None, self.node)
            if on_node and (not self.namespace or namespace in (None, self.namespace)):
                return True
        return False

    def positions(self, pods: Iterable[Pod]) -> Iterator[int]:
        """Of the pods that pass."""
        node, namespace = self
        return (
            position
            for position, pod in enumerate(pods)
            if (not node or pod.placement.node == node)
            and (not namespace or pod.template.namespace == namespace)
        )


def weight(changes: Sequence[Change]) -> int:
    return sum(len(change.put) for change in changes) + _CHANGE_OVERHEAD * len(changes)


class Page(NamedTuple):
    """Some of a snapshot's entries, each as a WatchResponse."""

    puts: list[bytes]
    end: int
    """Where the next one starts."""


class Snapshot:
    """Lists the keys and pods that there are when its first page is asked for."""

    def __init__(self, entries: Entries, jobs: JobGroup) -> None:
        self._entries = entries
        self._jobs = jobs
        self.size = sum(store.counts().pods for store in entries.stores)
        self._keys: list[str] = []
        """Those that are not one pod's alone. Their pages come first, the same for any filter."""
        self._pods: list[tuple[Store, list[Pod]]] | None = None
        self._key_pages: dict[int, list[Change]] = {}
        self._room = _SHARED_BYTES
        """For more pages of keys, which are slow to encode and so are kept for other readers."""
        self._busy = asyncio.Lock()

    def stop_sharing(self) -> None:
        """Frees the pages that were kept, as no more readers will join."""
        self._key_pages.clear()
        self._room = 0

    async def page(self, wanted: Filter, start: int) -> Page | None:
        """The page at a position, which is 0 or the end of another page. None after the last."""
        async with self._busy:
            await self._jobs.pause()
            if self._pods is None:
                self._keys = await self._list_keys()
                self._pods = [(store, store.pods(deleted=True)) for store in self._entries.stores]
            first = start - len(self._keys)
            if first < 0:
                return await self._of_keys(wanted, start)
            for store, pods in self._pods:
                if first < len(pods):
                    return self._of_pods(store, pods, first, wanted, start)
                first -= len(pods)
            return None

    async def _of_keys(self, wanted: Filter, start: int) -> Page:
        if (changes := self._key_pages.get(start)) is None:
            changes = [await self._entries.of_key(key) for key in self._keys[start : start + PAGE]]
            if (size := weight(changes)) <= self._room:
                self._key_pages[start], self._room = changes, self._room - size
        puts = [change.put for change in changes if wanted.passes(change.scopes)]
        return Page(puts, start + len(changes))

    def _of_pods(
        self, store: Store, pods: list[Pod], first: int, wanted: Filter, start: int
    ) -> Page:
        if not any(wanted):
            puts = self._entries.puts(store, pods[first : first + PAGE])
            return Page(puts, start + len(puts))
        pods = pods[first : first + _SCAN]
        found = list(islice(wanted.positions(pods), PAGE + 1))
        scanned = found[PAGE] if len(found) > PAGE else len(pods)
        # A pod that has left the filter since it was listed must not be sent with its new answer.
        present = filter(None, (store.pod(pods[position].uid) for position in found[:PAGE]))
        passing = [pod for pod in present if wanted.passes([scope_of(pod)])]
        return Page(self._entries.puts(store, passing), start + scanned)

    async def _list_keys(self) -> list[str]:
        found: list[str] = []
        for store in self._entries.stores:
            keys = store.keys()
            for start in range(0, len(keys), _SCAN):
                await self._jobs.pause()
                found += self._entries.other_keys(store, keys[start : start + _SCAN])
        return list(dict.fromkeys(found))
