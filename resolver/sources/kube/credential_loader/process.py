"""The parent's side: starts children, a few at a time, and ends those that hang."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from dataclasses import asdict

from resolver.sources.kube.credential_loader.messages import CredentialError, Loaded, Request

# A child takes about 30 MiB, and its plugin often more, so the whole process shares these slots.
# Each child starts in a quick slot. One that takes longer must move to a slow slot, so that hung
# plugins cannot hold up the clusters whose credentials load promptly.
_QUICK_SLOTS = threading.Semaphore(3)
_SLOW_SLOTS = threading.Semaphore(3)
_QUICK_SECONDS = 3.0
# A child that is asked to stop first finishes renewing an OIDC token, which it must not lose.
_STOP_SECONDS = 30.0

# The child gets our import path, and so runs the same code, however we were installed.
_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[2:];"
    "from resolver.sources.kube.credential_loader.main import main; main(sys.argv[1])"
)


class LoaderProcess:
    """Loads credentials in a child process. One thread may call `load`, and any may `close`."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._child: subprocess.Popen[bytes] | None = None
        self._closed = False
        self._lock = threading.Lock()

    def load(self, request: Request) -> Loaded:
        """Raises `CredentialError`. The timeout does not count the wait for a slot."""
        output = self._run_from_a_quick_slot(request)
        if output is None:
            with _SLOW_SLOTS, self._running(request) as child:
                output = self._await_output(child, self._timeout)
        reply = json.loads(output)
        if "error" in reply:
            # A plugin's or a provider's words must not steer the terminal or forge a log line.
            text = "".join(each if each.isprintable() else " " for each in reply["error"])
            message = " ".join(text.split())
            raise CredentialError(message, permanent=reply["permanent"], moved=reply["moved"])
        return Loaded(**reply["loaded"])

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._child is not None:
                self._child.terminate()

    def _run_from_a_quick_slot(self, request: Request) -> bytes | None:
        """None if the child was slow and no slow slot was free, so that it had to be stopped."""
        with contextlib.ExitStack() as slot:
            slot.enter_context(_QUICK_SLOTS)
            with self._running(request) as child:
                quick = min(_QUICK_SECONDS, self._timeout)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    return _output_of(child, quick)
                if not _SLOW_SLOTS.acquire(blocking=False):
                    return None
                slot.close()
                slot.callback(_SLOW_SLOTS.release)
                return self._await_output(child, self._timeout - quick)

    def _await_output(self, child: subprocess.Popen[bytes], seconds: float) -> bytes:
        try:
            return _output_of(child, seconds)
        except subprocess.TimeoutExpired:
            problem = f"the credential plugin gave no answer in {self._timeout:g} s"
            raise CredentialError(problem) from None

    @contextlib.contextmanager
    def _running(self, request: Request) -> Iterator[subprocess.Popen[bytes]]:
        """Starts a child, and leaves neither it nor a hung plugin behind."""
        with self._lock:
            if self._closed:
                raise CredentialError("no longer needed")
            self._child = child = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM, json.dumps(asdict(request)), *sys.path],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                process_group=0,
            )
        with child:
            try:
                yield child
            finally:
                child.terminate()
                try:
                    child.wait(_STOP_SECONDS)
                except subprocess.TimeoutExpired:
                    os.killpg(child.pid, signal.SIGKILL)


def _output_of(child: subprocess.Popen[bytes], seconds: float) -> bytes:
    output, _ = child.communicate(timeout=seconds)
    if child.returncode:
        raise CredentialError(f"loading it ended with status {child.returncode}")
    return output
