"""Who holds a key in one cluster, now or at a given time."""

from collections.abc import Callable

from resolver.core.answer import Answer, Miss, Outcome, ambiguous, missed
from resolver.core.keys import Form, Key
from resolver.core.records import NODE, Pod, Resource
from resolver.core.store.reader import Store
from resolver.core.time.claims import Basis, Claim
from resolver.core.time.ranking import holders_at, holders_now
from resolver.core.time.window import MAX_CLOCK_SKEW, When

_BEFORE_RETENTION = missed(Miss.BEFORE_RETENTION, "that time is older than the retention")
_NOT_OBSERVED = missed(Miss.NOT_OBSERVED, "our history of that time is incomplete")
_IN_THE_FUTURE = missed(Miss.IN_THE_FUTURE, "that time has not come yet")
_MAX_NAMESPACES_SHOWN = 5

Rank = Callable[[list[Claim]], list[Claim] | None]
"""Picks the holders among claims, or gives None where it cannot tell."""


def look_up(store: Store, key: Key, when: When | None = None) -> Answer:
    if when is not None:
        return _look_up_at(store, key, when)
    holders = _holders(store, key, lambda claims: holders_now(claims, key.text), timed=False)
    return _answer(store, key, holders) if holders else _no_holder(store, "holds this key")


def oldest_remembered(retention: float, now: float) -> float:
    """Before this time, a miss is `BEFORE_RETENTION`. Even with no history, "now" is not."""
    return now - (retention or MAX_CLOCK_SKEW)


def answer_for(store: Store, claim: Claim, key: Key) -> Answer:
    """The answer that one claim would give."""
    holder, status = claim.holder, store.status
    if isinstance(holder, Resource):
        if holder.kind == NODE:
            return Answer(Outcome.NODE, store.name, resource=holder, key_stale=bool(status.stale))
        stale = status.is_stale_in(holder.namespace)
        return Answer(Outcome.SERVICE, store.name, resource=holder, key_stale=stale)
    template, container = holder.template, None
    if claim.container:
        container = template.container_named(claim.container)
    elif key.port:
        container = template.container_at(key.port)
    answer = Answer(
        Outcome.POD,
        store.name,
        holder,
        store.lineage(holder),
        claim.state,
        claim.stopped,
        container,
    )
    # A pod of any namespace may have taken over the address of one that has ended.
    may_have_passed_on = answer.ended and key.form is Form.ADDRESS
    if status.stale and (may_have_passed_on or status.is_stale_in(template.namespace)):
        return answer._replace(key_stale=True)
    return answer


def _look_up_at(store: Store, key: Key, when: When) -> Answer:
    at, now = when
    if at > now + MAX_CLOCK_SKEW:
        return _IN_THE_FUTURE
    namespace = key.text.partition("/")[0] if key.form is Form.NAME else ""
    coverage = store.coverage(at, namespace)
    oldest = oldest_remembered(store.retention, now)
    edges = [coverage.since, coverage.until]

    def rank(claims: list[Claim]) -> list[Claim] | None:
        edges.extend([edge for claim in claims for edge in claim.edges()])
        return holders_at(claims, key.text, at, coverage.covered)

    if holders := _holders(store, key, rank, timed=True):
        answer = _answer(store, key, holders)
        if all(claim.is_certain(at) for claim in holders):
            # Certain claims need no coverage, so its edges do not end the interval.
            del edges[:2]
    else:
        edges.append(oldest)
        if at < oldest:
            answer = _BEFORE_RETENTION
        elif holders is None:
            answer = _NOT_OBSERVED
        else:
            answer = _no_holder(store, "held this key at that time")
    since = max([edge for edge in edges if edge <= at], default=float("-inf"))
    until = min([edge for edge in edges if edge > at], default=float("inf"))
    return answer._replace(since=since, until=until)


def _holders(store: Store, key: Key, rank: Rank, *, timed: bool) -> list[Claim] | None:
    holders = rank(store.claims(key, timed=timed))
    if not holders or isinstance(holders[0].holder, Pod):
        return holders
    # One Node or Service can have several claims on an address, and is still one holder.
    nodes = {
        claim.holder.name or key.text: claim
        for claim in holders
        if claim.basis in (Basis.NODE_ADDRESS, Basis.INFERRED_NODE_ADDRESS)
    }
    if nodes and key.port:
        claims = [each for node in nodes for each in store.host_port_claims(node, key, timed=timed)]
        if claims and (pods := rank(claims)) != []:
            return pods
    return list((nodes or {claim.holder.uid: claim for claim in holders}).values())


def _answer(store: Store, key: Key, holders: list[Claim]) -> Answer:
    answers = [answer_for(store, claim, key) for claim in holders]
    if len(answers) == 1:
        return answers[0]
    workloads = [answer.lineage.workload for answer in answers if answer.lineage]
    if len(workloads) < len(answers):
        return ambiguous(answers, "several objects have this address")
    # Pods that tie still answer if they agree on the workload.
    if len({(each.kind, each.namespace, each.name) for each in workloads}) == 1:
        return min(answers, key=Answer.order)
    return ambiguous(answers, "pods of different workloads have an equal claim to this key")


def _no_holder(store: Store, verb: str) -> Answer:
    """Says what was not searched, so that a miss never claims more than we know."""
    namespaces, unlisted = store.status.namespaces, store.status.unlisted
    detail = "no pod" if unlisted else "nothing"
    if namespaces:
        detail += f" in {name_namespaces(namespaces)} {verb}; other namespaces were not searched"
    else:
        detail += f" {verb}"
    if unlisted:
        detail += f"; we cannot list {' or '.join(unlisted)}"
    return missed(Miss.NO_HOLDER, detail)


def name_namespaces(namespaces: tuple[str, ...]) -> str:
    if len(namespaces) > _MAX_NAMESPACES_SHOWN:
        return f"{len(namespaces)} namespaces"
    return f"namespace{'s' if len(namespaces) > 1 else ''} {', '.join(namespaces)}"
