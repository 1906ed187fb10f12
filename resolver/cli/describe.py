"""Puts the parts of an answer into words."""

from google.protobuf.timestamp_pb2 import Timestamp

from resolver.v1 import resolver_pb2 as pb

WALK_ENDS = {
    pb.WALK_END_OWNER_NOT_SEEN: "not seen yet",
    pb.WALK_END_OWNER_GONE: "missing",
    pb.WALK_END_OWNER_FORBIDDEN: "forbidden",
    pb.WALK_END_OWNER_KIND_UNKNOWN: "of a kind that the cluster does not serve",
    pb.WALK_END_OWNER_UNREADABLE: "unreadable",
    pb.WALK_END_OWNER_NOT_WATCHED: "not watched",
    pb.WALK_END_OWNER_OUT_OF_SCOPE: "in another namespace",
    pb.WALK_END_CYCLE: "part of a cycle",
    pb.WALK_END_TOO_DEEP: "too far up",
}
_NAME_SOURCES = {
    pb.NAME_SOURCE_INFERRED: "inferred",
    pb.NAME_SOURCE_LABEL: "named by a label",
    pb.NAME_SOURCE_STATIC_POD: "static pod",
    pb.NAME_SOURCE_GENERATE_NAME: "named by its generateName",
}
FOUND = (pb.OUTCOME_POD, pb.OUTCOME_NODE, pb.OUTCOME_SERVICE)


def label(reference: pb.ObjectRef) -> str:
    return f"{reference.kind}/{reference.name}"


def subject(answer: pb.Answer) -> pb.ObjectRef:
    """The workload, Node or Service."""
    if answer.outcome == pb.OUTCOME_POD:
        return answer.workload
    return answer.node if answer.outcome == pb.OUTCOME_NODE else answer.service


def verdict(answer: pb.Answer) -> str:
    if answer.outcome in FOUND:
        return label(subject(answer))
    return pb.Outcome.Name(answer.outcome).removeprefix("OUTCOME_").lower()


def notes(answer: pb.Answer) -> list[str]:
    """All that a reader should know before trusting the verdict."""
    rivals = [
        label(subject(each)) + (f" in {each.cluster}" if each.cluster else "")
        for each in answer.candidates
    ]
    asked = {
        pb.OWNER_OUTCOME_FOUND: f"owner {label(answer.owner)}",
        pb.OWNER_OUTCOME_NONE: "no such owner",
        pb.OWNER_OUTCOME_UNKNOWN: "no such owner so far",
    }
    behind_service = answer.outcome == pb.OUTCOME_SERVICE and answer.HasField("workload")
    every = [
        answer.detail + (f" ({', '.join(rivals)})" if rivals else ""),
        f"serves {label(answer.workload)}" if behind_service else "",
        answer.container.name and f"container {answer.container.name}",
        ("ended" if answer.ended else ""),
        _NAME_SOURCES.get(answer.name_source, ""),
        (f"incomplete: an owner is {WALK_ENDS.get(answer.walk_end)}" if answer.incomplete else ""),
        asked.get(answer.owner_outcome, ""),
        ("stale" if answer.stale else ""),
        *(f"{cluster} not searched" for cluster in answer.unsearched_clusters),
    ]
    return [note for note in every if note]


def stretch(gap: pb.ExplainResponse.Gap) -> str:
    if gap.since.seconds and gap.until.seconds:
        return f"from {time_in_words(gap.since)} to {time_in_words(gap.until)}"
    if gap.since.seconds:
        return f"since {time_in_words(gap.since)}"
    return f"from before {time_in_words(gap.until)}" if gap.until.seconds else "of every namespace"


def time_in_words(time: Timestamp) -> str:
    return f"{time.ToDatetime():%Y-%m-%dT%H:%M:%SZ}" if time.seconds else "-"
