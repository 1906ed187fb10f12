import asyncio
import shutil
import signal
import socket
import subprocess
import sys
import time
from datetime import UTC, datetime

import grpc
import pytest

from resolver.client import AsyncClient, Client, Replica, ResolverError, Tls
from resolver.v1 import resolver_pb2 as pb
from testbed import objects as o
from testbed.loopback_tls import LoopbackTls
from testbed.server import Server, workload_of
from testbed.waiting import eventually, free_port

POD = "10.8.0.11"


class Awaited:
    """Makes an `AsyncClient` look like a `Client`."""

    def __init__(self, *arguments, **options):
        self._runner = asyncio.Runner()
        self._client = AsyncClient(*arguments, **options)

    def __getattr__(self, name):
        return lambda *args, **options: self._runner.run(
            getattr(self._client, name)(*args, **options)
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
        self._runner.close()


@pytest.fixture(params=[Client, Awaited], ids=["blocking", "asyncio"])
def connect(request):
    return request.param


def lookups(server):
    return server.metric("resolver_lookups_total")


def test_options_reach_the_server(demo, connect):
    with connect(demo.address) as client:
        assert client.resolve(POD) == demo.resolve(POD)
        options = {"brief": True, "owner_kind": "ReplicaSet"}
        assert client.resolve(POD, **options) == demo.resolve(POD, **options)
        assert client.resolve(POD, cluster="mars").outcome == pb.OUTCOME_INVALID
        future = datetime(2999, 1, 1, tzinfo=UTC)
        for at in (future, future.timestamp()):
            assert client.resolve(POD, at=at).miss_reason == pb.MISS_REASON_IN_THE_FUTURE


def test_a_wait_is_added_to_the_timeout(demo, connect):
    with connect(demo.address, timeout=1) as client:
        start = time.monotonic()
        assert client.resolve("10.9.9.9", wait=1.1).outcome == pb.OUTCOME_UNKNOWN
        assert time.monotonic() - start > 1


def test_any_number_of_keys_is_answered_in_order(demo, connect):
    keys = [POD, "10.9.9.9", "?" * 5000]
    with connect(demo.address) as client:
        assert client.resolve_many(iter(keys * 1500)) == [*map(demo.resolve, keys)] * 1500
        assert client.resolve_many([]) == []


def test_a_batch_is_split_again_if_its_reply_is_too_large(snapshot, connect):
    labels = {f"label-{index}": "x" * 60 for index in range(100)}
    path = snapshot([o.pod("fat", ip=POD, labels=labels)])
    with Server("--snapshot", path) as server, connect(server.address) as client:
        answers = client.resolve_many([POD] * 1500)
    assert [len(each.pod.labels) for each in answers] == [100] * 1500


def test_only_settled_answers_are_cached(demo, connect):
    with connect(demo.address, cache_ttl=60) as client:
        first = client.resolve_many([POD, "10.9.9.9"])
        before = lookups(demo)
        assert client.resolve_many([POD, "10.9.9.9", POD]) == [*first, first[0]]
        assert lookups(demo) == before + 1
        assert not client.resolve(POD, brief=True).chain
        assert client.resolve(POD, at=1).outcome == pb.OUTCOME_UNKNOWN


def test_the_cache_expires(demo):
    with Client(demo.address, cache_ttl=0.05) as client:
        client.resolve(POD)
        before = lookups(demo)
        assert eventually(lambda: client.resolve(POD) and lookups(demo) > before)


def test_nothing_listening_is_a_clear_error_long_before_the_timeout(connect):
    target = f"127.0.0.1:{free_port()}"
    with connect(target, timeout=3600) as client, pytest.raises(ResolverError) as error:
        client.resolve(POD)
    assert str(error.value).startswith(f"cannot connect to {target}: ")
    assert error.value.code == grpc.StatusCode.UNAVAILABLE


def test_dead_and_silent_targets_are_passed_over(demo, connect):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        bad = [f"127.0.0.1:{port}" for port in (silent.getsockname()[1], free_port())]
        with connect([*bad, demo.address], timeout=3) as client:
            assert [client.resolve(POD) for _ in range(6)] == [demo.resolve(POD)] * 6


def test_a_frozen_server_meets_the_deadline(demo):
    with Client(demo.address, timeout=0.3) as client:
        demo.process.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(ResolverError) as error:
                client.resolve(POD)
        finally:
            demo.process.send_signal(signal.SIGCONT)
    assert error.value.code == grpc.StatusCode.DEADLINE_EXCEEDED


def test_misuse_is_named(demo):
    with Client(demo.address) as client:
        with pytest.raises(TypeError, match="several strings"):
            client.resolve_many(POD)
        with pytest.raises(ValueError, match="wait"):
            client.resolve(POD, wait=-1)
    with pytest.raises(ResolverError, match="closed"):
        client.resolve(POD)
    with pytest.raises(ResolverError, match="a target is needed"):
        Client([])


def test_bad_tls_files_are_named(tmp_path):
    files = LoopbackTls(tmp_path)
    for options, words in [
        ({"cert": files.cert}, "go together"),
        ({"ca": tmp_path / "absent"}, "cannot read .*absent: No such file"),
        ({"ca": files.key}, "server.key holds no PEM certificate"),
        ({"cert": files.ca, "key": files.key}, "are not a PEM certificate and its"),
    ]:
        with pytest.raises(ResolverError, match=words):
            Client("127.0.0.1:1", tls=Tls(**options))


def test_mutual_tls_picks_up_rotated_files(tmp_path, connect):
    for name in ("ours", "theirs"):
        (tmp_path / name).mkdir()
    ours, theirs = LoopbackTls(tmp_path / "ours"), LoopbackTls(tmp_path / "theirs")
    options = ["--tls-cert", theirs.cert, "--tls-key", theirs.key, "--tls-client-ca", theirs.ca]
    tls = Tls(ca=theirs.ca, cert=ours.cert, key=ours.key, server_name="localhost")
    with (
        Server("--demo", *options) as server,
        connect(server.address, tls=tls) as client,
        Replica(server.address, tls=tls) as replica,
    ):
        with pytest.raises(ResolverError):
            client.resolve(POD)
        shutil.copy(theirs.cert, ours.cert)
        shutil.copy(theirs.key, ours.key)
        answer = eventually(lambda: client.resolve(POD), ignoring=(ResolverError,))
        assert workload_of(answer).startswith("Deployment/")
        replica.wait_ready()
        assert replica.resolve(POD) == answer


def test_the_import_loads_no_server_code():
    script = "import sys, resolver.client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    core = {name.split(".")[2] for name in loaded if name.startswith("resolver.core.")}
    assert core == {"backoff", "errors", "index", "key_cache", "keys", "paths", "short_ids"}
    heavy = ("resolver.server", "resolver.protocols", "resolver.sources", "aiohttp", "cachetools")
    assert not [name for name in loaded if name.startswith(heavy)]


def test_each_key_has_its_own_time_however_many_keys_there_are(demo, connect):
    job, database = datetime(2026, 12, 1, 10, 15, tzinfo=UTC), "StatefulSet/orders-db"
    times = [job, job.timestamp() + 3600.25, None, 0] * 1100
    with connect(demo.address, cache_ttl=60) as client:
        answers = client.resolve_many(["10.8.0.41"] * len(times), times=times)
        expected = ["Job/report-20261201", database, database, "UNKNOWN"]
        assert list(map(workload_of, answers)) == expected * 1100
        (answer,) = client.resolve_many(["10.8.0.41"], times=[None], at=job)
        assert answer.workload.kind == "Job"
        with pytest.raises(ValueError, match="times has 1 entries for 2 keys"):
            client.resolve_many([POD, POD], times=[job])
