"""An administrator's client, which also does the part of the missing kubelet."""

import contextlib
import datetime
import secrets
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from testbed import applier, manifests
from testbed.rest import ApiError, Object, RestClient
from testbed.waiting import eventually

_RBAC = "rbac.authorization.k8s.io"
_MARKER_GROUP = "marker.example.test"


def read_rule(group: str, *resources: str) -> Object:
    """Return an RBAC rule that lets its holder get, list and watch."""
    return {"apiGroups": [group], "resources": list(resources), "verbs": ["get", "list", "watch"]}


class Api(RestClient):
    def apply(
        self, objects: Iterable[Object], known_uids: Mapping[str, str] | None = None
    ) -> dict[str, str]:
        """Make kubectl-style objects real, and return the real UID for each given one.

        Objects may be metadata only. Namespaces and CRDs are created as needed; an object without
        a namespace is cluster-scoped. References among the objects, and to `known_uids` from an
        earlier call, get real UIDs; others dangle. The server sets creation and deletion times.
        """
        return applier.apply(self, objects, known_uids or {})

    def ensure_namespace(self, name: str) -> None:
        self.upsert({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})

    def set_pod_status(
        self,
        namespace: str,
        name: str,
        *,
        ip: str | Sequence[str] | None = None,
        phase: str = "Running",
        host_ip: str | Sequence[str] | None = None,
        start_time: str | None = None,
        container_ids: Mapping[str, str] | None = None,
        **other_fields: Any,
    ) -> Object:
        """Report as a kubelet would. What is not given stays; the first report sets `startTime`."""
        pod = self.get("v1", "Pod", namespace, name)
        now = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        status: Object = {"phase": phase}
        status["startTime"] = start_time or pod["status"].get("startTime") or now
        for field, given in (("podIP", ip), ("hostIP", host_ip)):
            if given is not None:
                addresses = [given] if isinstance(given, str) else given
                status[field] = addresses[0] if addresses else None
                status[f"{field}s"] = [{"ip": address} for address in addresses]
        if container_ids is not None:
            for group, field in (
                ("containers", "containerStatuses"),
                ("initContainers", "initContainerStatuses"),
            ):
                status[field] = [
                    _container_status(container, container_ids[container["name"]])
                    for container in pod["spec"].get(group, ())
                    if container["name"] in container_ids
                ]
        changes = {"status": status | other_fields}
        return self.patch("v1", "Pod", namespace, name, changes, subresource="status")

    def install_crd(
        self, group: str, kind: str, version: str = "v1", scope: str = "Namespaced"
    ) -> None:
        """Define a kind, or add a version to it, and wait until it is served."""
        name = f"{manifests.plural_of(kind)}.{group}"
        versions = []
        with contextlib.suppress(ApiError):
            existing = self.get("apiextensions.k8s.io/v1", "CustomResourceDefinition", None, name)
            versions = [served["name"] for served in existing["spec"]["versions"]]
        if version not in versions:
            versions.append(version)
            self.upsert(manifests.custom_resource_definition(group, kind, versions, scope))
        api_version = f"{group}/{version}"
        eventually(lambda: self.list(api_version, kind) is not None, 30, ignoring=(ApiError,))

    def service_account_token(self, namespace: str, name: str, *, seconds: int = 3600) -> str:
        """Create the service account if need be, and return a new token (of 600 s at least)."""
        self.ensure_namespace(namespace)
        metadata = {"namespace": namespace, "name": name}
        self.upsert({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
        path = self.path("v1", "ServiceAccount", namespace, name) + "/token"
        reply = self._json("POST", path, {"spec": {"expirationSeconds": seconds}})
        return str(reply["status"]["token"])

    def grant(
        self, namespace: str, name: str, rules: Sequence[Object], *, within: str | None = None
    ) -> str:
        """Give a service account a new ClusterRole, or a Role `within` one namespace.

        Returns the role's name, for `revoke`, once the server honours it.
        """
        role = f"{name}-{secrets.token_hex(4)}"
        kind = "Role" if within else "ClusterRole"
        common: Object = {"apiVersion": f"{_RBAC}/v1", "metadata": {"name": role}}
        if within:
            self.ensure_namespace(within)
            common["metadata"]["namespace"] = within
        # Authorization reads a cache. This permission shows when the cache has caught up.
        marker = {"apiGroups": [_MARKER_GROUP], "resources": [role], "verbs": ["probe"]}
        self.create(common | {"kind": kind, "rules": [*rules, marker]})
        binding = {
            "kind": f"{kind}Binding",
            "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": role},
            "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": name}],
        }
        self.create(common | binding)
        eventually(lambda: self._holds_role(namespace, name, role, within))
        return role

    def revoke(self, namespace: str, name: str, role: str, *, within: str | None = None) -> None:
        """Undo a `grant`. Watches that are already open go on."""
        self.delete(f"{_RBAC}/v1", "RoleBinding" if within else "ClusterRoleBinding", within, role)
        eventually(lambda: not self._holds_role(namespace, name, role, within))

    def _holds_role(self, namespace: str, name: str, role: str, within: str | None) -> bool:
        marker = {"group": _MARKER_GROUP, "resource": role, "verb": "probe"}
        question = {
            "user": f"system:serviceaccount:{namespace}:{name}",
            "resourceAttributes": marker | {"namespace": within or ""},
        }
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return bool(self._json("POST", path, {"spec": question})["status"]["allowed"])


def _container_status(container: Object, container_id: str) -> Object:
    return {
        "name": container["name"],
        "image": container["image"],
        "imageID": "",
        "containerID": container_id if "://" in container_id else f"containerd://{container_id}",
        "ready": True,
        "restartCount": 0,
    }
