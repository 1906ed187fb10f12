"""What a lookup returns. The enums' numbers are those of resolver.v1."""

from enum import IntEnum
from math import inf
from typing import NamedTuple

from resolver.core.records import Container, Pod, Resource
from resolver.core.time.claims import State
from resolver.core.walk import Lineage

NOW = inf
"""Stands for the present, where a time is called for."""


class Outcome(IntEnum):
    """What a lookup found."""

    POD = 1
    NODE = 2
    SERVICE = 3
    UNKNOWN = 4
    AMBIGUOUS = 5
    INVALID = 6


class Miss(IntEnum):
    """Why a lookup found nothing."""

    NO_HOLDER = 1
    BEFORE_RETENTION = 2
    NOT_OBSERVED = 3
    IN_THE_FUTURE = 4
    CLUSTER_UNREACHABLE = 5


class Answer(NamedTuple):
    """What a key stands for. It is a value: it refers to no store, and later writes leave it alone.

    It holds for the times from `since` up to `until`, until an event names its key. An answer
    about the present has `NOW` for both.
    """

    outcome: Outcome
    cluster: str = ""
    pod: Pod | None = None
    lineage: Lineage | None = None
    state: State = State.LIVE
    stopped: float = inf
    """The last time at which a pod that has ended is known to have run."""
    container: Container | None = None
    resource: Resource | None = None
    """The Node or Service."""
    behind: Resource | None = None
    """The workload behind a Service, where all its running pods are of one."""
    key_stale: bool = False
    """The watches that tell who holds the key are stale, so it may have passed to another."""
    miss: Miss | None = None
    detail: str = ""
    candidates: tuple["Answer", ...] = ()
    """What an ambiguous key could mean."""
    unsearched: tuple[str, ...] = ()
    """Clusters that have not synced or were not watched then, and might hold the key too."""
    owner_sought: bool = False
    owner: Resource | None = None
    """The nearest owner of the kind that the caller asked for, if one was sought and found."""
    since: float = NOW
    until: float = NOW

    @property
    def ended(self) -> bool:
        return self.state >= State.FINISHED

    @property
    def stale(self) -> bool:
        """Whether any watch that the answer rests on is stale."""
        if self.lineage is not None:
            return self.key_stale or self.lineage.stale
        return self.key_stale or any(each.stale for each in self.candidates)

    def order(self) -> tuple[str, str, str]:
        """Sorts answers alike on every replica, whatever order the events came in."""
        if self.pod:
            return self.cluster, self.pod.key, self.pod.uid
        if self.resource:
            return self.cluster, self.resource.name, self.resource.uid
        return self.cluster, "", ""


def missed(miss: Miss, detail: str) -> Answer:
    stale = miss is Miss.CLUSTER_UNREACHABLE
    return Answer(Outcome.UNKNOWN, key_stale=stale, miss=miss, detail=detail)


def ambiguous(candidates: list[Answer], detail: str) -> Answer:
    return Answer(
        Outcome.AMBIGUOUS, detail=detail, candidates=tuple(sorted(candidates, key=Answer.order))
    )
