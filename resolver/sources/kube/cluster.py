"""Watches one cluster into one store."""

import asyncio
import logging
from collections.abc import Callable, Sequence

from resolver.core.kinds import Access
from resolver.core.records import (
    CILIUM_NODE,
    NAMESPACE,
    NODE,
    POD,
    SERVICE,
    Kind,
    Resource,
    format_kind,
)
from resolver.core.rules import Rules
from resolver.core.status import Status
from resolver.core.store.writer import Writer
from resolver.core.time.history import HistoryLimits
from resolver.sources.kube.api import Api, Endpoint
from resolver.sources.kube.cilium import CiliumNodes
from resolver.sources.kube.feed import Feed
from resolver.sources.kube.feeds import Feeds
from resolver.sources.kube.owner_fetch import OwnerFetcher
from resolver.sources.kube.owner_kinds import OwnerKinds
from resolver.sources.kube.timing import Timing
from resolver.sources.kube.troubles import describe_error

_TICK = 0.5
_PROGRESS_INTERVAL = 5.0

log = logging.getLogger(__name__)


class Cluster:
    """Keeps `store` equal to one Kubernetes cluster, and is that store's `OwnerSource`.

    `on_change` is called whenever the cluster may have become ready or have failed.
    """

    def __init__(
        self,
        name: str,
        rules: Rules,
        api: Api,
        namespaces: Sequence[str],
        limits: HistoryLimits,
        timing: Timing,
        on_change: Callable[[], None],
    ) -> None:
        self.api = api
        self._namespaces = tuple(dict.fromkeys(namespaces))
        self._on_change = on_change
        self._writer = Writer(name, rules, limits, self)
        self.store = self._writer.store
        self._tasks = asyncio.TaskGroup()
        self._feeds = Feeds(api, self._writer, self._namespaces, timing, self._tasks, self._update)
        self._kinds = OwnerKinds(self._feeds, self._update)
        self._fetcher = OwnerFetcher(self._feeds, self._tasks)
        self._cilium = CiliumNodes(self._feeds)

    @property
    def feeds(self) -> list[Feed]:
        return list(self._feeds)

    @property
    def failure(self) -> str:
        """Why no pods can be listed, if none can."""
        feeds = self._feeds.by_kind.get(POD, [])
        all_fail = feeds and all(feed.error and not feed.lists for feed in feeds)
        return describe_error(feeds[0]) if all_fail else ""

    def waiting_for(self) -> list[str]:
        """What the first sync still needs."""
        if POD not in self._feeds.by_kind:
            return ["credentials"]
        waiting = [feed.endpoint.kind for feed in self._feeds if feed.access is Access.PENDING]
        # A namespace that is refused does not hold up the others, but one of them must be listed.
        if not any(feed.lists for feed in self._feeds.by_kind[POD]):
            waiting.append(POD)
        if not self._cilium.looked:
            waiting.append(CILIUM_NODE)
        return sorted({format_kind(kind) for kind in waiting or self._kinds.pending()})

    def want_every_owner(self) -> None:
        """Also lists the kinds that only references which the walk passes over have named."""
        self._kinds.insist_on(self.store.owners.referenced_kinds())

    def want(self, kind: Kind) -> None:
        self._kinds.want(kind)

    def fetch(self, owner: Resource) -> None:
        self._fetcher.fetch(owner)

    def is_current(self, kind: Kind) -> bool:
        return self._feeds.is_current(kind)

    async def run(self) -> None:
        """Runs until cancelled. A bug in any part ends the whole with an exception."""
        try:
            async with self._tasks as tasks:
                self._feeds.start(Endpoint(POD, "v1", "pods", True))
                self._feeds.start(Endpoint(NODE, "v1", "nodes", False))
                self._feeds.start(Endpoint(SERVICE, "v1", "services", True))
                if self.store.rules.telemetry.reads_namespaces:
                    self._feeds.start(Endpoint(NAMESPACE, "v1", "namespaces", False))
                tasks.create_task(self._cilium.run())
                tasks.create_task(self._kinds.run())
                tasks.create_task(self._report_progress())
                tasks.create_task(self._expire_and_check())
        finally:
            await self.api.close()

    def _update(self) -> None:
        feeds = self._feeds
        if self.store.status.ready or not self.waiting_for():
            self._writer.set_status(Status(True, feeds.stale, self._namespaces, feeds.unlisted))
        self._kinds.look_for_missing()
        self._on_change()

    async def _expire_and_check(self) -> None:
        clock, pacer = self.api.clock, self.api.pacer
        corrections = clock.corrections
        while True:
            await asyncio.sleep(_TICK)
            if corrections != clock.corrections:
                corrections = clock.corrections
                self._writer.forget_future(clock.now())
                self._feeds.follow_clock(max(clock.corrected_from, clock.now()))
            self._feeds.check()
            for _ in self._writer.expire(clock.monotonic()):
                if pacer.is_due():
                    await pacer.pause()
            if not self.store.status.ready:
                self._update()
            self._on_change()

    async def _report_progress(self) -> None:
        prefix = self._feeds.log.prefix
        while True:
            await asyncio.sleep(_PROGRESS_INTERVAL)
            if self.store.status.ready:
                return
            if not self.failure:
                waiting, pods = ", ".join(self.waiting_for()), self.store.counts().pods
                log.info("%sfirst sync: %d pods so far, waiting for %s", prefix, pods, waiting)
