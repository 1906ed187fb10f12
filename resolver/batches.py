"""Splits any number of keys into BatchResolve requests. It does no I/O and needs no gRPC."""

from collections.abc import Generator, Iterable, Sequence
from datetime import datetime
from types import NoneType
from typing import NamedTuple, TypedDict, cast

from resolver.core.keys import MAX_BATCH_KEYS, MAX_KEY_LENGTH
from resolver.v1 import resolver_pb2 as pb

Time = datetime | float | None
"""A datetime or Unix seconds. None stands for the default time."""


class ResolveOptions(TypedDict, total=False):
    """The options of resolver.v1.ResolveRequest, as a caller gives them."""

    at: Time
    wait: float
    cluster: str
    owner_kind: str
    brief: bool


class Options(NamedTuple):
    """What a caller asked for besides the keys, with the defaults filled in."""

    at: Time = None
    wait: float = 0
    cluster: str = ""
    owner_kind: str = ""
    brief: bool = False


class Batches:
    """Gathers one answer for each key, in order, from as many calls as that takes.

    For each request that it yields, call `accept` with the reply, or else `shrink`.
    """

    def __init__(self, keys: Iterable[str], times: Iterable[Time] | None, options: Options) -> None:
        self._keys = shortened(keys)
        self._times = None if times is None else _in_seconds(times)
        if self._times is not None and len(self._times) != len(self._keys):
            raise ValueError(f"times has {len(self._times)} entries for {len(self._keys)} keys")
        self._options = options
        self._size = min(MAX_BATCH_KEYS, len(self._keys))
        self.answers: list[pb.Answer] = []

    def __iter__(self) -> Generator[pb.BatchResolveRequest, None, None]:
        options = self._options
        while (start := len(self.answers)) < len(self._keys):
            request = pb.BatchResolveRequest(
                keys=self._keys[start : start + self._size],
                cluster=options.cluster,
                owner_kind=options.owner_kind,
                brief=options.brief,
            )
            if options.at is not None:
                request.at.FromMicroseconds(_microseconds(*_in_seconds([options.at])))
            if self._times is not None:
                add_times(request, self._times[start : start + self._size])
            yield request

    def accept(self, reply: pb.BatchResolveResponse) -> None:
        self.answers += reply.answers[:]

    def shrink(self) -> bool:
        """Halves the requests after a reply that was too large. False if they cannot be smaller."""
        self._size = min(self._size, len(self._keys) - len(self.answers)) // 2
        return self._size > 0


def shortened(keys: Iterable[str]) -> list[str]:
    """One character too many is as invalid as a million, and fits in a request."""
    if isinstance(keys, str):
        raise TypeError("keys must be several strings, not one")
    keys = list(keys)
    if max(map(len, keys), default=0) <= MAX_KEY_LENGTH:
        return keys
    return [key[: MAX_KEY_LENGTH + 1] for key in keys]


def _in_seconds(times: Iterable[Time]) -> list[float | None]:
    times = list(times)
    if {*map(type, times)} <= {float, NoneType}:
        return cast("list[float | None]", times)
    return [time.timestamp() if isinstance(time, datetime) else time for time in times]


def _microseconds(seconds: float | None) -> int:
    """Zero stands for no time, so the epoch itself must not be sent as zero."""
    return 0 if seconds is None else round(seconds * 1e6) or 1


def add_times(request: pb.BatchResolveRequest, times: Sequence[float | None]) -> None:
    """Encodes each distinct time once, since the rows of a log share few of them."""
    holder = pb.BatchResolveRequest()
    stamp, encoded = holder.key_times.add(), {}
    for time in set(times):
        stamp.seconds, microseconds = divmod(_microseconds(time), 10**6)
        stamp.nanos = microseconds * 1000
        encoded[time] = holder.SerializeToString()
    request.MergeFromString(b"".join(map(encoded.__getitem__, times)))
