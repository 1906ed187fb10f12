"""What counts as a workload, and which labels and annotations leave the service."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from resolver.core.records import NAMESPACE, NODE, REPLICA_SET, Kind, Pairs, Reference

BUILT_IN_OWNERS: tuple[Kind, ...] = (
    REPLICA_SET,
    ("apps", "Deployment"),
    ("apps", "StatefulSet"),
    ("apps", "DaemonSet"),
    ("batch", "Job"),
    ("batch", "CronJob"),
    ("", "ReplicationController"),
)
"""The owners that OpenTelemetry's conventions have attributes for."""
ANY_WORKLOAD: Kind = ("", "")
"""Stands for the workload, of whatever kind, where selections are listed by kind."""


@dataclass(frozen=True)
class Patterns:
    """Label or annotation keys. A final `*` stands for any ending."""

    names: frozenset[str] = frozenset()
    prefixes: tuple[str, ...] = ()

    @classmethod
    def of(cls, patterns: Iterable[str]) -> "Patterns":
        listed = set(patterns)
        prefixed = {pattern for pattern in listed if pattern.endswith("*")}
        return cls(frozenset(listed - prefixed), tuple(sorted(each[:-1] for each in prefixed)))

    def listed(self) -> tuple[str, ...]:
        """The patterns as `of` takes them."""
        return (*sorted(self.names), *[f"{each}*" for each in self.prefixes])

    def __bool__(self) -> bool:
        return bool(self.names or self.prefixes)

    def __or__(self, other: "Patterns") -> "Patterns":
        return Patterns(self.names | other.names, self.prefixes + other.prefixes)

    def __contains__(self, key: str) -> bool:
        return key in self.names or key.startswith(self.prefixes)

    def select(self, pairs: Pairs) -> Pairs:
        if "" in self.prefixes:
            return pairs
        return tuple([pair for pair in pairs if pair[0] in self])


@dataclass(frozen=True)
class Selection:
    """Which of an object's labels and annotations are wanted. It is false if none are."""

    labels: Patterns
    annotations: Patterns

    def __bool__(self) -> bool:
        return bool(self.labels or self.annotations)


class Copy(NamedTuple):
    """A label or annotation that telemetry gets. `key` and `target` end in `*` both or neither."""

    key: str
    target: str
    """The attribute's name."""
    keeps_empty: bool = False


@dataclass(frozen=True)
class Copies:
    """What telemetry gets of one object. Of two with one target, the earlier wins."""

    labels: tuple[Copy, ...] = ()
    annotations: tuple[Copy, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.labels or self.annotations)

    @cached_property
    def selection(self) -> Selection:
        """The keys that must be kept of the object."""
        return Selection(
            Patterns.of(each.key for each in self.labels),
            Patterns.of(each.key for each in self.annotations),
        )


@dataclass(frozen=True)
class Telemetry:
    """What the OTLP proxy adds and matches by, beyond what it always does."""

    pod: Copies
    namespace: Copies
    node: Copies
    workload: Copies
    owners: Mapping[Kind, Copies]
    """It has only the built-in kinds of which something is copied."""
    attributes: frozenset[str]
    """The optional attributes that are turned on."""
    service_name_from_owner: bool
    start_time_from_creation: bool
    address_attributes: tuple[str, ...]
    """Where a resource may have its pod's address, besides `k8s.pod.ip`."""

    @property
    def reads_namespaces(self) -> bool:
        return bool(self.namespace) or "k8s.cluster.uid" in self.attributes

    def kept_of(self, kind: Kind) -> Selection:
        """What telemetry needs of an object that is not the resource's own pod."""
        if kind in (NODE, NAMESPACE):
            return (self.node if kind == NODE else self.namespace).selection
        own, workload = self.owners.get(kind, _NO_COPIES).selection, self.workload.selection
        return Selection(own.labels | workload.labels, own.annotations | workload.annotations)


_NO_COPIES = Copies()


class NameLabel(NamedTuple):
    """A label that holds a workload's name."""

    label: str
    beside: str = ""
    """Another label that must be there too, where the first alone could be anyone's."""


class AddressRule(NamedTuple):
    """Where an annotation of a pod or Node has addresses. The built-in rules explain each field."""

    annotation: str
    field: tuple[str, ...] = ()
    offsets: tuple[int, ...] = ()
    from_pod_cidr: bool = False
    requires: str = ""
    unless: str = ""

    @property
    def annotations(self) -> list[str]:
        """All that it reads."""
        return [each for each in (self.annotation, self.requires, self.unless) if each]


@dataclass(frozen=True)
class Rules:
    """The built-in rules merged with the operator's. They do not change while we run."""

    workload_kinds: frozenset[Kind]
    winning_kinds: frozenset[Kind]
    untagged_kinds: frozenset[Kind]
    owner_annotations: tuple[str, ...]
    names_from_labels: Mapping[Kind, tuple[NameLabel, ...]]
    names_from_generate_name: bool
    override_labels: tuple[str, ...]
    pod_addresses: tuple[AddressRule, ...]
    node_addresses: tuple[AddressRule, ...]
    cluster_domains: tuple[str, ...]
    expose: Selection
    """What answers show of a pod."""
    telemetry: Telemetry

    @cached_property
    def kept_pod_annotations(self) -> Patterns:
        return self.expose.annotations | self.telemetry.pod.selection.annotations

    def followable(self, references: tuple[Reference, ...]) -> tuple[Reference, ...]:
        """The references that the walk may take: controllers, or else untagged owners."""
        if len(references) == 1 and references[0].controller:
            return references
        controllers = tuple(each for each in references if each.controller)
        return controllers or tuple(each for each in references if each.kind in self.untagged_kinds)
