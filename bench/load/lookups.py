"""Lookups spread over the whole cluster, and the answers that `bench.layout` says they get."""

import ipaddress
import random
import time
from collections.abc import Sequence
from contextlib import closing
from functools import cache, partial
from typing import NamedTuple

from bench import layout
from bench.figures import Failure, expect
from bench.load.generator import Work, exchange
from bench.load.http2 import Calls, Stream
from resolver.v1 import resolver_pb2 as pb
from testbed.frames import message

SERVICE = "/resolver.v1.Resolver/"
BATCH_KEYS = 500

_PODS_PER_MISS = 20
_FIRST_MISS = ipaddress.ip_address("10.200.0.1")


class Key(NamedTuple):
    """A key to look up, with the answer that it must get."""

    text: str
    namespace: str = ""
    pod: str = ""
    """Empty for a miss."""
    workload: str = ""
    kind: str = ""
    outcome: int = pb.OUTCOME_UNKNOWN

    @classmethod
    def of(cls, pod: layout.Pod) -> "Key":
        workload = pod.deployment.name
        return cls(pod.ip, pod.namespace, pod.name, workload, "Deployment", pb.OUTCOME_POD)


@cache
def spread(pod_count: int) -> list[Key]:
    """Returns every pod's address and some that nothing holds, in a fixed random order."""
    keys = [Key.of(layout.Pod(index)) for index in range(pod_count)]
    keys += [Key(str(_FIRST_MISS + index)) for index in range(pod_count // _PODS_PER_MISS)]
    random.Random(0).shuffle(keys)
    return keys


def by_uid(keys: Sequence[Key], port: int) -> list[Key]:
    """Returns the same pods and misses under UIDs. It asks a resolver for each UID."""
    with closing(Asker(port)) as asker:
        uids = [asker.resolve(key.text).pod.uid or layout.uid(key.text) for key in keys]
    return [key._replace(text=uid) for key, uid in zip(keys, uids, strict=True)]


def groups(keys: Sequence[Key], size: int) -> list[list[Key]]:
    """Returns equal groups that cover the keys. The last is filled from the start."""
    return [
        [keys[(start + offset) % len(keys)] for offset in range(size)]
        for start in range(0, len(keys), size)
    ]


def check_answer(key: Key, answer: pb.Answer) -> None:
    workload = answer.workload
    names = workload.namespace, answer.pod.name, workload.name, workload.kind
    expect("the answer", Key(key.text, *names, answer.outcome), key)
    expect(f"`incomplete` for {key.text}", answer.incomplete, False)


def resolve(keys: Sequence[Key]) -> Work:
    return Work(
        partial(Calls, path=f"{SERVICE}Resolve"),
        [message(pb.ResolveRequest(key=key.text).SerializeToString()) for key in keys],
        lambda index, reply: check_answer(
            keys[index], pb.ResolveResponse.FromString(reply[5:]).answer
        ),
    )


def stream(keys: Sequence[Key]) -> Work:
    return Work(
        partial(Stream, path=f"{SERVICE}StreamResolve"),
        [message(pb.StreamResolveRequest(key=key.text).SerializeToString()) for key in keys],
        lambda index, reply: check_answer(
            keys[index], pb.StreamResolveResponse.FromString(reply).answer
        ),
        depth=128,
    )


def batch(keys: Sequence[Key], *, brief: bool = False, since: float = 0) -> Work:
    """With `since`, each key is asked for at a time of its own in the second after that."""
    batches = groups(keys, BATCH_KEYS)

    def check(index: int, reply: bytes) -> None:
        answers = pb.BatchResolveResponse.FromString(reply[5:]).answers
        for key, answer in zip(batches[index], answers, strict=True):
            check_answer(key, answer)
            expect("a chain in the answer", bool(answer.chain), bool(key.pod) and not brief)

    requests = [
        pb.BatchResolveRequest(keys=[k.text for k in each], brief=brief) for each in batches
    ]
    for request in requests if since else ():
        for position in range(BATCH_KEYS):
            request.key_times.add().FromMilliseconds(int(since * 1000) + position + 1)
    return Work(
        partial(Calls, path=f"{SERVICE}BatchResolve"),
        [message(request.SerializeToString()) for request in requests],
        check,
        units=BATCH_KEYS,
        depth=2,
        sample_interval=0.05,
    )


class Asker(Calls):
    """Asks for one key at a time."""

    def __init__(self, port: int) -> None:
        super().__init__(port, f"{SERVICE}Resolve")

    def resolve(self, key: str) -> pb.Answer:
        reply = exchange(self, message(pb.ResolveRequest(key=key).SerializeToString()))
        return pb.ResolveResponse.FromString(reply[5:]).answer

    def await_pod(self, key: Key, *, ended: bool = False) -> None:
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            answer = self.resolve(key.text)
            if answer.pod.name and not answer.incomplete and answer.ended == ended:
                return check_answer(key, answer)
            # Asking without a pause would take time from the events that we wait for.
            time.sleep(0.0005)
        raise Failure(f"a change to {key.pod} never showed; the answer is still: {answer}")
