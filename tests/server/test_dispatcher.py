"""The dispatcher, driven as a transport without tasks would drive it."""

import asyncio
from itertools import count

import pytest

from resolver.core.errors import NotReadyError
from resolver.protocols.handlers import Exchange, RefusalError, Subscription, Unary
from resolver.server import limits
from resolver.server.dispatcher import Dispatcher
from resolver.server.health import HEALTH_PATH, Health
from resolver.server.limits import MAX_UNREAD_BYTES, MAX_UNREAD_BYTES_PER_CONNECTION, Connection
from resolver.wire.status import Code, Reason
from testbed.stores import backend_of, resolver_of

MIB = bytes(1 << 20)


def numbered_replies():
    numbers = count(1)
    return lambda request: str(next(numbers)).encode() if request else None


def not_ready(_):
    raise NotReadyError("the first sync is under way")


async def repeated(request):
    while True:
        yield request


class Caller(Connection):
    """Records what the dispatcher asks of its transport."""

    def __init__(self, dispatcher):
        super().__init__(lambda: self.events.append("disconnected"))
        self.dispatcher, self.events = dispatcher, []

    def open(self, path="/test/Echo"):
        route = self.dispatcher.routes[path]
        return self.dispatcher.open(route, self, lambda refusal: self.events.append(refusal.code))

    def leave_unread(self, reply, times):
        calls = [self.open() for _ in range(times)]
        assert all(call.answer(reply) == reply for call in calls)
        return calls


def dispatcher_for(max_calls=100):
    methods = [
        Unary("/test/Echo", lambda request: request),
        Unary("/test/NotReady", not_ready),
        Unary("/test/Bug", lambda request: 1 / 0),
        Exchange("/test/Count", numbered_replies),
        Subscription("/test/Audit", repeated),
        *Health([]).methods(),
    ]
    return Dispatcher(methods, backend_of(resolver_of([])), max_calls)


def refusal(function, *arguments):
    with pytest.raises(RefusalError) as raised:
        function(*arguments)
    return raised.value.code, raised.value.reason


OVERLOADED = (Code.RESOURCE_EXHAUSTED, Reason.OVERLOADED)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(limits, "STALLED_AFTER", 0)


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr(limits, "STALLED_AFTER", 1e6)


def test_each_stream_has_its_own_state_and_needs_no_event_loop():
    caller = Caller(dispatcher_for())
    first, second = caller.open("/test/Count"), caller.open("/test/Count")
    assert [first.answer(b"x"), first.answer(b""), first.answer(b"x")] == [b"1", None, b"2"]
    assert second.answer(b"x") == b"1"
    assert sum(caller.dispatcher.routes["/test/Count"].latency.counts) == 3


def test_every_failure_becomes_a_counted_refusal(caplog):
    caller = Caller(dispatcher_for())
    assert refusal(caller.open("/test/NotReady").answer, b"") == (Code.UNAVAILABLE, "not-ready")
    assert refusal(caller.open("/test/Bug").answer, b"") == (Code.INTERNAL, None)
    assert "ZeroDivisionError" in caplog.text
    counts = {route.name: route.refusals for route in caller.dispatcher.routes.values()}
    assert {name: n for name, n in counts.items() if n} == {"NotReady": 1, "Bug": 1}


def test_a_full_server_refuses_all_but_health_checks():
    caller = Caller(dispatcher_for(max_calls=2))
    streams = [caller.open("/test/Count") for _ in range(2)]
    assert refusal(caller.open) == OVERLOADED
    check = caller.open(f"{HEALTH_PATH}Check")
    assert check.answer(b"") == b"\x08\x02"
    check.close()
    streams[0].close()
    assert caller.open().answer(b"x") == b"x"


def test_the_oldest_call_without_a_request_gives_way_and_is_counted_once():
    dispatcher = dispatcher_for(max_calls=2)
    older, newer = Caller(dispatcher), Caller(dispatcher)
    stalled, _ = older.open(), newer.open()
    assert Caller(dispatcher).open().answer(b"x") == b"x"
    assert (older.events, newer.events) == ([Code.RESOURCE_EXHAUSTED], [])
    assert refusal(stalled.answer, b"too late") == OVERLOADED
    assert dispatcher.routes["/test/Echo"].refusals == 1


def test_one_connection_cannot_take_all_the_room_for_replies(patient):
    dispatcher = dispatcher_for()
    greedy = Caller(dispatcher)
    calls = greedy.leave_unread(MIB, MAX_UNREAD_BYTES_PER_CONNECTION // len(MIB))
    assert refusal(greedy.open().answer, MIB) == OVERLOADED
    assert Caller(dispatcher).open().answer(MIB) == MIB
    calls[0].close()
    assert greedy.open().answer(MIB) == MIB


def fill_with_unread_replies(dispatcher):
    callers = [Caller(dispatcher) for _ in range(MAX_UNREAD_BYTES // len(MIB))]
    for caller in callers:
        caller.leave_unread(MIB, 1)
    return callers


def test_replies_that_are_being_read_keep_their_room(patient):
    dispatcher = dispatcher_for()
    callers = fill_with_unread_replies(dispatcher)
    assert refusal(Caller(dispatcher).open().answer, MIB) == OVERLOADED
    assert Caller(dispatcher).open().answer(b"small") == b"small"
    assert not any(caller.events for caller in callers)


def test_only_stalled_connections_are_closed_for_room(impatient):
    dispatcher = dispatcher_for()
    reader = Caller(dispatcher)
    stream = reader.open("/test/Count")
    stream.answer(b"x")
    stream.await_request()
    callers = fill_with_unread_replies(dispatcher)
    assert reader.open().answer(MIB) == MIB
    assert [caller.events for caller in callers] == [["disconnected"]] * len(callers)
    assert (reader.events, dispatcher.limits.unread_bytes) == ([], len(MIB))


def test_only_a_few_audits_are_open_at_once():
    async def scenario():
        caller = Caller(dispatcher_for())
        calls = [caller.open("/test/Audit") for _ in range(18)]
        audits = [call.subscribe(b"finding") for call in calls]
        assert [await anext(audit) for audit in audits[:16]] == [b"finding"] * 16
        with pytest.raises(RefusalError, match="16 calls of Audit are open"):
            await anext(audits[16])
        calls[0].close()
        assert await anext(audits[17]) == b"finding"

    asyncio.run(scenario())


def test_a_subscription_may_not_keep_a_large_request():
    async def first_reply(request):
        return await anext(Caller(dispatcher_for()).open("/test/Audit").subscribe(request))

    assert asyncio.run(first_reply(bytes(8192))) == bytes(8192)
    assert refusal(asyncio.run, first_reply(bytes(8193))) == (Code.INVALID_ARGUMENT, None)
