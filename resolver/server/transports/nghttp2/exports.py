"""Moves OTLP exports between streams and the proxy."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from ngh2 import RequestReceived

from resolver.protocols.handlers import RefusalError
from resolver.protocols.otlp import status
from resolver.protocols.otlp.byte_budget import Reservation
from resolver.protocols.otlp.proxy import CALL_BYTES, Headers, Proxy
from resolver.protocols.otlp.signals import SIGNALS, Signal
from resolver.runtime.pacing import Pacer
from resolver.server.limits import closed_connections
from resolver.server.otlp import grpc_reader
from resolver.server.otlp.compression import Decompressor
from resolver.server.otlp.headers import error_trailers, forwarded
from resolver.server.otlp.idle import IdleConnections
from resolver.server.otlp.options import OtlpOptions
from resolver.server.transports.nghttp2.connection import Connection
from resolver.server.transports.nghttp2.link import Link
from resolver.server.transports.nghttp2.listener import Service
from resolver.server.transports.nghttp2.stream import Stream
from resolver.wire.status import Code, Reason

# Most exports fit, and so need no round trip. A refused one wastes no more than this.
_STREAM_WINDOW = 256 * 1024
_IDLE_PATIENCE = 0.5

log = logging.getLogger(__name__)


def export_service(
    proxy: Proxy, decompressor: Decompressor, options: OtlpOptions, pacer: Pacer
) -> Service:
    idle = IdleConnections(_drain, proxy.stats)
    paths = {
        signal.grpc_path.encode(): partial(_Export, proxy, decompressor, options, idle, signal)
        for signal in SIGNALS
    }
    closed, limit = closed_connections(proxy.stats), options.max_request_bytes
    return Service(paths, pacer, closed, proxy.budget, limit, _STREAM_WINDOW, idle)


def _drain(links: list[Link]) -> int:
    for link in links:
        link.drain(_IDLE_PATIENCE)
    return len(links)


class _Export(Stream):
    """Its message counts as in flight, at its full size, from its first five bytes on."""

    _timer: asyncio.TimerHandle | None = None

    def __init__(
        self,
        proxy: Proxy,
        decompressor: Decompressor,
        options: OtlpOptions,
        idle: IdleConnections[Link],
        signal: Signal,
        connection: Connection,
        request: RequestReceived,
    ) -> None:
        Stream.__init__(self, connection, request)
        self._proxy = proxy
        self._decompressor = decompressor
        self._options = options
        self._idle = idle
        idle.begin_export(connection)
        self._signal = signal
        self._forwarded: Headers = ()
        if options.forwarded_names:
            sent = [(name.decode(), value.decode("latin-1")) for name, value in request.headers]
            self._forwarded = forwarded(sent, options.forwarded_names)

    def stay_open(self) -> None:
        super().stay_open()
        if self.takes_more and (self._memory or self.reserve(0)):
            self._set_timer(self._time_out)

    def handle(self, message: bytes, encoding: str) -> None:
        self.takes_more = False
        self.release()
        self.task = asyncio.create_task(self._export(message, encoding))

    def end_requests(self) -> None:
        self._refuse(status.refusal("incomplete", 400, "the call has no request"))

    def refuse(self, refusal: RefusalError) -> None:
        if refusal.reason is Reason.OVERLOADED:
            error = status.overloaded("too many bytes are in flight")
        elif refusal.code is Code.RESOURCE_EXHAUSTED:
            error = status.refusal("too_large", 413, str(refusal))
        else:
            error = status.malformed(str(refusal))
            error.code = refusal.code
        self._refuse(error)

    def expire(self) -> None:
        if self.takes_more:
            self._proxy.count_refusal(status.incomplete())
        super().expire()

    def close(self) -> None:
        if self.takes_more:
            self._proxy.count_refusal(status.incomplete())
        if self._timer:
            self._timer.cancel()
        self._idle.end_export(self.connection, self.connection.held_bytes)
        Stream.close(self)

    def _set_timer(self, callback: Callable[[], None]) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(grpc_reader.ARRIVAL_TIMEOUT, callback)

    def _count_if_unread(self, size: int) -> None:
        """No limit on calls bounds exports, so a reply that is held back counts as in flight."""
        if self.connection.is_open and not self.has_left() and self.reserve(size):
            self._set_timer(self.expire)

    def _time_out(self) -> None:
        if self.takes_more:
            self._refuse(status.incomplete())

    async def _export(self, raw: bytes, encoding: str) -> None:
        proxy = self._proxy
        peer = self.connection.peer_address if self._options.peer_is_pod else ""
        try:
            with Reservation(proxy.budget) as memory:
                if encoding:
                    memory.resize(CALL_BYTES + len(raw))
                    await proxy.pace()
                    raw = await self._decompressor.decompress(encoding, raw, memory)
                reply = await proxy.export(self._signal, raw, False, peer, self._forwarded, memory)
        except status.ExportError as error:
            self._refuse(error)
        except Exception:
            log.exception("an export failed on an internal error")
            self.fail(Code.UNKNOWN, "an internal error; the server's log has the details", ())
        else:
            self.send(reply, True)
            # This runs after the write that `send` has asked for.
            asyncio.get_running_loop().call_soon(self._count_if_unread, len(reply))

    def _refuse(self, error: status.ExportError) -> None:
        self._proxy.count_refusal(error)
        self.fail(error.code, str(error), error_trailers(error))
