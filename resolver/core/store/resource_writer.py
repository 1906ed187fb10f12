"""Writes every object but pods to the store: owners, Nodes, Services and Namespaces."""

from collections.abc import Sequence
from functools import partial
from math import inf

from resolver.core.events import NamespaceChanged, NodeChanged, ServiceChanged
from resolver.core.records import NAMESPACE, NODE, SERVICE, Reference, Resource
from resolver.core.store.tables import Tables
from resolver.core.time.claims import Basis, Claim, State
from resolver.core.time.pod_times import created_in
from resolver.core.time.window import NEVER, Arrival, Window


class ResourceWriter:
    """Keeps the owner graph, and the claims of Nodes and Services, in step with each object."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._claims: dict[str, dict[str, Claim]] = {}
        """The open claims of each Node and Service, by its UID and then by address."""

    def put(self, resource: Resource, arrival: Arrival) -> None:
        owners = self._tables.owners
        old = None if resource.uid in owners.departed else owners.resources.get(resource.uid)
        if old != resource:
            self._store(resource, arrival)
            self._replace(old, resource, arrival)

    def borrow(self, owner: Resource, arrival: Arrival) -> None:
        """Keeps an owner that no watch vouches for, for as long as pods need it."""
        if owner.uid not in self._tables.owners.resources:
            self._store(owner, arrival)
            self._tables.owners.depart(owner.uid, arrival.monotonic)

    def delete(self, resource: Resource, arrival: Arrival, *, keep: bool) -> None:
        tables = self._tables
        self._replace(resource, None, arrival)
        if keep and tables.history.limits.retention:
            tables.owners.depart(resource.uid, arrival.monotonic)
        else:
            tables.owners.drop(resource.uid)

    def expect_owners(self, references: tuple[Reference, ...], arrival: Arrival) -> None:
        """Notes the owners that are named for the first time and have not arrived yet."""
        tables = self._tables
        # Owners are listed after the pods, so one that is absent at the first sync is gone.
        if tables.status.ready:
            for reference in tables.rules.followable(references):
                uid = reference.uid
                if uid not in tables.owners.dependents and tables.resource(uid) is None:
                    tables.owners.expect(reference, arrival.monotonic)

    def _store(self, resource: Resource, arrival: Arrival) -> None:
        self._tables.writes += 1
        self.expect_owners(resource.references, arrival)
        self._tables.owners.put(resource)

    def _replace(self, old: Resource | None, new: Resource | None, arrival: Arrival) -> None:
        """Updates what Nodes, Services and Namespaces have besides a place in the owner graph."""
        resource, tables = new or old, self._tables
        if resource is None or resource.kind not in (NODE, SERVICE, NAMESPACE):
            return
        name = (resource.kind, resource.name)
        if resource.kind != SERVICE:
            if new:
                tables.by_name[name] = new
            elif tables.by_name.get(name) == old:
                del tables.by_name[name]
        if resource.kind == NODE:
            for each, step in ((old, -1), (new, 1)):
                if each:
                    tables.hosts.count_addresses(each.name, each.addresses, step)
        self._announce([each for one in (old, new) if one for each in one.addresses], resource)
        self._update_claims(resource.uid, new, arrival, is_new=old is None)

    def _update_claims(
        self, uid: str, resource: Resource | None, arrival: Arrival, *, is_new: bool
    ) -> None:
        tables, before = self._tables, self._claims.pop(uid, {})
        for address, claim in before.items():
            tables.index.remove((address,), claim)
        if resource and resource.addresses:
            basis = Basis.NODE_ADDRESS if resource.kind == NODE else Basis.CLUSTER_IP
            start = _creation(resource, arrival.window) if is_new else arrival.window
            claims = self._claims[uid] = {}
            for address in resource.addresses:
                kept = before.pop(address, None)
                claims[address] = Claim(resource, basis, kept.start if kept else start, NEVER)
                tables.index.add((address,), claims[address])
        for address, claim in before.items():
            state = State.LIVE if resource else State.DELETED
            ended = claim._replace(end=arrival.window, state=state, released=True, past_only=True)
            tables.index.add((address,), ended)
            tables.history.add(arrival, partial(self._drop_claim, address, ended))

    def _drop_claim(self, address: str, claim: Claim) -> None:
        assert isinstance(claim.holder, Resource)
        self._tables.index.remove((address,), claim)
        self._announce([address], claim.holder)

    def _announce(self, addresses: Sequence[str], resource: Resource) -> None:
        tables = self._tables
        if resource.kind == NODE:
            # An address that is only inferred also answers with this Node's UID.
            inferred = tables.hosts.addresses.get(resource.name, ())
            tables.listeners.send(NodeChanged([*addresses, *inferred], resource.name))
        elif resource.kind == SERVICE:
            tables.listeners.send(ServiceChanged(addresses, resource))
        else:
            tables.listeners.send(NamespaceChanged((), resource.name))


def _creation(resource: Resource, event: Window) -> Window:
    """An object is taken to have had the addresses that we first see it with from its creation."""
    if event.after == -inf:
        return Window(resource.created, resource.created, True)
    return created_in(resource.created, event)
