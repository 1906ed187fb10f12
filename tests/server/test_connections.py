"""What callers see of a connection: deadlines, cancellation, back pressure, age and draining."""

import gzip

from resolver.v1 import resolver_pb2 as pb
from testbed import frames
from testbed.frames import DATA, frame, message
from testbed.overload import SERVICE
from testbed.server import Server
from testbed.waiting import eventually
from tests.server.peer import HEALTH, Peer

LOOKUP = message(pb.ResolveRequest(key="10.8.0.11").SerializeToString())
HELD = message(pb.ResolveRequest(key="10.9.9.9", wait={"seconds": 30}).SerializeToString())
STREAMED = message(pb.StreamResolveRequest(key="10.8.0.11").SerializeToString())
CANCEL, ENHANCE_YOUR_CALM = 8, 11


def cancel(stream):
    return frame(frames.RST_STREAM, 0, stream, CANCEL.to_bytes(4))


def is_idle(server):
    return server.metric("resolver_open_calls") == server.metric("resolver_waiting_keys") == 0


def test_the_server_ends_a_call_at_its_deadline():
    calls = [(f"{SERVICE}Resolve", HELD), (f"{HEALTH}Watch", message(b""))]
    calls += [(f"{SERVICE}Resolve", LOOKUP[:-1]), (f"{SERVICE}StreamResolve", STREAMED)]
    with Server("--demo") as server, Peer(server.port) as peer:
        streams = [peer.begin(*call, ends=False, **{"grpc-timeout": "200m"}) for call in calls]
        assert {peer.reply(each).status for each in streams} == {"DEADLINE_EXCEEDED"}
        eventually(lambda: is_idle(server))


def test_calls_that_are_reset_at_once_leave_nothing_behind():
    with Server("--demo") as server, Peer(server.port) as peer:
        # Envoy resets a stream for each HTTP request, so this is no abuse.
        for _ in range(1500):
            peer.send(cancel(peer.begin(f"{SERVICE}Resolve", HELD, ends=False)))
        assert peer.reply(peer.begin(f"{SERVICE}Resolve", LOOKUP)).status == "OK"
        eventually(lambda: is_idle(server))
        assert peer.goaways == []
        assert all(line.startswith('{"time"') for line in server.log.splitlines())


def test_a_stream_waits_for_its_reader_and_loses_nothing(demo):
    def answered():
        return demo.metric("resolver_lookups_total") - before

    before, count = demo.metric("resolver_lookups_total"), 1000
    with Peer(demo.port, window=0) as peer:
        stream = peer.begin(f"{SERVICE}StreamResolve", STREAMED * (count - 1) + message(b"\xff"))
        eventually(answered)
        assert peer.reply(peer.begin(f"{SERVICE}Nothing")).status == "UNIMPLEMENTED"
        assert answered() < 50
        peer.send(frame(frames.WINDOW_UPDATE, 0, stream, frames.WINDOW.to_bytes(4)))
        reply = peer.reply(stream)
    assert (len(reply.messages), reply.status) == (count - 1, "INVALID_ARGUMENT")


def test_a_status_is_not_lost_when_the_reply_exactly_fills_the_window(demo):
    with Peer(demo.port) as peer:
        size = len(peer.reply(peer.begin(f"{SERVICE}Resolve", LOOKUP)).data)
    with Peer(demo.port, window=size) as peer:
        stream = peer.begin(f"{SERVICE}Resolve", LOOKUP, ends=False)
        peer.read_until(lambda: len(peer.replies[stream].data) == size)
        peer.send(frame(frames.WINDOW_UPDATE, 0, stream, size.to_bytes(4)))
        assert peer.reply(stream).status == "OK"


def test_a_compressed_request_is_never_answered_from_its_first_part(demo):
    parts = [pb.ResolveRequest(key="10.8.0.11"), pb.ResolveRequest(at={"seconds": 1})]
    packed = b"".join(gzip.compress(each.SerializeToString()) for each in parts)
    request = frames.prefix(len(packed), compressed=True) + packed
    with Peer(demo.port) as peer:
        reply = peer.reply(peer.begin(f"{SERVICE}Resolve", request, **{"grpc-encoding": "gzip"}))
    assert (reply.status, reply.messages) == ("INTERNAL", [])


def test_an_old_connection_is_asked_to_leave_but_its_stream_goes_on():
    with Server("--demo", "--max-connection-age", "500ms") as server, Peer(server.port) as peer:
        stream = peer.begin(f"{SERVICE}StreamResolve", STREAMED, ends=False)
        peer.read_until(lambda: len(peer.goaways) == 2)
        assert [each[:2] for each in peer.goaways] == [(2**31 - 1, 0), (stream, 0)]
        peer.send(frame(DATA, frames.END_STREAM, stream, STREAMED))
        reply = peer.reply(stream)
        assert (len(reply.messages), reply.status) == (2, "OK")
        peer.read_until(lambda: False)


def test_a_flood_of_pings_ends_the_connection(demo):
    with Peer(demo.port) as peer:
        peer.reply(peer.begin(f"{SERVICE}Resolve", LOOKUP))
        peer.send(frame(frames.PING, 0, 0, bytes(8)) * 300)
        peer.read_until(lambda: False)
    assert peer.goaways[0][1:] == (ENHANCE_YOUR_CALM, b"too_many_pings")


def test_a_request_that_is_arriving_at_sigterm_is_answered():
    with Server("--demo") as server, Peer(server.port) as peer:
        stream = peer.begin(f"{SERVICE}Resolve", LOOKUP[:-1], ends=False)
        eventually(lambda: server.metric("resolver_open_calls"))
        server.process.terminate()
        peer.read_until(lambda: len(peer.goaways) == 2)
        peer.send(frame(DATA, frames.END_STREAM, stream, LOOKUP[-1:]))
        assert peer.reply(stream).status == "OK"
        assert server.process.wait(10) == 0
