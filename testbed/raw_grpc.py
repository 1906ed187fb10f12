"""gRPC callers that stall, trickle or leave replies unread, which a real client hides from us.

They keep to HTTP/2's flow control, as real clients do, and connect only to loopback.
"""

import selectors
import socket
import struct
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from math import inf

import hpack

from resolver.wire.status import Code
from testbed import frames

OPEN = "still open"
DISCONNECTED = "disconnected"
RESET = "reset"

_HEADER_TABLE_SIZE = 1
_TICK = 0.02


@dataclass(frozen=True)
class Call:
    """What one call sends."""

    path: str
    data: bytes
    """Messages with their prefixes. The last may be cut short."""
    ends: bool = True
    """Whether the caller says that it has no more to send."""
    bytes_per_second: float = inf
    encoding: str = "identity"


@dataclass
class _Upload:
    call: Call
    sent: int = 0
    granted: int = 0


@lru_cache
def _status_in(trailers: bytes) -> str:
    """With no header table, each block of headers can be decoded alone."""
    return Code(int(dict(hpack.Decoder().decode(trailers))["grpc-status"])).name


class _Connection:
    def __init__(self, port: int, calls: Sequence[Call], reads: bool) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=20)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.setblocking(False)
        self.outcomes = dict.fromkeys(range(1, 2 * len(calls), 2), OPEN)
        self._calls = calls
        self._uploads: dict[int, _Upload] = {}
        self._window = self._stream_window = frames.DEFAULT_WINDOW
        self._began = 0.0
        self._incoming = b""
        window = frames.WINDOW if reads else 0
        settings = struct.pack(">HIHI", _HEADER_TABLE_SIZE, 0, frames.INITIAL_WINDOW_SIZE, window)
        self._outgoing = bytearray(frames.PREFACE + frames.frame(frames.SETTINGS, 0, 0, settings))
        self._outgoing += frames.window_update(frames.WINDOW)

    def send(self) -> None:
        elapsed = time.monotonic() - self._began
        for stream, upload in list(self._uploads.items()):
            if self._window <= 0 or len(self._outgoing) > 1 << 20:
                break
            self._queue_data(stream, upload, elapsed)
        try:
            if self._outgoing:
                del self._outgoing[: self.socket.send(self._outgoing)]
        except BlockingIOError:
            pass
        except ConnectionError:
            self._outgoing.clear()

    def receive(self) -> bool:
        """Returns false once the server has closed the connection."""
        try:
            received = self.socket.recv(1 << 20)
        except ConnectionError:
            received = b""
        if not received:
            self._uploads.clear()
            for stream in self.outcomes:
                self._end(stream, DISCONNECTED)
            return False
        data, position = self._incoming + received, 0
        while (start := position + frames.HEAD.size) <= len(data):
            word, flags, stream = frames.HEAD.unpack_from(data, position)
            if (end := start + (word >> 8)) > len(data):
                break
            self._on_frame(word & 0xFF, flags, stream, data[start:end])
            position = end
        self._incoming = data[position:]
        return True

    def _open_calls(self) -> None:
        self._began = time.monotonic()
        for stream, call in zip(self.outcomes, self._calls, strict=True):
            headers = {":method": "POST", ":scheme": "http", ":path": call.path}
            headers |= {":authority": "localhost", "content-type": "application/grpc"}
            headers |= {"te": "trailers", "grpc-encoding": call.encoding}
            block = frames.literal_headers(headers)
            self._outgoing += frames.frame(frames.HEADERS, frames.END_HEADERS, stream, block)
            self._uploads[stream] = _Upload(call)

    def _queue_data(self, stream: int, upload: _Upload, elapsed: float) -> None:
        call = upload.call
        due = int(min(len(call.data), call.bytes_per_second * (elapsed + _TICK)))
        allowed = min(due, self._stream_window + upload.granted, upload.sent + self._window)
        while upload.sent < allowed:
            piece = call.data[upload.sent : min(allowed, upload.sent + frames.DEFAULT_FRAME)]
            self._outgoing += frames.frame(frames.DATA, 0, stream, piece)
            upload.sent += len(piece)
            self._window -= len(piece)
        if upload.sent == len(call.data):
            del self._uploads[stream]
            if call.ends:
                self._outgoing += frames.frame(frames.DATA, frames.END_STREAM, stream)

    def _on_frame(self, kind: int, flags: int, stream: int, payload: bytes) -> None:
        if kind == frames.HEADERS and flags & frames.END_STREAM:
            self._end(stream, _status_in(payload))
        elif kind == frames.RST_STREAM:
            self._end(stream, RESET)
        elif kind == frames.WINDOW_UPDATE and not stream:
            self._window += int.from_bytes(payload)
        elif kind == frames.WINDOW_UPDATE and stream in self._uploads:
            self._uploads[stream].granted += int.from_bytes(payload)
        elif kind == frames.PING and not flags & frames.ACK:
            self._outgoing += frames.frame(kind, frames.ACK, 0, payload)
        elif kind == frames.SETTINGS and not flags & frames.ACK:
            settings = dict(struct.iter_unpack(">HI", payload))
            self._stream_window = settings.get(frames.INITIAL_WINDOW_SIZE, self._stream_window)
            self._outgoing += frames.frame(kind, frames.ACK, 0)
            if not self._began:
                self._open_calls()

    def _end(self, stream: int, outcome: str) -> None:
        self._uploads.pop(stream, None)
        if self.outcomes[stream] == OPEN:
            self.outcomes[stream] = outcome


class Callers(ExitStack):
    """Makes `count` copies of a call at once, spread over some connections.

    Without `reads`, the server may send them statuses but no byte of a reply. The calls stay
    open until the `with` block ends.
    """

    def __init__(
        self, port: int, call: Call, count: int, *, connections: int = 1, reads: bool = True
    ) -> None:
        super().__init__()
        self._selector = self.enter_context(selectors.DefaultSelector())
        self._connections = []
        for number in range(connections):
            connection = _Connection(port, [call] * len(range(number, count, connections)), reads)
            self.enter_context(connection.socket)
            self._selector.register(connection.socket, selectors.EVENT_READ, connection)
            self._connections.append(connection)

    def run(self, seconds: float) -> Counter[str]:
        """Works until every call has ended or the time is up. Returns how the calls stand."""
        deadline, next_tick = time.monotonic() + seconds, 0.0
        while (now := time.monotonic()) < deadline:
            if now >= next_tick:
                if OPEN not in self.outcomes():
                    break
                for connection in self._connections:
                    connection.send()
                next_tick = time.monotonic() + _TICK
            for key, _ in self._selector.select(_TICK):
                if key.data.receive():
                    key.data.send()
                else:
                    self._selector.unregister(key.fileobj)
        return self.outcomes()

    def outcomes(self) -> Counter[str]:
        """Counts the calls by the name of their status, or as open, reset or disconnected."""
        return Counter(each for link in self._connections for each in link.outcomes.values())
