"""A one-member etcd on loopback whose state can be saved and put back."""

import shutil
import time
from pathlib import Path
from typing import Any

import urllib3

from testbed import binaries
from testbed.child import Child
from testbed.waiting import free_port


class Etcd:
    def __init__(self, folder: Path) -> None:
        self.url = f"http://127.0.0.1:{free_port()}"
        self._data = folder / "etcd"
        peer_url = f"http://127.0.0.1:{free_port()}"
        self.process = Child(
            [
                binaries.find("etcd"),
                f"--data-dir={self._data}",
                f"--listen-client-urls={self.url}",
                f"--advertise-client-urls={self.url}",
                f"--listen-peer-urls={peer_url}",
                f"--initial-advertise-peer-urls={peer_url}",
                f"--initial-cluster=default={peer_url}",
                f"--quota-backend-bytes={8 << 30}",
                "--unsafe-no-fsync",
                # A lone member still waits for an election before it serves.
                "--heartbeat-interval=20",
                "--election-timeout=200",
                # A short log keeps a saved state quick to start from.
                "--snapshot-count=1000",
            ],
            folder / "etcd.log",
        )

    def start(self, state: Path | None = None) -> None:
        """Start, from a copy of a saved `state` if one is given."""
        if state is not None:
            shutil.rmtree(self._data, ignore_errors=True)
            shutil.copytree(state, self._data)
        self.process.start(self._is_ready)

    def save(self, destination: Path) -> None:
        # etcd acknowledges a write up to 100 ms before its database file has it.
        time.sleep(0.25)
        # A frozen process's files are as consistent as after a crash, and no watch is broken.
        with self.process.frozen():
            shutil.copytree(self._data, destination, ignore=shutil.ignore_patterns("*.tmp"))

    def shrink(self) -> None:
        """Drop all history and give the space back."""
        revision = self._call("maintenance/status")["header"]["revision"]
        self._call("kv/compaction", revision=revision, physical=True)
        self._call("maintenance/defragment")

    def _call(self, method: str, **fields: object) -> Any:
        url = f"{self.url}/v3/{method}"
        reply = urllib3.request("POST", url, json=fields, retries=False, timeout=120)
        if reply.status != 200:
            raise RuntimeError(f"etcd answered {method} with {reply.status}: {reply.data!r}")
        return reply.json()

    def _is_ready(self) -> bool:
        try:
            reply = urllib3.request("GET", f"{self.url}/health", retries=False, timeout=2)
        except urllib3.exceptions.HTTPError:
            return False
        return reply.status == 200
