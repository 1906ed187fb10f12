"""Sends exports on, over gRPC or HTTP."""

import asyncio
import logging
import ssl
import time
import traceback
import zlib
from collections.abc import Collection, Iterable
from email.utils import parsedate_to_datetime
from typing import Any

import aiohttp
import grpc
from yarl import URL

from resolver.core.errors import InputError
from resolver.protocols.handlers import MAX_MESSAGE_BYTES
from resolver.protocols.otlp.proxy import Headers, Upstream
from resolver.protocols.otlp.replies import JSON, PROTOBUF, read_error_message, read_response
from resolver.protocols.otlp.signals import SIGNALS, Signal
from resolver.protocols.otlp.status import ExportError, retry_delay_in
from resolver.server.otlp.options import UpstreamOptions

STATUS_TRAILER = "grpc-status-details-bin"
RETRY_INFO_TRAILER = "google.rpc.retryinfo-bin"
"""The only place where the Python SDK looks for a retry delay."""
GZIP_WINDOW = 16 + zlib.MAX_WBITS

# The cause goes to the log only, as it names addresses inside the cluster.
_UNREACHABLE = "the upstream cannot be reached"
_LOG_INTERVAL = 30

log = logging.getLogger(__name__)


def open_upstream(options: UpstreamOptions) -> Upstream:
    context = _tls_context(options) if options.url.scheme == "https" else None
    return _Grpc(options) if options.protocol == "grpc" else _Http(options, context)


def forwarded(headers: Iterable[Any], names: Collection[str]) -> Headers:
    """Those of a sender's headers that are listed, and that both protocols can carry."""
    return [
        (name.lower(), value)
        for name, value in headers
        if name.lower() in names and value.isascii() and value.isprintable()
    ]


class _FailureLog:
    def __init__(self) -> None:
        self._quiet_until = 0.0

    def note(self, cause: str) -> None:
        if (now := time.monotonic()) >= self._quiet_until:
            self._quiet_until = now + _LOG_INTERVAL
            log.warning("the OTLP upstream failed: %s", cause)


class _Grpc:
    takes_json = False

    def __init__(self, options: UpstreamOptions) -> None:
        self._options = options
        self._failures = _FailureLog()
        url, secure = options.url, options.url.scheme == "https"
        default_port = "" if url.port else ":443" if secure else ":80"
        target = f"dns:///{url.netloc.removesuffix(':')}{default_port}"
        settings = [
            ("grpc.lb_policy_name", "round_robin"),
            # By default an upstream that is back could go unused for two minutes.
            ("grpc.max_reconnect_backoff_ms", 2000),
            ("grpc.enable_retries", 0),
            ("grpc.enable_http_proxy", 0),
        ]
        compression = grpc.Compression.Gzip if options.gzip else None
        if secure:
            files = (options.ca, options.key, options.cert)
            credentials = grpc.ssl_channel_credentials(
                *[path.read_bytes() if path else None for path in files]
            )
            self._channel = grpc.aio.secure_channel(target, credentials, settings, compression)
        else:
            self._channel = grpc.aio.insecure_channel(target, settings, compression)
        self._calls: dict[str, Any] = {
            signal.name: self._channel.unary_unary(f"/{signal.service}/Export")
            for signal in SIGNALS
        }

    async def send(self, signal: Signal, body: bytes, is_json: bool, headers: Headers) -> bytes:
        options = self._options
        metadata = (*options.headers, *headers)
        try:
            response: bytes = await self._calls[signal.name](
                body, timeout=options.timeout, metadata=metadata
            )
        except grpc.aio.AioRpcError as error:
            raise self._failure(error) from None
        return response

    def _failure(self, error: grpc.aio.AioRpcError) -> ExportError:
        code, message = error.code(), error.details() or ""
        self._failures.note(f"{code.name}: {message}")
        connected = self._channel.get_state() is grpc.ChannelConnectivity.READY
        trailers: dict[str, Any] = dict(tuple(error.trailing_metadata() or ()))
        if code is grpc.StatusCode.UNAVAILABLE and not (connected or trailers):
            return ExportError.of_http(503, _UNREACHABLE)
        delay = retry_delay_in(trailers.get(STATUS_TRAILER, b""), trailers.get(RETRY_INFO_TRAILER))
        return ExportError.of_grpc(code.value[0], message, delay)

    async def close(self) -> None:
        await self._channel.close(None)


class _Http:
    takes_json = True

    def __init__(self, options: UpstreamOptions, context: ssl.SSLContext | None) -> None:
        self._options = options
        self._failures = _FailureLog()
        base = options.url.geturl().rstrip("/")
        self._urls = {signal.name: URL(base + signal.http_path) for signal in SIGNALS}
        self._headers = [*options.headers, *[("Content-Encoding", "gzip")] * options.gzip]
        self._session = aiohttp.ClientSession(
            # The bytes in flight bound the connections.
            connector=aiohttp.TCPConnector(limit=0, ssl=context or True),
            timeout=aiohttp.ClientTimeout(total=options.timeout),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def send(self, signal: Signal, body: bytes, is_json: bool, headers: Headers) -> bytes:
        if self._options.gzip:
            body = await asyncio.to_thread(zlib.compress, body, zlib.Z_BEST_SPEED, GZIP_WINDOW)
        try:
            async with self._session.post(
                self._urls[signal.name],
                data=body,
                headers=[("Content-Type", JSON if is_json else PROTOBUF), *self._headers, *headers],
                # A redirect would take our headers to whoever it names.
                allow_redirects=False,
            ) as response:
                reply = b""
                while len(reply) < MAX_MESSAGE_BYTES and (more := await response.content.readany()):
                    reply += more
        except TimeoutError:
            self._failures.note("no answer in time")
            raise ExportError.of_http(504, "the upstream did not answer in time") from None
        except aiohttp.ClientError as error:
            self._failures.note(str(error))
            # aiohttp's frames refer to the error, and that cycle would keep the body in memory.
            traceback.clear_frames(error.__traceback__)
            raise ExportError.of_http(503, _UNREACHABLE) from None
        if 200 <= response.status < 300:
            return read_response(signal, response.content_type, reply) if reply else b""
        raise self._failure(response, reply)

    def _failure(self, response: aiohttp.ClientResponse, reply: bytes) -> ExportError:
        status = response.status
        message = read_error_message(response.content_type, reply)
        delay = _seconds(response.headers.get("Retry-After", ""))
        error = ExportError.of_http(
            status if status >= 400 else 502, message or f"the upstream answered {status}", delay
        )
        self._failures.note(f"HTTP {status}: {error}")
        return error

    async def close(self) -> None:
        await self._session.close()


def _seconds(retry_after: str) -> float | None:
    try:
        if retry_after.isdecimal():
            return float(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return None


def _tls_context(options: UpstreamOptions) -> ssl.SSLContext:
    """Also checks the files for gRPC, which would only fail each call."""
    try:
        context = ssl.create_default_context(cafile=options.ca)
    except OSError:
        raise InputError(f"{options.ca} is not a readable file of PEM certificates") from None
    if options.cert:
        try:
            context.load_cert_chain(options.cert, options.key, password="")
        except OSError:
            problem = "are not a readable PEM certificate and its own unencrypted key"
            raise InputError(f"{options.cert} and {options.key} {problem}") from None
    return context
