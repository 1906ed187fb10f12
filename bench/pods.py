"""The pod of a service mesh: an app and a sidecar, about 11 kB in protobuf once stored."""

import json

from bench.layout import Deployment, Pod, digest
from testbed.rest import Object

_STARTED = "2026-12-01T10:00:00Z"
_PROXY_IMAGE = "registry.example/mesh/proxy:1.27.0"
_SCRATCH_VOLUMES = ("workload-socket", "istio-envoy", "istio-data")
_TOKEN_VOLUMES = ("istio-token", "api-access")
_CONDITIONS = (
    "PodReadyToStartContainers",
    "Initialized",
    "Ready",
    "ContainersReady",
    "PodScheduled",
)


def template(deployment: Deployment) -> Object:
    """Return the pod as its Deployment describes it, before the sidecar is injected."""
    labels = {
        "app": deployment.name,
        "version": "v1",
        "app.kubernetes.io/name": deployment.name,
        "app.kubernetes.io/part-of": deployment.namespace,
    }
    return {
        "metadata": {
            "labels": labels,
            "annotations": {"checksum/config": digest("config", deployment.index)},
        },
        "spec": {
            "serviceAccountName": deployment.name,
            "containers": [_app(deployment)],
            "volumes": [
                {"name": "config", "configMap": {"name": deployment.name}},
                _token_volume("api-access"),
            ],
        },
    }


def manifest(pod: Pod, owner_reference: Object) -> Object:
    deployment = pod.deployment
    base = template(deployment)
    metadata, spec = base["metadata"], base["spec"]
    metadata |= {
        "name": pod.name,
        "generateName": f"{deployment.replica_set()}-",
        "namespace": pod.namespace,
        "ownerReferences": [owner_reference],
    }
    metadata["labels"] |= {
        "pod-template-hash": deployment.template_hash(),
        "security.istio.io/tlsMode": "istio",
        "service.istio.io/canonical-name": deployment.name,
        "service.istio.io/canonical-revision": "v1",
    }
    injected = {
        "containers": ["istio-proxy"],
        "volumes": [*_SCRATCH_VOLUMES, "istio-token"],
        "revision": "default",
    }
    metadata["annotations"] |= {
        "kubectl.kubernetes.io/default-container": "app",
        "prometheus.io/scrape": "true",
        "prometheus.io/port": "15020",
        "prometheus.io/path": "/stats/prometheus",
        "sidecar.istio.io/status": json.dumps(injected),
    }
    spec["nodeName"] = pod.node.name
    spec["containers"].append(_sidecar(pod.namespace))
    spec["volumes"] += [{"name": name, "emptyDir": {}} for name in _SCRATCH_VOLUMES]
    spec["volumes"].append(_token_volume("istio-token"))
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def status(pod: Pod) -> Object:
    return {
        "phase": "Running",
        "hostIP": pod.node.ip,
        "hostIPs": [{"ip": pod.node.ip}],
        "podIP": pod.ip,
        "podIPs": [{"ip": pod.ip}],
        "startTime": _STARTED,
        "conditions": [
            {"type": name, "status": "True", "lastTransitionTime": _STARTED} for name in _CONDITIONS
        ],
        "containerStatuses": [
            _container_status(pod, "app", _app_image(pod.deployment)),
            _container_status(pod, "istio-proxy", _PROXY_IMAGE),
        ],
    }


def _app_image(deployment: Deployment) -> str:
    return f"registry.example/{deployment.namespace}/{deployment.name}:1.4.2"


def _app(deployment: Deployment) -> Object:
    return {
        "name": "app",
        "image": _app_image(deployment),
        "ports": [{"name": "http", "containerPort": 8080}],
        "env": _settings(12),
        "resources": _resources(),
        "readinessProbe": _probe("/ready", 8080),
        "livenessProbe": _probe("/live", 8080),
        "volumeMounts": _mounts("config", "api-access"),
    }


def _sidecar(namespace: str) -> Object:
    own_fields = {
        "POD_NAME": "metadata.name",
        "POD_NAMESPACE": "metadata.namespace",
        "INSTANCE_IP": "status.podIP",
        "HOST_IP": "status.hostIP",
    }
    downward = [
        {"name": name, "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": path}}}
        for name, path in own_fields.items()
    ]
    return {
        "name": "istio-proxy",
        "image": _PROXY_IMAGE,
        "args": ["proxy", "sidecar", "--domain", f"{namespace}.svc.cluster.local"],
        "ports": [{"name": "http-envoy-prom", "containerPort": 15090}],
        "env": downward + _settings(14),
        "resources": _resources(),
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
            "runAsNonRoot": True,
            "runAsUser": 1337,
        },
        "readinessProbe": _probe("/healthz/ready", 15021),
        "volumeMounts": _mounts(*_SCRATCH_VOLUMES, *_TOKEN_VOLUMES),
    }


def _container_status(pod: Pod, name: str, image: str) -> Object:
    return {
        "name": name,
        "image": image,
        "imageID": f"{image.rpartition(':')[0]}@sha256:{digest(image)}",
        "containerID": f"containerd://{pod.container_id(name)}",
        "ready": True,
        "started": True,
        "restartCount": 0,
        "state": {"running": {"startedAt": _STARTED}},
    }


def _settings(count: int) -> list[Object]:
    return [
        {"name": f"SETTING_{number}", "value": f"value-of-setting-{number}.internal.example:8443"}
        for number in range(count)
    ]


def _resources() -> Object:
    return {"limits": {"cpu": "2", "memory": "1Gi"}, "requests": {"cpu": "100m", "memory": "128Mi"}}


def _probe(path: str, port: int) -> Object:
    return {"httpGet": {"path": path, "port": port}, "periodSeconds": 10, "timeoutSeconds": 3}


def _mounts(*volumes: str) -> list[Object]:
    return [{"name": name, "mountPath": f"/var/run/{name}"} for name in volumes]


def _token_volume(name: str) -> Object:
    token = {"serviceAccountToken": {"path": "token", "expirationSeconds": 3607}}
    return {"name": name, "projected": {"sources": [token]}}
