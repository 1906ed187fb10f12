"""Checks the documents of rules files, and merges them into one set of rules."""

import difflib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from resolver.core.errors import InputError
from resolver.core.records import Kind, parse_kind
from resolver.core.rules import AddressRule, NameLabel, Patterns, Rules, Selection

_TELEMETRY_OBJECTS = ("pod", "namespace", "node")
_CORE_OWNERS = ("ConfigMap", "Namespace", "Node", "Pod", "ReplicationController", "Service")
_ADDRESS_KEYS = ("annotation", "field", "offsets", "podCIDR", "with", "unless")


def build_rules(documents: Iterable[object]) -> Rules:
    """Later documents add to earlier ones, except that a kind's labels or an `expose` list replace.

    What a document has under `without` is taken out before its own entries are added.
    """
    lists: dict[str, list[Any]] = {key: [] for key in _LIST_READERS}
    names: dict[Kind, tuple[NameLabel, ...]] = {}
    generate_names = False
    expose: dict[str, list[str]] = {}
    telemetry: dict[str, dict[str, list[str]]] = {name: {} for name in _TELEMETRY_OBJECTS}
    others = ("namesFromLabels", "namesFromGenerateName", "expose", "telemetry", "without")
    for document in documents:
        top = _mapping(document, "", (*lists, *others))
        if "namesFromLabels" in _mapping(top.get("without"), "without"):
            raise InputError("to turn a kind's labels off, write namesFromLabels: {KIND: []}")
        for key, unwanted in _mapping(top.get("without"), "without", tuple(lists)).items():
            lists[key] = _without(lists[key], key, _strings(unwanted, f"without.{key}"))
        for key, values in lists.items():
            values[:0] = [_LIST_READERS[key](each, key) for each in _list(top.get(key), key)]
        for kind, labels in _mapping(top.get("namesFromLabels"), "namesFromLabels").items():
            path = f"namesFromLabels.{kind}"
            labels = tuple(_name_label(each, path) for each in _list(labels, path))
            names[_kind(kind, "namesFromLabels")] = labels
        if top.get("namesFromGenerateName") is not None:
            generate_names = _truth(top["namesFromGenerateName"], "namesFromGenerateName")
        expose |= _selection(top.get("expose"), "expose")
        for name, value in _mapping(top.get("telemetry"), "telemetry", _TELEMETRY_OBJECTS).items():
            for key, patterns in _selection(value, f"telemetry.{name}").items():
                telemetry[name].setdefault(key, []).extend(patterns)
    return Rules(
        workload_kinds=frozenset(lists["workloadKinds"]),
        winning_kinds=frozenset(lists["winningKinds"]),
        untagged_kinds=frozenset(lists["untaggedKinds"]),
        owner_annotations=tuple(lists["ownerAnnotations"]),
        names_from_labels=names,
        names_from_generate_name=generate_names,
        override_labels=tuple(lists["overrideLabels"]),
        pod_addresses=tuple(lists["podAddresses"]),
        node_addresses=tuple(lists["nodeAddresses"]),
        cluster_domains=tuple(dict.fromkeys(lists["clusterDomains"])),
        expose=_compile(expose),
        telemetry={name: _compile(value) for name, value in telemetry.items()},
    )


def _without(entries: list[Any], key: str, unwanted: list[str]) -> list[Any]:
    names = [each.annotation if isinstance(each, AddressRule) else each for each in entries]
    for text in unwanted:
        name = text if _LIST_READERS[key] is _address_rule else _LIST_READERS[key](text, key)
        if name not in names:
            raise InputError(f"without.{key}: {text!r} is not in {key}")
        entries = [entry for entry, each in zip(entries, names, strict=True) if each != name]
        names = [each for each in names if each != name]
    return entries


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


def _name_label(value: object, path: str) -> NameLabel:
    if not isinstance(value, dict):
        return NameLabel(_string(value, path))
    fields = _mapping(value, path, ("label", "with"))
    if not (label := _optional(fields, "label", path)):
        raise InputError(f"each of {path} needs a label")
    return NameLabel(label, _optional(fields, "with", path))


def _address_rule(value: object, path: str) -> AddressRule:
    fields = _mapping(value, f"{path}[]", _ADDRESS_KEYS)
    if not (annotation := _optional(fields, "annotation", path)):
        raise InputError(f"each of {path} needs an annotation")
    offsets = [str(each) for each in _list(fields.get("offsets"), f"{path}[].offsets")]
    if not all(each.isdecimal() and len(each) < 10 for each in offsets):
        raise InputError(f"{path}[].offsets must be a list of whole numbers")
    from_pod_cidr = _truth(fields.get("podCIDR") or False, f"{path}[].podCIDR")
    if from_pod_cidr and not (offsets and path == "nodeAddresses"):
        raise InputError(f"{path}: podCIDR is for nodeAddresses, and needs offsets")
    return AddressRule(
        annotation,
        field=tuple(filter(None, _optional(fields, "field", path).split("."))),
        offsets=tuple(map(int, offsets)),
        from_pod_cidr=from_pod_cidr,
        requires=_optional(fields, "with", path),
        unless=_optional(fields, "unless", path),
    )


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


def _list(value: object, path: str) -> list[object]:
    if value is not None and not isinstance(value, list):
        raise InputError(f"{path} must be a list")
    return value or []


def _strings(value: object, path: str) -> list[str]:
    return [_string(each, path) for each in _list(value, path)]


def _string(value: object, path: str) -> str:
    if not (isinstance(value, str) and value):
        raise InputError(f"{path} must be a list of strings")
    return value


def _optional(fields: Mapping[str, object], key: str, path: str) -> str:
    if not isinstance(value := fields.get(key) or "", str):
        raise InputError(f"{path}[].{key} must be a string")
    return value


def _truth(value: object, path: str) -> bool:
    if str(value).lower() not in ("true", "false"):
        raise InputError(f"{path} must be true or false")
    return str(value).lower() == "true"


def _kind(value: object, path: str) -> Kind:
    text = _string(value, path)
    # A kind that can never match would silently leave the names as they were.
    ungrouped = "." not in text and text not in _CORE_OWNERS
    if ungrouped or not text[:1].isupper() or "/" in text or " " in text:
        raise InputError(f"{path}: write {text!r} as Kind.group, such as CloneSet.apps.kruise.io")
    return parse_kind(text)


def _domain(value: object, path: str) -> str:
    domain = _string(value, path).strip(".").lower()
    if not domain or domain.startswith(("svc.", "pod.")):
        raise InputError(f"{path}: write {value!r} as what follows .svc, such as cluster.local")
    return domain


_LIST_READERS: dict[str, Callable[[object, str], object]] = {
    "workloadKinds": _kind,
    "winningKinds": _kind,
    "untaggedKinds": _kind,
    "ownerAnnotations": _string,
    "overrideLabels": _string,
    "podAddresses": _address_rule,
    "nodeAddresses": _address_rule,
    "clusterDomains": _domain,
}
