"""What every adapter is built from."""

from typing import TYPE_CHECKING

from resolver.core.resolver import Resolver
from resolver.protocols.stats import Stats
from resolver.runtime.clock import Clock
from resolver.runtime.pacing import Pacer
from resolver.runtime.waiting import Waiters

if TYPE_CHECKING:
    from resolver.history.reader import HistoryReader


class Backend:
    """The resolver, and the parts that all adapters of one server share."""

    def __init__(self, resolver: Resolver, clock: Clock) -> None:
        self.resolver = resolver
        self.clock = clock
        self.pacer = Pacer()
        self.waiters = Waiters(resolver, clock, self.pacer)
        self.stats = Stats()
        self.history: HistoryReader | None = None
        """It is set before any adapter is built."""
