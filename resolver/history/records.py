"""Writes down a store's pods, and the lineages that they share."""

import weakref
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from msgspec import msgpack, structs

from resolver.core.records import Pod
from resolver.core.store.reader import Store
from resolver.core.time.claims import Basis, Claim
from resolver.core.walk import Lineage, WalkEnd
from resolver.history import format as stored
from resolver.history.conversion import store_claim, store_lineage, store_pod
from resolver.history.pending import PendingRecords


class _Shared:
    """A stored lineage. Its record ends when nothing refers to this any more."""

    __slots__ = ("__weakref__", "record")

    def __init__(self, record: stored.Lineage) -> None:
        self.record = record


class _Version(NamedTuple):
    """One record of a pod, which describes it from `since` up to `until`."""

    id: int
    since: float
    until: float
    shared: _Shared
    annotations: stored.Pairs
    keys: tuple[str, ...] = ()
    claims: tuple[stored.Claim, ...] = ()
    """For a closed record, as they were last written."""


class PodRecords:
    """Keeps one open record for each pod. When the pod comes to answer differently, that is closed
    and a new one goes on.

    A late event can move a claim's start or end into a closed record's time, so the recent ones
    are written again.
    """

    def __init__(self, store: Store, pending: PendingRecords) -> None:
        self._store, self._pending = store, pending
        self._open: dict[str, _Version] = {}
        self._closed: dict[str, list[_Version]] = {}
        self._ignored: set[str] = set()
        self._by_content = weakref.WeakValueDictionary[bytes, _Shared]()
        self._by_lineage = weakref.WeakKeyDictionary[Lineage, _Shared]()
        self._unused: list[stored.Lineage] = []

    def ignore_deleted(self) -> None:
        """The pods that have been deleted so far will not be written."""
        store = self._store
        self._ignored = {pod.uid for pod in store.pods(deleted=True) if not store.exists(pod.uid)}

    def write(
        self, uid: str, changed: float, released: Sequence[tuple[str, Claim]], settled: float
    ) -> None:
        """`changed` is when the first unwritten change came. None is dated before `settled`."""
        # A restore of etcd can bring an ignored pod back.
        is_ignored = uid in self._ignored and not self._store.exists(uid)
        if is_ignored or not (claims := self._store.own_claims(uid)):
            return
        self._ignored.discard(uid)
        first = claims[0]
        pod = first.holder
        assert isinstance(pod, Pod)
        shared = self._share(self._store.lineage(pod))
        closed = [each for each in self._closed.pop(uid, ()) if each.until > settled]
        if (version := self._open.get(uid)) is None:
            version = _Version(self._pending.new_id(), -inf, inf, shared, pod.annotations)
        shared, is_new_version = _successor(version.shared, shared)
        if is_new_version or version.annotations != pod.annotations:
            closed.append(version._replace(until=changed))
            version = _Version(self._pending.new_id(), changed, inf, shared, pod.annotations)
        elif shared is not version.shared:
            version = version._replace(shared=shared)
        for key, claim in released:
            ended = changed if claim.basis is Basis.UNIQUE_ID else claim.end.by
            as_now = [claim._replace(holder=pod, state=first.state, stopped=first.stopped)]
            for each in (*closed, version):
                if claim.start.after < each.until and each.since < claim.end.by:
                    self._put(each._replace(id=self._pending.new_id(), keys=()), as_now, key, ended)
        # A pod's name is held until it is deleted.
        self._open[uid] = self._put(version, claims, "", first.end.by)
        if closed:
            written = tuple([store_claim("", claim) for claim in claims])
            for index, each in enumerate(closed):
                if released or each.claims != written:
                    each = self._put(each, claims, "", first.end.by)
                    closed[index] = each._replace(claims=written)
            self._closed[uid] = closed

    def forget(self, uid: str) -> None:
        """The store is about to drop this pod."""
        self._ignored.discard(uid)
        self._closed.pop(uid, None)
        self._open.pop(uid, None)

    def close_unused_lineages(self, now: float) -> None:
        while self._unused:
            self._pending.put_lineage(self._unused.pop(), now)

    def _share(self, lineage: Lineage) -> _Shared:
        if (shared := self._by_lineage.get(lineage)) is None:
            record = store_lineage(lineage, self._store.rules)
            if (shared := self._by_content.get(content := msgpack.encode(record))) is None:
                record = structs.replace(record, id=self._pending.new_id())
                shared = self._by_content[content] = _Shared(record)
                weakref.finalize(shared, self._unused.append, record)
                self._pending.put_lineage(record, inf)
            self._by_lineage[lineage] = shared
        return shared

    def _put(self, version: _Version, claims: list[Claim], key: str, ended: float) -> _Version:
        first = claims[0]
        assert isinstance(first.holder, Pod)
        holding = stored.Holding(
            version.id,
            version.since,
            version.until,
            tuple([store_claim(key, claim) for claim in claims]),
            first.state,
            store_pod(first.holder, version.annotations),
            version.shared.record.id,
            first.terminating_since,
            first.stopped,
        )
        keys = tuple([each[0] for each in holding.keyed_claims()])
        dropped = [stored.index_key(each) for each in version.keys if each not in keys]
        self._pending.put(holding, min(ended, version.until), dropped)
        return version._replace(keys=keys)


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
