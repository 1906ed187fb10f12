"""Authenticated GET requests to one API server, and what can go wrong with them."""

import contextlib
import os
import re
import socket
from collections.abc import AsyncIterator, Mapping
from email.utils import mktime_tz, parsedate_tz
from functools import cached_property
from ipaddress import ip_address
from math import inf
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import aiohttp
import msgspec
from google.protobuf.message import DecodeError
from yarl import URL

from resolver.core.keys import parse_address
from resolver.core.records import Kind
from resolver.core.time.window import MAX_CLOCK_SKEW
from resolver.runtime.clock import Clock
from resolver.runtime.pacing import Pacer
from resolver.sources.kube.credentials import Connection, CredentialError, Credentials
from resolver.sources.kube.framing import MAGIC, FramingError, unwrap
from resolver.sources.transcode import transcode
from resolver.wire import kubernetes_pb2 as wire

PROTOBUF = "application/vnd.kubernetes.protobuf"
JSON = "application/json"

_CONNECT_TIMEOUT = 10.0
_MAX_ERROR_BYTES = 64 * 1024
_READ_BUFFER = 256 * 1024
# macOS has another name for the first of these.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}


class ApiError(Exception):
    """A request failed. `status` is 0 where the server gave none."""

    def __init__(self, status: int, message: str, retry_after: float = 0) -> None:
        super().__init__(
            f"the API server said {status}: {message}".rstrip(": ") if status else message
        )
        self.status = status
        self.retry_after = retry_after

    @classmethod
    def from_status(cls, status: wire.Status) -> "ApiError":
        message = status.message[:300].decode(errors="replace")
        return cls(status.code or 500, message, status.details.retry_after_seconds)


class StreamCutError(ApiError):
    """The server had answered, and then the reply broke off."""


class SilenceError(ApiError):
    """Nothing arrived for so long that the connection must be dead."""


class SlowLinkError(ApiError):
    """A list was arriving so slowly that it is better asked for again, now that we ask for gzip."""


class Endpoint(NamedTuple):
    """Where one kind is served."""

    kind: Kind
    version: str
    plural: str
    namespaced: bool

    @property
    def api_version(self) -> str:
        return f"{self.kind[0]}/{self.version}" if self.kind[0] else self.version

    @property
    def label(self) -> str:
        return f"{self.plural}.{self.kind[0]}" if self.kind[0] else self.plural

    def path(self, namespace: str = "", name: str = "") -> str:
        scope = ("namespaces", namespace) if namespace and self.namespaced else ()
        return group_path(self.kind[0], self.version, *scope, self.plural, *filter(None, [name]))


def group_path(group: str, *segments: str) -> str:
    parts = ("apis", group, *segments) if group else ("api", *segments)
    if not all(map(is_path_segment, parts)):
        raise ApiError(404, "no object can have that name")
    return "".join(f"/{quote(part, safe='')}" for part in parts)


def is_path_segment(name: str) -> bool:
    """The API server's own rule for every name."""
    return name not in ("", ".", "..") and "/" not in name and "%" not in name


def accept_header(as_kind: str = "") -> str:
    """Asks for whole objects, or else for their metadata as that kind."""
    if not as_kind:
        return f"{PROTOBUF},{JSON}"
    conversion = f"as={as_kind};g=meta.k8s.io;v=v1"
    return f"{PROTOBUF};{conversion},{JSON};{conversion},{JSON}"


class Api:
    """Sends requests to one API server. It belongs to the event loop that first uses it."""

    def __init__(self, credentials: Credentials, clock: Clock, pacer: Pacer) -> None:
        self.credentials = credentials
        self.clock = clock
        self.pacer = pacer
        self.slow_link = False
        """Set once a list has arrived slowly. A tunnel makes a far server look near."""
        self._server_offset = inf
        """From monotonic time to the server's clock, going by its last reply."""

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, socket_factory=_keepalive_socket),
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=_READ_BUFFER,
            headers={"User-Agent": "workload-resolver"},
        )

    def has_reached(self, time: float) -> bool:
        """Whether the server's own clock can have shown this time by now."""
        return time <= self.clock.monotonic() + self._server_offset + MAX_CLOCK_SKEW

    async def close(self) -> None:
        await self._session.close()

    @contextlib.asynccontextmanager
    async def get(
        self, path: str, query: Mapping[str, str], accept: str, silence: float
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Whatever fails, in the body too, raises `ApiError`. `silence` is the read timeout."""
        try:
            connection = await self.credentials.current()
        except CredentialError as error:
            raise ApiError(0, str(error)) from None
        headers = [("Accept", accept), *connection.headers]
        # Near the server, compression would cost both ends more time than it saves.
        gzip = "watch" not in query and (self.slow_link or not _is_near(connection))
        headers.append(("Accept-Encoding", "gzip" if gzip else "identity"))
        asked = self.clock.monotonic()
        # A password in the address stays out of messages.
        host, answered = re.sub(r"//[^/]*@", "//", connection.host), False
        try:
            async with self._session.get(
                URL(f"{connection.host}{path}?{urlencode(query)}".rstrip("?"), encoded=True),
                headers=headers,
                ssl=connection.tls,
                server_hostname=connection.server_name or None,
                proxy=connection.proxy or None,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(connect=_CONNECT_TIMEOUT, sock_read=silence),
            ) as response:
                if response.status == 401:
                    self.credentials.reject(connection)
                if response.status != 200:
                    raise await _error_of(response)
                answered = True
                self._take_date(response.headers.get("Date", ""), asked)
                yield response
        except TimeoutError:
            raise SilenceError(0, f"the API server at {host} does not answer") from None
        except (aiohttp.ClientError, OSError) as error:
            if answered:
                raise StreamCutError(0, f"the connection to {host} broke") from None
            if isinstance(error, aiohttp.ClientSSLError):
                self.credentials.reject(connection)
            raise ApiError(0, f"cannot reach the API server at {host}: {_cause(error)}") from None
        except (FramingError, DecodeError, ValueError, OverflowError, RecursionError) as error:
            raise StreamCutError(0, f"bad reply from {host}: {error}") from None

    def _take_date(self, header: str, asked: float) -> None:
        # A reply is of use even if its date is not.
        with contextlib.suppress(ValueError, OverflowError):
            if date := parsedate_tz(header):
                server_time = mktime_tz(date)
                self._server_offset = server_time - asked
                self.clock.compare(server_time, asked)

    async def get_json(self, path: str, timeout: float) -> Any:
        async with self.get(path, {}, JSON, timeout) as response:
            return msgspec.json.decode(await response.text("utf-8", "replace"))


def _is_near(connection: Connection) -> bool:
    """Whether the server is on this machine, or is that of the cluster in which we run."""
    host = URL(connection.host).host or ""
    address = parse_address(host)
    loopback = host == "localhost" or (address is not None and ip_address(address).is_loopback)
    in_cluster = host == os.environ.get("KUBERNETES_SERVICE_HOST")
    return (loopback or in_cluster) and not connection.proxy


def _keepalive_socket(address: tuple[Any, ...]) -> socket.socket:
    """The kernel then finds a dead peer under a long, quiet watch, and keeps NAT entries alive."""
    opened = socket.socket(*address[:3])
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE.items():
        if hasattr(socket, name):
            opened.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return opened


def _cause(error: Exception) -> str:
    cause = getattr(error, "certificate_error", None) or getattr(error, "os_error", error)
    return getattr(cause, "strerror", None) or str(cause) or type(cause).__name__


async def _error_of(response: aiohttp.ClientResponse) -> ApiError:
    body = await response.content.read(_MAX_ERROR_BYTES)
    try:
        if body.startswith(MAGIC):
            status = wire.Status.FromString(unwrap(body))
        else:
            status = transcode(msgspec.json.decode(body), wire.Status)
    except (DecodeError, ValueError, RecursionError):
        # Proxies, and the server's own rate limiter, answer in plain text.
        status = wire.Status(
            message=body.strip() or (response.reason or "").encode(errors="replace")
        )
    status.code = response.status
    if (delay := response.headers.get("Retry-After", "")).isdecimal():
        status.details.retry_after_seconds = int(delay[:6])
    return ApiError.from_status(status)
