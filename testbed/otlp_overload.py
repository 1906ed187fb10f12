"""Loads that press on the OTLP listeners while they keep within every stated limit.

Each takes a port and a count. The benchmark runs them at full size, and tests run small ones.
"""

import gzip
import random
import selectors
import socket
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from math import inf

from resolver.protocols.otlp.json_parts import MAX_VALUES
from resolver.protocols.otlp.replies import JSON, PROTOBUF
from resolver.protocols.otlp.requests import MAX_RESOURCES
from resolver.protocols.otlp.signals import SIGNALS
from resolver.wire.encoding import delimited
from testbed import frames
from testbed.raw_grpc import DISCONNECTED, OPEN, Call, Callers

KIB, MIB = 1 << 10, 1 << 20
EXPORT = SIGNALS[0].grpc_path

_TICK = 0.02


def _resource(ip: str, more: bytes = b"") -> bytes:
    attribute = delimited(1, b"k8s.pod.ip") + delimited(2, delimited(1, ip.encode()))
    return delimited(1, delimited(1, attribute) + more)


def _protobuf(ip: str, spans: bytes) -> bytes:
    return delimited(1, _resource(ip) + delimited(2, spans))


def _json_batch(ip: str, spans: bytes, more: bytes = b"") -> bytes:
    attribute = b'{"key":"k8s.pod.ip","value":{"stringValue":"%b"}}' % ip.encode()
    return b'{"resource":{"attributes":[%b]},"scopeSpans":[{"spans":[%b]}]%b}' % (
        attribute,
        spans,
        more,
    )


def _json(*batches: bytes) -> bytes:
    return b'{"resourceSpans":[%b]}' % b",".join(batches)


def _copies(size: int, each: int) -> int:
    """How many JSON values of `each` bytes fit both the size and the limit on values."""
    return min(size // each, MAX_VALUES - 100)


def long_name(ip: str, size: int) -> bytes:
    """One span of the pod with this address. Every body here takes these two arguments."""
    name = random.Random(0).randbytes(size // 2).hex().encode()
    return _protobuf(ip, delimited(2, delimited(5, name)))


def repetitive_name(ip: str, size: int) -> bytes:
    """It compresses to a thousandth of its size."""
    return _protobuf(ip, delimited(2, delimited(5, b"x" * size)))


def empty_spans(ip: str, size: int) -> bytes:
    return _protobuf(ip, delimited(2, b"") * (size // 2))


def many_resources(ip: str, size: int) -> bytes:
    """The resources all differ, so no edit can be used twice."""
    count = min(size // 60, MAX_RESOURCES)
    return b"".join(delimited(1, _resource(ip, delimited(9, b"%d" % n))) for n in range(count))


def unknown_pods(ip: str, size: int) -> bytes:
    count = min(size // 60, MAX_RESOURCES)
    return b"".join(delimited(1, _resource(f"fd00::{n >> 8:x}:{n & 255:x}")) for n in range(count))


def empty_resources(ip: str, size: int) -> bytes:
    return delimited(1, b"") * min(size // 2, MAX_RESOURCES - 1) + _protobuf(ip, b"")


def json_backslashes(ip: str, size: int) -> bytes:
    name = b"\\\\" * (size // 2) + rb"\ud83d\ude00\ud83d"
    return _json(_json_batch(ip, b'{"name":"%b"}' % name))


def json_nested_arrays(ip: str, size: int) -> bytes:
    nested = b"[" * 50 + b"]" * 50
    return _json(_json_batch(ip, b'{"future":[%b]}' % b",".join([nested] * _copies(size, 101))))


def json_empty_spans(ip: str, size: int) -> bytes:
    return _json(_json_batch(ip, b"{}," * _copies(size, 3) + b"{}"))


def json_unknown_keys(ip: str, size: int) -> bytes:
    keys = b"".join(b',"%x":0' % n for n in range(_copies(size, 11)))
    return _json(_json_batch(ip, b"{}", keys))


def json_many_resources(ip: str, size: int) -> bytes:
    return _json(*[_json_batch(ip, b"{}")] * min(size // 120, MAX_RESOURCES))


Body = Callable[[str, int], bytes]

COSTLY_BODIES: tuple[Body, ...] = (
    *(json_backslashes, json_nested_arrays, json_empty_spans, json_unknown_keys),
    *(json_many_resources, empty_spans, many_resources, unknown_pods, empty_resources),
)
"""Each would take many times its size, or a long step, if it were parsed whole."""


def grpc_exports(
    port: int, count: int, ip: str, size: int, bytes_per_second: float = inf
) -> Callers:
    call = Call(EXPORT, frames.message(long_name(ip, size)), True, bytes_per_second)
    return Callers(port, call, count, connections=min(count, 100))


def idle_grpc_senders(port: int, count: int, ip: str, size: int) -> Callers:
    """Each connection makes one export and then stays open."""
    return Callers(
        port, Call(EXPORT, frames.message(long_name(ip, size))), count, connections=count
    )


def stalled_grpc_exports(port: int, count: int, ip: str, size: int) -> Callers:
    """Each call sends all but the last byte of its request."""
    call = Call(EXPORT, frames.message(long_name(ip, size))[:-1], ends=False)
    return Callers(port, call, count, connections=min(count, 100))


def compressed_grpc_exports(port: int, count: int, ip: str, size: int) -> Callers:
    body = gzip.compress(repetitive_name(ip, size))
    call = Call(EXPORT, frames.prefix(len(body), compressed=True) + body, encoding="gzip")
    return Callers(port, call, count, connections=min(count, 100))


class Posts(ExitStack):
    """Sends the same bytes on each of `count` connections, which stay open until the end."""

    def __init__(self, port: int, count: int, data: bytes, bytes_per_second: float = inf) -> None:
        super().__init__()
        self._data, self._rate = memoryview(data), bytes_per_second
        self._selector = self.enter_context(selectors.DefaultSelector())
        self._sent: dict[socket.socket, int] = {}
        self._ended: Counter[str] = Counter()
        for _ in range(count):
            link = self.enter_context(socket.create_connection(("127.0.0.1", port), timeout=20))
            link.setblocking(False)
            self._selector.register(link, selectors.EVENT_READ)
            self._sent[link] = 0
        self._began = time.monotonic()

    def run(self, seconds: float) -> Counter[str]:
        """Works until every post has ended or the time is up. Counts them by their HTTP status."""
        deadline = time.monotonic() + seconds
        while self._sent and (now := time.monotonic()) < deadline:
            due = int(min(len(self._data), self._rate * (now - self._began + _TICK)))
            progress = [self._send(link, due) for link in self._sent]
            is_busy = any(progress) and self._rate == inf
            for key, _ in self._selector.select(0 if is_busy else _TICK):
                self._finish(key.fileobj)
        return self._ended + Counter({OPEN: len(self._sent)})

    def _send(self, link: socket.socket, due: int) -> int:
        try:
            size = link.send(self._data[self._sent[link] : due]) if self._sent[link] < due else 0
        except OSError:
            return 0
        self._sent[link] += size
        return size

    def _finish(self, link: socket.socket) -> None:
        try:
            status = link.recv(4096)[9:12].decode()
        except ConnectionError:
            status = ""
        self._ended[status or DISCONNECTED] += 1
        self._selector.unregister(link)
        del self._sent[link]


def _post(body: bytes, compressed: bool = False) -> bytes:
    head = "POST /v1/traces HTTP/1.1\r\nHost: localhost\r\n"
    head += f"Content-Type: {JSON if body.startswith(b'{') else PROTOBUF}\r\n"
    if compressed:
        head, body = head + "Content-Encoding: gzip\r\n", gzip.compress(body, 6)
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def http_exports(port: int, count: int, ip: str, size: int, bytes_per_second: float = inf) -> Posts:
    return Posts(port, count, _post(long_name(ip, size)), bytes_per_second)


def stalled_http_exports(port: int, count: int, ip: str, size: int) -> Posts:
    """Each post sends all but the last byte of its body."""
    return Posts(port, count, _post(long_name(ip, size))[:-1])


def compressed_http_exports(
    port: int, count: int, ip: str, size: int, body: Body = repetitive_name
) -> Posts:
    return Posts(port, count, _post(body(ip, size), compressed=True))


def unfinished_http_headers(port: int, count: int, ip: str, size: int) -> Posts:
    lines = [b"X-%d: %b\r\n" % (number, b"x" * 8000) for number in range(size // 8000)]
    return Posts(port, count, b"POST /v1/traces HTTP/1.1\r\n" + b"".join(lines))
