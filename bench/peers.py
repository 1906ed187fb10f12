"""Other programs that do the same job, each started from a binary that the user supplies."""

import json
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from bench.load.generator import poll
from bench.load.http2 import Subscription
from bench.programs import Program
from bench.protobuf import integer
from testbed.waiting import free_port

COLLECTOR, BEYLA, MIXER = "Collector", "Beyla", "Mixer"


class Collector(Program):
    """The OpenTelemetry Collector with the `k8s_attributes` processor.

    It does our job: it follows real owners, and answers a sender only after the upstream has.
    """

    def __init__(self, binary: Path, kubeconfig: Path, upstream: str, protocol: str) -> None:
        self.otlp_ports = {"grpc": free_port(), "http": free_port()}
        listeners = {key: {"endpoint": f"127.0.0.1:{at}"} for key, at in self.otlp_ports.items()}
        exporter = f"otlp_{protocol}"
        pipeline = {
            "receivers": ["otlp"],
            "processors": ["k8s_attributes"],
            "exporters": [exporter],
        }
        config = {
            "receivers": {"otlp": {"protocols": listeners}},
            "processors": {
                "k8s_attributes": {
                    "auth_type": "kubeConfig",
                    "wait_for_metadata": True,
                    "wait_for_metadata_timeout": "300s",
                    "extract": {"deployment_name_from_replicaset": False},
                    "pod_association": [
                        {"sources": [{"from": "resource_attribute", "name": name}]}
                        for name in ("k8s.pod.ip", "k8s.pod.uid")
                    ],
                }
            },
            "exporters": {
                exporter: {
                    "endpoint": f"http://{upstream}",
                    "tls": {"insecure": True},
                    "compression": "none",
                    "sending_queue": {"enabled": False},
                    "retry_on_failure": {"enabled": False},
                }
            },
            "service": {
                "telemetry": {"metrics": {"level": "none"}},
                "pipelines": {"traces": pipeline},
            },
        }
        env = {"KUBECONFIG": kubeconfig, "CONFIG": json.dumps(config)}
        super().__init__([binary, "--config", "env:CONFIG"], "Everything is ready", env)


class Beyla(Program):
    """Beyla's `k8s-cache`. It listens before it has synced, and tells only a subscriber when."""

    _SYNC_FINISHED = integer(1, 3)

    def __init__(self, binary: Path, kubeconfig: Path) -> None:
        self.port = free_port()
        env = {"KUBECONFIG": kubeconfig, "BEYLA_K8S_CACHE_PORT": self.port}
        super().__init__([binary], self._synced, env)

    def snapshot(self, since: int = 0) -> Iterator[bytes]:
        """Returns the events up to the end marker."""
        path = "/informer.EventStreamService/Subscribe"
        with closing(Subscription(self.port, path, integer(1, since))) as link:
            while True:
                for _, event in link.receive() if poll([link]) else ():
                    if event == self._SYNC_FINISHED:
                        return
                    yield event

    def _synced(self) -> bool:
        try:
            # Objects are filtered by time, so the wait is for the sync and not for their delivery.
            list(self.snapshot(since=2**32 - 1))
        except ConnectionRefusedError:
            return False
        return True


class Mixer(Program):
    """Mixer's `kubernetesenv` adapter behind gRPC. It logs `listening` once it has synced."""

    def __init__(self, binary: Path, kubeconfig: Path) -> None:
        self.port = free_port()
        command = [binary, "-kubeconfig", kubeconfig, "-listen", f"127.0.0.1:{self.port}"]
        super().__init__(command, "listening")
