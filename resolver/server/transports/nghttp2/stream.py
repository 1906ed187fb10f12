"""The receiving half of a gRPC call: its headers, and whole requests out of HTTP/2's frames."""

import asyncio
import contextlib
import struct
from typing import TYPE_CHECKING

from ngh2 import NGH2Error, RequestReceived

from resolver.protocols.handlers import RefusalError
from resolver.server.transports.nghttp2 import headers
from resolver.server.transports.nghttp2.response import Response
from resolver.wire.status import Code

if TYPE_CHECKING:
    from resolver.server.transports.nghttp2.connection import Connection

# A request of this size takes little time, so it is handled as it arrives.
_SMALL_REQUEST = 1024

_PREFIX = struct.Struct(">BI")


class Stream(Response):
    """One call. A subclass takes its requests, and counts its refusals.

    Whatever it holds beyond the read that brought it is reserved in the listener's budget.
    """

    __slots__ = (
        *("_awaited_size", "_buffer", "_deadline", "_encoding", "_timeout", "_unacknowledged"),
        *("is_reading", "task"),
    )

    def __init__(self, connection: "Connection", request: RequestReceived) -> None:
        self.connection = connection
        self.id = request.stream_id
        self.takes_more = self.is_reading = True
        """Unless `is_reading`, requests wait and flow control holds the peer back."""
        self.is_finished = self._peer_is_done = self._has_replied = self._is_cut_short = False
        self.task: asyncio.Task[None] | None = None
        self._memory = None
        self._buffer: bytearray | None = None
        self._awaited_size = self._unacknowledged = 0
        self._encoding = ""
        self._timeout: float | None = None
        self._deadline: asyncio.TimerHandle | None = None

    def handle(self, message: bytes, encoding: str) -> None:
        """Takes a whole request, which is compressed unless `encoding` is empty."""
        raise NotImplementedError

    def may_handle(self, size: int, encoding: str) -> bool:
        """Is asked of a large or delayed request. To say no, stop reading and `resume` later."""
        return True

    def end_requests(self) -> None:
        """The peer has no more whole requests to send, although `takes_more` is still true."""
        raise NotImplementedError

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
        if self.is_reading or not self.takes_more:
            self.connection.acknowledge(size, self.id)
        else:
            self._unacknowledged += size
        if not self.takes_more:
            return
        # The flag of a message that is not compressed is 0, so its whole prefix is its length.
        is_one_message = size <= _SMALL_REQUEST and int.from_bytes(data[:5]) == size - 5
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
        # Many small requests may have piled up, so each of them has to ask as well.
        self._read_buffer(small=-1)

    def fail(self, code: int, message: str, metadata: headers.Metadata) -> None:
        self._buffer = None
        super().fail(code, message, metadata)

    def stay_open(self) -> None:
        """Is called once if the call outlasts the read that began it. Most calls do not."""
        if self._timeout is not None:
            self._deadline = asyncio.get_running_loop().call_later(self._timeout, self.expire)

    def close(self) -> None:
        """Frees all that the call holds, however it has ended."""
        self.is_finished = True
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

    def _read_buffer(self, small: int = _SMALL_REQUEST) -> None:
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
            elif (size <= small and not encoding) or self.may_handle(size, encoding):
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
        self.connection.acknowledge(size, self.id)
        self.connection.flush_soon()
