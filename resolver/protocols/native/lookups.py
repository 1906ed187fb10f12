"""resolver.v1's lookups: Resolve, BatchResolve and StreamResolve."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain
from typing import Any, TypeVar

from google.protobuf.message import DecodeError, Message
from google.protobuf.timestamp_pb2 import Timestamp

from resolver.core.keys import MAX_KEY_LENGTH
from resolver.core.resolver import Resolver
from resolver.protocols.backend import Backend
from resolver.protocols.handlers import (
    MAX_MESSAGE_BYTES,
    Exchange,
    Method,
    RefusalError,
    Reply,
    Unary,
)
from resolver.protocols.native.answers import Encoded, encode
from resolver.protocols.stats import INCOMPLETE
from resolver.runtime.key_cache import Memo
from resolver.v1 import resolver_pb2 as pb
from resolver.wire.status import Code, Reason

M = TypeVar("M", bound=Message)

SERVICE_PATH = "/resolver.v1.Resolver/"
MAX_BATCH_KEYS = 2000
# A held call keeps its request in memory.
_MAX_HELD_BYTES_PER_KEY = 2048

Request = pb.ResolveRequest | pb.BatchResolveRequest
Lookups = Sequence[tuple[str, float | None]]


def parse_request(message_type: type[M], raw: bytes) -> M:
    try:
        return message_type.FromString(raw)
    except DecodeError:
        name = message_type.DESCRIPTOR.name
        raise RefusalError(Code.INVALID_ARGUMENT, f"the request is not a valid {name}") from None


def seconds_of(time: Timestamp) -> float | None:
    """The epoch stands for no time."""
    return time.seconds + time.nanos / 1e9 or None


def require_fit(size: int, advice: str) -> None:
    if size > MAX_MESSAGE_BYTES:
        problem = f"the reply would be {size} bytes, over gRPC's limit of {MAX_MESSAGE_BYTES}"
        raise RefusalError(Code.RESOURCE_EXHAUSTED, f"{problem}; {advice}", Reason.REPLY_TOO_LARGE)


def require_cluster(resolver: Resolver, cluster: str) -> None:
    """For a stream, which has no single answer to mark as invalid."""
    resolver.require_ready(cluster)
    if cluster and cluster not in resolver.stores:
        raise RefusalError(Code.INVALID_ARGUMENT, "no cluster has that name")


class Native:
    def __init__(self, backend: Backend) -> None:
        self._resolver = resolver = backend.resolver
        self._waiters = backend.waiters
        self._tallies = backend.stats.lookups("native")
        self.memos: tuple[Memo[Encoded], Memo[Encoded]] = (
            Memo(resolver, partial(encode, brief=False)),
            Memo(resolver, partial(encode, brief=True)),
        )
        """Indexed by `brief`."""

    def methods(self) -> list[Method]:
        return [
            Unary(f"{SERVICE_PATH}Resolve", self.resolve),
            Unary(f"{SERVICE_PATH}BatchResolve", self.resolve_batch),
            # The stream's messages have the same fields as the unary ones.
            Exchange(f"{SERVICE_PATH}StreamResolve", lambda: self.resolve),
        ]

    def resolve(self, raw: bytes) -> Reply:
        request = parse_request(pb.ResolveRequest, raw)
        if _has_options(request):
            return self._with_options(request, [(request.key, seconds_of(request.at))], len(raw))
        tally, head, tail = self.memos[request.brief][request.key]
        self._tallies[tally] += 1
        return head + tail

    def resolve_batch(self, raw: bytes) -> Reply:
        request = parse_request(pb.BatchResolveRequest, raw)
        keys, times = request.keys, request.key_times
        if len(keys) > MAX_BATCH_KEYS:
            problem = f"the batch has {len(keys)} keys, over the limit of {MAX_BATCH_KEYS}"
            raise RefusalError(Code.INVALID_ARGUMENT, problem)
        if times and len(times) != len(keys):
            problem = f"key_times has {len(times)} entries for {len(keys)} keys"
            raise RefusalError(Code.INVALID_ARGUMENT, problem)
        self._resolver.require_ready(request.cluster)
        if not (times or _has_options(request)):
            return self._join(map(self.memos[request.brief].__getitem__, keys[:]))
        at = seconds_of(request.at)
        key_times = [seconds_of(each) or at for each in times] or [at] * len(keys)
        return self._with_options(request, list(zip(keys, key_times, strict=True)), len(raw))

    def _with_options(self, request: Request, lookups: Lookups, size: int) -> Reply:
        wait = request.wait.seconds + request.wait.nanos / 1e9
        if wait < 0:
            raise RefusalError(Code.INVALID_ARGUMENT, "wait is negative")
        if max(len(request.owner_kind), len(request.cluster)) > MAX_KEY_LENGTH:
            problem = f"owner_kind and cluster have at most {MAX_KEY_LENGTH} characters"
            raise RefusalError(Code.INVALID_ARGUMENT, problem)
        if wait and size <= _MAX_HELD_BYTES_PER_KEY * len(lookups):
            return self._after_wait(request, lookups, wait)
        return self._answer(request, lookups)

    async def _after_wait(self, request: Request, lookups: Lookups, wait: float) -> bytes:
        await self._waiters.settle(lookups, wait, request.cluster)
        return self._answer(request, lookups)

    def _answer(self, request: Request, lookups: Lookups) -> bytes:
        resolve, memo = self._resolver.resolve, self.memos[request.brief]
        cluster, brief, owner_kind = request.cluster, request.brief, request.owner_kind.strip()
        return self._join(
            encode(resolve(key, at, cluster), brief, owner_kind)
            if at or cluster or owner_kind
            else memo[key]
            for key, at in lookups
        )

    def _join(self, answers: Iterable[Encoded]) -> bytes:
        pieces: list[Any] = list(chain.from_iterable(answers))
        tallies = bytes(pieces[::3])
        del pieces[::3]
        require_fit(sum(map(len, pieces)), "send fewer keys, or ask for brief answers")
        for tally in range(1, INCOMPLETE + 1):
            self._tallies[tally] += tallies.count(tally)
        return b"".join(pieces)


def _has_options(request: Request) -> bool:
    return bool(
        request.HasField("at") or request.HasField("wait") or request.cluster or request.owner_kind
    )
