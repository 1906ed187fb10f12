"""Decides which owner kinds to watch, from the references that name them."""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Callable

from resolver.core.kinds import Access, KindStatus
from resolver.core.records import SECRET, Kind, format_kind
from resolver.sources.kube.api import Endpoint
from resolver.sources.kube.discovery import discover
from resolver.sources.kube.feeds import Feeds

MAX_WATCHED_KINDS = 64
"""Beside the built-in workload kinds. Kinds that do not exist or are forbidden do not count."""

_BUILT_IN = {
    endpoint.kind: endpoint
    for endpoint in (
        Endpoint(("", "ReplicationController"), "v1", "replicationcontrollers", True),
        Endpoint(("apps", "ReplicaSet"), "v1", "replicasets", True),
        Endpoint(("apps", "Deployment"), "v1", "deployments", True),
        Endpoint(("apps", "StatefulSet"), "v1", "statefulsets", True),
        Endpoint(("apps", "DaemonSet"), "v1", "daemonsets", True),
        Endpoint(("batch", "Job"), "v1", "jobs", True),
        Endpoint(("batch", "CronJob"), "v1", "cronjobs", True),
    )
}
_MIN_ROUND_INTERVAL = 0.5
_BURST_ROUNDS = 5

log = logging.getLogger(__name__)


class OwnerKinds:
    """Starts a feed for each kind that a pod's walk may reach, at a bounded rate of requests.

    `on_change` is called after each round of decisions.
    """

    def __init__(self, feeds: Feeds, on_change: Callable[[], None]) -> None:
        self._feeds = feeds
        self._on_change = on_change
        self._writer = feeds.writer
        self._owners = feeds.writer.store.owners
        self._wake = asyncio.Event()
        self._discovered: set[Kind] = set()
        self._insisted: set[Kind] = set()
        self._failing_since: dict[Kind, float] = {}
        self._warned: set[Access] = set()

    def want(self, kind: Kind) -> None:
        if kind in self._feeds.by_kind:
            return
        if self._owners.status(kind).access is Access.NO_SUCH_KIND:
            # A new reference suggests that its CRD has been installed since we looked.
            self._writer.set_kind_status(kind, KindStatus())
        self._wake.set()

    def look_for_missing(self) -> None:
        """Discovers again the kinds whose feeds have got a 404, as their CRDs may have changed."""
        if any(map(self._feeds.is_missing, self._discovered)):
            self._wake.set()

    def insist_on(self, kinds: set[Kind]) -> None:
        """Watches these kinds even though no walk reaches them."""
        self._insisted |= kinds
        self._wake.set()

    def pending(self) -> list[Kind]:
        """The kinds that pods may lead to, and that have been neither listed nor refused."""
        statuses = ((kind, self._owners.status(kind)) for kind in self._named())
        return [
            kind
            for kind, status in statuses
            if Access.PENDING in (status.access, *status.by_namespace.values())
            and self._is_needed(kind)
        ]

    async def run(self) -> None:
        loop, timing = asyncio.get_running_loop(), self._feeds.timing
        recheck_at = allowed_at = loop.time()
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(recheck_at):
                    await self._wake.wait()
            self._wake.clear()
            if recheck := loop.time() >= recheck_at - 0.01:
                recheck_at = loop.time() + timing.recheck * random.uniform(1, 1.5)
                self._forget_unnamed()
            if kinds := self._unplaced(recheck):
                # However many kinds are invented, rounds come at a steady rate after a burst.
                earliest = loop.time() - _BURST_ROUNDS * _MIN_ROUND_INTERVAL
                allowed_at = max(allowed_at, earliest) + _MIN_ROUND_INTERVAL
                await asyncio.sleep(allowed_at - loop.time())
                # The order is random, so that no kind is always the one past the limit.
                random.shuffle(kinds)
                for kind, found in (await discover(self._feeds.api, kinds)).items():
                    if self._is_worth_retrying(kind, found):
                        self._wake.set()
                    else:
                        self._place(kind, found)
            self._on_change()

    def _named(self) -> set[Kind]:
        return self._owners.followed_kinds() | self._insisted

    def _forget_unnamed(self) -> None:
        kept = self._named() | self._feeds.by_kind.keys()
        self._writer.forget_kinds_except(kept)
        for kind in self._failing_since.keys() - kept:
            del self._failing_since[kind]

    def _is_needed(self, kind: Kind) -> bool:
        return kind in self._insisted or self._owners.is_needed(kind)

    def _unplaced(self, recheck: bool) -> list[Kind]:
        """Starts what needs no discovery, and returns the kinds that do."""
        kinds = [kind for kind in self._discovered if self._feeds.is_missing(kind)]
        for kind in self._named():
            if kind in self._feeds.by_kind or not self._is_needed(kind):
                continue
            if kind in _BUILT_IN:
                self._feeds.start(_BUILT_IN[kind])
            elif kind == SECRET:
                self._writer.set_kind_status(kind, KindStatus(Access.NOT_WATCHED))
            elif recheck or self._owners.status(kind).access is Access.PENDING:
                kinds.append(kind)
        return kinds

    def _is_worth_retrying(self, kind: Kind, found: Endpoint | Access) -> bool:
        """A passing error must not make us ready with shorter chains than we will have."""
        if found is Access.UNREADABLE and self._owners.status(kind).access is Access.PENDING:
            since = self._failing_since.setdefault(kind, time.monotonic())
            if time.monotonic() < since + self._feeds.timing.give_up_after:
                return True
        self._failing_since.pop(kind, None)
        return False

    def _place(self, kind: Kind, found: Endpoint | Access) -> None:
        if kind in self._discovered:
            if found in (Access.UNREADABLE, self._feeds.by_kind[kind][0].endpoint):
                return
            self._stop(kind, moved=isinstance(found, Endpoint))
        if isinstance(found, Endpoint):
            if self._make_room():
                self._discovered.add(kind)
                self._feeds.start(found)
                return
            found = Access.NOT_WATCHED
            self._warn(found, kind, f"{MAX_WATCHED_KINDS} other custom kinds are watched already")
        elif found is Access.UNREADABLE:
            self._warn(found, kind, "discovery of its API group fails")
        self._writer.set_kind_status(kind, KindStatus(found))

    def _make_room(self) -> bool:
        counted = [kind for kind in self._discovered if not self._feeds.is_forbidden(kind)]
        if len(counted) < MAX_WATCHED_KINDS:
            return True
        idle = next((kind for kind in counted if self._is_idle(kind)), None)
        if idle is not None:
            self._stop(idle, moved=False)
            self._writer.set_kind_status(idle, KindStatus(Access.NOT_WATCHED))
        return idle is not None

    def _is_idle(self, kind: Kind) -> bool:
        """References to objects that do not exist hold no place."""
        found = self._owners.has_any_named(kind)
        return not self._is_needed(kind) or (self._feeds.is_current(kind) and not found)

    def _stop(self, kind: Kind, *, moved: bool) -> None:
        self._discovered.remove(kind)
        self._feeds.stop(kind, drop_objects=not moved)

    def _warn(self, access: Access, kind: Kind, why: str) -> None:
        """Once for each cause, as whoever can create a pod can name any number of kinds."""
        if access not in self._warned:
            self._warned.add(access)
            log.warning("%schains stop at %s: %s", self._feeds.log.prefix, format_kind(kind), why)
