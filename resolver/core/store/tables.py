"""The data that the reader and the writer share."""

from collections import Counter

from resolver.core.events import Listeners, OwnerChanged, ServiceChanged
from resolver.core.index import Index
from resolver.core.kinds import OwnerSource
from resolver.core.records import Kind, Resource, Template
from resolver.core.rules import Rules
from resolver.core.short_ids import ShortIds
from resolver.core.status import Status
from resolver.core.store.entries import Entry, Family, Released
from resolver.core.store.hosts import Host, Hosts
from resolver.core.store.owners import OwnerGraph
from resolver.core.store.services import Selections
from resolver.core.time.claims import Claim
from resolver.core.time.coverage import Coverage
from resolver.core.time.history import History, HistoryLimits

Claimant = Entry | Released | Claim | Host
"""A pod, a key that a pod has given up, a Node's or Service's claim, or an inferred node."""


class Tables:
    """Everything that is stored about one cluster. Only the writer changes it."""

    def __init__(
        self, name: str, rules: Rules, limits: HistoryLimits, owner_source: OwnerSource
    ) -> None:
        self.name = name
        self.rules = rules
        self.owner_source = owner_source
        self.status = Status()
        self.listeners = Listeners()
        self.index: Index[Claimant] = Index()
        self.pods: dict[str, Entry] = {}
        self.families: dict[Template, Family] = {}
        self.released: dict[Entry, list[str]] = {}
        """The keys that still lead to a pod though it has given them up."""
        self.ended_keys: Counter[str] = Counter()
        """How many ended claims of Nodes and Services each key has."""
        self.owners = OwnerGraph(rules, owner_source, self.owner_changed)
        self.by_name: dict[tuple[Kind, str], Resource] = {}
        """Nodes and Namespaces."""
        self.hosts = Hosts()
        self.selections = Selections()
        self.short_ids = ShortIds(lambda: self.index, self.index.__contains__)
        self.coverage = Coverage()
        self.history = History(limits, self.coverage)
        self.writes = 0

    def resource(self, uid: str) -> Resource | None:
        """Any stored object, as a link of a chain."""
        if (resource := self.owners.resources.get(uid)) is not None:
            return resource
        return entry.pod.as_resource() if (entry := self.pods.get(uid)) else None

    def other_keys(self, entry: Entry) -> list[str]:
        """The keys that can lead to a pod besides its present ones."""
        keys = [*self.released.get(entry, ())]
        if entry.pod.template.has_host_ports:
            keys += self.hosts.port_addresses(entry.pod.placement)
        return keys

    def owner_changed(self, uid: str) -> None:
        """Drops every lineage that may have been read from this object."""
        if uid not in self.owners.dependents:
            return
        for family in self.owners.families_under(uid):
            self.family_changed(family, uid)

    def family_changed(self, family: Family, cause: str) -> None:
        """Drops its lineage, and announces every key whose answer may have been derived from it."""
        if family.walked:
            family.walked, family.lineage = False, None
            keys = [key for e in family.members for key in (*e.pod.keys, *self.other_keys(e))]
            self.listeners.send(OwnerChanged(keys, cause))
            self.announce_services(family)

    def announce_services(self, family: Family) -> None:
        """The workload behind each Service that selects the family may have changed."""
        if self.status.ready and (family.services or self.selections.past_services):
            for service in self.selections.services_of(family):
                self.listeners.send(ServiceChanged(service.keys, service))
