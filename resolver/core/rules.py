"""What counts as a workload, and which labels and annotations leave the service."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from resolver.core.errors import InputError
from resolver.core.records import Kind, Pairs, Reference, parse_kind

_TELEMETRY_OBJECTS = ("pod", "namespace", "node")
_CORE_OWNERS = ("ConfigMap", "Namespace", "Node", "Pod", "ReplicationController", "Service")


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


@dataclass(frozen=True)
class Rules:
    """The built-in rules merged with the operator's. They do not change while we run."""

    workload_kinds: frozenset[Kind]
    untagged_kinds: frozenset[Kind]
    names_from_labels: Mapping[Kind, tuple[str, ...]]
    override_labels: tuple[str, ...]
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


def build_rules(documents: Iterable[object]) -> Rules:
    """Later documents add to earlier ones, except that a list under `expose` replaces."""
    lists: dict[str, list[str]] = {"workloadKinds": [], "untaggedKinds": [], "overrideLabels": []}
    names: dict[Kind, tuple[str, ...]] = {}
    expose: dict[str, list[str]] = {}
    telemetry: dict[str, dict[str, list[str]]] = {name: {} for name in _TELEMETRY_OBJECTS}
    for document in documents:
        top = _mapping(document, "", (*lists, "namesFromLabels", "expose", "telemetry"))
        for key, values in lists.items():
            values[:0] = _strings(top.get(key), key)
        for kind, labels in _mapping(top.get("namesFromLabels"), "namesFromLabels").items():
            names[_kind(kind, "namesFromLabels")] = tuple(
                _strings(labels, f"namesFromLabels.{kind}")
            )
        expose |= _selection(top.get("expose"), "expose")
        for name, value in _mapping(top.get("telemetry"), "telemetry", _TELEMETRY_OBJECTS).items():
            for key, patterns in _selection(value, f"telemetry.{name}").items():
                telemetry[name].setdefault(key, []).extend(patterns)
    return Rules(
        workload_kinds=frozenset(_kind(each, "workloadKinds") for each in lists["workloadKinds"]),
        untagged_kinds=frozenset(_kind(each, "untaggedKinds") for each in lists["untaggedKinds"]),
        names_from_labels=names,
        override_labels=tuple(lists["overrideLabels"]),
        expose=_compile(expose),
        telemetry={name: _compile(value) for name, value in telemetry.items()},
    )


def _compile(selection: Mapping[str, list[str]]) -> Selection:
    return Selection(
        Patterns.of(selection.get("labels", ())), Patterns.of(selection.get("annotations", ()))
    )


def _selection(value: object, path: str) -> dict[str, list[str]]:
    selection = {
        key: _strings(patterns, f"{path}.{key}")
        for key, patterns in _mapping(value, path, ("labels", "annotations")).items()
    }
    for key, patterns in selection.items():
        for pattern in patterns:
            if "*" in pattern[:-1]:
                raise InputError(f"{path}.{key}: {pattern!r} may have * only at its end")
    return selection


def _mapping(value: object, path: str, valid: tuple[str, ...] = ()) -> dict[str, object]:
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise InputError(f"{path or 'the top level'} must be a mapping")
    mapping = {str(key): item for key, item in value.items()}
    for key in mapping:
        if valid and key not in valid:
            nearest = difflib.get_close_matches(key, valid, n=1, cutoff=0)[0]
            place = f"{path}.{key}" if path else key
            raise InputError(f"unknown key {place!r}; did you mean {nearest!r}?")
    return mapping


def _strings(value: object, path: str) -> list[str]:
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(each, str) and each for each in value):
        raise InputError(f"{path} must be a list of strings")
    return value


def _kind(text: str, path: str) -> Kind:
    # A kind that can never match would silently leave the names as they were.
    ungrouped = "." not in text and text not in _CORE_OWNERS
    if ungrouped or not text[:1].isupper() or "/" in text or " " in text:
        raise InputError(f"{path}: write {text!r} as Kind.group, such as CloneSet.apps.kruise.io")
    return parse_kind(text)
