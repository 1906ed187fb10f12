"""Keeps the credentials for one cluster fresh."""

import asyncio
import contextlib
import json
import os
import signal
import ssl
import subprocess
import sys
import tempfile
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from resolver.core.errors import InputError

LOAD_TIMEOUT = 20.0
PLUGIN_FAILED = "the credential plugin failed"
"""What follows this in a message is the plugin's own output, which may hold secrets."""
# The kubelet replaces a token with a fifth of its life left, which is at least two minutes.
# A 401 reloads at once, so this only has to be often enough for that to stay rare.
_RELOAD_INTERVAL = 300.0
_RETRY_INTERVAL = 1.0


class CredentialError(InputError):
    def __init__(self, message: str, *, permanent: bool = False) -> None:
        super().__init__(message)
        self.permanent = permanent
        """The configuration is at fault, and trying again will not help."""


@dataclass(frozen=True)
class Connection:
    context: str
    host: str
    authorization: str = field(repr=False)
    tls: ssl.SSLContext
    server_name: str
    proxy: str
    renew_at: float


def default_kubeconfig(*, for_context: bool) -> str:
    """The files to read where none is given; empty for the pod's own service account."""
    if paths := os.environ.get("KUBECONFIG"):
        return paths
    in_cluster = os.environ.get("KUBERNETES_SERVICE_HOST") and not for_context
    return "" if in_cluster else os.path.expanduser("~/.kube/config")


class Credentials:
    """Starts to load at once, so that the child runs while the server's modules are imported."""

    def __init__(self, kubeconfig: str, context: str = "", timeout: float = LOAD_TIMEOUT) -> None:
        self._kubeconfig = kubeconfig
        self._context = context
        self._host = ""
        self._timeout = timeout
        self._child: subprocess.Popen[bytes] | None = None
        self._closed = False
        self._executor = ThreadPoolExecutor(1)
        self._connection: Connection | None = None
        self._rejected = False
        self._attempted = time.monotonic()
        self._loading: Future[Connection] = self._executor.submit(self._load)

    async def current(self) -> Connection:
        """Raises `CredentialError`. Renews in the background while the old ones still work."""
        connection = None if self._rejected else self._connection
        if connection is not None and time.time() < connection.renew_at:
            return connection
        if self._loading.done() and time.monotonic() > self._attempted + _RETRY_INTERVAL:
            self._loading = self._executor.submit(self._load)
        return connection or await asyncio.shield(asyncio.wrap_future(self._loading))

    async def reload(self) -> Connection:
        """Reads the kubeconfig anew, whichever context and server it now names."""
        self._context = self._host = ""
        self._loading = self._executor.submit(self._load)
        return await asyncio.shield(asyncio.wrap_future(self._loading))

    def reject(self, connection: Connection) -> None:
        """The server refused these credentials, or its certificate no longer matches them."""
        if connection is self._connection:
            self._rejected = True

    def close(self) -> None:
        self._closed = True
        self._executor.shutdown(wait=False, cancel_futures=True)
        self._kill_child()

    def _kill_child(self) -> None:
        if self._child is not None and self._child.returncode is None:
            # The group holds the credential plugin too.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._child.pid, signal.SIGKILL)

    def _load(self) -> Connection:
        source = f"kubeconfig {self._kubeconfig}" if self._kubeconfig else "service account"
        try:
            with contextlib.ExitStack() as stack:
                # In a pod nothing is written, so the root file system can be read-only.
                scratch = self._kubeconfig and stack.enter_context(tempfile.TemporaryDirectory())
                connection = self._connect(self._run_child(scratch), scratch)
        except CredentialError as error:
            raise CredentialError(f"{source}: {error}", permanent=error.permanent) from None
        except (OSError, ValueError) as error:
            raise CredentialError(f"{source}: {error}", permanent=True) from None
        finally:
            self._attempted = time.monotonic()
        # Neither `kubectl config use-context` nor an edit may mix another cluster into the store.
        if self._host not in ("", connection.host):
            raise CredentialError(f"{source} now names another server; restart to watch that one")
        self._context, self._host = connection.context, connection.host
        self._connection, self._rejected = connection, False
        return connection

    def _run_child(self, scratch: str) -> bytes:
        script = os.path.join(os.path.dirname(__file__), "credential_loader.py")
        self._child = child = subprocess.Popen(
            [sys.executable, "-P", script, self._kubeconfig, self._context, scratch],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        with child:
            try:
                output, _ = child.communicate(timeout=0 if self._closed else self._timeout)
            except subprocess.TimeoutExpired:
                self._kill_child()
                problem = f"the credential plugin gave no answer in {self._timeout:g} s"
                raise CredentialError(problem) from None
        if child.returncode:
            raise CredentialError(f"loading it ended with status {child.returncode}")
        return output

    @staticmethod
    def _connect(output: bytes, scratch: str) -> Connection:
        loaded = json.loads(output)
        if "plugin_error" in loaded:
            raise CredentialError(f"{PLUGIN_FAILED}: {loaded['plugin_error']}")
        if "error" in loaded:
            raise CredentialError(loaded["error"], permanent=True)
        if not loaded["authorization"].isprintable():
            raise CredentialError("the token has a line break in it", permanent=True)
        tls = ssl.create_default_context(cadata=loaded["authority"] or None)
        # Python 3.13 is stricter than kubectl, and refuses the CAs of older clusters.
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if not loaded["verify"]:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        if loaded["identity"]:
            with tempfile.NamedTemporaryFile("w", dir=scratch) as file:
                file.write(loaded["identity"])
                file.flush()
                tls.load_cert_chain(file.name, password="")
        now = time.time()
        lifetime = (loaded["expiry"] - now) * 0.8 if loaded["expiry"] else _RELOAD_INTERVAL
        return Connection(
            loaded["context"],
            loaded["host"],
            loaded["authorization"],
            tls,
            loaded["server_name"],
            loaded["proxy"],
            now + lifetime,
        )
