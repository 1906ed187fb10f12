"""Writes down what a store holds, as the records of one run."""

import weakref
from collections.abc import Iterator, Sequence
from itertools import count
from math import inf
from typing import NamedTuple

from msgspec import msgpack, structs

from resolver.core.answer import NOW
from resolver.core.keys import Key, form_of
from resolver.core.records import SERVICE, Pod, Resource
from resolver.core.store.reader import Store
from resolver.core.time.claims import Basis, Claim
from resolver.core.walk import Lineage, WalkEnd
from resolver.history import format as stored
from resolver.history.conversion import store_claim, store_lineage, store_pod, store_resource
from resolver.history.format import RECORD_BITS, seconds_up


class Pending(NamedTuple):
    """A record that waits to be written. A later one with the same ID replaces it."""

    record: stored.Holding | stored.Lineage
    ended: int
    keys: dict[bytes, tuple[int, int]]
    dropped_keys: frozenset[bytes]


class _Shared:
    """A stored lineage. Its record ends when nothing refers to this any more."""

    __slots__ = ("__weakref__", "record")

    def __init__(self, record: stored.Lineage) -> None:
        self.record = record


class _PodVersion(NamedTuple):
    """The latest record of a pod."""

    id: int
    since: float
    shared: _Shared
    annotations: stored.Pairs
    keys: tuple[str, ...]


_ClaimName = tuple[int, str, str, stored.Window, bool]
"""Tells apart the claims on one key: the basis, the holder's name and UID, and the start.

The last field is true for an address that is inferred from ended pods alone."""


class Records:
    """Keeps one open record for each pod, and for each claim of a Node or Service.

    When a holder comes to answer differently, its record is closed and a new one goes on.
    """

    def __init__(self, store: Store, run: int) -> None:
        self.pending: dict[int, Pending] = {}
        self._store = store
        self._ids = count(run << RECORD_BITS)
        self._pods: dict[str, _PodVersion] = {}
        self._claims: dict[str, dict[_ClaimName, stored.Holding]] = {}
        self._by_content = weakref.WeakValueDictionary[bytes, _Shared]()
        self._by_lineage = weakref.WeakKeyDictionary[Lineage, _Shared]()
        self._unused: list[stored.Lineage] = []

    def write_pod(self, uid: str, changed: float, released: Sequence[tuple[str, Claim]]) -> None:
        """`changed` is when the first change came that has not been written yet."""
        if not (claims := self._store.own_claims(uid)):
            return
        pod = claims[0].holder
        assert isinstance(pod, Pod)
        shared, old = self._share(self._store.lineage(pod)), self._pods.get(uid)
        version = old or _PodVersion(next(self._ids), -inf, shared, pod.annotations, ())
        shared, is_new_version = _successor(version.shared, shared)
        is_new_version |= version.annotations != pod.annotations
        if not is_new_version:
            version = version._replace(shared=shared)
        for key, claim in released:
            ended = changed if claim.basis is Basis.UNIQUE_ID else claim.end.by
            own = version._replace(id=next(self._ids), keys=())
            now = claim._replace(holder=pod, state=claims[0].state, stopped=claims[0].stopped)
            self._put_pod(own, [now], key, inf, ended)
        # A pod's name is held until it is deleted.
        deleted = claims[0].end.by
        if is_new_version:
            self._put_pod(version, claims, "", changed, min(changed, deleted))
            version = _PodVersion(next(self._ids), changed, shared, pod.annotations, ())
        self._pods[uid] = self._put_pod(version, claims, "", inf, deleted)

    def forget_pod(self, uid: str) -> None:
        self._pods.pop(uid, None)

    def write_key(self, key: str, changed: float, now: float) -> None:
        """Writes the claims of Nodes and Services on a key."""
        before, after = self._claims.pop(key, {}), {}
        for name, new in self._resource_holdings(key):
            old = before.pop(name, None)
            if old and new.claims[0].end and name[0] != Basis.INFERRED_NODE_ADDRESS:
                # What is behind the Service now is no part of a claim that has ended.
                new = structs.replace(new, behind=old.behind)
            if old and old.behind != new.behind:
                self._put_claim(structs.replace(old, until=changed))
                new = structs.replace(new, id=next(self._ids), since=changed)
            elif old:
                new = structs.replace(new, id=old.id, since=old.since)
            else:
                new = structs.replace(new, id=next(self._ids))
            if new != old:
                self._put_claim(new)
            after[name] = new
        for old in before.values():
            # An inferred address goes without a trace when the node's last pod ends.
            if old.claims[0].end is None:
                claim = structs.replace(old.claims[0], end=(changed, now, True))
                self._put_claim(structs.replace(old, claims=(claim,)))
        if after:
            self._claims[key] = after

    def close_unused_lineages(self, now: float) -> None:
        while self._unused:
            self._put(self._unused.pop(), now)

    def _resource_holdings(self, key: str) -> Iterator[tuple[_ClaimName, stored.Holding]]:
        for claim in self._store.claims(Key(form_of(key), key), timed=False):
            if isinstance(holder := claim.holder, Resource):
                written, behind = store_claim(key, claim), None
                if holder.kind == SERVICE and written.end is None:
                    behind = self._store.workload_behind(holder, NOW)[0]
                of_ended_pods = claim.basis is Basis.INFERRED_NODE_ADDRESS and bool(written.end)
                yield (
                    (claim.basis, holder.name, holder.uid, claim.start, of_ended_pods),
                    stored.Holding(
                        id=0,
                        since=-inf,
                        until=inf,
                        claims=(written,),
                        state=claim.state,
                        resource=store_resource(holder),
                        behind=store_resource(behind) if behind else None,
                    ),
                )

    def _share(self, lineage: Lineage) -> _Shared:
        if (shared := self._by_lineage.get(lineage)) is None:
            record = store_lineage(lineage, self._store.rules)
            if (shared := self._by_content.get(content := msgpack.encode(record))) is None:
                record = structs.replace(record, id=next(self._ids))
                shared = self._by_content[content] = _Shared(record)
                weakref.finalize(shared, self._unused.append, record)
                self._put(record, inf)
            self._by_lineage[lineage] = shared
        return shared

    def _put_pod(
        self, version: _PodVersion, claims: list[Claim], key: str, until: float, ended: float
    ) -> _PodVersion:
        first = claims[0]
        assert isinstance(first.holder, Pod)
        holding = stored.Holding(
            version.id,
            version.since,
            until,
            tuple([store_claim(key, claim) for claim in claims]),
            first.state,
            store_pod(first.holder, version.annotations),
            version.shared.record.id,
            first.terminating_since,
            first.stopped,
        )
        keys = tuple([each[0] for each in holding.keyed_claims()])
        dropped = [stored.index_key(each) for each in version.keys if each not in keys]
        self._put(holding, ended, dropped)
        return version._replace(keys=keys)

    def _put_claim(self, holding: stored.Holding) -> None:
        end = holding.claims[0].end
        self._put(holding, min(end[1] if end else inf, holding.until))

    def _put(
        self, record: stored.Holding | stored.Lineage, ended: float, dropped: Sequence[bytes] = ()
    ) -> None:
        keys = record.index_entries() if isinstance(record, stored.Holding) else {}
        earlier = self.pending.get(record.id)
        dropped_keys = frozenset(dropped).union(earlier.dropped_keys if earlier else ())
        self.pending[record.id] = Pending(record, seconds_up(ended), keys, dropped_keys)


def _successor(old: _Shared, new: _Shared) -> tuple[_Shared, bool]:
    """The lineage to go on with, and whether the past keeps the old one."""
    before, after = old.record, new.record
    if old is new or _own_part(before) != _own_part(after):
        return new, old is not new
    if len(after.chain) < len(before.chain) and after.end != WalkEnd.COMPLETE:
        # That an owner can no longer be read does not change whose pod this is.
        return old, False
    # An owner that arrives late was the pod's owner all along.
    return new, before.end == WalkEnd.COMPLETE


def _own_part(lineage: stored.Lineage) -> tuple[object, ...]:
    """What the pod itself says, and the Services that select it."""
    return lineage.labels, lineage.references, lineage.containers, lineage.services
