"""All the feeds of one cluster: starts them, and turns their health into the store's."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from math import inf

from resolver.core.kinds import Access, KindStatus
from resolver.core.records import CILIUM_NODE, NODE, POD, SERVICE, Kind
from resolver.core.store.writer import Writer
from resolver.sources.kube.api import Api, ApiError, Endpoint
from resolver.sources.kube.feed import Feed, Health
from resolver.sources.kube.timing import ADDRESS_KINDS, Timing
from resolver.sources.kube.troubles import TroubleLog
from resolver.sources.kube.versions import Versions

# Hundreds of namespaces that connect and list at once make each other time out.
_LISTS_AT_ONCE = 16


class Feeds:
    """Supervises the feeds. Only a change in one's health costs more than constant time.

    `on_change` is called soon after any such change, once the store's kinds have been updated.
    """

    def __init__(
        self,
        api: Api,
        writer: Writer,
        namespaces: Sequence[str],
        timing: Timing,
        tasks: asyncio.TaskGroup,
        on_change: Callable[[], None],
    ) -> None:
        self.api = api
        self.writer = writer
        self.timing = timing
        self.log = TroubleLog(writer.store.name)
        self.versions = Versions(writer.add_gap)
        self.by_kind: dict[Kind, list[Feed]] = {}
        self._namespaces = namespaces
        self._tasks = tasks
        self.on_change = on_change
        self._running: dict[Feed, asyncio.Task[None]] = {}
        self._health: dict[Feed, tuple[Health, ApiError | None]] = {}
        self._unpublished: set[Kind] = set()
        self._etcd_versions: dict[Kind, tuple[float, asyncio.Task[str]]] = {}

    def __iter__(self) -> Iterator[Feed]:
        return iter(self._running)

    @property
    def stale(self) -> frozenset[str]:
        """The namespaces whose addresses we cannot vouch for. "" stands for all of them."""
        return frozenset(
            feed.collection.namespace
            for kind in ADDRESS_KINDS
            for feed in self.by_kind.get(kind, ())
            if self._is_stale(feed) or (kind == POD and feed.access is not Access.LISTED)
        )

    @property
    def unlisted(self) -> tuple[str, ...]:
        feeds = (*self.by_kind[NODE], *self.by_kind[SERVICE])
        plurals = [feed.endpoint.plural for feed in feeds if feed.access is not Access.LISTED]
        if CILIUM_NODE in self.by_kind and self.is_forbidden(CILIUM_NODE):
            plurals.append(self.by_kind[CILIUM_NODE][0].endpoint.plural)
        return tuple(dict.fromkeys(plurals))

    def is_current(self, kind: Kind) -> bool:
        return all(feed.current for feed in self.by_kind.get(kind, ()))

    def is_missing(self, kind: Kind) -> bool:
        return any(feed.error and feed.error.status == 404 for feed in self.by_kind[kind])

    def is_forbidden(self, kind: Kind) -> bool:
        return all(feed.access is Access.FORBIDDEN for feed in self.by_kind[kind])

    def start(self, endpoint: Endpoint) -> None:
        scopes = self._namespaces if endpoint.namespaced and self._namespaces else [""]
        # Each kind has its own slots, so that one whose lists hang holds up no other.
        slots = asyncio.Semaphore(_LISTS_AT_ONCE)
        feeds = [
            Feed(self.api, self.writer, endpoint, each, self.timing, self, slots) for each in scopes
        ]
        self.by_kind[endpoint.kind] = feeds
        for feed in feeds:
            self._running[feed] = self._tasks.create_task(feed.run())
            self.changed(feed)
        self._publish_kind(endpoint.kind)

    def stop(self, kind: Kind, *, drop_objects: bool) -> None:
        for feed in self.by_kind.pop(kind):
            for uid in self.writer.uids(feed.collection) if drop_objects else ():
                self.writer.delete(uid, feed.freshness.since_proof())
            self._running.pop(feed).cancel()
            del self._health[feed]
            self.writer.set_behind(feed.collection, inf)
            self.log.forget(feed)

    def check(self) -> None:
        """Notices the feeds that have fallen behind or gone stale by the passing of time alone."""
        for feed, (health, _) in self._health.items():
            if health.behind_since != inf or feed.freshness.behind:
                self.changed(feed)

    def follow_clock(self, doubtful_until: float) -> None:
        """Wall time has been corrected, so what we knew of times up to this one may be misdated."""
        self.versions.reset()
        for feed in self._running:
            feed.freshness.follow_clock()
            if feed.endpoint.kind in ADDRESS_KINDS:
                self.writer.add_gap(feed.collection, -inf, doubtful_until)

    def changed(self, feed: Feed) -> None:
        health, (kind, _) = feed.health, feed.collection
        before, error_before = self._health.get(feed, (None, None))
        if (health, feed.error) == (before, error_before):
            return
        self._health[feed] = health, feed.error
        if kind != POD and health.access is Access.FORBIDDEN and feed.lists and health != before:
            # What we can no longer follow would go wrong in time.
            for uid in self.writer.uids(feed.collection):
                self.writer.delete(uid, feed.freshness.since_proof(), keep=False)
        if kind in ADDRESS_KINDS:
            # Where Nodes or Services cannot be listed a miss says so, and needs no coverage.
            counts = kind == POD or health.access is Access.LISTED
            self.writer.set_behind(feed.collection, health.behind_since if counts else inf)
        self.log.note(feed)
        if not self._unpublished:
            # Many namespaces change at once, and each publication reads them all.
            self._tasks.create_task(self._publish())
        self._unpublished.add(kind)

    def interrupt(self, older_than: float, error: ApiError) -> None:
        for feed in self._running:
            feed.interrupt(older_than, error)

    async def etcd_version(self, feed: Feed, not_before: float) -> str:
        """The feeds of all namespaces share one reading."""
        kind = feed.endpoint.kind
        if kind not in self._etcd_versions or self._etcd_versions[kind][0] < not_before:
            reading = self._tasks.create_task(self._read_etcd_version(feed))
            self._etcd_versions[kind] = self.api.clock.monotonic(), reading
        return await self._etcd_versions[kind][1]

    async def _read_etcd_version(self, feed: Feed) -> str:
        try:
            return await feed.lister.probe(from_etcd=True)
        except ApiError:
            feed.errors += 1
            return ""

    def _is_stale(self, feed: Feed) -> bool:
        """Goes by the health that coverage was last set from, so that the two always agree."""
        health, _ = self._health[feed]
        return health.stale

    async def _publish(self) -> None:
        kinds, self._unpublished = self._unpublished, set()
        for kind in kinds & self.by_kind.keys():
            self._publish_kind(kind)
        self.on_change()

    def _publish_kind(self, kind: Kind) -> None:
        feeds = self.by_kind[kind]
        access = {feed.collection.namespace: feed.access for feed in feeds}
        stale = frozenset(feed.collection.namespace for feed in feeds if self._is_stale(feed))
        endpoint = feeds[0].endpoint
        status = KindStatus(
            access.pop("", Access.LISTED), access, endpoint.namespaced, endpoint.plural, stale
        )
        self.writer.set_kind_status(kind, status)
