"""Watches one cluster into one store."""

import asyncio
import logging
from collections.abc import Callable, Sequence

from resolver.core.owners import Access
from resolver.core.records import NAMESPACE, NODE, POD, SERVICE, format_kind
from resolver.core.store import Store
from resolver.runtime.pacing import Pacer
from resolver.sources.kube.api import Api, Endpoint
from resolver.sources.kube.credentials import Credentials
from resolver.sources.kube.feed import Feed, Timing
from resolver.sources.kube.feeds import Feeds
from resolver.sources.kube.owner_fetch import OwnerFetcher
from resolver.sources.kube.owner_kinds import OwnerKinds

_TICK = 0.5
_EXPIRIES_PER_TURN = 200
_PROGRESS_INTERVAL = 5.0

log = logging.getLogger(__name__)


class Cluster:
    def __init__(
        self,
        store: Store,
        credentials: Credentials,
        namespaces: Sequence[str],
        timing: Timing,
        pacer: Pacer,
    ) -> None:
        self._pacer = pacer
        self.store = store
        self.credentials = credentials
        self.on_change: Callable[[], None] = lambda: None
        self._namespaces = list(dict.fromkeys(namespaces))
        self._timing = timing
        self._parts: tuple[Feeds, OwnerKinds] | None = None

    @property
    def feeds(self) -> list[Feed]:
        return list(self._parts[0]) if self._parts else []

    @property
    def failure(self) -> str:
        """Why the pods cannot be listed, if they cannot."""
        if self._parts is None:
            return ""
        feeds = self._parts[0]
        failing = [feed for feed in feeds.by_kind[POD] if feed.error and not feed.lists]
        return feeds.describe_error(failing[0]) if failing else ""

    def waiting_for(self) -> list[str]:
        """What the first sync still needs."""
        if self._parts is None:
            return ["credentials"]
        feeds, kinds = self._parts
        waiting = [
            feed.endpoint.kind
            for feed in feeds
            if feed.access is Access.PENDING or (feed.endpoint.kind == POD and not feed.lists)
        ]
        return sorted({format_kind(kind) for kind in waiting or kinds.pending()})

    def want_every_owner(self) -> None:
        """Also lists the kinds that only references which the walk passes over have named."""
        store = self.store
        lists = [each.references for each in store.families]
        lists += [each.references for each in store.owners.resources.values()]
        if self._parts is not None:
            self._parts[1].insist_on({each.kind for references in lists for each in references})

    async def run(self) -> None:
        """Runs until cancelled. A bug in any part ends the whole with an exception."""
        api = Api(self.credentials, self._pacer)
        try:
            async with asyncio.TaskGroup() as tasks:
                feeds = Feeds(api, self.store, self._namespaces, self._timing, tasks)
                kinds = OwnerKinds(feeds)
                self.store.fetch_owner = OwnerFetcher(feeds, tasks).fetch
                self.store.owners.is_current = feeds.is_current
                feeds.start(Endpoint(POD, "v1", "pods", True))
                feeds.start(Endpoint(NODE, "v1", "nodes", False))
                feeds.start(Endpoint(SERVICE, "v1", "services", True))
                if self.store.rules.telemetry["namespace"]:
                    feeds.start(Endpoint(NAMESPACE, "v1", "namespaces", False))
                self._parts = feeds, kinds
                feeds.on_change = lambda: self._update(feeds)
                tasks.create_task(kinds.run())
                tasks.create_task(self._report_progress(feeds.prefix))
                tasks.create_task(self._keep_house(feeds))
        finally:
            await api.close()

    def _update(self, feeds: Feeds) -> None:
        store = self.store
        ready = store.ready or not self.waiting_for()
        store.set_state(ready=ready, stale=feeds.stale, unlisted=feeds.unlisted)
        self.on_change()

    async def _keep_house(self, feeds: Feeds) -> None:
        while True:
            await asyncio.sleep(_TICK)
            while self.store.expire(_EXPIRIES_PER_TURN):
                await self._pacer.pause()
            for kind in feeds.by_kind:
                feeds.publish(kind)
            self._update(feeds)

    async def _report_progress(self, prefix: str) -> None:
        while True:
            await asyncio.sleep(_PROGRESS_INTERVAL)
            if self.store.ready:
                return
            if not self.failure:
                waiting, pods = ", ".join(self.waiting_for()), len(self.store.pods)
                log.info("%sfirst sync: %d pods so far, waiting for %s", prefix, pods, waiting)
