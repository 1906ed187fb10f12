"""What a scenario reports, and how it is judged."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

REFERENCE_RATE = 12_500
"""Absolute rates are set for a machine on which an empty grpcio handler answers this many calls."""


class Failure(Exception):
    """An answer was wrong or missing, or a program did not do its part."""


class Skip(Exception):
    """The scenario cannot run with the options given."""


def expect(what: str, actual: object, expected: object) -> None:
    if actual != expected:
        raise Failure(f"{what}: got {actual!r}, expected {expected!r}")


def percentile(values: Sequence[float], fraction: float) -> float:
    return sorted(values)[min(int(len(values) * fraction), len(values) - 1)]


class Other(NamedTuple):
    """The same figure for something else."""

    name: str
    value: float
    is_peer: bool = False


@dataclass(frozen=True)
class Figure:
    """One measured value, with its target if it has one."""

    name: str
    value: float
    unit: str
    versus: Other | None = None
    at_least: float | None = None
    at_most: float | None = None
    """With `versus`, both bounds are on the ratio to it."""
    note: str = ""

    @property
    def is_rate(self) -> bool:
        return self.unit.endswith("/s")

    @property
    def bound(self) -> float | None:
        return self.at_most if self.at_least is None else self.at_least

    @property
    def scales(self) -> bool:
        return self.is_rate and self.versus is None and self.bound is not None

    def target(self, speed: float) -> float | None:
        """`speed` is the empty handler's rate here over `REFERENCE_RATE`."""
        return self.bound * speed if self.scales else self.bound

    def ratio(self, speed: float) -> float | None:
        """Returns the ratio to `versus`, or else to the target."""
        base = self.versus.value if self.versus else self.target(speed)
        return self.value / base if base else None

    def met(self, speed: float) -> bool | None:
        if (target := self.target(speed)) is None:
            return None
        judged = self.value / self.versus.value if self.versus else self.value
        return judged <= target if self.at_least is None else judged >= target


@dataclass
class Result:
    """The figures of one scenario, or why it failed or was skipped."""

    scenario: str
    figures: list[Figure]
    seconds: float = 0.0
    failed: str = ""
    skipped: str = ""
