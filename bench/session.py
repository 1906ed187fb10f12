"""What the scenarios of one run share: its options, its cluster, and the way to take turns."""

import argparse
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import TypeVar

from bench.cluster import DEFAULT_POD_COUNT, filled_cluster
from bench.figures import REFERENCE_RATE
from bench.live import LiveCluster
from bench.load import lookups
from bench.load.generator import Load, Work, saturate
from bench.programs import Program, Resolver
from bench.replay.control import Replay
from bench.replay.objects import Factory
from bench.replay.scripts import Objects

K = TypeVar("K")
T = TypeVar("T")


class Session(ExitStack):
    """Gives scenarios their cluster and servers, and ends what it started when it is closed."""

    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__()
        self.options = options
        self.pods: int = options.pods
        self.runs: int = options.runs
        self.seconds: float = options.seconds
        self.scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
        self.facts: dict[str, object] = {}
        self.empty_rate = float(REFERENCE_RATE)

    @cached_property
    def cluster(self) -> LiveCluster:
        kubeconfig = self.options.kubeconfig
        if kubeconfig is None:
            plane = self.enter_context(filled_cluster(self.options.cache, self.pods))
            kubeconfig = plane.kubeconfig()
        cluster = LiveCluster(kubeconfig, self.pods)
        # No program under test should be charged for this wait.
        cluster.await_cache()
        self.facts |= cluster.facts()
        return cluster

    @property
    def keys(self) -> list[lookups.Key]:
        return lookups.spread(self.pods)

    def sized(self, count: int) -> int:
        """Scales a count that is meant for the default cluster to the size of this one."""
        return max(10, count * self.pods // DEFAULT_POD_COUNT)

    def resolver(self, *arguments: object, **options: object) -> Resolver:
        return Resolver("--kubeconfig", self.cluster.kubeconfig, *arguments, **options)

    def replay(self, objects: Callable[[Factory], Objects]) -> Replay:
        return Replay(self.options.cache, objects)

    def churning(self) -> AbstractContextManager[None]:
        return nullcontext() if self.options.kubeconfig else self.cluster.churning()

    def take_turns(self, trials: Mapping[K, Callable[[], T]], runs: int = 0) -> dict[K, list[T]]:
        """Interleaves the trials, so that a slow spell of the machine hits them alike."""
        results: dict[K, list[T]] = {name: [] for name in trials}
        for run in range(runs or self.runs):
            for name in reversed(trials) if run % 2 else trials:
                results[name].append(trials[name]())
        return results

    def race(self, entrants: Mapping[K, tuple[int, Work]]) -> dict[K, Load]:
        """Saturates each port in turn, and returns the runs of median rate."""
        trials = {
            name: lambda entrant=entrant: saturate(*entrant, self.seconds)
            for name, entrant in entrants.items()
        }
        for entrant in entrants.values():
            saturate(*entrant, self.seconds / 10)
        return {name: middle(loads) for name, loads in self.take_turns(trials).items()}


def costed(server: Program, port: int, work: Work, seconds: float) -> Load:
    """Saturates the port, and also records the server's CPU time."""
    before = server.cpu()
    return replace(saturate(port, work, seconds), server_cpu=server.cpu() - before)


def middle(loads: list[Load]) -> Load:
    return sorted(loads, key=lambda load: load.rate)[(len(loads) - 1) // 2]


def medians(rows: Iterable[Iterable[float]]) -> list[float]:
    """Returns the median of each column."""
    return [median(column) for column in zip(*rows, strict=True)]


def busy(*loads: Load) -> str:
    return f"generator at {max(load.busy for load in loads):.0%} of a core"
