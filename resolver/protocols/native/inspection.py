"""resolver.v1's tools for people: Explain and Audit."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from math import isfinite
from typing import Any

from resolver.core.answer import Answer, Outcome
from resolver.core.audit import Audit, Finding
from resolver.core.explain import other_claims, retrace
from resolver.core.resolver import Resolver
from resolver.core.store import Store
from resolver.core.time.claims import Claim
from resolver.protocols.backend import Backend
from resolver.protocols.handlers import Method, Subscription, Unary
from resolver.protocols.native.answers import as_message, object_ref
from resolver.protocols.native.lookups import (
    SERVICE_PATH,
    parse_request,
    require_cluster,
    require_fit,
    seconds_of,
)
from resolver.v1 import resolver_pb2 as pb

_MAX_HOLDERS = 100
_WORK_PER_TURN = 300


def methods(backend: Backend) -> list[Method]:
    resolver = backend.resolver

    def explain_bytes(raw: bytes) -> bytes:
        reply = explain(resolver, parse_request(pb.ExplainRequest, raw)).SerializeToString()
        require_fit(len(reply), "use Resolve")
        return reply

    # An audit holds a view of the whole cluster, so they take turns.
    turn = asyncio.Lock()

    async def audit_bytes(raw: bytes) -> AsyncGenerator[bytes, None]:
        request, replies = parse_request(pb.AuditRequest, raw), []
        async with turn:
            for response in audit(resolver, request):
                if response.findings:
                    replies.append(response.SerializeToString())
                await backend.pacer.pause()
        for reply in replies:
            yield reply

    return [
        Unary(f"{SERVICE_PATH}Explain", explain_bytes),
        Subscription(f"{SERVICE_PATH}Audit", audit_bytes),
    ]


def explain(resolver: Resolver, request: pb.ExplainRequest) -> pb.ExplainResponse:
    answer = resolver.resolve(request.key, seconds_of(request.at), request.cluster)
    response = pb.ExplainResponse(answer=as_message(answer))
    if answer.store and answer.entry:
        for dependent, turns in retrace(answer.store, answer.entry):
            step = response.steps.add(object=object_ref(dependent))
            for owner, controller, followed, reason in turns:
                step.references.add(
                    owner=object_ref(owner), controller=controller, followed=followed, reason=reason
                )
    if answer.outcome is not Outcome.INVALID:
        key = resolver.parse(request.key)
        claims = [
            (store, claim)
            for store in resolver.synced(request.cluster)
            for claim in other_claims(store, key, answer.entry)
        ]
        claims.sort(key=lambda each: (-each[1].since, each[1].entry.pod.uid))
        response.other_holders.extend(_holder(*each) for each in claims[:_MAX_HOLDERS])
    return response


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
    yield response


def _holder(store: Store, claim: Claim) -> pb.ExplainResponse.Holder:
    entry = claim.entry
    state: Any = entry.state
    answer = as_message(Answer(Outcome.POD, store, entry, store.lineage(entry)), brief=True)
    holder = pb.ExplainResponse.Holder(answer=answer, state=state, secondary=claim.secondary)
    for field, seconds in ((holder.since, claim.since), (holder.until, claim.until)):
        if isfinite(seconds) and seconds > 0:
            field.FromMilliseconds(int(seconds * 1000))
    return holder


def _finding(store: Store, finding: Finding) -> pb.Finding:
    problem: Any = finding.problem
    return pb.Finding(
        problem=problem,
        object=object_ref(finding.dependent),
        owner=object_ref(finding.owner) if finding.owner else None,
        detail=finding.detail,
        cluster=store.name,
    )
