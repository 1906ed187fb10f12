"""When a pod held its name and addresses, and which of several claimants holds a key."""

from collections.abc import Iterable
from enum import IntEnum
from math import inf
from typing import TYPE_CHECKING, NamedTuple

from resolver.core.records import Pod, Template
from resolver.core.time.coverage import Coverage

if TYPE_CHECKING:
    from resolver.core.walk import Lineage

# An event reaches us a moment after the write that caused it.
_EVENT_LAG = 0.1
# The kubelet reports a first address up to this long after the pod has begun to use it.
_REPORT_LAG = 5.0
# Kubernetes rounds its times down to whole seconds.
_ROUNDING = 1


class State(IntEnum):
    """Best claim first."""

    LIVE = 1
    TERMINATING = 2
    FINISHED = 3
    DELETED = 4


class Times(NamedTuple):
    """What we observed of a pod. Where we observed nothing, its own timestamps stand in."""

    born: float | None = None
    addressed: float | None = None
    """From when it surely had its present addresses."""
    moved: bool = False
    """Whether it had other addresses before those."""
    terminating: float = inf
    running_until: float = inf
    """Until when it surely had neither finished nor been deleted."""
    present_until: float = inf
    deleted: float | None = None
    """When we learned of its deletion."""


UNOBSERVED = Times()


class Family:
    """The stored pods that share a template, and so as a rule an owner chain."""

    __slots__ = ("lineage", "members", "template", "walked")

    def __init__(self, template: Template) -> None:
        self.template = template
        self.members: set[Entry] = set()
        self.lineage: Lineage | None = None
        self.walked = False
        """Whether any answer may have been derived from the chain as it is now."""


class Entry:
    """One pod's stay in the store, from first sight until its retention ends."""

    __slots__ = ("family", "pod", "times")

    def __init__(self, pod: Pod, family: Family, times: Times) -> None:
        self.pod = pod
        self.family = family
        self.times = times

    @property
    def state(self) -> State:
        if self.times.deleted is not None:
            return State.DELETED
        if self.pod.finished:
            return State.FINISHED
        return State.TERMINATING if self.pod.deletion_deadline else State.LIVE

    @property
    def ended(self) -> bool:
        return self.pod.finished or self.times.deleted is not None

    @property
    def born(self) -> float:
        return self.times.born or self.pod.created

    def name_claim(self) -> "Claim":
        return Claim(self, self.born - _EVENT_LAG, self.born, self.times.present_until)

    def address_claim(self, address: str) -> "Claim":
        pod, times = self.pod, self.times
        since = times.addressed or max(pod.running_since, pod.started, pod.created)
        earliest = since
        if not times.moved:
            earliest = min(since, max(self.born - _EVENT_LAG, pod.started, since - _REPORT_LAG))
        return Claim(self, earliest, since, times.running_until, address in pod.secondary_ips)

    def container_claim(self, container_id: str) -> "Claim":
        pod = self.pod
        known = container_id in pod.container_ids
        name = pod.container_names[pod.container_ids.index(container_id)] if known else ""
        # No other pod can ever have this ID, so late telemetry may use it.
        return Claim(self, self.born - _EVENT_LAG, self.born - _EVENT_LAG, inf, container=name)


class Claim(NamedTuple):
    """A pod's hold on one key: possible from `earliest`, and sure from `since` to `until`."""

    entry: Entry
    earliest: float
    since: float
    until: float
    secondary: bool = False
    container: str = ""
    released: bool = False
    """The pod no longer reports this address."""
    past_only: bool = False
    """And it ran on without it, so only a lookup in the past may find it."""


def _reached_at(pod: Pod) -> tuple[str, ...]:
    """A pod without addresses of its own can still hold ports of its node."""
    return pod.own_addresses or pod.placement.addresses


def observe(times: Times, old: Pod | None, pod: Pod, now: float, blind: float | None) -> Times:
    """Notes a new or changed pod. `blind` is the start of the gap that it was found after."""
    if blind != -inf:
        floor = blind or -inf
        if old is None:
            times = Times(born=min(now, max(floor, pod.created + _ROUNDING)))
        if old is None or _reached_at(old) != _reached_at(pod):
            moved = times.moved or bool(old and old.own_addresses)
            evidence = pod.running_since if pod.running_since >= pod.created and not moved else 0
            since = min(now, max(floor, evidence + _ROUNDING)) if evidence else now
            times = times._replace(addressed=since, moved=moved)
        elif times.addressed is None:
            # A restart moves `running_since`, but not the time from which the addresses were held.
            times = times._replace(addressed=max(old.running_since, old.started, old.created))
    if old and (
        old.finished > pod.finished or bool(old.deletion_deadline) > bool(pod.deletion_deadline)
    ):
        # Only a restore of etcd undoes these.
        times = times._replace(addressed=now, moved=True, terminating=inf, running_until=inf)
    if pod.deletion_deadline and times.terminating == inf:
        times = times._replace(terminating=min(now, pod.deletion_deadline))
    if pod.finished and times.running_until == inf:
        until = now if blind is None else max(blind, pod.finished_at, pod.started)
        times = times._replace(running_until=until)
    return times


def observe_deletion(times: Times, now: float, blind: float | None) -> Times:
    until = now if blind is None else blind
    return times._replace(
        running_until=min(times.running_until, until), present_until=until, deleted=now
    )


def holders_now(claims: Iterable[Claim]) -> list[Claim]:
    """The best claims; more than one where nothing tells them apart."""
    return _best(
        [
            (State.DELETED if claim.released else claim.entry.state, claim)
            for claim in claims
            if not claim.past_only
        ]
    )


def holders_at(claims: list[Claim], time: float, coverage: Coverage) -> list[Claim]:
    """The best claims at a time."""

    def is_next(claim: Claim) -> bool:
        """A claim that is only possible counts if we saw that nobody came in between."""
        rivals = (each for each in claims if each.secondary <= claim.secondary)
        return coverage.covers(time, claim.since) and not any(
            time <= each.until and each.since < claim.since for each in rivals
        )

    possible = [claim for claim in claims if claim.earliest <= time <= claim.until]
    sure = [claim for claim in possible if claim.since <= time]
    return _best(
        [
            (State.TERMINATING if claim.entry.times.terminating <= time else State.LIVE, claim)
            for claim in sure or filter(is_next, possible)
        ]
    )


def _best(claims: list[tuple[State, Claim]]) -> list[Claim]:
    def rank(state: State, claim: Claim) -> tuple[bool, State, float, float]:
        pod = claim.entry.pod
        # Separate secondary networks may use one address at once, so age says nothing there.
        start = 0 if claim.secondary else pod.started or pod.created
        return claim.secondary, state, -start, -claim.until if state >= State.FINISHED else 0

    ranked = [(rank(state, claim), claim) for state, claim in claims]
    best = min((each for each, _ in ranked), default=None)
    return [claim for each, claim in ranked if each == best]
