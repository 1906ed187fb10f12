"""What we keep of Kubernetes objects. Times are Unix seconds, 0 where the object has none."""

import re
from typing import NamedTuple

from resolver.core.keys import node_port_key

Kind = tuple[str, str]
"""API group ("" for the core one) and kind. Versions never tell kinds apart."""

Pairs = tuple[tuple[str, str], ...]

POD: Kind = ("", "Pod")
NODE: Kind = ("", "Node")
SERVICE: Kind = ("", "Service")
NAMESPACE: Kind = ("", "Namespace")
SECRET: Kind = ("", "Secret")
REPLICA_SET: Kind = ("apps", "ReplicaSet")
CILIUM_NODE: Kind = ("cilium.io", "CiliumNode")

_RANDOM_NAMERS = (
    REPLICA_SET,
    ("apps", "DaemonSet"),
    ("batch", "Job"),
    ("", "ReplicationController"),
)
# The API server cuts a generateName to this length, and adds five random characters.
MAX_NAME_PREFIX = 58
_RANDOM_ENDING = re.compile(rf"(-|^.{{{MAX_NAME_PREFIX}}})[a-z0-9]{{5}}$")

# References are never migrated, so they still name groups that kinds left long ago.
_MOVED: dict[Kind, Kind] = {
    ("extensions", "ReplicaSet"): REPLICA_SET,
    ("extensions", "Deployment"): ("apps", "Deployment"),
    ("extensions", "DaemonSet"): ("apps", "DaemonSet"),
    ("", "DeploymentConfig"): ("apps.openshift.io", "DeploymentConfig"),
}


def kind_of(api_version: str, name: str) -> Kind:
    kind = (api_version.rpartition("/")[0], name)
    return _MOVED.get(kind, kind)


def parse_kind(text: str) -> Kind:
    """Reads kubectl's `Kind.group` spelling."""
    name, _, group = text.partition(".")
    return kind_of(f"{group}/", name)


def format_kind(kind: Kind) -> str:
    group, name = kind
    return f"{name}.{group}" if group else name


class Reference(NamedTuple):
    """An owner reference. Nothing guarantees that the object it names exists."""

    api_version: str
    kind: Kind
    name: str
    uid: str
    controller: bool


class ServicePort(NamedTuple):
    """One port of a Service."""

    number: int
    target: int | str
    """The port of its pods that it leads to, by number or by name."""
    node_port: int = 0


class Resource(NamedTuple):
    """Any object but a pod, and also a link of an owner chain."""

    api_version: str
    kind: Kind
    namespace: str
    name: str
    uid: str
    references: tuple[Reference, ...] = ()
    labels: Pairs = ()
    annotations: Pairs = ()
    addresses: tuple[str, ...] = ()
    """A Node's own addresses, or a Service's ClusterIPs."""
    other_addresses: tuple[str, ...] = ()
    """A node's tunnels and gateways, or a Service's load balancers and externalIPs."""
    created: int = 0
    generate_name: str = ""
    selector: Pairs = ()
    ports: tuple[ServicePort, ...] = ()

    @property
    def keys(self) -> tuple[str, ...]:
        """Every key that it claims, in its indexed spelling."""
        keys = (*self.addresses, *self.other_addresses)
        if self.kind != SERVICE:
            return keys
        node_ports = {node_port_key(each.node_port) for each in self.ports if each.node_port}
        return (*keys, f"{self.name}.{self.namespace}.svc", *sorted(node_ports))


class Port(NamedTuple):
    """A port that a container declares, and the port of its node that leads there, if any."""

    number: int
    host_port: int = 0
    host_ip: str = ""
    """Set where the host port is open on one address only."""
    name: str = ""


class Container(NamedTuple):
    """A regular, init or ephemeral container, as the pod's spec declares it."""

    name: str
    image: str
    ports: tuple[Port, ...] = ()


class Template(NamedTuple):
    """What sibling pods have in common. The store keeps one copy."""

    namespace: str
    labels: Pairs
    references: tuple[Reference, ...]
    service_account: str
    containers: tuple[Container, ...]
    host_network: bool
    has_host_ports: bool
    annotated_owners: bool = False
    """The references come from an annotation, and name objects that are not in this cluster."""

    @property
    def local_references(self) -> tuple[Reference, ...]:
        return () if self.annotated_owners else self.references

    def is_target(self, port: int, service: Resource) -> bool:
        """Whether the Service sends traffic to this port of such a pod."""
        declared = [each for container in self.containers for each in container.ports]
        spellings = {port, *(each.name for each in declared if each.number == port and each.name)}
        return any(each.target in spellings for each in service.ports)

    def container_named(self, name: str) -> Container:
        return next((each for each in self.containers if each.name == name), Container(name, ""))

    def container_at(self, port: int) -> Container | None:
        for container in self.containers:
            for declared in container.ports:
                if declared.number == port:
                    return container
        return None

    def container_at_host(self, address: str, port: int) -> Container | None:
        for container in self.containers:
            for declared in container.ports:
                if declared.host_port == port and declared.host_ip in ("", address):
                    return container
        return None


class Placement(NamedTuple):
    """The node that a pod is on, and that node's addresses as the pod reports them."""

    node: str
    addresses: tuple[str, ...]

    @property
    def identity(self) -> str:
        """Tells nodes apart, even in a snapshot that has left their names out."""
        return self.node or self.addresses[0]


class Pod(NamedTuple):
    """One version of a pod. A change makes a new record."""

    uid: str
    key: str
    """`namespace/name`."""
    template: Template
    placement: Placement
    ips: tuple[str, ...]
    secondary_ips: tuple[str, ...]
    annotations: Pairs
    static_uid: str
    """The UID by which the kubelet knows a static pod."""
    container_ids: tuple[str, ...]
    container_names: tuple[str, ...]
    """The container that each of `container_ids` belongs to."""
    finished: bool
    created: int
    started: int
    running_since: int
    """Since when a container has run without a break, and so the addresses have been the same."""
    finished_at: int
    deletion_deadline: int
    dns_name: str = ""
    """`hostname.subdomain.namespace.svc`, where the pod has both of the first two."""
    generate_name: str = ""
    """It is kept only for a pod without a controller, which may be a root."""

    @property
    def name(self) -> str:
        return self.key.partition("/")[2]

    @property
    def own_addresses(self) -> tuple[str, ...]:
        """A hostNetwork pod only borrows its node's."""
        return () if self.template.host_network else self.ips + self.secondary_ips

    @property
    def keys(self) -> tuple[str, ...]:
        """Every key that the pod claims, in its indexed spelling."""
        keys = (self.uid, self.key, *self.own_addresses, *self.container_ids)
        if self.static_uid or self.dns_name:
            return (*keys, *filter(None, (self.static_uid, self.dns_name)))
        return keys

    @property
    def has_random_name(self) -> bool:
        """Whether a controller drew its name at random, so that no later pod will have it."""
        for owner in self.template.references:
            if owner.controller and owner.kind in _RANDOM_NAMERS:
                generated = self.name.startswith(f"{owner.name}-"[:MAX_NAME_PREFIX])
                return generated and _RANDOM_ENDING.search(self.name) is not None
        return False

    def as_resource(self) -> Resource:
        template = self.template
        return Resource(
            "v1",
            POD,
            template.namespace,
            self.name,
            self.uid,
            template.references,
            template.labels,
            generate_name=self.generate_name,
        )
