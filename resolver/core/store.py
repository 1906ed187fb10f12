"""One cluster's pods, recent past included, indexed by every key that can name them.

There is one writer, on one event loop. Each write tells the listeners which keys may now
answer differently, and that is all that keeps their caches right.
"""

from collections.abc import Callable, Sequence
from math import inf
from typing import Protocol

from resolver.core.hosts import Host, Hosts
from resolver.core.index import Index
from resolver.core.owners import OwnerGraph
from resolver.core.records import NAMESPACE, NODE, POD, Kind, Pod, Reference, Resource, Template
from resolver.core.rules import Rules
from resolver.core.time.claims import (
    UNOBSERVED,
    Claim,
    Entry,
    Family,
    Times,
    observe,
    observe_deletion,
)
from resolver.core.time.coverage import Coverage
from resolver.core.time.history import History
from resolver.core.walk import Lineage, walk

DEFAULT_RETENTION = 600.0
DEFAULT_MAX_HISTORY = 50_000

Claimant = Entry | Claim | Resource | Host
"""A pod, a key that a pod has given up, a Node or Service, or pods' word on their node."""


class Listener(Protocol):
    """Called in the middle of a write: note the keys, and look them up later."""

    def changed(self, keys: Sequence[str], pod: Pod | None) -> None:
        """These indexed keys may answer differently, with any port, because of this pod."""

    def reset(self) -> None:
        """Every key may answer differently."""


def keys_of(pod: Pod) -> tuple[str, ...]:
    keys = (pod.uid, pod.key, *pod.own_addresses, *pod.container_ids)
    return (*keys, pod.static_uid) if pod.static_uid else keys


class Store:
    def __init__(
        self,
        rules: Rules,
        clock: Callable[[], float],
        name: str = "",
        retention: float = DEFAULT_RETENTION,
        max_history: int = DEFAULT_MAX_HISTORY,
    ) -> None:
        self.rules = rules
        self.clock = clock
        self.name = name
        self.retention = retention
        self.max_history = max_history
        self.ready = False
        self.stale = False
        self.unlisted: tuple[str, ...] = ()
        """Of "nodes" and "services", those that cannot be listed."""
        self.partial = False
        """It holds what someone saved, so a kind may be absent only for having been left out."""
        self.listeners: list[Listener] = []
        self.pods: dict[str, Entry] = {}
        self.families: dict[Template, Family] = {}
        self.index: Index[Claimant] = Index()
        self.owners = OwnerGraph(rules, self._owner_changed)
        self.hosts = Hosts()
        self.coverage = Coverage()
        self.named_resources: dict[tuple[Kind, str], Resource] = {}
        """Nodes and Namespaces, by name."""
        self.history = History()
        self.evictions = 0
        self.writes = 0
        self.fetch_owner: Callable[[Resource], None] = lambda link: None
        """Set by a live source: starts to find out whether an awaited owner exists."""

    def resource(self, uid: str) -> Resource | None:
        if (resource := self.owners.resources.get(uid)) is not None:
            return resource
        return entry.pod.as_resource() if (entry := self.pods.get(uid)) else None

    def lineage(self, entry: Entry) -> Lineage:
        family = entry.family
        if family.lineage is not None:
            return family.lineage
        lineage = walk(self, entry.pod)
        family.walked = True
        if not lineage.personal:
            family.lineage = lineage
        return lineage

    def holds(self, record: Pod | Resource) -> bool:
        """Whether putting this record would change nothing."""
        if isinstance(record, Pod):
            entry = self.pods.get(record.uid)
            return entry is not None and entry.pod == record and entry.times.deleted is None
        owners = self.owners
        return owners.resources.get(record.uid) == record and record.uid not in owners.departed

    def uids(self, kind: Kind, namespace: str = "") -> set[str]:
        """The objects that exist as far as we know, in one namespace or in all."""
        if kind == POD:
            return {
                uid
                for uid, entry in self.pods.items()
                if entry.times.deleted is None and namespace in ("", entry.pod.template.namespace)
            }
        return {
            uid
            for uid, resource in self.owners.resources.items()
            if resource.kind == kind and namespace in ("", resource.namespace)
        } - self.owners.departed.keys()

    def set_state(self, *, ready: bool, stale: bool, unlisted: tuple[str, ...] = ()) -> None:
        if (ready, stale, unlisted) != (self.ready, self.stale, self.unlisted):
            self.ready, self.stale, self.unlisted = ready, stale, unlisted
            for listener in self.listeners:
                listener.reset()

    def put(self, record: Pod | Resource) -> None:
        if isinstance(record, Pod):
            self._put_pod(record)
        elif not self.holds(record):
            self._put_resource(record)

    def borrow(self, owner: Resource) -> None:
        """Keeps an owner that no watch has delivered, for as long as pods need it."""
        if owner.uid not in self.owners.resources:
            self._put_resource(owner._replace(addresses=()))
            self.owners.depart(owner.uid, self.clock())

    def delete(self, uid: str, *, keep: bool = True) -> None:
        """Removes what was stored for a UID. `keep` lets an owner live on for its pods."""
        if (entry := self.pods.get(uid)) is not None:
            if entry.times.deleted is None:
                self._delete_pod(entry)
        elif (resource := self.owners.resources.get(uid)) and uid not in self.owners.departed:
            self._index_resource(resource, -1)
            if keep and self.retention:
                self.owners.depart(uid, self.clock())
            else:
                self.owners.drop(uid)

    def expire(self, limit: float = inf) -> bool:
        """Drops up to `limit` records that are past the retention. True if some are left."""
        now = self.clock()
        horizon = now - self.retention
        while self.history.reaches_back_to(horizon):
            if (limit := limit - 1) < 0:
                return True
            self._drop_oldest()
        self.coverage.forget(horizon)
        self.owners.expire(now, self.retention)
        return False

    def _put_pod(self, pod: Pod) -> None:
        entry = self.pods.get(pod.uid)
        if entry is not None and entry.times.deleted is not None:
            # Restoring etcd brings deleted pods back.
            self._restate(entry, Times(born=entry.times.born, addressed=self.clock(), moved=True))
            entry.times = observe(entry.times, entry.pod, entry.pod, self.clock(), None)
        if entry is not None and entry.pod == pod:
            return
        self.writes += 1
        family = self.families.get(pod.template) or self._found_family(pod.template)
        if pod.template is not family.template:
            pod = pod._replace(template=family.template)
        if entry is not None:
            self._update_pod(entry, pod, family)
            return
        times = observe(UNOBSERVED, None, pod, self.clock(), self.coverage.blind_since)
        self.pods[pod.uid] = entry = Entry(pod, family, times)
        family.members.add(entry)
        keys = keys_of(pod)
        self.index.add(keys, entry)
        self._count_on_host(entry, 1)
        if self.ready:
            self.owners.awaited.pop(pod.uid, None)
            self._announce(keys, entry)
            self._owner_changed(pod.uid)

    def _update_pod(self, entry: Entry, pod: Pod, family: Family) -> None:
        old, now, blind = entry.pod, self.clock(), self.coverage.blind_since
        old_keys, keys = keys_of(old), keys_of(pod)
        released = []
        if old_keys != keys:
            released = self.history.claims_given_up(entry, pod, now if blind is None else blind)
            self.index.remove(old_keys, entry)
            self.index.add(keys, entry)
        rehosted = family is not entry.family or old.placement != pod.placement
        rehosted |= old.finished != pod.finished
        if rehosted:
            self._announce((), entry)
            self._count_on_host(entry, -1)
        entry.pod, entry.times = pod, observe(entry.times, old, pod, now, blind)
        if rehosted:
            self._count_on_host(entry, 1)
        if family is not entry.family:
            self._leave_family(entry)
            entry.family = family
            family.members.add(entry)
            self._owner_changed(pod.uid)
        self._announce(keys if old_keys == keys else (*old_keys, *keys), entry)
        for key, claim in released:
            self.index.add((key,), claim)
            self._remember(now, key, claim)

    def _delete_pod(self, entry: Entry) -> None:
        now = self.clock()
        self._restate(entry, observe_deletion(entry.times, now, self.coverage.blind_since))
        self._remember(now, entry.pod.uid, entry)

    def _restate(self, entry: Entry, times: Times) -> None:
        self._count_on_host(entry, -1)
        entry.times = times
        self._count_on_host(entry, 1)
        self._announce(keys_of(entry.pod), entry)

    def _remember(self, now: float, key: str, past: Entry | Claim) -> None:
        self.history.add(now, key, past)
        if not self.retention:
            self._drop_oldest()
        elif len(self.history) > self.max_history:
            self.evictions += 1
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        time, key, past = self.history.pop_oldest()
        self.coverage.forget(time)
        if isinstance(past, Claim):
            self._tell((key,), past.entry.pod)
            self.index.remove((key,), past)
        elif past.times.deleted == time and key in self.pods:
            self._purge(past)
            if key in self.owners.dependents and self.retention:
                self._put_resource(past.pod.as_resource())
                self.owners.depart(key, time)
            self._owner_changed(key)

    def _purge(self, entry: Entry) -> None:
        keys = keys_of(entry.pod)
        self._announce(keys, entry)
        del self.pods[entry.pod.uid]
        self.index.remove(keys, entry)
        self._count_on_host(entry, -1)
        self._leave_family(entry)

    def _found_family(self, template: Template) -> Family:
        self.families[template] = family = Family(template)
        self._expect_owners(template.references)
        self.owners.link(family, template.references)
        return family

    def _leave_family(self, entry: Entry) -> None:
        family = entry.family
        family.members.remove(entry)
        if not family.members:
            del self.families[family.template]
            self.owners.unlink(family, family.template.references)

    def _expect_owners(self, references: tuple[Reference, ...]) -> None:
        # Owners are listed after the pods, so one that is absent at the first sync is gone.
        if self.ready:
            for reference in self.rules.followable(references):
                uid = reference.uid
                if uid not in self.owners.dependents and self.resource(uid) is None:
                    self.owners.expect(reference, self.clock())

    def _put_resource(self, resource: Resource) -> None:
        self.writes += 1
        old = self.owners.resources.get(resource.uid)
        if self.owners.departed.pop(resource.uid, None) is None and old is not None:
            self._index_resource(old, -1)
        self._expect_owners(resource.references)
        self.owners.put(resource, old)
        self._index_resource(resource, 1)

    def _index_resource(self, resource: Resource, step: int) -> None:
        if resource.kind in (NODE, NAMESPACE):
            name = (resource.kind, resource.name)
            if step > 0:
                self.named_resources[name] = resource
            elif self.named_resources.get(name) == resource:
                del self.named_resources[name]
        if resource.kind == NODE:
            self.hosts.count_addresses(resource.name, resource.addresses, step)
            self._tell(list(self.hosts.addresses.get(resource.name, ())), None)
        if resource.addresses:
            self._index_addresses(resource.addresses, resource, step)

    def _count_on_host(self, entry: Entry, step: int) -> None:
        if (host := self.hosts.count_pod(entry, step)) is not None:
            self._index_addresses(host.placement.addresses, host, step)

    def _index_addresses(
        self, addresses: Sequence[str], holder: Resource | Host, step: int
    ) -> None:
        (self.index.add if step > 0 else self.index.remove)(addresses, holder)
        self._tell(addresses, None)

    def _owner_changed(self, uid: str) -> None:
        if uid in self.owners.dependents:
            for family in self.owners.families_under(uid):
                if family.walked:
                    family.walked, family.lineage = False, None
                    for entry in family.members:
                        self._announce(keys_of(entry.pod), entry)

    def _announce(self, keys: Sequence[str], entry: Entry) -> None:
        """Tells the listeners of these keys, and of all others that lead to the pod."""
        pod = entry.pod
        if entry in self.history.released:
            keys = (*keys, *self.history.released[entry])
        if pod.template.has_host_ports:
            keys = (*keys, *self.hosts.port_addresses(pod.placement))
        self._tell(keys, pod)

    def _tell(self, keys: Sequence[str], pod: Pod | None) -> None:
        for listener in self.listeners:
            listener.changed(keys, pod)
