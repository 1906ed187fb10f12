"""How exactly we know when something happened. Times are Unix seconds unless they say otherwise."""

from math import inf
from typing import NamedTuple

MAX_CLOCK_SKEW = 5.0
"""How far a caller's clock may be ahead of ours."""

ROUNDING = 1
"""Kubernetes rounds its timestamps down to whole seconds."""


class Window(NamedTuple):
    """The stretch within which one change happened: not before `after`, and no later than `by`."""

    after: float
    by: float
    observed: bool
    """True if we were following events then, so the width is only rounding or reporting lag."""

    @property
    def is_snapshot(self) -> bool:
        """Whether it came from `in_snapshot`."""
        return self.after == -inf and self.observed


def in_snapshot(now: float) -> Window:
    """For the objects of a snapshot, whose timestamps are taken as exact, as nothing else tells."""
    return Window(-inf, now, True)


NEVER = Window(inf, inf, True)
"""The time of a change that has not happened."""


class Arrival(NamedTuple):
    """What a source knows about the time of one write to the store."""

    window: Window
    """When the change happened in the cluster. It starts at -inf for a first list."""
    monotonic: float
    """When we learned of it, on the monotonic clock. Expiry counts from here."""


class When(NamedTuple):
    """The time that a lookup asks about, and the time at which it asks."""

    at: float
    now: float
