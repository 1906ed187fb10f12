"""A replica with a history database, which a test drives by hand on a clock of its own."""

import asyncio
from collections import Counter
from math import inf

from resolver.core.records import POD
from resolver.core.resolver import Resolver
from resolver.core.time.coverage import Collection
from resolver.core.time.window import When
from resolver.history.location import Location
from resolver.history.reader import HistoryReader
from resolver.history.writer import HistoryWriter
from resolver.protocols.backend import Backend
from resolver.runtime.listing import Filter, Listing

WEEK = 7 * 86400


class Recording:
    """Nothing is written but by `flush`, so dropping one without it is like a kill."""

    def __init__(self, location, *stores, retention=WEEK):
        self.clock = stores[0].clock
        self.store = stores[0]
        self.failures = Counter()
        self._runner = asyncio.Runner()
        self.backend = backend = Backend(Resolver(self.store.rules, stores), self.clock)
        parts = (backend.resolver, self.clock, backend.pacer)
        location = Location(str(location))
        self.writer = HistoryWriter(
            location, retention, *parts, lambda operation: self.failures.update([operation])
        )
        self.reader = backend.history = HistoryReader(location, *parts, self.writer)

    def run(self, coroutine):
        return self._runner.run(coroutine)

    def flush(self):
        """A second passes first, so that all that came before is within the recording."""
        self.clock.advance(1)
        self.run(self.writer.flush())

    def resolve(self, key, at, cluster=""):
        past = self.run(self.reader.recall([(key, at, at)]))
        return past.resolve(key, When(at, self.clock.now()), cluster)

    def rows(self, **wanted):
        backend = self.backend
        listing = Listing(
            Filter(**wanted), backend.resolver, self.clock, backend.pacer, self.reader
        )

        async def collect():
            return [row async for page in listing.pages() for row in page]

        return self.run(collect())

    def close(self):
        self.run(self.writer.close())
        self.run(self.reader.close())
        self._runner.close()


def just_listed(store):
    """Makes a `ScriptedStore` one that has watched nothing before now."""
    store.writer.add_gap(Collection(POD), -inf, store.clock.now())
    return store
