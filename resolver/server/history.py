"""Gives a server its history database."""

from resolver.history.location import Location
from resolver.history.reader import HistoryReader
from resolver.history.writer import HistoryWriter
from resolver.protocols.backend import Backend


def open_history(location: Location, retention: float, backend: Backend) -> HistoryWriter:
    """Sets the backend's reader, and returns the writer to run. Nothing connects yet."""
    stats, parts = backend.stats, (backend.resolver, backend.clock, backend.pacer)
    failures = stats.counter(
        "history_failures",
        "Reads and writes of the history that failed, and recordings that had to start again.",
        "operation",
        ("read", "write", "restart"),
    )

    def count(operation: str) -> None:
        failures[operation] += 1

    writer = HistoryWriter(location, retention, *parts, count)
    backend.history = HistoryReader(location, *parts, writer)
    stats.gauge("history_lag_seconds", "Since the history last had all that we knew.", writer.lag)
    stats.gauge("history_queued", "Changes that wait to be written to the history.", writer.queued)
    return writer
