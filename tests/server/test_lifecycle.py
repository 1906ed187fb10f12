"""Starting, failing to start, and stopping."""

import socket
import sys

import grpc
import pytest
import yaml
from grpc_health.v1 import health_pb2, health_pb2_grpc

from resolver.v1 import resolver_pb2 as pb
from testbed.objects import pod
from testbed.server import Server, run_cli
from testbed.waiting import eventually, free_port

ANY_PORTS = ("--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0")


def complaint(*arguments, **options):
    done = run_cli("serve", *ANY_PORTS, *arguments, **options)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    return done.stderr


def health_of(server):
    response = health_pb2_grpc.HealthStub(server.channel).Check(health_pb2.HealthCheckRequest())
    return response.ServingStatus.Name(response.status)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "no such file; give --kubeconfig, --snapshot or --demo"),
        (("--snapshot", "absent.yaml"), "absent.yaml: No such file"),
        (("--demo", "--context", "a"), "choose one of"),
        (("--demo", "--listen", "0.0.0.0:0"), "--listen 0.0.0.0:0 would let anyone"),
        (("--demo", "--admin-listen", "[::]:0"), "--allow-unauthenticated"),
        (("--demo", "--listen", "50051"), "is not IP:PORT"),
        (("--demo", "--retention", "soon"), "'soon' is not a duration"),
        (("--namespace", "../x"), "not a valid namespace name"),
    ],
)
def test_a_bad_option_is_one_line(arguments, words):
    assert words in complaint(*arguments)


def test_a_bad_kubeconfig_is_one_line_that_leaks_no_token(plane, tmp_path):
    assert "no context 'prod'; --context can be: test" in complaint(
        "--kubeconfig", plane.kubeconfig(), "--context", "prod"
    )
    (tmp_path / "config").write_text("users:\n- user: {token: hunter2 : : x}\n")
    line = complaint("--kubeconfig", tmp_path / "config")
    assert "line 2" in line and "hunter2" not in line
    config = yaml.safe_load(plane.kubeconfig(token="hunter2").read_text())
    config["users"][0]["name"] = None
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    line = complaint("--kubeconfig", tmp_path / "config")
    assert "no user is named 'test'" in line and "hunter2" not in line


def test_a_port_in_use_is_never_shared(demo):
    for option, address in (("--listen", demo.address), ("--admin-listen", demo.admin)):
        assert f"{address} ({option}): address already in use" in complaint(
            "--demo", option, address
        )


def test_options_come_from_the_environment_unless_given(snapshot):
    env = {"RESOLVER_SNAPSHOT": str(snapshot([pod("a")])), "RESOLVER_CLUSTER_NAME": "env"}
    with Server("--cluster-name", "flag", env=env | {"RESOLVER_DEMO": "false"}) as server:
        assert server.resolve("shop/a").cluster == "flag"
    assert "RESOLVER_RETENTION: 'x'" in complaint("--demo", env={"RESOLVER_RETENTION": "x"})


def test_an_unreachable_cluster_is_one_line_and_never_a_miss(plane):
    kubeconfig = plane.kubeconfig(server=f"https://127.0.0.1:{free_port()}")
    with Server("--kubeconfig", kubeconfig, ready=False) as server:
        eventually(lambda: "cannot reach" in server.http("/readyz")[1])
        eventually(lambda: server.metric("resolver_watch_errors_total") > 9, 30)
        assert (server.http("/readyz")[0], server.http("/healthz")[0]) == (503, 200)
        assert health_of(server) == "NOT_SERVING"
        for call in (
            lambda: server.resolve("10.0.0.1"),
            lambda: server.resolve("junk", wait={"seconds": 1}),
            lambda: server.stub.BatchResolve(pb.BatchResolveRequest()),
            lambda: next(server.stub.StreamResolve(iter([pb.StreamResolveRequest()]))),
        ):
            with pytest.raises(grpc.RpcError) as raised:
                call()
            assert raised.value.code() == grpc.StatusCode.UNAVAILABLE
        (line,) = server.messages
        assert "cannot reach the API server at https://127.0.0.1" in line
        assert server.stop() == 0


def test_sigterm_drops_readiness_first_and_answers_held_calls():
    with Server("--demo", "--shutdown-delay", "3s") as server:
        held = server.stub.Resolve.future(pb.ResolveRequest(key="10.9.9.9", wait={"seconds": 30}))
        eventually(lambda: server.metric("resolver_waiting_keys"))
        server.process.terminate()
        eventually(lambda: server.http("/readyz") == (503, "not ready: stopping\n"))
        assert health_of(server) == "NOT_SERVING"
        assert server.workload("10.8.0.31") == "CronJob/backup"
        assert held.result(10).answer.outcome == pb.OUTCOME_UNKNOWN
        assert server.process.wait(10) == 0
        assert server.messages[-1] == "stopping"
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", server.port))


def test_a_watcher_that_dies_of_a_bug_ends_the_process(plane, namespace):
    buggy = (
        "from resolver.cli.main import main; from resolver.core.store.writer import Writer\n"
        "Writer.delete = lambda *_: 1 / 0\n"
        "raise SystemExit(main())"
    )
    plane.api.apply([pod("a", namespace=namespace)])
    arguments = ("--kubeconfig", plane.kubeconfig(), "-n", namespace)
    with Server(*arguments, command=[sys.executable, "-c", buggy]) as server:
        plane.api.delete("v1", "Pod", namespace, "a")
        assert server.process.wait(20) == 1
        assert "ZeroDivisionError" in server.log


def test_deleted_pods_go_after_the_retention(plane, namespace):
    plane.api.apply([pod("a", ip="10.1.0.1", namespace=namespace)])
    with Server("--kubeconfig", plane.kubeconfig(), "-n", namespace, "--retention", "2s") as server:
        plane.api.delete("v1", "Pod", namespace, "a")
        eventually(lambda: server.resolve("10.1.0.1").pod.state == pb.POD_STATE_DELETED)
        eventually(lambda: server.workload("10.1.0.1") == "UNKNOWN")
        assert server.metric("resolver_pods") == server.metric("resolver_history_records") == 0
