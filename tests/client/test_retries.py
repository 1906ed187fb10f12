"""When the client tries again, against a server that is slow or refuses on cue."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from resolver.client import Client, ResolverError
from resolver.v1 import resolver_pb2 as pb
from resolver.v1 import resolver_pb2_grpc
from resolver.wire.status import REASON_KEY, Reason
from testbed.waiting import free_port


class Scripted(resolver_pb2_grpc.ResolverServicer):
    def __init__(self, before_answering):
        self.before_answering = before_answering
        self.batch_sizes = []

    def BatchResolve(self, request, context):
        self.batch_sizes.append(len(request.keys))
        self.before_answering(self, context)
        return pb.BatchResolveResponse(
            answers=[pb.Answer(outcome=pb.OUTCOME_POD)] * len(request.keys)
        )


@contextlib.contextmanager
def serving(before_answering):
    servicer, server = Scripted(before_answering), grpc.server(ThreadPoolExecutor(4))
    resolver_pb2_grpc.add_ResolverServicer_to_server(servicer, server)
    servicer.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        yield servicer
    finally:
        server.stop(None)


def refuse(context, code, reason, text):
    context.set_trailing_metadata([(REASON_KEY, reason.value)])
    context.abort(code, text)


@pytest.mark.parametrize(("scheme", "calls"), [("", 1), ("dns:///", 2)])
@pytest.mark.slow
def test_a_new_client_waits_for_a_server_that_needs_over_a_third_of_the_timeout(scheme, calls):
    with (
        serving(lambda *_: time.sleep(1.7)) as server,
        Client(scheme + server.address, timeout=4.5) as client,
    ):
        assert client.resolve("a").outcome == pb.OUTCOME_POD
    assert len(server.batch_sizes) == calls


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (grpc.StatusCode.RESOURCE_EXHAUSTED, Reason.OVERLOADED),
        (grpc.StatusCode.UNAVAILABLE, Reason.NOT_READY),
    ],
)
def test_a_new_client_outlasts_a_refusal_and_keeps_its_batch_whole(code, reason):
    until = time.monotonic() + 1

    def refuse_for_a_second(server, context):
        if time.monotonic() < until:
            refuse(context, code, reason, "the reply would be late")

    with serving(refuse_for_a_second) as server, Client(server.address) as client:
        assert len(client.resolve_many(["a"] * 4)) == 4
    assert set(server.batch_sizes) == {4}


def test_a_batch_is_split_by_the_reason_whatever_the_text():
    def take_two(server, context):
        if server.batch_sizes[-1] > 2:
            refuse(context, grpc.StatusCode.RESOURCE_EXHAUSTED, Reason.REPLY_TOO_LARGE, "no")

    with serving(take_two) as server, Client(server.address) as client:
        assert len(client.resolve_many(["a"] * 4)) == 4
    assert server.batch_sizes == [4, 2, 2]


def test_a_name_that_does_not_resolve_fails_long_before_the_timeout():
    target = f"dns://127.0.0.1:{free_port()}/resolver.test:50051"
    with Client(target, timeout=3600) as client, pytest.raises(ResolverError) as error:
        client.resolve("a")
    assert str(error.value).startswith(f"cannot connect to {target}")
