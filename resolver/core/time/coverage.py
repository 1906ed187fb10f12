"""The stretches of time in which we missed no event, for each kind and namespace watched."""

from bisect import bisect_left, bisect_right
from math import inf
from typing import NamedTuple

from resolver.core.records import POD, Kind

_MAX_GAPS = 1000


class Collection(NamedTuple):
    """The objects of one kind in one namespace, or with "" in all of them."""

    kind: Kind
    namespace: str = ""


class Stretch(NamedTuple):
    """From `since` up to `until`, all of which is covered or all of which is not."""

    covered: bool
    since: float
    until: float


class _Gaps:
    """Stretches that do not overlap, kept as their starts and ends in order."""

    def __init__(self) -> None:
        self._edges: list[float] = []

    def add(self, start: float, end: float) -> None:
        first, last = bisect_left(self._edges, start), bisect_right(self._edges, end)
        # An odd position lies inside a gap, whose own edge then stands for ours.
        edges = [start] if first % 2 == 0 else []
        self._edges[first:last] = [*edges, end] if last % 2 == 0 else edges
        if len(self._edges) > 2 * _MAX_GAPS:
            # The two oldest gaps become one.
            del self._edges[1:3]

    def between(self) -> list[tuple[float, float]]:
        edges = [-inf, *self._edges, inf]
        return list(zip(edges[::2], edges[1::2], strict=True))

    def around(self, time: float) -> Stretch:
        edges, position = self._edges, bisect_right(self._edges, time)
        since = edges[position - 1] if position else -inf
        return Stretch(position % 2 == 0, since, edges[position] if position < len(edges) else inf)


class Coverage:
    """Says whether "nobody held this key" can be said of a time.

    A time is covered unless it lies in a gap, after a watch fell behind, or in dropped history.
    """

    def __init__(self) -> None:
        self._gaps = _Gaps()
        self._pod_gaps: dict[str, _Gaps] = {}
        self._behind: dict[Collection, float] = {}
        self._earliest_behind = inf
        self.forgotten_until = -inf
        self.began = -inf
        """When the first lists ended, whatever has been missed or dropped since."""

    def add_gap(self, collection: Collection, start: float, end: float) -> None:
        """Objects may have come and gone unseen in this stretch."""
        if start == -inf:
            self.began = max(self.began, end)
        if start < end:
            self._gaps.add(start, end)
            if collection.kind == POD:
                self._pod_gaps.setdefault(collection.namespace, _Gaps()).add(start, end)

    def set_behind(self, collection: Collection, since: float) -> bool:
        """Notes that events after `since` may not have reached us yet; inf means that all have.

        Returns whether that is news.
        """
        before = self._behind.pop(collection, inf)
        if since != inf:
            self._behind[collection] = since
        if since <= self._earliest_behind:
            self._earliest_behind = since
        elif before == self._earliest_behind:
            self._earliest_behind = min(self._behind.values(), default=inf)
        return since != before

    def forget(self, until: float) -> None:
        """History up to this time has been dropped."""
        self.forgotten_until = max(self.forgotten_until, until)

    def restart(self, now: float) -> None:
        """Nothing before this time is covered, even if the clock has been set back to it."""
        self.forgotten_until = now

    @property
    def is_behind(self) -> bool:
        return bool(self._behind)

    def behind(self) -> dict[Collection, float]:
        return dict(self._behind)

    def watched(self) -> list[tuple[float, float]]:
        """The stretches that would be covered if nothing had been forgotten."""
        stretches = [(a, min(b, self._earliest_behind)) for a, b in self._gaps.between()]
        return [(since, until) for since, until in stretches if since < until]

    def behind_since(self, kind: Kind, namespace: str) -> float:
        """From when we may have missed events about such an object, or inf."""
        behind = self._behind
        return behind.get(Collection(kind, namespace), behind.get(Collection(kind), inf))

    def around(self, time: float, namespace: str = "") -> Stretch:
        """The stretch that the time lies in: for one namespace's pods, or for all that we watch."""
        gaps, behind = self._gaps, self._earliest_behind
        if namespace:
            gaps = self._pod_gaps.get(namespace) or self._pod_gaps.get("") or gaps
            behind = self.behind_since(POD, namespace)
        if time < self.forgotten_until:
            return Stretch(False, -inf, self.forgotten_until)
        if time >= behind:
            return Stretch(False, behind, inf)
        covered, since, until = gaps.around(time)
        return Stretch(covered, max(since, self.forgotten_until), min(until, behind))

    def gaps(self) -> list[Stretch]:
        """Every stretch that is not covered, in order."""
        gaps: list[Stretch] = []
        time = -inf
        while time != inf:
            stretch = self.around(time)
            if not stretch.covered:
                since = gaps.pop().since if gaps and gaps[-1].until == time else time
                gaps.append(Stretch(False, since, stretch.until))
            time = stretch.until
        return gaps
