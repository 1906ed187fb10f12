"""Starts a program under test, and reads what it costs from the kernel."""

import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil
import urllib3
from prometheus_client.parser import text_string_to_metric_families

from bench.figures import Failure
from testbed.engines import ENGINES
from testbed.waiting import free_port

ROOT = Path(__file__).resolve().parents[1]
RESOLVER = (sys.executable, "-m", "resolver")
OURS = "resolver"
GRPCIO, NGHTTP2 = ENGINES

_START_TIMEOUT = 180.0


def bare_environment(home: object) -> dict[str, str]:
    """Leaves out all that could lead a program to a proxy, or to the developer's own cluster."""
    return {"HOME": str(home), "PATH": os.environ["PATH"]}


class Program:
    """A child process that is ready once constructed, and ends with its `with` block."""

    def __init__(
        self,
        command: Sequence[object],
        ready: str | Callable[[], object],
        env: Mapping[str, object] | None = None,
    ) -> None:
        """`ready` is a line of the log, as polling a port would cost the program time."""
        self._home = tempfile.TemporaryDirectory(prefix="bench-")
        self._log = Path(self._home.name, "log")
        variables = bare_environment(self._home.name)
        variables |= {name: str(value) for name, value in (env or {}).items()}
        with self._log.open("wb") as log:
            began = time.perf_counter()
            self._process = psutil.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=variables,
                cwd=ROOT,
            )
        try:
            while not (ready() if callable(ready) else ready in self.log):
                if self._process.poll() is not None or time.perf_counter() > began + _START_TIMEOUT:
                    raise Failure(f"{command[0]} did not become ready: {self.log[-1500:]}")
                time.sleep(0.005)
            self.seconds_to_ready = time.perf_counter() - began
            self.cpu_to_ready = self.cpu()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._process.poll() is None:
            self._process.kill()
            self._process.wait()
        self._home.cleanup()

    @property
    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def cpu(self) -> float:
        """Returns its CPU seconds so far, with those of its children, ended or not."""
        family = [self._process, *self._process.children(recursive=True)]
        return sum(sum(each.cpu_times()[:4]) for each in family)

    def peak_mib(self) -> float:
        return self._status("VmHWM")

    def reset_peak(self) -> None:
        """Makes `peak_mib` start again from the memory that is resident now."""
        Path(f"/proc/{self._process.pid}/clear_refs").write_text("5")

    def resident_mib(self) -> float:
        return self._status("VmRSS")

    def _status(self, name: str) -> float:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(re.search(rf"{name}:\s*(\d+) kB", status)[1]) / 1024


class Resolver(Program):
    """Runs `resolver serve` on free loopback ports."""

    def __init__(
        self,
        *arguments: object,
        command: Sequence[object] = RESOLVER,
        env: Mapping[str, object] | None = None,
    ) -> None:
        self.port, self.admin_port = free_port(), free_port()
        self.address = f"127.0.0.1:{self.port}"
        listeners = ["--listen", self.address, "--admin-listen", f"127.0.0.1:{self.admin_port}"]
        super().__init__([*command, "serve", *arguments, *listeners], "ready on", env)

    def metric(self, name: str, **labels: str) -> float:
        """Returns the sum of the samples that have these labels."""
        values = [
            sample.value
            for family in text_string_to_metric_families(scrape(self.admin_port))
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        if not values:
            raise Failure(f"there is no metric {name} {labels}")
        return sum(values)


class PeakOfChildren:
    """Samples the total memory of the processes that start in its `with` block, and theirs.

    A page that several of them share is counted once.
    """

    def __enter__(self) -> Self:
        self.mib = 0.0
        self._earlier = set(psutil.Process().children(recursive=True))
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._sample)
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._thread.join()

    def _sample(self) -> None:
        while not self._done.wait(0.05):
            total = 0
            for child in set(psutil.Process().children(recursive=True)) - self._earlier:
                with suppress(psutil.Error):
                    total += child.memory_full_info().pss
            self.mib = max(self.mib, total / 2**20)


def scrape(admin_port: int) -> str:
    return urllib3.request(
        "GET", f"http://127.0.0.1:{admin_port}/metrics", timeout=60
    ).data.decode()
