"""Which lookups a batch may be held for, as their answers may soon be better."""

from math import inf
from typing import NamedTuple

from resolver.core.answer import Answer, Miss
from resolver.core.keys import Form, form_of
from resolver.core.resolver import Resolver
from resolver.protocols.otlp.holders import SENDER_SKEW
from resolver.runtime.waiting import Lookup, lacks_owner, may_improve


class Occasion(NamedTuple):
    """The circumstances in which a key is waited for. A key gets one wait for each occasion."""

    last_holder: str = ""
    may_be_its_own: bool = False
    """The records may be the last holder's."""
    doublings: int = 0
    """How often the time since that holder ended has doubled."""
    starting: float = inf
    """When the oldest pod on its node that has yet to report an address was created."""


class Awaited(NamedTuple):
    """A lookup whose answer may soon be better."""

    lookup: Lookup
    occasion: Occasion = Occasion()


def is_awaited(lookup: Lookup, answer: Answer) -> bool:
    """An ended pod may pass its name and address on, but not its IDs, its past or a random name."""
    if (pod := answer.pod) is None:
        return may_improve(answer)
    settled = lookup.at is not None or form_of(lookup.key) is Form.UNIQUE_ID
    if settled or (lookup.key == pod.key and pod.has_random_name):
        return lacks_owner(answer)
    return may_improve(answer)


def awaited_holder(
    resolver: Resolver, lookup: Lookup, present: Answer, answer: Answer, now: float
) -> list[Awaited]:
    """What to wait for if a reusable key's holder is in doubt.

    `lookup` is at the last record's time, `answer` is for the records, and `present` is for now.
    """
    occasion = Occasion()
    if pod := present.pod:
        # A pod that was deleted by force can go on sending for a while. That must not use
        # up the wait of the next holder, and nothing that a sender writes may earn it more.
        doublings = int(max(now - present.stopped, 0) / SENDER_SKEW).bit_length()
        starting = resolver.stores[present.cluster].first_starting_pod(pod.placement.node)
        occasion = Occasion(pod.uid, answer.pod is not None, doublings, starting)
    if may_improve(present):
        return [Awaited(lookup._replace(at=None), occasion)]
    if answer.miss is Miss.NOT_OBSERVED and not present.key_stale:
        # A watch that has just broken is as a rule back within moments.
        return [Awaited(lookup, occasion)]
    return []
