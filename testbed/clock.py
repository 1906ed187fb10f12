"""A clock that tests move by hand."""

from datetime import UTC, datetime

from resolver.runtime import clock


class Clock(clock.Clock):
    """`time` is the true time. The system clock is off from it by `error`."""

    def __init__(self):
        super().__init__()
        self.time = self._start = datetime(2027, 1, 1, tzinfo=UTC).timestamp()
        self.error = 0

    def monotonic(self):
        return self.time - self._start

    def system(self):
        return self.time + self.error

    def advance(self, seconds):
        self.time += seconds
        return self.time

    def stamp(self):
        """The time as Kubernetes writes it, rounded down to a second."""
        return datetime.fromtimestamp(int(self.time), UTC).isoformat()
