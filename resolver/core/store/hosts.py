"""Which addresses are a node's, going by Node objects and by the pods placed there."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from resolver.core.records import Placement
from resolver.core.store.entries import Entry
from resolver.core.time.window import Window


class Host(NamedTuple):
    """A node's addresses, inferred from the hostIPs of its running pods or of its ended ones."""

    placement: Placement
    ended: bool
    """Only ended pods say so, and the node may be long gone."""


class Evidence:
    """How many pods support one `Host`, and the stretch in which they have been on it."""

    __slots__ = ("end", "namespace", "pods", "start")

    def __init__(self, start: Window, end: Window, namespace: str) -> None:
        self.pods = 0
        self.start = start
        self.end = end
        self.namespace = namespace
        """That of the first pod, whose watch tells whether the evidence is current."""


class Hosts:
    """Keeps each node's addresses, host ports and starting pods, by the node's name."""

    def __init__(self) -> None:
        self.evidence: dict[tuple[Placement, bool], Evidence] = {}
        """By `Host`."""
        self.addresses: dict[str, Counter[str]] = {}
        self.port_holders: dict[str, set[Entry]] = {}
        """The pods that have a host port on each node."""
        self.starting: dict[str, set[Entry]] = {}
        """The pods on each node that need an address and have not reported one yet."""

    def count_addresses(self, node: str, addresses: Iterable[str], step: int) -> None:
        """Adds (1) or removes (-1) one piece of evidence for each address."""
        counts = self.addresses.pop(node, Counter())
        for address in addresses:
            counts[address] += step
        if counts := +counts:
            self.addresses[node] = counts

    def add_pod(self, entry: Entry) -> Evidence | None:
        """Returns the evidence for the pod's host if it is new, or reaches further in time."""
        pod, times, ended = entry.pod, entry.times, entry.ended
        placement = pod.placement
        if not (pod.ips or ended or pod.template.host_network):
            self.starting.setdefault(placement.node, set()).add(entry)
        if not placement.addresses:
            return None
        if pod.template.has_host_ports:
            self.port_holders.setdefault(placement.identity, set()).add(entry)
        if (evidence := self.evidence.get((placement, ended))) is None:
            evidence = Evidence(times.address_start(pod), times.stopped, pod.template.namespace)
            self.evidence[placement, ended] = evidence
            self.count_addresses(placement.identity, placement.addresses, 1)
        evidence.pods += 1
        changed = evidence.pods == 1
        # No pod has an address before it is created, and most are younger than their node's first.
        if (
            pod.created < evidence.start.by
            and (start := times.address_start(pod)).by < evidence.start.by
        ):
            evidence.start, changed = start, True
        if ended and times.stopped > evidence.end:
            # While running pods imply the same address, the later end changes no answer.
            running = self.evidence.get((placement, False))
            changed |= running is None or running.start.by > evidence.end.after
            evidence.end = times.stopped
        return evidence if changed else None

    def remove_pod(self, entry: Entry) -> Host | None:
        """Returns the host that this pod was the last to support, if there is one."""
        placement = entry.pod.placement
        _discard(self.starting, placement.node, entry)
        if not placement.addresses:
            return None
        _discard(self.port_holders, placement.identity, entry)
        evidence = self.evidence[placement, entry.ended]
        evidence.pods -= 1
        if evidence.pods:
            return None
        host = Host(placement, entry.ended)
        del self.evidence[host]
        self.count_addresses(placement.identity, placement.addresses, -1)
        return host

    def port_addresses(self, placement: Placement) -> list[str]:
        """Every address at which the host ports of a pod so placed can be reached."""
        if not placement.addresses:
            return []
        return [*placement.addresses, *self.addresses.get(placement.identity, ())]


def _discard(by_node: dict[str, set[Entry]], node: str, entry: Entry) -> None:
    if (entries := by_node.get(node)) is not None:
        entries.discard(entry)
        if not entries:
            del by_node[node]
