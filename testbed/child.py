"""A server process that logs to a file and does not outlive the interpreter."""

import atexit
import os
import signal
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from testbed.waiting import eventually


class Child:
    """Can be started again after it was killed."""

    def __init__(self, command: Sequence[str | Path], log: Path, user: str | None = None) -> None:
        self.command = [str(word) for word in command]
        self.log = log
        self._user = user
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def pid(self) -> int:
        if self._process is None:
            raise RuntimeError(f"{self.command[0]} is not started")
        return self._process.pid

    def start(self, is_ready: Callable[[], object], timeout: float = 120) -> None:
        if self.running:
            raise RuntimeError(f"{self.command[0]} is already running")
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, user=self._user
            )
        atexit.register(self.kill)
        try:
            eventually(lambda: not self.running or is_ready(), timeout, interval=0.05)
        except AssertionError:
            self.kill()
        if not self.running:
            last_lines = "\n".join(self.log.read_text(errors="replace").splitlines()[-20:])
            raise RuntimeError(f"{self.command[0]} did not become ready:\n{last_lines}")

    def kill(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None
            atexit.unregister(self.kill)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Suspend the process. Its connections stay open."""
        os.kill(self.pid, signal.SIGSTOP)
        try:
            os.waitpid(self.pid, os.WUNTRACED)
            yield
        finally:
            os.kill(self.pid, signal.SIGCONT)
