"""Subscribers to `Watch` that do nothing but read."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing

from google.protobuf.duration_pb2 import Duration

from bench.load.generator import poll
from bench.load.http2 import Subscription
from bench.load.lookups import SERVICE
from resolver.v1 import resolver_pb2 as pb


def await_snapshots(
    port: int, requests: Iterable[pb.WatchRequest], take: Callable[[bytes], None]
) -> None:
    """Subscribes once for each request, and reads until every one has had its end marker."""
    with ExitStack() as stack:
        links = [
            stack.enter_context(
                closing(Subscription(port, f"{SERVICE}Watch", request.SerializeToString()))
            )
            for request in requests
        ]
        waiting = set(links)
        while waiting:
            for link in poll(links):
                for _, message in link.receive():
                    take(message)
                    # Field 2 of a Duration lies where `synced` does, and the entries stay unparsed.
                    if Duration.FromString(message).nanos:
                        waiting.discard(link)
