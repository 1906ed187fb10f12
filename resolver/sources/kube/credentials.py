"""Keeps the credentials for one cluster fresh."""

import asyncio
import contextlib
import logging
import math
import os
import ssl
import tempfile
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from resolver.sources.kube.credential_loader.messages import (
    PLUGIN_FAILED,
    CredentialError,
    Loaded,
    Request,
)
from resolver.sources.kube.credential_loader.network import trusting
from resolver.sources.kube.credential_loader.process import LoaderProcess

__all__ = ["PLUGIN_FAILED", "Connection", "CredentialError", "Credentials", "default_kubeconfig"]

LOAD_TIMEOUT = 20.0
# The kubelet replaces a token with a fifth of its life left, which is at least two minutes.
# A 401 reloads at once, so this only has to be often enough for that to stay rare.
_RELOAD_INTERVAL = 300.0
# Credentials that state their expiry are renewed after this share of their life.
_RENEW_AFTER = 0.8
_RETRY_INTERVAL = 1.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Connection:
    """All that a request to the API server needs. Its times are on the monotonic clock."""

    context: str
    host: str
    headers: tuple[tuple[str, str], ...] = field(repr=False)
    """The credentials, and whom they impersonate. Every request must carry all of them."""
    tls: ssl.SSLContext
    server_name: str
    proxy: str = field(repr=False)
    renew_at: float
    expires_at: float


def default_kubeconfig(*, for_context: bool) -> str:
    """The files to read where none is given; empty for the pod's own service account."""
    if paths := os.environ.get("KUBECONFIG"):
        return paths
    in_cluster = os.environ.get("KUBERNETES_SERVICE_HOST") and not for_context
    return "" if in_cluster else os.path.expanduser("~/.kube/config")


class Credentials:
    """Gives connections to one cluster, and never to another.

    The first load that succeeds pins the cluster for good, so no later edit of the kubeconfig can
    mix a second one into a store. It pins the context too, so that `kubectl config use-context`
    changes nothing. With `follow_current_context`, such a switch counts as a move instead.

    Loading starts at once, so that the child runs while the server's modules are imported.
    """

    def __init__(
        self,
        kubeconfig: str,
        context: str = "",
        timeout: float = LOAD_TIMEOUT,
        *,
        follow_current_context: bool = False,
    ) -> None:
        self.moved = False
        """Whether the last load found that the kubeconfig leads to another cluster."""
        self._kubeconfig = kubeconfig
        self._context = context
        self._follow_current_context = follow_current_context
        self._cluster_id = ""
        self._process = LoaderProcess(timeout)
        self._executor = ThreadPoolExecutor(1)
        self._connection: Connection | None = None
        self._rejected: Connection | None = None
        self._failed = False
        self._attempted = time.monotonic()
        self._loading: Future[Connection] = self._executor.submit(self._load)

    async def current(self) -> Connection:
        """Raises `CredentialError`. Renews in the background while the old ones still work."""
        now, connection = time.monotonic(), self._connection
        if connection is not None and (connection is self._rejected or now > connection.expires_at):
            connection = None
        if connection is not None and now < connection.renew_at and not self._failed:
            return connection
        if self._loading.done() and now > self._attempted + _RETRY_INTERVAL:
            self._loading = self._executor.submit(self._load)
        return connection or await asyncio.shield(asyncio.wrap_future(self._loading))

    def reload(self) -> None:
        """Reads the kubeconfig again in the background, and logs a failure."""
        # A load that has not begun will see the change anyway.
        if self._loading.running() or self._loading.done():
            self._loading = self._executor.submit(self._load)
            self._loading.add_done_callback(_log_failure)

    def reject(self, connection: Connection) -> None:
        """The server refused these credentials, or its certificate no longer matches them."""
        if connection is self._connection:
            self._rejected = connection

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)
        self._process.close()

    def _load(self) -> Connection:
        source = f"kubeconfig {self._kubeconfig}" if self._kubeconfig else "service account"
        try:
            with contextlib.ExitStack() as stack:
                # In a pod nothing is written, so the root file system can be read-only.
                scratch = self._kubeconfig and stack.enter_context(tempfile.TemporaryDirectory())
                request = Request(self._kubeconfig, self._context, self._cluster_id, scratch)
                loaded = self._process.load(request)
                connection = _connection_from(loaded, scratch)
        except CredentialError as error:
            self._failed, self.moved = True, error.moved
            message = f"{source}: {error}"
            raise CredentialError(message, permanent=error.permanent, moved=error.moved) from None
        except (OSError, ValueError) as error:
            self._failed = True
            raise CredentialError(f"{source}: {error}", permanent=True) from None
        finally:
            self._attempted = time.monotonic()
        self._cluster_id = loaded.cluster_id
        if not self._follow_current_context:
            self._context = loaded.context
        self._connection, self._failed, self.moved = connection, False, False
        return connection


def _log_failure(loading: Future[Connection]) -> None:
    error = None if loading.cancelled() else loading.exception()
    if isinstance(error, CredentialError) and not error.moved:
        log.warning("%s", error)


def _connection_from(loaded: Loaded, scratch: str) -> Connection:
    tls = trusting(loaded.authority)
    if not loaded.verify:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    if loaded.identity:
        # The `ssl` module takes a key only from a file.
        with tempfile.NamedTemporaryFile("w", dir=scratch) as file:
            file.write(loaded.identity)
            file.flush()
            try:
                tls.load_cert_chain(file.name, password="")
            except ssl.SSLError:
                problem = "the client certificate and its key are not a matching PEM pair"
                raise CredentialError(problem, permanent=True) from None
    now = time.monotonic()
    renew_at, expires_at = now + _RELOAD_INTERVAL, math.inf
    if loaded.expiry is not None:
        lifetime = loaded.expiry - time.time()
        renew_at, expires_at = now + lifetime * _RENEW_AFTER, now + lifetime
    return Connection(
        context=loaded.context,
        host=loaded.host,
        headers=tuple((name, value) for name, value in loaded.headers),
        tls=tls,
        server_name=loaded.server_name,
        proxy=loaded.proxy,
        renew_at=renew_at,
        expires_at=expires_at,
    )
