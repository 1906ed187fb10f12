"""resolver.v1's lookups: Resolve, BatchResolve and StreamResolve."""

from collections.abc import Iterable, Sequence
from itertools import chain
from math import inf
from typing import Any, cast

from google.protobuf.timestamp_pb2 import Timestamp

from resolver.core.keys import MAX_BATCH_KEYS, MAX_KEY_LENGTH
from resolver.protocols.backend import Backend
from resolver.protocols.handlers import Exchange, Method, RefusalError, Reply, Unary
from resolver.protocols.native.answers import AnswerEncoder, Encoded
from resolver.protocols.past_answers import PastAnswers
from resolver.protocols.requests import SERVICE_PATH, parse_request, require_fit
from resolver.protocols.stats import INCOMPLETE
from resolver.runtime.caches import AnswerCache
from resolver.runtime.waiting import MAX_WAIT, Lookup
from resolver.v1 import resolver_pb2 as pb
from resolver.wire.status import Code

# A held call keeps its request in memory.
_MAX_HELD_BYTES_PER_KEY = 2048

Request = pb.ResolveRequest | pb.BatchResolveRequest
Times = Sequence[float | None]


def seconds_of(time: Timestamp) -> float | None:
    """The epoch stands for no time."""
    return time.seconds + time.nanos / 1e9 or None


class Native:
    """Answers from encoded answers that it keeps. However much a batch needs that is not kept,
    it never holds the event loop for long.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._resolver = resolver = backend.resolver
        self._tallies = backend.stats.lookups("native")
        # Both lists are indexed by a request's `brief`.
        self._encoders = [AnswerEncoder(resolver.rules, brief=each) for each in (False, True)]
        self._caches = [AnswerCache(resolver, encoder.encode) for encoder in self._encoders]
        self._past = None
        if backend.history:
            self._past = [PastAnswers(backend, backend.history, e.encode) for e in self._encoders]

    def methods(self) -> list[Method]:
        return [
            Unary(f"{SERVICE_PATH}Resolve", self.resolve),
            Unary(f"{SERVICE_PATH}BatchResolve", self.resolve_batch),
            # The stream's messages have the same fields as the unary ones.
            Exchange(f"{SERVICE_PATH}StreamResolve", lambda: self.resolve),
        ]

    def resolve(self, raw: bytes) -> Reply:
        request = parse_request(pb.ResolveRequest, raw)
        if request.HasField("at") or _has_options(request):
            return self._with_options(request, [request.key], [seconds_of(request.at)], len(raw))
        tally, head, tail = self._caches[request.brief][request.key]
        self._tallies[tally] += 1
        return head + tail

    def resolve_batch(self, raw: bytes) -> Reply:
        request = parse_request(pb.BatchResolveRequest, raw)
        count, key_times = len(request.keys), request.key_times
        if count > MAX_BATCH_KEYS:
            problem = f"the batch has {count} keys, over the limit of {MAX_BATCH_KEYS}"
            raise RefusalError(Code.INVALID_ARGUMENT, problem)
        if key_times and len(key_times) != count:
            problem = f"key_times has {len(key_times)} entries for {count} keys"
            raise RefusalError(Code.INVALID_ARGUMENT, problem)
        self._resolver.require_ready(request.cluster)
        keys, at = request.keys[:], seconds_of(request.at)
        times = [t.seconds + t.nanos / 1e9 or at for t in key_times[:]] or [at] * count
        if _has_options(request):
            return self._with_options(request, keys, times, len(raw))
        cache, now = self._caches[request.brief], self._backend.clock.now()
        if self._past and (at or key_times):
            past, (since, until) = self._past[request.brief], self._past[0].remembered(now)
            answers = [
                (cache.get_at(key, t, now) if since <= t < until else past.get(key, t))
                if t
                else cache.get(key)
                for key, t in zip(keys, times, strict=True)
            ]
        elif at or key_times:
            answers = [
                cache.get_at(key, time, now) if time else cache.get(key)
                for key, time in zip(keys, times, strict=True)
            ]
        else:
            answers = list(map(cache.get, keys))
        if all(answers):
            return self._join(cast("list[Encoded]", answers))
        return self._fill(request, keys, times, answers)

    def _with_options(self, request: Request, keys: list[str], times: Times, size: int) -> Reply:
        wait = request.wait.seconds + request.wait.nanos / 1e9
        if wait < 0:
            raise RefusalError(Code.INVALID_ARGUMENT, "wait is negative")
        if max(len(request.owner_kind), len(request.cluster)) > MAX_KEY_LENGTH:
            problem = f"owner_kind and cluster have at most {MAX_KEY_LENGTH} characters"
            raise RefusalError(Code.INVALID_ARGUMENT, problem)
        if wait and size <= _MAX_HELD_BYTES_PER_KEY * len(keys):
            return self._after_wait(request, keys, times, wait)
        if len(keys) == 1 and not self._needs_history(request, times[0]):
            return self._join([self._answer(request, keys[0], times[0])])
        return self._fill(request, keys, times, [None] * len(keys))

    async def _after_wait(
        self, request: Request, keys: list[str], times: Times, wait: float
    ) -> bytes:
        lookups = [Lookup(key, at, request.cluster) for key, at in zip(keys, times, strict=True)]
        if self._past:
            # No event will tell us more about a time that only the history database has.
            recent = self._backend.clock.now() - MAX_WAIT
            lookups = [e for e in lookups if (e.at or inf) > recent]
        await self._backend.waiters.settle(lookups, wait)
        return await self._fill(request, keys, times, [None] * len(keys))

    async def _fill(
        self, request: Request, keys: list[str], times: Times, answers: list[Encoded | None]
    ) -> bytes:
        """Looks up the keys that have no answer yet, and makes the reply."""
        pacer, cache = self._backend.pacer, self._caches[request.brief]
        simple = not (request.cluster or request.owner_kind)
        if self._past:
            owner_kind = request.owner_kind.strip()
            await self._past[request.brief].fill(answers, keys, times, request.cluster, owner_kind)
        for index, answer in enumerate(answers):
            if answer is None:
                if pacer.is_due():
                    await pacer.next_round()
                key, at = keys[index], times[index]
                answers[index] = cache[key] if simple and not at else self._answer(request, key, at)
        return self._join(cast("list[Encoded]", answers))

    def _needs_history(self, request: Request, at: float | None) -> bool:
        history, now = self._backend.history, self._backend.clock.now
        return bool(history and at and history.is_needed(at, now(), request.cluster))

    def _answer(self, request: Request, key: str, at: float | None) -> Encoded:
        clock, owner_kind = self._backend.clock, request.owner_kind.strip()
        if not (request.cluster or owner_kind):
            cache = self._caches[request.brief]
            return cache.at(key, at, clock.now()) if at else cache[key]
        answer = self._resolver.resolve(key, clock.when(at), request.cluster)
        return self._encoders[request.brief].encode(self._resolver.with_owner(answer, owner_kind))

    def _join(self, answers: Iterable[Encoded]) -> bytes:
        pieces: list[Any] = list(chain.from_iterable(answers))
        tallies = bytes(pieces[::3])
        del pieces[::3]
        require_fit(sum(map(len, pieces)), "send fewer keys, or ask for brief answers")
        for tally in range(1, INCOMPLETE + 1):
            self._tallies[tally] += tallies.count(tally)
        return b"".join(pieces)


def _has_options(request: Request) -> bool:
    return bool(request.HasField("wait") or request.cluster or request.owner_kind)
