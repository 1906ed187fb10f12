"""Encodes answers as resolver.v1.Answer."""

from functools import partial
from math import isfinite
from typing import Any

from resolver.core.answer import Answer, Outcome
from resolver.core.records import Pod, Resource
from resolver.core.rules import Rules
from resolver.core.walk import Lineage, WalkEnd
from resolver.protocols.stats import tally_of
from resolver.runtime.caches import SiblingCache
from resolver.v1 import resolver_pb2 as pb
from resolver.wire.encoding import tag, varint

_MAX_CANDIDATES = 10
_ANSWER_TAG = tag(pb.ResolveResponse.ANSWER_FIELD_NUMBER)
_POD_TAG = tag(pb.Answer.POD_FIELD_NUMBER)

Encoded = tuple[int, bytes, bytes]
"""The answer's tally, and two pieces that together are field 1 of a response."""


class AnswerEncoder:
    """Encodes full or brief answers in two pieces, of which sibling pods share the second.

    It shows only the labels and annotations that the rules expose.
    """

    def __init__(self, rules: Rules, *, brief: bool) -> None:
        self._exposed = rules.expose
        self._brief = brief
        self._shared = SiblingCache(partial(_shared_piece, rules, brief))
        self._candidates = self if brief else AnswerEncoder(rules, brief=True)

    def encode(self, answer: Answer) -> Encoded:
        pod, lineage = answer.pod, answer.lineage
        if pod is None or lineage is None:
            body = self._podless(answer).SerializeToString()
            return tally_of(answer), _ANSWER_TAG + varint(len(body)), body
        shared_pod_size, tail = self._shared[lineage]
        own = self._own_pod(answer, pod).SerializeToString()
        head = _POD_TAG + varint(len(own) + shared_pod_size) + own
        marked = answer.ended or answer.key_stale or lineage.stale or answer.unsearched
        if marked or answer.container or answer.owner_sought:
            head = _particulars(answer, lineage).SerializeToString() + head
        return tally_of(answer), _ANSWER_TAG + varint(len(head) + len(tail)) + head, tail

    def message(self, answer: Answer) -> pb.Answer:
        _, head, tail = self.encode(answer)
        return pb.ResolveResponse.FromString(head + tail).answer

    def _own_pod(self, answer: Answer, pod: Pod) -> pb.Pod:
        if self._brief:
            return pb.Pod(name=pod.name, uid=pod.uid)
        state: Any = answer.state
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
            message.annotations.update(dict(self._exposed.annotations.select(pod.annotations)))
        if isfinite(end := pod.finished_at or answer.stopped) and end:
            message.end_time.FromMilliseconds(int(end * 1000))
        return message

    def _podless(self, answer: Answer) -> pb.Answer:
        enums: dict[str, Any] = {"outcome": answer.outcome, "miss_reason": answer.miss}
        message = pb.Answer(
            detail=answer.detail,
            stale=answer.stale,
            cluster=answer.cluster,
            unsearched_clusters=answer.unsearched,
            candidates=map(self._candidates.message, answer.candidates[:_MAX_CANDIDATES]),
            **enums,
        )
        if answer.resource:
            field = message.node if answer.outcome is Outcome.NODE else message.service
            field.CopyFrom(object_ref(answer.resource))
        if answer.behind:
            message.workload.CopyFrom(object_ref(answer.behind))
        return message


def object_ref(resource: Resource) -> pb.ObjectRef:
    return pb.ObjectRef(
        api_version=resource.api_version,
        kind=resource.kind[1],
        namespace=resource.namespace,
        name=resource.name,
        uid=resource.uid,
    )


def _shared_piece(rules: Rules, brief: bool, lineage: Lineage) -> tuple[int, bytes]:
    """The size of the pod's shared fields, and those fields followed by the rest of the answer.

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
        cluster=lineage.cluster,
        **enums,
    )
    if not brief:
        pod.service_account = template.service_account
        pod.host_network = template.host_network
        pod.labels.update(dict(rules.expose.labels.select(template.labels)))
        rest.root.CopyFrom(object_ref(lineage.root))
        rest.chain.extend(map(object_ref, lineage.chain))
        rest.services.extend(map(object_ref, lineage.services))
    encoded_pod = pod.SerializeToString(deterministic=True)
    return len(encoded_pod), encoded_pod + rest.SerializeToString()


def _particulars(answer: Answer, lineage: Lineage) -> pb.Answer:
    """The fields that few answers have."""
    message = pb.Answer(
        ended=answer.ended, stale=answer.stale, unsearched_clusters=answer.unsearched
    )
    if answer.container:
        message.container.name = answer.container.name
        message.container.image = answer.container.image
    if answer.owner:
        message.owner_outcome = pb.OWNER_OUTCOME_FOUND
        message.owner.CopyFrom(object_ref(answer.owner))
    elif answer.owner_sought:
        whole = lineage.end in (WalkEnd.COMPLETE, WalkEnd.CYCLE)
        message.owner_outcome = pb.OWNER_OUTCOME_NONE if whole else pb.OWNER_OUTCOME_UNKNOWN
    return message
