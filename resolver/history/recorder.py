"""Follows one store's changes, and turns them into the batches of one run."""

import secrets
from collections.abc import AsyncIterator
from math import inf

from msgspec import msgpack, structs

from resolver.core.events import (
    Event,
    FamilyLeft,
    Forgetting,
    KeysReleased,
    NodeChanged,
    OwnerChanged,
    PodChanged,
    ServiceChanged,
)
from resolver.core.selected import Selected
from resolver.core.store.reader import Store
from resolver.core.time.claims import Claim
from resolver.history import format as stored
from resolver.history.anchors import anchors_of
from resolver.history.backends import Backends
from resolver.history.conversion import store_kept
from resolver.history.database import Batch
from resolver.history.pending import PendingRecords
from resolver.history.records import PodRecords
from resolver.history.resource_records import ResourceRecords
from resolver.history.runs import MAX_UNNOTICED_DELAY
from resolver.runtime.clock import Clock
from resolver.runtime.pacing import Pacer

MAX_QUEUED = 50_000
"""Records and changes to pods that wait for the database. With more, the run ends."""
_RECORDS_PER_BATCH = 2000
_RUN_BITS = 23
_ANCHOR_INTERVAL = 60.0
# A change that is this recent may not have reached us yet.
_EVENT_LAG = 0.25


class Recorder:
    """Notes which pods and keys have changed, and reads them when the database has time.

    So a pod that changes often is written once, and the store itself is most of the queue.
    """

    def __init__(self, store: Store, clock: Clock, pacer: Pacer, last: "Recorder | None") -> None:
        """`last` is the recorder that this one takes over from."""
        same_cluster = not (last and last.is_of_another_cluster())
        # What the store remembers may be of another cluster, or dated by a clock that was wrong.
        with_past = same_cluster and (last is None or last._corrections == clock.corrections)
        self.store = store
        self.ended = ""
        """Why the run cannot go on, if it cannot."""
        self._clock, self._pacer = clock, pacer
        self._corrections: int = clock.corrections
        now = clock.now()
        self._since = store.forgotten_until if with_past else now
        # No two of the runs in a database may have one ID, and at most thousands are kept.
        run_id = secrets.randbelow(2**_RUN_BITS - 1) + 1
        kept = store_kept(store.rules)
        self._run = stored.Run(run_id, store.name, (), now, -inf, (), (), (), (), kept)
        self._pending, self._backends = PendingRecords(run_id), Backends(store)
        self._pod_records = PodRecords(store, self._pending)
        self._resource_records = ResourceRecords(store, self._pending, self._backends)
        if not with_past:
            self._pod_records.ignore_deleted()
            self._resource_records.ignore_ended()
        self._settled = max(self._since, store.watched_since)
        """No change that is still to be written affects a watched time before this."""
        self._pods = dict.fromkeys([pod.uid for pod in store.pods(deleted=with_past)], now)
        self._keys = dict.fromkeys(store.resource_keys(), now)
        """These two have when the first change came that has not been written."""
        self._released = store.released_claims() if with_past else {}
        self._released_count = 0
        self._left_count = 0
        """How many times pods have left their families since all changes were last written."""
        self._anchors = anchors_of(store)
        self._first_anchors: frozenset[str] = self._anchors.uids
        if last and same_cluster:
            self._first_anchors |= last._anchors.uids
        self._anchored = clock.monotonic()
        self._batches = 0
        self._unconfirmed: Batch | None = None
        self._registration = store.subscribe(self._note)

    @property
    def queued(self) -> int:
        return len(self._pods) + len(self._keys) + len(self._pending)

    @property
    def run_id(self) -> int:
        return self._run.id

    def stop(self, reason: str) -> None:
        self.ended = reason
        self._registration.cancel()
        self._pending.clear()
        self._released.clear()

    def is_of_another_cluster(self) -> bool:
        return bool(self._anchors.essential) and self._anchors.are_gone_from(self.store)

    async def batches(self) -> AsyncIterator[Batch]:
        """All that has changed so far. Asking for the next batch says that the last was written."""
        if self._unconfirmed:
            yield self._unconfirmed
            self._confirm()
        if self._corrections != self._clock.corrections:
            # What the run has dated by a clock that was wrong must not count as watched.
            until = min(self._run.until, self._clock.now(), self._clock.right_until)
            yield self._next_batch(structs.replace(self._run, until=until))
            self.stop("the clock was corrected")
            return
        run, pending = self._describe_run(), self._pending
        settled = min([run.until, *self.store.behind().values()]) - MAX_UNNOTICED_DELAY
        changes = [(self._write_pod, list(self._pods)), (self._write_key, list(self._keys))]
        for write, subjects in changes:
            for subject in subjects:
                write(subject)
                while len(pending) >= _RECORDS_PER_BATCH:
                    yield self._next_batch(self._run)
                    self._confirm()
                if self._pacer.is_due():
                    await self._pacer.pause()
        self._settled, self._left_count = max(self._settled, settled), 0
        self._backends.forget(self._settled)
        self._pod_records.close_unused_lineages(self._clock.now())
        while len(pending) > _RECORDS_PER_BATCH:
            yield self._next_batch(self._run)
            self._confirm()
        if not self.ended:
            yield self._next_batch(run)
            self._confirm()

    def _next_batch(self, run: stored.Run) -> Batch:
        taken = self._pending.take(_RECORDS_PER_BATCH)
        self._unconfirmed = Batch(
            self._batches,
            run,
            self._clock.now(),
            [(each.record.id, each.ended, msgpack.encode(each.record)) for each in taken],
            [(key, each.record.id, *span) for each in taken for key, span in each.keys.items()],
            [(key, each.record.id) for each in taken for key in each.dropped_keys],
        )
        return self._unconfirmed

    def _confirm(self) -> None:
        assert self._unconfirmed is not None
        self._run, self._unconfirmed = self._unconfirmed.run, None
        self._batches += 1

    def _describe_run(self) -> stored.Run:
        store, until = self.store, self._clock.now() - _EVENT_LAG
        overdue = self._clock.monotonic() > self._anchored + _ANCHOR_INTERVAL
        if (overdue or self._anchors.are_gone_from(store)) and self._anchors.may_renew(store):
            self._anchors, self._anchored = anchors_of(store), self._clock.monotonic()
            self._first_anchors = self._first_anchors or self._anchors.uids
        stretches = [(max(a, self._since), min(b, until)) for a, b in store.watched()]
        return structs.replace(
            self._run,
            anchors=tuple(sorted(self._first_anchors | self._anchors.uids)),
            until=until,
            covered=tuple([(since, end) for since, end in stretches if since < end]),
            behind=tuple([(*collection, since) for collection, since in store.behind().items()]),
            namespaces=store.status.namespaces,
            unlisted=store.status.unlisted,
        )

    def _write_pod(self, uid: str) -> None:
        if (changed := self._pods.pop(uid, None)) is not None and not self.ended:
            released: list[tuple[str, Claim]] = self._released.pop(uid, [])
            self._released_count = max(self._released_count - len(released), 0)
            self._pod_records.write(uid, changed, released, self._settled)

    def _write_key(self, key: str) -> None:
        if (changed := self._keys.pop(key, None)) is not None and not self.ended:
            self._resource_records.write(key, changed, self._clock.now(), self._settled)

    def _note(self, event: Event) -> None:
        if isinstance(event, PodChanged):
            if event.pod.uid not in self._pods:
                self._pods[event.pod.uid] = self._clock.now()
            return
        now = self._clock.now()
        if isinstance(event, OwnerChanged):
            for uid in self.store.claimant_uids(event.keys):
                self._pods.setdefault(uid, now)
        elif isinstance(event, NodeChanged | ServiceChanged):
            for key in event.keys:
                self._keys.setdefault(key, now)
        elif isinstance(event, KeysReleased):
            self._pods.setdefault(event.uid, now)
            self._released.setdefault(event.uid, []).extend(event.claims)
            self._released_count += len(event.claims)
        elif isinstance(event, FamilyLeft):
            self._backends.keep(Selected(event.lineage, event.since, event.until))
            self._left_count += 1
        elif isinstance(event, Forgetting):
            if event.uid:
                self._write_pod(event.uid)
                self._pod_records.forget(event.uid)
                if (pod := self.store.as_selected(event.uid)) and pod.until > self._settled:
                    self._backends.keep(pod)
            for key in event.claimed:
                self._write_key(key)
        if len(self._pending) + self._released_count + self._left_count > MAX_QUEUED:
            self.stop(f"more than {MAX_QUEUED} records were waiting")
