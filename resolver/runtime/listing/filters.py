"""Decides which rows a caller wants."""

import contextlib
from ipaddress import IPv4Network, IPv6Network, ip_network
from socket import AF_INET, AF_INET6, inet_pton
from typing import NamedTuple

from resolver.core.answer import Answer
from resolver.core.keys import Form, InvalidKeyError, Key
from resolver.core.records import NODE
from resolver.core.resolver import Resolver


class Filter(NamedTuple):
    """Which rows are wanted. Without `since` and `until`, those of the present."""

    workload: str = ""
    """`NAME` or `Kind/NAME`."""
    namespace: str = ""
    node: str = ""
    key: str = ""
    """An address, a CIDR block, or any other key of the holder."""
    cluster: str = ""
    since: float | None = None
    until: float | None = None


class Matcher:
    """Applies a `Filter` to addresses and to their holders. A bad key raises `InvalidKeyError`."""

    def __init__(self, wanted: Filter, resolver: Resolver) -> None:
        self._wanted = wanted
        self._network = _parse_network(wanted.key)
        key = resolver.parse(wanted.key) if wanted.key and not self._network else None
        if key and key.port:
            raise InvalidKeyError("rows have no ports, so leave the port out")
        self.only_address = key.text if key and key.form is Form.ADDRESS else ""
        self._holder_key = None if self.only_address else key
        self.takes_any_holder = not (
            wanted.workload or wanted.namespace or wanted.node or self._holder_key
        )

    def addresses_among(self, keys: list[str]) -> list[str]:
        """The wanted addresses. A UID or container ID may look like one, and is left out."""
        network = self._network
        if network is None:
            return [key for key in keys if _packed(key)]
        first, last = network.network_address.packed, network.broadcast_address.packed
        return [
            key
            for key in keys
            if len(packed := _packed(key)) == len(first) and first <= packed <= last
        ]

    def takes_holder(self, answer: Answer) -> bool:
        wanted, pod, resource = self._wanted, answer.pod, answer.resource
        if wanted.workload:
            kind, _, name = wanted.workload.rpartition("/")
            workload = answer.lineage.workload if answer.lineage else answer.behind
            if not workload or workload.name != name:
                return False
            if kind.lower() not in ("", workload.kind[1].lower()):
                return False
        if pod:
            namespace, node = pod.template.namespace, pod.placement.node
        elif resource:
            namespace, node = resource.namespace, resource.name if resource.kind == NODE else ""
        else:
            return False
        if self._holder_key and not _has_key(answer, self._holder_key):
            return False
        return wanted.namespace in ("", namespace) and wanted.node in ("", node)


def _parse_network(text: str) -> IPv4Network | IPv6Network | None:
    if "/" in text:
        with contextlib.suppress(ValueError):
            return ip_network(text.strip(), strict=False)
    return None


def _packed(key: str) -> bytes:
    """The address in network order, or nothing if the key is not one."""
    try:
        return inet_pton(AF_INET6 if ":" in key else AF_INET, key)
    except (OSError, ValueError):
        return b""


def _has_key(answer: Answer, key: Key) -> bool:
    holder = answer.pod or answer.resource
    keys = holder.keys if holder else ()
    if key.is_short_id:
        return any(each.startswith(key.text) for each in keys)
    return key.text in keys or key.other_id in keys
