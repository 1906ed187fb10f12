"""Version 1 of what the database holds. Every later release must read it, so only add to it.

Each struct is stored as a MessagePack array, in the order of its fields. Times are Unix seconds.
"""

from collections.abc import Iterator
from hashlib import blake2b
from math import ceil, floor, inf

from msgspec import Struct

from resolver.core.keys import SHORT_ID, WHOLE_ID, Form, form_of
from resolver.core.time.claims import Basis

VERSION = 1
FOREVER = 2**40
"""Stands for an infinite time in a column, which holds whole seconds."""
RECORD_BITS = 39
"""A record's ID is its run's, followed by this many bits of a serial number."""
ADDRESS_MARK = b"@"
"""Begins the index key of each address, and of nothing else."""

Texts = tuple[str, ...]
Pairs = tuple[tuple[str, str], ...]
Window = tuple[float, float, bool]
Reference = tuple[str, tuple[str, str], str, str, bool]
"""API version, group and kind, name, UID, and whether it is the controller."""
Container = tuple[str, str, tuple[tuple[int, int, str, str], ...]]
"""Name, image, and each port's number, host port, host address and name."""


class Stored(Struct, array_like=True, gc=False):
    """What all stored values have in common."""


class Run(Stored):
    """One unbroken recording of one cluster by one replica."""

    id: int
    cluster: str
    anchors: Texts
    """UIDs of the cluster's oldest objects. Runs that share one are of the same cluster."""
    began: float
    until: float
    """Everything that the replica knew at this time has been written."""
    covered: tuple[tuple[float, float], ...]
    """The stretches in which it missed no event."""
    behind: tuple[tuple[tuple[str, str], str, float], ...]
    """The kind and namespace of each watch that had fallen behind, and since when."""
    namespaces: Texts
    unlisted: Texts
    kept: tuple[tuple[tuple[str, str], Texts, Texts], ...] = ()
    """For the pod and each kind of owner, the patterns of the labels and annotations stored."""


class Resource(Stored):
    """An owner, a Node or a Service."""

    api_version: str
    kind: tuple[str, str]
    namespace: str
    name: str
    uid: str
    references: tuple[Reference, ...]
    ports: tuple[int, ...]
    labels: Pairs = ()
    annotations: Pairs = ()
    """These two hold what telemetry copies of an owner."""


class Pod(Stored):
    """What a pod does not share with its siblings."""

    uid: str
    key: str
    node: str
    node_addresses: Texts
    ips: Texts
    secondary_ips: Texts
    annotations: Pairs
    static_uid: str
    container_ids: Texts
    container_names: Texts
    finished: bool
    created: int
    started: int
    finished_at: int
    dns_name: str


class Claim(Stored):
    """A hold on one key or, where that is "", on all of the pod's keys of this basis."""

    key: str
    basis: int
    start: Window
    end: Window | None
    container: str


class Lineage(Stored, tag=1):
    """What sibling pods share."""

    id: int
    namespace: str
    labels: Pairs
    references: tuple[Reference, ...]
    service_account: str
    containers: tuple[Container, ...]
    host_network: bool
    annotated_owners: bool
    chain: tuple[Resource, ...]
    root: Resource
    workload: Resource
    name_source: int
    end: int
    unread: Resource | None
    provisional: bool
    canonical_service: str
    canonical_revision: str
    workload_plural: str
    services: tuple[Resource, ...]


class Holding(Stored, tag=2):
    """A pod, Node or Service as it was from `since` up to `until`, with claims of its own."""

    id: int
    since: float
    until: float
    claims: tuple[Claim, ...]
    state: int
    pod: Pod | None = None
    lineage: int = 0
    """The ID of the pod's lineage."""
    terminating_since: float = inf
    stopped: float = inf
    resource: Resource | None = None
    behind: Resource | None = None

    def keyed_claims(self) -> Iterator[tuple[str, Claim, str]]:
        """Each key, with its claim and the container that it belongs to."""
        pod = self.pod
        for claim in self.claims:
            if claim.key or pod is None:
                yield claim.key, claim, claim.container
            elif claim.basis == Basis.UNIQUE_ID:
                yield pod.uid, claim, ""
                for key, container in zip(pod.container_ids, pod.container_names, strict=True):
                    yield key, claim, container
            else:
                for key in _keys_of(pod, claim.basis):
                    yield key, claim, ""

    def index_entries(self) -> dict[bytes, tuple[int, int]]:
        """By index key: the seconds outside which the record has nothing to say of it."""
        entries, last, seconds = {}, None, (0, 0)
        for key, claim, _ in self.keyed_claims():
            if claim is not last:
                until = min(claim.end[1], self.until) if claim.end else self.until
                last, seconds = (
                    claim,
                    (seconds_down(max(claim.start[0], self.since)), seconds_up(until)),
                )
            entries[index_key(key)] = seconds
        return entries


def _keys_of(pod: Pod, basis: int) -> Texts:
    if basis == Basis.POD_ADDRESS:
        return tuple([each for each in pod.ips if each not in pod.secondary_ips])
    if basis == Basis.POD_NAME:
        return (pod.key, pod.static_uid) if pod.static_uid not in ("", pod.uid) else (pod.key,)
    if basis == Basis.ANNOTATED_ADDRESS:
        return pod.secondary_ips
    if basis == Basis.HOST_PORT:
        return (host_ports_key(pod.node or pod.node_addresses[0]),)
    return (pod.dns_name,)


def host_ports_key(node: str) -> str:
    """Stands for all host ports of a node. No caller's key has this spelling."""
    return f"host ports/{node}"


def index_key(key: str) -> bytes:
    """Addresses are kept whole, to be listed. Other keys are hashed, so a match must be checked.

    A container ID goes by its first digits, by which callers may ask for it.
    """
    form = form_of(key)
    if form is Form.ADDRESS:
        return ADDRESS_MARK + key.encode()
    if form is Form.UNIQUE_ID and len(key) <= WHOLE_ID:
        key = key[:SHORT_ID]
    return b"#" + blake2b(key.encode(), digest_size=7).digest()


def seconds_down(time: float) -> int:
    return 0 if time <= 0 else FOREVER if time >= FOREVER else floor(time)


def seconds_up(time: float) -> int:
    return 0 if time <= 0 else FOREVER if time >= FOREVER else ceil(time)
