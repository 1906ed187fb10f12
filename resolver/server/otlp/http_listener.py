"""Receives OTLP over HTTP."""

import asyncio
import math
import socket
import zlib
from collections.abc import Awaitable, Callable

from aiohttp import web

from resolver.protocols.otlp.proxy import Headers, Proxy
from resolver.protocols.otlp.replies import JSON, PROTOBUF, error_as_json, response_as_json
from resolver.protocols.otlp.signals import SIGNALS
from resolver.protocols.otlp.status import ExportError, malformed, too_large, unavailable
from resolver.server.otlp.options import OtlpOptions
from resolver.server.otlp.upstream import GZIP_WINDOW, forwarded
from resolver.server.tls import Certificates

_SIGNALS = {signal.http_path: signal for signal in SIGNALS}
# A body that stops coming must give its share of the bytes in flight back.
_BODY_TIMEOUT = 30
_MAX_GZIP_MEMBERS = 64


async def start_http(
    listener: socket.socket,
    certificates: Certificates | None,
    proxy: Proxy,
    options: OtlpOptions,
    grace: float,
) -> Callable[[], Awaitable[None]]:
    """Returns the function that drains it."""
    # aiohttp's own decompression would take a body that is cut short.
    receiver = _Receiver(proxy, options)
    server = web.Server(receiver.handle, access_log=None, auto_decompress=False)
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
    def __init__(self, proxy: Proxy, options: OtlpOptions) -> None:
        self._proxy = proxy
        self._options = options
        self._limit = options.max_request_bytes
        self.arriving: set[asyncio.Future[None]] = set()
        """One for each body that is being read."""

    async def handle(self, request: web.BaseRequest) -> web.Response:
        content_type = request.headers.get("Content-Type", "").partition(";")[0].strip().lower()
        is_json, options = content_type == JSON, self._options
        try:
            if (signal := _SIGNALS.get(request.path)) is None:
                raise ExportError.of_http(404, f"the paths are {', '.join(_SIGNALS)}")
            if request.method != "POST":
                raise ExportError.of_http(405, "use POST")
            raw = await self._body(request, content_type)
            peer = request.remote or "" if options.peer_is_pod else ""
            names = options.forwarded_headers
            headers: Headers = forwarded(request.headers.items(), names) if names else ()
            response = await self._proxy.export(signal, raw, is_json, peer, headers)
        except ExportError as error:
            return _refusal(error, is_json)
        body = response_as_json(signal, response) if is_json else response
        return web.Response(body=body, content_type=content_type)

    async def _body(self, request: web.BaseRequest, content_type: str) -> bytes:
        encoding = request.headers.get("Content-Encoding", "").lower()
        try:
            if content_type not in (JSON, PROTOBUF):
                raise ExportError.of_http(415, f"Content-Type must be {PROTOBUF} or {JSON}")
            if encoding not in ("", "identity", "gzip"):
                raise ExportError.of_http(415, "Content-Encoding must be gzip or absent")
            self._require_fit(request.content_length or 0)
            content = request.content
            raw = content.read_nowait() if content.is_eof() else await self._receive(request)
            self._require_fit(len(raw))
            return self._inflate(raw) if encoding == "gzip" else raw
        except ExportError as error:
            self._proxy.count_refusal(error)
            raise

    async def _receive(self, request: web.BaseRequest) -> bytes:
        chunks, size = [], 0
        self.arriving.add(arrived := asyncio.get_running_loop().create_future())
        try:
            if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
                request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            async with asyncio.timeout(_BODY_TIMEOUT):
                while chunk := await request.content.readany():
                    self._require_fit(size + len(chunk))
                    self._proxy.admit(len(chunk))
                    size += len(chunk)
                    chunks.append(chunk)
        except (OSError, web.RequestPayloadError):
            raise unavailable("the body did not arrive whole") from None
        finally:
            self._proxy.in_flight -= size
            self.arriving.remove(arrived)
            arrived.set_result(None)
        return b"".join(chunks)

    def _inflate(self, packed: bytes) -> bytes:
        members, size = [], 0
        for _ in range(_MAX_GZIP_MEMBERS):
            inflater = zlib.decompressobj(GZIP_WINDOW)
            try:
                members.append(inflater.decompress(packed, self._limit - size + 1))
            except zlib.error:
                raise malformed("the body is not gzip") from None
            size += len(members[-1])
            self._require_fit(size)
            if not inflater.eof:
                raise malformed("the gzip body is cut short")
            if not (packed := inflater.unused_data):
                return b"".join(members)
        raise malformed(f"the gzip body has over {_MAX_GZIP_MEMBERS} members")

    def _require_fit(self, size: int) -> None:
        if size > self._limit:
            raise too_large(f"the request is over the limit of {self._limit} bytes")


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
