"""Lookups spread over the whole cluster, and the answers that `bench.layout` says they get."""

import ipaddress
import random
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

from bench import layout
from bench.figures import expect
from bench.load.frames import message
from bench.load.generator import Work
from bench.load.http2 import Calls, Stream
from resolver.v1 import resolver_pb2 as pb

SERVICE = "/resolver.v1.Resolver/"
BATCH_KEYS = 500

_PODS_PER_MISS = 20
_FIRST_MISS = ipaddress.ip_address("10.200.0.1")


class Key(NamedTuple):
    text: str
    namespace: str = ""
    pod: str = ""
    """Empty for a miss."""
    workload: str = ""
    kind: str = ""

    @classmethod
    def of(cls, pod: layout.Pod) -> "Key":
        return cls(pod.ip, pod.namespace, pod.name, pod.deployment.name, "Deployment")


@cache
def spread(pod_count: int) -> list[Key]:
    """Every pod's address and some that nothing holds, in a fixed random order."""
    keys = [Key.of(layout.Pod(index)) for index in range(pod_count)]
    keys += [Key(str(_FIRST_MISS + index)) for index in range(pod_count // _PODS_PER_MISS)]
    random.Random(0).shuffle(keys)
    return keys


def groups(keys: Sequence[Key], size: int) -> list[list[Key]]:
    """Equal groups that cover the keys. The last is filled from the start."""
    return [
        [keys[(start + offset) % len(keys)] for offset in range(size)]
        for start in range(0, len(keys), size)
    ]


def check_answer(key: Key, answer: pb.Answer) -> None:
    workload = answer.workload
    found = Key(key.text, workload.namespace, answer.pod.name, workload.name, workload.kind)
    expect(f"the answer for {key.text}", found, key)
    outcome = pb.OUTCOME_POD if key.pod else pb.OUTCOME_UNKNOWN
    expect(f"the outcome for {key.text}", answer.outcome, outcome)
    expect(f"`incomplete` for {key.text}", answer.incomplete, False)


def resolve(keys: Sequence[Key], check: Callable = check_answer) -> Work:
    return Work(
        partial(Calls, path=f"{SERVICE}Resolve"),
        [message(pb.ResolveRequest(key=key.text).SerializeToString()) for key in keys],
        lambda index, reply: check(keys[index], pb.ResolveResponse.FromString(reply[5:]).answer),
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


def batch(keys: Sequence[Key], *, brief: bool = False) -> Work:
    batches = groups(keys, BATCH_KEYS)

    def check(index: int, reply: bytes) -> None:
        answers = pb.BatchResolveResponse.FromString(reply[5:]).answers
        for key, answer in zip(batches[index], answers, strict=True):
            check_answer(key, answer)
            expect("a chain in the answer", bool(answer.chain), bool(key.pod) and not brief)

    requests = [
        pb.BatchResolveRequest(keys=[k.text for k in each], brief=brief) for each in batches
    ]
    return Work(
        partial(Calls, path=f"{SERVICE}BatchResolve"),
        [message(request.SerializeToString()) for request in requests],
        check,
        units=BATCH_KEYS,
        depth=2,
        sample_interval=0.05,
    )
