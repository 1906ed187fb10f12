"""A clock that tests move by hand."""

from datetime import UTC, datetime


class Clock:
    def __init__(self):
        self.now = datetime(2027, 1, 1, tzinfo=UTC).timestamp()

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds
        return self.now

    def stamp(self):
        """The time as Kubernetes writes it, rounded down to a second."""
        return datetime.fromtimestamp(int(self.now), UTC).isoformat()
