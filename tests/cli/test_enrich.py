import csv
import gzip
import io
import json
import os
import pty
import subprocess
from pathlib import Path

import pytest

from resolver.cli.main import main
from testbed.objects import deployment, obj, pod, ref
from testbed.server import COMMAND, Server, environment, run_cli
from testbed.waiting import eventually

FLOWS = Path(__file__).parents[2] / "examples/flows.log"
FLOW_OPTIONS = ("--key", "srcaddr", "--key", "dstaddr:dstport", "--time", "start")
REUSED, EARLY, LATE = "10.8.0.41", "2026-12-01T10:15:00Z", "2026-12-01T11:15:00Z"
ADDED = "ip_outcome,ip_namespace,ip_kind,ip_name,ip_pod"
JOB = "pod,shop,Job,report-20261201,report-20261201-k2d9f"
DATABASE = "pod,shop,StatefulSet,orders-db,orders-db-0"


@pytest.fixture
def enrich(tmp_path, capsysbinary):
    """Runs the command in this process on files with these contents."""

    def run(*contents, options=("--key", "ip", "--time", "t"), source=("--demo",), status=0):
        paths = [tmp_path / f"log-{number}" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        assert main(["enrich", *map(str, (*paths, *options, *source))]) == status
        out, err = capsysbinary.readouterr()
        return (out if isinstance(contents[0], bytes) else out.decode()), err.decode()

    return run


def test_a_server_and_a_snapshot_name_each_row_for_its_own_time(demo):
    local = run_cli("enrich", FLOWS, *FLOW_OPTIONS, "--demo")
    piped = gzip.compress(FLOWS.read_bytes())
    remote = run_cli("enrich", *FLOW_OPTIONS, "--server", demo.address, stdin=piped)
    assert (local.returncode, local.stdout, local.stderr) == (0, remote.stdout, remote.stderr)
    rows = list(csv.DictReader(io.StringIO(local.stdout), delimiter=" "))
    assert [(row["srcaddr_name"], row["dstaddr_kind"]) for row in rows] == [
        ("report-20261201", "Deployment"),
        ("orders-db", "DaemonSet"),
        ("-", "DeploymentConfig"),
        ("billing", "Service"),
        ("checkout", "StatefulSet"),
        ("-", "Rollout"),
        ("-", "-"),
    ]
    assert local.stderr.splitlines() == [
        "7 rows",
        "srcaddr: 4 named; 2 not_observed, 1 no_key",
        "dstaddr: 6 named; 1 no_key",
    ]


@pytest.mark.parametrize("delimiter", ",\t;| ")
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_delimiters_and_line_endings_are_kept(enrich, delimiter, ending):
    def spelled(text):
        return text.replace(",", delimiter).replace("\n", ending)

    out, _ = enrich(spelled(f'Flows\n\nip,t,note\n{REUSED},{EARLY},"a,\n""b"""\n{REUSED},{LATE},c'))
    assert out == spelled(
        f'Flows\n\nip,t,note,{ADDED}\n{REUSED},{EARLY},"a,\n""b""",{JOB}\n'
        f"{REUSED},{LATE},c,{DATABASE}\n"
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_encoding_is_kept(enrich, encoding):
    out, _ = enrich(f"ip,t,note\n{REUSED},{EARLY},café\né,{EARLY},\n".encode(encoding))
    expected = f"ip,t,note,{ADDED}\n{REUSED},{EARLY},café,{JOB}\né,{EARLY},,invalid,,,,\n"
    assert out == expected.encode(encoding)


def test_a_row_that_cannot_be_named_passes_and_says_why(enrich):
    rows = {
        f",{LATE},a": ",no_key,,,,",
        f"{REUSED},,a": ",bad_time,,,,",
        f"{REUSED},0,a": ",bad_time,,,,",
        f"{REUSED},2099-01-01T00:00:00Z,a": ",in_the_future,,,,",
        f"junk,{LATE},a": ",invalid,,,,",
        f"{REUSED},{LATE}": ",,bad_row,,,,",
        f"{REUSED},{LATE},a,b": ",bad_row,,,,",
        "": "",
        "ip,t,note": f",{ADDED}",
        f'{REUSED},{LATE},"stray': f",{DATABASE}",
        f"192.0.2.1,{LATE},a": ",node,,Node,node-1,",
    }
    out, err = enrich("ip,t,note\n" + "".join(f"{row}\n" for row in rows))
    assert out.splitlines()[1:] == [row + added for row, added in rows.items()]
    assert err.startswith("9 rows\nip: 2 named; 2 bad_time, 2 bad_row, 1 no_key")


def test_long_logs_lose_nothing_where_reads_end_within_a_quoted_cell(enrich):
    rows = [[REUSED, (EARLY, LATE)[n % 2], f'{n}\n"' + "é\n" * 20] for n in range(6000)]
    csv.writer(text := io.StringIO()).writerows([["ip", "t", "note"], *rows])
    out, _ = enrich(text.getvalue())
    named = [row + (JOB, DATABASE)[n % 2].split(",") for n, row in enumerate(rows)]
    assert list(csv.reader(io.StringIO(out, newline="")))[1:] == named


def test_json_keeps_its_text_and_finds_nested_fields(enrich):
    lines = [
        f'{{"to": {{"ip": "192.0.2.1", "port": 9100}}, "t": "{EARLY}", "n": 1.50}} ',
        '{"to.ip":"fd00:8::11","to.port":"8080","t":1796120100000000000,"n":NaN}',
        f'{{"to":7,"t":"{EARLY}"}}',
        "panic: not JSON",
        "[" * 100_000,
        f'{{"to.ip":"{REUSED}","t":"{EARLY}","to.ip_name":"its own"}}',
    ]
    out, err = enrich("\n".join(lines), options=("--key", "to.ip:to.port", "--time", "t"))
    written = out.splitlines()
    assert [json.loads(each)["to.ip_name"] for each in written[:3]] == [
        "node-exporter",
        "checkout",
        "",
    ]
    assert written[0].startswith(lines[0][:-2] + ',"to.ip_outcome":"pod",')
    assert (written[0][-2:], written[3:]) == ("} ", lines[3:])
    assert err == "6 rows\nto.ip: 2 named; 3 bad_row, 1 no_key\n"


def test_several_files_make_one_table(enrich):
    out, _ = enrich(f"IP,t\n{REUSED},{EARLY}", gzip.compress(f"IP,t\n{REUSED},{LATE}".encode()), "")
    assert out == f"IP,t,{ADDED}\n{REUSED},{EARLY},{JOB}\n{REUSED},{LATE},{DATABASE}\n"


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (["title\naddr;t;n\n1;2;3\n"], "no field is named 'ip'; the fields are addr, t, n"),
        (['{"a":{"ip":1},"t":1}\n'], "no field is named 'ip'; the fields are a.ip, t"),
        (["ip,t,ip\n"], "several fields are named 'ip'"),
        (["ip,t,ip_name\n"], "already has a field named 'ip_name'"),
        (['{"ip":1,"t":1,"ip_pod":1}'], "already has a field named 'ip_pod'"),
        (["ip,t\n", "t,ip\n"], "log-1 has other fields"),
        (['[{"ip":1}]'], "jq -c"),
        (['{\n"ip":1\n}'], "jq -c"),
        ([b"PK\x03\x04\x14\0\0\0\x08\0"], "not text"),
        ([gzip.compress(b"ip,t\n" * 99)[:-9]], "cut short"),
        (["x" * (17 << 20)], "a line is over"),
        ([f"ip,t\n{REUSED},2026-12-01 10:15:00\n"], "'2026-12-01 10:15:00' has no time zone"),
        ([f"ip,t\n{REUSED},01/12/2026 10:15:00\n"], "'01/12/2026 10:15:00' may begin with"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_name_their_cause(enrich, contents, words):
    _, err = enrich(*contents, status=2)
    assert (words in err, err.count("\n")) == (True, 1), err


def test_a_later_ambiguous_time_is_an_error_that_loses_no_row(enrich):
    times = ["2026-12-01 11:15:00", "2026-10-25 02:30:00", "2026-12-01 12:15:00"]
    options = ("--key", "ip", "--time", "t", "--timezone", "Europe/Berlin")
    log = "ip,t\n" + "".join(f"{REUSED},{time}\n" for time in times)
    out, err = enrich(log, options=options, status=2)
    added = [line.split(",", 2)[2] for line in out.splitlines()[1:]]
    assert added == [JOB, "bad_time,,,,", DATABASE]
    assert "'2026-10-25 02:30:00' is ambiguous" in err


@pytest.mark.parametrize(
    ("name", "shown"),
    [("=1+1", "'=1+1"), ('a",@b;-c', "a\",'@b;'-c"), (" +x", " '+x"), ("\t=a\n", "\\t=a\\n")],
)
def test_a_name_is_never_a_formula_or_a_second_row(enrich, snapshot, name, shown):
    source = ("--snapshot", snapshot([pod("a", ref(obj("Job", "j"), name=name))]))
    out, _ = enrich("ip\nshop/a\n", options=("--key", "ip"), source=source)
    assert [row["ip_name"] for row in csv.DictReader(io.StringIO(out))] == [shown]


def follow(*arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*COMMAND, *map(str, arguments)], text=True, env=environment(), **pipes)


def exchange(process, line):
    print(line, file=process.stdin, flush=True)
    return process.stdout.readline()


def test_lookup_answers_each_line_as_it_comes():
    with follow("lookup", "-", "--demo") as process:
        assert exchange(process, "10.8.0.11").startswith("KEY")
        assert "checkout" in process.stdout.readline()
        assert "billing" in exchange(process, "10.8.0.21")


def test_a_server_that_goes_away_is_an_error_and_not_a_miss():
    with Server("--demo") as server:
        options = ("--key", "ip", "--server", server.address, "--timeout", "2s")
        with follow("enrich", *options) as process:
            assert exchange(process, "ip") == f"ip,{ADDED}\n"
            assert exchange(process, REUSED) == f"{REUSED},{DATABASE}\n"
            server.stop()
            assert (exchange(process, REUSED), process.wait()) == ("", 2)
            assert server.address in process.stderr.read()


def test_a_followed_log_is_named_from_the_cluster_as_it_changes(plane, namespace):
    options = ("--key", "ip", "--kubeconfig", plane.kubeconfig(), "-n", namespace)
    with follow("enrich", *options) as process:
        assert "no_holder" in exchange(process, '{"ip":"10.1.0.1"}')
        plane.api.apply(deployment("web", namespace=namespace, ip="10.1.0.1"))
        eventually(lambda: '"ip_name":"web"' in exchange(process, '{"ip":"10.1.0.1"}'))


def test_a_terminal_gets_a_progress_bar():
    screen, terminal = pty.openpty()
    command = [*COMMAND, "enrich", FLOWS, *FLOW_OPTIONS, "--demo"]
    env = environment({"TERM": "xterm"})
    out = subprocess.check_output(command, stderr=terminal, env=env, text=True)
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(terminal)
    assert ("100%" in shown, len(out.splitlines()), "\x1b" in out) == (True, 8, False)
