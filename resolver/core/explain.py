"""Retraces a lookup, with the reason for each turn."""

from typing import NamedTuple

from resolver.core.keys import Key
from resolver.core.lookup import claims_on
from resolver.core.records import Reference, Resource
from resolver.core.store import Store
from resolver.core.time.claims import Claim, Entry
from resolver.core.walk import WalkEnd, choose_reference, find_owner, is_named_after, link_for


class Turn(NamedTuple):
    owner: Resource
    controller: bool
    followed: bool
    reason: str


def retrace(store: Store, entry: Entry) -> list[tuple[Resource, list[Turn]]]:
    """The pod and each link of its chain, with what became of their references."""
    lineage = store.lineage(entry)
    objects = [entry.pod.as_resource(), *lineage.chain]
    steps = []
    for dependent in objects:
        chosen, turns = choose_reference(store, dependent), []
        for reference in dependent.references:
            followed = reference == chosen and dependent is not objects[-1]
            if reference != chosen:
                reason = _why_passed_over(store, dependent, reference, chosen)
            elif followed:
                reason = _why_followed(store, dependent, reference)
            else:
                cycle = lineage.end is WalkEnd.CYCLE
                reason = "it leads back into the chain" if cycle else "the chain is too long"
            owner = link_for(store, reference, dependent.namespace)
            turns.append(Turn(owner, reference.controller, followed, reason))
        steps.append((dependent, turns))
    return steps


def other_claims(store: Store, key: Key, winner: Entry | None) -> list[Claim]:
    claims = claims_on(key, store.index.get(key.text))
    return [claim for claim in claims if claim.entry is not winner]


def _why_followed(store: Store, dependent: Resource, reference: Reference) -> str:
    if reference.controller:
        return "the controller"
    if len(store.rules.followable(dependent.references)) == 1:
        return "untagged, but of a kind that is followed when there is no controller"
    if is_named_after(dependent, reference):
        return "the untagged owner that the object is named after"
    return "the first untagged owner by name, among those that exist if any do"


def _why_passed_over(
    store: Store, dependent: Resource, reference: Reference, chosen: Reference | None
) -> str:
    if chosen is None or reference not in store.rules.followable(dependent.references):
        if chosen is not None and chosen.controller:
            return "not the controller"
        return "not a controller: it only delays garbage collection"
    if is_named_after(dependent, chosen):
        return f"the object is named after {chosen.name}"
    absent = [
        isinstance(find_owner(store, each, dependent.namespace), WalkEnd)
        for each in (reference, chosen)
    ]
    if absent == [True, False]:
        return f"it cannot be found, and {chosen.name} can"
    return f"{chosen.name} comes first by name"
