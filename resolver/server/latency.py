"""How long handlers take, in plain lists that cost a call far less than a metrics client would."""

from bisect import bisect_left

BOUNDS = (0.00005, 0.00025, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0)


class Latency:
    """A histogram. `counts` has one entry for each of `BOUNDS`, and one for slower calls."""

    def __init__(self) -> None:
        self.counts = [0] * (len(BOUNDS) + 1)
        self.total = 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(BOUNDS, seconds)] += 1
        self.total += seconds
