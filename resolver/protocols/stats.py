"""Plain counters, cheap enough for the hot path. The server turns them into metrics."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from resolver.core.answer import Answer, Outcome
from resolver.core.walk import WalkEnd

INCOMPLETE = len(Outcome) + 1
"""The tally of pods whose chain is incomplete. Every other tally is an `Outcome`'s number."""


def tally_of(answer: Answer) -> int:
    lineage = answer.lineage
    complete = lineage is None or lineage.end is WalkEnd.COMPLETE
    return int(answer.outcome) if complete else INCOMPLETE


class Counter(NamedTuple):
    """The counts of one metric, by the value of its one label."""

    help: str
    label: str
    values: dict[str, int]


class Stats:
    """Where handlers register what they count. Asking for a name again gives the same counts."""

    def __init__(self) -> None:
        self.tallies: dict[str, list[int]] = {}
        self.counters: dict[str, Counter] = {}
        self.gauges: dict[str, tuple[str, Callable[[], float]]] = {}

    def lookups(self, protocol: str) -> list[int]:
        """Count a lookup with `lookups[tally_of(answer)] += 1`."""
        return self.tallies.setdefault(protocol, [0] * (INCOMPLETE + 1))

    def counter(self, name: str, help: str, label: str, values: Iterable[str]) -> dict[str, int]:
        """Registers `resolver_<name>_total`. The label's values are fixed here, and so bounded."""
        counter = Counter(help, label, dict.fromkeys(values, 0))
        return self.counters.setdefault(name, counter).values

    def gauge(self, name: str, help: str, read: Callable[[], float]) -> None:
        """Registers `resolver_<name>`, which is read at each scrape."""
        self.gauges[name] = (help, read)
