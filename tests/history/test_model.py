"""Random histories, recorded by replicas that restart, are killed and cannot always write."""

import asyncio
import random
from collections import Counter
from itertools import pairwise

import pytest

from resolver.core.answer import Miss
from resolver.core.errors import NotReadyError
from resolver.core.resolver import Resolver
from resolver.core.time.window import When
from resolver.history.location import Location
from resolver.history.reader import HistoryReader
from resolver.runtime.pacing import Pacer
from resolver.v1 import resolver_pb2 as pb
from testbed.clock import Clock
from testbed.history import WEEK
from testbed.objects import RULES
from tests.model.fleet import Fleet
from tests.model.world import KEYS, World

STEPS = 130
SHORT_RETENTION = 70
WRITER_LAG = 2


class Run:
    """One seeded history, in which each replica and a reader that stands alone are questioned."""

    def __init__(self, seed, location):
        self.random = random.Random(seed)
        self.clock = Clock()
        self.world = World(self.clock, self.random)
        for _ in range(15):
            self.world.step()
        self.retention = WEEK if seed % 3 else SHORT_RETENTION
        self.fleet = Fleet(self.world, self.random, location, self.retention)
        self.reader = HistoryReader(Location(location), Resolver(RULES), self.clock, Pacer())
        self.counts = Counter()
        """How many answers of each sort have been insisted on."""

    def play(self):
        with asyncio.Runner() as runner:
            try:
                for step in range(STEPS):
                    self.world.step()
                    self.fleet.step()
                    # A reader keeps the list of runs for a quarter of a second.
                    self.clock.advance(0.26)
                    for member in self.fleet.running:
                        member.replica.tick()
                    if step % 3 == 0:
                        self._question(runner, with_rows=step % 30 == 0)
            finally:
                self.fleet.close()
                runner.run(self.reader.close())

    def _question(self, runner, with_rows):
        questions = [(self.random.choice(KEYS), self._some_time()) for _ in range(30)]
        past, now = (
            runner.run(self.reader.recall([(k, t, t) for k, t in questions])),
            self.clock.now(),
        )
        alone = [past.resolve(key, When(time, now)) for key, time in questions]
        for (key, time), answer in zip(questions, alone, strict=True):
            self._judge(key, time, *_gist(answer), None)
        for member in self.fleet.running:
            for (key, time), answer in self._replies(member, questions):
                uid = answer.pod.uid or answer.service.uid or None
                answered = bool(uid) or answer.miss_reason == pb.MISS_REASON_NO_HOLDER
                behind = answer.service.uid and answer.workload.uid
                self._judge(key, time, answered, uid, behind, member)
            self._judge_agreement(member, questions, alone)
            if with_rows and member.recording.writer.lag() <= WRITER_LAG:
                self._judge_rows(member, questions)

    def _replies(self, member, questions):
        """A replica that is behind with its writes may refuse the times that it has not written."""
        try:
            answers = _ask(member, questions)
        except NotReadyError:
            lag = member.recording.writer.lag()
            assert lag > WRITER_LAG
            questions = [(k, t) for k, t in questions if t < self.clock.time - lag - WRITER_LAG]
            answers = _ask(member, questions)
        return zip(questions, answers, strict=True)

    def _some_time(self):
        return self.clock.time - self.random.uniform(0, self.random.choice([5, 60, 250]))

    def _judge(self, key, time, answered, uid, behind, asked):
        story = key, time, self.clock.time, uid, asked, self.world.holds[key]
        if answered:
            assert uid in self.fleet.right_answers(key, time, asked), story
        if behind:
            assert behind in self.fleet.right_backends(uid, time, asked), story
            self.counts["behind"] += 1
        if self.fleet.is_provable(key, time, asked):
            hold = self.world.holder(key, time)
            assert answered and uid == (hold and hold.uid), story
            self.counts["names" if hold else "misses"] += 1

    def _judge_agreement(self, member, questions, alone):
        """A replica that has written all it knows agrees with every other about what it forgot."""
        recording, now = member.recording, self.clock.now()
        if not member.written or member.written.time < now - 0.3:
            return
        past = recording.run(recording.reader.recall([(k, t - 900, now) for k, t in questions]))
        for (key, time), answer in zip(questions, alone, strict=True):
            is_kept = now - self.retention < time < now - 1
            if is_kept and recording.reader.is_needed(time, now):
                own = past.resolve(key, When(time, now))
                assert _gist(own) == _gist(answer), (key, time, now, own.miss, answer.miss)
                self.counts["agreed"] += 1

    def _judge_rows(self, member, questions):
        recording, now = member.recording, self.clock.now()
        rows = recording.rows(since=now - 250)
        for row, following in pairwise(rows):
            assert row.address != following.address or row.until <= following.since
        points = [(key, time) for key, time in questions if "/" not in key]
        for row in rows:
            assert row.since < row.until
            points += [(row.address, row.since), (row.address, min(row.until, now) - 1e-4)]
        past = recording.run(recording.reader.recall([(k, t, t) for k, t in points]))
        for key, time in points:
            listed = [e.answer for e in rows if e.address == key and e.since <= time < e.until]
            answer = past.resolve(key, When(time, now))
            expected = [_names(answer)] if answer.pod or answer.resource else []
            assert list(map(_names, listed)) == expected, (key, time, now, answer.miss)
        self.counts["rows"] += len(rows)


def _gist(answer):
    """Whether it is an answer at all, the holder's UID, and that of the workload behind it."""
    holder = answer.pod or answer.resource
    answered = bool(holder) or answer.miss is Miss.NO_HOLDER
    return answered, holder and (holder.uid or holder.name), answer.behind and answer.behind.uid


def _names(answer):
    """A row goes on while the holder and the name of the workload stay the same."""
    return _gist(answer)[1], answer.behind and answer.behind.name


def _ask(member, questions):
    request = pb.BatchResolveRequest(keys=[key for key, _ in questions])
    for _, time in questions:
        request.key_times.add().FromNanoseconds(round(time * 1e9))
    reply = member.native.resolve_batch(request.SerializeToString())
    if not isinstance(reply, bytes):
        reply = member.recording.run(reply)
    return pb.BatchResolveResponse.FromString(reply).answers


@pytest.mark.parametrize("seed", [0, 1, 2, 238])
def test_no_answer_is_wrong_and_none_that_was_written_is_withheld(seed, history):
    run = Run(seed, history)
    run.play()
    assert all(run.counts[each] for each in ("names", "misses", "agreed", "rows")), run.counts
