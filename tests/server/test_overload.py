"""Small versions of the benchmark's loads, against a real server.

Each load is larger than the limit that it meets, and a healthy caller is served meanwhile.
"""

import socket
import sys

import grpc
import psutil
import pytest

from resolver.server import admin
from resolver.server.limits import MAX_UNREAD_BYTES
from resolver.v1 import resolver_pb2 as pb
from testbed import overload
from testbed.objects import pod
from testbed.raw_grpc import DISCONNECTED, OPEN
from testbed.server import Server
from testbed.waiting import eventually

KEY, WORKLOAD = "10.8.0.31", "CronJob/backup"
REFUSED = "RESOURCE_EXHAUSTED"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these limits need Linux")


@pytest.fixture
def server():
    with Server("--demo") as running:
        yield running
        assert [line for line in running.log.splitlines() if '"level": "info"' not in line] == []


def admin_port(server):
    return int(server.admin.rpartition(":")[2])


def resident_mib(server):
    return psutil.Process(server.process.pid).memory_info().rss / 2**20


def serves_a_batch(server):
    request = pb.BatchResolveRequest(keys=[KEY] * 2000)
    reply = eventually(lambda: server.stub.BatchResolve(request), ignoring=(grpc.RpcError,))
    return len(reply.answers) == 2000


def refusals(server):
    return server.metric("resolver_calls_refused_total")


def run_until(callers, condition):
    eventually(lambda: condition(callers.run(0.1)), 60)


def test_simultaneous_lookups_are_all_answered(server):
    with overload.simultaneous_lookups(server.port, 4000, KEY) as callers:
        assert callers.run(60) == {"OK": 4000}


def test_unread_batches_are_refused_and_counted_and_others_are_served(server):
    with overload.unread_batches(server.port, 100, [KEY]) as callers:
        eventually(lambda: callers.run(0.1)[REFUSED] == refusals(server) > 50, 60)
        assert serves_a_batch(server)
        assert server.metric("resolver_unread_reply_bytes") < MAX_UNREAD_BYTES
        assert set(callers.outcomes()) == {OPEN, REFUSED}
    eventually(lambda: server.metric("resolver_open_calls") == 0)
    assert server.metric("resolver_unread_reply_bytes") == 0


def test_connections_that_do_not_read_are_closed_when_others_need_the_room(server):
    with overload.unread_batches(server.port, 100, [KEY], connections=100) as callers:
        run_until(callers, lambda outcomes: outcomes[REFUSED] or outcomes[DISCONNECTED])
        assert serves_a_batch(server)
        run_until(callers, lambda outcomes: outcomes[DISCONNECTED])
        assert server.metric("resolver_connections_closed_total", cause="unread_replies") > 0


def test_unread_bodies_of_ext_proc_are_bounded(server):
    with overload.unread_bodies(server.port, 80) as callers:
        run_until(callers, lambda outcomes: outcomes[OPEN] <= 40)
        assert server.metric("resolver_unread_reply_bytes") <= MAX_UNREAD_BYTES


@pytest.mark.parametrize("load", [overload.unread_lookups, overload.unread_streams])
def test_calls_that_do_not_read_cannot_keep_a_server_full(load):
    with Server("--demo", "--max-concurrent-calls", 8) as server, load(server.port, 8, KEY) as full:
        run_until(full, lambda _: server.metric("resolver_open_calls") == 8)
        assert serves_a_batch(server)
        # A connection that had not stalled yet when room was needed stays open.
        assert full.run(10)[DISCONNECTED] > 0


def test_stalled_calls_give_way_at_once():
    with (
        Server("--demo", "--max-concurrent-calls", 8) as server,
        overload.stalled_calls(server.port, 20) as callers,
    ):
        run_until(callers, lambda outcomes: outcomes == {OPEN: 8, REFUSED: 12})
        assert server.workload(KEY) == WORKLOAD
        assert refusals(server) == 13


@pytest.mark.parametrize("method", ["Resolve", "StreamResolve", "Watch"])
def test_unfinished_requests_are_refused_and_idle_streams_are_spared(server, method):
    def requests():
        yield pb.StreamResolveRequest(key=KEY)
        eventually(lambda: finished, 90)
        yield pb.StreamResolveRequest(key=KEY)

    finished = False
    idle = server.stub.StreamResolve(requests())
    first = next(idle)
    with overload.unfinished_requests(server.port, 40, method, connections=20) as callers:
        # Only eight such requests fit in the limit.
        run_until(callers, lambda outcomes: outcomes[OPEN] <= 8)
        eventually(lambda: callers.run(0.1)[REFUSED] == refusals(server) >= 32)
    finished = True
    assert next(idle) == first


def test_a_few_large_requests_are_answered(server):
    with overload.large_requests(server.port, 4) as callers:
        assert callers.run(60) == {"OK": 4}
    with overload.compressed_requests(server.port, 4) as callers:
        assert callers.run(60) == {"OK": 4}


def test_a_batch_does_not_wait_for_all_the_compressed_requests_of_others(server):
    with overload.compressed_requests(server.port, 1000) as callers:
        run_until(callers, lambda _: server.metric("resolver_open_calls") > 800)
        assert serves_a_batch(server)
        assert server.metric("resolver_open_calls") > 400


def test_a_request_over_the_size_limit_is_counted(server):
    call = server.channel.unary_unary(f"{overload.SERVICE}Resolve")
    assert {call.future(bytes(5 << 20)).code().name for _ in range(3)} == {REFUSED}
    eventually(lambda: refusals(server) == 3)


def test_floods_of_large_requests_leave_no_memory_behind(server):
    before, refused = resident_mib(server), 0
    for _ in range(4):
        with overload.large_requests(server.port, 120, connections=40) as callers:
            outcomes = callers.run(60)
        assert set(outcomes) <= {"OK", REFUSED}
        refused += outcomes[REFUSED]
    assert refusals(server) == refused
    assert resident_mib(server) - before < 400


def test_a_caller_that_sends_much_in_good_order_is_never_refused(server):
    request = pb.StreamResolveRequest(key="k" * 200_000)
    assert sum(1 for _ in server.stub.StreamResolve(request for _ in range(500))) == 500


def test_the_oldest_admin_connections_give_way(server):
    with overload.unfinished_headers(admin_port(server), admin.MAX_CONNECTIONS + 20) as callers:
        run_until(callers, lambda outcomes: outcomes[OPEN] <= admin.MAX_CONNECTIONS)
        assert server.metric("resolver_connections_closed_total", cause="admin_connections") >= 20


def test_the_oldest_unread_scrapes_give_way(snapshot):
    pods = snapshot([pod(f"{'p' * 200}-{number}") for number in range(2000)])
    with (
        Server("--snapshot", pods, "--pod-info-metric") as server,
        overload.unread_scrapes(admin_port(server), admin.MAX_SCRAPES + 8) as callers,
    ):
        run_until(callers, lambda outcomes: outcomes[OPEN] <= admin.MAX_SCRAPES)
        assert server.metric("resolver_connections_closed_total", cause="scrapes") >= 8


def test_a_malformed_probe_gets_a_400_and_is_not_logged(server):
    with socket.create_connection(("127.0.0.1", admin_port(server))) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nno colon\r\n\r\n")
        assert b" 400 " in connection.recv(100)


def test_a_low_soft_limit_on_open_files_is_raised():
    limited = ["sh", "-c", 'ulimit -S -n 64 && exec "$0" -m resolver "$@"', sys.executable]
    with (
        Server("--demo", command=limited) as server,
        overload.idle_connections(server.port, 100, KEY) as callers,
    ):
        assert callers.run(20) == {"OK": 100}
        assert server.http("/healthz") == (200, "ok\n")
