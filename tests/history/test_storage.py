"""What is stored, who can read it, and what is said about where it is."""

import json
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from testbed.objects import pod, record, uid_of
from testbed.postgres import PASSWORD
from testbed.server import run_cli
from tests.history.live import IP, ask, lookup, recorded_moment, timestamp


def test_the_file_is_private_and_holds_only_what_is_exposed(live, tmp_path):
    path, wide, narrow = (tmp_path / name for name in ("history.db", "wide.yaml", "narrow.yaml"))
    wide.write_text("expose: {labels: [team, tier], annotations: [note]}")
    narrow.write_text("expose: {labels: [team]}")
    labels = {"team": "shown-always", "tier": "shown-once", "customer": "hidden-label"}
    annotations = {"note": "shown-once", "token": "hidden-annotation"}
    live.deploy("cart", labels=labels, annotations=annotations)
    hidden = {"labels": {"cost": "hidden-owner"}, "annotations": {"cost": "hidden-owner"}}
    live.plane.api.patch("apps/v1", "Deployment", live.namespace, "cart", {"metadata": hidden})
    path.touch(0o644)
    server = live.serve(path, "--rules", wide)
    at = recorded_moment(server)
    assert ask(server, IP, at) == "cart"
    files = list(tmp_path.glob("history.db*"))
    assert [stat.S_IMODE(each.stat().st_mode) for each in files] == [0o600] * 3
    server.stop()
    live.delete_pod("cart")
    stored = path.read_bytes()
    assert (b"shown-once" in stored, b"hidden-" in stored) == (True, False)

    assert lookup(path, IP, "--at", at, "-o", "json", "--rules", wide).stdout.count("shown-") == 3
    done = lookup(path, IP, "--at", at, "-o", "json", "--rules", narrow)
    assert json.loads(done.stdout)["workload"]["name"] == "cart"
    answer = live.serve(path, "--rules", narrow).resolve(IP, at=timestamp(at))
    for text in (done.stdout, str(answer)):
        assert ("shown-always" in text, "shown-once" in text) == (True, False)


@pytest.mark.parametrize("history", ["sqlite"], indirect=True)
def test_expiry_gives_space_back_for_reuse(start, clock, history):
    replica, pages = start(keep=3600, retention=0), []
    for hour in range(8):
        for number in range(300):
            now = clock.stamp()
            each = pod(f"job-{hour}-{number}", ip=f"10.8.1.{number % 250}", started=now)
            replica.store.put(record(each))
            clock.advance(12)
            replica.store.delete(uid_of(each))
        replica.store.expire()
        replica.flush()
        # The first round tells readers what the next will delete.
        for _ in range(3):
            replica.run(replica.writer.expire())
        with closing(sqlite3.connect(history)) as db:
            pages.append(db.execute("PRAGMA page_count").fetchone()[0])
    assert pages[1] > 1.5 * pages[0]
    assert pages[-1] < 1.15 * pages[2]


@pytest.mark.parametrize(
    "arguments",
    [
        "lookup x --history postgresql://me:hunter2@127.0.0.1:1/db",
        "lookup x --history postgresql://127.0.0.1:1/db?password=hunter2",
        "lookup x --history postgresql://127.0.0.1:1?password=a@hunter2",
        "lookup x --history postgresql://127.0.0.1:1/db&password=hunter2",
        "lookup x --history postgresql://me:hunter2%zz@127.0.0.1:1/db",
        "lookup x --history postgresql://me:a@hunter2@127.0.0.1:1/db",
        "lookup x --history postgresql://me:hunter2/a@127.0.0.1:1/db",
        "lookup x --history postgresql://me:hunter2/db",
        "lookup x --history postgresql:/me:hunter2@127.0.0.1:1/db",
        "lookup x --history mysql://me:hunter2@127.0.0.1:1/db",
        "serve --hist=postgresql://me:hunter2@127.0.0.1:1/db",
        "serve postgresql://me:hunter2@127.0.0.1:1/db",
        "serve --history-retention postgresql://me:hunter2@127.0.0.1:1/db",
        "--history postgresql://me:hunter2@127.0.0.1:1/db serve",
    ],
)
def test_no_error_shows_a_password(arguments):
    done = run_cli(*arguments.split())
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert "hunter2" not in done.stderr


def test_the_password_can_come_from_the_environment(live, postgres):
    url = postgres.new_database().replace(f":{PASSWORD}", "")
    live.deploy("cart")
    recorded_moment(live.serve(url, env={"PGPASSWORD": PASSWORD}))
    assert "Deployment/cart" in lookup(url, IP, env={"PGPASSWORD": PASSWORD}).stdout
    refused = lookup(url, IP, env={"PGPASSWORD": "hunter2"}).stderr
    assert ("authentication failed" in refused, "hunter2" in refused) == (True, False)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "no such file"),
        (Path.mkdir, "not a regular file"),
        (Path.touch, "no history has been written there"),
    ],
)
def test_a_command_says_why_it_cannot_read_and_makes_no_file(tmp_path, make, cause):
    make(path := tmp_path / "history.db")
    before = list(tmp_path.iterdir())
    done = lookup(path, IP)
    assert (done.returncode, list(tmp_path.iterdir())) == (2, before)
    assert str(path) in done.stderr
    assert cause in done.stderr


@pytest.mark.parametrize("retention", ["0", "30", "-1d", "week", "inf", "9999999999d"])
def test_a_retention_that_cannot_be_meant_is_refused(tmp_path, retention):
    done = run_cli("serve", "--history", tmp_path / "h.db", f"--history-retention={retention}")
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "--history-retention" in done.stderr
