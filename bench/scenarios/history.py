"""Lookups in a week of history, what it costs to record, and what it costs the present."""

import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import median

from bench import week as weeks
from bench.figures import Figure, Other, expect
from bench.load import lookups
from bench.load.generator import Load, Work, once, saturate
from bench.load.http2 import Calls
from bench.load.lookups import BATCH_KEYS, SERVICE, Key, check_answer
from bench.programs import Resolver
from bench.replay import scripts
from bench.replay.control import Replay
from bench.session import Session, middle
from bench.week import Week
from resolver.client import Client
from resolver.v1 import resolver_pb2 as pb
from testbed.frames import message
from testbed.history import WEEK
from testbed.postgres import Postgres
from testbed.waiting import eventually

_LOG_SECONDS = 600
_LOG_LOOKUPS = 1_000_000
_RANDOM_LOOKUPS = 20_000
_LISTED_ROWS = 200_000
_KEEP = ("--history-retention", "3650d")

Timed = Sequence[tuple[Key, float]]


def in_sqlite(session: Session) -> Iterator[Figure]:
    location = str(session.scratch / "week.db")
    with session.replay(partial(scripts.cluster, pods=range(session.pods))) as replay:
        yield from _week(session, replay, "SQLite", location)
        yield from _present(session, replay, location)


def in_postgresql(session: Session) -> Iterator[Figure]:
    with (
        Postgres() as postgres,
        session.replay(partial(scripts.cluster, pods=range(session.pods))) as replay,
    ):
        for figure in _week(session, replay, "PostgreSQL", postgres.new_database()):
            yield replace(figure, at_least=None, at_most=None)


def _week(session: Session, replay: Replay, name: str, location: str) -> Iterator[Figure]:
    week, cache, draw = Week(session.sized(1_000_000)), session.options.cache, random.Random(0)
    size = weeks.copy_to(weeks.cached_file(week, cache), location)
    yield Figure(f"{name}, size", size / week.pods, "bytes a pod", at_most=1000)

    def asked(count: int, seconds: float) -> Timed:
        """Each call has other keys and times, so that none is answered from an earlier one's."""
        moments = max(int(week.pods * seconds / WEEK), 1)
        first = draw.randrange(week.pods - moments + 1)
        pairs = [(draw.randrange(week.addresses), draw.randrange(moments)) for _ in range(count)]
        return [week.key(address, first + moment) for address, moment in pairs]

    with replay.resolver("--history", location, *_KEEP) as server:
        _await_first_write(server)
        for title, count, seconds, target in (
            ("a log of ten minutes", _LOG_LOOKUPS, _LOG_SECONDS, 300_000),
            ("random times", _RANDOM_LOOKUPS, WEEK, 30_000),
        ):
            works = (
                _batches(asked(session.sized(count), seconds)) for _ in range(min(session.runs, 3))
            )
            load = middle([once(server.port, work) for work in works])
            note = f"{load.units:,} lookups, from a cold start"
            yield Figure(f"{name}, {title}", load.rate, "answers/s", at_least=target, note=note)
        single = once(server.port, _singles(asked(session.sized(2000), WEEK)))
        yield Figure(f"{name}, one lookup, p99", single.milliseconds(0.99), "ms", at_most=5)
        yield Figure(f"{name}, peak memory", server.peak_mib(), "MiB")
    with replay.resolver("--history", location, *_KEEP) as server:
        _await_first_write(server)
        yield from _list(server, week, name, session.sized(_LISTED_ROWS))

    more = range(week.pods, week.pods + session.sized(100_000))
    rate, note = len(more) / weeks.record(week, location, cache, more), "added to the week"
    yield Figure(f"{name}, recorded", rate, "pods/s", at_least=5000, note=note)


def _list(server: Resolver, week: Week, name: str, count: int) -> Iterator[Figure]:
    """Reads the first rows of a list of the whole week, from a server that has just started."""
    request = pb.ListRequest(brief=True)
    request.since.FromSeconds(int(week.start_of(0)))
    request.until.FromSeconds(int(week.start_of(week.pods)))
    pods = {week.address(number): number for number in range(week.addresses)}
    server.reset_peak()
    before, rows, samples = server.resident_mib(), 0, []
    with Client(server.address) as client:
        cpu, began = server.cpu(), time.perf_counter()
        replies = client.stub.List(request)
        for reply in replies:
            rows += len(reply.rows)
            samples += reply.rows[-1:]
            if rows >= count:
                break
        seconds, cpu = time.perf_counter() - began, server.cpu() - cpu
        replies.cancel()
    expect("whether the week has that many rows", rows >= count, True)
    for row in samples:
        # The row's pod is the one that started at its beginning.
        moment = round((row.since.ToMicroseconds() / 1e6 - week.start_of(0)) * week.pods / WEEK)
        if row.address in pods:
            check_answer(week.key(pods[row.address], moment + 1)[0], row.answer)
    note = f"the first {rows:,} rows; {cpu / rows * 1e6:.1f} µs of the server's CPU each"
    yield Figure(f"{name}, list of the week", rows / seconds, "rows/s", at_least=100_000, note=note)
    note = f"{before:.0f} before it"
    yield Figure(f"{name}, peak memory in that list", server.peak_mib(), "MiB", note=note)


def _present(session: Session, replay: Replay, location: str) -> Iterator[Figure]:
    work, empty = lookups.batch(session.keys), session.scratch / "empty.db"

    def costs(*arguments: object) -> tuple[float, Load, float]:
        with replay.resolver(*arguments) as server, replay.churning(session.pods):
            if arguments:
                _await_first_write(server)
            once(server.port, work)
            load = saturate(server.port, work, session.seconds)
            return server.seconds_to_ready, load, server.peak_mib()

    results = session.take_turns(
        {
            "week": partial(costs, "--history", location, *_KEEP),
            "empty": partial(costs, "--history", empty),
            "without": costs,
        }
    )
    start, rate, peak = (
        {name: median(map(read, runs)) for name, runs in results.items()}
        for read in (lambda run: run[0], lambda run: run[1].rate, lambda run: run[2])
    )
    without = Other("without", start["without"])
    yield Figure("Start to ready with a history", start["week"], "s", without, at_most=1.05)
    without = Other("without", rate["without"])
    yield Figure("BatchResolve with a history", rate["week"], "answers/s", without, at_least=0.95)
    versus, note = Other("an empty history", peak["empty"]), f"{peak['without']:.0f} without"
    yield Figure("Peak memory with a week", peak["week"], "MiB", versus, at_most=1.05, note=note)


def _await_first_write(server: Resolver) -> None:
    eventually(lambda: server.metric("resolver_history_queued") < 500, 120, interval=0.2)
    eventually(lambda: server.metric("resolver_history_lag_seconds") < 1, 120, interval=0.2)


def _batches(asked: Timed) -> Work:
    groups = lookups.groups(asked, BATCH_KEYS)

    def body(group: Timed) -> bytes:
        request = pb.BatchResolveRequest(keys=[key.text for key, _ in group], brief=True)
        for _, at in group:
            request.key_times.add(seconds=int(at), nanos=int(at % 1 * 1e9))
        return message(request.SerializeToString())

    def check(index: int, reply: bytes) -> None:
        answers = pb.BatchResolveResponse.FromString(reply[5:]).answers
        for (key, _), answer in zip(groups[index], answers, strict=True):
            check_answer(key, answer)

    connect = partial(Calls, path=f"{SERVICE}BatchResolve")
    return Work(connect, list(map(body, groups)), check, BATCH_KEYS, 1, 4, sample_interval=0.05)


def _singles(asked: Timed) -> Work:
    requests = [
        pb.ResolveRequest(key=key.text, at={"seconds": int(at), "nanos": int(at % 1 * 1e9)})
        for key, at in asked
    ]
    bodies = [message(each.SerializeToString()) for each in requests]
    work = lookups.resolve([key for key, _ in asked])
    return replace(work, bodies=bodies, connections=1, depth=1)
