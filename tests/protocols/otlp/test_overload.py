"""Under small versions of the benchmark's loads, healthy senders still get through."""

import asyncio
import gc
import tracemalloc

import grpc
import psutil
import pytest

from resolver.protocols.otlp import edits, pacing
from resolver.protocols.otlp.byte_budget import ByteBudget, Reservation
from resolver.protocols.otlp.status import ExportError
from resolver.server.options import Address, ServerOptions
from resolver.server.otlp import grpc_reader, idle
from resolver.server.otlp.options import OtlpOptions
from resolver.server.otlp.serve import serve_otlp
from testbed import objects as o
from testbed import otlp_overload as loads
from testbed.otlp_overload import KIB, MIB
from testbed.raw_grpc import OPEN
from testbed.stores import backend_of, resolver_of
from testbed.waiting import eventually, free_port
from tests.protocols.otlp.inline import Inline
from tests.protocols.otlp.messages import traces
from tests.protocols.otlp.wire import CHECKOUT, Proxied, Sink

IP = CHECKOUT["k8s.pod.ip"]
RESOLVER = resolver_of(o.deployment("cart", ip=IP))


@pytest.fixture
def server():
    limits = ("--otlp-max-request-mib", 1, "--otlp-max-in-flight-mib", 3)
    with Sink("grpc") as sink, Proxied(sink.url, "grpc", *limits) as server:
        yield server
        assert '"level": "error"' not in server.log


def counted(server, outcome):
    return server.metric("resolver_otlp_requests_total", outcome=outcome)


def run_until(callers, condition):
    return eventually(lambda: condition(outcomes := callers.run(0.1)) and outcomes)


def assert_healthy_senders_get_through(server, size=10_000):
    assert server.call(loads.long_name(IP, size)) == b""
    assert server.post(loads.long_name(IP, size)).status == 200


@pytest.mark.parametrize(("count", "size"), [(200, 1000), (20, 900 * KIB)])
def test_stalled_grpc_senders_give_way(server, count, size, engine):
    with loads.stalled_grpc_exports(server.grpc_port, count, IP, size) as callers:
        callers.run(0.2)
        assert_healthy_senders_get_through(server)
        if engine == "nghttp2" and size == 1000:
            # It knows their size, and so that there is room for them all.
            assert callers.run(0.1) == {OPEN: count}
            return
        outcomes = run_until(callers, lambda outcomes: outcomes[OPEN] <= 4)
        assert outcomes.keys() == {OPEN, "UNAVAILABLE"}
        eventually(lambda: counted(server, "overloaded") == callers.run(0.05)["UNAVAILABLE"])


def test_some_slow_grpc_senders_finish_and_the_rest_may_retry(server):
    with loads.grpc_exports(server.grpc_port, 12, IP, 200 * KIB, 100 * KIB) as callers:
        outcomes = callers.run(30)
    assert outcomes.keys() == {"OK", "UNAVAILABLE"}
    assert outcomes["OK"] >= 2
    assert counted(server, "overloaded") == outcomes["UNAVAILABLE"]


def test_simultaneous_grpc_exports_are_forwarded_or_counted(server):
    with loads.grpc_exports(server.grpc_port, 3500, IP, 100) as callers:
        outcomes = callers.run(60)
    assert outcomes.keys() <= {"OK", "UNAVAILABLE"}
    assert counted(server, "forwarded") == outcomes["OK"] > 0
    assert counted(server, "overloaded") == outcomes["UNAVAILABLE"]


def test_a_grpc_message_has_a_deadline(monkeypatch, engine):
    monkeypatch.setattr(grpc_reader, "ARRIVAL_TIMEOUT", 0.2)
    backend, port = backend_of(RESOLVER), free_port()
    options = OtlpOptions(
        listen=Address("127.0.0.1", port), upstream=f"http://127.0.0.1:{free_port()}"
    )

    def stall():
        with loads.stalled_grpc_exports(port, 1, IP, 1000) as callers:
            return callers.run(20)

    async def main():
        async with serve_otlp(options, ServerOptions(engine=engine), None, backend):
            return await asyncio.to_thread(stall)

    assert asyncio.run(main()) == {grpc.StatusCode.UNAVAILABLE.name: 1}
    assert backend.stats.counters["otlp_requests"].values["incomplete"] == 1


@pytest.mark.parametrize("listener", ["listen", "http_listen"])
def test_idle_connections_give_way_but_not_one_with_an_open_export(listener, monkeypatch, engine):
    monkeypatch.setattr(idle, "MAX_IDLE_BYTES", 100 * KIB)
    backend, port = backend_of(RESOLVER), free_port()
    is_grpc = listener == "listen"
    exports = loads.grpc_exports if is_grpc else loads.http_exports
    stalled = loads.stalled_grpc_exports if is_grpc else loads.stalled_http_exports

    def open_connections():
        mine = psutil.Process().net_connections()
        return sum(each.laddr.port == port and each.status == "ESTABLISHED" for each in mine)

    def send():
        with stalled(port, 1, IP, 1000) as oldest:
            oldest.run(0.3)
            with exports(port, 30, IP, 1000) as senders:
                assert senders.run(20)["OK" if is_grpc else "200"] == 30
                closed = backend.stats.counters["connections_closed"].values
                eventually(lambda: 1 < open_connections() == 31 - closed["idle_senders"] <= 13)
            assert oldest.run(0.1) == {OPEN: 1}

    async def main(sink):
        options = OtlpOptions(upstream=sink.url, **{listener: Address("127.0.0.1", port)})
        async with serve_otlp(options, ServerOptions(engine=engine), None, backend):
            await asyncio.to_thread(send)

    with Sink("grpc") as sink:
        asyncio.run(main(sink))


def test_stalled_http_bodies_give_way(server):
    with loads.stalled_http_exports(server.http_port, 6, IP, 1000 * KIB) as posts:
        stalled = run_until(posts, lambda outcomes: outcomes["503"] >= 3)[OPEN]
        assert_healthy_senders_get_through(server)
        posts.run(1.1)
        assert_healthy_senders_get_through(server, 600 * KIB)
        outcomes = run_until(posts, lambda outcomes: outcomes[OPEN] < stalled)
        assert outcomes.keys() == {OPEN, "503"}
        eventually(lambda: counted(server, "overloaded") == posts.run(0.05)["503"])
    eventually(lambda: server.metric("resolver_otlp_bytes_in_flight") == 0)


def test_unfinished_headers_give_way(server):
    with loads.unfinished_http_headers(server.http_port, 60, IP, 900_000) as posts:
        run_until(posts, lambda outcomes: outcomes[OPEN] <= 30)
        posts.run(0.6)
        assert_healthy_senders_get_through(server, 600 * KIB)
        eventually(lambda: counted(server, "overloaded") == 60 - posts.run(0.05)[OPEN])


@pytest.mark.parametrize("takes_json", [True, False])
@pytest.mark.parametrize("body", [*loads.COSTLY_BODIES[:4], loads.empty_spans])
@pytest.mark.slow
def test_a_costly_body_takes_a_few_times_its_size_and_many_steps(body, takes_json, monkeypatch):
    monkeypatch.setattr(pacing, "_STEP", 0)
    raw, rounds = body(IP, 900 * KIB), 0
    proxy = Inline(RESOLVER, as_json=raw.startswith(b"{"), takes_json=takes_json)
    proxy.enrich(CHECKOUT)

    async def main():
        nonlocal rounds
        export = asyncio.create_task(proxy.send_raw(raw))
        while not export.done():
            rounds += 1
            await asyncio.sleep(0)
        return export.result()

    tracemalloc.start()
    try:
        assert b"k8s.workload.name" in asyncio.run(main())
        assert tracemalloc.get_traced_memory()[1] < 8 * len(raw)
    finally:
        tracemalloc.stop()
    assert rounds > (20 if proxy.as_json else 2)


def test_a_flood_of_large_requests_leaves_room_for_a_small_one():
    budget = ByteBudget(64 * MIB)
    with pytest.raises(ExportError, match="in flight"):
        for _ in range(100):
            Reservation(budget).resize(MIB)
    assert budget.in_flight == 64 * MIB
    Reservation(budget).resize(MIB // 2)


def test_a_flood_of_large_bodies_that_have_only_begun_leaves_room_too():
    budget = ByteBudget(64 * MIB)
    with pytest.raises(ExportError, match="in flight"):
        for _ in range(5000):
            arriving = Reservation(budget)
            arriving.declared_size = MIB
            arriving.resize(16 * KIB)
    Reservation(budget).resize(MIB // 4)


@pytest.mark.parametrize("body", [loads.unknown_pods, loads.many_resources])
def test_kept_edits_give_the_garbage_collector_nothing_to_visit(body):
    def tracked():
        # A collection stops tracking only one level of nested tuples.
        for _ in range(3):
            gc.collect()
        return len(gc.get_objects())

    proxy = Inline(RESOLVER)
    proxy.raw(body(IP, KIB))
    before = tracked()
    proxy.raw(body(IP, 60 * KIB))
    assert tracked() - before < 200


def test_one_pod_has_a_limited_number_of_kept_edits(monkeypatch):
    monkeypatch.setattr(edits, "MAX_EDITS_PER_KEY", 5)
    proxy = Inline(RESOLVER)
    assert proxy.raw(loads.many_resources(IP, 60 * 20)).count(b"k8s.workload.name") == 20
    assert len(proxy.proxy._editor._kept) == 5


def test_a_burst_of_short_exports_is_spread_over_rounds_of_the_loop(monkeypatch):
    monkeypatch.setattr("resolver.runtime.pacing._WORK_PER_ROUND", -1)
    proxy, raw = Inline(RESOLVER), loads.long_name(IP, 100)

    async def main():
        pending = {asyncio.create_task(proxy.send_raw(raw)) for _ in range(50)}
        while pending:
            await asyncio.sleep(0)
            done = {each for each in pending if each.done()}
            assert len(done) < 10
            pending -= done

    asyncio.run(main())


def test_one_request_at_a_time_may_pass_the_limit():
    budget = ByteBudget(MIB)
    with Reservation(budget) as first:
        first.resize(3 * MIB)
        with pytest.raises(ExportError, match="in flight"):
            Reservation(budget).resize(3 * MIB)
    Reservation(budget).resize(3 * MIB)


def test_exports_count_as_calls_but_long_ones_do_not_wait_for_each_other(monkeypatch):
    proxy, waits = Inline(RESOLVER), []
    monkeypatch.setattr(pacing, "_STEP", 0)
    monkeypatch.setattr(proxy.backend.pacer, "pause", lambda: asyncio.sleep(0, waits.append(1)))
    long = loads.many_resources(IP, 300 * KIB)

    async def main():
        await asyncio.gather(proxy.send_raw(long), proxy.send_raw(long))
        assert proxy.backend.pacer.last_call > 0
        assert not waits
        await asyncio.gather(proxy.send_raw(long), proxy.export(traces(CHECKOUT)))
        assert waits

    asyncio.run(main())
