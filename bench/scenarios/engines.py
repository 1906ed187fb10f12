"""Single calls and streams on both engines and on Mixer's Go adapter, while pods churn."""

import ssl
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from bench import peers
from bench.figures import Figure, Other
from bench.load import lookups, mesh
from bench.load.generator import Load, Work, once
from bench.programs import GRPCIO, NGHTTP2, Program
from bench.session import Session, busy, costed, middle
from testbed.engines import ENGINES
from testbed.loopback_tls import LoopbackTls

_MIXER_CALL = "Mixer call"
# By connections and by calls at once on each: the least multiple of the Go adapter's rate.
_TARGETS = {(4, 32): 2.0, (64, 1): 1.2}
_CPU_TARGETS = {(4, 32): 0.5}
_STREAM_TARGET = 4.0

_Loads = dict[tuple[str, str], Load]
"""By the kind of call and the server."""


def engines(session: Session) -> Iterator[Figure]:
    keys = session.keys
    calls = {_MIXER_CALL: mesh.mixer, "ext_authz": mesh.ext_authz, "Resolve": lookups.resolve}
    calls = {name: make(keys) for name, make in calls.items()}
    streams = {"StreamResolve": lookups.stream(keys), "ext_proc": mesh.ext_proc(keys)}
    with ExitStack() as stack:
        servers = _start(session, stack, calls | streams)
        if binary := session.options.mixer:
            mixer = peers.Mixer(binary, session.cluster.kubeconfig)
            servers[peers.MIXER] = stack.enter_context(mixer)
        stack.enter_context(session.churning())
        for shape in _TARGETS:
            loads = _race(session, servers, {n: _shaped(w, shape) for n, w in calls.items()})
            yield from _beside_mixer(loads, shape)
        yield from _beside_grpcio(_race(session, servers, streams), "", _STREAM_TARGET)
    yield from _over_mutual_tls(session, calls)


def _over_mutual_tls(session: Session, calls: dict[str, Work]) -> Iterator[Figure]:
    tls = LoopbackTls(session.scratch)
    context = tls.client_context()
    context.load_cert_chain(tls.cert, tls.key)
    context.set_alpn_protocols(["h2"])
    works = {name: _secured(_shaped(work, (4, 32)), context) for name, work in calls.items()}
    options = ("--tls-cert", tls.cert, "--tls-key", tls.key, "--tls-client-ca", tls.ca)
    with ExitStack() as stack:
        servers = _start(session, stack, works, *options)
        stack.enter_context(session.churning())
        yield from _beside_grpcio(_race(session, servers, works), ", 4 x 32, mutual TLS", None)


def _start(
    session: Session, stack: ExitStack, works: dict[str, Work], *options: object
) -> dict[str, Program]:
    """Returns a server for each engine, which has been asked for every key."""
    servers = {}
    for engine in ENGINES:
        servers[engine] = stack.enter_context(session.resolver("--engine", engine, *options))
        for work in works.values():
            once(servers[engine].port, work)
    return servers


def _shaped(work: Work, shape: tuple[int, int]) -> Work:
    return replace(work, connections=shape[0], depth=shape[1])


def _secured(work: Work, context: ssl.SSLContext) -> Work:
    return replace(work, connect=lambda port: work.connect(port).secured(context))


def _race(session: Session, servers: dict[str, Program], works: dict[str, Work]) -> _Loads:
    trials = {
        (call, name): partial(costed, server, server.port, work, session.seconds / 2)
        for call, work in works.items()
        for name, server in servers.items()
        if name != peers.MIXER or call == _MIXER_CALL
    }
    return {entrant: middle(runs) for entrant, runs in session.take_turns(trials).items()}


def _beside_mixer(loads: _Loads, shape: tuple[int, int]) -> Iterator[Figure]:
    """The adapter has only Mixer's call, so every call is set beside that one."""
    peer = loads.pop((_MIXER_CALL, peers.MIXER), None)
    rate = peer and Other(peers.MIXER, peer.rate, is_peer=True)
    cost = peer and Other(peers.MIXER, peer.microseconds)
    for (call, engine), load in loads.items():
        name, is_judged = f"{call}, {shape[0]} x {shape[1]}, {engine}", peer and engine == NGHTTP2
        least, most = (_TARGETS[shape], _CPU_TARGETS.get(shape)) if is_judged else (None, None)
        yield Figure(name, load.rate, "calls/s", rate, at_least=least, note=busy(load))
        yield Figure(f"{name}: CPU for each", load.microseconds, "µs", cost, at_most=most)


def _beside_grpcio(loads: _Loads, suffix: str, target: float | None) -> Iterator[Figure]:
    for call in dict.fromkeys(call for call, _ in loads):
        fast, usual = loads[call, NGHTTP2], loads[call, GRPCIO]
        note = f"{fast.microseconds:.1f} and {usual.microseconds:.1f} µs of CPU each; {busy(fast)}"
        name, versus = f"{call}{suffix}, {NGHTTP2}", Other(GRPCIO, usual.rate)
        yield Figure(name, fast.rate, "calls/s", versus, at_least=target, note=note)
