"""How the resolver keeps up with a changing cluster."""

import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from statistics import median

from bench import layout
from bench.figures import Figure, Other, Skip, expect, percentile
from bench.launcher import longest_pause
from bench.load import lookups
from bench.load.generator import once
from bench.load.lookups import Asker, Key
from bench.programs import Resolver
from bench.replay import scripts
from bench.scenarios.size import MAX_PAUSE_MS
from bench.scenarios.stalls import Bystander
from bench.session import Session

_PODS_WRITTEN_PER_SECOND = 25
_WAVES = 40
_RETENTION = 1
_STORE_GAUGES = ("pods", "owners", "index_keys", "history_records")


def freshness(session: Session) -> Iterator[Figure]:
    if session.options.kubeconfig:
        raise Skip("it writes, and a cluster given by --kubeconfig is only read")
    cluster, delays = session.cluster, []
    with session.resolver() as server, closing(Asker(server.port)) as asker:
        for _ in range(round(_PODS_WRITTEN_PER_SECOND * session.seconds * session.runs) + 1):
            pod = cluster.create_pod()
            key = Key.of(pod)
            lookups.check_answer(Key(pod.ip), asker.resolve(pod.ip))
            for write, ended in ((cluster.start_pod, False), (cluster.delete_pod, True)):
                write(pod)
                acknowledged = time.perf_counter()
                asker.await_pod(key, ended=ended)
                delays.append((time.perf_counter() - acknowledged) * 1000)
    note = f"{len(delays)} writes; median {median(delays):.2f}, worst {max(delays):.2f}"
    yield Figure("Write to answer, p99", percentile(delays, 0.99), "ms", at_most=25, note=note)


def events(session: Session) -> Iterator[Figure]:
    rates = []
    with (
        session.replay(partial(scripts.cluster, pods=range(session.pods))) as replay,
        replay.resolver() as server,
        closing(Asker(server.port)) as asker,
    ):
        once(server.port, lookups.batch(session.keys))
        for pods in _waves(session.runs, session.sized(5000)):
            replay.worker.ask(("prepare", partial(scripts.lives, pods=pods)))
            began = time.perf_counter()
            replay.worker.ask(("play_prepared",))
            asker.await_pod(_keys(pods)[-1], ended=True)
            rates.append(4 * len(pods) / (time.perf_counter() - began))
            once(server.port, lookups.batch(_keys(pods)))
    note = "created, started, terminating, deleted; their owners' events are not counted"
    yield Figure("Pod events applied", median(rates), "events/s", at_least=10_000, note=note)


def relist(session: Session) -> Iterator[Figure]:
    pods, loads = range(session.pods), []
    with session.replay(partial(scripts.cluster, pods=pods)) as replay, replay.resolver() as server:
        bystander = Bystander(session, server)
        before = Other("before", server.peak_mib())
        for run in range(session.runs):
            replay.store(partial(scripts.changed_cluster, pods=pods, mark=run))
            replay.worker.send(("expire",))
            loads.append(bystander.look_up_until(replay.worker.has_spoken))
            replay.worker.receive()
        lists = server.metric("resolver_watch_lists_total", resource="pods")
        expect("lists of pods", lists, session.runs + 1)
        yield bystander.figure("during a re-list", loads)
        yield Figure("Peak memory after re-lists", server.peak_mib(), "MiB", before, at_most=1.5)


def turnover(session: Session) -> Iterator[Figure]:
    """Whole Deployments and nodes come, are asked for, and go."""
    residents, memory = range(session.sized(1000)), []
    waves = list(_waves(_WAVES, session.sized(200_000) // _WAVES))
    with (
        session.replay(partial(scripts.cluster, pods=residents)) as replay,
        replay.resolver("--retention", f"{_RETENTION}s") as server,
        closing(Asker(server.port)) as asker,
    ):
        for pods in waves:
            keys = _keys(pods)
            replay.play(scripts.arrivals, pods)
            asker.await_pod(keys[-1])
            once(server.port, lookups.batch(keys))
            memory.append(server.resident_mib())
            replay.play(scripts.departures, pods)
        replay.play(scripts.departures, residents)
        left = _left_after_retention(server)
        total, quarter = sum(map(len, waves)), _WAVES // 4
        early = Other(f"after {total // 4:,}", max(memory[:quarter]))
        name = f"Memory after {total:,} pods have come and gone"
        quarters = [max(memory[start : start + quarter]) for start in range(0, _WAVES, quarter)]
        note = "by quarter: " + ", ".join(f"{each:.0f}" for each in quarters)
        yield Figure(name, quarters[-1], "MiB", early, at_most=1.1, note=note)
        note = ", ".join(f"{gauge} {count:g}" for gauge, count in left.items())
        yield Figure(
            "Left after the retention", sum(left.values()), "records", at_most=0, note=note
        )
        yield Figure(
            "Longest collector pause", longest_pause(server.log), "ms", at_most=MAX_PAUSE_MS
        )


def _left_after_retention(server: Resolver) -> dict[str, float]:
    deadline = time.monotonic() + _RETENTION + 15
    while True:
        left = {gauge: server.metric(f"resolver_{gauge}") for gauge in _STORE_GAUGES}
        if not any(left.values()) or time.monotonic() > deadline:
            return left
        time.sleep(0.25)


def _waves(count: int, size: int) -> Iterator[range]:
    """Runs of new pods that share no owner or node."""
    stride = (size // layout.PODS_PER_NODE + 1) * layout.PODS_PER_NODE
    for wave in range(count):
        first = layout.FIRST_NEWCOMER + wave * stride
        yield range(first, first + size)


def _keys(pods: range) -> list[Key]:
    return [Key.of(layout.Pod(index)) for index in pods]
