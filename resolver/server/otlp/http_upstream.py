"""Sends exports on over HTTP."""

import asyncio
import time
import traceback
import zlib
from email.utils import parsedate_to_datetime

import aiohttp
from yarl import URL

from resolver.protocols.handlers import MAX_MESSAGE_BYTES
from resolver.protocols.otlp.proxy import Headers
from resolver.protocols.otlp.replies import JSON, PROTOBUF, read_error_message, read_response
from resolver.protocols.otlp.signals import SIGNALS, Signal
from resolver.protocols.otlp.status import ExportError
from resolver.server.otlp.options import OtlpOptions
from resolver.server.otlp.upstream_route import ThrottledLog, Tls, unreachable

_GZIP_WINDOW = 16 + zlib.MAX_WBITS


class HttpUpstream:
    """An `Upstream` with a pool of connections of its own."""

    takes_json = True

    def __init__(
        self, options: OtlpOptions, tls: Tls | None, proxy: str, failures: ThrottledLog
    ) -> None:
        self._options = options
        self._failures = failures
        base = options.url.geturl().rstrip("/")
        self._urls = {signal.name: URL(base + signal.http_path) for signal in SIGNALS}
        self._headers = list(options.headers)
        if options.upstream_gzip:
            self._headers.append(("Content-Encoding", "gzip"))
        self._session = aiohttp.ClientSession(
            # The bytes in flight bound the connections.
            connector=aiohttp.TCPConnector(limit=0, ssl=tls.context if tls else True),
            timeout=aiohttp.ClientTimeout(total=options.upstream_timeout),
            proxy=proxy or None,
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def send(self, signal: Signal, body: bytes, is_json: bool, headers: Headers) -> bytes:
        if self._options.upstream_gzip:
            body = await asyncio.to_thread(zlib.compress, body, zlib.Z_BEST_SPEED, _GZIP_WINDOW)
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
            self._failures.warn("no answer in time")
            raise ExportError.of_http(504, "the upstream did not answer in time") from None
        except aiohttp.ClientError as error:
            # A proxy's refusal would print its URL, which may hold a password.
            refused = isinstance(error, aiohttp.ClientHttpProxyError)
            self._failures.warn("the proxy refused the connection" if refused else str(error))
            # aiohttp's frames refer to the error, and that cycle would keep the body in memory.
            traceback.clear_frames(error.__traceback__)
            raise unreachable() from None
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
        self._failures.warn(f"HTTP {status}: {error}")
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
