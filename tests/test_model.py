"""Random histories, delays, outages and clock steps, judged by an oracle that saw everything."""

import asyncio
import random
from collections import Counter

import pytest

from resolver.core.time.history import HistoryLimits
from resolver.protocols.mesh.envoy import Envoy
from resolver.protocols.native.lookups import Native
from resolver.v1 import resolver_pb2 as pb
from testbed.clock import Clock
from testbed.stores import resolver_over
from tests.model.oracle import SKEW, Oracle
from tests.model.replica import TIMING, Link, Replica
from tests.model.world import KEYS, POD_ADDRESSES, POD_NAMES, World
from tests.protocols.mesh.test_envoy import check
from tests.protocols.otlp.inline import Inline
from tests.protocols.otlp.messages import REQUESTS, attributes, timed

STEPS = 150
LIMITS = [HistoryLimits(10_000, 1000), HistoryLimits(10_000, 6), HistoryLimits(60, 1000)]
MARKED_WITHIN = TIMING.stale_after + 20


class Run:
    """One seeded history, in which every protocol is questioned after every change."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.clock = Clock()
        self.world = World(self.clock, self.random)
        for _ in range(15):
            self.world.step()
        self.replica = Replica(self.world, LIMITS[seed % len(LIMITS)])
        self.oracle = Oracle(self.world, self.replica)
        self.otlp = Inline(resolver_over(self.replica.store))
        self.native, self.envoy = Native(self.otlp.backend), Envoy(self.otlp.backend)
        self.owed = Counter()
        """By protocol, how many names the oracle has insisted on."""

    async def play(self):
        for _ in range(STEPS):
            self.world.step()
            self.replica.tick()
            self.clock.advance(self.random.uniform(0.001, 0.3))
            self._disturb()
            self._judge_present(self.random.choice(KEYS))
            self._judge_envoy(self.random.choice(POD_ADDRESSES))
            for _ in range(6):
                self._judge_past(self.random.choice(KEYS), self._some_time())
            await self._judge_otlp()

    def _disturb(self):
        if self.random.random() < 0.05:
            self.clock.error = self.random.choice([0, 0, -3600, 700, 3600])
        self.replica.disturb(self.random)

    def _some_time(self):
        return self.clock.time - self.random.uniform(0, self.random.choice([3, 25, 120]))

    def _resolve(self, key, at=None):
        request = pb.ResolveRequest(key=key)
        if at:
            request.at.FromNanoseconds(round(at * 1e9))
        reply = self.native.resolve(request.SerializeToString())
        answer = pb.ResolveResponse.FromString(reply).answer
        return answer, answer.pod.uid or answer.service.uid or None

    def _judge_mark(self, stale):
        lag = self.clock.time - self.replica.current_at
        assert stale or lag < MARKED_WITHIN
        assert not stale or self.replica.link is not Link.PROMPT

    def _judge_present(self, key):
        (answer, uid), hold = self._resolve(key), self.oracle.last_reported(key)
        assert uid == hold.uid if hold else uid is None or answer.ended, key
        self._judge_mark(answer.stale)

    def _judge_envoy(self, address):
        keys, hold = check(self.envoy, address, address), self.oracle.last_reported(address)
        for end in ("source", "destination"):
            assert keys.get(f"{end}.name") == (hold and hold.name.partition("/")[2])
            if hold:
                self.owed["envoy"] += 1
                self._judge_mark(keys.get(f"{end}.stale") == "true")

    def _judge_past(self, key, time):
        answer, uid = self._resolve(key, time)
        answered = uid or answer.miss_reason == pb.MISS_REASON_NO_HOLDER
        story = key, time, self.clock.time, self.world.holds[key][-4:]
        if answered:
            assert uid in self.oracle.right_answers(key, time), story
        if self.oracle.is_provable(key, time):
            hold = self.world.holder(key, time)
            assert answered and uid == (hold and hold.uid), story
            self.owed["resolve"] += hold is not None

    async def _judge_otlp(self):
        signal, keys = self.random.choice(list(REQUESTS)), [*POD_ADDRESSES, *POD_NAMES]
        makers = [self._plain_records] * 5 + [self._skewed_records] * 2
        made = [records for make in makers if (records := make(self.random.choice(keys)))]
        self.otlp.as_json = self.random.random() < 0.5
        request = timed(signal, *[(_resource(hold.key), *times) for hold, _, *times in made])
        sent = await self.otlp.export(request, signal)
        stale = self.replica.store.status.stale
        for index, (hold, last_hold, first, last) in enumerate(made):
            uid, key = attributes(sent, index).get("k8s.pod.uid"), hold.key
            story = key, first, last, self.clock.time, self.world.holds[key][-4:]
            if uid:
                assert not stale, story
                assert uid in self.oracle.right_senders(hold, first, last), story
                if hold.uid != last_hold.uid:
                    assert self.oracle.is_unheard_of(last_hold), story
            since, until = self.oracle.proved_part(hold)
            if since <= first and last < until and not stale:
                assert uid == hold.uid, story
                self.owed["otlp"] += 1

    def _plain_records(self, key):
        """The makers of two records, and their times. Now and then the makers differ."""
        last = self._some_time()
        first = last - self.random.uniform(0, self.random.choice([0.1, 1, 10]))
        holds = [self.world.holder(key, time) for time in (first, last)]
        return (*holds, first, last) if all(holds) else None

    def _skewed_records(self, key):
        """A pod's first or last record, by a clock that is a little off."""
        if not (holds := self.world.holds[key][-3:]):
            return None
        hold = self.random.choice(holds)
        time = self.random.choice([hold.start, min(hold.end, self.clock.time)])
        time += self.random.uniform(-SKEW, SKEW)
        return hold, hold, time, time


def _resource(key):
    namespace, _, name = key.partition("/")
    return {"k8s.namespace.name": namespace, "k8s.pod.name": name} if name else {"k8s.pod.ip": key}


@pytest.mark.parametrize("seed", range(15))
def test_no_answer_is_wrong_and_none_that_is_provable_is_withheld(seed):
    run = Run(seed)
    asyncio.run(run.play())
    assert all(run.owed[each] > 20 for each in ("resolve", "otlp", "envoy")), run.owed
