"""A copy of the server's present answers, kept current by a background thread."""

import threading
from collections.abc import Sequence
from time import monotonic
from typing import Any, NoReturn, Self

import grpc

from resolver.client.errors import ResolverError
from resolver.client.pool import blocking_pool
from resolver.client.table import Table
from resolver.client.tls import Tls
from resolver.core.backoff import Backoff
from resolver.v1 import resolver_pb2 as pb

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0


class _Unsynced(Table):
    def __missing__(self, raw: str) -> NoReturn:
        raise ResolverError("the replica has no snapshot yet; call wait_ready() first")


class Replica:
    """Answers in this process, from any thread, as the server's `Resolve` would.

    After `max_silence` seconds without a message it takes the stream for dead. The server sends
    one at least every 5 s.
    """

    def __init__(
        self,
        targets: str | Sequence[str],
        *,
        node: str = "",
        namespace: str = "",
        cluster: str = "",
        brief: bool = False,
        tls: Tls | None = None,
        max_silence: float = 15.0,
    ) -> None:
        if not max_silence > 0:
            raise ValueError("max_silence must be above zero")
        self.error: ResolverError | None = None
        """Why the last stream ended; None once a new one has synced."""
        self._pool = blocking_pool(targets, tls)
        self._request = pb.WatchRequest(
            node=node, namespace=namespace, cluster=cluster, brief=brief
        )
        self._max_silence = max_silence
        self._table: Table = _Unsynced()
        self._stream: Any = None
        self._heard = monotonic()
        self._ready = threading.Event()
        self._closed = threading.Event()
        self._threads = [
            threading.Thread(target=job, name="resolver-replica", daemon=True)
            for job in (self._follow, self._end_silent_streams)
        ]
        for thread in self._threads:
            thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed.set()
        self._pool.close()
        for thread in self._threads:
            thread.join()

    def resolve(self, key: str) -> pb.Answer:
        """The answer is shared with other callers: do not change it."""
        return self._table[key]

    @property
    def stale(self) -> bool:
        """Whether we are out of touch with the server, or it is with a cluster."""
        return not self._ready.is_set() or self._table.miss.stale

    def wait_ready(self, timeout: float | None = 30.0) -> None:
        """Returns once the first snapshot is whole, or raises `ResolverError`."""
        if not self._ready.wait(timeout):
            cause = self.error or ResolverError("it is still on its way")
            raise ResolverError(f"no snapshot after {timeout:g} s: {cause}", cause.code)

    def _follow(self) -> None:
        backoff = Backoff(_FIRST_PAUSE, _LONGEST_PAUSE)
        while not self._closed.is_set():
            # A new table replaces the old one when it is whole, which drops what was deleted.
            table = Table()
            try:
                self._fill(table)
            except (ResolverError, ValueError):
                # The pool, or the channel that it gave us, was closed.
                if not self._closed.is_set():
                    raise
            finally:
                self._table.abandon()
            if table is self._table:
                backoff.reset()
            self._closed.wait(backoff.next_delay())

    def _fill(self, table: Table) -> None:
        link, self._heard = self._pool.pick(), monotonic()
        self._stream = stream = link.stub.Watch(self._request)
        try:
            for message in stream:
                self._heard = monotonic()
                table.apply(message)
                if message.synced:
                    self._table, self.error = table, None
                    self._ready.set()
        except grpc.RpcError as error:
            link.avoid()
            self.error = ResolverError.of(link.target, error, self._pool.tls)
            if self._is_silent():
                problem = f"{link.target}: silent for {self._max_silence:g} s"
                self.error = ResolverError(problem, grpc.StatusCode.DEADLINE_EXCEEDED)

    def _is_silent(self) -> bool:
        return monotonic() > self._heard + self._max_silence

    def _end_silent_streams(self) -> None:
        while not self._closed.wait(self._max_silence / 10):
            if (stream := self._stream) is not None and self._is_silent():
                stream.cancel()
