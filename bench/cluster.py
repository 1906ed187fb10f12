"""A control plane filled with a large cluster. `bench.layout` knows every name in it.

`python -m bench.cluster CACHE` fills the cache and serves the cluster until interrupted.
"""

import argparse
import signal
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from bench import layout, pods
from testbed.api import Api
from testbed.control_plane import ControlPlane
from testbed.rest import Object

DEFAULT_POD_COUNT = 20_000

# Raise this when the objects change, so that older caches are not used.
CONTENT_VERSION = 1
_WRITERS = 6


@contextmanager
def filled_cluster(
    cache: Path, pod_count: int = DEFAULT_POD_COUNT, *, api_server_flags: Sequence[str] = ()
) -> Iterator[ControlPlane]:
    """Run a copy of the cached cluster, so that a benchmark may change it freely."""
    state = _cache_entry(cache, pod_count) / "etcd"
    with ControlPlane(state=state, api_server_flags=api_server_flags) as plane:
        yield plane


def objects(pod_count: int) -> Iterator[Object]:
    """Yields the cluster as a snapshot has it, without an API server."""

    def stored(manifest: Object) -> Object:
        manifest["metadata"]["uid"] = layout.uid(manifest["metadata"]["name"])
        return manifest

    for pod in map(layout.Pod, range(pod_count)):
        if pod.index % layout.PODS_PER_DEPLOYMENT == 0:
            yield (owner := stored(_deployment(pod.deployment, layout.PODS_PER_DEPLOYMENT)))
            for revision in range(1, layout.REPLICA_SETS_PER_DEPLOYMENT + 1):
                yield (replica_set := stored(_replica_set(pod.deployment, revision, 0, owner)))
        yield stored(pods.manifest(pod, reference_to(replica_set))) | {"status": pods.status(pod)}


def fill(api: Api, pod_count: int = DEFAULT_POD_COUNT) -> None:
    """Create `layout.Pod(0)` onwards with their owners and nodes."""
    families: dict[layout.Deployment, list[layout.Pod]] = {}
    nodes: dict[layout.Node, None] = {}
    for pod in map(layout.Pod, range(pod_count)):
        families.setdefault(pod.deployment, []).append(pod)
        nodes[pod.node] = None
    for namespace in sorted({deployment.namespace for deployment in families}):
        api.ensure_namespace(namespace)
    for node in nodes:
        api.create(_node(node))
    with ThreadPoolExecutor(_WRITERS) as writers:
        list(writers.map(lambda family: _create_family(api, *family), families.items()))


def _cache_entry(cache: Path, pod_count: int) -> Path:
    entry = cache / f"cluster-v{CONTENT_VERSION}-{pod_count}"
    if entry.exists():
        return entry
    cache.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=cache) as scratch,
        # Nobody watches yet, and the watch cache would take gigabytes.
        ControlPlane(api_server_flags=["--watch-cache=false"]) as plane,
    ):
        # Renamed only when whole, so that an interrupted fill is never taken for a cluster.
        draft = Path(scratch) / "entry"
        draft.mkdir()
        fill(plane.api, pod_count)
        plane.kill_api_server()
        plane.etcd.shrink()
        plane.save_state(draft / "etcd")
        draft.rename(entry)
    return entry


def _create_family(api: Api, deployment: layout.Deployment, members: list[layout.Pod]) -> None:
    owner = api.create(_deployment(deployment, len(members)))
    newest = layout.REPLICA_SETS_PER_DEPLOYMENT
    for revision in range(1, newest):
        api.create(_replica_set(deployment, revision, 0, owner))
    reference = reference_to(api.create(_replica_set(deployment, newest, len(members), owner)))
    for pod in members:
        api.create(pods.manifest(pod, reference))
        changes = {"status": pods.status(pod)}
        api.patch("v1", "Pod", pod.namespace, pod.name, changes, subresource="status")


def _node(node: layout.Node) -> Object:
    addresses = [
        {"type": "InternalIP", "address": node.ip},
        {"type": "Hostname", "address": node.name},
    ]
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": node.name, "labels": {"kubernetes.io/hostname": node.name}},
        "status": {"addresses": addresses},
    }


def _deployment(deployment: layout.Deployment, replicas: int) -> Object:
    template = pods.template(deployment)
    return _workload("Deployment", deployment.name, deployment.namespace, template, replicas)


def _replica_set(
    deployment: layout.Deployment, revision: int, replicas: int, owner: Object
) -> Object:
    template = pods.template(deployment)
    template["metadata"]["labels"]["pod-template-hash"] = deployment.template_hash(revision)
    name = deployment.replica_set(revision)
    replica_set = _workload("ReplicaSet", name, deployment.namespace, template, replicas)
    replica_set["metadata"] |= {
        "annotations": {"deployment.kubernetes.io/revision": str(revision)},
        "ownerReferences": [reference_to(owner)],
    }
    return replica_set


def _workload(kind: str, name: str, namespace: str, template: Object, replicas: int) -> Object:
    labels = template["metadata"]["labels"]
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace, "labels": labels},
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template},
    }


def reference_to(owner: Object) -> Object:
    return {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": True,
        "blockOwnerDeletion": True,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Serve the benchmark cluster until interrupted.")
    parser.add_argument("cache", type=Path, help="folder that keeps filled clusters")
    parser.add_argument("--pods", type=int, default=DEFAULT_POD_COUNT)
    arguments = parser.parse_args()
    # Unwind on SIGTERM too, so that the servers are ended.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with filled_cluster(arguments.cache, arguments.pods) as plane:
            print(f"KUBECONFIG={plane.kubeconfig()}", flush=True)
            signal.pause()
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
