"""The owner graph: every object but the pods, who depends on each, and which kinds are readable."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from math import inf

from resolver.core.kinds import Access, KindStatus, OwnerSource
from resolver.core.records import POD, Kind, Reference, Resource
from resolver.core.rules import Rules
from resolver.core.store.entries import Family

# Watches of different kinds run apart by far less than this many seconds.
_WATCH_SKEW = 30.0
_MAX_DEPARTED = 100_000


class OwnerGraph:
    """Keeps owners by UID, and calls `changed` for each one that a walk may now read differently.

    Its times are all on the monotonic clock.
    """

    def __init__(self, rules: Rules, source: OwnerSource, changed: Callable[[str], None]) -> None:
        self._followable = rules.followable
        self._source = source
        self._changed = changed
        self.resources: dict[str, Resource] = {}
        self.statuses: dict[Kind, KindStatus] = {}
        self.dependents: dict[str, set[Family | str]] = {}
        """By owner UID: the families, and UIDs of resources, whose walk may lead there."""
        self.named: dict[Kind, dict[str, int]] = {}
        """By kind: the UIDs that followable references give, and how often."""
        self.awaited: dict[str, tuple[float, Kind]] = {}
        """Owners that were named after the first sync and may yet arrive, with since when."""
        self.departed: dict[str, float] = {}
        """Resources that no watch vouches for, kept only because pods may need them."""
        self._departures: deque[tuple[float, str]] = deque()
        self._maybe_unused: set[str] = set()
        """Owners that have lost a dependent, and so may no longer be worth keeping."""

    def set_status(self, kind: Kind, status: KindStatus, *, announce: bool) -> None:
        if self.statuses.get(kind) != status:
            self.statuses[kind] = status
            for uid in list(self.named.get(kind, ())) if announce else ():
                self._changed(uid)

    def link(self, dependent: Family | str, references: tuple[Reference, ...]) -> None:
        for reference in self._followable(references):
            uid, kind = reference.uid, reference.kind
            if uid in self.dependents:
                self.dependents[uid].add(dependent)
            else:
                self.dependents[uid] = {dependent}
            if (uids := self.named.get(kind)) is not None:
                uids[uid] = uids.get(uid, 0) + 1
            else:
                self.named[kind] = {uid: 1}
                self._source.want(kind)

    def unlink(self, dependent: Family | str, references: tuple[Reference, ...]) -> None:
        for reference in self._followable(references):
            uid, uids = reference.uid, self.named[reference.kind]
            uids[uid] -= 1
            if not uids[uid]:
                del uids[uid]
                if not uids:
                    del self.named[reference.kind]
            dependents = self.dependents.get(uid, set())
            dependents.discard(dependent)
            if not dependents:
                self.dependents.pop(uid, None)
                self.awaited.pop(uid, None)
            if self.departed:
                self._maybe_unused.add(uid)

    def expect(self, reference: Reference, now: float) -> None:
        """Notes an owner that is absent and has just been named for the first time."""
        self.awaited.setdefault(reference.uid, (now, reference.kind))
        status = self.statuses.get(reference.kind)
        if status is not None and status.access is Access.NO_SUCH_KIND:
            self._source.want(reference.kind)

    def give_up(self, uid: str) -> None:
        """The awaited owner does not exist."""
        if self.awaited.pop(uid, None) is not None:
            self._changed(uid)

    def put(self, resource: Resource) -> None:
        uid = resource.uid
        old = self.resources.get(uid)
        self.departed.pop(uid, None)
        self.resources[uid] = self._with_shared_references(resource)
        self.awaited.pop(uid, None)
        if old is None or old.references != resource.references:
            if old is not None:
                self.unlink(uid, old.references)
            self.link(uid, resource.references)
        self._changed(uid)

    def _with_shared_references(self, resource: Resource) -> Resource:
        """A Deployment can have hundreds of old ReplicaSets, which all refer to it alike."""
        references = resource.references
        for uid in islice(self.dependents.get(references[0].uid, ()) if references else (), 1):
            sibling = self.resources.get(uid) if isinstance(uid, str) else None
            if sibling and sibling.references == references:
                return resource._replace(references=sibling.references)
        return resource

    def drop(self, uid: str) -> None:
        self.departed.pop(uid, None)
        self.unlink(uid, self.resources.pop(uid).references)
        self._changed(uid)

    def depart(self, uid: str, now: float) -> None:
        self.departed[uid] = now
        self._departures.append((now, uid))

    def families_under(self, uid: str) -> Iterator[Family]:
        """Every family whose walk may pass through this UID."""
        seen: set[Family | str] = {uid}
        owners = [uid]
        while owners:
            for dependent in self.dependents.get(owners.pop(), ()):
                if dependent in seen:
                    continue
                seen.add(dependent)
                if isinstance(dependent, str):
                    owners.append(dependent)
                    continue
                yield dependent
                if POD in self.named:
                    owners += [e.pod.uid for e in dependent.members if e.pod.uid in self.dependents]

    def expire(self, now: float, retention: float) -> None:
        """Drops departed owners that no stored pod leads to, and stops awaiting overdue ones."""
        horizon = now - min(_WATCH_SKEW, retention)
        departures = self._departures
        while departures and (departures[0][0] <= horizon or len(departures) > _MAX_DEPARTED):
            time, uid = departures.popleft()
            if self.departed.get(uid) == time:
                # From now on it is kept only while a pod leads to it.
                self.departed[uid] = -inf
                self._maybe_unused.add(uid)
        seen: set[str] = set()
        while self._maybe_unused:
            uid = self._maybe_unused.pop()
            if uid in seen or uid not in self.resources:
                continue
            seen.add(uid)
            self._maybe_unused.update(each.uid for each in self.resources[uid].references)
            if self.departed.get(uid) == -inf and not any(self.families_under(uid)):
                self.drop(uid)
        for uid, (since, kind) in list(self.awaited.items()):
            if not self._source.is_current(kind):
                self.awaited[uid] = (now, kind)
            elif since < now - _WATCH_SKEW:
                self.give_up(uid)
