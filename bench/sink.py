"""A server that accepts any gRPC call or HTTP request at once, and keeps a sample of the bodies."""

import asyncio
import time
from multiprocessing.connection import Connection
from typing import NamedTuple

from bench.load.http1 import split_message
from testbed import frames
from testbed.frames import ACK, DATA, END_HEADERS, END_STREAM, HEADERS, frame

_SAMPLE_INTERVAL = 0.2
_GRPC_HEADERS = frames.literal_headers({":status": "200", "content-type": "application/grpc"})
_GRPC_TRAILERS = frames.literal_headers({"grpc-status": "0"})
_HTTP_OK = b"HTTP/1.1 200 OK\r\nContent-Type: application/%b\r\nContent-Length: %d\r\n\r\n%b"


class Received(NamedTuple):
    """What the sink has taken in, with a sample of it to check."""

    requests: int
    samples: list[bytes]
    cpu: float


def serve(pipe: Connection, host: str = "127.0.0.1") -> None:
    """Sends its ports by protocol. Then it answers each message with what it has `Received`."""
    import uvloop

    async def main() -> None:
        loop, log, ports = asyncio.get_running_loop(), _Log(), {}
        for name, protocol in (("grpc", _Grpc), ("http", _Http)):
            server = await loop.create_server(lambda protocol=protocol: protocol(log), host, 0)
            ports[name] = server.sockets[0].getsockname()[1]
        pipe.send(ports)
        while True:
            await loop.run_in_executor(None, pipe.recv)
            pipe.send(log.take())

    uvloop.run(main())


class _Log:
    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self.requests, self.samples = 0, []
        self._next_sample, self._cpu = 0.0, time.process_time()

    def wants_sample(self) -> bool:
        """Call it once for each request."""
        self.requests += 1
        if wanted := (now := time.monotonic()) >= self._next_sample:
            self._next_sample = now + _SAMPLE_INTERVAL
        return wanted

    def take(self) -> Received:
        received = Received(self.requests, self.samples, time.process_time() - self._cpu)
        self._reset()
        return received


class _Connection(asyncio.Protocol):
    def __init__(self, log: _Log) -> None:
        self._log = log
        self._buffer = bytearray()

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport


class _Http(_Connection):
    def data_received(self, data: bytes) -> None:
        self._buffer += data
        while whole := split_message(self._buffer):
            head, end = whole
            if self._log.wants_sample():
                self._log.samples.append(bytes(self._buffer[len(head) : end]))
            del self._buffer[:end]
            reply = (b"json", 2, b"{}") if b"application/json" in head else (b"x-protobuf", 0, b"")
            self._transport.write(_HTTP_OK % reply)


class _Grpc(_Connection):
    def connection_made(self, transport: asyncio.Transport) -> None:
        super().connection_made(transport)
        self._skip = len(frames.PREFACE)
        self._unacknowledged = 0
        self._sampled: dict[int, bytearray] = {}
        transport.write(frames.greeting())

    def data_received(self, data: bytes) -> None:
        buffer, position, replies = self._buffer, self._skip, []
        buffer += data
        while (start := position + 9) <= len(buffer):
            word, flags, stream = frames.HEAD.unpack_from(buffer, position)
            if (end := start + (word >> 8)) > len(buffer):
                break
            position, kind = end, word & 0xFF
            if kind == DATA:
                self._unacknowledged += end - start
                if stream in self._sampled:
                    self._sampled[stream] += buffer[start:end]
                if flags & END_STREAM:
                    replies.append(self._answer(stream))
            elif kind == HEADERS and self._log.wants_sample():
                self._sampled[stream] = bytearray()
            elif kind in (frames.SETTINGS, frames.PING) and not flags & ACK:
                replies.append(frame(kind, ACK, 0, buffer[start:end] * (kind == frames.PING)))
        self._skip = max(0, position - len(buffer))
        del buffer[:position]
        if self._unacknowledged > frames.WINDOW // 2:
            replies.append(frames.window_update(self._unacknowledged))
            self._unacknowledged = 0
        self._transport.write(b"".join(replies))

    def _answer(self, stream: int) -> bytes:
        if stream in self._sampled:
            self._log.samples.append(bytes(self._sampled.pop(stream)[5:]))
        return (
            frame(HEADERS, END_HEADERS, stream, _GRPC_HEADERS)
            + frame(DATA, 0, stream, frames.message(b""))
            + frame(HEADERS, END_HEADERS | END_STREAM, stream, _GRPC_TRAILERS)
        )
