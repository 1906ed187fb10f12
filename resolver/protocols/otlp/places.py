"""The attributes of the node, namespace and cluster that a resource is in."""

from resolver.core.records import NAMESPACE, NODE, Kind, Pod, Resource
from resolver.core.resolver import Resolver
from resolver.core.store.reader import Store
from resolver.protocols.otlp.copied import Draft, copied_from
from resolver.protocols.otlp.sent import OPAQUE, Sent

_SYSTEM_NAMESPACE = "kube-system"
"""The conventions take its UID for the cluster's."""


class Places:
    """Reads Nodes and Namespaces for one resource, and adds what it read to `keys`."""

    def __init__(self, resolver: Resolver, keys: list[str]) -> None:
        self._resolver = resolver
        self._telemetry = resolver.rules.telemetry
        self._keys = keys

    def of_pod(self, pod: Pod, cluster: str) -> Draft:
        store, optional = self._resolver.stores[cluster], self._telemetry.attributes
        draft: Draft = {}
        if "k8s.cluster.name" in optional:
            draft["k8s.cluster.name"] = _name_of(self._resolver, store) or None
        if "k8s.cluster.uid" in optional:
            draft["k8s.cluster.uid"] = cluster_uid(store, self._keys) or None
        draft |= self._of_node(store, pod.placement.node)
        return draft | self._of_namespace(store, pod.template.namespace)

    def without_pod(self, sent: Sent) -> Draft:
        """For a resource that is about a node or a namespace, such as a kubelet's own metrics."""
        node, namespace = sent.get("k8s.node.name"), sent.get("k8s.namespace.name")
        if not (node or namespace) or OPAQUE in (node, namespace) or sent.get("k8s.pod.name"):
            return {}
        if (store := self._store_for(sent)) is None:
            return {}
        draft: Draft = {}
        if node:
            uid, held = sent.get("k8s.node.uid"), self._read(store, NODE, node)
            if not (uid and held and uid != held.uid):
                draft |= self._of_node(store, node)
        if namespace:
            if "service.namespace" in self._telemetry.attributes:
                draft["service.namespace"] = namespace
            draft |= self._of_namespace(store, namespace)
        return draft

    def _store_for(self, sent: Sent) -> Store | None:
        """Names of nodes and namespaces repeat between clusters, so the cluster must be certain."""
        stores = self._resolver.stores
        if len(stores) > 1 and not sent.get("k8s.cluster.name"):
            return None
        clusters = possible_clusters(self._resolver, sent, self._keys)
        return stores[clusters[0]] if clusters else None

    def _of_node(self, store: Store, name: str) -> Draft:
        wants_uid = "k8s.node.uid" in self._telemetry.attributes
        if not (self._telemetry.node or wants_uid):
            return {}
        node = self._read(store, NODE, name)
        draft: Draft = {"k8s.node.uid": node.uid} if node and wants_uid else {}
        return draft | copied_from(self._telemetry.node, node)

    def _of_namespace(self, store: Store, name: str) -> Draft:
        copies = self._telemetry.namespace
        return copied_from(copies, self._read(store, NAMESPACE, name)) if copies else {}

    def _read(self, store: Store, kind: Kind, name: str) -> Resource | None:
        self._keys.append(key_of(kind, name))
        return store.named(kind, name)


def possible_clusters(resolver: Resolver, sent: Sent, keys: list[str]) -> list[str]:
    """The clusters that the sender's `k8s.cluster.name` and `k8s.cluster.uid` do not rule out."""
    name, uid = sent.get("k8s.cluster.name"), sent.get("k8s.cluster.uid")
    stores = [
        e for e in resolver.stores.values() if not name or _name_of(resolver, e) in ("", name)
    ]
    if not uid:
        return [each.name for each in stores]
    uids = {each.name: cluster_uid(each, keys) for each in stores}
    # A cluster whose UID we cannot read is possible only if no other has the sender's.
    wanted = uid if uid in uids.values() else ""
    return [cluster for cluster in uids if uids[cluster] == wanted]


def _name_of(resolver: Resolver, store: Store) -> str:
    """A lone cluster has only the name that the operator gave it, and not its context's."""
    return store.name if len(resolver.stores) > 1 else resolver.declared_name


def cluster_uid(store: Store, keys: list[str]) -> str:
    """It is empty where Namespaces are not read. What it depends on is added to `keys`."""
    keys.append(key_of(NAMESPACE, _SYSTEM_NAMESPACE))
    system = store.named(NAMESPACE, _SYSTEM_NAMESPACE)
    return system.uid if system else ""


def key_of(kind: Kind, name: str) -> str:
    """Stands for a Node or Namespace among the keys that an edit depends on."""
    return f"{kind[1]} {name}"
