"""Which addresses are a node's, going by Node objects and by the pods placed there."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from resolver.core.records import Placement
from resolver.core.time.claims import Entry


class Host(NamedTuple):
    """Evidence from pods that an address is a node's."""

    placement: Placement
    ended: bool
    """Only ended pods say so, and the node may be long gone."""

    @property
    def identity(self) -> str:
        return self.placement.node or self.placement.addresses[0]


class Hosts:
    def __init__(self) -> None:
        self.pod_counts: dict[tuple[Placement, bool], int] = {}
        self.addresses: dict[str, Counter[str]] = {}
        """By node."""
        self.port_holders: dict[str, set[Entry]] = {}
        """By node: the pods that have a host port there."""

    def count_addresses(self, node: str, addresses: Iterable[str], step: int) -> None:
        counts = self.addresses.pop(node, Counter())
        for address in addresses:
            counts[address] += step
        if counts := +counts:
            self.addresses[node] = counts

    def count_pod(self, entry: Entry, step: int) -> Host | None:
        """Adds (1) or removes (-1) a pod. Returns the evidence that came or went with it."""
        pod = entry.pod
        if not pod.placement.addresses:
            return None
        key = (pod.placement, entry.ended)
        if pod.template.has_host_ports:
            self._count_port_holder(Host(*key).identity, entry, step)
        before = self.pod_counts.get(key, 0)
        self.pod_counts[key] = before + step
        if before and before + step:
            return None
        if before:
            del self.pod_counts[key]
        host = Host(*key)
        self.count_addresses(host.identity, pod.placement.addresses, step)
        return host

    def port_addresses(self, placement: Placement) -> list[str]:
        """Every address at which the host ports of a pod so placed can be reached."""
        if not placement.addresses:
            return []
        return [*placement.addresses, *self.addresses.get(Host(placement, False).identity, ())]

    def _count_port_holder(self, node: str, entry: Entry, step: int) -> None:
        holders = self.port_holders.setdefault(node, set())
        if step > 0:
            holders.add(entry)
            return
        holders.remove(entry)
        if not holders:
            del self.port_holders[node]
