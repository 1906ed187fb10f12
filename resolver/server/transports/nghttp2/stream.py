"""What gRPC adds to an HTTP/2 stream: whole messages, a status and a deadline."""

import asyncio
import contextlib
import struct
from time import monotonic
from typing import TYPE_CHECKING

from ngh2 import ErrorCode, NGH2Error, RequestReceived

from resolver.protocols.handlers import RefusalError
from resolver.protocols.otlp.byte_budget import Reservation
from resolver.protocols.otlp.status import ExportError
from resolver.server.limits import ARRIVING_FULL, overloaded
from resolver.server.transports.nghttp2 import headers
from resolver.wire.status import REASON_KEY, Code

if TYPE_CHECKING:
    from resolver.server.transports.nghttp2.connection import Connection

SMALL_REQUEST = 1024
STREAM_BYTES = 2048
"""What an open stream costs beyond its messages."""

_PREFIX = struct.Struct(">BI")


class Stream:
    """One call. A subclass takes its requests, and counts its refusals.

    Whatever it holds beyond the read that brought it is reserved in the listener's budget.
    Nothing here raises an error when the peer has left: the stream is closed soon afterwards.
    """

    # Most streams end within one read and never change these, so they cost nothing to set up.
    is_reading = True
    """Whether the next request may be handled. Until then, flow control holds the peer back."""
    takes_more = True
    is_finished = is_closed = False
    task: asyncio.Task[None] | None = None
    _peer_is_done = _has_replied = _is_cut_short = False
    _timeout: float | None = None
    _encoding = ""
    _unacknowledged = 0
    _awaited_size = 0
    _buffer: bytearray | None = None
    _memory: Reservation | None = None
    _deadline: asyncio.TimerHandle | None = None

    def __init__(self, connection: "Connection", request: RequestReceived) -> None:
        self.connection = connection
        self.id = request.stream_id

    def handle(self, message: bytes, encoding: str) -> None:
        """Takes a whole request, which is compressed unless `encoding` is empty."""
        raise NotImplementedError

    def may_handle_large(self) -> bool:
        """A subclass that returns false must stop reading, and `resume` later."""
        return True

    def end_requests(self) -> None:
        """The peer has no more whole requests to send, although `takes_more` is still true."""
        raise NotImplementedError

    def refuse(self, refusal: RefusalError) -> None:
        """Ends the call for a fault that was found here. A subclass also counts it."""
        self.send_refusal(refusal)

    def read_headers(self, fields: dict[bytes, bytes]) -> None:
        """Refuses the headers that grpcio refuses, and with its codes."""
        if len(b"".join(fields.values())) > headers.MAX_HEADER_BYTES:
            problem = f"the metadata is over the limit of {headers.MAX_HEADER_BYTES} bytes"
            self.refuse(RefusalError(Code.RESOURCE_EXHAUSTED, problem))
            return
        if b"grpc-timeout" in fields:
            self._timeout = headers.seconds_in(fields[b"grpc-timeout"])
            if self._timeout is None:
                self.refuse(RefusalError(Code.INTERNAL, "grpc-timeout is not a number and a unit"))
                return
        if b"grpc-encoding" in fields:
            if (encoding := headers.ENCODINGS.get(fields[b"grpc-encoding"])) is None:
                problem = "grpc-encoding must be identity, deflate or gzip"
                self.refuse(RefusalError(Code.INTERNAL, problem))
                return
            self._encoding = encoding

    def receive(self, data: bytes, is_last: bool) -> None:
        self._peer_is_done = is_last
        size = len(data)
        if self.takes_more and not self.is_reading:
            self._unacknowledged += size
        else:
            self.connection.http2.acknowledge_received_data(size, self.id)
        if not self.takes_more:
            return
        # The flag of a message that is not compressed is 0, so its whole prefix is its length.
        is_one_message = size <= SMALL_REQUEST and int.from_bytes(data[:5]) == size - 5
        if is_one_message and self.is_reading and not self._buffer:
            self.handle(data[5:], "")
            if is_last and self.takes_more and self.is_reading:
                self.end_requests()
            return
        if self._buffer is None:
            self._buffer = bytearray()
        self._buffer += data
        if len(self._buffer) >= self._awaited_size or is_last:
            self._read_buffer()

    def resume(self) -> None:
        self.is_reading = True
        self._read_buffer()

    def stay_open(self) -> None:
        """Is called once if the call outlasts the read that began it."""
        if self._timeout is not None:
            self._deadline = asyncio.get_running_loop().call_later(self._timeout, self.expire)

    def expire(self) -> None:
        self._is_cut_short = True
        self.fail(Code.DEADLINE_EXCEEDED, "Deadline Exceeded", ())
        self._reset_if_stuck(ErrorCode.CANCEL)

    def send(self, reply: bytes) -> None:
        connection = self.connection
        connection.pings = 0
        try:
            if not self._has_replied:
                self._has_replied = True
                connection.http2.send_response(self.id, headers.RESPONSE)
            connection.http2.send_data(self.id, len(reply).to_bytes(5) + reply)
        except NGH2Error:
            return
        if not connection.will_flush:
            connection.flush_soon()

    def finish(self, trailers: tuple[headers.Header, ...] = headers.OK) -> None:
        """Sends the status after any replies. A second status is ignored."""
        if self.is_finished:
            return
        self.is_finished = True
        self.takes_more = False
        connection = self.connection
        try:
            if self._has_replied:
                connection.http2.send_trailers(self.id, trailers)
            else:
                fields = (*headers.RESPONSE, headers.ACCEPTED_ENCODINGS, *trailers)
                connection.http2.send_response(self.id, fields, end_stream=True)
        except NGH2Error:
            return
        if not self._peer_is_done:
            connection.sending[self] = None
        if not connection.will_flush:
            connection.flush_soon()

    def send_refusal(self, refusal: RefusalError) -> None:
        metadata = [(REASON_KEY, refusal.reason.value)] if refusal.reason else []
        self.fail(refusal.code, str(refusal), metadata)

    def fail(self, code: int, message: str, metadata: headers.Metadata) -> None:
        if self.is_finished:
            return
        self.finish(tuple(headers.trailers(code, message, metadata)))
        self._buffer = None
        self.release()
        # The status may be stuck behind unread replies, which no other limit counts any more.
        if self._has_replied and not (self._is_cut_short or self.is_closed):
            self.reserve(self.connection.http2.queued_body_size(self.id))

    def _reset(self, code: ErrorCode) -> None:
        """Ends the stream at once, and drops the replies that flow control has held back."""
        self.is_finished = True
        self.takes_more = False
        with contextlib.suppress(NGH2Error):
            self.connection.http2.reset_stream(self.id, code)
        self.connection.flush_soon()

    def has_left(self) -> bool:
        """Whether flow control has let out all that was sent before the last write."""
        http2 = self.connection.http2
        if http2.queued_body_size(self.id):
            return False
        if not (self.is_finished and self._has_replied):
            return True
        # libnghttp2 holds trailers back too while a window is shut.
        try:
            return min(http2.remote_window_size, http2.stream_remote_window_size(self.id)) > 0
        except NGH2Error:
            return True

    def on_sent(self) -> None:
        """Is called for a stream in its connection's `sending`, once its output has left."""
        if self.is_finished and not self._peer_is_done:
            self._reset(ErrorCode.NO_ERROR)

    @property
    def is_reserved(self) -> bool:
        return self._memory is not None

    def reserve(self, size: int) -> bool:
        """Sets the bytes that the stream holds. Without room, it ends it and returns false."""
        budget = self.connection.listener.service.budget
        memory = self._memory = self._memory or Reservation(budget)
        try:
            memory.resize(STREAM_BYTES + size)
        except ExportError:
            self._give_way()
            return False
        if memory not in budget.arriving:
            budget.arriving[memory] = monotonic(), self._give_way
        return True

    def release(self) -> None:
        if memory := self._memory:
            self._memory = None
            self.connection.listener.service.budget.arriving.pop(memory, None)
            memory.resize(0)

    def close(self) -> None:
        """Frees all that the call holds, however it has ended."""
        self.is_finished = self.is_closed = True
        self.takes_more = False
        if self.connection.sending:
            self.connection.sending.pop(self, None)
        if self._memory:
            self.release()
        if self._unacknowledged:
            self._acknowledge()
        if self._deadline:
            self._deadline.cancel()
        if task := self.task:
            self.task = None
            if not task.done():
                # A task that is cancelled before its first step would not run its cleanup.
                task.get_loop().call_soon(task.cancel)

    def _read_buffer(self) -> None:
        buffer, limit = self._buffer or bytearray(), self.connection.listener.service.max_request
        self._awaited_size = 0
        while self.is_reading and self.takes_more and len(buffer) >= _PREFIX.size:
            flag, size = _PREFIX.unpack_from(buffer)
            end = _PREFIX.size + size
            encoding = self._encoding if flag == 1 else ""
            if size > limit:
                problem = f"the request is over the limit of {limit} bytes"
                self.refuse(RefusalError(Code.RESOURCE_EXHAUSTED, problem))
            elif flag and not encoding:
                problem = "the request's compressed flag does not agree with its grpc-encoding"
                self.refuse(RefusalError(Code.INTERNAL, problem))
            elif len(buffer) < end:
                self._awaited_size = end
                break
            elif (size <= SMALL_REQUEST and not encoding) or self.may_handle_large():
                message = bytes(memoryview(buffer)[_PREFIX.size : end])
                del buffer[:end]
                if self._memory:
                    self.release()
                self.handle(message, encoding)
        if not self.takes_more:
            self._buffer = None
        elif self.is_reading and self._peer_is_done:
            self.end_requests()
        elif not buffer or self.reserve(max(len(buffer), self._awaited_size)):
            self._ask_for_more()

    def _ask_for_more(self) -> None:
        if self.is_reading and self._unacknowledged:
            self._acknowledge()
        if self._awaited_size > self.connection.listener.service.stream_window:
            with contextlib.suppress(NGH2Error):
                self.connection.http2.set_local_window_size(self._awaited_size, stream_id=self.id)

    def _acknowledge(self) -> None:
        size, self._unacknowledged = self._unacknowledged, 0
        with contextlib.suppress(NGH2Error):
            self.connection.http2.acknowledge_received_data(size, self.id)
        self.connection.flush_soon()

    def _give_way(self) -> None:
        self._is_cut_short = True
        if not self.is_finished:
            self.refuse(overloaded(ARRIVING_FULL))
        self.release()
        self._reset_if_stuck(ErrorCode.ENHANCE_YOUR_CALM)

    def _reset_if_stuck(self, code: ErrorCode) -> None:
        """A status cannot pass unread replies, so then only a reset can end the call."""
        if self._has_replied:
            with contextlib.suppress(NGH2Error):
                self.connection.send_early()
            if not self.has_left():
                self._reset(code)
