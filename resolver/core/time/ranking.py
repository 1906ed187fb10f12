"""Decides which of the claims on a key hold it. Every lookup is ranked here and nowhere else."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from resolver.core.records import Pod
from resolver.core.time.claims import Basis, Claim, State


class Tier(IntEnum):
    """A claim in an earlier tier beats every claim in a later one."""

    SERVERLESS_POD = 1
    """On EKS Fargate the one pod has its node's address, without hostNetwork."""
    NODE = 2
    INFERRED_NODE = 3
    RUNNING_POD_OR_SERVICE = 4
    OTHER_NODE_ADDRESS = 5
    EXTERNAL_ADDRESS = 6
    ANNOTATION_OF_RUNNING_POD = 7
    """A starting pod has its address in its CNI's annotation before it has it in its status."""
    ENDED_POD = 8
    INFERRED_FROM_ENDED_PODS = 9
    ANNOTATION_OF_ENDED_POD = 10


_TIERS = {
    Basis.NODE_ADDRESS: Tier.NODE,
    Basis.OTHER_NODE_ADDRESS: Tier.OTHER_NODE_ADDRESS,
    Basis.EXTERNAL_ADDRESS: Tier.EXTERNAL_ADDRESS,
}
# Separate networks can use one address at once, a host port can be held for both TCP and UDP,
# and any number of pods can have one DNS name. For these a later start proves nothing.
_SHARED_BASES = (Basis.ANNOTATED_ADDRESS, Basis.HOST_PORT, Basis.POD_DNS_NAME)


class Ranked(NamedTuple):
    """A claim, with where it stands at the time that is asked about."""

    tier: Tier
    state: State
    claim: Claim


def holders_now(claims: Sequence[Claim], key: str) -> list[Claim]:
    """The claims that hold the key now. There are several where nothing tells them apart."""
    return _best(
        [
            _ranked(claim, State.DELETED if claim.released else claim.state, key)
            for claim in _credible(claims, key)
            if not claim.past_only
        ]
    )


def holders_at(claims: Sequence[Claim], key: str, time: float, covered: bool) -> list[Claim] | None:
    """The claims that held the key then, or None if we cannot tell.

    `covered` says that we saw every event of that time, so that no claim is missing.
    """
    possible = [
        _ranked(claim, State.TERMINATING if claim.terminating_since <= time else State.LIVE, key)
        for claim in _credible(claims, key)
        if claim.is_possible(time)
    ]
    if not possible:
        return [] if covered else None
    certain = [each for each in possible if each.claim.is_certain(time)]
    # A claim that is only possible casts doubt on certain claims of a later tier. It casts none
    # on a pod's own address, because that pod could not have had it while the rival did.
    if not any(each.claim.basis is Basis.POD_ADDRESS for each in certain):
        first = min(each.tier for each in possible)
        certain = [each for each in certain if each.tier == first]
        possible = [e for e in possible if e.tier <= max(first, Tier.RUNNING_POD_OR_SERVICE)]
    if certain:
        return _best(certain)
    rivals = [each.claim for each in possible if each.tier is not Tier.INFERRED_NODE]
    rivals = rivals or [each.claim for each in possible]
    one_holder = len({claim.holder.uid for claim in rivals}) == 1
    if covered and one_holder and all(claim.is_likely(time) for claim in rivals):
        return rivals[:1]
    return None


def _credible(claims: Sequence[Claim], key: str) -> Sequence[Claim]:
    """A pod can name any static UID in an annotation, which must not take another's real ID."""
    if len(claims) < 2:
        return claims
    ids = [claim for claim in claims if claim.basis is Basis.UNIQUE_ID]
    return [claim for claim in ids if claim.holder.uid == key] or ids or claims


def _ranked(claim: Claim, state: State, key: str) -> Ranked:
    running, basis, holder = state <= State.TERMINATING, claim.basis, claim.holder
    if basis in _TIERS:
        tier = _TIERS[basis]
    elif basis is Basis.INFERRED_NODE_ADDRESS:
        tier = Tier.INFERRED_NODE if running else Tier.INFERRED_FROM_ENDED_PODS
    elif basis is Basis.ANNOTATED_ADDRESS:
        tier = Tier.ANNOTATION_OF_RUNNING_POD if running else Tier.ANNOTATION_OF_ENDED_POD
    elif not running:
        tier = Tier.ENDED_POD
    elif basis is Basis.POD_ADDRESS and _is_on_node_with(holder, key):
        tier = Tier.SERVERLESS_POD
    else:
        tier = Tier.RUNNING_POD_OR_SERVICE
    return Ranked(tier, state, claim)


def _is_on_node_with(holder: object, address: str) -> bool:
    return isinstance(holder, Pod) and address in holder.placement.addresses


def _best(ranked: list[Ranked]) -> list[Claim]:
    if len(ranked) < 2:
        return [each.claim for each in ranked]
    first = min(each.tier for each in ranked)
    ranked = [each for each in ranked if each.tier == first]
    # Nothing ranks Nodes or Services against each other, or a Service against a running pod.
    if not all(isinstance(each.claim.holder, Pod) for each in ranked):
        return [each.claim for each in ranked]
    orders = [_pod_order(each) for each in ranked]
    best = min(orders)
    return [each.claim for each, order in zip(ranked, orders, strict=True) if order == best]


def _pod_order(ranked: Ranked) -> tuple[State, float, float]:
    """A better state comes first, then a later start, then a later end."""
    claim = ranked.claim
    assert isinstance(claim.holder, Pod)
    start = 0 if claim.basis in _SHARED_BASES else claim.holder.started or claim.holder.created
    end = claim.end.after if ranked.state >= State.FINISHED else 0
    return ranked.state, -start, -end
