"""Who holds a key in one cluster, now or at a given time."""

from collections.abc import Callable, Iterator
from math import inf

from resolver.core.answer import NOW, Answer, Miss, Outcome, ambiguous, missed
from resolver.core.claim_reader import ClaimReader
from resolver.core.keys import Form, Key, node_port_key
from resolver.core.records import NODE, Pod, Resource
from resolver.core.time.claims import NODE_BASES, Basis, Claim, State
from resolver.core.time.coverage import Stretch
from resolver.core.time.ranking import holders_at, holders_now
from resolver.core.time.window import MAX_CLOCK_SKEW, When

_BEFORE_RETENTION = missed(Miss.BEFORE_RETENTION, "that time is older than the retention")
_NOT_OBSERVED = missed(Miss.NOT_OBSERVED, "our history of that time is incomplete")
_IN_THE_FUTURE = missed(Miss.IN_THE_FUTURE, "that time has not come yet")
_MAX_NAMESPACES_SHOWN = 5

Rank = Callable[[list[Claim], str], list[Claim] | None]
"""Picks the holders among the claims on a key, or gives None where it cannot tell."""


def look_up(store: ClaimReader, key: Key, when: When | None = None) -> Answer:
    if key.is_short_id and not store.has_key(key.text) and (ids := store.complete(key.text)):
        answers = [look_up(store, Key(Form.UNIQUE_ID, each), when) for each in ids]
        if len(answers) == 1:
            return answers[0]
        return ambiguous(answers, "several container IDs begin with these digits")
    if when is not None:
        return _look_up_at(store, key, when)
    holders = _holders(store, key, holders_now, timed=False)
    if not holders:
        return _no_holder(store, "holds this key")
    answer = _answer(store, key, holders)
    if answer.outcome is Outcome.SERVICE and answer.resource:
        return answer._replace(behind=store.workload_behind(answer.resource, NOW)[0])
    return answer


def oldest_remembered(retention: float, now: float) -> float:
    """Before this time, a miss is `BEFORE_RETENTION`. Even with no history, "now" is not."""
    return now - (retention or MAX_CLOCK_SKEW)


def remembered_around(store: ClaimReader, when: When) -> Stretch:
    """Whether the store has watched that time and is sure to remember it."""
    oldest = oldest_remembered(store.retention, when.now)
    if when.at < oldest:
        return Stretch(False, -inf, oldest)
    covered, since, until = store.coverage(when.at)
    return Stretch(covered, max(since, oldest), until)


def answer_for(store: ClaimReader, claim: Claim, key: Key) -> Answer:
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
    elif key.container:
        container = next((e for e in template.containers if e.name == key.container), None)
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


def _look_up_at(store: ClaimReader, key: Key, when: When) -> Answer:
    at, now = when
    if at > now + MAX_CLOCK_SKEW:
        return _IN_THE_FUTURE
    namespace = key.text.partition("/")[0] if key.form is Form.NAME else ""
    coverage = store.coverage(at, namespace)
    oldest = oldest_remembered(store.retention, now)
    edges = [coverage.since, coverage.until]

    def rank(claims: list[Claim], text: str) -> list[Claim] | None:
        edges.extend([edge for claim in claims for edge in claim.edges()])
        return holders_at(claims, text, at, coverage.covered)

    if holders := _holders(store, key, rank, timed=True):
        answer = _answer(store, key, holders)
        if answer.outcome is Outcome.SERVICE and answer.resource:
            # Outside coverage, pods of other workloads may have come and gone behind it.
            if coverage.covered:
                behind, changes = store.workload_behind(answer.resource, at)
                answer = answer._replace(behind=behind)
                edges += changes
        elif all(claim.is_certain(at) for claim in holders):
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
    since = max([edge for edge in edges if edge <= at], default=-inf)
    until = min([edge for edge in edges if edge > at], default=inf)
    return answer._replace(since=since, until=until)


def _holders(store: ClaimReader, key: Key, rank: Rank, *, timed: bool) -> list[Claim] | None:
    claims = store.claims(key, timed=timed)
    holders = rank(claims, key.text)
    if not holders or all(isinstance(claim.holder, Pod) for claim in holders):
        return holders
    # One Node or Service can have several claims on an address, and is still one holder.
    nodes = {c.holder.name or key.text: c for c in holders if c.basis in NODE_BASES}
    if key.port and (nodes or holders[0].basis is Basis.EXTERNAL_ADDRESS):
        ended: list[Claim] = []
        for rivals in _claims_on_port(store, key, list(nodes), claims, timed=timed):
            if not rivals or (by_port := rank(rivals, key.text)) == []:
                continue
            if by_port is None or timed or by_port[0].state < State.FINISHED:
                return by_port and _distinct(by_port)
            # The host port of a pod that has ended gives way to a Service's port.
            ended = by_port
        if ended:
            return _distinct(ended)
    return list(nodes.values()) or _distinct(holders)


def _claims_on_port(
    store: ClaimReader, key: Key, nodes: list[str], claims: list[Claim], *, timed: bool
) -> Iterator[list[Claim]]:
    """For an address that a node or a load balancer has: each sort of claim, strongest first."""
    yield [each for node in nodes for each in store.host_port_claims(node, key, timed=timed)]
    yield [
        claim
        for claim in claims
        if claim.basis is Basis.EXTERNAL_ADDRESS
        and isinstance(claim.holder, Resource)
        and any(port.number == key.port for port in claim.holder.ports)
    ]
    if len(nodes) == 1 and key.node_ports:
        yield store.claims(Key(Form.NODE_PORT, node_port_key(key.port)), timed=timed)


def _distinct(claims: list[Claim]) -> list[Claim]:
    return list({claim.holder.uid: claim for claim in claims}.values())


def _answer(store: ClaimReader, key: Key, holders: list[Claim]) -> Answer:
    answers = [answer_for(store, claim, key) for claim in holders]
    if len(answers) == 1:
        return answers[0]
    workloads = [answer.lineage.workload for answer in answers if answer.lineage]
    if len(workloads) < len(answers):
        return ambiguous(answers, "several objects have this key")
    # Pods that tie still answer if they agree on the workload.
    if len({(each.kind, each.namespace, each.name) for each in workloads}) == 1:
        return min(answers, key=Answer.order)
    return ambiguous(answers, "pods of different workloads have an equal claim to this key")


def _no_holder(store: ClaimReader, verb: str) -> Answer:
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
