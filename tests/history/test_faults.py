"""Real servers on databases that fail. The present never suffers, and the past is never a miss."""

import contextlib
import os
import re
import resource
import shutil
import sqlite3
import time
from pathlib import Path

import psycopg
import pytest
import urllib3

from resolver.client import Client, ResolverError
from testbed.postgres import PASSWORD, Postgres
from testbed.waiting import eventually, free_port
from tests.history.live import (
    IP,
    LONG_AGO,
    UNAVAILABLE,
    UNUSED_IP,
    ask,
    logged,
    lookup,
    recorded_moment,
)

PAGE = 4096
TABLES = "resolver_history, resolver_runs, resolver_records, resolver_keys"


def connect(history):
    if "://" in str(history):
        return psycopg.connect(history, autocommit=True)
    return contextlib.closing(sqlite3.connect(history, isolation_level=None))


def failures(server, operation):
    return server.metric("resolver_history_failures_total", operation=operation)


def assert_only_the_past_fails(server, complaint, at=LONG_AGO):
    eventually(lambda: logged(server, complaint), 20)
    assert ask(server, UNUSED_IP, at) == UNAVAILABLE
    assert server.workload(IP) == "Deployment/cart"
    assert server.http("/readyz")[0] == 200
    assert min(failures(server, "write"), failures(server, "read")) > 0
    assert len(logged(server, complaint)) == 1
    assert PASSWORD not in server.log


def assert_recovers(server):
    eventually(lambda: logged(server, "is being written again"), 30)
    at = recorded_moment(server)
    eventually(lambda: ask(server, UNUSED_IP, at) == "NO_HOLDER")


def overwrite(path, offset):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(b"\xa5" * 100)


def of_newer_format(path):
    """Its writer was killed, so the latest change is only in the log."""
    shutil.copy(path, original := f"{path}.original")
    with connect(original) as db:
        db.execute("UPDATE resolver_history SET version = 2")
        shutil.copy(f"{original}-wal", f"{path}-wal")


def of_another_program(path):
    path.unlink()
    with connect(path) as db:
        db.execute("CREATE TABLE invoices (id)")


@pytest.mark.parametrize("history", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: overwrite(path, 0), "file is not a database"),
        (lambda path: overwrite(path, 4 * PAGE), "(corrupt|malformed)"),
        (of_newer_format, "it has format 2, and this release knows only 1"),
        (of_another_program, "it is a database of some other program"),
    ],
    ids=["header", "page", "newer", "foreign"],
)
def test_an_unusable_file_is_left_as_it_is(live, start, history, spoil, cause):
    earlier = start()
    earlier.flush()
    with connect(history) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    path = Path(shutil.copy(history, f"{history}.spoiled"))
    spoil(path)
    before = {each: each.read_bytes() for each in (path, Path(f"{path}-wal")) if each.exists()}
    live.deploy("cart")
    server = live.serve(path)
    eventually(lambda: failures(server, "write") > 1)
    assert_only_the_past_fails(server, "is left as it is")
    assert re.search(cause, server.log)
    assert server.stop() == 0
    assert {each: each.read_bytes() for each in before} == before


def test_a_file_that_a_read_finds_corrupt_is_no_longer_written(live, tmp_path):
    live.deploy("cart")
    server = live.serve(path := tmp_path / "history.db")
    at = recorded_moment(server)
    with connect(path) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        query = "SELECT rootpage FROM sqlite_master WHERE name = 'resolver_keys'"
        (page,) = db.execute(query).fetchone()
    overwrite(path, (page - 1) * PAGE)
    assert ask(server, UNUSED_IP, at) == UNAVAILABLE
    assert_only_the_past_fails(server, "is left as it is")
    before = {each: each.read_bytes() for each in (path, Path(f"{path}-wal"))}
    assert server.stop() == 0
    assert {each: each.read_bytes() for each in before} == before


def test_a_missing_folder_and_then_a_corrupt_file_need_no_restart(live, tmp_path):
    live.deploy("cart")
    path = tmp_path / "volume" / "history.db"
    server = live.serve(path, http=True)
    assert_only_the_past_fails(server, "its folder does not exist")
    reply = urllib3.request(
        "GET", f"http://{server.http_address}/v1/resolve?key={IP}&at={LONG_AGO}", retries=False
    )
    assert (reply.status, reply.json()["reason"]) == (503, "history-unavailable")
    assert str(tmp_path) not in reply.json()["message"]
    (tmp_path / "new").mkdir()
    (tmp_path / "new" / path.name).write_text("not a database" * 100)
    (tmp_path / "new").rename(path.parent)
    assert_only_the_past_fails(server, "is left as it is")
    path.unlink()
    assert_recovers(server)


def test_a_locked_database_loses_nothing(live, history):
    live.deploy("cart")
    server = live.serve(history)
    recorded_moment(server)
    with connect(history) as db:
        db.execute("BEGIN")
        db.execute(
            "LOCK resolver_runs IN SHARE MODE" if "://" in history else "DELETE FROM resolver_keys"
        )
        live.deploy("brief", ip="10.8.0.6")
        at = time.time() + 0.5
        time.sleep(3)
        live.delete_pod("brief")
        assert_only_the_past_fails(server, "cannot write", at)
        assert server.metric("resolver_history_lag_seconds") > 2
        db.execute("ROLLBACK")
    assert_recovers(server)
    assert [ask(server, key, at) for key in ("10.8.0.6", UNUSED_IP)] == ["brief", "NO_HOLDER"]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux limits another process")
def test_a_file_that_cannot_grow(live, tmp_path):
    live.deploy("cart")
    server = live.serve(tmp_path / "history.db")
    earlier = recorded_moment(server)
    size = (tmp_path / "history.db-wal").stat().st_size
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, limits[1]))
    at = time.time() + 0.5
    time.sleep(3)
    assert_only_the_past_fails(server, "cannot write", at)
    assert ask(server, UNUSED_IP, earlier) == "NO_HOLDER"
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
    assert_recovers(server)
    assert ask(server, UNUSED_IP, at) == "NO_HOLDER"


def test_a_frozen_database_is_reported_and_does_not_delay_a_stop(live, postgres):
    live.deploy("cart")
    history = postgres.new_database()
    server, stopped = live.serve(history), live.serve(history)
    recorded_moment(server)
    assert ask(server, IP, LONG_AGO) == "BEFORE_RETENTION"
    with postgres.frozen(history):
        assert ask(server, UNUSED_IP, LONG_AGO) == UNAVAILABLE
        assert_only_the_past_fails(server, "cannot write")
        stopped.process.terminate()
        assert stopped.process.wait(10) == 0
    assert_recovers(server)


@pytest.mark.usefixtures("postgres")
def test_a_database_that_is_down_at_the_start_and_later_restarts(live):
    live.deploy("cart")
    with Postgres() as own:
        own.stop()
        server = live.serve(None, env={"RESOLVER_HISTORY": own.url()})
        assert_only_the_past_fails(server, "cannot write")
        own.start()
        assert_recovers(server)
        own.stop()
        own.start()
        assert ask(server, "10.8.0.201", LONG_AGO) == "BEFORE_RETENTION"


def test_the_client_keeps_asking_a_replica_whose_history_fails(live, postgres):
    live.deploy("cart")
    broken = live.serve(f"postgresql://127.0.0.1:{free_port()}/none")
    working = live.serve(postgres.new_database())
    with Client([broken.address, working.address]) as client:
        for _ in range(10):
            client.resolve(IP, at=LONG_AGO)
        for _ in range(10):
            client.resolve(IP)
    assert broken.metric("resolver_lookups_total", outcome="pod") == 5
    with (
        Client(broken.address, timeout=0.3) as client,
        pytest.raises(ResolverError, match="history"),
    ):
        client.resolve(IP, at=LONG_AGO)


def drop_tables(history):
    with connect(history) as db:
        db.execute(f"DROP TABLE {TABLES}")


@pytest.mark.parametrize(
    ("history", "wipe"),
    [("sqlite", os.unlink), ("sqlite", lambda p: os.truncate(p, 0)), ("postgresql", drop_tables)],
    ids=["deleted", "emptied", "dropped"],
    indirect=["history"],
)
def test_a_wiped_database_is_begun_again(live, history, wipe):
    live.deploy("cart")
    server = live.serve(history)
    live.deploy("brief", ip="10.8.0.6")
    at = recorded_moment(server)
    live.delete_pod("brief")
    eventually(lambda: server.workload("10.8.0.6") == "UNKNOWN")
    assert ask(server, UNUSED_IP, at) == "NO_HOLDER"
    wipe(history)
    assert_recovers(server)
    assert ask(server, "10.8.0.6", at) == "NOT_OBSERVED"
    assert failures(server, "restart") == 1
    assert "Deployment/cart" in lookup(history, IP).stdout


def test_a_format_that_changes_under_a_running_server(live, history):
    live.deploy("cart")
    server = live.serve(history)
    recorded_moment(server)
    with connect(history) as db:
        db.execute("UPDATE resolver_history SET version = 2")
        written = db.execute("SELECT batch FROM resolver_runs").fetchall()
        assert_only_the_past_fails(server, "is left as it is")
        assert server.stop() == 0
        assert db.execute("SELECT batch FROM resolver_runs").fetchall() in (
            written,
            [(written[0][0] + 1,)],
        )
    done = lookup(history, IP)
    assert (done.returncode, done.stdout) == (2, "")
    assert "it has format 2" in done.stderr
