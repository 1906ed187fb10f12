"""resolver.v1's tools for people: Explain and Audit."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from math import inf, isfinite
from typing import TYPE_CHECKING, Any

from resolver.core.answer import Outcome
from resolver.core.audit import Audit, Finding
from resolver.core.errors import NotReadyError
from resolver.core.explain import other_holders, retrace
from resolver.core.lookup import answer_for
from resolver.core.resolver import Resolver
from resolver.core.store.reader import Store
from resolver.core.time.claims import Basis, Claim
from resolver.protocols.backend import Backend
from resolver.protocols.handlers import Method, Subscription, Unary
from resolver.protocols.native.answers import AnswerEncoder, object_ref
from resolver.protocols.native.lookups import seconds_of
from resolver.protocols.requests import SERVICE_PATH, parse_request, require_cluster, require_fit
from resolver.runtime.clock import Clock
from resolver.v1 import resolver_pb2 as pb

if TYPE_CHECKING:
    from resolver.history.recollection import Recollection

_MAX_HOLDERS = 100
_MAX_GAPS = 100
_WORK_PER_TURN = 300


def methods(backend: Backend) -> list[Method]:
    resolver = backend.resolver

    async def explain_bytes(raw: bytes) -> bytes:
        request = parse_request(pb.ExplainRequest, raw)
        past = await _recall(backend, request)
        reply = explain(resolver, request, backend.clock, past).SerializeToString()
        require_fit(len(reply), "use Resolve")
        return reply

    # An audit holds a view of the whole cluster, so only one runs at a time.
    turn = asyncio.Lock()

    async def audit_bytes(raw: bytes) -> AsyncGenerator[bytes, None]:
        request, replies = parse_request(pb.AuditRequest, raw), []
        async with turn:
            for response in audit(resolver, request):
                if response.findings or response.scopes:
                    replies.append(response.SerializeToString())
                await backend.pacer.pause()
        for reply in replies:
            yield reply

    return [
        Unary(f"{SERVICE_PATH}Explain", explain_bytes),
        Subscription(f"{SERVICE_PATH}Audit", audit_bytes),
    ]


def explain(
    resolver: Resolver,
    request: pb.ExplainRequest,
    clock: Clock,
    past: "Recollection | None" = None,
) -> pb.ExplainResponse:
    when, cluster = clock.when(seconds_of(request.at)), request.cluster
    if past and when:
        answer = past.resolve(request.key, when, cluster)
    else:
        answer = resolver.resolve(request.key, when, cluster)
    response = pb.ExplainResponse(answer=AnswerEncoder(resolver.rules, brief=False).message(answer))
    if answer.pod and answer.lineage:
        store = resolver.stores[answer.cluster]
        for dependent, decisions in retrace(store, answer.pod, answer.lineage):
            step = response.steps.add(object=object_ref(dependent))
            for owner, controller, followed, reason in decisions:
                step.references.add(
                    owner=object_ref(owner), controller=controller, followed=followed, reason=reason
                )
    if answer.outcome is Outcome.INVALID:
        return response
    key, stores = (past or resolver).parse(request.key), resolver.synced(cluster)
    holders = [(answer_for(s, c, key), c) for s in stores for c in s.claims(key, timed=False)]
    gaps = [(store.name, gap) for store in stores for gap in store.gaps()[-_MAX_GAPS:]]
    if past:
        holders += past.holders(key.text, cluster)
        gaps = past.unobserved(-inf, clock.now(), clock.now(), cluster)[-_MAX_GAPS:]
    brief = AnswerEncoder(resolver.rules, brief=True)
    for other, claim in other_holders(holders, answer)[:_MAX_HOLDERS]:
        message = brief.message(other._replace(container=None, behind=None))
        response.other_holders.append(_holder(message, claim))
    for name, (_, since, until) in gaps:
        _set_times(response.unobserved.add(cluster=name), since, until)
    return response


async def _recall(backend: Backend, request: pb.ExplainRequest) -> "Recollection | None":
    """All that the history database has on the key, unless it fails and is not needed."""
    if (history := backend.history) is None:
        return None
    backend.resolver.require_ready(request.cluster)
    try:
        return await history.recall([(request.key, -inf, inf)])
    except NotReadyError:
        at = seconds_of(request.at)
        if at and history.is_needed(at, backend.clock.now(), request.cluster):
            raise
        return None


def audit(resolver: Resolver, request: pb.AuditRequest) -> Iterator[pb.AuditResponse]:
    """Yields after each bit of work, whether or not it found anything."""
    for name in [request.cluster] if request.cluster else ["", *resolver.stores]:
        require_cluster(resolver, name)
    response, work = pb.AuditResponse(), 0
    for store in resolver.synced(request.cluster):
        for findings in Audit(store).run():
            for finding in findings or (None,):
                if finding:
                    response.findings.append(_finding(store, finding))
                if (work := work + 1) % _WORK_PER_TURN == 0:
                    yield response
                    response = pb.AuditResponse()
    for store in resolver.synced(request.cluster):
        namespaces, stale = store.status.namespaces, store.status.stale
        response.scopes.add(
            cluster=store.name,
            namespaces=namespaces,
            stale_namespaces=[each for each in namespaces if each in stale],
            pods=len(store.pods(deleted=False)),
        )
    yield response


def _holder(answer: pb.Answer, claim: Claim) -> pb.ExplainResponse.Holder:
    state: Any = claim.state
    secondary = claim.basis is Basis.ANNOTATED_ADDRESS
    holder = pb.ExplainResponse.Holder(answer=answer, state=state, secondary=secondary)
    _set_times(holder, claim.start.by, claim.end.after)
    return holder


def _set_times(
    message: pb.ExplainResponse.Holder | pb.ExplainResponse.Gap, since: float, until: float
) -> None:
    for field, seconds in ((message.since, since), (message.until, until)):
        if isfinite(seconds) and seconds > 0:
            field.FromMilliseconds(int(seconds * 1000))


def _finding(store: Store, finding: Finding) -> pb.Finding:
    problem: Any = finding.problem
    return pb.Finding(
        problem=problem,
        object=object_ref(finding.dependent),
        owner=object_ref(finding.owner) if finding.owner else None,
        detail=finding.detail,
        cluster=store.name,
    )
