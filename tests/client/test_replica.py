import signal

import pytest

from resolver.client import Replica, ResolverError, table
from resolver.v1 import resolver_pb2 as pb
from testbed import objects as o
from testbed.server import Server, workload_of
from testbed.waiting import eventually, free_port


def test_it_follows_a_real_cluster(plane, namespace):
    options = ["--kubeconfig", plane.kubeconfig(), "--namespace", namespace]
    with Server(*options) as server, Replica(server.address, namespace=namespace) as replica:
        replica.wait_ready()
        assert (workload_of(replica.resolve("10.77.0.1")), replica.stale) == ("UNKNOWN", False)
        job = o.obj("ConfigMap", "batch", namespace=namespace)
        plane.api.apply([job, o.pod("worker", job, ip="10.77.0.1", namespace=namespace)])
        eventually(lambda: replica.resolve("10.77.0.1").walk_end == pb.WALK_END_COMPLETE)
        assert workload_of(replica.resolve("10.77.0.1:80")) == "ConfigMap/batch"
        plane.api.delete("v1", "Pod", namespace, "worker")
        eventually(lambda: replica.resolve("10.77.0.1:80").ended)
        assert replica.resolve("10.77.0.1") == server.resolve("10.77.0.1")
        assert server.metric("resolver_watch_subscribers") == 1


def test_it_reconnects_and_drops_what_was_deleted_meanwhile(snapshot):
    old, new = o.pod("old", ip="10.0.0.1"), o.pod("new", ip="10.0.0.2")
    with Server("--snapshot", snapshot([old])) as first, Replica(first.address) as replica:
        replica.wait_ready()
        assert not replica.resolve("10.0.0.1").stale
        first.process.kill()
        eventually(lambda: replica.stale)
        kept, missed = replica.resolve("10.0.0.1"), replica.resolve("10.0.0.2")
        assert (workload_of(kept), kept.stale) == ("Pod/old", True)
        assert (missed.miss_reason, missed.stale) == (pb.MISS_REASON_CLUSTER_UNREACHABLE, True)
        with Server("--snapshot", snapshot([new]), port=first.port) as second:
            eventually(lambda: not replica.stale)
            for key in ("10.0.0.1", "10.0.0.2"):
                assert replica.resolve(key) == second.resolve(key)
            assert replica.error is None
            replica.close()


def test_it_notices_silence(demo):
    with Replica(demo.address, max_silence=1) as replica:
        replica.wait_ready()
        demo.process.send_signal(signal.SIGSTOP)
        try:
            eventually(lambda: replica.stale and "silent for 1 s" in str(replica.error))
        finally:
            demo.process.send_signal(signal.SIGCONT)
        assert eventually(lambda: not replica.stale)


def test_it_gives_no_miss_before_its_first_snapshot():
    with Replica(f"127.0.0.1:{free_port()}") as replica:
        eventually(lambda: replica.error)
        with pytest.raises(ResolverError, match=r"no snapshot after 0\.01 s: cannot connect"):
            replica.wait_ready(0.01)
        with pytest.raises(ResolverError, match="no snapshot yet"):
            replica.resolve("10.0.0.1")
        assert replica.stale


def test_invented_keys_do_not_grow_it_for_ever(monkeypatch):
    monkeypatch.setattr(table, "_SPARE_SPELLINGS", 50)
    answers = table.Table()
    for port in range(1000):
        assert answers[f"10.0.0.1:{port}"] is answers.miss
    assert len(answers) <= 50
