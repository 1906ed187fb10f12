"""Stores that a test fills and changes by hand, and resolvers over them."""

from math import inf

from resolver.core.records import POD
from resolver.core.resolver import Resolver
from resolver.core.store.reader import Store
from resolver.core.store.writer import Writer
from resolver.core.time.coverage import Collection
from resolver.core.time.history import DEFAULT_MAX_HISTORY, DEFAULT_RETENTION, HistoryLimits
from resolver.core.time.window import Arrival, Window
from resolver.protocols.backend import Backend
from resolver.protocols.native.answers import AnswerEncoder
from resolver.runtime.clock import Clock
from resolver.sources.files.snapshot import NoMoreOwners, SnapshotLoader
from testbed.objects import RULES


class ScriptedStore(Store):
    """A ready store that takes each later write as it would from a watch that is on time."""

    def __init__(
        self,
        objects=(),
        rules=RULES,
        clock=None,
        name="",
        retention=DEFAULT_RETENTION,
        max_history=DEFAULT_MAX_HISTORY,
    ):
        self.clock = clock or Clock()
        self.owner_source = NoMoreOwners()
        self.writer = Writer(name, rules, HistoryLimits(retention, max_history), self.owner_source)
        self.tables = self.writer._tables
        super().__init__(self.tables)
        loader = SnapshotLoader(self.writer)
        for value in objects:
            loader.add(value)
        loader.finish(self.clock.now(), self.clock.monotonic(), trust_uids=True)

    def put(self, record):
        self.writer.put(record, self._on_time())

    def delete(self, uid):
        self.writer.delete(uid, self._on_time())

    def expire(self):
        list(self.writer.expire(self.clock.monotonic()))

    def set_state(self, *, ready, stale):
        scopes = frozenset([""] if stale else [])
        self.writer.set_status(self.status._replace(ready=ready, stale=scopes))

    def fall_behind(self):
        self.writer.set_behind(Collection(POD), self.clock.now())

    def catch_up(self):
        self.writer.set_behind(Collection(POD), inf)

    def _on_time(self):
        now = self.clock.now()
        return Arrival(Window(now, now, True), self.clock.monotonic())


def resolver_over(*stores):
    """With no store, it is never ready."""
    return Resolver(stores[0].rules if stores else RULES, stores)


def resolver_of(objects, **options):
    return resolver_over(ScriptedStore(objects, **options))


def backend_of(resolver):
    """It has the clock of the resolver's first store."""
    store = next(iter(resolver.stores.values()), None)
    return Backend(resolver, getattr(store, "clock", None) or Clock())


def as_message(answer, brief=False, rules=RULES):
    return AnswerEncoder(rules, brief=brief).message(answer)
