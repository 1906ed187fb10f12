"""Reads and writes that take long or fail, on a clock that the test moves."""

import asyncio
import sqlite3
import threading
from contextlib import closing

import pytest

from resolver.core.answer import Miss
from resolver.history.connection import HistoryError
from resolver.history.database import Database
from resolver.history.postgresql import Postgresql
from resolver.protocols.native.lookups import Native
from resolver.v1 import resolver_pb2 as pb
from testbed.objects import deployment
from testbed.waiting import eventually
from tests.history.live import IP, timestamp

on_sqlite = pytest.mark.parametrize("history", ["sqlite"], indirect=True)


def test_a_time_that_leaves_memory_while_its_batch_is_read(start, clock, monkeypatch):
    replica = start(retention=600)
    now = clock.advance(3600) + 1
    replica.flush()
    holdings = Database.holdings

    def slowly(*arguments, **options):
        clock.advance(2)
        return holdings(*arguments, **options)

    monkeypatch.setattr(Database, "holdings", slowly)
    (method,) = [e for e in Native(replica.backend).methods() if e.path.endswith("/BatchResolve")]
    times = [timestamp(now - 700), timestamp(now - 599)]
    request = pb.BatchResolveRequest(keys=[IP, IP], key_times=times)
    reply = replica.run(method.handle(request.SerializeToString()))
    answers = pb.BatchResolveResponse.FromString(reply).answers
    assert [each.miss_reason for each in answers] == [pb.MISS_REASON_NO_HOLDER] * 2


def test_a_read_before_the_tables_exist_waits_for_them(start, clock):
    replica = start()

    async def read_and_then_write():
        read = asyncio.ensure_future(replica.reader.recall([(IP, 0, clock.now())]))
        await asyncio.sleep(0.1)
        await replica.writer.flush()
        await read

    replica.run(read_and_then_write())
    assert not replica.failures
    assert replica.resolve(IP, clock.now() - 3600).miss is Miss.NOT_OBSERVED


@on_sqlite
def test_reads_do_not_pile_up_behind_one_that_hangs(start, monkeypatch):
    replica, released = start(), threading.Event()
    replica.flush()
    monkeypatch.setattr(Database, "addresses", lambda *_, **__: released.wait(20))

    async def crowd():
        held = [asyncio.ensure_future(replica.reader.addresses("", 1)) for _ in range(300)]
        await asyncio.sleep(0.5)
        with pytest.raises(HistoryError):
            await replica.reader.addresses("", 1)
        released.set()
        await asyncio.gather(*held)

    replica.run(crowd())


@on_sqlite
def test_a_corrupt_record_is_an_error(start, clock, history):
    replica = start(deployment("cart", ip=IP))
    replica.flush()
    with closing(sqlite3.connect(history, isolation_level=None)) as db:
        db.execute("UPDATE resolver_records SET data = x'c1'")
    with pytest.raises(HistoryError):
        replica.resolve(IP, clock.now() - 3600)


@pytest.mark.parametrize("history", ["postgresql"], indirect=True)
def test_a_replica_that_hangs_in_a_transaction_loses_its_lock(start, history):
    replica = start()
    replica.flush()

    def expires():
        replica.run(replica.writer.expire())
        return True

    hung = Postgresql(history)
    with (
        pytest.raises(HistoryError, match=r"idle-in-transaction|closed"),
        hung.transaction(exclusive=True),
    ):
        eventually(expires, 30, ignoring=(HistoryError,))
