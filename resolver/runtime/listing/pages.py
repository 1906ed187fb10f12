"""Gathers the rows of one request, a page at a time."""

from collections.abc import AsyncIterator
from math import inf

from resolver.core.errors import NotReadyError
from resolver.core.resolver import Resolver
from resolver.core.store.reader import Store
from resolver.core.time.coverage import Stretch
from resolver.runtime.clock import Clock
from resolver.runtime.listing.addresses import claimed_addresses
from resolver.runtime.listing.filters import Filter, Matcher
from resolver.runtime.listing.history import History, Recollection
from resolver.runtime.listing.rows import Row, RowFinder, Steps, uncontested_row
from resolver.runtime.pacing import Pacer

_ROWS_PER_PAGE = 200
_MIN_ADDRESSES_PER_READ = 10
_ADDRESS_SECONDS_PER_READ = 70 * 86400
# With no cluster to ask, the present is this many seconds of the history.
_RECORDED_PRESENT = 1e-3


class Listing:
    """One request's rows, in the order of the addresses' text, and then of cluster and time.

    Raises `InvalidKeyError` for a bad key, and `NotReadyError` if the history is needed and fails.
    """

    def __init__(
        self,
        wanted: Filter,
        resolver: Resolver,
        clock: Clock,
        pacer: Pacer,
        history: History | None,
    ) -> None:
        resolver.require_ready(wanted.cluster)
        self._resolver, self._clock, self._pacer, self._history = resolver, clock, pacer, history
        self._cluster = wanted.cluster
        self._stores = sorted(resolver.synced(wanted.cluster), key=lambda store: store.name)
        self._matcher = Matcher(wanted, resolver)
        self._is_present = wanted.since is None and wanted.until is None
        now = clock.now()
        since = now if self._is_present else wanted.since or 0
        until = min(wanted.until or inf, now)
        self._finder = RowFinder(resolver, now, since, until, leaves_open=wanted.until is None)

    async def unobserved(self) -> list[tuple[str, Stretch]]:
        """By cluster, the stretches of the listed time in which rows may be missing."""
        await self._find_present()
        since, until, cluster = self._finder.since, self._finder.until, self._cluster
        if history := self._needed_history():
            return (await history.recall(())).unobserved(since, until, self._finder.now, cluster)
        stores = [each for each in self._resolver.stores.values() if cluster in ("", each.name)]
        if self._is_present:
            behind = [each for each in stores if each.status.stale or not each.status.ready]
            return [(each.name, Stretch(False, since, inf)) for each in behind]
        return [
            (store.name, Stretch(False, max(since, gap.since), min(until, gap.until)))
            for store in stores
            for gap in (store.gaps() if store.status.ready else [Stretch(False, -inf, inf)])
            if gap.since < until and since < gap.until
        ]

    async def pages(self) -> AsyncIterator[list[Row]]:
        """It reads a few addresses at a time, and lets calls run in between."""
        await self._find_present()
        matcher = self._matcher
        page: list[Row] = []
        async for addresses in self._addresses():
            past = None
            if addresses and (history := self._needed_history()):
                since, until = self._finder.since, self._finder.until
                past = await history.recall([(address, since, until) for address in addresses])
            for row in self._rows(addresses, past):
                if row and (matcher.takes_any_holder or matcher.takes_holder(row.answer)):
                    page.append(row)
                    if len(page) == _ROWS_PER_PAGE:
                        yield page
                        page = []
                if self._pacer.is_due():
                    await self._pacer.pause()
            if self._pacer.is_due():
                await self._pacer.pause()
        if page:
            yield page

    def _needed_history(self) -> History | None:
        """Ask often, since memory may forget the listed times while a slow caller reads."""
        history = self._history
        if history is None or history.stands_alone:
            return history
        if self._is_present:
            return None
        since, until = history.remembered(self._clock.now())
        return None if since <= self._finder.since and self._finder.until < until else history

    async def _find_present(self) -> None:
        """With no cluster to ask, the present is the last moment that has been recorded."""
        finder, history = self._finder, self._needed_history()
        if history and self._is_present and finder.since == finder.until:
            since = await history.present()
            self._finder = finder._replace(since=since, until=since + _RECORDED_PRESENT)

    async def _addresses(self) -> AsyncIterator[list[str]]:
        if self._matcher.only_address:
            yield self._matcher.addresses_among([self._matcher.only_address])
            return
        async for keys in claimed_addresses(self._stores, self._needed_history(), self._pacer):
            addresses = self._matcher.addresses_among(keys)
            size = self._addresses_per_read() if self._needed_history() else len(keys)
            # A filter may leave no address, and the caller must still get its chance to pause.
            for start in range(0, len(addresses) or 1, size):
                yield addresses[start : start + size]

    def _addresses_per_read(self) -> int:
        """A read holds every holder of its addresses, so a longer time means fewer of those."""
        seconds = max(self._finder.until - self._finder.since, 1)
        return max(int(_ADDRESS_SECONDS_PER_READ / seconds), _MIN_ADDRESSES_PER_READ)

    def _rows(self, addresses: list[str], past: Recollection | None) -> Steps:
        finder, watched = self._finder, self._resolver.stores
        for address in addresses:
            for store in self._stores:
                if watched.get(store.name) is not store:
                    raise NotReadyError(f"cluster {store.name} went away during the list")
                if past is not None:
                    if self._may_match(address, store, past):
                        yield from finder.in_history(address, store.name, past)
                    yield None
                elif not self._is_present:
                    yield from finder.in_memory(address, store)
                elif row := uncontested_row(address, store):
                    yield row
                elif store.has_key(address):
                    yield from finder.present(address, store)

    def _may_match(self, address: str, store: Store, past: Recollection) -> bool:
        if self._matcher.takes_any_holder or store.has_key(address):
            return True
        holders = past.holders(address, store.name)
        return any(self._matcher.takes_holder(answer) for answer, _ in holders)
