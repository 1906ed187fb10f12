"""What enrichment needs of an export request, whichever way it is encoded."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, Protocol

from msgspec import Struct

from resolver.protocols.otlp.attributes import Attributes
from resolver.protocols.otlp.awaited import Awaited, Occasion
from resolver.protocols.otlp.byte_budget import Reservation
from resolver.protocols.otlp.pacing import ExportPacer
from resolver.protocols.otlp.sent import OPAQUE, Sent
from resolver.protocols.otlp.signals import Signal
from resolver.protocols.otlp.status import too_large
from resolver.protocols.otlp.times import TimeRange
from resolver.runtime.waiting import Lookup

MAX_RESOURCES = 100_000
MAX_RESOURCE_BYTES = 256 * 1024
MAX_ATTRIBUTES = 1024
# The objects that stand for one resource, and its edit, take about this much memory.
_BYTES_PER_RESOURCE = 1024

UNREAD: Sent = {"k8s.pod.uid": OPAQUE}
"""Stands for a resource that is over those limits. It matches no pod, and so passes unchanged."""


class Edit(Struct, frozen=True, gc=False):
    """How to change one resource. It holds until an event names a key that it was derived from.

    There can be 100,000 at once, so it holds nothing that the garbage collector must visit.
    """

    kept: bytes | None
    """The resource without the values that are replaced, where there are any."""
    own: bytes
    """Encoded attributes to append. Empty if the resource stays as it is."""
    shared: bytes
    """More of them, as one object for all sibling pods."""
    timed: bool
    """Whether it is only for records that were made from `since` up to `until`."""
    since: float
    until: float
    awaited: tuple[tuple[Any, ...], ...]
    """The fields of each `Awaited`: those of its lookup, and then those of its occasion."""
    result: str
    reason: str
    """Why it has no pod, or "" if it has one."""
    has_unknown_key: bool
    """Memory does not know one of the resource's keys, so the history may decide otherwise."""
    tally: int
    weight: int
    """Roughly the bytes that keeping it costs."""
    origin: tuple[str, str] | None
    """The `Origin` by which the ends in its records are named, if they are."""

    def all_awaited(self) -> Iterator[Awaited]:
        for key, at, cluster, *occasion in self.awaited:
            yield Awaited(Lookup(key, at, cluster), Occasion(*occasion))


class Request(Protocol):
    """An export request, of which only the resources are parsed.

    No step holds the event loop for long. Only `parse` and `read` raise `ExportError`.
    """

    resources: list[bytes]

    @classmethod
    async def parse(
        cls, signal: Signal, raw: bytes, pacer: ExportPacer, memory: Reservation
    ) -> "Request":
        """Enlarges `memory` for the resources that it finds."""

    async def time_range(self, arrival: float) -> TimeRange:
        """A range that holds all of `time_ranges`, at a fraction of their cost.

        It may also hold `arrival` and logs' observed times, and be 4.3 s wider at each end.
        """

    async def time_ranges(self, arrival: float) -> list[TimeRange]:
        """When each resource's records were made: spans' starts and ends, points' and logs' times.

        A log without a time has its observed time. A missing time counts as `arrival`, and so does
        a resource without records. Records that cannot be read give `ANY_TIME`, and no error.
        """

    async def edited(self, edits: Sequence[Edit]) -> bytes:
        """The request, after one edit for each resource. No other method may follow it."""

    @staticmethod
    def read(resource: bytes) -> Sent: ...

    @staticmethod
    def without(resource: bytes, keys: Collection[str]) -> bytes: ...

    @staticmethod
    def encode(attributes: Attributes) -> bytes:
        """In a form that can be concatenated."""


def admit_resources(found: int, more: int, memory: Reservation) -> None:
    """Raises `ExportError` unless a request that has `found` resources may have `more`."""
    if found + more > MAX_RESOURCES:
        raise too_large(f"the request has over {MAX_RESOURCES} resources")
    memory.resize(memory.size + more * _BYTES_PER_RESOURCE)


def gather(pairs: Iterable[tuple[str, str]]) -> Sent:
    """Receivers differ on which of a repeated key's values counts, so we trust none."""
    sent: dict[str, str] = {}
    for key, value in pairs:
        if sent.setdefault(key, value) != value:
            sent[key] = OPAQUE
    return sent
