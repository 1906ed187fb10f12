"""The sending half of a gRPC call: its replies, its status and its deadline."""

import contextlib
from time import monotonic
from typing import TYPE_CHECKING

from ngh2 import ErrorCode, NGH2Error

from resolver.protocols.handlers import RefusalError
from resolver.protocols.otlp.byte_budget import Reservation
from resolver.protocols.otlp.status import ExportError
from resolver.server.limits import ARRIVING_FULL, overloaded
from resolver.server.transports.nghttp2.headers import (
    ACCEPTED_ENCODINGS,
    OK,
    RESPONSE,
    Header,
    Metadata,
    trailers_for,
)
from resolver.wire.status import REASON_KEY, Code

if TYPE_CHECKING:
    from resolver.server.transports.nghttp2.connection import Connection

# This is what an open stream costs beyond its messages.
_STREAM_BYTES = 2048


class Response:
    """Sends a call's replies and status, and reserves what the call holds in the listener's budget.

    Nothing here raises an error when the peer has left: the stream is closed soon afterwards.
    `Stream` sets the fields, which spares each call a second constructor.
    """

    __slots__ = (
        *("_has_replied", "_is_cut_short", "_memory", "_peer_is_done"),
        *("connection", "id", "is_finished", "takes_more"),
    )

    connection: "Connection"
    id: int
    takes_more: bool
    """Whether the call wants another request. If not, whatever else arrives is dropped."""
    is_finished: bool
    _peer_is_done: bool
    _has_replied: bool
    _is_cut_short: bool
    """Whether it must end now, even if the peer then misses replies."""
    _memory: Reservation | None

    def refuse(self, refusal: RefusalError) -> None:
        """Ends the call for a fault that the transport has found. A subclass also counts it."""
        self.send_refusal(refusal)

    def send(self, reply: bytes, is_last: bool = False) -> None:
        """The last reply is followed by the status OK."""
        connection, stream = self.connection, self.id
        connection.pings = 0
        http2 = connection.http2
        try:
            if not self._has_replied:
                self._has_replied = True
                http2.send_response(stream, RESPONSE)
            # The first of these five bytes is 0, which says that the reply is not compressed.
            http2.send_data(stream, len(reply).to_bytes(5) + reply)
        except NGH2Error:
            return
        if is_last:
            self.finish(OK)
        elif not connection.will_flush:
            connection.flush_soon()

    def finish(self, trailers: tuple[Header, ...]) -> None:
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
                fields = (*RESPONSE, ACCEPTED_ENCODINGS, *trailers)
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

    def fail(self, code: int, message: str, metadata: Metadata) -> None:
        if self.is_finished:
            return
        self.finish(trailers_for(code, message, metadata))
        self.release()
        # The status may be stuck behind unread replies, which no other limit counts any more.
        if self._has_replied and not self._is_cut_short:
            self.reserve(self.connection.http2.queued_body_size(self.id))

    def expire(self) -> None:
        self._is_cut_short = True
        self.fail(Code.DEADLINE_EXCEEDED, "Deadline Exceeded", ())
        self._reset_if_stuck(ErrorCode.CANCEL)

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

    def reserve(self, size: int) -> bool:
        """Sets the bytes that the call holds. Without room, it ends the call and returns false."""
        budget = self.connection.listener.service.budget
        memory = self._memory = self._memory or Reservation(budget)
        try:
            memory.resize(_STREAM_BYTES + size)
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

    def _give_way(self) -> None:
        self._is_cut_short = True
        if not self.is_finished:
            self.refuse(overloaded(ARRIVING_FULL))
        self.release()
        self._reset_if_stuck(ErrorCode.ENHANCE_YOUR_CALM)

    def _reset_if_stuck(self, code: ErrorCode) -> None:
        """A status cannot pass unread replies, so then only a reset can end the call."""
        if self._has_replied:
            self.connection.send_early()
            if not self.has_left():
                self._reset(code)

    def _reset(self, code: ErrorCode) -> None:
        self.is_finished = True
        self.takes_more = False
        with contextlib.suppress(NGH2Error):
            self.connection.http2.reset_stream(self.id, code)
        self.connection.flush_soon()
