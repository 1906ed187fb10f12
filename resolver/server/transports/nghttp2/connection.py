"""Passes HTTP/2's events between libnghttp2 and the streams of one connection."""

import asyncio
import contextlib
import random
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING, Any

import ngh2
from ngh2 import DataReceived, ErrorCode, NGH2Error, RequestReceived, Setting, StreamClosed

from resolver.protocols.handlers import RefusalError
from resolver.server import limits
from resolver.server.transports.nghttp2.headers import MAX_HEADER_BYTES
from resolver.server.transports.nghttp2.link import Link
from resolver.server.transports.nghttp2.response import Response
from resolver.server.transports.nghttp2.stream import Stream
from resolver.wire.status import Code

if TYPE_CHECKING:
    from resolver.server.transports.nghttp2.listener import Listener

MAX_PINGS_PER_SECOND = 100
"""This counts only pings with no reply between them, as clients also ping to measure a link."""

_CONFIGURATION = ngh2.Configuration(
    auto_window_update=False,
    # Past this the connection is closed. Below it, a call with too much metadata gets a status.
    max_inbound_header_list_size=2 * MAX_HEADER_BYTES,
    # The default of 33 a second is too few: Envoy resets a stream for each HTTP request.
    stream_reset_rate_limit=(50_000, 50_000),
    # Frames that were on their way when their call was refused count as glitches.
    glitch_rate_limit=(50_000, 50_000),
)
# Only the windows of streams hold callers back, so one slow call cannot stop the others.
_CONNECTION_WINDOW = 1 << 30
_WRITE_SIZE = 64 * 1024
_LAST_PING = b"draining"
_DRAIN_PATIENCE = 5.0
_CLOSE_AFTER = 1.0
_CLOSE_OLD_AFTER = 20.0


class Connection(Link):
    """One peer's calls. All that one read gives rise to is sent in one write."""

    def __init__(self, listener: "Listener") -> None:
        super().__init__(listener)
        self.http2 = ngh2.Connection(ngh2.Role.SERVER, _CONFIGURATION)
        self.caller = limits.Connection(self.abort)
        self.sending: dict[Response, None] = {}
        """The streams that are to be told once all that they have sent has left."""
        self.large_requests = asyncio.Lock()
        self.pings = 0
        self.will_flush = False
        self._loop = asyncio.get_running_loop()
        self._streams: dict[int, Stream] = {}
        self._new_streams: dict[int, Stream] = {}
        """Those that began in the current read, and are still open."""
        self._closed_streams: list[Stream] = []
        """They keep their place in the limits for as long as the link is blocked."""
        self._output = b""
        self._close_after = _CLOSE_AFTER
        self._last_read = self._first_ping = monotonic()
        self._timers: dict[str, asyncio.TimerHandle] = {}

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        address = transport.get_extra_info("peername") or ("",)
        self.peer_address: str = address[0]
        window = self.listener.service.stream_window
        self.http2.initiate_connection(
            {Setting.INITIAL_WINDOW_SIZE: window, Setting.MAX_HEADER_LIST_SIZE: MAX_HEADER_BYTES}
        )
        self.http2.set_local_window_size(_CONNECTION_WINDOW)
        self._set_timer("silence", limits.HANDSHAKE_TIMEOUT, self.abort)
        if age := self.listener.max_connection_age:
            # Connections that were made together should not all be replaced together.
            self._set_timer("drain", age * random.uniform(0.9, 1.1), self._drain_for_age)
        self.listener.admit(self)
        if not self.listener.certificates:
            self.flush()

    def connection_lost(self, error: Exception | None) -> None:
        self.is_open = False
        self._close_streams()
        super().connection_lost(error)
        for timer in self._timers.values():
            timer.cancel()
        # Without these cycles, the connection's memory is freed at once.
        self._timers.clear()
        del self.caller

    def receive(self, data: bytes | memoryview) -> None:
        self._last_read = monotonic()
        self.will_flush = True
        try:
            self.http2.receive_data(data)
            self._handle_events()
        except NGH2Error:
            self.abort()
        self.flush()
        if self._new_streams:
            for stream in self._new_streams.values():
                stream.stay_open()
            self._new_streams.clear()

    def resume_writing(self) -> None:
        super().resume_writing()
        self.flush_soon()

    def acknowledge(self, size: int, stream_id: int) -> None:
        """Lets the peer send that many more bytes."""
        try:
            self.http2.acknowledge_received_data(size, stream_id)
        except NGH2Error:
            # The same read ended the last call of a draining connection, which is no fault.
            return

    def flush_soon(self) -> None:
        if not self.will_flush:
            self.will_flush = True
            self._loop.call_soon(self.flush)

    def flush(self) -> None:
        """Writes what flow control allows, and tells the streams whose output has left."""
        self.will_flush = False
        if not self.is_open:
            return
        try:
            if output := self._output + self.http2.data_to_send():
                self._output = b""
                self.write(output)
            self._handle_events()
            if self.is_blocked:
                return
            while self._closed_streams:
                self._closed_streams.pop().close()
            if self.sending:
                self._tell_senders()
        except NGH2Error:
            self.abort()

    def send_early(self) -> None:
        """Applies flow control before the read is done, so that `has_left` is up to date."""
        with contextlib.suppress(NGH2Error):
            self._output += self.http2.data_to_send()
        self.flush_soon()
        if len(self._output) > _WRITE_SIZE:
            output, self._output = self._output, b""
            self.write(output)

    def drain(self, patience: float) -> None:
        """Asks the peer to make no new calls, and closes the connection after its last one.

        Calls that are on their way are still taken, until the peer has answered a ping.
        """
        if self in self.listener.silent:
            self.abort()
            return
        self._close_after = _CLOSE_AFTER
        if not self.is_open:
            self._set_timer("close", _CLOSE_AFTER, self.transport.close)
            return
        with contextlib.suppress(NGH2Error):
            self.http2.send_shutdown_notice()
            # libnghttp2 would put the ping ahead of the notice.
            self.send_early()
            self.http2.ping(_LAST_PING)
        self._set_timer("drain", patience, self._take_no_more_calls)
        self.flush_soon()

    def _drain_for_age(self) -> None:
        """A slow peer gets time to read its last replies, which a closed socket would drop."""
        self.drain(_DRAIN_PATIENCE)
        self._close_after = _CLOSE_OLD_AFTER

    def _tell_senders(self) -> None:
        for stream in [each for each in self.sending if each.has_left()]:
            if stream in self.sending:
                del self.sending[stream]
                stream.on_sent()

    def _handle_events(self) -> None:
        streams = self._streams
        event: Any
        for event in self.http2.events():
            kind = type(event)
            if kind is DataReceived:
                if stream := streams.get(event.stream_id):
                    stream.receive(event.data, event.end_stream)
                else:
                    self.acknowledge(len(event.data), event.stream_id)
            elif kind is RequestReceived:
                self._open(event)
            elif kind is not StreamClosed:
                self._handle_rare_event(event)
            elif stream := streams.pop(event.stream_id, None):
                self._new_streams.pop(stream.id, None)
                if self.is_blocked and stream.is_finished:
                    self._closed_streams.append(stream)
                else:
                    stream.close()

    def _open(self, request: RequestReceived) -> None:
        fields = dict(request.headers)
        if fields[b":method"] != b"POST" or b"te" not in fields:
            # It is no gRPC call, so a status of 200 with trailers would look like success.
            self.http2.reset_stream(request.stream_id, ErrorCode.INTERNAL_ERROR)
            return
        try:
            if (open_stream := self.listener.service.paths.get(fields[b":path"])) is None:
                raise RefusalError(Code.UNIMPLEMENTED, "Method not found!")
            stream = open_stream(self, request)
        except RefusalError as refusal:
            stream = Stream(self, request)
            stream.send_refusal(refusal)
        else:
            stream.read_headers(fields)
        self._streams[stream.id] = self._new_streams[stream.id] = stream
        if request.end_stream:
            stream.receive(b"", True)

    def _handle_rare_event(self, event: ngh2.Event) -> None:
        match event:
            case ngh2.TrailersReceived(stream_id) if stream_id in self._streams:
                self._streams[stream_id].receive(b"", True)
            case ngh2.SettingsReceived() if self in self.listener.silent:
                del self.listener.silent[self]
                self._check_silence()
            case ngh2.PingReceived():
                self._count_ping()
            case ngh2.PingAcknowledged(payload) if payload == _LAST_PING:
                self._take_no_more_calls()
            case ngh2.ConnectionClosed():
                self._close()

    def _count_ping(self) -> None:
        if self._last_read > self._first_ping + 1:
            self._first_ping, self.pings = self._last_read, 0
        self.pings += 1
        if self.pings == MAX_PINGS_PER_SECOND:
            self.http2.send_goaway(ErrorCode.ENHANCE_YOUR_CALM, debug_data=b"too_many_pings")
            self._close()

    def _check_silence(self) -> None:
        silence = monotonic() - self._last_read
        if silence < limits.KEEPALIVE_AFTER:
            self._set_timer("silence", limits.KEEPALIVE_AFTER - silence, self._check_silence)
        elif silence < limits.KEEPALIVE_AFTER + limits.KEEPALIVE_TIMEOUT and self.is_open:
            with contextlib.suppress(NGH2Error):
                self.http2.ping()
            self.flush_soon()
            self._set_timer("silence", limits.KEEPALIVE_TIMEOUT, self._check_silence)
        else:
            self.abort()

    def _take_no_more_calls(self) -> None:
        with contextlib.suppress(NGH2Error):
            self.http2.send_goaway()
        self.flush_soon()

    def _close(self) -> None:
        if self.is_open:
            self.write(self._output + self.http2.data_to_send())
            self.end_output()
            self._set_timer("close", self._close_after, self.transport.close)

    def _close_streams(self) -> None:
        streams = [*self._streams.values(), *self._closed_streams]
        self._streams.clear()
        self._new_streams.clear()
        self._closed_streams.clear()
        for stream in streams:
            stream.close()

    def _set_timer(self, purpose: str, delay: float, callback: Callable[[], None]) -> None:
        if purpose in self._timers:
            self._timers[purpose].cancel()
        self._timers[purpose] = self._loop.call_later(delay, callback)
