"""How long to wait before trying again."""

import random


class Backoff:
    """Gives the delays between the attempts at something that keeps failing.

    The delay starts at `first` seconds and doubles up to `longest`. Each one is then scaled by a
    random 0.5 to 1.5, so that callers which failed together do not all come back together.
    """

    def __init__(self, first: float, longest: float) -> None:
        self._first = min(first, longest)
        self._longest = longest
        self._delay = self._first

    def next_delay(self) -> float:
        """The seconds to wait after one more failure."""
        delay = self._delay
        self._delay = min(delay * 2, self._longest)
        return delay * random.uniform(0.5, 1.5)

    def reset(self) -> None:
        """Starts again from the first delay, as after a success."""
        self._delay = self._first
