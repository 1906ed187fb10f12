"""The OTLP proxy's peak memory, and the worst wait of healthy callers, under each overload."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import product
from typing import NamedTuple

import grpc
import urllib3

from bench import layout, sink
from bench.figures import Figure
from bench.load import lookups
from bench.load.generator import once
from bench.programs import GRPCIO, Resolver
from bench.replay import scripts
from bench.scenarios.overload import Load, chosen, measure
from bench.session import Session
from bench.workers import Worker
from resolver.v1 import resolver_pb2 as pb
from resolver.v1.resolver_pb2_grpc import ResolverStub
from testbed import otlp_overload as loads
from testbed.engines import ENGINES
from testbed.otlp_overload import KIB, MIB
from testbed.overload import large_requests
from testbed.raw_grpc import Callers
from testbed.waiting import free_port

_IP = layout.Pod(0).ip
_TIMEOUT = 20.0


class _Senders(NamedTuple):
    """Some senders that all do the same, on one of the listeners."""

    listener: str
    load: Load
    count: int
    size: int


class _Overload(NamedTuple):
    senders: list[_Senders]
    upstream: str = "grpc"
    options: tuple[str, ...] = ()


def _table() -> dict[str, _Overload]:
    slow_grpc = partial(loads.grpc_exports, bytes_per_second=1.5 * MIB)
    slow_http = partial(loads.http_exports, bytes_per_second=1.5 * MIB)
    single = {
        "stalled gRPC exports of 1 kB": ("grpc", loads.stalled_grpc_exports, 200, 1000),
        "slow gRPC exports of 16 MiB": ("grpc", slow_grpc, 70, 16 * MIB),
        "stalled gRPC exports of 16 MiB": ("grpc", loads.stalled_grpc_exports, 50, 16 * MIB),
        "gRPC exports of 1 kB": ("grpc", loads.grpc_exports, 4000, 1000),
        "gRPC exports of 1 MiB": ("grpc", loads.grpc_exports, 4000, MIB),
        "queued gRPC exports of 1 MiB": ("grpc", loads.grpc_exports, 16_000, MIB),
        "gRPC connections that export once": ("grpc", loads.idle_grpc_senders, 4000, 100_000),
        "gRPC exports of 19 MiB": ("grpc", loads.grpc_exports, 100, 19 * MIB),
        "gzip gRPC exports of 19 MiB": ("grpc", loads.compressed_grpc_exports, 1000, 19 * MIB),
        "stalled HTTP exports of 19 MiB": ("http", loads.stalled_http_exports, 4, 19 * MIB),
        "stalled HTTP exports of 100 kB": ("http", loads.stalled_http_exports, 2000, 100_000),
        "slow HTTP exports of 16 MiB": ("http", slow_http, 70, 16 * MIB),
        "HTTP exports of 1 MiB": ("http", loads.http_exports, 2000, MIB),
        "gzip HTTP exports of 19 MiB": ("http", loads.compressed_http_exports, 1000, 19 * MIB),
        "unfinished HTTP headers": ("http", loads.unfinished_http_headers, 2000, 900_000),
    }
    table = {name: _Overload([_Senders(*row)]) for name, row in single.items()}
    mixed = [_Senders(*single["stalled gRPC exports of 16 MiB"])]
    for body in loads.COSTLY_BODIES:
        load, name = partial(loads.compressed_http_exports, body=body), body.__name__
        large, small = _Senders("http", load, 8, 19 * MIB), _Senders("http", load, 200, 500 * KIB)
        mixed.append(large)
        for upstream in ("grpc", "http") if name.startswith("json") else ("grpc",):
            label = f"large and small bodies of {name.replace('_', ' ')}, to {upstream}"
            table[label] = _Overload([large, small], upstream)
    to_compress = _Senders("grpc", loads.grpc_exports, 20, 19 * MIB)
    table["exports of 19 MiB to compress"] = _Overload(
        [to_compress], "grpc", ("--otlp-upstream-gzip",)
    )
    table["costly bodies of every kind, and stalled exports"] = _Overload(mixed)
    table["large lookups and large exports"] = _Overload(
        [_Senders("lookups", _large_lookups, 4000, 0), _Senders(*single["gRPC exports of 19 MiB"])]
    )
    return table


def _large_lookups(port: int, count: int, _ip: str, _size: int) -> Callers:
    return large_requests(port, count, connections=max(1, count // 10))


def otlp_overload(session: Session) -> Iterator[Figure]:
    with session.replay(partial(scripts.cluster, pods=range(session.pods))) as replay:
        for (name, overload), engine in product(chosen(session, _table()).items(), ENGINES):
            if engine != GRPCIO and all(each.listener == "http" for each in overload.senders):
                continue
            ports = {"grpc": free_port(), "http": free_port()}
            with Worker(sink.serve) as upstream:
                options = _options(overload, ports, upstream.receive())
                with replay.resolver("--engine", engine, *options) as server:
                    once(server.port, lookups.batch(session.keys))
                    ports["lookups"] = server.port
                    yield from _measure(session, f"{name}, {engine}", server, overload, ports)


def _options(overload: _Overload, ports: dict[str, int], upstream: dict[str, int]) -> list[str]:
    return [
        f"--otlp-listen=127.0.0.1:{ports['grpc']}",
        f"--otlp-http-listen=127.0.0.1:{ports['http']}",
        f"--otlp-upstream=http://127.0.0.1:{upstream[overload.upstream]}",
        f"--otlp-upstream-protocol={overload.upstream}",
        *overload.options,
    ]


def _measure(
    session: Session, name: str, server: Resolver, overload: _Overload, ports: dict[str, int]
) -> Iterator[Figure]:
    starts, total = [], 0
    for listener, load, full_count, size in overload.senders:
        count = min(full_count, session.sized(full_count))
        starts.append(partial(load, ports[listener], count, _IP, size))
        total += count
    with _HealthyCaller(server, ports) as healthy:
        name = f"OTLP, {total:,} {name}"
        yield from measure(session, name, server, partial(_Together, starts), healthy.call)
        yield Figure(f"{name}: slowest lookup", healthy.slowest_lookup * 1000, "ms")


class _Together(ExitStack):
    """Runs several loads in turns."""

    def __init__(self, starts: list[Load]) -> None:
        super().__init__()
        self._loads = [self.enter_context(start()) for start in starts]

    def run(self, seconds: float) -> Counter[str]:
        deadline = time.monotonic() + seconds
        while True:
            outcomes = sum((each.run(0.05) for each in self._loads), Counter())
            if time.monotonic() > deadline or not outcomes[loads.OPEN]:
                return outcomes


class _HealthyCaller(ExitStack):
    """Each call is a lookup, and then an export of 10 kB on each listener."""

    def __init__(self, server: Resolver, ports: dict[str, int]) -> None:
        super().__init__()
        self.slowest_lookup = 0.0
        self._stub = ResolverStub(self.enter_context(grpc.insecure_channel(server.address)))
        channel = self.enter_context(grpc.insecure_channel(f"127.0.0.1:{ports['grpc']}"))
        self._export = channel.unary_unary(loads.EXPORT)
        self._url = f"http://127.0.0.1:{ports['http']}/v1/traces"
        self._body = loads.long_name(_IP, 10_000)

    def call(self) -> None:
        began = time.perf_counter()
        self._stub.Resolve(pb.ResolveRequest(key=_IP), timeout=_TIMEOUT)
        self.slowest_lookup = max(self.slowest_lookup, time.perf_counter() - began)
        self._export(self._body, timeout=_TIMEOUT)
        headers = {"Content-Type": loads.PROTOBUF}
        reply = urllib3.request(
            "POST", self._url, body=self._body, headers=headers, retries=False, timeout=_TIMEOUT
        )
        if reply.status != 200:
            raise urllib3.exceptions.HTTPError(f"the status is {reply.status}")
