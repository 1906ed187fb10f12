"""Which runs are of one cluster, and which of them speak for each time."""

from bisect import bisect_right
from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from resolver.core.status import Status
from resolver.core.time.coverage import Stretch
from resolver.history.format import Run


class Segment(NamedTuple):
    """A stretch of time throughout which the same runs were watching."""

    stretch: Stretch
    runs: frozenset[int]
    """The oldest of them for each set of namespaces, as it has seen the most."""
    status: Status


class Timeline:
    """The runs of one cluster."""

    def __init__(self, name: str, runs: Iterable[Run], expired_until: float) -> None:
        self.name = name
        self.runs = {run.id: run for run in sorted(runs, key=lambda run: (run.began, run.id))}
        self.expired_until = expired_until
        edges = {min(e, run.until) for run in self.runs.values() for s in run.covered for e in s}
        later = sorted(edge for edge in edges if edge > expired_until)
        self._edges = [-inf, expired_until, *later, inf]
        self._segments: dict[int, Segment] = {}

    def at(self, time: float) -> Segment:
        position = bisect_right(self._edges, time)
        if (segment := self._segments.get(position)) is None:
            since, until = self._edges[position - 1 : position + 1]
            segment = self._segments[position] = self._segment(since, until)
        return segment

    def _segment(self, since: float, until: float) -> Segment:
        watching: dict[tuple[tuple[str, ...], tuple[str, ...]], int] = {}
        for run in self.runs.values():
            if self.expired_until <= since < run.until and _covers(run, since):
                watching.setdefault((run.namespaces, run.unlisted), run.id)
        if (whole := watching.get(((), ()))) is not None:
            watching = {((), ()): whole}
        namespaces = {each for scope, _ in watching for each in scope or ("",)}
        status = Status(
            ready=True,
            namespaces=() if "" in namespaces else tuple(sorted(namespaces)),
            unlisted=max([unlisted for _, unlisted in watching], key=len, default=()),
        )
        return Segment(Stretch(bool(watching), since, until), frozenset(watching.values()), status)


def _covers(run: Run, time: float) -> bool:
    position = bisect_right(run.covered, (time, inf))
    return position > 0 and time < run.covered[position - 1][1]


def by_cluster(runs: Iterable[Run]) -> list[tuple[set[str], list[Run]]]:
    """Groups the runs that have one name and are linked by anchors. Gives each group's anchors."""
    groups: list[tuple[set[str], list[Run]]] = []
    for run in runs:
        if run.until == -inf:
            # Its first recording has not been completed, and may never be.
            continue
        anchors, members, others = set(run.anchors), [run], []
        for group in groups:
            if group[1][0].cluster == run.cluster and not group[0].isdisjoint(run.anchors):
                anchors |= group[0]
                members += group[1]
            else:
                others.append(group)
        groups = [*others, (anchors, members)]
    return groups
