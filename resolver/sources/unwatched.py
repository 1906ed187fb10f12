"""Stands in for a cluster that only the history database knows."""

from math import inf

from resolver.core.records import POD
from resolver.core.rules import Rules
from resolver.core.status import Status
from resolver.core.store.reader import Store
from resolver.core.store.writer import Writer
from resolver.core.time.coverage import Collection
from resolver.core.time.history import HistoryLimits
from resolver.sources.files.snapshot import NoMoreOwners


def unwatched_store(name: str, rules: Rules) -> Store:
    """A ready store that holds nothing and has watched no time."""
    writer = Writer(name, rules, HistoryLimits(), NoMoreOwners())
    writer.add_gap(Collection(POD), -inf, inf)
    writer.set_status(Status(ready=True))
    return writer.store
