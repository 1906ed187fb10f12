"""A loopback proxy in front of a real API server that misbehaves on request."""

import asyncio
import contextlib
import threading
import time
from collections.abc import AsyncIterator, Coroutine, Mapping
from typing import Any, Self

import aiohttp
from aiohttp import web
from multidict import CIMultiDict

from testbed.control_plane import ControlPlane
from testbed.faults import Fault, Hold, Predicate, Request, anything
from testbed.waiting import free_port

_CONNECTION_HEADERS = {"connection", "content-length", "host", "keep-alive", "transfer-encoding"}


class FaultProxy:
    """Runs on its own thread for the length of a `with` block. Point clients at `url`.

    With `tls` it shows the plane's own certificate. Go clients send tokens only over TLS.
    """

    def __init__(self, plane: ControlPlane, *, tls: bool = False) -> None:
        self.port = free_port()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.requests: list[Request] = []
        self._plane = plane
        self._tls = tls
        self._faults: list[tuple[Predicate, Fault]] = []
        self._holds: list[Hold] = []
        self._transports: dict[Request, asyncio.Transport] = {}

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._start())
        return self

    def __exit__(self, *exception: object) -> None:
        self._run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def seen(self, matches: Predicate = anything) -> list[Request]:
        return [request for request in self.requests if matches(request)]

    def inject(self, matches: Predicate = anything, **fields: Any) -> Fault:
        """Apply a `Fault` with these fields to later requests. The newest that matches wins."""
        fault = Fault(**fields)
        self._faults = [(matches, fault), *self._faults]
        return fault

    def cut(self, matches: Predicate = anything) -> int:
        """Break the matching open requests now, and return how many there were."""
        return int(self._run(self._cut(matches)))

    def hold(self, matches: Predicate = anything) -> Hold:
        """Keep back matching requests and replies, open or later, until the hold is released."""
        hold = Hold(matches)
        self._holds = [hold, *self._holds]
        return hold

    def stall(self, matches: Predicate = anything) -> Hold:
        """Silence the matching open requests as a dead network path would. Later ones work."""
        return self.hold(set(self.seen(matches)).__contains__)

    def clear(self) -> None:
        """Remove every fault and release every hold."""
        self._faults, self._holds = [], []

    def _run(self, work: Coroutine[Any, Any, Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(timeout=30)

    async def _start(self) -> None:
        self._upstream = aiohttp.ClientSession(
            # No reuse, so that a restarted server is never met through a dead connection.
            connector=aiohttp.TCPConnector(
                ssl=self._plane.tls.client_context(), limit=0, force_close=True
            ),
            timeout=aiohttp.ClientTimeout(total=None),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        )
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=1)
        await self._runner.setup()
        context = self._plane.tls.server_context() if self._tls else None
        await web.TCPSite(self._runner, "127.0.0.1", self.port, ssl_context=context).start()

    async def _stop(self) -> None:
        await self._cut(anything)
        await self._runner.cleanup()
        await self._upstream.close()

    async def _cut(self, matches: Predicate) -> int:
        doomed = [transport for request, transport in self._transports.items() if matches(request)]
        for transport in doomed:
            transport.abort()
        return len(doomed)

    async def _handle(self, incoming: web.BaseRequest) -> web.StreamResponse:
        query = dict(incoming.query)
        request = Request(incoming.method, incoming.path, query, incoming.headers, time.monotonic())
        response = web.StreamResponse()
        if (transport := incoming.transport) is None:
            return response
        fault = self._take_fault(request)
        self._transports[request] = transport
        self.requests.append(request)
        try:
            await asyncio.sleep(fault.delay)
            await self._wait_while_held(request)
            if fault.drop:
                raise ConnectionAbortedError
            async with self._answer(incoming, fault) as (status, headers, chunks):
                response.set_status(status)
                response.headers.extend(_end_to_end(headers))
                request.status, request.content_type = status, response.headers.get("Content-Type")
                await response.prepare(incoming)
                await self._relay(chunks, response, request, fault)
        except (aiohttp.ClientError, ConnectionError):
            # The client must see a broken reply, never a clean end.
            transport.close()
        finally:
            request.open = False
            del self._transports[request]
        return response

    def _take_fault(self, request: Request) -> Fault:
        for matches, fault in self._faults:
            if (fault.times is None or fault.hits < fault.times) and matches(request):
                fault.hits += 1
                return fault
        return Fault()

    @contextlib.asynccontextmanager
    async def _answer(
        self, incoming: web.BaseRequest, fault: Fault
    ) -> AsyncIterator[tuple[int, Mapping[str, str], AsyncIterator[bytes]]]:
        if fault.reply:
            yield fault.reply.status, fault.reply.headers, _once(fault.reply.body)
            return
        headers = _end_to_end(incoming.headers)
        if callable(fault.accept):
            headers["Accept"] = fault.accept(headers.get("Accept", ""))
        elif fault.accept:
            headers["Accept"] = fault.accept
        query = [pair for pair in incoming.query.items() if pair[0] not in fault.query]
        query += [(name, value) for name, value in fault.query.items() if value is not None]
        async with self._upstream.request(
            incoming.method,
            self._plane.url + incoming.rel_url.raw_path,
            params=query,
            headers=headers,
            data=await incoming.content.read() or None,
            allow_redirects=False,
        ) as reply:
            yield reply.status, reply.headers, reply.content.iter_any()

    async def _relay(
        self, chunks: AsyncIterator[bytes], out: web.StreamResponse, request: Request, fault: Fault
    ) -> None:
        limit = fault.stall_after if fault.cut_after is None else fault.cut_after
        await _break_at_limit(request, fault)
        async for chunk in chunks:
            body = fault.rewrite(chunk) if fault.rewrite else chunk
            allowed = body if limit is None else body[: limit - request.bytes_sent]
            size = fault.piece_size or max(len(allowed), 1)
            for start in range(0, len(allowed), size):
                await self._wait_while_held(request)
                piece = allowed[start : start + size]
                await out.write(piece)
                request.bytes_sent += len(piece)
                await asyncio.sleep(fault.piece_delay)
            await _break_at_limit(request, fault)
        await self._wait_while_held(request)

    async def _wait_while_held(self, request: Request) -> None:
        # Polling lets a test's thread hold and release without touching the event loop.
        while any(not hold.released and hold.matches(request) for hold in self._holds):
            await asyncio.sleep(0.01)


async def _break_at_limit(request: Request, fault: Fault) -> None:
    if request.bytes_sent == fault.cut_after:
        raise ConnectionAbortedError
    if request.bytes_sent == fault.stall_after:
        await asyncio.Event().wait()  # Cancelled when the connection closes.


async def _once(body: bytes) -> AsyncIterator[bytes]:
    yield body


def _end_to_end(headers: Mapping[str, str]) -> CIMultiDict[str]:
    return CIMultiDict(
        pair for pair in headers.items() if pair[0].lower() not in _CONNECTION_HEADERS
    )
