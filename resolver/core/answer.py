"""What a lookup returns. The enums' numbers are those of resolver.v1."""

from enum import IntEnum
from typing import NamedTuple

from resolver.core.records import Container, Resource
from resolver.core.store import Store
from resolver.core.time.claims import Entry
from resolver.core.walk import Lineage


class Outcome(IntEnum):
    POD = 1
    NODE = 2
    SERVICE = 3
    UNKNOWN = 4
    AMBIGUOUS = 5
    INVALID = 6


class Miss(IntEnum):
    NO_HOLDER = 1
    BEFORE_RETENTION = 2
    NOT_OBSERVED = 3
    IN_THE_FUTURE = 4
    CLUSTER_UNREACHABLE = 5


class Answer(NamedTuple):
    """Read it at once: `entry` follows the pod through later writes."""

    outcome: Outcome
    store: Store | None = None
    """The cluster that answered."""
    entry: Entry | None = None
    lineage: Lineage | None = None
    container: Container | None = None
    holder: Resource | None = None
    """The Node or Service."""
    miss: Miss | None = None
    detail: str = ""
    candidates: tuple["Answer", ...] = ()
    """What an ambiguous key could mean."""
    unsearched: tuple[str, ...] = ()
    """Clusters that have not synced or were not watched then, and might hold the key too."""

    def order(self) -> tuple[str, str, str]:
        """Sorts answers alike on every replica, whatever order the events came in."""
        cluster = self.store.name if self.store else ""
        if self.entry:
            return cluster, self.entry.pod.key, self.entry.pod.uid
        return (cluster, self.holder.name, self.holder.uid) if self.holder else (cluster, "", "")

    @property
    def stale(self) -> bool:
        if self.store is None:
            return self.miss is Miss.CLUSTER_UNREACHABLE or any(c.stale for c in self.candidates)
        return self.store.stale or (self.lineage is not None and self.lineage.stale)


def missed(miss: Miss, detail: str) -> Answer:
    return Answer(Outcome.UNKNOWN, miss=miss, detail=detail)


def ambiguous(candidates: list[Answer], detail: str) -> Answer:
    return Answer(
        Outcome.AMBIGUOUS, detail=detail, candidates=tuple(sorted(candidates, key=Answer.order))
    )
