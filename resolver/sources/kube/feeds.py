"""All the feeds of one cluster: starts them, and turns their states into the store's."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Sequence

from resolver.core.owners import Access, KindStatus
from resolver.core.records import NODE, POD, SERVICE, Kind
from resolver.core.store import Store
from resolver.sources.kube.api import Api, Endpoint
from resolver.sources.kube.feed import Feed, Timing

# The answer for any address may rest on these.
_ADDRESS_KINDS = (POD, NODE, SERVICE)
# A watch that recovers by then is routine.
_FAILURES_BEFORE_WARNING = 3

log = logging.getLogger(__name__)


class Feeds:
    def __init__(
        self,
        api: Api,
        store: Store,
        namespaces: Sequence[str],
        timing: Timing,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self.api = api
        self.store = store
        self.timing = timing
        self.prefix = f"{store.name}: " if store.name else ""
        self.by_kind: dict[Kind, list[Feed]] = {}
        self.on_change: Callable[[], None] = lambda: None
        self.on_missing: Callable[[], None] = lambda: None
        self._namespaces = namespaces
        self._tasks = tasks
        self._running: dict[Feed, asyncio.Task[None]] = {}
        self._reported: dict[Feed, str] = {}

    def __iter__(self) -> Iterator[Feed]:
        return iter(self._running)

    @property
    def stale(self) -> bool:
        return any(
            feed.stale or (feed.lists > 0 and kind == POD and feed.access is Access.FORBIDDEN)
            for kind in _ADDRESS_KINDS
            for feed in self.by_kind[kind]
        )

    @property
    def unlisted(self) -> tuple[str, ...]:
        feeds = (*self.by_kind[NODE], *self.by_kind[SERVICE])
        return tuple({f.endpoint.plural: 0 for f in feeds if f.access is not Access.LISTED})

    def is_current(self, kind: Kind) -> bool:
        return all(feed.current for feed in self.by_kind.get(kind, ()))

    def start(self, endpoint: Endpoint) -> None:
        scopes = self._namespaces if endpoint.namespaced and self._namespaces else [""]
        feeds = self.by_kind[endpoint.kind] = [
            Feed(self.api, self.store, endpoint, scope, self.timing, self._changed)
            for scope in scopes
        ]
        for feed in feeds:
            self._running[feed] = self._tasks.create_task(feed.run())
        self.publish(endpoint.kind)

    def stop(self, kind: Kind) -> None:
        for feed in self.by_kind.pop(kind):
            self._running.pop(feed).cancel()
            self._reported.pop(feed, None)

    def is_missing(self, kind: Kind) -> bool:
        return any(feed.error and feed.error.status == 404 for feed in self.by_kind[kind])

    def is_forbidden(self, kind: Kind) -> bool:
        return all(feed.access is Access.FORBIDDEN for feed in self.by_kind[kind])

    def publish(self, kind: Kind) -> None:
        feeds = self.by_kind[kind]
        access = {feed.namespace: feed.access for feed in feeds}
        self.store.owners.set_status(
            kind,
            KindStatus(
                access.pop("", Access.LISTED),
                access,
                feeds[0].endpoint.namespaced,
                feeds[0].endpoint.plural,
                any(feed.stale for feed in feeds),
            ),
        )

    def describe_error(self, feed: Feed) -> str:
        endpoint, error = feed.endpoint, feed.error
        if error is None or error.status in (0, 401):
            return str(error or "")
        where = f" in namespace {feed.namespace}" if feed.namespace else ""
        if error.status != 403:
            return f"cannot watch {endpoint.label}{where}: {error}"
        return (
            f"forbidden to watch {endpoint.label}{where}; grant the rule"
            f' {{apiGroups: ["{endpoint.kind[0]}"], resources: ["{endpoint.plural}"],'
            ' verbs: ["get", "list", "watch"]}'
        )

    def _changed(self, feed: Feed) -> None:
        kind = feed.endpoint.kind
        if kind == POD:
            self._note_coverage()
        elif feed.access is Access.FORBIDDEN and feed.lists:
            # What we can no longer follow would go wrong in time.
            for uid in self.store.uids(kind, feed.namespace):
                self.store.delete(uid, keep=False)
        self.publish(kind)
        self._report(feed)
        if self.is_missing(kind):
            self.on_missing()
        self.on_change()

    def _note_coverage(self) -> None:
        behind = [feed for feed in self.by_kind[POD] if not feed.current]
        if behind:
            self.store.coverage.lose(min(feed.last_heard for feed in behind))
        else:
            self.store.coverage.regain(self.store.clock())

    def _report(self, feed: Feed) -> None:
        """One line for each trouble, however many feeds it hits, and one at its end."""
        if feed.error is None:
            if self._reported.pop(feed, None) not in (None, *self._reported.values()):
                log.info("%swatching %s again", self.prefix, feed.endpoint.label)
        elif feed.failures >= _FAILURES_BEFORE_WARNING or not feed.lists:
            problem = self.describe_error(feed)
            if problem not in self._reported.values():
                log.warning("%s%s", self.prefix, problem)
            self._reported[feed] = problem
