"""A new pod's first batch waits for it; hopeless keys do not hold up every batch."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from resolver.protocols.otlp import wait_budget
from resolver.protocols.otlp.awaited import Awaited
from resolver.protocols.otlp.wait_budget import WaitBudget
from resolver.runtime.waiting import Lookup
from testbed import objects as o
from testbed.clock import Clock
from testbed.stores import backend_of, resolver_of
from testbed.waiting import eventually
from tests.protocols.otlp.inline import Inline
from tests.protocols.otlp.messages import attributes, traces
from tests.protocols.otlp.wire import Proxied, Sink

IP, CONTAINER = "10.0.0.1", "a" * 64
CRON = o.obj("CronJob", "report")
JOB = o.obj("Job", "report-1", CRON)
PENDING = o.pod("report-1-abcde", JOB, phase="Pending")
RUNNING = o.pod("report-1-abcde", JOB, ip=IP, container_ids={"app": CONTAINER})


async def turns():
    for _ in range(20):
        await asyncio.sleep(0)


@pytest.mark.parametrize(
    "resource",
    [
        {"k8s.pod.ip": IP},
        {"container.id": CONTAINER},
        {"k8s.pod.uid": o.uid_of(RUNNING), "container.id": CONTAINER},
        {"k8s.pod.name": "report-1-abcde", "k8s.namespace.name": "shop", "container.id": CONTAINER},
    ],
)
def test_the_first_batches_get_what_later_ones_do(resource):
    predecessor = o.pod("before", ip=IP, phase="Succeeded")
    proxy = Inline(resolver_of([CRON, predecessor]), wait=30)

    async def scenario():
        first = [asyncio.create_task(proxy.export(traces(resource))) for _ in range(2)]
        for arrival in (PENDING, RUNNING, JOB):
            await turns()
            assert not any(task.done() for task in first)
            proxy.resolver.stores[""].put(o.record(arrival))
        return await asyncio.gather(*first)

    for sent in asyncio.run(scenario()):
        later = proxy.enrich(resource)
        assert attributes(sent) == later
    assert later["k8s.workload.name"] == "report"
    assert proxy.proxy.budget.in_flight == 0


def test_a_key_that_never_resolves_is_waited_for_once():
    proxy, request = Inline(resolver_of([]), wait=0.05), traces({"k8s.pod.ip": IP})

    async def is_held():
        task = asyncio.create_task(proxy.export(request))
        await asyncio.sleep(0)
        held = not task.done()
        assert await task == request
        return held

    assert [asyncio.run(is_held()) for _ in range(3)] == [True, False, False]


def awaited(*keys):
    return [Awaited(Lookup(key)) for key in keys]


def test_endless_fresh_keys_delay_only_a_small_share_of_the_time():
    clock, wait, waited = Clock(), 2, []
    backend = backend_of(resolver_of([], clock=clock))
    budget = WaitBudget(backend, wait)

    async def in_vain(lookups, seconds):
        clock.advance(seconds)
        waited.append(seconds)

    backend.waiters.settle = in_vain

    async def flood():
        for n in range(3000):
            clock.advance(0.1)
            if deadlines := await budget.worth_waiting(awaited(f"{n:064x}")):
                await budget.hold(deadlines)
        backend.resolver.stores[""].put(o.record(RUNNING))
        assert await budget.worth_waiting(awaited(IP)), "a real pod's owner is still waited for"

    asyncio.run(flood())
    burst = wait_budget.BURST * wait
    assert burst < sum(waited) <= burst + wait_budget.SHARE * clock.monotonic()


def test_many_batches_with_one_hopeless_key_leave_new_pods_their_wait():
    budget = WaitBudget(backend_of(resolver_of([])), 0.2)

    async def crowd():
        deadlines = await budget.worth_waiting(awaited(CONTAINER))
        await asyncio.gather(*[budget.hold(deadlines) for _ in range(100)])
        return await budget.worth_waiting(awaited(CONTAINER, IP))

    assert list(asyncio.run(crowd())) == awaited(IP)


def test_a_pod_that_reports_before_its_kubelet_does(plane, namespace):
    options = ("--otlp-wait", "30s", "--otlp-peer-is-pod")
    source = ("--kubeconfig", plane.kubeconfig(), "--namespace", namespace)
    with (
        Sink("grpc") as sink,
        Proxied(sink.url, "grpc", *options, source=source) as server,
        ThreadPoolExecutor() as pool,
    ):
        reply = pool.submit(server.post, traces({}), source_address=("127.0.0.77", 0))
        eventually(lambda: server.metric("resolver_waiting_keys") == 1)
        plane.api.apply(o.deployment("cart", namespace=namespace, ip="127.0.0.77"))
        assert reply.result().status == 200
        assert attributes(sink.take().request)["k8s.deployment.name"] == "cart"


def test_sandbox_ids_do_not_use_up_the_wait_for_new_pods():
    starting = o.pod("starting")
    proxy = Inline(resolver_of([CRON, JOB, RUNNING, starting]), wait=0.1)

    async def is_held(uid, number):
        request = traces({"k8s.pod.uid": uid, "container.id": f"{number:064}"})
        task = asyncio.create_task(proxy.export(request))
        await turns()
        held = not task.done()
        await task
        return held

    async def scenario():
        held = [await is_held(o.uid_of(starting), n) for n in range(wait_budget.BURST + 2)]
        return all(held), await is_held(o.uid_of(RUNNING), 99), await is_held("f" * 32, 99)

    assert asyncio.run(scenario()) == (True, False, True)
