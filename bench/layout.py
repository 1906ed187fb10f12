"""Who is who in the benchmark cluster, computed from an index alone.

Each Deployment has ten pods and three ReplicaSets: the newest has the pods and the older two are
scaled down, as after two rollouts.
"""

import hashlib
import ipaddress
from dataclasses import dataclass

PODS_PER_DEPLOYMENT = 10
REPLICA_SETS_PER_DEPLOYMENT = 3
DEPLOYMENTS_PER_NAMESPACE = 20
PODS_PER_NODE = 50
FIRST_NEWCOMER = 1_000_000
"""The index of the first pod that a scenario adds."""

_LETTERS = str.maketrans("0123456789abcdef", "bcdfghjk2456789x")
_FIRST_POD_IP = ipaddress.ip_address("10.64.0.1")
_FIRST_NODE_IP = ipaddress.ip_address("198.18.0.1")  # The range set aside for benchmarks.


@dataclass(frozen=True)
class Node:
    """A node of the benchmark cluster. Its index fixes its name and address."""

    index: int

    @property
    def name(self) -> str:
        return f"node-{self.index}"

    @property
    def ip(self) -> str:
        return str(_FIRST_NODE_IP + self.index)


@dataclass(frozen=True)
class Deployment:
    """A Deployment of the benchmark cluster. Its index fixes its names."""

    index: int

    @property
    def name(self) -> str:
        return f"app-{self.index:04}"

    @property
    def namespace(self) -> str:
        return f"team-{self.index // DEPLOYMENTS_PER_NAMESPACE:03}"

    def template_hash(self, revision: int = REPLICA_SETS_PER_DEPLOYMENT) -> str:
        return _kubernetes_letters(digest(self.name, revision)[:10])

    def replica_set(self, revision: int = REPLICA_SETS_PER_DEPLOYMENT) -> str:
        """Name the ReplicaSet of a revision, counted from 1. By default, the one with pods."""
        return f"{self.name}-{self.template_hash(revision)}"


@dataclass(frozen=True)
class Pod:
    """A pod of the benchmark cluster. Its index fixes its names, address and owners."""

    index: int

    @property
    def deployment(self) -> Deployment:
        return Deployment(self.index // PODS_PER_DEPLOYMENT)

    @property
    def node(self) -> Node:
        return Node(self.index // PODS_PER_NODE)

    @property
    def namespace(self) -> str:
        return self.deployment.namespace

    @property
    def name(self) -> str:
        # The last digit keeps siblings apart whatever the digest.
        suffix = f"{digest('pod', self.index)[:4]}{self.index % PODS_PER_DEPLOYMENT:x}"
        return f"{self.deployment.replica_set()}-{_kubernetes_letters(suffix)}"

    @property
    def ip(self) -> str:
        return str(_FIRST_POD_IP + self.index)

    def container_id(self, container: str = "app") -> str:
        """Return the ID, without `containerd://`, of `app` or `istio-proxy`."""
        return digest(container, self.index)


@dataclass(frozen=True)
class Newcomer(Pod):
    """A pod that joins an existing pod's ReplicaSet and node."""

    sibling: Pod

    @property
    def deployment(self) -> Deployment:
        return self.sibling.deployment

    @property
    def node(self) -> Node:
        return self.sibling.node

    @property
    def name(self) -> str:
        return f"{self.deployment.replica_set()}-{self.index}"


def uid(name: str) -> str:
    """Makes a UID for an object that no API server has named."""
    text = digest("uid", name)
    return f"{text[:8]}-{text[8:12]}-{text[12:16]}-{text[16:20]}-{text[20:32]}"


def digest(*parts: object) -> str:
    return hashlib.sha256("/".join(map(str, parts)).encode()).hexdigest()


def _kubernetes_letters(hexadecimal: str) -> str:
    """Spell with the alphabet of generated names, which peers that guess from names rely on."""
    return hexadecimal.translate(_LETTERS)
