"""One server that follows a `World` over a link that delays, breaks and loses its place."""

import copy
from enum import Enum, auto
from math import inf

from resolver.core.records import POD, SERVICE
from resolver.core.status import Status
from resolver.core.store.writer import Writer
from resolver.core.time.coverage import Collection
from resolver.sources.decode import decoder_for, write_time
from resolver.sources.files.snapshot import NoMoreOwners
from resolver.sources.kube.freshness import Freshness
from resolver.sources.kube.timing import Timing
from resolver.sources.kube.versions import Versions
from testbed.objects import RULES

TIMING = Timing()


class Link(Enum):
    """How events reach a replica."""

    PROMPT = auto()
    DELAYED = auto()
    """They queue up, and nothing shows it."""
    BROKEN = auto()


class Replica:
    """Writes a world's events to a real store as `Feed` does, and notes when it learned what."""

    def __init__(self, world, limits):
        self.limits = limits
        self.link = Link.PROMPT
        self.version = len(world.events)
        """It has taken in the events before this one."""
        self.current_at = world.clock.time
        """When it last had all events."""
        self.arrivals: dict[int, float] = {}
        """By version, for the events that a watch has delivered."""
        self.gaps: list[tuple[float, float]] = []
        """From the last proof before each list, up to that list."""
        self.doubts: list[tuple[float, float]] = []
        """The stretches of deletions that turned out to have come late."""
        self.endings: list[float] = []
        """When each record entered the history."""
        self.proofs = {POD: [-inf], SERVICE: [-inf]}
        """When each feed was proved to be current."""
        self._world, self._clock = world, world.clock
        self._writer = Writer("", RULES, limits, NoMoreOwners())
        self.store = self._writer.store
        self.store.clock = world.clock
        self._decoders = {kind: decoder_for(RULES, "v1", kind) for kind in self.proofs}
        self._freshness = {
            kind: Freshness(world.clock, TIMING.watch_for(kind)[1], strict=kind == POD)
            for kind in self.proofs
        }
        self._versions = Versions(self._add_gap)
        self._trouble_ends = 0
        self.relist()

    def frozen(self):
        """A copy for an oracle, which later events and the passing of time leave as it is."""
        frozen, behind = copy.copy(self), {kind: self.is_behind(kind) for kind in self.proofs}
        for name in ("arrivals", "gaps", "doubts", "endings"):
            setattr(frozen, name, copy.copy(getattr(self, name)))
        frozen.proofs, frozen.is_behind = copy.deepcopy(self.proofs), behind.get
        return frozen

    def disturb(self, random):
        """Now and then a delay or an outage begins, and later it ends."""
        now = self._clock.time
        if self.link is Link.PROMPT:
            self.tick()
            if (chance := random.random()) < 0.06:
                self._trouble_ends = now + random.uniform(1, 20)
                self.delay()
            elif chance < 0.09:
                self._trouble_ends = now + random.uniform(1, random.choice([10, 60]))
                self.disconnect()
        elif now < self._trouble_ends:
            self.tick()
        elif self.link is Link.BROKEN and random.random() < 0.5:
            self.relist()
        else:
            self.resume()

    def is_behind(self, kind):
        """Whether it knows that it may lack events."""
        return self._freshness[kind].behind

    def delay(self):
        self.link = Link.DELAYED

    def disconnect(self):
        self.link = Link.BROKEN
        for freshness in self._freshness.values():
            freshness.fail()
        self.tick()

    def resume(self):
        """The watches deliver all that they had missed."""
        self._deliver(idle_until=self._clock.monotonic() - (self._clock.time - self.current_at))
        if self.link is Link.BROKEN:
            self._prove(POD, SERVICE)
        self.link = Link.PROMPT
        self.tick()

    def relist(self):
        writer = self._writer
        self._compare_clocks()
        for kind, decoder in self._decoders.items():
            records = [decoder.decode(raw) for raw in self._world.listed(kind)]
            arrival = self._freshness[kind].since_proof()
            for uid in sorted(writer.uids(Collection(kind)) - {each.uid for each in records}):
                self._noting_endings(writer.delete, uid, arrival)
            for record in records:
                self._noting_endings(writer.put, record, arrival)
            writer.add_gap(Collection(kind), arrival.window.after, arrival.window.by)
        self.gaps.append((min(each[-1] for each in self.proofs.values()), self._clock.time))
        self._versions.reset()
        self.version, self.link = len(self._world.events), Link.PROMPT
        self._prove(POD, SERVICE)
        self.tick()

    def tick(self):
        """Does all that a server would have done by now."""
        clock, writer = self._clock, self._writer
        if self.link is Link.PROMPT:
            self._deliver(idle_until=clock.monotonic())
            self.current_at = clock.time
            for kind, proofs in self.proofs.items():
                if clock.time - proofs[-1] > TIMING.watch_for(kind)[0]:
                    self._prove(kind)
        stale = False
        for kind, freshness in self._freshness.items():
            writer.set_behind(
                Collection(kind), freshness.complete_until if freshness.behind else inf
            )
            stale |= freshness.behind and freshness.age > TIMING.stale_after
        writer.set_status(Status(True, frozenset([""] if stale else [])))
        list(writer.expire(clock.monotonic()))

    def _deliver(self, idle_until):
        for _, kind, change, raw, _ in self._world.events[self.version :]:
            record = self._decoders[kind].decode(raw)
            freshness = self._freshness[kind]
            written, version = write_time(raw, change), str(self.version)
            arrival = freshness.date(change, written, idle_until)
            if window := freshness.misplaced_trust():
                self._add_gap(Collection(kind), window.after, window.by)
            if change == "DELETED" and not written:
                arrival = self._versions.check_deletion(Collection(kind), version, arrival)
            now = self._clock.now()
            self._versions.note(version, min(arrival.window.by, now), now)
            if change == "DELETED":
                self._noting_endings(self._writer.delete, record.uid, arrival)
            else:
                self._noting_endings(self._writer.put, record, arrival)
            self.arrivals[self.version] = self._clock.time
            self.version += 1

    def _add_gap(self, collection, start, end):
        self._writer.add_gap(collection, start, end)
        self.doubts.append((start, end))

    def _noting_endings(self, write, *arguments):
        before = self.store.counts()
        write(*arguments)
        after = self.store.counts()
        added = after.history_records + after.evictions - before.history_records - before.evictions
        self.endings += [self._clock.time] * added

    def _prove(self, *kinds):
        self._compare_clocks()
        for kind in kinds:
            self._freshness[kind].prove(self._clock.monotonic())
            self.proofs[kind].append(self._clock.time)

    def _compare_clocks(self):
        self._clock.compare(int(self._clock.time), self._clock.monotonic())
