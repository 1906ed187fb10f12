"""The store's read interface. All that it returns are values, which later writes leave alone."""

from collections.abc import Iterable, Iterator
from math import inf
from typing import NamedTuple

from resolver.core.answer import NOW, Answer, Outcome
from resolver.core.events import Listener, Registration
from resolver.core.keys import MAX_PORT, Key, form_of
from resolver.core.kinds import Access, KindStatus
from resolver.core.records import CILIUM_NODE, NAMESPACE, NODE, SERVICE, Kind, Pod, Resource
from resolver.core.selected import Selected, sole_workload
from resolver.core.status import Status
from resolver.core.store.claims import claims_on, host_port_claims
from resolver.core.store.entries import Entry, Released
from resolver.core.store.tables import Tables
from resolver.core.time.claims import Basis, Claim
from resolver.core.time.coverage import Collection, Stretch
from resolver.core.walk import Lineage, walk

_SNAPSHOT_KIND = KindStatus(Access.LISTED)
_NEW_KIND = KindStatus()


class Counts(NamedTuple):
    """How much a store holds, and how much has passed through it."""

    pods: int
    owners: int
    keys: int
    history_records: int
    evictions: int
    writes: int


class Store:
    """Reads one cluster's objects and their claims. Nothing here changes what is stored."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._peek = tables.index.peek
        self.name = tables.name
        self.rules = tables.rules
        self.retention = tables.history.limits.retention
        self.owners = Owners(tables)

    @property
    def status(self) -> Status:
        return self._tables.status

    def subscribe(self, listener: Listener) -> Registration:
        return self._tables.listeners.subscribe(listener)

    def counts(self) -> Counts:
        tables = self._tables
        return Counts(
            pods=len(tables.pods),
            owners=len(tables.owners.resources),
            keys=len(tables.index),
            history_records=len(tables.history),
            evictions=tables.history.evictions,
            writes=tables.writes,
        )

    def keys(self) -> list[str]:
        """Every key that something claims or has claimed, in its indexed spelling."""
        return list(self._tables.index)

    def has_key(self, key: str) -> bool:
        return self._peek(key) is not None

    def pods(self, *, deleted: bool) -> list[Pod]:
        """The pods that exist, and with `deleted` also those that are only remembered."""
        entries = self._tables.pods.values()
        return [entry.pod for entry in entries if deleted or not entry.deleted]

    def pod(self, uid: str) -> Pod | None:
        return entry.pod if (entry := self._tables.pods.get(uid)) else None

    def claimant_uids(self, keys: Iterable[str]) -> list[str]:
        """Of the stored pods that report any of these keys."""
        get = self._tables.index.get
        return [each.pod.uid for key in keys for each in get(key) if type(each) is Entry]

    def sole_claimant(self, key: str) -> Pod | None:
        """The pod that has this key, if nothing else claims it."""
        entry = self._peek(key)
        return entry.pod if type(entry) is Entry else None

    def uncontested_answer(self, key: str) -> Answer | None:
        """The present answer in the commonest case, where there is nothing to rank or to mark."""
        entry = self._peek(key)
        if type(entry) is not Entry or key in entry.pod.container_ids or self._tables.status.stale:
            return None
        lineage = entry.family.lineage or self._walk(entry)
        stopped = entry.times.stopped.after
        return Answer(Outcome.POD, self.name, entry.pod, lineage, entry.state, stopped)

    def sole_address_start(self, address: str) -> float:
        """Since when the pod of an `uncontested_answer` has certainly had the address."""
        entry = self._peek(address)
        assert type(entry) is Entry
        return entry.times.address_start(entry.pod).by

    def claims(self, key: Key, *, timed: bool) -> list[Claim]:
        """Every claim on a key, present and past. With `timed`, only as far as it is known."""
        return claims_on(self._tables, key, timed)

    def host_port_claims(self, node: str, key: Key, *, timed: bool) -> list[Claim]:
        """The claims of a node's pods on one of its addresses, with a port."""
        return host_port_claims(self._tables, node, key, timed)

    def own_claims(self, uid: str) -> list[Claim]:
        """One claim for each basis on which a pod has keys, beginning with that on its name."""
        return entry.own_claims() if (entry := self._tables.pods.get(uid)) else []

    def as_selected(self, uid: str) -> Selected | None:
        """A stored pod as a Service would count it, unless its namespace has none."""
        entry = self._tables.pods[uid]
        if not self._tables.selections.has_services_in(entry.pod.template.namespace):
            return None
        return Selected(self.lineage(entry.pod), entry.labelled_since, entry.times.stopped.by)

    def released_claims(self) -> dict[str, list[tuple[str, Claim]]]:
        """By pod UID: the keys that it has given up, each with its claim."""
        get = self._tables.index.get
        return {
            entry.pod.uid: [
                (key, each.claim())
                for key in set(keys)
                for each in get(key)
                if isinstance(each, Released) and each.entry is entry
            ]
            for entry, keys in self._tables.released.items()
        }

    def resource_keys(self) -> set[str]:
        """Every key that a Node or Service claims, with the addresses that pods give for nodes."""
        tables = self._tables
        keys = {key for each in tables.hosts.addresses.values() for key in each}
        keys.update([key for each in tables.owners.resources.values() for key in each.keys])
        return keys | tables.ended_keys.keys()

    def exists(self, uid: str) -> bool:
        """Whether an object with this UID is in the cluster, as far as we know."""
        if entry := self._tables.pods.get(uid):
            return not entry.deleted
        return uid in self._tables.owners.resources and uid not in self._tables.owners.departed

    def ports(self, address: str) -> set[int]:
        """Every port but the node ports with which an address or DNS name may answer otherwise."""
        pods: list[Pod] = []
        numbers = set()
        for claim in self.claims(Key(form_of(address), address), timed=False):
            if isinstance(holder := claim.holder, Pod):
                pods.append(holder)
            elif holder.kind == NODE:
                on_node = self._tables.hosts.port_holders.get(holder.name or address, ())
                pods += [entry.pod for entry in on_node]
            elif claim.basis is Basis.EXTERNAL_ADDRESS:
                numbers |= {port.number for port in holder.ports}
        declared = [port for pod in pods for each in pod.template.containers for port in each.ports]
        numbers |= {number for port in declared for number in (port.number, port.host_port)}
        return {number for number in numbers if 0 < number <= MAX_PORT}

    def first_starting_pod(self, node: str) -> float:
        """When the oldest of the node's pods that have not reported an address was created."""
        starting = self._tables.hosts.starting.get(node, ())
        return min((entry.pod.created for entry in starting), default=inf)

    def lineage(self, pod: Pod) -> Lineage:
        """The owner chain and workload of a stored pod."""
        entry = self._tables.pods[pod.uid]
        return entry.family.lineage or self._walk(entry)

    def selected(self, service: Resource, *, past: bool = False) -> list[Selected]:
        """The stored pods that a Service's selector matches. With `past`, also those it did."""
        selected = self._tables.selections.past_pods_of(service) if past else []
        for family in self._tables.selections.families_of(service):
            lineage = family.lineage or self._walk(next(iter(family.members)))
            if not lineage.personal:
                until = inf if family.running else family.until
                selected.append(Selected(lineage, family.since, until))
                continue
            for entry in family.members:
                since = entry.labelled_since
                selected.append(Selected(self._walk(entry), since, entry.times.stopped.by))
        return selected

    def workload_behind(
        self, service: Resource, time: float
    ) -> tuple[Resource | None, list[float]]:
        """The one workload of the pods that it selected then, and when that can change."""
        if time == NOW:
            return sole_workload([each for each in self.selected(service) if each.until == inf]), []
        selected = self.selected(service, past=True)
        running = [each for each in selected if each.since <= time < each.until]
        return sole_workload(running), [e for each in selected for e in (each.since, each.until)]

    def complete(self, short_id: str) -> list[str]:
        """The container IDs that begin with these digits."""
        return self._tables.short_ids.find(short_id)

    def named(self, kind: Kind, name: str) -> Resource | None:
        """A Node or a Namespace."""
        return self._tables.by_name.get((kind, name))

    def coverage(self, time: float, namespace: str = "") -> Stretch:
        """Whether we missed no event around that time: of one namespace's pods, or of anything."""
        return self._tables.coverage.around(time, namespace)

    @property
    def watched_since(self) -> float:
        """When we began to follow the cluster's events."""
        return self._tables.coverage.began

    def gaps(self) -> list[Stretch]:
        """The stretches in which we may have missed events, in order."""
        return self._tables.coverage.gaps()

    def watched(self) -> list[tuple[float, float]]:
        """The stretches in which we have missed no event, even those that are forgotten."""
        return self._tables.coverage.watched()

    @property
    def forgotten_until(self) -> float:
        """Claims that ended before this time may have been dropped."""
        return self._tables.coverage.forgotten_until

    def behind(self) -> dict[Collection, float]:
        """The watches that have fallen behind, and since when."""
        return self._tables.coverage.behind()

    def _walk(self, entry: Entry) -> Lineage:
        lineage = walk(self.owners, entry.pod, entry.family.services)
        entry.family.walked = True
        if not lineage.personal:
            entry.family.lineage = lineage
        return lineage


class Owners:
    """Reads one cluster's owner graph."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._graph = tables.owners
        self.cluster = tables.name
        self.rules = tables.rules

    def get(self, uid: str) -> Resource | None:
        """Any stored object, as a link of a chain."""
        return self._tables.resource(uid)

    def existing(self) -> list[Resource]:
        """The objects other than pods that exist as far as we know."""
        departed = self._graph.departed
        return [each for uid, each in self._graph.resources.items() if uid not in departed]

    def status(self, kind: Kind) -> KindStatus:
        default = _SNAPSHOT_KIND if self._tables.status.is_snapshot else _NEW_KIND
        return self._graph.statuses.get(kind, default)

    def is_expected(self, uid: str) -> bool:
        """Whether a reference has named this owner so recently that it may yet arrive."""
        return uid in self._graph.awaited

    def request(self, owner: Resource) -> None:
        """Asks the source to find out soon whether an expected owner exists."""
        self._tables.owner_source.fetch(owner)

    def followed_kinds(self) -> set[Kind]:
        """The kinds that references which a walk may follow have named."""
        return set(self._graph.named)

    def referenced_kinds(self) -> set[Kind]:
        """The kinds that any reference names."""
        lists = [template.local_references for template in self._tables.families]
        lists += [resource.references for resource in self._graph.resources.values()]
        return {reference.kind for references in lists for reference in references}

    def is_needed(self, kind: Kind) -> bool:
        """Whether a pod's walk may reach this kind. The owners of a Node or Service seldom do."""
        return any(map(self._may_lead_to_pods, self._dependents(kind)))

    def has_any_named(self, kind: Kind) -> bool:
        """Whether any of the references to this kind names an object that is stored."""
        return any(map(self._graph.resources.get, self._graph.named.get(kind, ())))

    def _dependents(self, kind: Kind) -> Iterator[object]:
        for uid in self._graph.named.get(kind, ()):
            yield from self._graph.dependents[uid]

    def _may_lead_to_pods(self, dependent: object) -> bool:
        if not isinstance(dependent, str) or dependent in self._graph.dependents:
            return True
        return self._graph.resources[dependent].kind not in (NODE, CILIUM_NODE, SERVICE, NAMESPACE)
