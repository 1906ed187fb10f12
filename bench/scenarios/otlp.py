"""OTLP exports a second through us and through the Collector, into the same sink."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

from bench import peers, sink
from bench.figures import Figure, Other, expect
from bench.load.generator import Load, Work, once, saturate
from bench.load.traces import Export
from bench.programs import OURS, Program
from bench.session import Session, busy, middle
from bench.workers import Worker
from testbed.waiting import free_port

_PROTOCOLS = ("grpc", "http")


def over_grpc(session: Session) -> Iterator[Figure]:
    targets = {Export(1, 512): 2.2, Export(100, 10): 2.2, Export(1, 10): 0.65}
    yield from _compare(session, "grpc", targets | {Export(100, 10, gzip=True): None})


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


class _Upstream:
    def __init__(self, session: Session, stack: ExitStack) -> None:
        self._keys = {key.text: key for key in session.keys}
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
                export.check_forwarded(body, self._keys)
            self._busiest = max(self._busiest, received.cpu / load.seconds)
        return load

    def note(self) -> str:
        """About the loads since the last note."""
        busiest, self._busiest = self._busiest, 0.0
        return f"sink at {busiest:.0%}" if self._worker else "--otlp-sink cannot check the names"


def _compare(
    session: Session, upstream_protocol: str, targets: dict[Export, float | None]
) -> Iterator[Figure]:
    with ExitStack() as stack:
        upstream = _Upstream(session, stack)
        address = f"127.0.0.1:{upstream.ports[upstream_protocol]}"
        proxies = _start_proxies(session, stack, address, upstream_protocol)
        # Every key once, so that no pod is new to either.
        greeting = Export(500, 1)
        for ports in proxies.values():
            upstream.check(greeting, once(ports["grpc"], greeting.work(session.keys)))
        stack.enter_context(session.churning())

        def trial(port: int, export: Export, work: Work) -> Load:
            return upstream.check(export, saturate(port, work, session.seconds))

        for export, target in targets.items():
            work = export.work(session.keys)
            trials = {
                name: partial(trial, ports[export.protocol], export, work)
                for name, ports in proxies.items()
            }
            loads = {name: middle(runs) for name, runs in session.take_turns(trials).items()}
            name = f"OTLP {export}" + " to gRPC" * (export.protocol != upstream_protocol)
            note = f"{busy(*loads.values())}; {upstream.note()}"
            figure = partial(Figure, name, loads[OURS].rate, "requests/s", note=note)
            if peer := loads.get(peers.COLLECTOR):
                yield figure(Other(peers.COLLECTOR, peer.rate, is_peer=True), at_least=target)
            else:
                yield figure()


def _start_proxies(
    session: Session, stack: ExitStack, upstream: str, protocol: str
) -> dict[str, dict[str, int]]:
    """Each one's ports, by protocol."""
    ports = {name: free_port() for name in _PROTOCOLS}
    options = {
        "--otlp-listen": f"127.0.0.1:{ports['grpc']}",
        "--otlp-http-listen": f"127.0.0.1:{ports['http']}",
        "--otlp-upstream": f"http://{upstream}",
        "--otlp-upstream-protocol": protocol,
        # The Collector does not hold a request for a pod that it has yet to hear of.
        "--otlp-wait": "0",
    }
    stack.enter_context(session.resolver(*[f"{name}={value}" for name, value in options.items()]))
    proxies = {OURS: ports}
    if binary := session.options.collector:
        collector = peers.Collector(binary, session.cluster.kubeconfig, upstream, protocol)
        proxies[peers.COLLECTOR] = stack.enter_context(collector).otlp_ports
    return proxies
