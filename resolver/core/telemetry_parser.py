"""Checks and merges the `telemetry` parts of rules files."""

from collections.abc import Iterable

from resolver.core.errors import InputError
from resolver.core.rules import BUILT_IN_OWNERS, Copies, Copy, Telemetry
from resolver.core.rules_values import as_list, as_mapping, as_pattern, as_string, as_strings

_OWNERS = {kind[1].lower(): kind for kind in BUILT_IN_OWNERS}
_OBJECTS = ("pod", "namespace", "node", "workload", *_OWNERS)
_OPTIONAL_ATTRIBUTES = (
    "k8s.cluster.name",
    "k8s.cluster.uid",
    "k8s.container.name",
    "k8s.node.uid",
    "service.instance.id",
    "service.namespace",
    "service.version",
)
_CHOICES = {"serviceName": ("workload", "owner"), "startTime": ("started", "created")}
_KEYS = (*_OBJECTS, "attributes", "addressAttributes", *_CHOICES)


def build_telemetry(parts: Iterable[object]) -> Telemetry:
    """A later part's entries come before an earlier one's, and its choices replace them."""
    copies = dict.fromkeys(_OBJECTS, Copies())
    attributes: set[str] = set()
    addresses: list[str] = []
    chosen: dict[str, str] = {}
    for part in parts:
        top = as_mapping(part, "telemetry", _KEYS)
        for name, earlier in copies.items():
            lists = as_mapping(top.get(name), f"telemetry.{name}", ("labels", "annotations"))
            copies[name] = Copies(
                _copies(lists.get("labels"), name, "label") + earlier.labels,
                _copies(lists.get("annotations"), name, "annotation") + earlier.annotations,
            )
        for each in as_list(top.get("attributes"), "telemetry.attributes"):
            attributes.add(_one_of(each, "telemetry.attributes", _OPTIONAL_ATTRIBUTES))
        addresses[:0] = as_strings(top.get("addressAttributes"), "telemetry.addressAttributes")
        for key, choices in _CHOICES.items():
            if top.get(key) is not None:
                chosen[key] = _one_of(top[key], f"telemetry.{key}", choices)
    return Telemetry(
        pod=copies["pod"],
        namespace=copies["namespace"],
        node=copies["node"],
        workload=copies["workload"],
        owners={kind: copies[name] for name, kind in _OWNERS.items() if copies[name]},
        attributes=frozenset(attributes),
        service_name_from_owner=chosen.get("serviceName") == "owner",
        start_time_from_creation=chosen.get("startTime") == "created",
        address_attributes=tuple(addresses),
    )


def _copies(entries: object, holder: str, sort: str) -> tuple[Copy, ...]:
    path, copies = f"telemetry.{holder}.{sort}s", []
    for entry in as_list(entries, path):
        if isinstance(entry, dict):
            copies.append(_renamed(as_mapping(entry, f"{path}[]", ("key", "as")), path))
        else:
            key = as_pattern(entry, path)
            copies.append(Copy(key, f"k8s.{holder}.{sort}.{key}", keeps_empty=True))
    return tuple(copies)


def _renamed(fields: dict[str, object], path: str) -> Copy:
    if not (fields.get("key") and fields.get("as")):
        raise InputError(f"{path}: write a key alone, or {{key: KEY, as: ATTRIBUTE}}")
    key, target = as_pattern(fields["key"], path), as_pattern(fields["as"], path)
    if key.endswith("*") != target.endswith("*"):
        raise InputError(f"{path}: {key!r} and {target!r} must end in * both or neither")
    return Copy(key, target)


def _one_of(value: object, path: str, choices: tuple[str, ...]) -> str:
    if value not in choices:
        raise InputError(f"{path}: {value!r} is not one of {', '.join(choices)}")
    return as_string(value, path)
