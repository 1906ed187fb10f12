"""Retraces a lookup, with the reason for each step."""

from math import inf
from typing import NamedTuple

from resolver.core.answer import Answer
from resolver.core.records import Pod, Reference, Resource
from resolver.core.store.reader import Store
from resolver.core.time.claims import Basis, Claim
from resolver.core.walk import (
    ChainOwners,
    Lineage,
    OwnerReader,
    WalkEnd,
    choose_reference,
    find_owner,
    is_named_after,
    link_for,
)


class Decision(NamedTuple):
    """What the walk did with one owner reference, and why."""

    owner: Resource
    controller: bool
    followed: bool
    reason: str


def retrace(store: Store, pod: Pod, lineage: Lineage) -> list[tuple[Resource, list[Decision]]]:
    """The pod and each link of its chain, with what became of their references."""
    owners = ChainOwners(lineage, store.owners)
    objects = [pod.as_resource(), *lineage.chain]
    steps = []
    for dependent in objects:
        chosen, decisions = choose_reference(owners, dependent), []
        for reference in dependent.references:
            followed = reference == chosen and dependent is not objects[-1]
            if reference != chosen:
                reason = _why_passed_over(owners, dependent, reference, chosen)
            elif followed:
                reason = _why_followed(owners, dependent, reference)
                if pod.template.annotated_owners:
                    reason += ", according to an annotation"
            else:
                cycle = lineage.end is WalkEnd.CYCLE
                reason = "it leads back into the chain" if cycle else "the chain is too long"
            owner = link_for(owners, reference, dependent.namespace)
            decisions.append(Decision(owner, reference.controller, followed, reason))
        steps.append((dependent, decisions))
    return steps


def other_holders(
    holders: list[tuple[Answer, Claim]], answer: Answer
) -> list[tuple[Answer, Claim]]:
    """All but the answer's own holder, latest first.

    The history can have one claim several times over, as each replica saw it. Those become one.
    """
    holder = answer.pod or answer.resource
    winner = (answer.cluster, holder.uid if holder else None)
    by_holder: dict[tuple[str, str], list[tuple[Answer, Claim]]] = {}
    for other, claim in sorted(holders, key=lambda each: each[1].start.by):
        name = (other.cluster, claim.holder.uid)
        if name != winner and claim.basis is not Basis.INFERRED_NODE_ADDRESS:
            claims = by_holder.setdefault(name, [])
            if claims and claim.start.by < claims[-1][1].end.after:
                first = claims.pop()
                other, claim = max(first, (other, claim), key=_knowledge)
                claim = claim._replace(start=first[1].start)
            claims.append((other, claim))
    others = [each for claims in by_holder.values() for each in claims]
    return sorted(others, key=lambda each: (-each[1].start.by, each[1].holder.uid))


def _knowledge(holder: tuple[Answer, Claim]) -> tuple[bool, float]:
    """A claim whose end was seen knows more than one that is open."""
    return holder[1].end.by != inf, holder[1].end.after


def _why_followed(owners: OwnerReader, dependent: Resource, reference: Reference) -> str:
    if reference.controller:
        return "the controller"
    if len(owners.rules.followable(dependent.references)) == 1:
        return "untagged, but of a kind that is followed when there is no controller"
    if is_named_after(dependent, reference):
        return "the untagged owner that the object is named after"
    return "the first untagged owner by name, among those that exist if any do"


def _why_passed_over(
    owners: OwnerReader, dependent: Resource, reference: Reference, chosen: Reference | None
) -> str:
    if chosen is None or reference not in owners.rules.followable(dependent.references):
        if chosen is not None and chosen.controller:
            return "not the controller"
        return "not a controller: it only delays garbage collection"
    if is_named_after(dependent, chosen):
        return f"the object is named after {chosen.name}"
    absent = [
        isinstance(find_owner(owners, each, dependent.namespace), WalkEnd)
        for each in (reference, chosen)
    ]
    if absent == [True, False]:
        return f"it cannot be found, and {chosen.name} can"
    return f"{chosen.name} comes first by name"
