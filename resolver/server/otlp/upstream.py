"""Sends exports on, and reconnects when upstream falls silent or its certificates change."""

import asyncio
import logging
from time import monotonic

from resolver.core.errors import InputError
from resolver.protocols.otlp.proxy import Headers, Upstream
from resolver.protocols.otlp.signals import Signal
from resolver.protocols.otlp.status import ExportError
from resolver.server.otlp.grpc_upstream import GrpcUpstream
from resolver.server.otlp.http_upstream import HttpUpstream
from resolver.server.otlp.options import OtlpOptions
from resolver.server.otlp.upstream_route import ThrottledLog, find_proxy, load_tls
from resolver.wire.status import Code

_RELOAD_INTERVAL = 1.0
_SILENT_AFTER = 1.0

log = logging.getLogger(__name__)


class ReconnectingUpstream:
    """An `Upstream` that takes new connections once an export has gone unanswered.

    Keepalive pings would find a dead connection too, but gRPC servers by default hang up on a
    client that pings more often than every five minutes.
    """

    def __init__(self, options: OtlpOptions) -> None:
        self._options = options
        self._proxy = find_proxy(options)
        self._tls = load_tls(options) if options.url.scheme == "https" else None
        self._next_reload = 0.0
        self._failures = ThrottledLog("the OTLP upstream failed")
        self._bad_files = ThrottledLog("keeping the old certificates for the OTLP upstream")
        self._current = self._connect()
        self._retired: dict[Upstream, asyncio.Task[None]] = {}
        self.takes_json = self._current.takes_json

    async def send(self, signal: Signal, body: bytes, is_json: bool, headers: Headers) -> bytes:
        started = monotonic()
        if self._tls and started >= self._next_reload:
            self._next_reload = started + _RELOAD_INTERVAL
            self._reload()
        used = self._current
        try:
            return await used.send(signal, body, is_json, headers)
        except (ExportError, asyncio.CancelledError) as error:
            # A sender may give up before our own timeout, which cancels this call.
            unanswered = not isinstance(error, ExportError) or error.code == Code.DEADLINE_EXCEEDED
            long_enough = min(_SILENT_AFTER, self._options.upstream_timeout / 2)
            if unanswered and used is self._current and monotonic() - started >= long_enough:
                self._reconnect()
            raise

    async def close(self) -> None:
        retired = dict(self._retired)
        for task in retired.values():
            task.cancel()
        await asyncio.gather(*[each.close() for each in (self._current, *retired)])

    def _connect(self) -> Upstream:
        kind = GrpcUpstream if self._options.upstream_protocol == "grpc" else HttpUpstream
        return kind(self._options, self._tls, self._proxy, self._failures)

    def _reload(self) -> None:
        """A half-written or mismatched set of files leaves the last good one in use."""
        try:
            tls = load_tls(self._options, self._tls)
        except InputError as error:
            self._bad_files.warn(error)
            return
        if tls is not self._tls:
            self._tls = tls
            self._reconnect()
            log.info("loaded the new certificates for the OTLP upstream")

    def _reconnect(self) -> None:
        old, self._current = self._current, self._connect()
        self._retired[old] = asyncio.create_task(self._close_when_done(old))

    async def _close_when_done(self, old: Upstream) -> None:
        await asyncio.sleep(self._options.upstream_timeout + 1)
        await old.close()
        del self._retired[old]
