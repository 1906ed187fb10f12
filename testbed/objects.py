"""Compact builders of objects as kubectl prints them."""

import uuid

from resolver.core.records import kind_of
from resolver.sources.decode import decoder_for
from resolver.sources.files.rules_file import load_rules
from resolver.sources.transcode import transcode

RULES = load_rules()
START = "2026-12-01T10:00:00Z"
LATER = "2026-12-01T11:00:00Z"

_API_VERSIONS = {
    **dict.fromkeys(["Pod", "Node", "Service", "Namespace", "ReplicationController"], "v1"),
    **dict.fromkeys(["Secret", "ConfigMap"], "v1"),
    **dict.fromkeys(["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"], "apps/v1"),
    **dict.fromkeys(["Job", "CronJob"], "batch/v1"),
    **dict.fromkeys(["Rollout", "Workflow", "CronWorkflow"], "argoproj.io/v1alpha1"),
    **dict.fromkeys(["PipelineRun", "TaskRun"], "tekton.dev/v1"),
    "DeploymentConfig": "apps.openshift.io/v1",
}


def ref(owner, controller=True, **overrides):
    """`controller=None` leaves the flag out."""
    meta = owner["metadata"]
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {"name": meta["name"], "uid": meta["uid"]}
    return reference | ({} if controller is None else {"controller": controller}) | overrides


def obj(kind, name, *owners, namespace="shop", api_version=None, uid=None, **metadata):
    """Each owner is an object, which becomes the controller, or a `ref`."""
    api_version = api_version or _API_VERSIONS.get(kind, "example.test/v1")
    uid = uid or str(uuid.uuid5(uuid.NAMESPACE_URL, f"{api_version}/{kind}/{namespace}/{name}"))
    meta = {"name": name, "uid": uid, "creationTimestamp": START}
    if namespace:
        meta["namespace"] = namespace
    if owners:
        meta["ownerReferences"] = [ref(each) if "metadata" in each else each for each in owners]
    return {"apiVersion": api_version, "kind": kind, "metadata": meta | metadata}


def container(name="app", *ports, **fields):
    """Each port is a number, or a (container port, host port) pair."""
    pairs = [port if isinstance(port, tuple) else (port,) for port in ports]
    declared = [dict(zip(("containerPort", "hostPort"), pair, strict=False)) for pair in pairs]
    return {"name": name, "image": f"registry.example/{name}:1", "ports": declared, **fields}


def pod(
    name,
    *owners,
    ip=(),
    phase="Running",
    started=START,
    node="node-1",
    host_ip="192.0.2.1",
    container_ids=None,
    spec=None,
    status=None,
    **metadata,
):
    """`ip` is one address or several. `container_ids` maps container names to bare IDs."""
    ips = [ip] if isinstance(ip, str) else list(ip)
    state = {"phase": phase, "startTime": started, "hostIP": host_ip}
    if ips:
        state |= {"podIP": ips[0], "podIPs": [{"ip": each} for each in ips]}
    if container_ids:
        state["containerStatuses"] = [
            {
                "name": each,
                "containerID": f"containerd://{container_id}",
                "image": "x",
                "imageID": "",
            }
            for each, container_id in container_ids.items()
        ]
    return obj("Pod", name, *owners, **metadata) | {
        "spec": {"nodeName": node, "containers": [container()], **(spec or {})},
        "status": state | (status or {}),
    }


def node(name, *addresses, **metadata):
    listed = [{"type": "InternalIP", "address": each} for each in addresses]
    return obj("Node", name, namespace="", **metadata) | {"status": {"addresses": listed}}


def service(name, *addresses, spec=None, **metadata):
    usual = {"clusterIP": addresses[0], "clusterIPs": list(addresses), "ports": [{"port": 80}]}
    return obj("Service", name, **metadata) | {"spec": usual | (spec or {})}


def deployment(name, *owners, namespace="shop", **pod_fields):
    """A Deployment, its ReplicaSet and one pod."""
    top = obj("Deployment", name, *owners, namespace=namespace)
    replica_set = obj("ReplicaSet", f"{name}-5d8f7c9b64", top, namespace=namespace)
    return [
        top,
        replica_set,
        pod(f"{name}-5d8f7c9b64-x2k4p", replica_set, namespace=namespace, **pod_fields),
    ]


def uid_of(value):
    return value["metadata"]["uid"]


def record(value, rules=RULES):
    """What a store's writer takes."""
    decoder = decoder_for(rules, value["apiVersion"], kind_of(value["apiVersion"], value["kind"]))
    message = transcode(value, decoder.message_type)
    return decoder.decode(message.SerializeToString(deterministic=True))
