"""The stretch of time in which a request's records were made."""

from collections.abc import Iterable
from math import inf

TimeRange = tuple[float, float]
"""The earliest and the latest time, in Unix seconds."""

ANY_TIME: TimeRange = (0.0, inf)
"""The range of records that cannot be read."""


def range_of(nanoseconds: list[int] | list[float], arrival: float) -> TimeRange:
    """A time of 0 counts as `arrival`, and so does an empty list."""
    if not nanoseconds:
        return arrival, arrival
    if earliest := min(nanoseconds):
        return earliest / 1e9, max(nanoseconds) / 1e9
    known = range_of(list(filter(None, nanoseconds)), arrival)
    return covering([known, (arrival, arrival)])


def covering(ranges: Iterable[TimeRange]) -> TimeRange:
    """The narrowest range that holds all of these, of which there is at least one."""
    starts, ends = zip(*ranges, strict=True)
    return min(starts), max(ends)
