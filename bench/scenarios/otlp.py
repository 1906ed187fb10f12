"""OTLP exports a second through us and through the Collector, into the same sink."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from statistics import median
from typing import NamedTuple

from bench import peers, sink
from bench.figures import Figure, Other, expect
from bench.load import lookups
from bench.load.generator import Load, Work, once
from bench.load.traces import Export
from bench.programs import GRPCIO, NGHTTP2, ROOT, Program
from bench.session import Session, busy, costed, middle
from bench.workers import Worker
from testbed.engines import ENGINES
from testbed.waiting import free_port

_PROTOCOLS = ("grpc", "http")
_PRESET = ROOT / "deploy/workload-resolver/files/collector-preset.yaml"


def over_grpc(session: Session) -> Iterator[Figure]:
    targets = {Export(1, 512): 2.2, Export(100, 10): 2.2, Export(1, 10): 0.65}
    by_uid = {replace(export, by_uid=True): None for export in targets}
    fast = dict(zip([*targets, *by_uid], (2, 2, 0.7, 3, 2.5, 0.8), strict=True))
    unjudged = by_uid | {Export(100, 10, gzip=True): None}
    yield from _compare(session, "grpc", targets | unjudged, fast)


def over_http(session: Session) -> Iterator[Figure]:
    exports = [
        Export(100, 10, "http", encoding, gzip)
        for encoding in ("protobuf", "JSON")
        for gzip in (False, True)
    ]
    yield from _compare(session, "http", dict.fromkeys(exports, 1.0))


def from_http_to_grpc(session: Session) -> Iterator[Figure]:
    exports = [Export(100, 10, "http", encoding) for encoding in ("protobuf", "JSON")]
    yield from _compare(session, "grpc", dict.fromkeys(exports, 1.0))


def preset_rules(session: Session) -> Iterator[Figure]:
    """The CPU time of an export under the rules of the Collector's preset, and under the usual."""
    with ExitStack() as stack:
        upstream = _Upstream(session, stack)
        address = f"127.0.0.1:{upstream.ports['grpc']}"
        proxies = {
            name: _start_resolver(session, stack, address, "grpc", *options)
            for name, options in (("usual", ()), ("preset", (f"--rules={_PRESET}",)))
        }
        greeting = Export(500, 1)
        for proxy in proxies.values():
            upstream.check(greeting, once(proxy.ports["grpc"], greeting.work(session.keys)))
        stack.enter_context(session.churning())

        def cost(proxy: _Proxy, export: Export, work: Work) -> float:
            load = costed(proxy.program, proxy.ports["grpc"], work, session.seconds)
            return upstream.check(export, load).microseconds

        for export in (Export(1, 512), Export(100, 10), Export(1, 10)):
            work = export.work(session.keys)
            trials = {name: partial(cost, each, export, work) for name, each in proxies.items()}
            costs = {name: median(runs) for name, runs in session.take_turns(trials).items()}
            usual = Other("built-in rules", costs["usual"])
            name = f"OTLP {export}, CPU with the preset's rules"
            yield Figure(name, costs["preset"], "µs", usual, at_most=1.1)


class _Proxy(NamedTuple):
    program: Program
    ports: dict[str, int]
    """By protocol."""


class _Upstream:
    def __init__(self, session: Session, stack: ExitStack) -> None:
        self.keys = {key.text: key for key in session.keys}
        self._worker = None
        self._busiest = 0.0
        if binary := session.options.otlp_sink:
            self.ports = {name: free_port() for name in _PROTOCOLS}
            flags = [f"-{name}=127.0.0.1:{port}" for name, port in self.ports.items()]
            stack.enter_context(Program([binary, *flags], "listening"))
        else:
            self._worker = stack.enter_context(Worker(sink.serve))
            self.ports = self._worker.receive()

    def check(self, export: Export, load: Load) -> Load:
        """All that was acknowledged must have arrived, with the right names."""
        if self._worker:
            received = self._worker.ask()
            expect("requests that reached the upstream", received.requests, load.units)
            for body in received.samples:
                export.check_forwarded(body, self.keys)
            self._busiest = max(self._busiest, received.cpu / load.seconds)
        return load

    def note(self) -> str:
        """About the loads since the last note."""
        busiest, self._busiest = self._busiest, 0.0
        return f"sink at {busiest:.0%}" if self._worker else "--otlp-sink cannot check the names"


def _compare(
    session: Session,
    upstream_protocol: str,
    targets: dict[Export, float | None],
    fast_targets: dict[Export, float] | None = None,
) -> Iterator[Figure]:
    """With `fast_targets`, the nghttp2 engine takes part too, and is judged by those."""
    with ExitStack() as stack:
        upstream = _Upstream(session, stack)
        address = f"127.0.0.1:{upstream.ports[upstream_protocol]}"
        engines = ENGINES if fast_targets else ENGINES[:1]
        proxies = _start_proxies(session, stack, address, upstream_protocol, engines)
        uids = []
        if any(export.by_uid for export in targets):
            uids = lookups.by_uid(session.keys, proxies[GRPCIO].program.port)
            upstream.keys |= {key.text: key for key in uids}
        # Every key once, so that no pod is new to either.
        for greeting, keys in ((Export(500, 1), session.keys), (Export(500, 1, by_uid=True), uids)):
            for proxy in proxies.values() if keys else ():
                upstream.check(greeting, once(proxy.ports["grpc"], greeting.work(keys)))
        stack.enter_context(session.churning())

        def trial(proxy: _Proxy, export: Export, work: Work) -> Load:
            port = proxy.ports[export.protocol]
            return upstream.check(export, costed(proxy.program, port, work, session.seconds))

        for export, target in targets.items():
            work = export.work(uids if export.by_uid else session.keys)
            trials = {name: partial(trial, each, export, work) for name, each in proxies.items()}
            loads = {name: middle(runs) for name, runs in session.take_turns(trials).items()}
            name = f"OTLP {export}" + " to gRPC" * (export.protocol != upstream_protocol)
            note = f"{busy(*loads.values())}; {upstream.note()}"
            versus = None
            if peer := loads.get(peers.COLLECTOR):
                versus = Other(peers.COLLECTOR, peer.rate, is_peer=True)
                note = f"theirs {peer.microseconds:.0f}; {note}"
            rows = {GRPCIO: (name, target)}
            if fast_targets:
                rows[NGHTTP2] = f"{name}, {NGHTTP2}", fast_targets.get(export)
            for engine, (label, bound) in rows.items():
                load = loads[engine]
                cost = f"{load.microseconds:.0f} µs of CPU each; {note}"
                yield Figure(label, load.rate, "requests/s", versus, versus and bound, note=cost)


def _start_proxies(
    session: Session, stack: ExitStack, upstream: str, protocol: str, engines: Sequence[str]
) -> dict[str, _Proxy]:
    proxies = {
        engine: _start_resolver(session, stack, upstream, protocol, f"--engine={engine}")
        for engine in engines
    }
    if binary := session.options.collector:
        collector = peers.Collector(binary, session.cluster.kubeconfig, upstream, protocol)
        proxies[peers.COLLECTOR] = _Proxy(stack.enter_context(collector), collector.otlp_ports)
    return proxies


def _start_resolver(
    session: Session, stack: ExitStack, upstream: str, protocol: str, *options: str
) -> _Proxy:
    ports = {name: free_port() for name in _PROTOCOLS}
    server = session.resolver(
        *options,
        f"--otlp-listen=127.0.0.1:{ports['grpc']}",
        f"--otlp-http-listen=127.0.0.1:{ports['http']}",
        f"--otlp-upstream=http://{upstream}",
        f"--otlp-upstream-protocol={protocol}",
        # The Collector does not hold a request for a pod that it has yet to hear of.
        "--otlp-wait=0",
    )
    return _Proxy(stack.enter_context(server), ports)
