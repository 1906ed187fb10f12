"""Answers about the past from the records that one read of the database has brought."""

from collections.abc import Callable, Iterator, Sequence
from math import inf

from resolver.core.answer import Answer, Miss, Outcome
from resolver.core.keys import Form, InvalidKeyError, Key, parse_key
from resolver.core.lookup import look_up, remembered_around
from resolver.core.resolver import Resolver, across
from resolver.core.time.claims import Claim
from resolver.core.time.coverage import Stretch
from resolver.core.time.window import When
from resolver.history.past import Found, Held, Past
from resolver.history.runs import Timeline

UNSURE = (Miss.NOT_OBSERVED, Miss.BEFORE_RETENTION)


class Recollection:
    """Resolves the keys that were read, at the times that they were read for, without waiting.

    Where a cluster's store in memory has watched the time, that store answers.
    """

    def __init__(
        self,
        resolver: Resolver,
        timelines: Sequence[Timeline],
        found: Found,
        require_written: Callable[[float], None],
    ) -> None:
        self._resolver = resolver
        self._timelines = timelines
        self._found = found
        self._require_written = require_written

    def has_key(self, key: str) -> bool:
        return key in self._found.claims or self._resolver.has_key(key)

    def parse(self, raw: str) -> Key:
        """Raises `InvalidKeyError`."""
        return parse_key(raw, self.has_key, self._resolver.rules.cluster_domains)

    def holders(self, key: str, cluster: str = "") -> list[tuple[Answer, Claim]]:
        """Every recorded claim on an indexed key, with the answer that it alone would give."""
        return [
            (each.answer(), each.claim)
            for each in self._found.claims.get(key, ())
            if cluster in ("", each.run.cluster)
        ]

    def resolve(self, raw: str, when: When, cluster: str = "") -> Answer:
        """The answer holds from `since` up to `until` only within the times that were read.

        Raises `HistoryError` for a time that has yet to be written.
        """
        try:
            key = self.parse(raw)
        except InvalidKeyError as error:
            return Answer(Outcome.INVALID, detail=str(error))
        pasts = self._pasts(when, cluster)
        if not pasts:
            return Answer(Outcome.INVALID, detail="no cluster has that name")
        answer = across(pasts, key, when, _look_up)
        if answer.miss is Miss.NOT_OBSERVED:
            self._require_written(when.at)
        if len(self._timelines) > len(pasts):
            stretches = [each.at(when.at).stretch for each in self._timelines]
            return _within(answer, max(e.since for e in stretches), min(e.until for e in stretches))
        return answer

    def held_spans(
        self, address: str, cluster: str
    ) -> Iterator[tuple[float, float, Answer | None]]:
        """In order, the spans outside which the address had no holder.

        Where there is nothing to rank, a span comes with the answer for all of it.
        """
        timelines = [each for each in self._timelines if each.name == cluster]
        claims: list[tuple[Claim, Held | None]] = [
            (each.claim, each)
            for each in self._found.claims.get(address, ())
            if each.run.cluster == cluster
        ]
        if live := self._resolver.stores.get(cluster):
            claims += [(e, None) for e in live.claims(Key(Form.ADDRESS, address), timed=False)]
        # From this time on the store answers, and it may know less than another replica's run.
        remembered = max(live.forgotten_until, live.watched_since) if live else inf
        claims.sort(key=lambda each: each[0].start.after)
        group: list[Held | None] = []
        since = until = -inf
        for claim, held in claims:
            if claim.start.after >= until:
                if group:
                    yield since, until, _uncontested(group, timelines, since, until, remembered)
                group, since = [], claim.start.after
            group.append(held)
            # A claim that a run left open gives no answer after that run's end.
            until = max(until, claim.end.after if claim.end.by == inf else claim.end.by)
        if group:
            yield since, until, _uncontested(group, timelines, since, until, remembered)

    def unobserved(
        self, since: float, until: float, now: float, cluster: str = ""
    ) -> list[tuple[str, Stretch]]:
        """By cluster, the stretches between those times that nobody watched."""
        gaps: list[tuple[str, Stretch]] = []
        for name in sorted({each.name for each in self._timelines if cluster in ("", each.name)}):
            timelines, time = [each for each in self._timelines if each.name == name], since
            while time < until:
                stretches = [each.at(time).stretch for each in timelines]
                if live := self._resolver.stores.get(name):
                    stretches.append(remembered_around(live, When(time, now)))
                end = min(until, *[each.until for each in stretches])
                if not any(each.covered for each in stretches):
                    joins = gaps and gaps[-1][0] == name and gaps[-1][1].until == time
                    gaps.append((name, Stretch(False, gaps.pop()[1].since if joins else time, end)))
                time = end
        return gaps

    def _pasts(self, when: When, cluster: str) -> list[Past]:
        timelines, stores = self._timelines, self._resolver.stores
        if len(timelines) > 1:
            # A name that several clusters have had means the one that was watched at that time.
            watched = [each for each in timelines if each.at(when.at).stretch.covered]
            names = {each.name for each in watched}
            timelines = [each for each in timelines if each in watched or each.name not in names]
        return [
            Past(each, self._found, when, stores.get(each.name))
            for each in timelines
            if cluster in ("", each.name)
        ]


def _uncontested(
    group: list[Held | None],
    timelines: list[Timeline],
    since: float,
    until: float,
    remembered: float,
) -> Answer | None:
    """The answer of a pod that one run saw come and go, with no rival and no change."""
    if len(timelines) != 1 or None in group or until > remembered:
        return None
    segment = timelines[0].at(since)
    watched = [each for each in group if each and each.run.id in segment.runs]
    if len(watched) != 1 or until > segment.stretch.until or watched[0].lineage is None:
        return None
    held, start, end = watched[0], watched[0].claim.start, watched[0].claim.end
    whole = held.since <= since == start.after and end.by == until <= held.until
    return held.answer() if whole and start.observed and end.observed else None


def _look_up(past: Past, key: Key, when: When | None) -> Answer:
    assert when is not None
    live, remembered = past.live, Stretch(False, -inf, inf)
    if live and (remembered := remembered_around(live, when)).covered:
        return _within(look_up(live, key, when), remembered.since, remembered.until)
    answer = look_up(past, key, when)
    if live and answer.miss in UNSURE:
        # The store may know an object that has not been written yet.
        recent = look_up(live, key, when)
        holder = recent.pod or recent.resource
        # An earlier run may have seen a Node or Service without the address that it has now.
        resource = recent.resource
        doubted = resource and past.witnesses(resource, resource.created, live.watched_since)
        if holder and not (doubted or past.knows(holder.uid)):
            answer = _within(recent, answer.since, answer.until)
        else:
            answer = _within(answer, recent.since, recent.until)
    return _within(answer, max(past.since, remembered.since), min(past.until, remembered.until))


def _within(answer: Answer, since: float, until: float) -> Answer:
    return answer._replace(since=max(answer.since, since), until=min(answer.until, until))
