"""Several clusters in one process."""

import shutil

import grpc
import pytest

from resolver.v1 import resolver_pb2 as pb
from testbed.control_plane import ControlPlane
from testbed.objects import deployment, pod, uid_of
from testbed.server import Server, run_cli, workload_of
from testbed.waiting import eventually, free_port

SHARED, ONLY_WEST = "10.1.0.1", "10.1.0.2"


@pytest.fixture(scope="module")
def other_plane(plane):
    with ControlPlane() as running:
        yield running


@pytest.fixture
def planes(plane, other_plane, namespace):
    east = deployment("east-app", namespace=namespace, ip=SHARED)
    uids = plane.api.apply(east)
    other_plane.api.apply(deployment("west-app", namespace=namespace, ip=SHARED))
    # Its owner has the right name and UID, but is in the other cluster.
    guest = pod("guest", east[1], namespace=namespace, ip=ONLY_WEST)
    guest["metadata"]["ownerReferences"][0]["uid"] = uids[uid_of(east[1])]
    other_plane.api.apply([guest])
    return {"east": plane, "west": other_plane}


def serve(plane, contexts, namespace):
    chosen = [argument for name in contexts for argument in ("--context", name)]
    return Server("--kubeconfig", plane.write_kubeconfig(contexts), *chosen, "-n", namespace)


def test_clusters_never_mix(planes, plane, namespace):
    with serve(plane, {name: each.context() for name, each in planes.items()}, namespace) as server:
        answer = server.resolve(SHARED)
        assert answer.outcome == pb.OUTCOME_AMBIGUOUS
        assert [(each.cluster, each.workload.name) for each in answer.candidates] == [
            ("east", "east-app"),
            ("west", "west-app"),
        ]
        assert server.workload(SHARED, cluster="west") == "Deployment/west-app"
        guest = server.resolve(ONLY_WEST)
        assert (guest.cluster, guest.workload.kind, guest.incomplete) == (
            "west",
            "ReplicaSet",
            True,
        )
        assert server.workload(ONLY_WEST, cluster="east") == "UNKNOWN"
        assert server.workload(ONLY_WEST, cluster="north") == "INVALID"
        planes["east"].api.apply([pod("newcomer", namespace=namespace, ip=ONLY_WEST)])
        eventually(lambda: server.workload(ONLY_WEST) == "AMBIGUOUS")


def test_an_unreachable_cluster_takes_no_other_down(planes, plane, namespace):
    down = plane.context(server=f"https://127.0.0.1:{free_port()}")
    with serve(plane, {"east": plane.context(), "west": down}, namespace) as server:
        found, missed = server.resolve(SHARED), server.resolve(ONLY_WEST)
        assert (workload_of(found), found.unsearched_clusters) == ("Deployment/east-app", ["west"])
        assert (missed.miss_reason, missed.stale) == (pb.MISS_REASON_CLUSTER_UNREACHABLE, True)
        with pytest.raises(grpc.RpcError) as raised:
            server.resolve(SHARED, cluster="west")
        assert raised.value.code() == grpc.StatusCode.UNAVAILABLE
        audit = run_cli("audit", "--server", server.address)
        assert (audit.returncode, "cluster west" in audit.stderr) == (2, True)


def test_a_folder_of_kubeconfigs_changes_while_running(planes, namespace, tmp_path):
    def install(name, kubeconfig):
        shutil.copy(kubeconfig, tmp_path / ".new")
        (tmp_path / ".new").replace(tmp_path / name)

    def await_answer(expected):
        eventually(lambda: server.workload(SHARED) == expected, 30, ignoring=(grpc.RpcError,))

    install("one.yaml", planes["east"].kubeconfig())
    (tmp_path / "broken.yaml").write_text("{")
    with Server("--kubeconfig", tmp_path, "-n", namespace) as server:
        assert server.resolve(SHARED).cluster == "one"
        install("two.yaml", planes["west"].kubeconfig())
        await_answer("AMBIGUOUS")
        (tmp_path / "two.yaml").unlink()
        await_answer("Deployment/east-app")
        install("one.yaml", planes["west"].kubeconfig())
        await_answer("Deployment/west-app")
        assert server.workload(f"{namespace}/east-app-5d8f7c9b64-x2k4p") == "UNKNOWN"
        assert sum("broken" in line for line in server.messages) == 1
