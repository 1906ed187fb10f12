"""One cluster at one past time, as stored records show it, for the core's lookups to read."""

from math import inf
from typing import NamedTuple

from resolver.core.answer import Answer, Outcome
from resolver.core.keys import SHORT_ID, Key
from resolver.core.records import NODE, POD, Pod, Resource
from resolver.core.store.reader import Store
from resolver.core.time.claims import Basis, Claim, State
from resolver.core.time.coverage import Stretch
from resolver.core.time.window import NEVER, When, Window
from resolver.core.walk import Lineage
from resolver.history import format as stored
from resolver.history.conversion import load_pod, load_resource
from resolver.history.runs import Timeline

_BASES = {int(each): each for each in Basis}
_STATES = {int(each): each for each in State}


class Held(NamedTuple):
    """A claim, and the record that it came from."""

    claim: Claim
    run: stored.Run
    since: float
    until: float
    """From `since` up to `until`, this record is the one that describes the holder."""
    lineage: Lineage | None
    behind: Resource | None

    def answer(self) -> Answer:
        claim, cluster = self.claim, self.run.cluster
        if isinstance(holder := claim.holder, Pod):
            return Answer(Outcome.POD, cluster, holder, self.lineage, claim.state, claim.stopped)
        outcome = Outcome.NODE if holder.kind == NODE else Outcome.SERVICE
        return Answer(outcome, cluster, resource=holder, behind=self.behind)


class Found(NamedTuple):
    """What has been read from the database."""

    claims: dict[str, list[Held]]
    """By key."""
    container_ids: dict[str, set[str]]
    """By their first digits."""


def held(
    holding: stored.Holding,
    claim: stored.Claim,
    container: str,
    run: stored.Run,
    lineage: Lineage | None,
) -> Held:
    """An open claim is certain only as far as its run's watch of the holder went."""
    holder: Pod | Resource
    if holding.pod and lineage:
        holder = load_pod(holding.pod, lineage.template)
    else:
        assert holding.resource is not None
        holder = load_resource(holding.resource)
    basis, end = _BASES[claim.basis], NEVER
    if claim.end:
        end = Window._make(claim.end)
    elif basis is not Basis.UNIQUE_ID:
        end = Window(_known_until(run, holder, basis) if run.behind else run.until, inf, False)
    state, terminating, stopped = _STATES[holding.state], holding.terminating_since, holding.stopped
    start = Window._make(claim.start)
    behind = load_resource(holding.behind) if holding.behind else None
    loaded = Claim(holder, basis, start, end, state, terminating, stopped, container)
    return Held(loaded, run, holding.since, holding.until, lineage, behind)


def _known_until(run: stored.Run, holder: Pod | Resource, basis: Basis) -> float:
    if isinstance(holder, Pod):
        kind, namespace = POD, holder.template.namespace
    else:
        kind, namespace = holder.kind, holder.namespace
    behind = [
        since
        for behind_kind, scope, since in run.behind
        if (behind_kind == kind and scope in ("", namespace))
        or (behind_kind == POD and basis is Basis.INFERRED_NODE_ADDRESS)
    ]
    return min([run.until, *behind])


class Past:
    """A `ClaimReader` for one lookup. It narrows `since` and `until` to where its reads hold.

    A time that was watched is answered by the run that watched it. For any other time every run
    has its say, and only certain claims count.
    """

    def __init__(
        self,
        timeline: Timeline,
        found: Found,
        when: When,
        live: Store | None,
    ) -> None:
        self.name = timeline.name
        self.live = live
        """The store that watches this cluster now, if one does."""
        self.retention = when.now - timeline.expired_until
        self._runs = timeline.runs
        self._found, self._ids = found
        self._at = when.at
        self._stretch, self._watching, self.status = timeline.at(when.at)
        if live and not live.status.ready:
            self.status = live.status
        _, self.since, self.until = self._stretch
        self._read: list[Held] = []

    def has_key(self, key: str) -> bool:
        recorded = any(each.run.id in self._runs for each in self._found.get(key, ()))
        return recorded or bool(self.live and self.live.has_key(key))

    def complete(self, short_id: str) -> list[str]:
        ids = self._ids.get(short_id[:SHORT_ID], ())
        return sorted([key for key in ids if key.startswith(short_id) and self.has_key(key)])

    def coverage(self, time: float, namespace: str = "") -> Stretch:
        return self._stretch

    def claims(self, key: Key, *, timed: bool) -> list[Claim]:
        return [each.claim for each in self._choose(key.text)]

    def host_port_claims(self, node: str, key: Key, *, timed: bool) -> list[Claim]:
        return [
            each.claim._replace(container=container.name)
            for each in self._choose(stored.host_ports_key(node))
            if each.lineage
            and (container := each.lineage.template.container_at_host(key.text, key.port))
        ]

    def lineage(self, pod: Pod) -> Lineage:
        lineage = next(each.lineage for each in self._read if each.claim.holder is pod)
        assert lineage is not None
        return lineage

    def workload_behind(
        self, service: Resource, time: float
    ) -> tuple[Resource | None, list[float]]:
        return next(each.behind for each in self._read if each.claim.holder is service), []

    def knows(self, uid: str) -> bool:
        """Whether any record that has been read is of this holder."""
        return any(each.claim.holder.uid == uid for each in self._read)

    def _choose(self, key: str) -> list[Held]:
        at, current = self._at, []
        for each in self._found.get(key, ()):
            if each.run.id not in self._runs:
                continue
            if at < each.since:
                self.until = min(self.until, each.since)
            elif at >= each.until:
                self.since = max(self.since, each.until)
            else:
                self.since, self.until = max(self.since, each.since), min(self.until, each.until)
                current.append(each)
        chosen = [each for each in current if each.run.id in self._watching]
        if len(chosen) < len(current):
            chosen = self._across_runs(chosen, current)
        self._read += chosen
        return chosen

    def _across_runs(self, watched: list[Held], current: list[Held]) -> list[Held]:
        ids = [each for each in current if each.claim.basis is Basis.UNIQUE_ID]
        chosen = watched or self._nearest_of_each_pod(ids)
        if not (chosen or self._watching):
            chosen = [self._trusted_from(each, current) for each in current]
        return [_with_latest_state(each, current) for each in chosen]

    def _trusted_from(self, held: Held, current: list[Held]) -> Held:
        """A Node or Service is taken to have had its addresses since its creation, unless an
        earlier run watched it and did not see that.
        """
        claim = held.claim
        if isinstance(claim.holder, Pod) or claim.basis is Basis.INFERRED_NODE_ADDRESS:
            return held
        agreeing = {
            each.run.id
            for each in current
            if each.claim.holder.uid == claim.holder.uid and each.claim.is_possible(self._at)
        }
        if agreeing.issuperset(self.witnesses(claim.holder, claim.start.by, held.run.began)):
            return held
        start = Window(claim.start.after, held.run.began, False)
        return held._replace(claim=claim._replace(start=start))

    def witnesses(self, holder: Resource, since: float, before: float) -> list[int]:
        """The earlier runs that watched the holder at some time between `since` and `before`.

        Of those that had stopped watching by the time that is asked about, only the last counts.
        """
        plural = "nodes" if holder.kind == NODE else "services"
        ends = sorted(
            (end, run.id)
            for run in self._runs.values()
            if run.began < before
            and (end := _watched_until(run, before)) > since
            and plural not in run.unlisted
            and (not run.namespaces or holder.namespace in ("", *run.namespaces))
        )
        earlier = [run for end, run in ends if end <= self._at]
        return earlier[-1:] + [run for end, run in ends if end > self._at]

    def _nearest_of_each_pod(self, ids: list[Held]) -> list[Held]:
        """An ID is its pod's for ever, also at times when only later runs were watching."""
        nearest = {}
        for each in sorted(ids, key=lambda e: (e.run.began <= self._at, e.run.until, e.run.id)):
            # A run that watches everything and does not have the pod shows that it has gone.
            if self._watching and not self.status.namespaces and each.run.until <= self._at:
                each = each._replace(claim=each.claim._replace(state=State.DELETED))
            nearest[each.claim.holder.uid] = each
        return list(nearest.values())


def _watched_until(run: stored.Run, before: float) -> float:
    """The end of the run's last watched stretch that began before that time."""
    return min(max([end for since, end in run.covered if since < before], default=-inf), run.until)


def _with_latest_state(held: Held, others: list[Held]) -> Held:
    """The run that watched a time may have ended before the holder did."""
    claim = held.claim
    same = [each.claim for each in others if each.claim.holder.uid == claim.holder.uid]
    latest = max(same, key=lambda each: each.state)
    if latest.state <= claim.state:
        return held
    return held._replace(claim=claim._replace(state=latest.state, stopped=latest.stopped))
