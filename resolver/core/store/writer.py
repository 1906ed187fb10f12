"""The store's write interface, which only sources use."""

from collections.abc import Iterable, Iterator

from resolver.core.events import CoverageChanged, Reset
from resolver.core.kinds import KindStatus, OwnerSource
from resolver.core.records import NODE, POD, SERVICE, Kind, Pod, Resource
from resolver.core.rules import Rules
from resolver.core.status import Status
from resolver.core.store.pod_writer import PodWriter
from resolver.core.store.reader import Store
from resolver.core.store.resource_writer import ResourceWriter
from resolver.core.store.tables import Tables
from resolver.core.time.coverage import Collection
from resolver.core.time.history import HistoryLimits
from resolver.core.time.window import Arrival


class Writer:
    """Creates one cluster's store, and is the only thing that changes it.

    Each write takes effect at once, and tells the store's listeners which keys it may affect.
    It reads no clock: the source says when each thing happened.
    """

    def __init__(
        self, name: str, rules: Rules, limits: HistoryLimits, owner_source: OwnerSource
    ) -> None:
        self._tables = Tables(name, rules, limits, owner_source)
        self._resources = ResourceWriter(self._tables)
        self.store = Store(self._tables)
        self._pods = PodWriter(self._tables, self._resources, self.store.lineage)

    def put(self, record: Pod | Resource, arrival: Arrival) -> None:
        if isinstance(record, Pod):
            self._pods.put(record, arrival)
        else:
            self._resources.put(record, arrival)

    def delete(self, uid: str, arrival: Arrival, *, keep: bool = True) -> None:
        """Ends an object's claims. With `keep`, an owner stays in the chains of its pods."""
        owners = self._tables.owners
        if (entry := self._tables.pods.get(uid)) is not None:
            if not entry.deleted:
                self._pods.delete(entry, arrival)
        elif (resource := owners.resources.get(uid)) and uid not in owners.departed:
            self._resources.delete(resource, arrival, keep=keep)

    def holds(self, record: Pod | Resource) -> bool:
        """Whether putting this record would change nothing."""
        if isinstance(record, Pod):
            entry = self._tables.pods.get(record.uid)
            return entry is not None and entry.pod == record and not entry.deleted
        owners = self._tables.owners
        return owners.resources.get(record.uid) == record and record.uid not in owners.departed

    def uids(self, collection: Collection) -> set[str]:
        """The objects of a collection that exist as far as we know."""
        kind, namespace = collection
        if kind == POD:
            return {
                uid
                for uid, entry in self._tables.pods.items()
                if namespace in ("", entry.pod.template.namespace) and not entry.deleted
            }
        owners = self._tables.owners
        return {
            uid
            for uid, resource in owners.resources.items()
            if resource.kind == kind and namespace in ("", resource.namespace)
        } - owners.departed.keys()

    def put_fetched_owner(self, owner: Resource, arrival: Arrival) -> None:
        """Keeps an owner that its watch has not delivered, for as long as pods need it."""
        self._resources.borrow(owner, arrival)

    def give_up_on_owner(self, uid: str) -> None:
        """The owner that was expected does not exist."""
        self._tables.owners.give_up(uid)

    def set_status(self, status: Status) -> None:
        if status != self._tables.status:
            self._tables.status = status
            self._tables.listeners.send(Reset())

    def set_kind_status(self, kind: Kind, status: KindStatus) -> None:
        self._tables.owners.set_status(kind, status, announce=self._tables.status.ready)

    def forget_kinds_except(self, kept: Iterable[Kind]) -> None:
        """Frees the statuses of other kinds, of which a pod's author can invent any number."""
        statuses = self._tables.owners.statuses
        for kind in statuses.keys() - kept:
            del statuses[kind]

    def add_gap(self, collection: Collection, start: float, end: float) -> None:
        """Objects of the collection may have come and gone unseen in this stretch."""
        # Owners hold no keys, so a gap in their watch hides no holder.
        if collection.kind in (POD, NODE, SERVICE):
            self._tables.coverage.add_gap(collection, start, end)
            self._tables.listeners.send(CoverageChanged())

    def set_behind(self, collection: Collection, since: float) -> None:
        """Events after `since` may not have been written yet. With inf, all of them have."""
        if self._tables.coverage.set_behind(collection, since):
            self._tables.listeners.send(CoverageChanged())

    def expire(self, monotonic: float) -> Iterator[None]:
        """Drops what is past the retention. It yields often, so that the caller can pause."""
        tables = self._tables
        yield from tables.history.expire(monotonic)
        tables.owners.expire(monotonic, tables.history.limits.retention)

    def forget_future(self, now: float) -> None:
        """Drops the history if a clock that has since been set back to `now` dated any of it."""
        self._tables.history.forget_future(now)
        self._tables.listeners.send(CoverageChanged())
