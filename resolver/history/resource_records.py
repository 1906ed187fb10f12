"""Writes down the claims of Nodes and Services."""

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from msgspec import structs

from resolver.core.keys import Key, form_of
from resolver.core.records import SERVICE, Resource
from resolver.core.store.reader import Store
from resolver.core.time.claims import Basis, Claim
from resolver.core.time.window import Window
from resolver.history import format as stored
from resolver.history.backends import Backends
from resolver.history.conversion import store_claim, store_resource
from resolver.history.pending import PendingRecords


class _ClaimName(NamedTuple):
    """Tells apart the claims on one key."""

    basis: Basis
    name: str
    uid: str
    start: Window
    spec: tuple[object, ...]
    """A Service's selector and ports."""
    of_ended_pods: bool
    """The address is inferred from ended pods alone."""


class ResourceRecords:
    """Keeps one record for each claim, and one more each time a Service's workload changes.

    A late event can change the recent past, so the records of that are written again.
    """

    def __init__(self, store: Store, pending: PendingRecords, backends: Backends) -> None:
        self._store, self._pending, self._backends = store, pending, backends
        self._written: dict[str, dict[_ClaimName, list[stored.Holding]]] = {}
        """By key and claim, the records that may yet change, in the order of their times."""
        self._ignored: set[tuple[str, _ClaimName]] = set()

    def ignore_ended(self) -> None:
        """The claims that have ended so far will not be written."""
        for key in self._store.resource_keys():
            self._ignored.update([(key, name) for name, e in self._claims(key) if e.end.by != inf])

    def write(self, key: str, changed: float, now: float, settled: float) -> None:
        """`changed` is when the first unwritten change came. None is dated before `settled`."""
        before, after = self._written.pop(key, {}), {}
        claims = list(self._claims(key))
        for name, claim in claims:
            old = [each for each in before.pop(name, ()) if each.until > settled]
            after[name] = self._replace(old, self._versions(key, claim, old, settled))
        for name, old in before.items():
            if old[-1].claims[0].end is None:
                # An inferred address goes without a trace when the node's last pod ends.
                ends = [e.end for n, e in claims if n.of_ended_pods and n.name == name.name]
                end = min([Window(changed, now, True), *ends])
                ended = (structs.replace(old[-1].claims[0], end=end),)
                self._replace(old, [structs.replace(each, claims=ended) for each in old])
        if after:
            self._written[key] = after

    def _claims(self, key: str) -> Iterator[tuple[_ClaimName, Claim]]:
        for claim in self._store.claims(Key(form_of(key), key), timed=False):
            if isinstance(holder := claim.holder, Resource):
                ended = claim.basis is Basis.INFERRED_NODE_ADDRESS and claim.end.by != inf
                spec = holder.selector, holder.ports
                name = _ClaimName(claim.basis, holder.name, holder.uid, claim.start, spec, ended)
                if (key, name) not in self._ignored:
                    yield name, claim

    def _versions(
        self, key: str, claim: Claim, old: list[stored.Holding], settled: float
    ) -> list[stored.Holding]:
        """The claim's records as they should be, with no IDs yet."""
        holder = claim.holder
        assert isinstance(holder, Resource)
        since = max(settled, claim.start.after)
        changes = [(old[0].since, old[0].behind) if old else (-inf, None)]
        if holder.kind == SERVICE and since < claim.end.by:
            first_is_settled = bool(old) and max(old[0].since, claim.start.after) < settled
            for time, workload in self._backends.changes(holder, since, claim.end.by):
                behind = store_resource(workload) if workload else None
                if time == since and not first_is_settled:
                    changes[0] = changes[0][0], behind
                elif behind != changes[-1][1]:
                    changes.append((time, behind))
        untils = [*[time for time, _ in changes[1:]], inf]
        claims, resource = (store_claim(key, claim),), store_resource(holder)
        return [
            stored.Holding(0, time, until, claims, claim.state, resource=resource, behind=behind)
            for (time, behind), until in zip(changes, untils, strict=True)
        ]

    def _replace(
        self, old: list[stored.Holding], new: list[stored.Holding]
    ) -> list[stored.Holding]:
        """Writes what differs, and returns the new records with their IDs."""
        ids = [each.id for each in old[: len(new)]]
        ids += [self._pending.new_id() for _ in new[len(old) :]]
        new = [structs.replace(each, id=number) for each, number in zip(new, ids, strict=True)]
        # A record that is no longer needed is left to describe no time.
        unneeded = [structs.replace(each, until=each.since) for each in old[len(new) :]]
        for each in [*reversed(new), *unneeded]:
            if each not in old:
                end = each.claims[0].end
                self._pending.put(each, min(end[1] if end else inf, each.until))
        return new
