"""Every case gives its answer through gRPC, whichever way its objects arrived."""

import json
import time

import pytest
import yaml

from resolver.client import Replica
from testbed.binaries import require
from testbed.control_plane import ControlPlane
from testbed.fault_proxy import FaultProxy
from testbed.faults import json_only
from testbed.server import Server
from testbed.waiting import eventually
from tests.cases import EXPECTED, OBJECTS, judged


def wrong_answers(server, **options):
    answers = [(*each, judged(server.resolve(each[1], **options), each[2])) for each in EXPECTED]
    return [each for each in answers if each[2] != each[3]]


@pytest.fixture(scope="module")
def filled():
    """A cluster that holds the cases, and a server that saw them arrive."""
    require("kube-apiserver")
    with ControlPlane() as plane, Server("--kubeconfig", plane.kubeconfig()) as early:
        plane.api.apply(OBJECTS)
        yield plane, early


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
def test_from_a_snapshot(dump, tmp_path):
    (tmp_path / "cluster").write_text(dump({"kind": "List", "items": OBJECTS}))
    with Server("--snapshot", tmp_path / "cluster") as server:
        assert wrong_answers(server) == []


def test_in_a_local_replica_and_for_a_given_time(snapshot):
    with Server("--snapshot", snapshot(OBJECTS)) as server, Replica(server.address) as replica:
        replica.wait_ready()
        assert wrong_answers(replica) == []
        wrong = wrong_answers(server, at={"seconds": int(time.time()) + 1})
        # Neither a pod that has ended nor one that starts in the year 9999 holds anything now.
        assert [name for name, *_ in wrong] == ["finished-alone", "absurd-times"]


def test_the_first_answers_from_a_list(filled):
    with Server("--kubeconfig", filled[0].kubeconfig()) as server:
        assert wrong_answers(server) == []


def test_from_a_server_that_sends_only_json(filled):
    with FaultProxy(filled[0]) as proxy:
        proxy.inject(accept=json_only)
        with Server("--kubeconfig", filled[0].kubeconfig(server=proxy.url)) as server:
            assert wrong_answers(server) == []
        assert not proxy.seen(lambda request: "protobuf" in (request.content_type or ""))


def test_from_a_watch(filled):
    def settled():
        assert wrong_answers(filled[1], wait={"nanos": 50_000_000}) == []
        return True

    eventually(settled, 30)
