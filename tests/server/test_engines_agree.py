"""The same seeded calls, cut into frames at random and some malformed, go to both engines."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from testbed import frames
from testbed.engines import ENGINES
from tests.protocols.otlp.wire import Proxied, Sink
from tests.server.peer import EXPORTS, HEALTH, LOOKUPS, Peer, random_call


@pytest.fixture(scope="module")
def servers():
    with Sink("grpc") as sink, ExitStack() as stack:
        yield [stack.enter_context(Proxied(sink.url, "grpc", "--engine", e)) for e in ENGINES]


def outcome(port, pieces, methods):
    with Peer(port) as peer:
        # grpcio applies its limits only once the caller has acknowledged them.
        peer.reply(peer.begin(f"{HEALTH}Check", frames.message(b"")))
        peer.send(*pieces)
        reply = peer.reply(3)
    # grpcio puts an empty message before the status of a failed export, and clients ignore it.
    messages = reply.messages if methods is LOOKUPS or reply.status == "OK" else []
    return reply.status, reply.headers.get("resolver-reason"), messages


@pytest.mark.parametrize("methods", [LOOKUPS, EXPORTS], ids=["lookups", "exports"])
def test_callers_get_the_same_statuses_and_replies(servers, methods):
    ports = [each.port if methods is LOOKUPS else each.grpc_port for each in servers]

    def compare(seed):
        description, pieces = random_call(random.Random(seed), methods, stream=3)
        expected, actual = (outcome(port, pieces, methods) for port in ports)
        assert actual == expected, (seed, description)
        return actual[0]

    # grpcio answers a malformed call only after a delay.
    with ThreadPoolExecutor(16) as threads:
        statuses = set(threads.map(compare, range(100 * len(methods))))
    assert statuses >= {"OK", "INTERNAL", "INVALID_ARGUMENT", "RESOURCE_EXHAUSTED", "UNIMPLEMENTED"}
    assert not any('"level": "error"' in each.log for each in servers[1:])
