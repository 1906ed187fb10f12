import csv
import io
import json
import re
import shlex
import shutil
from pathlib import Path

import duckdb
import pytest
from google.protobuf.json_format import ParseDict

from resolver.v1 import resolver_pb2 as pb
from testbed.objects import deployment, obj, pod, ref
from testbed.server import Server, run_cli
from testbed.waiting import eventually

ROOT = Path(__file__).parents[2]
DAY = ("--since", "2026-12-01T00:00:00Z")


def rows_of(done):
    assert done.returncode == 0, done.stderr
    return list(csv.DictReader(io.StringIO(done.stdout)))


@pytest.mark.parametrize("output", ["table", "csv", "json"])
def test_a_server_and_a_snapshot_print_the_same(demo, output):
    arguments = ("list", *DAY, "--until", "2026-12-02T00:00:00Z", "-o", output)
    local, remote = run_cli(*arguments, "--demo"), run_cli(*arguments, "--server", demo.address)
    assert (local.returncode, local.stdout, local.stderr) == (0, remote.stdout, remote.stderr)
    assert "report-20261201-k2d9f" in local.stdout
    assert local.stderr.startswith("Not observed from 2026-12-01T00:00:00Z to 2026-12-02T00:00:00Z")


@pytest.mark.parametrize(
    ("filters", "addresses"),
    [
        (("--workload", "billing"), ["10.8.0.21"]),
        (("--workload", "Job/billing"), []),
        (("-n", "kube-system"), ["10.8.0.71"]),
        (("--node", "node-2", "--key", "10.8.0.0/26"), ["10.8.0.12", "10.8.0.41"]),
        (("--key", "shop/checkout-7d9f8b6c5d-x2k4p"), ["10.8.0.11", "fd00:8::11"]),
        (("--key", "10.8.0.41", *DAY), ["10.8.0.41", "10.8.0.41"]),
    ],
)
def test_filters(demo, filters, addresses):
    done = run_cli("list", *filters, "-o", "csv", env={"RESOLVER_SERVER": demo.address})
    assert [row["address"] for row in rows_of(done)] == addresses


def test_each_row_is_what_a_lookup_in_it_answers(demo):
    printed = run_cli("list", *DAY, "-o", "json", "--server", demo.address).stdout
    rows = [json.loads(line) for line in printed.splitlines()]
    assert len(rows) > 10
    for row in rows:
        request = pb.ResolveRequest(key=row["address"])
        request.at.FromJsonString(row["since"])
        assert ParseDict(row, pb.ListResponse.Row()).answer == demo.stub.Resolve(request).answer


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--key", "10.0.0.0/33"), "key: not"),
        (("--since", "1h", "--until", "2h"), "since must be before until"),
        (("--cluster", "north"), "no cluster"),
        (("-n", "a", "-n", "b"), "one --namespace"),
    ],
)
def test_errors_leave_no_output(demo, arguments, words):
    for source in (("--demo",), ("--server", demo.address)):
        done = run_cli("list", "-o", "csv", *source, *arguments)
        assert (done.returncode, done.stdout, words in done.stderr) == (2, "", True), done.stderr


def test_a_name_is_never_a_formula(snapshot):
    path = snapshot([pod("a", ref(obj("Job", "j"), name='=1,"x"\n'), ip="10.0.0.1")])
    (row,) = rows_of(run_cli("list", "--snapshot", path, "--key", "10.0.0.1", "-o", "csv"))
    assert row["name"] == '\'=1,"x"\\n'


def test_large_answers_are_split_over_messages(snapshot):
    labels = {f"label-{number}": "x" * 60 for number in range(400)}
    pods = [pod(f"p{n}", ip=f"10.0.0.{n}", labels=labels) for n in range(1, 250)]
    with Server("--snapshot", snapshot(pods)) as server:
        replies = list(server.stub.List(pb.ListRequest(key="10.0.0.0/24")))
    assert sum(len(reply.rows) for reply in replies) == len(pods)


def test_directly_on_a_cluster(plane, namespace):
    plane.api.apply(deployment("web", namespace=namespace, ip="10.1.0.1"))
    done = run_cli("list", "--kubeconfig", plane.kubeconfig(), "-n", namespace, "-o", "csv")
    assert [(row["address"], row["name"]) for row in rows_of(done)] == [("10.1.0.1", "web")]


def test_the_recipes_for_flow_logs_and_duckdb_give_the_same_names(demo, tmp_path, monkeypatch):
    page, env = (ROOT / "docs/logs.md").read_text(), {"RESOLVER_SERVER": demo.address}
    log = shutil.copy(ROOT / "examples/flows.log", tmp_path)
    enrich, export, *_ = re.findall(r"```sh\nresolver (.*?) >", page)
    named = run_cli(*shlex.split(enrich.replace("*.log.gz", log)), env=env).stdout
    holders = run_cli(*shlex.split(export.replace("7d", DAY[1])), env=env).stdout
    (tmp_path / "holders.csv").write_text(holders)
    monkeypatch.chdir(tmp_path)
    query = re.findall(r"```sql\n(.*?)```", page, re.S)[0]
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        joined = database.sql(f"SELECT start, coalesce(name, '-') FROM ({query})").fetchall()
    rows = csv.DictReader(io.StringIO(named), delimiter=" ")
    assert sorted(joined) == sorted((int(row["start"]), row["srcaddr_name"]) for row in rows)
    assert {"report-20261201", "orders-db"} < {name for _, name in joined}


def test_a_history_file_is_listed_and_names_a_log_with_no_server(plane, namespace, tmp_path):
    history = tmp_path / "history.db"
    plane.api.apply(deployment("web", namespace=namespace, ip="10.1.0.1"))

    def rows():
        options = ("--history", history, "-n", namespace, "--since", "1h", "-o", "csv")
        return list(csv.DictReader(io.StringIO(run_cli("list", *options).stdout)))

    with Server("--kubeconfig", plane.kubeconfig(), "-n", namespace, "--history", history):
        eventually(rows)
    (row,) = rows()
    assert (row["address"], row["name"]) == ("10.1.0.1", "web")
    log = f"ip,t\n10.1.0.1,{row['since']}\n".encode()
    (named,) = rows_of(run_cli("enrich", "--history", history, "--key=ip", "--time=t", stdin=log))
    assert named["ip_name"] == "web"
