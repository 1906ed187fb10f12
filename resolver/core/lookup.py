"""Who holds a key in one cluster."""

from collections.abc import Sequence

from resolver.core.answer import Answer, Miss, Outcome, ambiguous, missed
from resolver.core.hosts import Host
from resolver.core.keys import Form, Key
from resolver.core.records import NODE, SERVICE, Container, Resource
from resolver.core.store import Claimant, Store
from resolver.core.time.claims import Claim, Entry, State, holders_at, holders_now

MAX_CLOCK_SKEW = 5.0

NO_HOLDER = missed(Miss.NO_HOLDER, "nothing holds this key")
_NO_HOLDER_THEN = missed(Miss.NO_HOLDER, "nothing held this key at that time")
_BEFORE_RETENTION = missed(Miss.BEFORE_RETENTION, "that time is older than the retention")
_NOT_OBSERVED = missed(Miss.NOT_OBSERVED, "our history of that time is incomplete")
_IN_THE_FUTURE = missed(Miss.IN_THE_FUTURE, "that time has not come yet")


def look_up(store: Store, key: Key, at: float | None = None) -> Answer:
    claimants = store.index.get(key.text)
    if at is None:
        return _holder(store, key, claimants, None) or _no_holder(store)
    now = store.clock()
    if at > now + MAX_CLOCK_SKEW:
        return _IN_THE_FUTURE
    # Even without history, a caller can ask about "now".
    if at < now - (store.retention or MAX_CLOCK_SKEW):
        return _BEFORE_RETENTION
    if store.coverage.is_unheard(at) and key.form is not Form.UNIQUE_ID:
        return _NOT_OBSERVED
    absent = _NO_HOLDER_THEN if store.coverage.covers(at, at) else _NOT_OBSERVED
    return _holder(store, key, claimants, at) or absent


def _no_holder(store: Store) -> Answer:
    if not store.unlisted:
        return NO_HOLDER
    return missed(
        Miss.NO_HOLDER, f"no pod holds this key; we cannot list {' or '.join(store.unlisted)}"
    )


def claims_on(key: Key, claimants: Sequence[Claimant]) -> list[Claim]:
    """Every pod's claim on a key, present and past."""
    entries = [each for each in claimants if isinstance(each, Entry)]
    if key.form is Form.ADDRESS:
        claims = [entry.address_claim(key.text) for entry in entries]
    elif key.form is Form.NAME:
        claims = [entry.name_claim() for entry in entries]
    elif genuine := [entry for entry in entries if entry.pod.uid == key.text]:
        # A pod can name any static UID in an annotation; it must not take another's real one.
        return [entry.container_claim(key.text) for entry in genuine]
    else:
        claims = [
            entry.name_claim()
            if entry.pod.static_uid == key.text
            else entry.container_claim(key.text)
            for entry in entries
        ]
    claims += [each for each in claimants if isinstance(each, Claim)]
    return [claim for claim in claims if claim.container] or claims


def _holder(
    store: Store, key: Key, claimants: Sequence[Claimant], at: float | None
) -> Answer | None:
    if not claimants:
        return None
    claims = _best_claims(store, claims_on(key, claimants), at)
    if key.form is Form.ADDRESS and (other := _node_or_service(store, key, claimants, claims, at)):
        return other
    answers = []
    for claim in claims:
        template = claim.entry.pod.template
        if claim.container:
            container: Container | None = template.container_named(claim.container)
        else:
            container = template.container_at(key.port) if key.port else None
        answers.append(_pod_answer(store, claim.entry, container))
    return _one_workload(answers)


def _best_claims(store: Store, claims: list[Claim], at: float | None) -> list[Claim]:
    return holders_now(claims) if at is None else holders_at(claims, at, store.coverage)


def _node_or_service(
    store: Store, key: Key, claimants: Sequence[Claimant], claims: list[Claim], at: float | None
) -> Answer | None:
    """The answer for an address, unless it is the pods' claims that decide."""
    known = [each for each in claimants if isinstance(each, Resource)]
    resources = [each for each in known if at is None or each.created <= at]
    real_claims = [claim for claim in claims if not claim.secondary]
    # On serverless nodes (EKS Fargate) the one pod has the node's address without hostNetwork.
    if any(
        key.text in claim.entry.pod.placement.addresses and (at or not claim.entry.ended)
        for claim in real_claims
    ):
        return None
    hosts = [each for each in claimants if isinstance(each, Host)]
    if at is not None and (real_claims or len(resources) < len(known)):
        # What today's pods say about their node does not reach into the past.
        hosts = [host for host in hosts if at >= store.clock() - MAX_CLOCK_SKEW and not host.ended]
    services = [each for each in resources if each.kind == SERVICE]
    hosts = [host for host in hosts if not host.ended] or ([] if real_claims or services else hosts)
    nodes = {each.name: each for each in resources if each.kind == NODE} or {
        host.identity: store.named_resources.get((NODE, host.placement.node))
        or Resource("v1", NODE, "", host.placement.node, "")
        for host in hosts
    }
    if nodes and key.port and (pod := _host_port_holder(store, key, list(nodes), at)):
        return pod
    answers = [Answer(Outcome.NODE, store, holder=node) for node in nodes.values()]
    if not answers:
        answers = [Answer(Outcome.SERVICE, store, holder=service) for service in services]
        if answers:
            running = [c.entry for c in real_claims if c.entry.state <= State.TERMINATING]
            answers += [_pod_answer(store, entry, None) for entry in running]
    if len(answers) > 1:
        return ambiguous(answers, "several objects have this address")
    return answers[0] if answers else None


def _host_port_holder(store: Store, key: Key, nodes: list[str], at: float | None) -> Answer | None:
    containers = {
        entry: container
        for node in nodes
        for entry in store.hosts.port_holders.get(node, ())
        if (container := entry.pod.template.container_at_host(key.text, key.port))
    }
    # One port can be held for TCP and for UDP at once, so here too a later start proves nothing.
    every = [entry.address_claim("")._replace(secondary=True) for entry in containers]
    claims = _best_claims(store, every, at)
    return _one_workload([_pod_answer(store, c.entry, containers[c.entry]) for c in claims])


def _pod_answer(store: Store, entry: Entry, container: Container | None) -> Answer:
    return Answer(Outcome.POD, store, entry, store.lineage(entry), container)


def _one_workload(answers: list[Answer]) -> Answer | None:
    """Pods that tie still answer if they agree on the workload."""
    if len(answers) < 2:
        return answers[0] if answers else None
    workloads = {answer.lineage.workload[1:4] for answer in answers if answer.lineage}
    if len(workloads) == 1:
        return min(answers, key=Answer.order)
    return ambiguous(answers, "pods of different workloads have an equal claim to this key")
