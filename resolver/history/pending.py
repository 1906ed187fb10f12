"""The records of one run that wait to be written."""

from collections.abc import Sequence
from itertools import count, islice
from typing import NamedTuple

from resolver.history import format as stored
from resolver.history.format import RECORD_BITS, seconds_up


class Pending(NamedTuple):
    """A record that waits to be written. A later one with the same ID replaces it."""

    record: stored.Holding | stored.Lineage
    ended: int
    keys: dict[bytes, tuple[int, int]]
    dropped_keys: frozenset[bytes]


class PendingRecords:
    """A queue in which each record comes after those that were put for it to rely on."""

    def __init__(self, run: int) -> None:
        self._ids = count(run << RECORD_BITS)
        self._by_id: dict[int, Pending] = {}

    def __len__(self) -> int:
        return len(self._by_id)

    def new_id(self) -> int:
        return next(self._ids)

    def put_lineage(self, record: stored.Lineage, ended: float) -> None:
        """One that is already waiting keeps its place, ahead of its pods."""
        self._by_id[record.id] = Pending(record, seconds_up(ended), {}, frozenset())

    def put(self, record: stored.Holding, ended: float, dropped: Sequence[bytes] = ()) -> None:
        """`dropped` are the index keys that the record had, and no longer has."""
        earlier = self._by_id.pop(record.id, None)
        dropped_keys = frozenset(dropped).union(earlier.dropped_keys if earlier else ())
        keys = record.index_entries()
        self._by_id[record.id] = Pending(record, seconds_up(ended), keys, dropped_keys)

    def take(self, limit: int) -> list[Pending]:
        return [self._by_id.pop(each) for each in list(islice(self._by_id, limit))]

    def clear(self) -> None:
        self._by_id.clear()
