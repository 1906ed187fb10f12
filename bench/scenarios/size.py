"""Small, huge and oddly shaped clusters, from the replay server."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

from bench.figures import Figure, Other
from bench.launcher import longest_pause
from bench.load import lookups
from bench.load.generator import once, saturate
from bench.programs import Resolver
from bench.replay import scripts
from bench.replay.shapes import shapes
from bench.session import Session, medians

MAX_PAUSE_MS = 50


def scale(session: Session) -> Iterator[Figure]:
    sizes = _, usual, huge = session.sized(1000), session.pods, session.sized(150_000)
    batches = {size: lookups.batch(lookups.spread(size)) for size in sizes}
    servers: dict[int, Resolver] = {}
    with ExitStack() as stack:
        replays = {
            size: stack.enter_context(session.replay(partial(scripts.cluster, pods=range(size))))
            for size in sizes
        }

        def restart(size: int) -> tuple[float, float]:
            if size in servers:
                servers[size].close()
            server = servers[size] = stack.enter_context(replays[size].resolver())
            once(server.port, batches[size])
            return server.seconds_to_ready, server.peak_mib()

        starts = session.take_turns({size: partial(restart, size) for size in sizes})
        costs = {size: medians(runs) for size, runs in starts.items()}
        for column, (name, unit) in enumerate((("Start to ready", "s"), ("Peak memory", "MiB"))):
            for size in sizes[:2]:
                yield Figure(f"{name}, {size:,} pods", costs[size][column], unit)
            figure = partial(Figure, f"{name}, {huge:,} pods", costs[huge][column], unit)
            yield figure(Other(f"{usual:,} pods", costs[usual][column]), at_most=huge / usual)
        yield Figure(f"Peak memory, {huge:,} pods", costs[huge][1], "MiB", at_most=450)

        with replays[usual].churning(usual), replays[huge].churning(huge):
            for name, make in (("BatchResolve", lookups.batch), ("Resolve", lookups.resolve)):
                loads = session.race(
                    {size: (servers[size].port, make(lookups.spread(size))) for size in sizes[1:]}
                )
                versus = Other(f"{usual:,} pods", loads[usual].rate)
                rate = loads[huge].rate
                yield Figure(f"{name}, {huge:,} pods", rate, "answers/s", versus, at_least=0.8)
        replays[huge].worker.ask(("expire",))
        once(servers[huge].port, batches[huge])
        pause, note = longest_pause(servers[huge].log), "start, lookups and a re-list"
        name = f"Longest collector pause, {huge:,} pods"
        yield Figure(name, pause, "ms", at_most=MAX_PAUSE_MS, note=note)


def odd_shapes(session: Session) -> Iterator[Figure]:
    """Runs each shape once, since only a large slowdown matters here."""
    for name, objects, keys, max_mib in shapes(session.pods, session.sized):
        work = lookups.batch(keys)
        with session.replay(objects) as replay, replay.resolver() as server:
            cold = once(server.port, work)
            warm = saturate(server.port, work, session.seconds / 2)
            yield Figure(f"{name}: start to ready", server.seconds_to_ready, "s")
            yield Figure(f"{name}: peak memory", server.peak_mib(), "MiB", at_most=max_mib)
            note = f"{cold.rate:,.0f} on cold keys"
            yield Figure(f"{name}: BatchResolve", warm.rate, "answers/s", note=note)
            pause = longest_pause(server.log)
            yield Figure(f"{name}: longest collector pause", pause, "ms", at_most=MAX_PAUSE_MS)
