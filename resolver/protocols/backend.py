"""What every adapter is built from."""

from resolver.core.resolver import Resolver
from resolver.protocols.stats import Stats
from resolver.runtime.pacing import Pacer
from resolver.runtime.waiting import Waiters


class Backend:
    """The resolver, and the parts that all adapters of one server share."""

    def __init__(self, resolver: Resolver) -> None:
        self.resolver = resolver
        self.waiters = Waiters(resolver)
        self.pacer = Pacer()
        self.stats = Stats()
