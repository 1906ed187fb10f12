"""Random histories with random outages, against an oracle that saw everything."""

import random

import pytest

from resolver.core.answer import Miss
from resolver.core.records import POD
from resolver.core.resolver import Resolver
from testbed.clock import Clock
from testbed.objects import pod, record, store_of

ADDRESSES = [f"10.0.0.{number}" for number in range(1, 4)]
NAMES = [f"db-{number}" for number in range(4)]


class World:
    """Pods start, get a free address, move, finish and are deleted."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.clock = Clock()
        self.pods = {}
        self.created = 0

    def step(self):
        """Changes one pod. Returns its UID and its record, or None for a deletion."""
        name, now = self.random.choice(NAMES), self.clock.stamp()
        fields = self.pods.get(name)
        free = [each for each in ADDRESSES if each not in self.holders()]
        if fields is None:
            self.created += 1
            fields = {"uid": f"uid-{self.created}", "started": now, "creationTimestamp": now}
            self.pods[name] = fields
        elif "phase" in fields or self.random.random() < 0.3:
            return self.pods.pop(name)["uid"], None
        elif free and ("ip" not in fields or self.random.random() < 0.3):
            fields |= {"ip": self.random.choice(free)} | self._container(running={"startedAt": now})
        else:
            fields |= {"phase": "Succeeded"} | self._container(terminated={"finishedAt": now})
        return fields["uid"], record(pod(name, **fields))

    def holders(self):
        running = [each for each in self.pods.values() if "ip" in each and "phase" not in each]
        by_name = {f"shop/{name}": each["uid"] for name, each in self.pods.items()}
        return by_name | {each["ip"]: each["uid"] for each in running}

    def records(self):
        return [record(pod(name, **fields)) for name, fields in self.pods.items()]

    @staticmethod
    def _container(**state):
        return {"status": {"containerStatuses": [{"name": "app", "state": state}]}}


def deliver(store, events):
    for uid, value in events:
        if value is None:
            store.delete(uid)
        else:
            store.put(value)
    events.clear()


def relist(store, world):
    records = world.records()
    deliver(store, [(uid, None) for uid in store.uids(POD) - {each.uid for each in records}])
    deliver(store, [(each.uid, each) for each in records])


@pytest.mark.parametrize("seed", range(60))
def test_no_answer_is_ever_wrong_and_none_is_withheld_while_we_watched(seed):
    world = World(seed)
    clock, chance = world.clock, world.random.random
    store = store_of([], clock=clock, retention=10_000, max_history=20 if seed % 3 else 1000)
    resolver, missed, truth, outage = Resolver([store]), [], [], False
    for _ in range(80):
        clock.advance(1.2 + chance())
        missed.append(world.step())
        if not outage:
            deliver(store, missed)
        truth.append((clock.advance(1.2 + chance()), world.holders(), outage))
        if not outage and chance() < 0.1:
            store.coverage.lose(clock.now)
            outage = True
        elif outage and chance() < 0.3:
            clock.advance(0.01)
            if chance() < 0.5:
                relist(store, world)
                missed.clear()
            deliver(store, missed)
            store.coverage.regain(clock.now)
            outage = False
        if not outage:
            for key, uid in world.holders().items():
                assert resolver.resolve(key).entry.pod.uid == uid

    for position, (time, holders, blind) in enumerate(truth):
        for key in [*ADDRESSES, *(f"shop/{name}" for name in NAMES)]:
            answer = resolver.resolve(key, time)
            found = answer.entry.pod.uid if answer.entry else None
            if found and key not in holders:
                # A pod may use its first address before it reports it.
                successors = (later[key] for _, later, _ in truth[position:] if key in later)
                assert found in holders.values() and found == next(successors)
            elif answer.miss is Miss.NOT_OBSERVED:
                assert blind or store.evictions
            else:
                assert found == holders.get(key), (key, position)
