"""Receives OTLP over HTTP."""

import asyncio
import io
import math
import socket
from collections.abc import Awaitable, Callable
from itertools import chain
from time import monotonic

from aiohttp import web

from resolver.protocols.otlp.byte_budget import Reservation
from resolver.protocols.otlp.proxy import CALL_BYTES, Headers, Proxy
from resolver.protocols.otlp.replies import JSON, PROTOBUF, error_as_json, response_as_json
from resolver.protocols.otlp.signals import SIGNALS
from resolver.protocols.otlp.status import ExportError, incomplete, malformed, too_slow
from resolver.server.otlp.compression import ENCODINGS, Decompressor, over_limit
from resolver.server.otlp.grpc_reader import ARRIVAL_TIMEOUT
from resolver.server.otlp.headers import forwarded
from resolver.server.otlp.http_server import SenderServer
from resolver.server.otlp.options import OtlpOptions
from resolver.server.tls import Certificates
from resolver.server.transports.http.buffers import Connection

_SIGNALS = {signal.http_path: signal for signal in SIGNALS}
_MAX_HEADER_BYTES = 16 * 1024


async def start_http(
    listener: socket.socket,
    certificates: Certificates | None,
    proxy: Proxy,
    decompressor: Decompressor,
    options: OtlpOptions,
    grace: float,
) -> Callable[[], Awaitable[None]]:
    """Starts the listener, and returns the function that drains it."""
    receiver = _Receiver(proxy, decompressor, options)
    server = SenderServer(receiver.handle, proxy)
    runner = web.ServerRunner(server, shutdown_timeout=grace)
    await runner.setup()
    context = certificates.http_context() if certificates else None
    site = web.SockSite(runner, listener, ssl_context=context, backlog=1024)
    await site.start()

    async def drain() -> None:
        await site.stop()
        # Once its cleanup begins, aiohttp drops whatever else arrives.
        if receiver.arriving:
            await asyncio.wait(receiver.arriving, timeout=grace)
        await runner.cleanup()

    return drain


class _Receiver:
    def __init__(self, proxy: Proxy, decompressor: Decompressor, options: OtlpOptions) -> None:
        self._decompressor = decompressor
        self._proxy = proxy
        self._options = options
        self._limit = options.max_request_bytes
        self.arriving: set[asyncio.Future[None]] = set()
        """One for each body that is being read."""

    async def handle(self, request: web.BaseRequest) -> web.Response:
        connection = request.protocol
        assert isinstance(connection, Connection)
        if connection.is_refused:
            # It was answered and counted while this request waited for its handler.
            return web.Response(status=503)
        content_type = request.headers.get("Content-Type", "").partition(";")[0].strip().lower()
        is_json, options = content_type == JSON, self._options
        try:
            if sum(map(len, chain.from_iterable(request.raw_headers))) > _MAX_HEADER_BYTES:
                raise malformed(f"the headers are over {_MAX_HEADER_BYTES} bytes", 431)
            connection.take_body(request)
            if (signal := _SIGNALS.get(request.path)) is None:
                raise ExportError.of_http(404, f"the paths are {', '.join(_SIGNALS)}")
            if request.method != "POST":
                raise ExportError.of_http(405, "use POST")
            peer = (request.remote or "") if options.peer_is_pod else ""
            names = options.forwarded_names
            headers: Headers = forwarded(request.headers.items(), names) if names else ()
            with Reservation(self._proxy.budget) as memory:
                raw = await self._body(request, content_type, memory)
                response = await self._proxy.export(signal, raw, is_json, peer, headers, memory)
        except ExportError as error:
            self._proxy.count_refusal(error)
            return _refusal(error, is_json)
        body = response_as_json(signal, response) if is_json else response
        return web.Response(body=body, content_type=content_type)

    async def _body(
        self, request: web.BaseRequest, content_type: str, memory: Reservation
    ) -> bytes:
        encoding = request.headers.get("Content-Encoding", "").lower()
        if content_type not in (JSON, PROTOBUF):
            raise malformed(f"Content-Type must be {PROTOBUF} or {JSON}", 415)
        if encoding not in ENCODINGS and encoding not in ("", "identity"):
            raise malformed(f"Content-Encoding must be absent, or {', '.join(ENCODINGS)}", 415)
        self._require_fit(request.content_length or 0)
        content = request.content
        raw = content.read_nowait() if content.is_eof() else await self._receive(request, memory)
        self._require_fit(len(raw))
        if encoding not in ENCODINGS:
            return raw
        memory.resize(CALL_BYTES + len(raw))
        await self._proxy.pace()
        return await self._decompressor.decompress(encoding, raw, memory)

    async def _receive(self, request: web.BaseRequest, memory: Reservation) -> bytes:
        """Reads a body that is still arriving, which the budget may stop to make room."""
        budget, deadline = self._proxy.budget, asyncio.timeout(ARRIVAL_TIMEOUT)
        memory.declared_size = request.content_length or 0
        memory.resize(CALL_BYTES)

        def stop() -> None:
            if not deadline.expired():
                deadline.reschedule(0)

        budget.arriving[memory] = monotonic(), stop
        self.arriving.add(arrived := asyncio.get_running_loop().create_future())
        try:
            async with deadline:
                return await self._read(request, memory)
        except (OSError, web.RequestPayloadError):
            if memory in budget.arriving:
                raise incomplete() from None
            raise too_slow() from None
        finally:
            budget.arriving.pop(memory, None)
            self.arriving.remove(arrived)
            arrived.set_result(None)

    async def _read(self, request: web.BaseRequest, memory: Reservation) -> bytes:
        if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        # A list of chunks would take many times the size of a body that comes byte by byte.
        body = io.BytesIO()
        while chunk := await request.content.readany():
            size = body.tell() + len(chunk)
            self._require_fit(size)
            memory.resize(CALL_BYTES + size)
            body.write(chunk)
        return body.getvalue()

    def _require_fit(self, size: int) -> None:
        if size > self._limit:
            raise over_limit(self._limit)


def _refusal(error: ExportError, is_json: bool) -> web.Response:
    response = web.Response(
        status=error.http_status,
        body=error_as_json(error) if is_json else error.status(),
        content_type=JSON if is_json else PROTOBUF,
    )
    if error.retry_delay is not None:
        response.headers["Retry-After"] = str(math.ceil(error.retry_delay))
    if error.http_status == 405:
        response.headers["Allow"] = "POST"
    return response
