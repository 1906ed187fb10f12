"""A week of pods that share a few addresses, recorded by the resolver's own writer.

Pods start at even intervals and take the addresses in turn, so any time gives its holder.
"""

import contextlib
import shutil
import sqlite3
import time
from pathlib import Path
from typing import NamedTuple

import psycopg

from bench import layout
from bench.load.lookups import Key
from bench.replay.objects import Factory, recording
from resolver.core.records import NODE, POD, REPLICA_SET
from resolver.history.database import Database
from resolver.history.location import Location
from resolver.sources.decode import decoder_for
from testbed.clock import Clock
from testbed.history import WEEK, Recording, just_listed
from testbed.objects import RULES
from testbed.stores import ScriptedStore

CLUSTER = "replay"
_CONTENT_VERSION = 1
_START = 1_780_000_000
_PODS_PER_ADDRESS = 25
_SHARE_HELD = 0.9
_PODS_PER_WRITE = 2500
_TABLES = ("resolver_runs", "resolver_records", "resolver_keys")


class Week(NamedTuple):
    """Says who held each address when."""

    pods: int

    @property
    def addresses(self) -> int:
        return max(self.pods // _PODS_PER_ADDRESS, 10)

    @property
    def lifetime(self) -> int:
        """How many later pods start while one runs."""
        return int(self.addresses * _SHARE_HELD)

    def start_of(self, number: float) -> float:
        return _START + number * WEEK / self.pods

    def address(self, number: int) -> str:
        return layout.Pod(number % self.addresses).ip

    def key(self, address: int, moment: int) -> tuple[Key, float]:
        """An address with its answer, at a time just after the pod numbered `moment` started."""
        number, at = moment - (moment - address) % self.addresses, self.start_of(moment + 0.5)
        if number < 0 or moment - number >= self.lifetime:
            return Key(self.address(address)), at
        return Key.of(_pod(number))._replace(text=self.address(address)), at


def _pod(number: int) -> layout.Pod:
    return layout.Pod(layout.FIRST_NEWCOMER + number)


def record(week: Week, location: object, cache: Path, numbers: range) -> float:
    """Starts and deletes these pods. Returns the seconds that the store and the writer took."""
    factory, clock = Factory(recording(cache)), Clock()
    clock.time = week.start_of(numbers.start) - 1
    kinds = (POD, NODE, REPLICA_SET, ("apps", "Deployment"))
    pods, nodes, replica_sets, deployments = (decoder_for(RULES, "v1", kind) for kind in kinds)
    store = just_listed(ScriptedStore(clock=clock, name=CLUSTER))
    replica, seconds, uids = Recording(location, store), 0.0, {}
    # The replayed cluster has this Node too, which makes the week its own.
    store.put(nodes.decode(factory.node(layout.Node(0)).SerializeToString()))
    # The first write checks the whole file, which is no part of the rate.
    replica.run(replica.writer.flush())
    for first in range(numbers.start, numbers.stop, _PODS_PER_WRITE):
        starting = {}
        for number in range(first, min(first + _PODS_PER_WRITE, numbers.stop)):
            pod, second = _pod(number), int(week.start_of(number))
            times = {"created": second, "started": second, "running_since": second}
            decoded = pods.decode(factory.pod(pod).SerializeToString())
            starting[number] = [decoded._replace(ips=(week.address(number),), **times)]
            if number % layout.PODS_PER_DEPLOYMENT == 0 or number == numbers.start:
                starting[number][:0] = [
                    deployments.decode(factory.deployment(pod.deployment).SerializeToString()),
                    replica_sets.decode(factory.replica_set(pod.deployment).SerializeToString()),
                ]
        began = time.perf_counter()
        for number, records in starting.items():
            clock.time = week.start_of(number)
            for uid in uids.pop(number - week.lifetime, ()):
                store.delete(uid)
            for each in records:
                store.put(each)
            uids[number] = [each.uid for each in records]
        clock.time = week.start_of(number + 1)
        replica.run(replica.writer.flush())
        store.expire()
        seconds += time.perf_counter() - began
    replica.close()
    return seconds


def cached_file(week: Week, cache: Path) -> Path:
    """The whole week in SQLite, which takes minutes to make the first time."""
    path = cache / f"week-{week.pods}-v{_CONTENT_VERSION}.db"
    if not path.exists():
        draft = path.with_suffix(".draft")
        draft.unlink(missing_ok=True)
        record(week, draft, cache, range(week.pods))
        draft.rename(path)
    return path


def copy_to(source: Path, location: str) -> int:
    """Copies a history to a new file or an empty database. Returns its size there in bytes."""
    if not Location(location).is_postgresql:
        return Path(shutil.copy(source, location)).stat().st_size
    with contextlib.closing(Database(Location(location), writable=True)) as database:
        database.check()
    with contextlib.closing(sqlite3.connect(source)) as file, psycopg.connect(location) as server:
        for table in _TABLES:
            with server.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in file.execute(f"SELECT * FROM {table}"):
                    copy.write_row(row)
        server.execute("ANALYZE")
        sizes = " + ".join(f"pg_total_relation_size('{table}')" for table in _TABLES)
        return server.execute(f"SELECT {sizes}").fetchone()[0]
