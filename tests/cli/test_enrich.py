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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_the_encoding_is_kept(enrich, encoding):
    mark = "\ufeff" if encoding == "utf-16-be" else ""
    out, _ = enrich(f"{mark}ip,t,note\n{REUSED},{EARLY},café\né,{EARLY},\n".encode(encoding))
    expected = f"{mark}ip,t,note,{ADDED}\n{REUSED},{EARLY},café,{JOB}\né,{EARLY},,invalid,,,,\n"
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


def test_a_shifted_row_whose_last_field_is_empty_is_not_named(enrich):
    log = f"note,ip,error\nto,10.8.0.11,{REUSED},\nfine,{REUSED},\n"
    out, _ = enrich(log, options=("--key", "ip"))
    assert out.splitlines()[1:] == [
        f"to,10.8.0.11,{REUSED},,bad_row,,,,",
        f"fine,{REUSED},,{DATABASE}",
    ]


def test_rows_that_all_end_in_a_delimiter_are_named(enrich):
    out, _ = enrich(f"ip,t\n{REUSED},{EARLY},\n{REUSED},{LATE},\n")
    assert out.splitlines()[1:] == [f"{REUSED},{EARLY},{JOB},", f"{REUSED},{LATE},{DATABASE},"]


def test_the_lines_of_a_quoted_key_are_not_joined_into_another_key(enrich):
    out, _ = enrich(f'ip,t\n"10.8.0.4\n1",{LATE}\n')
    assert out.endswith(f'1",{LATE},invalid,,,,\n')


def test_a_quoted_cell_may_be_as_long_as_a_line(enrich):
    row = f'{REUSED},{LATE},"{"a," * (1 << 20)}"'
    out, _ = enrich(f"ip,t,note\n{row}\n")
    assert out.splitlines()[1].removeprefix(row) == f",{DATABASE}"


@pytest.mark.parametrize(
    "log",
    [
        f"ip,seen\n{REUSED},1796120100\n",
        f"ip,seen\n\n{REUSED},2026-12-01 10:15:00\n",
        f"ip,seen\n{REUSED},01/12/2026 10:15:00\n",
        f'{{"ip":"{REUSED}","seen":1796120100000}}\n',
        f'{{"ip":"{REUSED}","event":{{"seen":"{EARLY}"}}}}\n',
    ],
)
def test_rows_with_times_get_present_names_only_on_request(enrich, log):
    out, err = enrich(log, options=("--key", "ip"), status=2)
    assert (out, "seen' holds times" in err) == ("", True)
    out, _ = enrich(log, options=("--key", "ip", "--now"))
    assert "orders-db" in out


def test_addresses_and_other_numbers_are_not_taken_for_times(enrich):
    log = f"ip,peer,account,bytes\n{REUSED},10.8.64.1:80,123456789012,1073741824\n"
    assert enrich(log, options=("--key", "ip"))[0].endswith(f"{DATABASE}\n")


def test_later_reads_of_json_treat_odd_rows_as_the_first_does(enrich):
    usual = f'{{"to":{{"ip":"{REUSED}"}},"t":"{EARLY}"}}\n'
    odd = {
        '{"other":1}': "no_key",
        f'{{"to.ip":"{REUSED}","t":"{LATE}","n":{"9" * 5000},"x":1e999}}': "pod",
        f'{{"to.ip":"{REUSED}","t":{"9" * 5000}}}': "bad_time",
        f'{{"to.ip":"{REUSED}","t":"{LATE}\\n{LATE}"}}': "bad_time",
        f'{{"to.ip":"{REUSED}","t":"{LATE}","to.ip_outcome":"its own"}}': "its own",
    }
    log = "".join(f"{row}\n{usual * 2500}" for row in [*odd, *odd])
    out, _ = enrich(log, options=("--key", "to.ip", "--time", "t"))
    outcomes = [json.loads(line, parse_int=str)["to.ip_outcome"] for line in out.splitlines()]
    assert outcomes == [each for first in [*odd.values()] * 2 for each in [first] + ["pod"] * 2500]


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
