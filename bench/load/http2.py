"""gRPC clients that send bytes encoded beforehand. Bodies carry gRPC's message prefix."""

import struct
from collections import deque

from bench.figures import Failure
from bench.load.link import Link
from testbed import frames
from testbed.frames import ACK, DATA, END_HEADERS, END_STREAM, HEAD, HEADERS


class _Http2(Link):
    def __init__(self, port: int, path: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(port)
        self._path = path
        line = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "localhost"}
        headers = line | {"content-type": "application/grpc", "te": "trailers"} | (headers or {})
        self._headers = frames.literal_headers(headers, indexed=True)
        self._later_headers = frames.indexed_headers(len(headers))
        self._stream = -1
        self._window = self._stream_window = frames.DEFAULT_WINDOW
        self._max_frame = frames.DEFAULT_FRAME
        self._credit: dict[int, int] = {}
        """By stream: what it was granted beyond the initial window, less what it has sent."""
        self._held: deque[tuple[int, memoryview, int]] = deque()
        self._unacknowledged = 0
        self.unsent += [frames.PREFACE, frames.greeting()]

    def _open(self) -> int:
        self._stream += 2
        self.unsent.append(frames.frame(HEADERS, END_HEADERS, self._stream, self._headers))
        self._headers = self._later_headers
        self._credit[self._stream] = 0
        return self._stream

    def _write(self, stream: int, body: bytes, flags: int) -> None:
        size = len(body)
        if self._held or size > self._room(stream):
            self._held.append((stream, memoryview(body), flags))
            self._release()
        else:
            self._data(stream, body, flags)

    def _room(self, stream: int) -> int:
        return min(self._window, self._stream_window + self._credit[stream], self._max_frame)

    def _data(self, stream: int, data: bytes | memoryview, flags: int) -> None:
        size = len(data)
        self._window -= size
        self._credit[stream] -= size
        self.unsent += (HEAD.pack(size << 8, flags, stream), data)

    def _release(self) -> None:
        blocked = []
        while self._held and self._window > 0:
            stream, rest, flags = self._held.popleft()
            while rest and (room := self._room(stream)) > 0:
                self._data(stream, rest[:room], flags if len(rest) <= room else 0)
                rest = rest[room:]
            if rest:
                blocked.append((stream, rest, flags))
        self._held.extendleft(reversed(blocked))

    def _parse(self, data: memoryview, replies: list[tuple[object, bytes]]) -> int:
        position, size, unpack = 0, len(data), HEAD.unpack_from
        while (start := position + 9) <= size:
            word, flags, stream = unpack(data, position)
            if (end := start + (word >> 8)) > size:
                break
            position, kind = end, word & 0xFF
            if kind == DATA:
                self._on_data(stream, bytes(data[start:end]), replies)
            elif kind != HEADERS:
                self._on_control(kind, flags, stream, bytes(data[start:end]))
            elif flags & END_STREAM:
                self._on_end(stream, data[start:end], replies)
        self._unacknowledged += position
        if self._unacknowledged > frames.WINDOW // 2:
            # Frame headers are counted too, so this grants a little more than was used.
            self.unsent.append(frames.window_update(self._unacknowledged))
            self._unacknowledged = 0
        if self._held:
            self._release()
        return position

    def _on_control(self, kind: int, flags: int, stream: int, payload: bytes) -> None:
        if kind == frames.WINDOW_UPDATE:
            if not stream:
                self._window += int.from_bytes(payload)
            elif stream in self._credit:
                self._credit[stream] += int.from_bytes(payload)
        elif kind == frames.PING and not flags & ACK:
            self.unsent.append(frames.frame(kind, ACK, 0, payload))
        elif kind == frames.SETTINGS and not flags & ACK:
            settings = dict(struct.iter_unpack(">HI", payload))
            self._stream_window = settings.get(frames.INITIAL_WINDOW_SIZE, self._stream_window)
            self._max_frame = settings.get(frames.MAX_FRAME_SIZE, self._max_frame)
            self.unsent.append(frames.frame(kind, ACK, 0))
        elif kind == frames.GOAWAY or (kind == frames.RST_STREAM and stream in self._credit):
            raise Failure(f"{self._path} was cut off by frame type {kind}: {payload!r}")

    def _failure(self, trailers: memoryview) -> Failure:
        return Failure(f"{self._path} ended without an answer: {bytes(trailers)!r}")

    def _on_data(self, stream: int, data: bytes, replies: list[tuple[object, bytes]]) -> None:
        raise NotImplementedError

    def _on_end(self, stream: int, trailers: memoryview, replies: list) -> None:
        raise NotImplementedError


class Calls(_Http2):
    """A call for each request. A reply is all its messages, with their prefixes."""

    def __init__(self, port: int, path: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(port, path, headers)
        self._calls: dict[int, list] = {}

    def submit(self, tag: object, body: bytes) -> None:
        stream = self._open()
        self._calls[stream] = [tag]
        self._write(stream, body, END_STREAM)

    def _on_data(self, stream: int, data: bytes, replies: list[tuple[object, bytes]]) -> None:
        self._calls[stream].append(data)

    def _on_end(self, stream: int, trailers: memoryview, replies: list) -> None:
        tag, *pieces = self._calls.pop(stream)
        del self._credit[stream]
        # A failed call has no message, which spares decoding the trailers.
        if not pieces:
            raise self._failure(trailers)
        replies.append((tag, b"".join(pieces)))


class Stream(_Http2):
    """One call. Replies are its messages, without prefixes, and answer the requests in order."""

    def __init__(self, port: int, path: str) -> None:
        super().__init__(port, path)
        self._open()
        self._tags: deque[object] = deque()
        self._outgoing: list[bytes] = []
        self._partial = b""

    def submit(self, tag: object, body: bytes) -> None:
        self._tags.append(tag)
        self._outgoing.append(body)

    def flush(self) -> None:
        # One write at a time may be held, or a later one could overtake it.
        if self._outgoing and not self._held:
            self._write(self._stream, b"".join(self._outgoing), 0)
            self._outgoing.clear()
        super().flush()

    def _on_data(self, stream: int, data: bytes, replies: list[tuple[object, bytes]]) -> None:
        messages, self._partial = frames.split_messages(self._partial + data)
        for message in messages:
            replies.append((self._tags.popleft() if self._tags else None, message))

    def _on_end(self, stream: int, trailers: memoryview, replies: list) -> None:
        raise self._failure(trailers)


class Subscription(Stream):
    """One request, and replies without end."""

    def __init__(self, port: int, path: str, request: bytes) -> None:
        super().__init__(port, path)
        self._write(self._stream, frames.message(request), END_STREAM)
