"""Encodes answers as resolver.v1.Answer, in two pieces, of which sibling pods share the second."""

from math import isfinite
from typing import Any

from resolver.core.answer import Answer, Outcome
from resolver.core.records import Resource
from resolver.core.store import Store
from resolver.core.time.claims import Entry
from resolver.core.walk import Lineage, WalkEnd, nearest_owner
from resolver.protocols.stats import tally_of
from resolver.v1 import resolver_pb2 as pb
from resolver.wire.encoding import tag, varint

_MAX_CANDIDATES = 10
_ANSWER_TAG = tag(pb.ResolveResponse.ANSWER_FIELD_NUMBER)
_POD_TAG = tag(pb.Answer.POD_FIELD_NUMBER)

Encoded = tuple[int, bytes, bytes]
"""The answer's tally, and two pieces that together are field 1 of a response."""


def encode(answer: Answer, brief: bool, owner_kind: str = "") -> Encoded:
    store, entry, lineage = answer.store, answer.entry, answer.lineage
    if store is None or entry is None or lineage is None:
        body = _podless(answer).SerializeToString()
        return tally_of(answer), _ANSWER_TAG + varint(len(body)), body
    if (shared := lineage.derived.get(brief)) is None:
        shared = lineage.derived[brief] = _shared_piece(store, lineage, brief)
    shared_pod_size, tail = shared
    own = _own_pod(store, entry, brief).SerializeToString()
    head = _POD_TAG + varint(len(own) + shared_pod_size) + own
    if answer.container or answer.unsearched or owner_kind or entry.ended or answer.stale:
        head = _particulars(answer, store, entry, lineage, owner_kind).SerializeToString() + head
    return tally_of(answer), _ANSWER_TAG + varint(len(head) + len(tail)) + head, tail


def as_message(answer: Answer, brief: bool = False, owner_kind: str = "") -> pb.Answer:
    _, head, tail = encode(answer, brief, owner_kind)
    return pb.ResolveResponse.FromString(head + tail).answer


def object_ref(resource: Resource) -> pb.ObjectRef:
    return pb.ObjectRef(
        api_version=resource.api_version,
        kind=resource.kind[1],
        namespace=resource.namespace,
        name=resource.name,
        uid=resource.uid,
    )


def _shared_piece(store: Store, lineage: Lineage, brief: bool) -> tuple[int, bytes]:
    """The end of the pod, then the rest of the answer.

    The pod is not sent as two fields to be merged, since some decoders keep only the last.
    """
    template = lineage.template
    pod = pb.Pod(namespace=template.namespace)
    # Our enums have the proto's numbers.
    enums: dict[str, Any] = {"walk_end": lineage.end, "name_source": lineage.name_source}
    rest = pb.Answer(
        outcome=pb.OUTCOME_POD,
        workload=object_ref(lineage.workload),
        canonical_service=lineage.canonical_service,
        canonical_revision=lineage.canonical_revision,
        incomplete=lineage.end is not WalkEnd.COMPLETE,
        cluster=store.name,
        **enums,
    )
    if not brief:
        pod.service_account = template.service_account
        pod.host_network = template.host_network
        pod.labels.update(dict(store.rules.expose.labels.select(template.labels)))
        rest.root.CopyFrom(object_ref(lineage.root))
        rest.chain.extend(map(object_ref, lineage.chain))
    encoded_pod = pod.SerializeToString(deterministic=True)
    return len(encoded_pod), encoded_pod + rest.SerializeToString()


def _own_pod(store: Store, entry: Entry, brief: bool) -> pb.Pod:
    pod = entry.pod
    if brief:
        return pb.Pod(name=pod.name, uid=pod.uid)
    state: Any = entry.state
    message = pb.Pod(
        name=pod.name,
        uid=pod.uid,
        addresses=pod.ips + pod.secondary_ips,
        node=pod.placement.node,
        state=state,
    )
    if start := pod.started or pod.created:
        message.start_time.seconds = start
    if pod.annotations:
        message.annotations.update(dict(store.rules.expose.annotations.select(pod.annotations)))
    if isfinite(end := pod.finished_at or entry.times.running_until) and end:
        message.end_time.FromMilliseconds(int(end * 1000))
    return message


def _particulars(
    answer: Answer, store: Store, entry: Entry, lineage: Lineage, owner_kind: str
) -> pb.Answer:
    message = pb.Answer(
        ended=entry.ended, stale=answer.stale, unsearched_clusters=answer.unsearched
    )
    if answer.container:
        message.container.name, message.container.image = answer.container[:2]
    if owner_kind:
        if owner := nearest_owner(store, lineage, owner_kind):
            message.owner_outcome = pb.OWNER_OUTCOME_FOUND
            message.owner.CopyFrom(object_ref(owner))
        elif lineage.end in (WalkEnd.COMPLETE, WalkEnd.CYCLE):
            message.owner_outcome = pb.OWNER_OUTCOME_NONE
        else:
            message.owner_outcome = pb.OWNER_OUTCOME_UNKNOWN
    return message


def _podless(answer: Answer) -> pb.Answer:
    enums: dict[str, Any] = {"outcome": answer.outcome, "miss_reason": answer.miss}
    message = pb.Answer(
        detail=answer.detail,
        stale=answer.stale,
        cluster=answer.store.name if answer.store else "",
        unsearched_clusters=answer.unsearched,
        candidates=[as_message(each, brief=True) for each in answer.candidates[:_MAX_CANDIDATES]],
        **enums,
    )
    if answer.holder:
        holder = message.node if answer.outcome is Outcome.NODE else message.service
        holder.CopyFrom(object_ref(answer.holder))
    return message
