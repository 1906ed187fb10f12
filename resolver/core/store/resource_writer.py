"""Writes every object but pods to the store: owners, Nodes, Services and Namespaces."""

from collections.abc import Sequence
from functools import partial
from math import inf

from resolver.core.events import (
    Forgetting,
    NamespaceChanged,
    NodeChanged,
    ServiceChanged,
)
from resolver.core.records import CILIUM_NODE, NAMESPACE, NODE, SERVICE, Reference, Resource
from resolver.core.store.tables import Tables
from resolver.core.time.claims import Basis, Claim, State
from resolver.core.time.pod_times import created_in
from resolver.core.time.window import NEVER, ROUNDING, Arrival, Window

_MORE_THAN_OWNERS = frozenset((NODE, CILIUM_NODE, SERVICE, NAMESPACE))


class ResourceWriter:
    """Keeps the owner graph, and the claims of Nodes and Services, in step with each object."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._claims: dict[str, dict[str, Claim]] = {}
        """The open claims of each Node and Service, by its UID and then by key."""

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
        if resource is None or resource.kind not in _MORE_THAN_OWNERS:
            return
        keys = [key for each in (old, new) if each for key in each.keys]
        if resource.kind == SERVICE:
            self._reselect(resource.uid, old, new)
        elif resource.kind != CILIUM_NODE:
            name = (resource.kind, resource.name)
            if new:
                tables.by_name[name] = new
            elif tables.by_name.get(name) == old:
                del tables.by_name[name]
        if resource.kind in (NODE, CILIUM_NODE):
            for each, step in ((old, -1), (new, 1)):
                if each:
                    tables.hosts.count_addresses(each.name, each.keys, step)
        self._announce(keys, resource)
        self._update_claims(resource.uid, old, new, arrival)

    def _reselect(self, uid: str, old: Resource | None, new: Resource | None) -> None:
        tables = self._tables
        families = [*(tables.selections.remove_service(old) if old else ())]
        families += tables.selections.add_service(new) if new else ()
        for family in families:
            tables.family_changed(family, uid)

    def _update_claims(
        self, uid: str, old: Resource | None, new: Resource | None, arrival: Arrival
    ) -> None:
        tables, before = self._tables, self._claims.pop(uid, {})
        for key, claim in before.items():
            tables.index.remove((key,), claim)
        if new and (keys := new.keys):
            start = arrival.window if old else _creation(new, arrival.window)
            # The past keeps the selector and ports that it had, under claims of its own.
            unchanged = old is not None and (old.selector, old.ports) == (new.selector, new.ports)
            claims = self._claims[uid] = {}
            for key in keys:
                kept = before.pop(key, None) if unchanged else None
                since = kept.start if kept else start
                if old is None and key in new.other_addresses and not tables.status.is_snapshot:
                    since = _assignment(since, arrival.window)
                claims[key] = Claim(new, _basis(new, key), since, NEVER)
                tables.index.add((key,), claims[key])
        drop_service = None
        if before and old and old.selector:
            drop_service = tables.selections.past_services.add(old.namespace, old)
        for key, claim in before.items():
            state = State.LIVE if new else State.DELETED
            ended = claim._replace(end=arrival.window, state=state, released=True, past_only=True)
            tables.index.add((key,), ended)
            tables.ended_keys[key] += 1
            tables.history.add(arrival, partial(self._drop_claim, key, ended))
        if drop_service:
            # It is dropped after its claims, as their past needs the pods that it selected.
            tables.history.add(arrival, drop_service)

    def _drop_claim(self, key: str, claim: Claim) -> None:
        assert isinstance(claim.holder, Resource)
        tables = self._tables
        tables.listeners.send(Forgetting(claimed=(key,)))
        tables.index.remove((key,), claim)
        tables.ended_keys[key] -= 1
        if not tables.ended_keys[key]:
            del tables.ended_keys[key]
        self._announce([key], claim.holder)

    def _announce(self, keys: Sequence[str], resource: Resource) -> None:
        tables = self._tables
        if resource.kind in (NODE, CILIUM_NODE):
            # A Node overrides what pods imply about it, and lends its UID to its CiliumNode.
            inferred = tables.hosts.addresses.get(resource.name, ())
            tables.listeners.send(NodeChanged([*keys, *inferred], resource.name, resource))
        elif resource.kind == SERVICE:
            tables.listeners.send(ServiceChanged(keys, resource))
        else:
            tables.listeners.send(NamespaceChanged((), resource.name))


def _basis(resource: Resource, key: str) -> Basis:
    other = key in resource.other_addresses
    if resource.kind == SERVICE:
        return Basis.EXTERNAL_ADDRESS if other else Basis.SERVICE
    return Basis.OTHER_NODE_ADDRESS if other else Basis.NODE_ADDRESS


def _creation(resource: Resource, event: Window) -> Window:
    """When an object was created, and so got the addresses that it has from the start."""
    if event.is_snapshot:
        return Window(resource.created, resource.created, True)
    if event.after == -inf:
        return Window(resource.created, resource.created + ROUNDING, True)
    return created_in(resource.created, event)


def _assignment(creation: Window, event: Window) -> Window:
    """A tunnel or a load balancer may have come at any time before we first saw the object."""
    return Window(creation.after, max(creation.by, event.by), event.observed)
