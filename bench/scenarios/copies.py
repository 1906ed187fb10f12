"""Getting a copy of the cluster through `Watch`, and answering from it."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from multiprocessing.connection import Connection
from statistics import median

from bench import peers
from bench.figures import Figure, Other, expect
from bench.load import lookups
from bench.load.lookups import Key
from bench.load.watching import await_snapshots
from bench.programs import OURS
from bench.protobuf import dig
from bench.session import Session
from bench.workers import Worker
from resolver.v1 import resolver_pb2 as pb


def watch(session: Session) -> Iterator[Figure]:
    with ExitStack() as stack:
        trials = {OURS: partial(_ours, stack.enter_context(session.resolver()).port, session.keys)}
        if session.options.beyla:
            beyla = peers.Beyla(session.options.beyla, session.cluster.kubeconfig)
            trials[peers.BEYLA] = partial(_beylas, stack.enter_context(beyla), session.keys)
        stack.enter_context(session.churning())
        seconds = session.take_turns(trials)
    versus = None
    if peers.BEYLA in seconds:
        versus = Other(peers.BEYLA, median(seconds[peers.BEYLA]), is_peer=True)
    # The first subscriber pays for encoding what later ones are sent.
    for which, taken in (("first", seconds[OURS][:1]), ("a later", seconds[OURS][1:])):
        if taken:
            name = f"Watch snapshot, {which} subscriber"
            yield Figure(name, median(taken), "s", versus, at_most=0.5 if versus else None)


def replica(session: Session) -> Iterator[Figure]:
    with (
        session.resolver() as server,
        session.churning(),
        Worker(_replica, server.address, session.pods, session.seconds * session.runs) as worker,
    ):
        filling, rates = worker.receive()
    note = f"{rates[0]:,.0f} on the first pass"
    yield Figure("Local replica", median(rates), "lookups/s", at_least=2_000_000, note=note)
    yield Figure("Filling the local replica", filling, "s")


def _ours(port: int, keys: list[Key]) -> float:
    messages, began = [], time.perf_counter()
    await_snapshots(port, [pb.WatchRequest()], messages.append)
    seconds = time.perf_counter() - began
    responses = [pb.WatchResponse.FromString(message) for message in messages]
    answers = {key: e.answer for each in responses for e in each.entries for key in e.keys}
    for key in keys:
        lookups.check_answer(key, answers.get(key.text, responses[-1].miss))
    return seconds


def _beylas(beyla: peers.Beyla, keys: list[Key]) -> float:
    began = time.perf_counter()
    events = list(beyla.snapshot())
    seconds = time.perf_counter() - began
    names = {dig(event, 2, 1).decode() for event in events}
    expect("pods missing from Beyla's snapshot", len({k.pod for k in keys if k.pod} - names), 0)
    return seconds


def _replica(pipe: Connection, address: str, pod_count: int, seconds: float) -> None:
    from resolver.client import Replica

    keys, rates = lookups.spread(pod_count), []
    began = time.perf_counter()
    with Replica(address) as local:
        local.wait_ready(120)
        filling = time.perf_counter() - began
        while not rates or time.perf_counter() < began + filling + seconds:
            # New strings, as from a wire: old ones would have their hashes cached.
            texts = " ".join([key.text for key in keys]).split()
            start = time.perf_counter()
            answers = [local.resolve(text) for text in texts]
            rates.append(len(texts) / (time.perf_counter() - start))
            for index in range(len(rates) % 100, len(keys), 100):
                lookups.check_answer(keys[index], answers[index])
    pipe.send((filling, rates))
