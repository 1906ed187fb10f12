"""Time, CPU and memory to get ready on the real API server."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from bench import layout, peers, sink
from bench.figures import Figure, Other
from bench.load import lookups
from bench.load.generator import once
from bench.programs import OURS, Program
from bench.report import number
from bench.session import Session, medians
from bench.workers import Worker


def start(session: Session) -> Iterator[Figure]:
    def ours() -> tuple[float, float, float]:
        with session.resolver() as server:
            once(server.port, lookups.batch(session.keys))
            return _costs(server)

    def theirs(launch: Callable[[], Program]) -> tuple[float, float, float]:
        with launch() as program:
            return _costs(program)

    trials = {OURS: ours}
    with Worker(sink.serve) as upstream:
        launchers = _peers(session, f"127.0.0.1:{upstream.receive()['grpc']}")
        trials |= {name: partial(theirs, launch) for name, launch in launchers.items()}
        results = session.take_turns(trials)
    seconds, cpu, peak = medians(results.pop(OURS))
    others = {name: medians(runs) for name, runs in results.items()}

    def against_best(
        name: str, value: float, unit: str, column: int, bound: float | None
    ) -> Figure:
        ranked = sorted((costs[column], peer) for peer, costs in others.items())
        if not ranked:
            return Figure(name, value, unit)
        best = Other(ranked[0][1], ranked[0][0], is_peer=True)
        note = ", ".join(f"{peer} {number(cost)}" for cost, peer in ranked[1:])
        return Figure(name, value, unit, best, at_most=bound, note=note)

    yield against_best("Start to ready", seconds, "s", 0, 0.55)
    yield against_best("CPU to ready", cpu, "s", 1, 0.6)
    if others:
        yield against_best("Peak memory", peak, "MiB", 2, None)


def memory(session: Session) -> Iterator[Figure]:
    other_forms = [
        lookups.Key.of(pod)._replace(text=text)
        for pod in map(layout.Pod, range(session.pods))
        for text in (f"{pod.namespace}/{pod.name}", pod.container_id())
    ]

    def peaks() -> tuple[float, float, float]:
        with session.resolver() as server:
            ready = server.peak_mib()
            once(server.port, replace(lookups.batch(session.keys), sample_interval=0))
            asked = server.peak_mib()
            for brief in (False, True):
                once(server.port, lookups.batch(session.keys + other_forms, brief=brief))
            return ready, asked, server.peak_mib()

    ready, asked, every_way = medians(peaks() for _ in range(session.runs))
    yield Figure("Peak memory when ready", ready, "MiB")
    yield Figure("Peak memory, every pod asked for", asked, "MiB", at_most=115)
    yield Figure("Peak memory, by address, name and container, full and brief", every_way, "MiB")


def _costs(program: Program) -> tuple[float, float, float]:
    return program.seconds_to_ready, program.cpu_to_ready, program.peak_mib()


def _peers(session: Session, upstream: str) -> dict[str, Callable[[], Program]]:
    options = session.options
    known = {
        peers.COLLECTOR: (peers.Collector, options.collector, upstream, "grpc"),
        peers.BEYLA: (peers.Beyla, options.beyla),
        peers.MIXER: (peers.Mixer, options.mixer),
    }
    return {
        name: partial(launch, binary, session.cluster.kubeconfig, *more)
        for name, (launch, binary, *more) in known.items()
        if binary
    }
