"""Retraces a lookup, with the reason for each step."""

from typing import NamedTuple

from resolver.core.answer import Answer
from resolver.core.keys import Key
from resolver.core.records import Pod, Reference, Resource
from resolver.core.store.reader import Store
from resolver.core.time.claims import Basis, Claim
from resolver.core.walk import WalkEnd, choose_reference, find_owner, is_named_after, link_for


class Decision(NamedTuple):
    """What the walk did with one owner reference, and why."""

    owner: Resource
    controller: bool
    followed: bool
    reason: str


def retrace(store: Store, pod: Pod) -> list[tuple[Resource, list[Decision]]]:
    """The pod and each link of its chain, with what became of their references."""
    lineage = store.lineage(pod)
    objects = [pod.as_resource(), *lineage.chain]
    steps = []
    for dependent in objects:
        chosen, decisions = choose_reference(store.owners, dependent), []
        for reference in dependent.references:
            followed = reference == chosen and dependent is not objects[-1]
            if reference != chosen:
                reason = _why_passed_over(store, dependent, reference, chosen)
            elif followed:
                reason = _why_followed(store, dependent, reference)
                if pod.template.annotated_owners:
                    reason += ", according to an annotation"
            else:
                cycle = lineage.end is WalkEnd.CYCLE
                reason = "it leads back into the chain" if cycle else "the chain is too long"
            owner = link_for(store.owners, reference, dependent.namespace)
            decisions.append(Decision(owner, reference.controller, followed, reason))
        steps.append((dependent, decisions))
    return steps


def other_claims(store: Store, key: Key, answer: Answer) -> list[Claim]:
    """Every claim on the key but those of the answer's own holder."""
    holder = answer.pod or answer.resource
    winner = holder.uid if holder and answer.cluster == store.name else None
    return [
        claim
        for claim in store.claims(key, timed=False)
        if claim.holder.uid != winner and claim.basis is not Basis.INFERRED_NODE_ADDRESS
    ]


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
        isinstance(find_owner(store.owners, each, dependent.namespace), WalkEnd)
        for each in (reference, chosen)
    ]
    if absent == [True, False]:
        return f"it cannot be found, and {chosen.name} can"
    return f"{chosen.name} comes first by name"
