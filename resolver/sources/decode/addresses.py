"""Reads addresses out of objects' fields and annotations."""

import ipaddress
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec

from resolver.core.keys import parse_address
from resolver.core.rules import AddressRule

UNSPECIFIED = ("0.0.0.0", "::")
# The API server does not limit how many an annotation lists.
_MAX_ANNOTATED = 256


def addresses_in(texts: Iterable[str]) -> tuple[str, ...]:
    """The indexed spelling of each text that is an address, without repeats."""
    parsed = dict.fromkeys(map(parse_address, texts))
    return tuple([each for each in parsed if each and each not in UNSPECIFIED])


def annotated_addresses(
    rules: Sequence[AddressRule], annotations: Mapping[str, str], pod_cidrs: Sequence[str] = ()
) -> tuple[str, ...]:
    """Whoever can edit an object can write anything here, so what cannot be read is passed over."""
    found: list[str] = []
    for rule in rules:
        value = annotations.get(rule.annotation)
        lacking = rule.requires and annotations.get(rule.requires, "") in ("", "false")
        if not value or lacking or rule.unless in annotations:
            continue
        try:
            texts = pod_cidrs if rule.from_pod_cidr else _texts(value, rule.field)
            for text in texts[:_MAX_ANNOTATED]:
                found += (
                    _at_offsets(text, rule.offsets) if rule.offsets else [text.partition("/")[0]]
                )
        except (ValueError, IndexError, RecursionError):
            continue
    return addresses_in(found[:_MAX_ANNOTATED])


def _texts(value: str, field: Sequence[str]) -> list[str]:
    if not field:
        return [each.strip() for each in value.split(",")]
    return list(_under(msgspec.json.decode(value), field))


def _under(document: object, path: Sequence[str]) -> Iterator[str]:
    """The strings at a path of keys. Each list on the way stands for all of its items."""
    if isinstance(document, list):
        for item in document:
            yield from _under(item, path)
    elif isinstance(document, dict) and path:
        yield from _under(document.get(path[0]), path[1:])
    elif isinstance(document, str) and not path:
        yield document


def _at_offsets(subnet: str, offsets: Sequence[int]) -> list[str]:
    network = ipaddress.ip_network(subnet, strict=False)
    return [str(network[offset]) for offset in offsets]
