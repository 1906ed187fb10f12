"""What the store keeps for each pod, and the claims that follow from it."""

from math import inf
from typing import NamedTuple

from resolver.core.records import Pod, Resource, Template
from resolver.core.time.claims import Basis, Claim, State
from resolver.core.time.pod_times import PodTimes
from resolver.core.time.window import NEVER, Window
from resolver.core.walk import Lineage


class Family:
    """The stored pods that share a template, and so as a rule an owner chain."""

    __slots__ = (
        "lineage",
        "members",
        "running",
        "services",
        "since",
        "template",
        "until",
        "walked",
    )

    def __init__(self, template: Template) -> None:
        self.template = template
        self.members: set[Entry] = set()
        self.lineage: Lineage | None = None
        self.walked = False
        """Whether any answer may have been derived from the chain as it is now."""
        self.services: tuple[Resource, ...] = ()
        self.running = 0
        """How many of the members have not ended."""
        self.since, self.until = inf, -inf
        """No member ran before `since`. Once none is running, none has since `until`."""


class Entry:
    """One pod in the store, from when we first see it until its retention ends."""

    __slots__ = ("family", "joined", "pod", "times")

    def __init__(self, pod: Pod, family: Family, times: PodTimes) -> None:
        self.pod = pod
        self.family = family
        self.times = times
        self.joined = 0.0
        """When it moved to this family from another, or 0 if it never did."""

    @property
    def state(self) -> State:
        if self.times.deleted is not NEVER:
            return State.DELETED
        if self.pod.finished:
            return State.FINISHED
        return State.TERMINATING if self.pod.deletion_deadline else State.LIVE

    @property
    def deleted(self) -> bool:
        return self.times.deleted is not NEVER

    @property
    def ended(self) -> bool:
        return self.pod.finished or self.times.deleted is not NEVER

    @property
    def labelled_since(self) -> float:
        """Since when it has been in its family."""
        created = self.times.created
        return self.joined or (created.after if created else self.pod.created)

    def own_claims(self) -> list[Claim]:
        pod = self.pod
        claims = [self.name_claim(), self.id_claim(pod.uid)]
        if not pod.template.host_network:
            claims += map(self.address_claim, (*pod.ips[:1], *pod.secondary_ips[:1]))
        if pod.dns_name:
            claims.append(self.dns_claim())
        if pod.template.has_host_ports and pod.placement.addresses:
            claims.append(self.host_port_claim(""))
        return claims

    def name_claim(self) -> Claim:
        return self._claim(Basis.POD_NAME, self.times.name_start(self.pod), self.times.deleted)

    def address_claim(self, address: str) -> Claim:
        basis = Basis.ANNOTATED_ADDRESS if address in self.pod.secondary_ips else Basis.POD_ADDRESS
        return self._claim(basis, self.times.address_start(self.pod), self.times.stopped)

    def dns_claim(self) -> Claim:
        return self._claim(Basis.POD_DNS_NAME, self.times.name_start(self.pod), self.times.stopped)

    def host_port_claim(self, container: str) -> Claim:
        start = self.times.address_start(self.pod)
        return self._claim(Basis.HOST_PORT, start, self.times.stopped, container)

    def id_claim(self, unique_id: str) -> Claim:
        """For the pod's UID, or the ID of one of its containers."""
        pod, container = self.pod, ""
        if unique_id in pod.container_ids:
            container = pod.container_names[pod.container_ids.index(unique_id)]
        created = self.times.name_start(pod).after
        return self._claim(Basis.UNIQUE_ID, Window(created, created, True), NEVER, container)

    def _claim(self, basis: Basis, start: Window, end: Window, container: str = "") -> Claim:
        times = self.times
        terminating, stopped = times.terminating_since, times.stopped.after
        return Claim(self.pod, basis, start, end, self.state, terminating, stopped, container)


class Released(NamedTuple):
    """An address or container ID that a pod no longer reports."""

    entry: Entry
    as_released: Claim

    def claim(self) -> Claim:
        """The claim, with the pod as it is now."""
        entry = self.entry
        return self.as_released._replace(
            holder=entry.pod, state=entry.state, stopped=entry.times.stopped.after
        )
