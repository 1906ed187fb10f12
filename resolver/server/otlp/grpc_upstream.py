"""Sends exports on over gRPC."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc

from resolver.protocols.otlp.proxy import Headers
from resolver.protocols.otlp.signals import SIGNALS, Signal
from resolver.protocols.otlp.status import ExportError, retry_delay_in
from resolver.server.otlp.headers import RETRY_INFO_TRAILER, STATUS_TRAILER
from resolver.server.otlp.options import OtlpOptions
from resolver.server.otlp.upstream_route import ThrottledLog, Tls, unreachable

_INLINE_GZIP_BYTES = 512 * 1024
_MAX_THREADS = 64


class GrpcUpstream:
    """An `Upstream` with connections of its own to every address of the URL's host."""

    takes_json = False

    def __init__(
        self, options: OtlpOptions, tls: Tls | None, proxy: str, failures: ThrottledLog
    ) -> None:
        self._options = options
        self._failures = failures
        url = options.url
        default_port = "" if url.port else ":443" if tls else ":80"
        self._target = f"dns:///{url.netloc.removesuffix(':')}{default_port}"
        self._credentials = tls and grpc.ssl_channel_credentials(tls.ca, tls.key, tls.cert)
        self._settings = [
            ("grpc.lb_policy_name", "round_robin"),
            # Otherwise a new channel would share the connections of the one that it replaces.
            ("grpc.use_local_subchannel_pool", 1),
            # By default an upstream that is back could go unused for two minutes.
            ("grpc.max_reconnect_backoff_ms", 2000),
            ("grpc.enable_retries", 0),
            ("grpc.http_proxy", proxy) if proxy else ("grpc.enable_http_proxy", 0),
        ]
        self._channel = self._open(grpc.aio)
        self._calls = {each.name: self._channel.unary_unary(each.grpc_path) for each in SIGNALS}
        self._blocking_channel: Any = None
        self._threads = ThreadPoolExecutor(_MAX_THREADS, "otlp-upstream")

    def _open(self, api: Any) -> Any:
        compression = grpc.Compression.Gzip if self._options.upstream_gzip else None
        if self._credentials:
            return api.secure_channel(self._target, self._credentials, self._settings, compression)
        return api.insecure_channel(self._target, self._settings, compression)

    async def send(self, signal: Signal, body: bytes, is_json: bool, headers: Headers) -> bytes:
        options = self._options
        timeout, metadata = options.upstream_timeout, (*options.headers, *headers)
        try:
            if options.upstream_gzip and len(body) > _INLINE_GZIP_BYTES:
                # gRPC compresses on the thread that makes the call, which would stall the loop.
                self._blocking_channel = self._blocking_channel or self._open(grpc)
                call = self._blocking_channel.unary_unary(signal.grpc_path)
                pending = asyncio.wrap_future(self._threads.submit(call, body, timeout, metadata))
            else:
                pending = self._calls[signal.name](body, timeout=timeout, metadata=metadata)
            response: bytes = await pending
        except grpc.RpcError as error:
            # The error's frames refer to it, and that cycle would keep the body in memory.
            error.__traceback__ = None
            raise self._failure(error) from None
        return response

    def _failure(self, error: Any) -> ExportError:
        code, message = error.code(), error.details() or ""
        self._failures.warn(f"{code.name}: {message}")
        connected = self._channel.get_state() is grpc.ChannelConnectivity.READY
        trailers: dict[str, Any] = dict(tuple(error.trailing_metadata() or ()))
        if code is grpc.StatusCode.UNAVAILABLE and not (connected or trailers):
            return unreachable()
        delay = retry_delay_in(trailers.get(STATUS_TRAILER, b""), trailers.get(RETRY_INFO_TRAILER))
        return ExportError.of_grpc(code.value[0], message, delay)

    async def close(self) -> None:
        await self._channel.close(None)
        if self._blocking_channel:
            self._blocking_channel.close()
        self._threads.shutdown(wait=False, cancel_futures=True)
