import json

import pytest

from testbed.objects import deployment, obj, pod, ref
from testbed.server import run_cli
from testbed.waiting import free_port


def answers_of(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_a_server_and_a_snapshot_print_the_same_table(demo):
    keys = ("10.8.0.21", "192.0.2.1:9100", "10.96.0.10")
    local, remote = (
        run_cli("lookup", "--demo", *keys),
        run_cli("lookup", *keys, "--server", demo.address),
    )
    assert (local.returncode, local.stdout, local.stderr) == (0, remote.stdout, "")
    assert [line.split()[:3] for line in local.stdout.splitlines()] == [
        ["KEY", "NAMESPACE", "WORKLOAD"],
        ["10.8.0.21", "shop", "DeploymentConfig/billing"],
        ["192.0.2.1:9100", "monitoring", "DaemonSet/node-exporter"],
        ["10.96.0.10", "shop", "Service/checkout"],
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_keys_from_standard_input_in_json(demo, encoding):
    keys = "10.8.0.11\r\n\r\n  junk \r\n" + "10.8.0.99\r\n" * 2500
    done = run_cli(
        "lookup", "-", "-o", "json", "--server", demo.address, stdin=keys.encode(encoding)
    )
    first, second, *rest = answers_of(done)
    assert (first["workload"]["api_version"], first["canonical_service"]) == ("apps/v1", "checkout")
    assert (done.returncode, second["outcome"], len(rest)) == (1, "OUTCOME_INVALID", 2500)


@pytest.mark.parametrize(
    ("at", "outcome"),
    [("2026-12-01T12:00:00Z", "POD"), ("2026-12-01T12:00:00+05:00", "UNKNOWN"), ("5m", "POD")],
)
def test_at(at, outcome):
    (answer,) = answers_of(run_cli("lookup", "--demo", "10.8.0.41", "--at", at, "-o", "json"))
    assert answer["outcome"] == f"OUTCOME_{outcome}"


def test_directly_on_a_cluster(plane, namespace):
    plane.api.apply(deployment("web", namespace=namespace, ip="10.1.0.1"))
    done = run_cli("lookup", "10.1.0.1", "--kubeconfig", plane.kubeconfig(), "-n", namespace)
    assert (done.returncode, "Deployment/web" in done.stdout, done.stderr) == (0, True, "")


def test_errors_are_one_line_and_status_2(plane, tmp_path):
    closed = f"127.0.0.1:{free_port()}"
    for arguments, words in (
        (("--server", closed), f"cannot connect to {closed}"),
        (("--kubeconfig", plane.kubeconfig(server=f"https://{closed}")), "cannot reach"),
        (("--kubeconfig", plane.kubeconfig(token="wrong")), "401"),
        (("--demo", "--at", "2026-12-01T12:00:00"), "no time zone"),
        (("--demo", "--server", closed), "choose one of"),
        (("--kubeconfig", tmp_path), "no kubeconfig in this folder"),
        (("--snapshot", "x" * 300), "File name too long"),
        (("--wait", "99999999999999999d"), "is not a duration"),
        (("--demo", "--cluster", "north"), "no cluster is named 'north'"),
    ):
        done = run_cli("lookup", "10.0.0.1", *arguments)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
        assert words in done.stderr


@pytest.mark.parametrize("command", [("lookup", "shop/a"), ("explain", "shop/a"), ("audit",)])
def test_names_from_the_cluster_cannot_drive_the_terminal(command, snapshot):
    name = "[red]x\x1b[2J\nfake\u202e"
    path = snapshot([pod("a", ref(obj("Job", "j"), name=name)), obj("Job", "other")])
    output = run_cli(*command, "--snapshot", path).stdout
    assert "[red]x\\x1b[2J\\nfake\\u202e" in output
    assert output.replace("\n", "").isprintable()


def test_json_is_the_same_on_every_run():
    assert (
        len({run_cli("lookup", "--demo", "10.8.0.11", "-o", "json").stdout for _ in range(3)}) == 1
    )


@pytest.mark.parametrize("command", [("lookup", "10.0.0.1"), ("explain", "10.0.0.1"), ("list",)])
def test_a_name_that_the_locale_cannot_write_is_escaped(snapshot, command):
    path = snapshot([pod("a", ref(obj("Job", "j"), name="café"), ip="10.0.0.1")])
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = run_cli(*command, "--snapshot", path, env=ascii_only)
    assert (done.returncode, "caf\\xe9" in done.stdout) == (0, True), done.stderr
