"""Checks the documents of rules files, and merges them into one set of rules."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from resolver.core.errors import InputError
from resolver.core.records import Kind, parse_kind
from resolver.core.rules import AddressRule, NameLabel, Patterns, Rules, Selection
from resolver.core.rules_values import as_list, as_mapping, as_pattern, as_string, as_strings
from resolver.core.telemetry_parser import build_telemetry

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
    telemetry: list[object] = []
    others = ("namesFromLabels", "namesFromGenerateName", "expose", "telemetry", "without")
    for document in documents:
        top = as_mapping(document, "", (*lists, *others))
        if "namesFromLabels" in as_mapping(top.get("without"), "without"):
            raise InputError("to turn a kind's labels off, write namesFromLabels: {KIND: []}")
        for key, unwanted in as_mapping(top.get("without"), "without", tuple(lists)).items():
            lists[key] = _without(lists[key], key, as_strings(unwanted, f"without.{key}"))
        for key, values in lists.items():
            values[:0] = [_LIST_READERS[key](each, key) for each in as_list(top.get(key), key)]
        for kind, labels in as_mapping(top.get("namesFromLabels"), "namesFromLabels").items():
            path = f"namesFromLabels.{kind}"
            labels = tuple(_name_label(each, path) for each in as_list(labels, path))
            names[_kind(kind, "namesFromLabels")] = labels
        if top.get("namesFromGenerateName") is not None:
            generate_names = _truth(top["namesFromGenerateName"], "namesFromGenerateName")
        expose |= _selection(top.get("expose"), "expose")
        telemetry.append(top.get("telemetry"))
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
        telemetry=build_telemetry(telemetry),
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
    return {
        key: [as_pattern(each, f"{path}.{key}") for each in as_list(patterns, f"{path}.{key}")]
        for key, patterns in as_mapping(value, path, ("labels", "annotations")).items()
    }


def _name_label(value: object, path: str) -> NameLabel:
    if not isinstance(value, dict):
        return NameLabel(as_string(value, path))
    fields = as_mapping(value, path, ("label", "with"))
    if not (label := _optional(fields, "label", path)):
        raise InputError(f"each of {path} needs a label")
    return NameLabel(label, _optional(fields, "with", path))


def _address_rule(value: object, path: str) -> AddressRule:
    fields = as_mapping(value, f"{path}[]", _ADDRESS_KEYS)
    if not (annotation := _optional(fields, "annotation", path)):
        raise InputError(f"each of {path} needs an annotation")
    offsets = [str(each) for each in as_list(fields.get("offsets"), f"{path}[].offsets")]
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


def _optional(fields: Mapping[str, object], key: str, path: str) -> str:
    if not isinstance(value := fields.get(key) or "", str):
        raise InputError(f"{path}[].{key} must be a string")
    return value


def _truth(value: object, path: str) -> bool:
    if str(value).lower() not in ("true", "false"):
        raise InputError(f"{path} must be true or false")
    return str(value).lower() == "true"


def _kind(value: object, path: str) -> Kind:
    text = as_string(value, path)
    # A kind that can never match would silently leave the names as they were.
    ungrouped = "." not in text and text not in _CORE_OWNERS
    if ungrouped or not text[:1].isupper() or "/" in text or " " in text:
        raise InputError(f"{path}: write {text!r} as Kind.group, such as CloneSet.apps.kruise.io")
    return parse_kind(text)


def _domain(value: object, path: str) -> str:
    domain = as_string(value, path).strip(".").lower()
    if not domain or domain.startswith(("svc.", "pod.")):
        raise InputError(f"{path}: write {value!r} as what follows .svc, such as cluster.local")
    return domain


_LIST_READERS: dict[str, Callable[[object, str], object]] = {
    "workloadKinds": _kind,
    "winningKinds": _kind,
    "untaggedKinds": _kind,
    "ownerAnnotations": as_string,
    "overrideLabels": as_string,
    "podAddresses": _address_rule,
    "nodeAddresses": _address_rule,
    "clusterDomains": _domain,
}
