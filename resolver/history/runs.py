"""Which runs are of one cluster, and which of them speak for each time."""

from bisect import bisect_right
from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from resolver.core.status import Status
from resolver.core.time.coverage import Stretch
from resolver.history.format import Run

MAX_UNNOTICED_DELAY = 70.0
"""A watch that lags by this many seconds is known to be behind."""
# A run that has written nothing for this long, while another has, is taken to have ended.
_SILENCE = 5.0


class Segment(NamedTuple):
    """A stretch of time throughout which the same runs were watching."""

    stretch: Stretch
    runs: frozenset[int]
    """The oldest of them for each set of namespaces, as it has seen the most."""
    status: Status


class Timeline:
    """The runs of one cluster. A time is watched only if all that is `wanted` was.

    That is what the asking replica watches or, with none, what any of the runs did.
    """

    def __init__(
        self, name: str, runs: Iterable[Run], expired_until: float, wanted: Status | None = None
    ) -> None:
        self.name = name
        self.runs = {run.id: run for run in sorted(runs, key=lambda run: (run.began, run.id))}
        self.expired_until = expired_until
        edges = {min(e, run.until) for run in self.runs.values() for s in run.covered for e in s}
        never_listed = min([run.unlisted for run in self.runs.values()], key=len, default=())
        widest = _status_of(list(self.runs.values()))._replace(unlisted=never_listed)
        self._wanted = wanted or widest
        ended_before = max([run.until for run in self.runs.values()], default=-inf) - _SILENCE
        self._doubted_from = {
            run.id: run.until - MAX_UNNOTICED_DELAY if run.until < ended_before else inf
            for run in self.runs.values()
        }
        """A run that has ended cannot take back what a delay that it never noticed made it say."""
        edges |= set(self._doubted_from.values()) - {inf}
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
        runs = [run for run in self.runs.values() if self.expired_until <= since < run.until]
        runs.sort(key=lambda run: self._doubted_from[run.id] <= since)
        by_scope: dict[tuple[tuple[str, ...], tuple[str, ...]], Run] = {}
        for run in runs:
            if _covers(run, since):
                by_scope.setdefault((run.namespaces, run.unlisted), run)
        watching = [by_scope[(), ()]] if ((), ()) in by_scope else list(by_scope.values())
        status = _status_of(watching)
        if not _includes(status, self._wanted):
            watching = []
        ids = frozenset([run.id for run in watching])
        return Segment(Stretch(bool(watching), since, until), ids, status)


def _status_of(runs: list[Run]) -> Status:
    """What these runs watched between them."""
    namespaces = {each for run in runs for each in run.namespaces or ("",)}
    return Status(
        ready=True,
        namespaces=() if "" in namespaces else tuple(sorted(namespaces)),
        unlisted=max([run.unlisted for run in runs], key=len, default=()),
    )


def _includes(watched: Status, wanted: Status) -> bool:
    if watched.namespaces and not set(wanted.namespaces or ("",)) <= set(watched.namespaces):
        return False
    return set(watched.unlisted) <= set(wanted.unlisted)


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
