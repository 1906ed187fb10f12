import csv
import io
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb

from testbed.objects import pod
from testbed.server import Server, run_cli
from testbed.waiting import eventually

ADDRESS = "10.1.0.1"
MICROSECOND = timedelta(microseconds=1)


def test_the_join_and_enrich_agree_around_the_edges_of_rows(
    plane, namespace, tmp_path, monkeypatch
):
    history = tmp_path / "history.db"
    watch = ("--kubeconfig", plane.kubeconfig(), "-n", namespace, "--history", history)
    with Server(*watch) as server:
        for name in ("first", "second"):
            now = datetime.now(UTC).isoformat(timespec="seconds")
            holder = pod(name, namespace=namespace, ip=ADDRESS, started=now)
            plane.api.apply([holder])
            eventually(lambda name=name: server.workload(ADDRESS) == f"Pod/{name}")
            if name == "first":
                plane.api.delete("v1", "Pod", namespace, name, grace=0)
        source = ("--server", server.address)
        holders = run_cli("list", "--since", "1h", "--key", ADDRESS, "-o", "csv", *source).stdout
        rows = list(csv.DictReader(io.StringIO(holders)))
        edges = [row[end] for row in rows for end in ("since", "until") if row[end]]
        times = {
            datetime.fromisoformat(edge) + step * MICROSECOND
            for edge in edges
            for step in (-1, 0, 1)
        }
        log = "srcaddr start\n" + "".join(f"{ADDRESS} {time.timestamp():.6f}\n" for time in times)
        named = run_cli("enrich", "--key=srcaddr", "--time=start", *source, stdin=log.encode())
    assert [row["pod"] for row in rows] == ["first", "second"]
    (tmp_path / "holders.csv").write_text(holders)
    (tmp_path / "flows.log").write_text(log)
    page = (Path(__file__).parents[2] / "docs/logs.md").read_text()
    query = re.findall(r"```sql\n(.*?)```", page, re.S)[0]
    monkeypatch.chdir(tmp_path)
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        joined = database.sql(f"SELECT start, coalesce(name, '-') FROM ({query})").fetchall()
    enriched = csv.DictReader(io.StringIO(named.stdout), delimiter=" ")
    assert sorted(joined) == sorted((float(row["start"]), row["srcaddr_name"]) for row in enriched)
