"""The Kubernetes API's verbs, addressed by apiVersion and kind. Safe to share among threads."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import urllib3

Object = dict[str, Any]


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status


class RestClient:
    def __init__(self, url: str, ca: Path, token: str) -> None:
        self._url = url
        self._token = token
        self._connections = urllib3.PoolManager(ca_certs=str(ca), maxsize=16, retries=False)
        self._resources: dict[tuple[str, str], Object] = {}

    def close(self) -> None:
        """Drop connections and what discovery said. The client can still be used."""
        self._connections.clear()
        self._resources.clear()

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        content_type: str = "application/json",
        accept: str = "application/json",
        timeout: float = 60,
    ) -> bytes:
        reply = self._connections.request(
            method,
            self._url + path,
            # YAML turns unquoted times into datetimes, which are the only non-JSON values expected.
            body=None if body is None else json.dumps(body, default=lambda time: time.isoformat()),
            headers={
                "Authorization": f"Bearer {self._token}",
                "Content-Type": content_type,
                "Accept": accept,
            },
            timeout=timeout,
        )
        if reply.status >= 300:
            raise ApiError(reply.status, f"{method} {path}: {reply.data.decode(errors='replace')}")
        return reply.data

    def create(self, obj: Object) -> Object:
        path = self.path(obj["apiVersion"], obj["kind"], obj["metadata"].get("namespace"))
        return self._json("POST", path, obj)

    def upsert(self, obj: Object) -> Object:
        """Create or update by server-side apply.

        Unlike `create`, this is not held up for two seconds when the kind's CRD is new.
        """
        metadata = obj["metadata"]
        path = self.path(
            obj["apiVersion"], obj["kind"], metadata.get("namespace"), metadata["name"]
        )
        path += "?fieldManager=tests&force=true"
        return self._json("PATCH", path, obj, content_type="application/apply-patch+yaml")

    def get(self, api_version: str, kind: str, namespace: str | None, name: str) -> Object:
        return self._json("GET", self.path(api_version, kind, namespace, name))

    def patch(
        self,
        api_version: str,
        kind: str,
        namespace: str | None,
        name: str,
        changes: Mapping[str, Any],
        *,
        subresource: str | None = None,
    ) -> Object:
        """Send a JSON merge patch: lists are replaced whole, and None removes a field."""
        path = self.path(api_version, kind, namespace, name)
        if subresource:
            path += f"/{subresource}"
        return self._json("PATCH", path, changes, content_type="application/merge-patch+json")

    def delete(
        self,
        api_version: str,
        kind: str,
        namespace: str | None,
        name: str,
        *,
        grace: int = 0,
        propagation: str = "Background",
    ) -> Object:
        """Delete at once. With a `grace`, a pod on a node stays terminating: no kubelet ends it."""
        options = {"gracePeriodSeconds": grace, "propagationPolicy": propagation}
        return self._json("DELETE", self.path(api_version, kind, namespace, name), options)

    def list(
        self, api_version: str, kind: str, namespace: str | None = None, **query: str
    ) -> list[Object]:
        path = f"{self.path(api_version, kind, namespace)}?{urlencode(query)}"
        items = self._json("GET", path)["items"]
        return [{"apiVersion": api_version, "kind": kind, **item} for item in items]

    def path(
        self, api_version: str, kind: str, namespace: str | None = None, name: str | None = None
    ) -> str:
        resource = self.discover(api_version, kind)
        if resource is None:
            raise ApiError(404, f"the server has no {kind} in {api_version}")
        scope = f"/namespaces/{namespace}" if namespace and resource["namespaced"] else ""
        collection = f"{_group_path(api_version)}{scope}/{resource['name']}"
        return f"{collection}/{name}" if name else collection

    def discover(self, api_version: str, kind: str) -> Object | None:
        """Return the kind's APIResource, or None if it is not served."""
        if (api_version, kind) not in self._resources:
            try:
                resources = self._json("GET", _group_path(api_version))["resources"]
            except ApiError as error:
                if error.status != 404:
                    raise
                return None
            for resource in resources:
                if "/" not in resource["name"]:
                    self._resources[api_version, resource["kind"]] = resource
        return self._resources.get((api_version, kind))

    def _json(self, method: str, path: str, body: object = None, **options: Any) -> Object:
        reply: Object = json.loads(self.request(method, path, body, **options))
        return reply


def _group_path(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
