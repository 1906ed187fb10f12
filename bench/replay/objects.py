"""Makes any object of `bench.layout` by editing one that a real API server has stored.

Fields that the resolver does not read keep their recorded bytes, so sizes are realistic.
"""

import tempfile
from pathlib import Path

from bench import cluster, layout
from bench.live import PROTOBUF
from bench.protobuf import dig, fields
from resolver.wire import kubernetes_pb2 as wire
from testbed.control_plane import ControlPlane

MAGIC = b"k8s\0"

_METADATA = f"{PROTOBUF};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_RECORDED = {
    "pods": ("/api/v1/pods", PROTOBUF),
    "replicasets": ("/apis/apps/v1/replicasets", _METADATA),
    "deployments": ("/apis/apps/v1/deployments", _METADATA),
}


def recording(cache: Path) -> Path:
    """The folder with one stored object of each kind."""
    entry = cache / f"recording-v{cluster.CONTENT_VERSION}"
    if not entry.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch, ControlPlane() as plane:
            cluster.fill(plane.api, 1)
            draft = Path(scratch, "entry")
            draft.mkdir()
            for name, (path, accept) in _RECORDED.items():
                reply = plane.api.request("GET", path, accept=accept)
                (draft / name).write_bytes(fields(dig(reply.removeprefix(MAGIC), 2))[2][0])
            draft.rename(entry)
    return entry


def set_owner(message: wire.Pod | wire.Object, api_version: str, kind: str, name: str) -> None:
    owner = message.metadata.owner_references[0]
    owner.api_version, owner.kind = api_version.encode(), kind.encode()
    owner.name, owner.uid = name.encode(), layout.uid(name).encode()


class Factory:
    def __init__(self, recorded: Path) -> None:
        self._recorded = {name: (recorded / name).read_bytes() for name in _RECORDED}
        self._family: tuple[layout.Deployment | None, bytes] = (None, b"")

    def pod(self, pod: layout.Pod) -> wire.Pod:
        if self._family[0] != pod.deployment:
            self._family = pod.deployment, self._first_of(pod.deployment).SerializeToString()
        message, name, node = wire.Pod.FromString(self._family[1]), pod.name, pod.node
        message.metadata.name, message.metadata.uid = name, layout.uid(name)
        message.spec.node_name = node.name
        status = message.status
        status.pod_ip = status.pod_ips[0].ip = pod.ip.encode()
        status.host_ip = status.host_ips[0].ip = node.ip.encode()
        for each in status.container_statuses:
            each.container_id = f"containerd://{pod.container_id(each.name.decode())}".encode()
        return message

    def replica_set(
        self, deployment: layout.Deployment, revision: int = layout.REPLICA_SETS_PER_DEPLOYMENT
    ) -> wire.Object:
        message = wire.Object.FromString(self._recorded["replicasets"])
        _rename(message, deployment, deployment.replica_set(revision))
        message.metadata.labels["pod-template-hash"] = deployment.template_hash(revision)
        set_owner(message, "apps/v1", "Deployment", deployment.name)
        return message

    def deployment(self, deployment: layout.Deployment, name: str = "") -> wire.Object:
        """Only metadata is served, so with a `name` this can stand for any other owner."""
        message = wire.Object.FromString(self._recorded["deployments"])
        _rename(message, deployment, name or deployment.name)
        return message

    def node(self, node: layout.Node) -> wire.Node:
        return wire.Node(
            metadata={"name": node.name, "uid": layout.uid(node.name)},
            status={"addresses": [{"address": node.ip.encode()}]},
        )

    def _first_of(self, deployment: layout.Deployment) -> wire.Pod:
        message = wire.Pod.FromString(self._recorded["pods"])
        _rename(message, deployment, "")
        message.metadata.labels["pod-template-hash"] = deployment.template_hash()
        set_owner(message, "apps/v1", "ReplicaSet", deployment.replica_set())
        message.spec.service_account_name = deployment.name
        app = message.spec.containers[0]
        app.image = _retold(app.image.decode(), deployment).encode()
        return message


def _rename(message: wire.Pod | wire.Object, deployment: layout.Deployment, name: str) -> None:
    meta = message.metadata
    meta.name, meta.namespace, meta.uid = name, deployment.namespace, layout.uid(name)
    meta.labels.update({key: _retold(value, deployment) for key, value in meta.labels.items()})


def _retold(text: str, deployment: layout.Deployment) -> str:
    recorded = layout.Deployment(0)
    text = text.replace(recorded.name, deployment.name)
    return text.replace(recorded.namespace, deployment.namespace)
