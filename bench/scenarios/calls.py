"""Lookups a second through each kind of gRPC call, on the real API server, while pods churn."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from statistics import median

from bench import empty
from bench.figures import Figure, Other
from bench.load import lookups, mesh
from bench.load.generator import Load, Work, once, paced
from bench.programs import OURS
from bench.session import Session, busy, middle

_BATCH_TARGETS = (1_000_000, 700_000, 500_000, 150_000)


def batch(session: Session) -> Iterator[Figure]:
    works = {view: lookups.batch(session.keys, brief=view == "brief") for view in ("brief", "full")}

    def first_pass() -> Load:
        with session.resolver() as server:
            return once(server.port, works["full"])

    with session.churning():
        cold = middle([first_pass() for _ in range(session.runs)])
        with session.resolver() as server:
            works["full, a time for each key"] = lookups.batch(session.keys, since=time.time())
            for work in works.values():
                once(server.port, work)
            loads = session.race({view: (server.port, work) for view, work in works.items()})
    loads["full, cold keys"] = cold
    for (view, load), target in zip(loads.items(), _BATCH_TARGETS, strict=True):
        name = f"BatchResolve, {view}"
        yield Figure(name, load.rate, "answers/s", at_least=target, note=busy(load))


def stream(session: Session) -> Iterator[Figure]:
    work = lookups.stream(session.keys)
    with session.resolver() as server, empty.server() as floor, session.churning():
        once(server.port, work)
        loads = session.race({OURS: (server.port, work), empty.NAME: (floor, empty.stream(work))})
    figure = partial(Figure, "StreamResolve", loads[OURS].rate, "messages/s")
    yield figure(at_least=45_000, note=busy(loads[OURS]))
    yield figure(Other(empty.NAME, loads[empty.NAME].rate))


def unary(session: Session) -> Iterator[Figure]:
    yield from _single_calls(session, {"Resolve": lookups.resolve(session.keys)})


def mesh_calls(session: Session) -> Iterator[Figure]:
    works = {"Mixer call": mesh.mixer, "ext_authz": mesh.ext_authz, "ext_proc": mesh.ext_proc}
    yield from _single_calls(session, {name: make(session.keys) for name, make in works.items()})


def _single_calls(session: Session, works: dict[str, Work]) -> Iterator[Figure]:
    with ExitStack() as stack:
        port = stack.enter_context(session.resolver()).port
        entrants = {name: (port, work) for name, work in works.items()}
        floor = stack.enter_context(empty.server()), empty.calls(next(iter(works.values())))
        entrants[empty.NAME] = floor
        for work in works.values():
            once(port, work)
        with session.churning():
            loads = session.race(entrants)
        # The API server's work on each write would take the cores from whatever is being timed.
        half = 0.9 * loads[empty.NAME].rate / 2
        timed = [name for name in (*works, empty.NAME) if name != "ext_proc"]
        trials = {n: partial(_tail, *entrants[n], half, session.seconds) for n in timed}
        tails = session.take_turns(trials)
    for name in works:
        rate, bound = loads[name].rate, 0.9 if name in timed else None
        floor_rate = Other(empty.NAME, loads[empty.NAME].rate)
        yield Figure(name, rate, "calls/s", floor_rate, at_least=bound, note=busy(loads[name]))
        if name in timed:
            note = f"at {half:,.0f} calls/s; {empty.NAME} {median(tails[empty.NAME]):.2f}"
            yield Figure(f"{name}, p99", median(tails[name]), "ms", at_most=2, note=note)


def _tail(port: int, work: Work, rate: float, seconds: float) -> float:
    return paced(port, replace(work, depth=64), rate, seconds).milliseconds(0.99)
