"""Replicas that come and go over one history database, and what that database may answer."""

from math import inf
from typing import NamedTuple

from resolver.core.records import SERVICE
from resolver.core.time.history import HistoryLimits
from resolver.protocols.native.lookups import Native
from testbed.history import Recording
from tests.model.oracle import ROUNDING, Oracle
from tests.model.replica import Replica

LIMITS = [HistoryLimits(*each) for each in [(0, 1000), (8, 1000), (10_000, 3), (60, 1000)]]
_WRITE_LAG = 0.3
"""A write does not vouch for the last moments before it."""


class Written(NamedTuple):
    """What one replica knew when it last wrote."""

    time: float
    oracle: Oracle
    watched: list[tuple[float, float]]


class Member:
    """One replica, from its start until it is stopped or killed."""

    def __init__(self, world, location, limits, retention):
        self.replica = Replica(world, limits)
        self.oracle = Oracle(world, self.replica)
        self.recording = Recording(location, self.replica.store, retention=retention)
        self.native = Native(self.recording.backend)
        self.written: Written | None = None
        self.writes_again = -inf
        """Until this time it cannot write to the database."""
        self._world = world

    def write(self):
        self.recording.run(self.recording.writer.flush())
        frozen = self.replica.frozen()
        frozen.limits, frozen.endings = HistoryLimits(inf, 1), []
        oracle = Oracle(self._world, frozen)
        self.written = Written(self._world.clock.time, oracle, self.replica.store.watched())


class Fleet:
    """Up to two replicas at a time. An answer is a UID, or None for nobody."""

    def __init__(self, world, random, location, retention):
        self.running: list[Member] = []
        self._members: list[Member] = []
        self._world, self._clock, self._random = world, world.clock, random
        self._location, self._retention = location, retention
        self._start()
        self.running[0].write()

    def step(self):
        """Each replica takes its events and writes. Now and then one starts, stops or is killed."""
        random, now = self._random, self._clock.time
        for member in self.running:
            member.replica.tick()
            member.replica.disturb(random)
            if random.random() < 0.03:
                member.writes_again = now + random.uniform(1, 30)
            if member.writes_again < now and random.random() < 0.8:
                member.write()
                if random.random() < 0.2:
                    member.recording.run(member.recording.writer.expire())
        if random.random() < [0.2, 0.06, 0][len(self.running)]:
            self._start()
        elif self.running and random.random() < 0.04 * len(self.running):
            oldest = self.running.pop(0)
            if random.random() < 0.5:
                oldest.write()
            oldest.recording.close()

    def close(self):
        for member in self.running:
            member.recording.close()

    def right_answers(self, key, time, asked: Member | None):
        """The truth, and what a replica could not tell from it when it last wrote."""
        hold = self._world.holder(key, time)
        right = asked.oracle.right_answers(key, time) if asked else {hold and hold.uid}
        for written in self._writings():
            if time < written.time + ROUNDING:
                right |= written.oracle.right_answers(key, time)
        return right

    def right_backends(self, service_uid, time, asked: Member | None):
        oracles = [each.oracle for each in self._writings() if time < each.time]
        oracles += [asked.oracle] if asked else []
        return {uid for each in oracles for uid in each.right_backends(service_uid, time)}

    def is_provable(self, key, time, asked: Member | None):
        """Whether a replica has written the proof, and so has any other that may be believed."""
        if time < self._clock.time - self._retention:
            return False
        is_remembered = asked and asked.replica.store.coverage(time).covered
        if is_remembered and not asked.oracle.is_provable(key, time):
            return False
        hold, proved = self._world.holder(key, time), False
        for written in self._writings():
            is_earlier_service = hold and hold.kind == SERVICE and hold.start < written.time
            if is_earlier_service and written.oracle.is_unheard_of(hold):
                # For all that the database shows, the Service had no such address then.
                return False
            if time < written.time - _WRITE_LAG and written.oracle.is_provable(key, time):
                proved = True
            elif time < written.time and any(a <= time < b for a, b in written.watched):
                return False
        return proved

    def _writings(self):
        return [each.written for each in self._members if each.written]

    def _start(self):
        member = Member(self._world, self._location, self._random.choice(LIMITS), self._retention)
        self.running.append(member)
        self._members.append(member)
