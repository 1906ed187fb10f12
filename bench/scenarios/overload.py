"""Peak memory, and a healthy caller's worst wait, while other callers do their worst."""

import json
import resource
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from multiprocessing.connection import Connection
from typing import Any

import grpc
import urllib3

from bench import layout
from bench.figures import Failure, Figure, expect
from bench.load import lookups
from bench.load.generator import once
from bench.programs import PeakOfChildren, Resolver
from bench.replay import scripts
from bench.replay.control import Replay
from bench.session import Session
from bench.workers import Worker
from resolver.v1 import resolver_pb2 as pb
from resolver.v1.resolver_pb2_grpc import ResolverStub
from testbed import overload as loads
from testbed.engines import ENGINES
from testbed.objects import deployment
from testbed.waiting import eventually

MAX_MIB = 400
MAX_WAIT_MS = 2000

Load = Callable[[], Any]
"""Starts callers, as the functions of `testbed.overload` do. It must survive pickling."""

_GIVE_UP_AFTER = 20.0
_KUBECONFIGS = 32


def overload(session: Session) -> Iterator[Figure]:
    with session.replay(partial(scripts.cluster, pods=range(session.pods))) as replay:
        yield from _lookup_listener(session, replay)
        yield from _admin_listener(session, replay)
    yield from _reused_address(session)
    yield from _many_kubeconfigs(session)


def measure(
    session: Session, name: str, server: Resolver, load: Load, healthy_call: Callable[[], object]
) -> Iterator[Figure]:
    """Runs the load in another process, and meanwhile repeats the healthy call."""
    healthy_call()
    server.reset_peak()
    before, worst = server.resident_mib(), 0.0
    with Worker(_run_load, load, 3 * session.seconds) as callers:
        callers.receive()
        while not callers.has_spoken():
            worst = max(worst, _seconds_until_served(healthy_call))
            time.sleep(0.02)
        note = ", ".join(f"{count:,} {how}" for how, count in callers.receive().most_common())
        worst = max(worst, _seconds_until_served(healthy_call))
        added = server.peak_mib() - before
    yield Figure(f"{name}: memory above the store", added, "MiB", at_most=MAX_MIB, note=note)
    yield Figure(f"{name}: worst healthy wait", worst * 1000, "ms", at_most=MAX_WAIT_MS)


def _lookup_listener(session: Session, replay: Replay) -> Iterator[Figure]:
    keys = [key.text for key in session.keys[:2000]]
    key = layout.Pod(0).ip
    many = session.sized(400)
    table = {
        "simultaneous lookups": (4000, partial(loads.simultaneous_lookups, key=key)),
        "full batches at once": (1000, partial(loads.batches, keys=keys, connections=4)),
        "held batches": (400, loads.held_batches),
        "unread batches": (400, partial(loads.unread_batches, keys=keys)),
        "unread batches, a connection each": (
            400,
            partial(loads.unread_batches, keys=keys, connections=many),
        ),
        "unread lookups": (6000, partial(loads.unread_lookups, key=key)),
        "unread streams": (4000, partial(loads.unread_streams, key=key)),
        "unread ext_proc bodies": (1000, loads.unread_bodies),
        "unread Watch streams": (1000, partial(loads.unread_subscriptions, method="Watch")),
        "unread audits": (1000, partial(loads.unread_subscriptions, method="Audit")),
        "requests of 4 MiB at once": (4000, partial(loads.large_requests, connections=many)),
        "queued requests of 4 MiB": (16_000, partial(loads.large_requests, connections=100)),
        "slow requests of 4 MiB": (
            2000,
            partial(loads.large_requests, connections=4, bytes_per_second=100_000),
        ),
        "compressed requests of 4 MiB": (1000, loads.compressed_requests),
        "unfinished requests": (2000, partial(loads.unfinished_requests, method="Resolve")),
        "unfinished stream messages": (
            2000,
            partial(loads.unfinished_requests, method="StreamResolve", connections=many),
        ),
        "stalled calls": (6000, loads.stalled_calls),
        "idle connections": (4000, partial(loads.idle_connections, key=key)),
    }
    for (name, (full_size, load)), engine in product(chosen(session, table).items(), ENGINES):
        size = session.sized(full_size)
        with (
            replay.resolver("--engine", engine) as server,
            grpc.insecure_channel(server.address) as channel,
        ):
            once(server.port, lookups.batch(session.keys))
            healthy = partial(_look_up, ResolverStub(channel), session.keys[: lookups.BATCH_KEYS])
            sized_load = partial(load, server.port, size)
            yield from measure(session, f"{size:,} {name}, {engine}", server, sized_load, healthy)


def _admin_listener(session: Session, replay: Replay) -> Iterator[Figure]:
    table = {"unread scrapes": loads.unread_scrapes, "unfinished probes": loads.unfinished_headers}
    size = session.sized(2000)
    for name, load in chosen(session, table).items():
        with replay.resolver("--pod-info-metric") as server:
            once(server.port, lookups.batch(session.keys))
            sized_load = partial(load, server.admin_port, size)
            yield from measure(session, f"{size:,} {name}", server, sized_load, _prober(server))


def _reused_address(session: Session) -> Iterator[Figure]:
    pods = session.sized(500)
    objects = loads.finished_pods(pods) + deployment("web", ip="10.250.0.2")
    path = session.scratch / "finished-pods.json"
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    name = objects[-1]["metadata"]["name"]
    web = lookups.Key("10.250.0.2", "shop", name, "web", "Deployment", pb.OUTCOME_POD)
    with Resolver("--snapshot", path) as server, grpc.insecure_channel(server.address) as channel:
        load = partial(loads.batches_about_the_past, server.port, 1, pods)
        healthy = partial(_look_up, ResolverStub(channel), [web])
        name = f"A batch with times, on an address of {pods:,} finished pods"
        yield from measure(session, name, server, load, healthy)


def _many_kubeconfigs(session: Session) -> Iterator[Figure]:
    """Each cluster is one empty namespace, so the memory is that of loading the credentials."""
    count = max(2, session.sized(_KUBECONFIGS * 10) // 10)
    folder = session.scratch / "kubeconfigs"
    folder.mkdir()
    for number in range(count):
        (folder / f"cluster-{number}").write_bytes(session.cluster.kubeconfig.read_bytes())
    with (
        PeakOfChildren() as peak,
        Resolver("--kubeconfig", folder, "-n", "default") as server,
    ):
        eventually(lambda: server.metric("resolver_cluster_synced") == count, 120, interval=0.2)
        note = f"{server.resident_mib():.0f} once all are synced"
        name = f"{count} kubeconfigs: peak memory with child processes"
        yield Figure(name, peak.mib, "MiB", at_most=MAX_MIB, note=note)


def chosen(session: Session, table: dict[str, Any]) -> dict[str, Any]:
    """Each load needs a new server, so a run at a tiny size takes only the first of a table."""
    return table if session.pods >= 1000 else dict([next(iter(table.items()))])


def _run_load(pipe: Connection, load: Load, seconds: float) -> None:
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    pipe.send("starting")
    with load() as callers:
        pipe.send(callers.run(seconds))
        # The calls stay open until the last healthy call has been made.
        pipe.poll(2 * _GIVE_UP_AFTER)


def _seconds_until_served(healthy_call: Callable[[], object]) -> float:
    """A refused caller tries again, as the Python client does, and all its tries count."""
    began = time.perf_counter()
    while True:
        try:
            healthy_call()
            return time.perf_counter() - began
        except (grpc.RpcError, urllib3.exceptions.HTTPError) as error:
            if time.perf_counter() - began > _GIVE_UP_AFTER:
                raise Failure(f"a healthy caller was never served: {error}") from None
            time.sleep(0.05)


def _look_up(stub: ResolverStub, keys: list[lookups.Key]) -> None:
    request = pb.BatchResolveRequest(keys=[key.text for key in keys])
    answers = stub.BatchResolve(request, timeout=_GIVE_UP_AFTER).answers
    lookups.check_answer(keys[-1], answers[-1])


def _prober(server: Resolver) -> Callable[[], None]:
    def probe() -> None:
        # The kubelet makes a new connection for each probe.
        url = f"http://127.0.0.1:{server.admin_port}/healthz"
        headers = {"Connection": "close"}
        reply = urllib3.request("GET", url, headers=headers, retries=False, timeout=_GIVE_UP_AFTER)
        expect("the status of /healthz", reply.status, 200)

    return probe
