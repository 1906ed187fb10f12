"""The real API server: what it is, the bare download from it, and changes to its pods."""

import itertools
import json
import random
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path

import yaml

from bench import layout, pods
from bench.cluster import reference_to
from bench.workers import Worker
from testbed.api import Api

PROTOBUF = "application/vnd.kubernetes.protobuf"

# Each takes the API server several milliseconds, on the cores that we are measured on.
_CHURN_ROUNDS_PER_SECOND = 3


class LiveCluster:
    """A cluster from `bench.cluster`, by its kubeconfig."""

    def __init__(self, kubeconfig: Path, pod_count: int) -> None:
        config = yaml.safe_load(kubeconfig.read_text())
        cluster = config["clusters"][0]["cluster"]
        self.kubeconfig, self.pod_count = kubeconfig, pod_count
        self._url, self._ca = cluster["server"], cluster["certificate-authority"]
        self._token = config["users"][0]["user"]["token"]
        self.api = Api(self._url, self._ca, self._token)
        self._newcomers = itertools.count(layout.FIRST_NEWCOMER)

    def facts(self) -> dict[str, object]:
        query = (
            "watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan"
            "&allowWatchBookmarks=true&timeoutSeconds=1"
        )
        first_event = self.api.request("GET", f"/api/v1/namespaces?{query}").partition(b"\n")[0]
        return {
            "kube-apiserver": json.loads(self.api.request("GET", "/version"))["gitVersion"],
            "streaming lists": json.loads(first_event)["type"] != "ERROR",
        }

    def await_cache(self) -> None:
        """Fetches the pod list and discards it, which waits for the server's own cache."""
        command = ["curl", "--disable", "--silent", "--show-error", "--fail", "--http1.1"]
        command += ["--noproxy", "*", "--cacert", self._ca, "--header", "@-"]
        subprocess.run(
            [*command, f"{self._url}/api/v1/pods?resourceVersion=0"],
            input=f"Authorization: Bearer {self._token}\nAccept: {PROTOBUF}\n".encode(),
            stdout=subprocess.DEVNULL,
            check=True,
        )

    def create_pod(self) -> layout.Newcomer:
        """Adds a pod that has no address yet."""
        pod = layout.Newcomer(next(self._newcomers), layout.Pod(random.randrange(self.pod_count)))
        owner = self.api.get("apps/v1", "ReplicaSet", pod.namespace, pod.deployment.replica_set())
        self.api.create(pods.manifest(pod, reference_to(owner)))
        return pod

    def start_pod(self, pod: layout.Pod) -> None:
        changes = {"status": pods.status(pod)}
        self.api.patch("v1", "Pod", pod.namespace, pod.name, changes, subresource="status")

    def delete_pod(self, pod: layout.Pod) -> None:
        self.api.delete("v1", "Pod", pod.namespace, pod.name)

    @contextmanager
    def churning(self) -> Iterator[None]:
        """Pods come and go, and some that are being looked up are relabelled."""
        with Worker(_churn, self.kubeconfig, self.pod_count) as worker:
            worker.receive()
            yield
            worker.ask("stop")


def _churn(pipe: Connection, kubeconfig: Path, pod_count: int) -> None:
    cluster = LiveCluster(kubeconfig, pod_count)
    pipe.send("started")
    while not pipe.poll(1 / _CHURN_ROUNDS_PER_SECOND):
        pod = cluster.create_pod()
        cluster.start_pod(pod)
        label = {"metadata": {"labels": {"touched": str(pod.index)}}}
        cluster.api.patch("v1", "Pod", pod.namespace, pod.sibling.name, label)
        cluster.delete_pod(pod)
    pipe.send("stopped")
