"""The nghttp2 engine's own bounds, and random input, with its listeners in this process."""

import asyncio
import contextlib
import gc
import gzip
import os
import random
import socket
import struct
import sys
import time

import pytest
import uvloop

from resolver.core.errors import InputError
from resolver.protocols.mesh import envoy
from resolver.protocols.native import inspection
from resolver.protocols.native.lookups import Native
from resolver.protocols.otlp.proxy import Proxy
from resolver.server import limits, options
from resolver.server.dispatcher import Dispatcher
from resolver.server.health import Health
from resolver.server.options import Address, ServerOptions
from resolver.server.otlp import grpc_reader
from resolver.server.otlp.compression import Decompressor
from resolver.server.otlp.options import OtlpOptions
from resolver.server.transports.nghttp2 import calls, listener
from resolver.server.transports.nghttp2.exports import export_service
from resolver.server.transports.nghttp2.stream import Stream
from resolver.v1 import resolver_pb2 as pb
from testbed import frames, otlp_overload
from testbed.frames import frame, message
from testbed.objects import deployment
from testbed.overload import SERVICE
from testbed.stores import backend_of, resolver_of
from testbed.waiting import eventually
from tests.server.peer import (
    EXPORTS,
    HEALTH,
    KEYS,
    LOOKUPS,
    Peer,
    header_frames,
    headers_of,
    random_call,
)

CHECK = (f"{HEALTH}Check", message(b""))
FUZZ_SECONDS = float(os.environ.get("FUZZ_SECONDS", "0"))
"""Set it to go on for that long after the usual seeds."""


class Upstream:
    takes_json = False

    async def send(self, *_):
        await asyncio.sleep(0.001)
        return b""


class Listeners:
    """Both kinds of listener, on loopback."""

    def __init__(self):
        self.backend = backend = backend_of(resolver_of(deployment("cart", ip=KEYS[0])))
        methods = [*Native(backend).methods(), *Health([]).methods()]
        methods += [*envoy.methods(backend), *inspection.methods(backend)]
        self.dispatcher = Dispatcher(methods, backend, max_calls=20)
        otlp = OtlpOptions()
        proxy = Proxy(backend, Upstream(), wait=0, max_growth=1 << 20, max_in_flight=200_000)
        exports = export_service(proxy, Decompressor(otlp.max_request_bytes), otlp, backend.pacer)
        self.lookups, self.exports = (
            listener.Listener(each, Address("127.0.0.1", 0), "", ServerOptions(), None)
            for each in (calls.lookup_service(self.dispatcher), exports)
        )
        self.port = self.lookups.address.port

    def holds_nothing(self):
        budgets = [each.service.budget for each in (self.lookups, self.exports)]
        shared = self.dispatcher.limits
        held = [shared.slots, shared.yielding, shared.unread_bytes, self.backend.waiters.waiting]
        return not any(held + [each.in_flight or each.arriving for each in budgets])


def serving(scenario):
    """Runs the scenario on a thread. The server may raise no error, and must keep nothing."""
    errors = []

    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda _, error: errors.append(error))
        server = Listeners()
        async with contextlib.AsyncExitStack() as stack:
            for each in (server.lookups, server.exports):
                await each.start()
                stack.push_async_callback(each.stop, 1)
            await asyncio.to_thread(scenario, server)
            await asyncio.to_thread(eventually, server.holds_nothing)

    uvloop.run(main())
    assert errors == []


def test_without_the_extra_the_option_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "ngh2", None)
    with pytest.raises(InputError, match=r'pip install ".\[fast\]"'):
        options.ServerOptions(engine="nghttp2")


def test_a_connection_that_never_speaks_is_closed(monkeypatch):
    monkeypatch.setattr(limits, "HANDSHAKE_TIMEOUT", 0.3)

    def scenario(server):
        with Peer(server.port) as peer, connect(server.port) as silent:
            await_close(silent)
            assert peer.reply(peer.begin(*CHECK)).status == "OK"

    serving(scenario)


def test_only_a_peer_that_answers_pings_keeps_its_quiet_connection(monkeypatch):
    monkeypatch.setattr(limits, "KEEPALIVE_AFTER", 0.1)
    monkeypatch.setattr(limits, "KEEPALIVE_TIMEOUT", 0.5)

    def scenario(server):
        with Peer(server.port) as alive, Peer(server.port, answers_pings=False) as dead:
            dead.begin(f"{HEALTH}Watch", message(b""))
            later = time.monotonic() + 1.5
            alive.read_until(lambda: time.monotonic() > later)
            assert alive.reply(alive.begin(*CHECK)).status == "OK"
            dead.read_until(lambda: False)

    serving(scenario)


def test_at_the_limit_silent_connections_give_way_and_then_new_ones_are_closed(monkeypatch):
    monkeypatch.setattr(listener, "max_connections", lambda _: 2)

    def scenario(server):
        with Peer(server.port) as first, connect(server.port) as silent:
            assert first.reply(first.begin(*CHECK)).status == "OK"
            with Peer(server.port) as second:
                assert second.reply(second.begin(*CHECK)).status == "OK"
                await_close(silent)
                with contextlib.suppress(ConnectionError), connect(server.port) as third:
                    await_close(third)
                assert first.reply(first.begin(*CHECK)).status == "OK"

    serving(scenario)


@pytest.mark.parametrize(
    "flood",
    [
        header_frames(1, headers_of(CHECK[0], note="x" * 40_000)),
        frame(frames.HEADERS, 0, 1) + frame(frames.CONTINUATION, 0, 1) * 100,
        frame(frames.SETTINGS, 0, 0) * 5000,
    ],
    ids=["large headers", "endless headers", "settings"],
)
def test_a_flood_ends_the_connection(flood):
    def scenario(server):
        with Peer(server.port) as peer:
            peer.send(flood)
            await_close(peer.socket)

    serving(scenario)


def test_replies_count_as_unread_until_the_socket_has_taken_them(monkeypatch):
    request = message(pb.BatchResolveRequest(keys=[KEYS[0]] * 1400).SerializeToString())

    def ask(peer):
        stream = peer.begin(f"{SERVICE}BatchResolve", request[:8000], ends=False)
        peer.send(frame(frames.DATA, frames.END_STREAM, stream, request[8000:]))
        time.sleep(0.01)
        return stream

    def scenario(server):
        def fill(peer):
            streams = []
            eventually(lambda: streams.append(ask(peer)) or server.lookups._unsent, interval=0)
            return streams

        with Peer(server.port) as peer:
            streams = fill(peer)
            assert server.dispatcher.limits.unread_bytes > 0
            assert {peer.reply(each).status for each in streams} == {"OK"}
            eventually(server.holds_nothing)
        monkeypatch.setattr(listener, "MAX_UNSENT_BYTES", 1000)
        with Peer(server.port) as peer, pytest.raises(ConnectionError):
            fill(peer)
        assert server.dispatcher.limits.closed["unread_replies"] == 1

    serving(scenario)


def test_statuses_that_are_stuck_behind_unread_replies_are_bounded(monkeypatch):
    monkeypatch.setattr(calls, "MAX_ARRIVING_BYTES", 50_000)

    def scenario(server):
        with Peer(server.port, window=0) as peer:
            data = message(b"") + message(b"\xff")
            streams = [peer.begin(f"{SERVICE}StreamResolve", data) for _ in range(100)]
            assert peer.reply(streams[-1]).status == "reset 11"
            assert sum(not peer.replies[each].has_ended for each in streams) < 30

    serving(scenario)


def test_exports_whose_replies_are_never_read_are_bounded(monkeypatch):
    monkeypatch.setattr(grpc_reader, "ARRIVAL_TIMEOUT", 2)
    request = message(otlp_overload.long_name(KEYS[0], 10))

    def scenario(server):
        with Peer(server.exports.address.port, window=0) as peer:
            for _ in range(150):
                stream = peer.begin(otlp_overload.EXPORT, request)
                peer.read_until(lambda stream=stream: stream in peer.replies)
            assert sum(not each.has_ended for each in peer.replies.values()) < 100
            assert peer.reply(1).status.startswith("reset")

    serving(scenario)


def test_a_subscription_can_expire_while_it_waits_for_its_turn():
    packed = gzip.compress(b"")
    request = frames.prefix(len(packed), compressed=True) + packed
    headers = {"grpc-encoding": "gzip", "grpc-timeout": "1m"}

    def scenario(server):
        server.backend.pacer.is_due = lambda: True
        server.backend.pacer.next_round = lambda: asyncio.sleep(30)
        with Peer(server.port) as peer:
            stream = peer.begin(f"{HEALTH}Watch", request, ends=False, **headers)
            assert peer.reply(stream).status == "DEADLINE_EXCEEDED"
            assert peer.reply(peer.begin(*CHECK)).status == "OK"

    serving(scenario)


def test_small_requests_that_have_piled_up_take_turns():
    held = pb.StreamResolveRequest(key="10.9.9.9", wait={"nanos": 1000}).SerializeToString()
    keys = random.Random(1).choices([KEYS[0], "10.9.9.9"], k=50)
    rest = [message(pb.StreamResolveRequest(key=key).SerializeToString()) for key in keys]
    turns = []

    def scenario(server):
        server.backend.pacer.is_due = lambda: True
        server.backend.pacer.next_round = lambda: turns.append(1) or asyncio.sleep(0)
        with Peer(server.port) as peer:
            stream = peer.begin(f"{SERVICE}StreamResolve", message(held) + b"".join(rest))
            reply = peer.reply(stream)
        assert [b"cart" in each for each in reply.messages[1:]] == [key == KEYS[0] for key in keys]
        assert reply.status == "OK"
        assert len(turns) >= len(keys)

    serving(scenario)


@pytest.mark.parametrize("ending", ["cancelled", "finished"])
def test_a_slow_reader_gets_its_reply_from_a_connection_that_is_too_old(ending):
    request = message(pb.BatchResolveRequest(keys=[KEYS[0]] * 1400).SerializeToString())

    def scenario(server):
        server.lookups.max_connection_age = 0.2
        with Peer(server.port) as peer:
            batch = peer.begin(f"{SERVICE}BatchResolve", request[:8000], ends=False)
            other = peer.begin(f"{SERVICE}StreamResolve", ends=False)
            peer.read_until(lambda: len(peer.goaways) == 2)
            peer.send(frame(frames.DATA, frames.END_STREAM, batch, request[8000:]))
            eventually(lambda: len(server.dispatcher.limits.slots) == 1)
            if ending == "cancelled":
                last = frame(frames.DATA, 0, other, message(b""))
                peer.send(last, frame(frames.RST_STREAM, 0, other, bytes(4)))
            else:
                peer.send(frame(frames.DATA, frames.END_STREAM, other))
            time.sleep(1.3)
            peer.send(frames.window_update(1))
            assert peer.reply(batch).status == "OK"

    serving(scenario)


def test_calls_are_freed_without_the_garbage_collector():
    def scenario(server):
        for port, methods in ((server.port, LOOKUPS), (server.exports.address.port, EXPORTS)):
            with Peer(port) as peer:
                for seed in range(100):
                    stream = peer.next_stream()
                    peer.send(*random_call(random.Random(seed), methods, stream)[1])
                    peer.reply(stream)
        eventually(lambda: not any(isinstance(each, Stream) for each in gc.get_objects()))

    gc.collect()
    gc.disable()
    try:
        serving(scenario)
    finally:
        gc.enable()


def random_session(chance, methods):
    """Returns the frames of interleaved calls, with other frames among them, some damaged."""
    held = pb.StreamResolveRequest(key="10.9.9.9", wait={"nanos": 2_000_000}).SerializeToString()
    if methods is LOOKUPS and chance.random() < 0.3:
        methods = {f"{SERVICE}StreamResolve": lambda _: held, f"{HEALTH}Watch": lambda _: b""}
    streams = range(1, 2 * chance.choice((1, 3, 30)), 2)
    unsent = [random_call(chance, methods, stream)[1] for stream in streams]
    window = struct.pack(">HI", frames.INITIAL_WINDOW_SIZE, chance.choice((0, 7, 500, 1 << 20)))
    pieces = [frames.PREFACE, frame(frames.SETTINGS, 0, 0, window)]
    for stream, call in zip(streams, unsent, strict=True):
        opening = call.pop(0)
        if chance.random() < 0.2:
            headers = headers_of(chance.choice(list(methods)), **{"grpc-timeout": "1m"})
            opening = header_frames(stream, headers)
        pieces.append(opening)
    while unsent := [each for each in unsent if each]:
        pieces.append(chance.choice(unsent).pop(0))
    for _ in range(chance.choice((0, 1, 10))):
        stream = chance.choice(streams)
        others = [
            frame(frames.RST_STREAM, 0, stream, bytes(4)),
            frame(frames.WINDOW_UPDATE, 0, stream, chance.choice((1, 5000, 1 << 20)).to_bytes(4)),
            frames.window_update(1 << 20),
            frame(frames.SETTINGS, frames.ACK, 0),
            frame(frames.PING, chance.randrange(2), 0, b"draining"),
            frame(frames.GOAWAY, 0, 0, bytes(8)),
            header_frames(stream, {"trailer": "x"}, frames.END_STREAM),
            frame(frames.DATA, 0, stream, chance.randbytes(chance.randrange(12))),
        ]
        first = min(len(pieces), 2 + len(streams))
        pieces.insert(chance.randint(first, len(pieces)), chance.choice(others))
    data = bytearray(b"".join(pieces))
    for _ in range(chance.choice((0, 0, 1, 5))):
        data[chance.randrange(len(data))] = chance.randrange(256)
    return data


@pytest.mark.timeout(300 + FUZZ_SECONDS)
@pytest.mark.filterwarnings("error")
def test_random_frames_cause_no_error_and_leave_nothing_behind(monkeypatch, caplog):
    monkeypatch.setattr(calls, "MAX_ARRIVING_BYTES", 60_000)

    def scenario(server):
        seed, deadline = 0, time.monotonic() + FUZZ_SECONDS
        while (seed := seed + 1) <= 300 or time.monotonic() < deadline:
            chance = random.Random(seed)
            target, methods = chance.choice([(server.lookups, LOOKUPS), (server.exports, EXPORTS)])
            data = random_session(chance, methods)
            with contextlib.suppress(ConnectionError), connect(target.address.port) as link:
                while data:
                    size = chance.choice((9, 200, 5000, len(data)))
                    link.sendall(data[:size])
                    del data[:size]
                    time.sleep(chance.choice((0, 0, 0.0005)))
                time.sleep(chance.choice((0, 0.003)))
        print(f"{seed - 1} seeds")
        with Peer(server.port) as peer:
            assert peer.reply(peer.begin(*CHECK)).status == "OK"

    serving(scenario)
    assert caplog.records == []


def connect(port):
    link = socket.create_connection(("127.0.0.1", port), timeout=20)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return link


def await_close(link):
    with contextlib.suppress(ConnectionError):
        while link.recv(1 << 16):
            pass
