"""Whether long jobs hold up the lookups that arrive meanwhile."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from multiprocessing.connection import Connection
from statistics import median

from prometheus_client.parser import text_string_to_metric_families

from bench import layout
from bench.figures import Figure, expect
from bench.load import lookups
from bench.load.generator import Load, once, paced
from bench.load.watching import await_snapshots
from bench.programs import Resolver, scrape
from bench.session import Session
from bench.workers import Worker
from resolver.v1 import resolver_pb2 as pb

_RATE = 1000
_STALL_MS = 50
_SUBSCRIBERS = 200
_SCRAPES_PER_RUN = 3


class Bystander:
    """A caller that keeps asking at a modest rate, and checks every answer."""

    def __init__(self, session: Session, server: Resolver) -> None:
        self._port = server.port
        self._work = replace(lookups.resolve(session.keys), depth=64, sample_interval=0)
        once(server.port, lookups.batch(session.keys))

    def look_up_until(self, done: Callable[[], bool]) -> Load:
        return paced(self._port, self._work, _RATE, done)

    def figure(self, when: str, loads: list[Load]) -> Figure:
        worst = max(load.milliseconds(1) for load in loads)
        note = f"{sum(load.units for load in loads):,} lookups, all right; worst {worst:.1f}"
        p99 = median(load.milliseconds(0.99) for load in loads)
        return Figure(f"Resolve {when}, p99", p99, "ms", at_most=_STALL_MS, note=note)


def subscribers(session: Session) -> Iterator[Figure]:
    nodes = [layout.Pod(n * session.pods // _SUBSCRIBERS).node.name for n in range(_SUBSCRIBERS)]
    crowds = {"a node each": nodes, "the whole cluster": [""] * _SUBSCRIBERS}
    with session.resolver() as server, session.churning():
        bystander = Bystander(session, server)
        for name, filters in crowds.items():
            with Worker(_subscribe, server.port, filters) as crowd:
                crowd.receive()
                load = bystander.look_up_until(crowd.has_spoken)
                seconds = crowd.receive()
            yield bystander.figure(f"while {_SUBSCRIBERS} subscribe to {name}", [load])
            yield Figure(f"Until all {_SUBSCRIBERS} have {name}", seconds, "s")
        yield Figure("Peak memory with them", server.peak_mib(), "MiB")


def pod_info(session: Session) -> Iterator[Figure]:
    with session.resolver("--pod-info-metric") as server, session.churning():
        bystander = Bystander(session, server)
        with Worker(_scrape, server.admin_port, _SCRAPES_PER_RUN * session.runs) as scraper:
            scraper.receive()
            load = bystander.look_up_until(scraper.has_spoken)
            seconds, text = scraper.receive()
    workloads = {
        sample.labels["pod"]: sample.labels["workload"]
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name == "resolver_pod_workload_info"
    }
    for key in session.keys:
        expect(f"the series of {key.pod}", workloads.get(key.pod, ""), key.workload)
    yield bystander.figure("during pod-info scrapes", [load])
    yield Figure("One pod-info scrape", seconds, "s", note=f"{len(text) / 2**20:.1f} MiB")


def _subscribe(pipe: Connection, port: int, nodes: list[str]) -> None:
    pipe.send("starting")
    began = time.perf_counter()
    await_snapshots(port, [pb.WatchRequest(node=node) for node in nodes], lambda _: None)
    pipe.send(time.perf_counter() - began)


def _scrape(pipe: Connection, admin_port: int, count: int) -> None:
    pipe.send("starting")
    seconds = []
    for _ in range(count):
        began = time.perf_counter()
        text = scrape(admin_port)
        seconds.append(time.perf_counter() - began)
    pipe.send((median(seconds), text))
