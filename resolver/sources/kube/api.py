"""Authenticated GET requests to one API server, and what can go wrong with them."""

import contextlib
import re
from collections.abc import AsyncIterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import aiohttp
import msgspec
from google.protobuf.message import DecodeError
from yarl import URL

from resolver.core.records import Kind
from resolver.runtime.pacing import Pacer
from resolver.sources.kube.credentials import CredentialError, Credentials
from resolver.sources.kube.framing import MAGIC, FramingError, unwrap
from resolver.sources.transcode import transcode
from resolver.wire import kubernetes_pb2 as wire

PROTOBUF = "application/vnd.kubernetes.protobuf"
JSON = "application/json"

_CONNECT_TIMEOUT = 10.0
_MAX_ERROR_BYTES = 64 * 1024
_READ_BUFFER = 256 * 1024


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


def accept_metadata(as_kind: str) -> str:
    conversion = f"as={as_kind};g=meta.k8s.io;v=v1"
    return f"{PROTOBUF};{conversion},{JSON};{conversion},{JSON}"


class Api:
    def __init__(self, credentials: Credentials, pacer: Pacer) -> None:
        self.pacer = pacer
        self._credentials = credentials
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=_READ_BUFFER,
            # Compression would cost both ends more time than a cluster's network saves.
            headers={"User-Agent": "workload-resolver", "Accept-Encoding": "identity"},
        )

    async def close(self) -> None:
        await self._session.close()

    @contextlib.asynccontextmanager
    async def get(
        self, path: str, query: Mapping[str, str], accept: str, silence: float
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Whatever fails, in the body too, raises `ApiError`. `silence` is the read timeout."""
        try:
            connection = await self._credentials.current()
        except CredentialError as error:
            raise ApiError(0, str(error)) from None
        headers = [("Accept", accept), *connection.headers]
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
                    self._credentials.reject(connection)
                if response.status != 200:
                    raise await _error_of(response)
                answered = True
                yield response
        except TimeoutError:
            raise ApiError(0, f"the API server at {host} does not answer") from None
        except (aiohttp.ClientError, OSError) as error:
            if answered:
                raise StreamCutError(0, f"the connection to {host} broke") from None
            if isinstance(error, aiohttp.ClientSSLError):
                self._credentials.reject(connection)
            raise ApiError(0, f"cannot reach the API server at {host}: {_cause(error)}") from None
        except (FramingError, DecodeError, ValueError, RecursionError) as error:
            raise StreamCutError(0, f"bad reply from {host}: {error}") from None

    async def get_json(self, path: str, timeout: float) -> Any:
        async with self.get(path, {}, JSON, timeout) as response:
            return msgspec.json.decode(await response.read())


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
