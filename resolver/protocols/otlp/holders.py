"""Which pod held an address or a name while a resource's records were made."""

from math import inf
from typing import TYPE_CHECKING, NamedTuple

from resolver.core.answer import Answer, Miss, Outcome
from resolver.core.resolver import Resolver
from resolver.core.time.window import MAX_CLOCK_SKEW, When
from resolver.protocols.otlp.times import TimeRange

if TYPE_CHECKING:
    from resolver.history.recollection import Recollection

SENDER_SKEW = 2.0
"""Records may lie this far outside their pod's time, as the sender's clock is not ours."""
MAX_OVERRUN = 5.0
"""Records that begin in a pod's time may end this long after it, as its last spans do."""

# Each holder gives a few intervals, so with more than this there were several holders.
_MAX_INTERVALS = 12
_NOBODY = Answer(Outcome.UNKNOWN)


class Holder(NamedTuple):
    """The answer for a stretch of time. It has a pod only if the records can be no other's."""

    answer: Answer
    since: float = inf
    until: float = -inf
    """Any records from `since` up to `until` get the same answer. As a rule, none do."""
    outside: bool = False
    """No record lies within the pod's time, so a successor that we hear of soon could be theirs."""


def holder_during(
    resolver: Resolver,
    key: str,
    cluster: str,
    made: TimeRange,
    now: float,
    past: "Recollection | None" = None,
) -> Holder:
    """`past` must have been read for `SENDER_SKEW` on either side of `made`."""
    first, last = made
    if last > now + MAX_CLOCK_SKEW:
        return Holder(_NOBODY._replace(miss=Miss.IN_THE_FUTURE))
    answers = _answers(past or resolver, key, cluster, made, now)
    if len(answers) == 1 and answers[0].miss is None:
        return Holder(answers[0], answers[0].since, answers[0].until)
    outside = all(answer.miss is Miss.NO_HOLDER for answer in answers)
    if outside:
        # The records may be from a pod that we missed in a gap, or have dropped, so such time
        # counts too. Time before we started does not, as it would cost new pods their names.
        watched_since = max(store.watched_since for store in resolver.synced(cluster))
        start = first - SENDER_SKEW if past else max(first - SENDER_SKEW, watched_since)
        end = min(last + SENDER_SKEW, now + MAX_CLOCK_SKEW)
        answers = _answers(past or resolver, key, cluster, (start, end), now)
    # Only time in which nobody held the key can be put down to skew, and only at the two ends.
    held = list(answers)
    for side in (0, -1):
        while held and held[side].miss is Miss.NO_HOLDER:
            del held[side]
    pods = {answer.pod.uid if answer.pod and not answer.unsearched else None for answer in held}
    if len(pods) != 1 or (pod := held[-1].pod) is None or None in pods:
        return Holder(answers[-1] if answers[-1].miss else _NOBODY)
    since, until = held[0].since, held[-1].until
    if first < since - SENDER_SKEW or last > until + (SENDER_SKEW if outside else MAX_OVERRUN):
        return Holder(_NOBODY._replace(miss=Miss.NO_HOLDER))
    starting = resolver.stores[held[-1].cluster].first_starting_pod(pod.placement.node)
    if key != pod.key and last >= until and starting <= last + SENDER_SKEW:
        # That pod may already be using the address, and has not reported it yet.
        return Holder(_NOBODY._replace(miss=Miss.NO_HOLDER))
    return Holder(held[-1], outside=outside)


def _answers(
    source: "Resolver | Recollection", key: str, cluster: str, span: TimeRange, now: float
) -> list[Answer]:
    """One answer for each interval that the span reaches into, in order."""
    answers = [source.resolve(key, When(span[0], now), cluster)]
    while answers[-1].until <= span[1]:
        if len(answers) == _MAX_INTERVALS:
            return [*answers, _NOBODY]
        answers.append(source.resolve(key, When(answers[-1].until, now), cluster))
    return answers
