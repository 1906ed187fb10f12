"""Moves requests and replies between streams and the dispatcher, without a task where it can."""

import asyncio
import contextlib
import zlib
from collections.abc import AsyncGenerator, Awaitable
from functools import partial

from ngh2 import RequestReceived

from resolver.protocols.handlers import MAX_MESSAGE_BYTES, Exchange, RefusalError, Unary
from resolver.protocols.otlp.byte_budget import ByteBudget
from resolver.server.dispatcher import Dispatcher, Route
from resolver.server.limits import MAX_ARRIVING_BYTES, SMALL_REPLY
from resolver.server.transports.nghttp2.connection import Connection
from resolver.server.transports.nghttp2.headers import OK
from resolver.server.transports.nghttp2.listener import OpenStream, Service
from resolver.server.transports.nghttp2.stream import Stream
from resolver.wire.status import Code

_STREAM_WINDOW = 32 * 1024
_HUGE_REQUEST = 256 * 1024
_ZLIB_FORMATS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}


def lookup_service(dispatcher: Dispatcher) -> Service:
    def opener(route: Route) -> OpenStream:
        if isinstance(route.method, Unary):
            return partial(_UnaryCall, dispatcher, route)
        kind = _ExchangeCall if isinstance(route.method, Exchange) else _SubscriptionCall
        return partial(kind, dispatcher, route)

    paths = {path.encode(): opener(route) for path, route in dispatcher.routes.items()}
    budget = ByteBudget(MAX_ARRIVING_BYTES)
    closed = dispatcher.limits.closed
    return Service(paths, dispatcher.pacer, closed, budget, MAX_MESSAGE_BYTES, _STREAM_WINDOW)


class _DispatchedCall(Stream):
    __slots__ = ("_call", "_has_turn", "_unsent_bytes")

    def __init__(
        self,
        dispatcher: Dispatcher,
        route: Route,
        connection: Connection,
        request: RequestReceived,
    ) -> None:
        Stream.__init__(self, connection, request)
        self._has_turn = False
        self._unsent_bytes = 0
        self._call = dispatcher.open(route, connection.caller, self.send_refusal)

    def may_handle(self, size: int, encoding: str) -> bool:
        """Large or piled-up requests take turns, so that they do not hold up other calls."""
        if self._has_turn or not self.connection.listener.pacer.is_due():
            self._has_turn = False
            return True
        self.is_reading = False
        self.task = asyncio.create_task(self._await_turn(bool(encoding) or size > _HUGE_REQUEST))
        return False

    def end_requests(self) -> None:
        self.send_refusal(self._call.missing_request())

    def refuse(self, refusal: RefusalError) -> None:
        self._call.interrupt(refusal)

    def close(self) -> None:
        Stream.close(self)
        self._call.close()
        # The call refers back to this stream, and that cycle would outlive both.
        del self._call

    async def _await_turn(self, may_be_huge: bool) -> None:
        """The pacer's queue holds one request of each connection, and one that may be huge."""
        listener = self.connection.listener
        huge_requests = listener.huge_requests if may_be_huge else contextlib.nullcontext()
        async with self.connection.large_requests, huge_requests:
            await listener.pacer.next_round()
        self.task, self._has_turn = None, True
        self.resume()


class _UnaryCall(_DispatchedCall):
    __slots__ = ()

    def handle(self, message: bytes, encoding: str) -> None:
        self.takes_more = False
        try:
            reply = self._call.answer(_inflate(message, encoding) if encoding else message)
        except RefusalError as refusal:
            self.refuse(refusal)
            return
        if isinstance(reply, bytes):
            self.send(reply, True)
        elif reply is not None:
            self.task = asyncio.create_task(self._reply_later(reply))

    async def _reply_later(self, reply: Awaitable[bytes]) -> None:
        try:
            self.send(await reply, True)
        except RefusalError as refusal:
            self.send_refusal(refusal)


class _ExchangeCall(_DispatchedCall):
    __slots__ = ()

    def handle(self, message: bytes, encoding: str) -> None:
        try:
            reply = self._call.answer(_inflate(message, encoding) if encoding else message)
        except RefusalError as refusal:
            self.refuse(refusal)
            return
        if isinstance(reply, bytes):
            self._reply(reply)
        elif reply is not None:
            self.is_reading = False
            self.task = asyncio.create_task(self._reply_later(reply))

    def end_requests(self) -> None:
        self.finish(OK)

    def on_sent(self) -> None:
        if self.is_finished:
            super().on_sent()
            return
        self._unsent_bytes = 0
        self._call.await_request()
        if not (self.is_reading or self.task):
            self.resume()

    def _reply(self, reply: bytes) -> None:
        """Small replies are sent together. Once they add up, reading waits until they have left."""
        self.send(reply)
        connection = self.connection
        connection.sending[self] = None
        self._unsent_bytes += len(reply) + 5
        if self._unsent_bytes > SMALL_REPLY:
            connection.send_early()
            if self.has_left() and not connection.is_blocked:
                self._unsent_bytes = 0
            else:
                self.is_reading = False

    async def _reply_later(self, pending: Awaitable[bytes]) -> None:
        try:
            reply = await pending
        except RefusalError as refusal:
            self.send_refusal(refusal)
            return
        self.task, self.is_reading = None, True
        self._reply(reply)
        if self.is_reading:
            self.resume()


class _SubscriptionCall(_DispatchedCall):
    __slots__ = ("_sent",)

    def handle(self, message: bytes, encoding: str) -> None:
        self.takes_more = False
        try:
            replies = self._call.subscribe(_inflate(message, encoding) if encoding else message)
        except RefusalError as refusal:
            self.refuse(refusal)
            return
        self._sent = asyncio.Event()
        self.task = asyncio.create_task(self._push(replies))

    def on_sent(self) -> None:
        super().on_sent()
        if not self.is_finished:
            self._sent.set()

    async def _push(self, replies: AsyncGenerator[bytes, None]) -> None:
        try:
            async with contextlib.aclosing(replies):
                async for reply in replies:
                    self.send(reply)
                    self.connection.sending[self] = None
                    self._sent.clear()
                    await self._sent.wait()
            self.finish(OK)
        except RefusalError as refusal:
            self.send_refusal(refusal)


def _inflate(packed: bytes, encoding: str) -> bytes:
    inflater = zlib.decompressobj(_ZLIB_FORMATS[encoding])
    with contextlib.suppress(zlib.error):
        message = inflater.decompress(packed, MAX_MESSAGE_BYTES + 1)
        if len(message) > MAX_MESSAGE_BYTES:
            problem = f"the request is over the limit of {MAX_MESSAGE_BYTES} bytes"
            raise RefusalError(Code.RESOURCE_EXHAUSTED, problem)
        # What follows the end could change the request, so it must not be ignored.
        if inflater.eof and not inflater.unused_data:
            return message
    raise RefusalError(Code.INTERNAL, f"the request is not one whole {encoding} stream")
