"""The blocking and the asyncio client. Each only carries out the steps of a `Scheduler`."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self, Unpack, cast

import grpc

from resolver.batches import Options, ResolveOptions, Time
from resolver.client.pool import Pool, blocking_pool
from resolver.client.retries import Attempt, Scheduler
from resolver.client.tls import Tls
from resolver.v1 import resolver_pb2 as pb

if TYPE_CHECKING:
    from resolver.v1.resolver_pb2_grpc import ResolverAsyncStub, ResolverStub

DEFAULT_TIMEOUT = 10.0


class Client:
    """Safe to share between threads. `timeout` covers one request with its retries."""

    def __init__(
        self,
        targets: str | Sequence[str],
        *,
        tls: Tls | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        cache_ttl: float = 0,
    ) -> None:
        self._pool = blocking_pool(targets, tls)
        self._scheduler = Scheduler(self._pool, timeout, cache_ttl)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._pool.close()

    @property
    def stub(self) -> "ResolverStub":
        """For other RPCs. It has no deadline and no retries, and raises `grpc.RpcError`."""
        return cast("ResolverStub", self._pool.pick().stub)

    def resolve(self, key: str, **options: Unpack[ResolveOptions]) -> pb.Answer:
        return self.resolve_many([key], **options)[0]

    def resolve_many(
        self,
        keys: Iterable[str],
        *,
        times: Iterable[Time] | None = None,
        **options: Unpack[ResolveOptions],
    ) -> list[pb.Answer]:
        """One answer for each key, in order, however many keys there are.

        `times` gives each key a time of its own. A key whose time is None is looked up for `at`.
        """
        steps, result = self._scheduler.resolve(keys, times, Options(**options)), None
        while True:
            try:
                step = steps.send(result)
            except StopIteration as done:
                return cast("list[pb.Answer]", done.value)
            result = self._perform(step)

    @staticmethod
    def _perform(step: Attempt | float) -> Any:
        if not isinstance(step, Attempt):
            return time.sleep(step)
        try:
            return step.method(step.request, timeout=step.timeout)
        except grpc.RpcError as error:
            return error


class AsyncClient:
    """`Client` for asyncio. It belongs to the event loop that first uses it."""

    def __init__(
        self,
        targets: str | Sequence[str],
        *,
        tls: Tls | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        cache_ttl: float = 0,
    ) -> None:
        self._closing: set[asyncio.Task[None]] = set()
        self._pool = Pool(targets, tls, grpc.aio, self._discard)
        self._scheduler = Scheduler(self._pool, timeout, cache_ttl)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        self._pool.close()
        await asyncio.gather(*self._closing)

    @property
    def stub(self) -> "ResolverAsyncStub":
        return cast("ResolverAsyncStub", self._pool.pick().stub)

    async def resolve(self, key: str, **options: Unpack[ResolveOptions]) -> pb.Answer:
        return (await self.resolve_many([key], **options))[0]

    async def resolve_many(
        self,
        keys: Iterable[str],
        *,
        times: Iterable[Time] | None = None,
        **options: Unpack[ResolveOptions],
    ) -> list[pb.Answer]:
        steps, result = self._scheduler.resolve(keys, times, Options(**options)), None
        while True:
            try:
                step = steps.send(result)
            except StopIteration as done:
                return cast("list[pb.Answer]", done.value)
            result = await self._perform(step)

    @staticmethod
    async def _perform(step: Attempt | float) -> Any:
        if not isinstance(step, Attempt):
            return await asyncio.sleep(step)
        try:
            return await step.method(step.request, timeout=step.timeout)
        except grpc.RpcError as error:
            return error

    def _discard(self, channel: grpc.aio.Channel) -> None:
        task = asyncio.create_task(channel.close(None))
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)
