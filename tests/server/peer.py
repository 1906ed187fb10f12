"""An HTTP/2 client that sends exactly the frames that a test gives it, and random gRPC calls."""

import gzip
import random
import socket
import struct
import zlib
from collections import defaultdict
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

import hpack

from resolver.protocols.mesh.envoy import PROCESS_PATH
from resolver.v1 import resolver_pb2 as pb
from resolver.wire.status import Code
from testbed import frames, otlp_overload
from testbed.frames import ACK, DATA, END_HEADERS, END_STREAM, HEADERS, frame
from testbed.overload import SERVICE

KEYS = ("10.8.0.11", "10.8.0.21", "10.8.0.31", "10.9.9.9", "no key", "", "é" * 600)
HEALTH = "/grpc.health.v1.Health/"


def headers_of(path, **changes):
    """A header whose value is None is left out."""
    usual = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "localhost"}
    usual |= {"content-type": "application/grpc", "te": "trailers"}
    return {name: value for name, value in (usual | changes).items() if value is not None}


def header_frames(stream, headers, flags=0):
    block = hpack.Encoder().encode([(*each, True) for each in headers.items()], huffman=False)
    first, *rest = [block[at : at + 16_000] for at in range(0, len(block), 16_000)]
    result = frame(HEADERS, flags | END_HEADERS * (not rest), stream, first)
    for number, piece in enumerate(rest, 1):
        result += frame(frames.CONTINUATION, END_HEADERS * (number == len(rest)), stream, piece)
    return result


@dataclass
class Reply:
    """All that has come on one stream."""

    data: bytes = b""
    headers: dict = field(default_factory=dict)
    reset: int | None = None
    has_ended: bool = False

    @property
    def status(self):
        code = self.headers.get("grpc-status")
        return Code(int(code)).name if code else f"reset {self.reset}"

    @property
    def messages(self):
        return frames.split_messages(self.data)[0]


class Peer(AbstractContextManager):
    """One connection to a loopback port. `window` is what the server may send on each stream."""

    def __init__(self, port, window=frames.WINDOW, answers_pings=True):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=20)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.replies = defaultdict(Reply)
        self.goaways = []
        """The last stream, the error code and the text of each."""
        self.is_closed = False
        self._answers_pings = answers_pings
        self._file, self._decoder, self._stream = self.socket.makefile("rb"), hpack.Decoder(), -1
        settings = struct.pack(">HI", frames.INITIAL_WINDOW_SIZE, window)
        self.send(frames.PREFACE, frame(frames.SETTINGS, 0, 0, settings))
        self.send(frames.window_update(frames.WINDOW))

    def __exit__(self, *_):
        self._file.close()
        self.socket.close()

    def send(self, *pieces):
        self.socket.sendall(b"".join(pieces))

    def next_stream(self):
        self._stream += 2
        return self._stream

    def begin(self, path, data=b"", ends=True, **headers):
        stream = self.next_stream()
        opening = header_frames(stream, headers_of(path, **headers))
        self.send(opening, frame(DATA, END_STREAM * ends, stream, data))
        return stream

    def reply(self, stream):
        self.read_until(lambda: self.replies[stream].has_ended)
        return self.replies[stream]

    def read_until(self, condition):
        """Also returns when the server closes the connection."""
        while not (self.is_closed or condition()):
            try:
                word, flags, stream = frames.HEAD.unpack(self._file.read(frames.HEAD.size))
                self._on_frame(word & 0xFF, flags, stream, self._file.read(word >> 8))
            except (struct.error, ConnectionError):
                self.is_closed = True

    def _on_frame(self, kind, flags, stream, payload):
        if kind == DATA:
            self.replies[stream].data += payload
        elif kind == HEADERS:
            self.replies[stream].headers |= dict(self._decoder.decode(payload))
            self.replies[stream].has_ended = bool(flags & END_STREAM)
        elif kind == frames.RST_STREAM:
            self.replies[stream].reset = int.from_bytes(payload)
            self.replies[stream].has_ended = True
        elif kind == frames.GOAWAY:
            self.goaways.append((*struct.unpack_from(">II", payload), payload[8:]))
        elif kind == frames.SETTINGS and not flags & ACK:
            self.send(frame(kind, ACK, 0))
        elif kind == frames.PING and not flags & ACK and self._answers_pings:
            self.send(frame(kind, ACK, 0, payload))


def _lookup(chance):
    return pb.ResolveRequest(key=chance.choice(KEYS)).SerializeToString()


def _batch(chance):
    keys = chance.choice([[], chance.choices(KEYS, k=3), KEYS[:5] * 80, [""] * 2001])
    return pb.BatchResolveRequest(keys=keys).SerializeToString()


def _streamed_lookup(chance):
    return pb.StreamResolveRequest(key=chance.choice(KEYS)).SerializeToString()


def _export(chance):
    return otlp_overload.long_name(KEYS[0], chance.choice((10, 3000, 20_000)))


LOOKUPS = {
    f"{SERVICE}Resolve": _lookup,
    f"{SERVICE}BatchResolve": _batch,
    f"{SERVICE}StreamResolve": _streamed_lookup,
    f"{SERVICE}Audit": lambda _: b"",
    f"{HEALTH}Check": lambda chance: chance.choice((b"", b"\x0a\x01x")),
    PROCESS_PATH: lambda _: b"\x12\x00",
}
EXPORTS = {otlp_overload.EXPORT: _export}
"""These two give, by path, a function that makes a request."""

_COMPRESSORS = {"gzip": gzip.compress, "deflate": zlib.compress}
_ODD_HEADERS = {
    "unknown method": {":path": f"{SERVICE}Nothing"},
    "GET": {":method": "GET"},
    "no te": {"te": None},
    "other content type": {"content-type": "application/grpc+proto"},
    "no content type": {"content-type": None},
    "long timeout": {"grpc-timeout": "99999999H"},
    "malformed timeout": {"grpc-timeout": "soon"},
    "metadata": {"x-note": "a b", "x-blob-bin": "AAEC"},
    "too much metadata": {"x-note": "x" * 20_000},
    "unknown encoding": {"grpc-encoding": "rot13"},
}
_ODD_MESSAGES = {
    "not protobuf": lambda _: frames.message(b"\xff\xff"),
    "cut short": lambda body: frames.message(body + b"more")[:-2],
    "cut in the prefix": lambda _: b"\x00\x00",
    "absent": lambda _: b"",
    "too large": lambda _: frames.prefix(100 << 20) + b"x",
    "damaged gzip": lambda _: frames.prefix(4, compressed=True) + b"\x1f\x8b\xff\xff",
}


def random_call(chance: random.Random, methods, stream):
    """Returns what is odd about a call, and its frames. It fits in the smallest window."""
    path = chance.choice(list(methods))
    oddity = chance.choice([*_ODD_HEADERS, *_ODD_MESSAGES, *["nothing"] * 10])
    encoding = chance.choice([None, None, "identity", *_COMPRESSORS])
    takes_many = path.endswith(("StreamResolve", "Process"))
    *earlier, last = [methods[path](chance) for _ in range(chance.choice((1, 9)) ** takes_many)]

    def encode(body):
        if encoding in _COMPRESSORS and oddity != "unknown encoding" and chance.random() < 0.8:
            body = _COMPRESSORS[encoding](body)
            return frames.prefix(len(body), compressed=True) + body
        return frames.message(body)

    data = b"".join(map(encode, earlier)) + _ODD_MESSAGES.get(oddity, encode)(last)
    headers = headers_of(path, **{"grpc-encoding": encoding} | _ODD_HEADERS.get(oddity, {}))
    pieces = [header_frames(stream, headers)]
    while data:
        size = chance.choice((1, 4, 5, 6, 100, frames.DEFAULT_FRAME, frames.DEFAULT_FRAME))
        piece, data = data[:size], data[size:]
        if not data and chance.random() < 0.5:
            return (path, oddity, encoding), [*pieces, frame(DATA, END_STREAM, stream, piece)]
        pieces.append(frame(DATA, 0, stream, piece))
    return (path, oddity, encoding), [*pieces, frame(DATA, END_STREAM, stream)]
