"""Sends prepared requests, times them, and afterwards checks a sample of the replies.

h2load sends one body and reads no reply, so it can neither spread keys nor check an answer.
The `baseline` scenario compares the two, and every run reports how busy the generator was.
"""

import gc
import random
import select
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import chain, cycle
from math import inf
from time import perf_counter

from bench.figures import Failure, percentile
from bench.load.link import Link

_SILENCE = 60.0
_MAX_BACKLOG = 1.0


@dataclass(frozen=True)
class Work:
    """Requests to send, how to send them, and how to check their replies."""

    connect: Callable[[int], Link]
    bodies: Sequence[bytes]
    check: Callable[[int, bytes], None]
    """Takes a body's index and its reply. Raises `Failure`."""
    units: int = 1
    """Lookups in a request."""
    connections: int = 4
    depth: int = 16
    """Requests in flight on each connection."""
    sample_interval: float = 0.005


@dataclass(frozen=True)
class Load:
    """What one run of the generator measured."""

    units: int
    seconds: float
    latencies: list[float]
    generator_cpu: float
    server_cpu: float = 0.0
    """It is measured only by `bench.session.costed`."""

    @property
    def microseconds(self) -> float:
        """The server's CPU time for each unit."""
        return self.server_cpu / self.units * 1e6

    @property
    def rate(self) -> float:
        return self.units / self.seconds

    @property
    def busy(self) -> float:
        """The generator's share of one core. Near 1, it is the bottleneck."""
        return self.generator_cpu / self.seconds

    def milliseconds(self, fraction: float) -> float:
        return percentile(self.latencies, fraction) * 1000


def saturate(port: int, work: Work, seconds: float) -> Load:
    """Keeps every connection full."""
    return _drive(port, work, _endless(work), _after(seconds), 0)


def once(port: int, work: Work) -> Load:
    """Sends each body once, as fast as the server answers."""
    return _drive(port, work, iter(range(len(work.bodies))), lambda: False, 0)


def paced(port: int, work: Work, rate: float, until: float | Callable[[], bool]) -> Load:
    """Sends on a schedule. Latency counts from when a request was due, so no stall can hide."""
    done = until if callable(until) else _after(until)
    return _drive(port, work, _endless(work), done, 1 / rate)


def exchange(link: Link, body: bytes) -> bytes:
    """Sends one request, and waits for its reply."""
    link.submit(None, body)
    while not (poll([link]) and (replies := link.receive())):
        pass
    return replies[0][1]


def poll(links: Sequence[Link], timeout: float | None = None) -> list[Link]:
    """Writes what can be written, and returns the links that have something to read."""
    for link in links:
        link.flush()
    # Unlike epoll, select can sleep for less than a millisecond.
    writers = [link for link in links if link.unsent]
    readable, writable, _ = select.select(
        links, writers, (), _SILENCE if timeout is None else timeout
    )
    if timeout is None and not (readable or writable):
        raise Failure(f"the server was silent for {_SILENCE:g} s")
    return readable


def _endless(work: Work) -> Iterator[int]:
    count = len(work.bodies)
    return chain(range(random.randrange(count), count), cycle(range(count)))


def _after(seconds: float) -> Callable[[], bool]:
    deadline = perf_counter() + seconds
    return lambda: perf_counter() > deadline


@contextmanager
def _collector_off() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _drive(
    port: int, work: Work, order: Iterator[int], done: Callable[[], bool], interval: float
) -> Load:
    bodies, latencies, samples = work.bodies, [], []
    with ExitStack() as stack:
        stack.enter_context(_collector_off())
        links = [stack.enter_context(closing(work.connect(port))) for _ in range(work.connections)]
        free = links * work.depth
        capacity, cpu = len(free), time.process_time()
        began = now = due = next_sample = perf_counter()
        while due < inf or len(free) < capacity:
            while free and due <= now:
                if (index := next(order, None)) is None:
                    due = inf
                    break
                free.pop().submit((index, due if interval else now), bodies[index])
                due += interval
            if due == inf and len(free) == capacity:
                break
            for link in poll(links, max(0, due - perf_counter()) if free and due < inf else None):
                replies = link.receive()
                now = perf_counter()
                free += [link] * len(replies)
                for (index, sent), reply in replies:
                    latencies.append(now - sent)
                    if now >= next_sample:
                        samples.append((index, reply))
                        next_sample = now + work.sample_interval
            now = perf_counter()
            # What fell due during a stall is still sent, unless the server cannot catch up.
            if done() and (due > now or not interval or now - due > _MAX_BACKLOG):
                due = inf
        seconds, cpu = now - began, time.process_time() - cpu
    for index, reply in samples:
        work.check(index, reply)
    return Load(len(latencies) * work.units, seconds, latencies, cpu)
