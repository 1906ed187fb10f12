"""Fills in what the API server demands and a test does not care about."""

import copy

from testbed.rest import Object

_SET_BY_SERVER = (
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "uid",
)


def creatable(obj: Object) -> Object:
    """Return a copy with a valid spec, and without the fields that only the server may set."""
    manifest = copy.deepcopy(obj)
    manifest.pop("status", None)
    for field in _SET_BY_SERVER:
        manifest["metadata"].pop(field, None)
    if spec := _minimal_spec(obj):
        manifest["spec"] = spec | manifest.get("spec", {})
    if (obj["apiVersion"], obj["kind"]) == ("v1", "Pod"):
        _complete_pod(manifest["spec"], obj)
    return manifest


def custom_resource_definition(group: str, kind: str, versions: list[str], scope: str) -> Object:
    """Define a kind that accepts any content and is stored in the first of `versions`."""
    plural = plural_of(kind)
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{plural}.{group}",
            # Groups under k8s.io are refused without this.
            "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"},
        },
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [
                {"name": name, "served": True, "storage": name == versions[0], "schema": schema}
                for name in versions
            ],
        },
    }


def plural_of(kind: str) -> str:
    word = kind.lower()
    if word.endswith(("s", "x", "ch", "sh")):
        return word + "es"
    if word.endswith("y") and not word.endswith(("ay", "ey", "oy", "uy")):
        return word[:-1] + "ies"
    return word + "s"


def _minimal_spec(obj: Object) -> Object:
    given = obj.get("spec", {})
    labels = given.get("template", {}).get("metadata", {}).get("labels") or {
        "app": obj["metadata"]["name"][:63].rstrip(".-")
    }
    pod = {"containers": [{"name": "app", "image": "registry.example/app:1"}]}
    template = {"metadata": {"labels": labels}, "spec": pod}
    job = {"template": {"spec": pod | {"restartPolicy": "Never"}}}
    # No replicas and suspended, so that controllers add no pods unless a test asks for them.
    match obj["apiVersion"], obj["kind"]:
        case "v1", "Pod":
            return pod
        case "v1", "Service":
            return {"ports": [{"port": 80}]}
        case "v1", "ReplicationController":
            return {"replicas": 0, "template": template}
        case "apps/v1", "Deployment" | "ReplicaSet" | "StatefulSet":
            return {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}
        case "apps/v1", "DaemonSet":
            return {"selector": {"matchLabels": labels}, "template": template}
        case "batch/v1", "Job":
            return job if given else job | {"suspend": True}
        case "batch/v1", "CronJob":
            return {"schedule": "0 0 1 1 *", "suspend": not given, "jobTemplate": {"spec": job}}
    return {}


def _complete_pod(spec: Object, given: Object) -> None:
    for container in (*spec["containers"], *spec.get("initContainers", ())):
        container.setdefault("image", "registry.example/app:1")
    metadata = given["metadata"]
    # A mirror pod must have a node, and a pod without one is deleted at once, whatever its grace.
    is_mirror = "kubernetes.io/config.mirror" in metadata.get("annotations", {})
    if is_mirror or metadata.get("deletionTimestamp"):
        spec.setdefault("nodeName", "node-1")
