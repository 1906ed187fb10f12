"""The clocks that date claims and measure ages."""

import time
from math import inf

from resolver.core.time.window import MAX_CLOCK_SKEW, When

# The system clock may drift, or be adjusted, by this much without it counting as a step.
_MAX_ADJUSTMENT = 1.0


class Clock:
    """Gives wall time for dating claims, and monotonic time for ages, timeouts and expiry.

    When the system clock steps, wall time goes on steadily until an API server's clock shows that
    the step was a correction. So a system clock that is wrong for a while dates nothing wrongly.
    """

    def __init__(self) -> None:
        self.corrections = 0
        """How many steps wall time has followed."""
        self.corrected_from = -inf
        """The latest wall time that any of those steps left."""
        self.right_until = -inf
        """The last wall time before the latest step that an API server's clock agreed with."""
        self._agreed = -inf
        self._offset: float | None = None
        """From monotonic time to wall time. None until there is an API server to ask."""

    def monotonic(self) -> float:
        return time.monotonic()

    def system(self) -> float:
        """The system clock, steps and all."""
        return time.time()

    def now(self) -> float:
        system = self.system()
        if self._offset is None:
            return system
        steady = self.monotonic() + self._offset
        return system if abs(system - steady) <= _MAX_ADJUSTMENT else steady

    def when(self, at: float | None) -> When | None:
        """For a lookup about that time, or about the present."""
        return None if at is None else When(at, self.now())

    def compare(self, server_time: float, asked: float) -> None:
        """Takes in the `Date` of a reply to a request that was sent at `asked`, monotonic time."""
        monotonic = self.monotonic()
        offset = self.system() - monotonic

        def error(offset: float) -> float:
            return max(asked + offset - server_time - 1, server_time - monotonic - offset, 0)

        if self._offset is not None and abs(offset - self._offset) > _MAX_ADJUSTMENT:
            if error(offset) >= error(self._offset):
                return
            self.corrections += 1
            self.right_until = self._agreed
            self.corrected_from = max(self.corrected_from, monotonic + self._offset)
        self._offset = offset
        if error(offset) <= MAX_CLOCK_SKEW:
            self._agreed = monotonic + offset
