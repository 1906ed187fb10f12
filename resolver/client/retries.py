"""Decides what to send, where, and when to try again. It does no I/O, so both clients share it."""

from collections.abc import Callable, Generator, Iterable
from time import monotonic
from typing import Any, NamedTuple, TypeVar

import grpc

from resolver.batches import Batches, Options, Time, shortened
from resolver.client.cache import Cache
from resolver.client.errors import ResolverError, could_not_connect
from resolver.client.pool import Pool
from resolver.core.backoff import Backoff
from resolver.v1 import resolver_pb2 as pb
from resolver.wire.status import REASON_KEY, Reason

T = TypeVar("T")

# A target that has never taken a connection is more likely misspelled than restarting, so it is
# tried for only this many seconds.
_FIRST_CONTACT = 0.5
_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 0.25
_RETRYABLE = (
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    # What a stopping server does to calls that it has accepted and not yet begun.
    grpc.StatusCode.CANCELLED,
)


class Attempt(NamedTuple):
    """One call for a client to make."""

    method: Callable[..., Any]
    request: object
    timeout: float


Steps = Generator[Attempt | float, Any, T]
"""Yields a call to make, and is sent its reply or `RpcError`; or yields seconds to sleep."""


class _TooLargeError(ResolverError):
    """The reply would not fit in a message, on any replica."""


class Scheduler:
    """Turns a request for any number of keys into calls and pauses, within the timeout."""

    def __init__(self, pool: Pool, timeout: float, cache_ttl: float) -> None:
        if not timeout > 0:
            raise ValueError("timeout must be above zero")
        self._pool = pool
        self._timeout = timeout
        self._cache = Cache(cache_ttl) if cache_ttl > 0 else None

    def resolve(
        self, keys: Iterable[str], times: Iterable[Time] | None, options: Options
    ) -> Steps[list[pb.Answer]]:
        if not options.wait >= 0:
            raise ValueError("wait must be zero or more")
        cache = self._cache
        if cache is None or options.at is not None or times is not None:
            return (yield from self._fetch(Batches(keys, times, options), options.wait))
        asked, variant = shortened(keys), (options.cluster, options.owner_kind, options.brief)
        known = cache.get(asked, variant)
        missing = [key for key in dict.fromkeys(asked) if key not in known]
        answers = yield from self._fetch(Batches(missing, None, options), options.wait)
        fetched = dict(zip(missing, answers, strict=True))
        cache.put(fetched, variant)
        known |= fetched
        return [known[key] for key in asked]

    def _fetch(self, batches: Batches, wait: float) -> Steps[list[pb.Answer]]:
        wait_until = monotonic() + wait
        for request in batches:
            try:
                batches.accept((yield from self._call(request, wait_until)))
            except _TooLargeError:
                if not batches.shrink():
                    raise
        return batches.answers

    def _call(
        self, request: pb.BatchResolveRequest, wait_until: float
    ) -> Steps[pb.BatchResolveResponse]:
        pool, start = self._pool, monotonic()
        deadline = max(start, wait_until) + self._timeout
        backoff = Backoff(_FIRST_PAUSE, _LONGEST_PAUSE)
        targets, tries, timeouts = len(pool.targets), 0, 0
        may_exist = pool.reached
        while True:
            link, now = pool.pick(), monotonic()
            wait = max(wait_until - now, 0)
            request.ClearField("wait")
            if wait:
                request.wait.FromMicroseconds(int(wait * 1e6))
            timeout = deadline - now
            # A silent replica must leave time to ask the others, of which one name can have many.
            # Once every target has been too slow for its share, the next try gets all that is left.
            if pool.may_have_replicas and timeouts < targets:
                timeout = min(timeout, wait + self._timeout / max(targets, 3))
            reply = yield Attempt(link.stub.BatchResolve, request, timeout)
            if isinstance(reply, pb.BatchResolveResponse):
                pool.reached = True
                return reply
            if _has_reason(reply, Reason.REPLY_TOO_LARGE):
                raise _TooLargeError.of(link.target, reply)
            error = ResolverError.of(link.target, reply, pool.tls)
            if error.code not in _RETRYABLE:
                raise error
            if not _has_reason(reply, Reason.HISTORY_UNAVAILABLE):
                link.avoid()
            tries += 1
            if error.code == grpc.StatusCode.DEADLINE_EXCEEDED:
                timeouts += 1
            may_exist = may_exist or not could_not_connect(reply)
            if tries < targets and monotonic() < deadline:
                continue
            pause = backoff.next_delay()
            give_up_at = deadline if may_exist else min(deadline, start + _FIRST_CONTACT)
            if monotonic() + pause >= give_up_at:
                raise error
            yield pause


def _has_reason(error: grpc.RpcError, reason: Reason) -> bool:
    trailers: Iterable[Any] = error.trailing_metadata() or ()
    return any(key == REASON_KEY and value == reason for key, value in trailers)
