"""Answers in this process, with the handlers and caches that a server has."""

import argparse
import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent.futures import Future
from threading import Thread
from typing import Any, TypeVar, Unpack

from google.protobuf.message import Message

from resolver.batches import Batches, Options, ResolveOptions, Time
from resolver.cli.source_options import load_files, names_cluster, names_files
from resolver.core.errors import InputError
from resolver.core.resolver import Resolver
from resolver.core.rules import Rules
from resolver.history.location import Location
from resolver.protocols.backend import Backend
from resolver.protocols.handlers import RefusalError, Subscription, Unary
from resolver.protocols.native import inspection, listing
from resolver.protocols.native.lookups import Native
from resolver.protocols.requests import SERVICE_PATH
from resolver.runtime.clock import Clock
from resolver.sources.files.rules_file import load_rules
from resolver.v1 import resolver_pb2 as pb
from resolver.wire.status import Reason

T = TypeVar("T")
M = TypeVar("M", bound=Message)

_TIMED = (pb.BatchResolveRequest, pb.ExplainRequest)

Run = Callable[[Coroutine[Any, Any, Any]], Any]
"""Runs a coroutine on the handlers' event loop, and returns its result."""


@contextlib.contextmanager
def open_local(args: argparse.Namespace, every_owner: bool) -> Iterator["LocalSource"]:
    with _event_loop() as run:
        stack = contextlib.AsyncExitStack()
        try:
            backend = _open_backend(args, every_owner, run, stack)
            if args.cluster and args.cluster not in backend.resolver.stores:
                raise InputError(f"no cluster is named {args.cluster!r}")
            yield LocalSource(backend, run, can_change=names_cluster(args))
        except RefusalError as error:
            raise InputError(str(error)) from None
        finally:
            run(stack.aclose())


def _open_backend(
    args: argparse.Namespace, every_owner: bool, run: Run, stack: contextlib.AsyncExitStack
) -> Backend:
    """Opens what the options name. Whatever it leaves running on the loop is on the stack."""
    rules = load_rules(args.rules)
    if args.history:
        backend: Backend = run(_open_history(args.history, rules, stack))
        return backend
    if names_files(args):
        return Backend(Resolver(rules, [load_files(args, rules)]), Clock())
    from resolver.sources.kube.targets import find_targets

    targets = find_targets(args.kubeconfig, args.context, args.namespace)
    from resolver.sources.kube.once import watching

    resolver = Resolver(rules, is_open=False)
    backend = Backend(resolver, Clock())
    watch = watching(resolver, targets, backend.clock, backend.pacer, every_owner=every_owner)
    run(stack.enter_async_context(watch))
    return backend


async def _open_history(
    location: Location, rules: Rules, stack: contextlib.AsyncExitStack
) -> Backend:
    from resolver.history.reader import HistoryReader
    from resolver.sources.unwatched import unwatched_store

    backend = Backend(Resolver(rules), Clock())
    history = backend.history = HistoryReader(
        location, backend.resolver, backend.clock, backend.pacer
    )
    for name in await history.cluster_names():
        backend.resolver.add(unwatched_store(name, rules))
    stack.push_async_callback(history.close)
    return backend


class LocalSource:
    """A `Source` that calls the native handlers, so its answers are those that a server gives."""

    def __init__(self, backend: Backend, run: Run, *, can_change: bool) -> None:
        methods = [
            *Native(backend).methods(),
            *inspection.methods(backend),
            *listing.methods(backend),
        ]
        self._methods = {method.path.removeprefix(SERVICE_PATH): method for method in methods}
        self._run = run
        self._history = backend.history
        self._can_change = can_change

    def resolve_many(
        self,
        keys: Iterable[str],
        *,
        times: Iterable[Time] | None = None,
        **options: Unpack[ResolveOptions],
    ) -> list[pb.Answer]:
        batches = Batches(keys, times, Options(**options))
        wait = options.get("wait", 0) if self._can_change else 0
        self._run(self._resolve(batches, wait))
        return batches.answers

    def call(self, method: str, request: Message, reply_type: type[M]) -> M:
        return reply_type.FromString(self._run(self._answer(method, request)))

    def stream(self, method: str, request: Message, reply_type: type[M]) -> Iterator[M]:
        subscription = self._methods[method]
        assert isinstance(subscription, Subscription)
        replies = subscription.handle(request.SerializeToString())

        async def next_reply() -> bytes | None:
            return await anext(replies, None)

        while (reply := self._run(next_reply())) is not None:
            yield reply_type.FromString(reply)

    async def _resolve(self, batches: Batches, wait: float) -> None:
        now = asyncio.get_running_loop().time
        wait_until = now() + wait
        for request in batches:
            if (left := wait_until - now()) > 0:
                request.wait.FromMicroseconds(int(left * 1e6))
            try:
                reply = await self._answer("BatchResolve", request)
            except RefusalError as error:
                if not (error.reason is Reason.REPLY_TOO_LARGE and batches.shrink()):
                    raise
            else:
                batches.accept(pb.BatchResolveResponse.FromString(reply))

    async def _answer(self, method: str, request: Message) -> bytes:
        if self._history and isinstance(request, _TIMED) and not request.HasField("at"):
            # With no cluster to ask, the present is just another time.
            request.at.FromMicroseconds(int(await self._history.present() * 1e6))
        unary = self._methods[method]
        assert isinstance(unary, Unary)
        reply = unary.handle(request.SerializeToString())
        return reply if isinstance(reply, bytes) else await reply


@contextlib.contextmanager
def _event_loop() -> Iterator[Run]:
    """The loop has a thread of its own, so it follows a cluster while a command awaits input."""
    started: Future[asyncio.AbstractEventLoop] = Future()
    stopping = asyncio.Event()

    async def serve() -> None:
        started.set_result(asyncio.get_running_loop())
        await stopping.wait()

    def run(work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, loop).result()

    thread = Thread(target=asyncio.run, args=(serve(),), daemon=True)
    thread.start()
    loop = started.result()
    try:
        yield run
    finally:
        loop.call_soon_threadsafe(stopping.set)
        thread.join()
