"""Loads that press on the lookup and admin listeners while they keep within every stated limit.

Each takes a port and a size. The benchmark runs them at full size, and tests run small ones.
"""

import gzip
import socket
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from math import inf

from resolver.protocols.handlers import MAX_MESSAGE_BYTES
from resolver.protocols.mesh.envoy import PROCESS_PATH
from resolver.v1 import resolver_pb2 as pb
from resolver.wire import envoy_pb2
from testbed import frames
from testbed.objects import obj, pod
from testbed.raw_grpc import DISCONNECTED, OPEN, Call, Callers

SERVICE = "/resolver.v1.Resolver/"
REUSED_ADDRESS = "10.250.0.1"

_BATCH_KEYS = 2000
_NEARLY_TOO_LARGE = MAX_MESSAGE_BYTES - 1024
_FIRST_JOB = datetime(2020, 1, 1, tzinfo=UTC)


def simultaneous_lookups(port: int, count: int, key: str, connections: int = 4) -> Callers:
    call = _call("Resolve", pb.ResolveRequest(key=key))
    return Callers(port, call, count, connections=connections)


def held_batches(port: int, count: int) -> Callers:
    """Each waits for pods that never come, with names of nearly the greatest length."""
    keys = [f"shop/{number:0>250}" for number in range(_BATCH_KEYS)]
    request = pb.BatchResolveRequest(keys=keys, wait={"seconds": 30})
    return Callers(port, _call("BatchResolve", request), count, connections=4)


def unread_lookups(port: int, count: int, key: str) -> Callers:
    """Each reply is small, but its call stays open."""
    return Callers(port, _call("Resolve", pb.ResolveRequest(key=key)), count, reads=False)


def batches(
    port: int, count: int, keys: Sequence[str], connections: int = 1, reads: bool = True
) -> Callers:
    request = pb.BatchResolveRequest(keys=[keys[n % len(keys)] for n in range(_BATCH_KEYS)])
    return Callers(
        port, _call("BatchResolve", request), count, connections=connections, reads=reads
    )


def unread_batches(port: int, count: int, keys: Sequence[str], connections: int = 1) -> Callers:
    return batches(port, count, keys, connections, reads=False)


def unread_streams(port: int, count: int, key: str) -> Callers:
    """Each stream goes on asking, although it reads no answer."""
    data = frames.message(pb.StreamResolveRequest(key=key).SerializeToString()) * 20_000
    call = Call(f"{SERVICE}StreamResolve", data, ends=False)
    return Callers(port, call, count, connections=4, reads=False)


def unread_bodies(port: int, count: int) -> Callers:
    """Each ext_proc stream sends a body of 1 MiB in the mode in which the server returns it."""
    request = envoy_pb2.ProcessingRequest(
        protocol_config={"request_body_mode": envoy_pb2.FULL_DUPLEX_STREAMED},
        request_body=b"\x0a\x80\x80\x40" + bytes(1 << 20),
    )
    call = Call(PROCESS_PATH, frames.message(request.SerializeToString()), ends=False)
    return Callers(port, call, count, connections=4, reads=False)


def unread_subscriptions(port: int, count: int, method: str) -> Callers:
    """The method is `Watch` or `Audit`, and covers the whole cluster."""
    call = Call(f"{SERVICE}{method}", frames.message(b""))
    return Callers(port, call, count, connections=4, reads=False)


def large_requests(
    port: int, count: int, connections: int = 1, bytes_per_second: float = inf
) -> Callers:
    call = Call(f"{SERVICE}Resolve", frames.message(_large_request()), True, bytes_per_second)
    return Callers(port, call, count, connections=connections)


def compressed_requests(port: int, count: int, method: str = "Resolve") -> Callers:
    """Each is a few kB on the wire, and nearly 4 MiB once gRPC has inflated it."""
    body = gzip.compress(_large_request())
    data = frames.prefix(len(body), compressed=True) + body
    return Callers(port, Call(f"{SERVICE}{method}", data, encoding="gzip"), count, connections=4)


def unfinished_requests(port: int, count: int, method: str, connections: int = 1) -> Callers:
    """Each call sends all but the last byte of a large request."""
    call = Call(f"{SERVICE}{method}", frames.message(_large_request())[:-1], ends=False)
    return Callers(port, call, count, connections=connections)


def stalled_calls(port: int, count: int) -> Callers:
    """Each call sends its headers and then nothing."""
    return Callers(port, Call(f"{SERVICE}Resolve", b"", ends=False), count, connections=4)


def idle_connections(port: int, count: int, key: str) -> Callers:
    """Each connection makes one lookup and then stays open."""
    return simultaneous_lookups(port, count, key, connections=count)


def finished_pods(count: int) -> list[dict]:
    """A Job's pods, each of which held `REUSED_ADDRESS` for half a minute."""
    job = obj("Job", "nightly")
    objects = [job]
    for number in range(count):
        start, end = (
            (_FIRST_JOB + timedelta(seconds=60 * number + offset)).strftime("%Y-%m-%dT%H:%M:%SZ")
            for offset in (0, 30)
        )
        state = {"terminated": {"exitCode": 0, "startedAt": start, "finishedAt": end}}
        status = {"containerStatuses": [{"name": "app", "state": state}]}
        fields = {"phase": "Succeeded", "started": start, "creationTimestamp": start}
        objects.append(pod(f"nightly-{number}", job, ip=REUSED_ADDRESS, status=status, **fields))
    return objects


def batches_about_the_past(port: int, count: int, pods: int) -> Callers:
    """Each key asks for another moment in the lives of `finished_pods(pods)`."""
    first = int(_FIRST_JOB.timestamp())
    times = [{"seconds": first + 60 * (n % pods) + 10 + n // pods % 10} for n in range(_BATCH_KEYS)]
    request = pb.BatchResolveRequest(keys=[REUSED_ADDRESS] * _BATCH_KEYS, key_times=times)
    return Callers(port, _call("BatchResolve", request), count)


class AdminCallers(ExitStack):
    """Connections to the admin listener that each send the same bytes and read nothing."""

    def __init__(self, port: int, count: int, data: bytes) -> None:
        super().__init__()
        self._sockets = [self.enter_context(socket.socket()) for _ in range(count)]
        for each in self._sockets:
            each.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            each.settimeout(20)
            with suppress(ConnectionError):
                each.connect(("127.0.0.1", port))
                each.sendall(data)

    def run(self, seconds: float) -> Counter[str]:
        """Waits, and then counts the connections that are open and those that were closed."""
        time.sleep(seconds)
        return Counter(OPEN if _is_established(each) else DISCONNECTED for each in self._sockets)


def unread_scrapes(port: int, count: int) -> AdminCallers:
    return AdminCallers(port, count, b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n" * 8)


def unfinished_headers(port: int, count: int) -> AdminCallers:
    headers = b"".join(b"X-%d: %s\r\n" % (number, b"x" * 8000) for number in range(30))
    return AdminCallers(port, count, b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n" + headers)


def _is_established(connection: socket.socket) -> bool:
    """A read would tell too, but it would also take the reply. Linux's state 1 is ESTABLISHED."""
    return connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1) == b"\x01"


def _call(method: str, request) -> Call:
    return Call(f"{SERVICE}{method}", frames.message(request.SerializeToString()))


def _large_request() -> bytes:
    return pb.ResolveRequest(key="k" * _NEARLY_TOO_LARGE).SerializeToString()
