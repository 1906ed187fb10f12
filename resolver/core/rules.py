"""What counts as a workload, and which labels and annotations leave the service."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from resolver.core.records import Kind, Pairs, Reference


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
    telemetry: Mapping[str, Selection]
    """What OTLP resources get of their `pod`, `namespace` and `node`."""

    @cached_property
    def kept_pod_annotations(self) -> Patterns:
        return self.expose.annotations | self.telemetry["pod"].annotations

    def followable(self, references: tuple[Reference, ...]) -> tuple[Reference, ...]:
        """The references that the walk may take: controllers, or else untagged owners."""
        if len(references) == 1 and references[0].controller:
            return references
        controllers = tuple(each for each in references if each.controller)
        return controllers or tuple(each for each in references if each.kind in self.untagged_kinds)
