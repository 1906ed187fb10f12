"""What a search for a resource's pod comes to, and the reason where it finds none."""

from typing import NamedTuple

from resolver.core.answer import Answer, Miss, Outcome
from resolver.core.records import Container

RESULTS = ("uid", "container", "name", "address", "peer", "unknown", "contradicted", "unnamed")

_KEY_NAMES = {
    "uid": "its k8s.pod.uid",
    "container": "its container.id",
    "name": "its k8s.pod.name",
    "address": "its address",
    "peer": "the connection's address",
}
_CAUSES = {
    Outcome.NODE: "is a node's",
    Outcome.SERVICE: "is a Service's",
    Outcome.AMBIGUOUS: "has several holders",
    Outcome.INVALID: "is not valid, or the resource is too large to read",
}
_MISSES = {
    Miss.BEFORE_RETENTION: "comes with records from before the retention",
    Miss.NOT_OBSERVED: "comes with records from a time that was not observed",
    Miss.IN_THE_FUTURE: "comes with records from the future",
    Miss.CLUSTER_UNREACHABLE: "cannot be trusted while the cluster is stale",
}


class Match(NamedTuple):
    """The pod that a resource is about, or why it has none."""

    result: str
    """The key that found the pod, or why none did."""
    answer: Answer | None = None
    container: Container | None = None
    reason: str = ""
    """Why it has no pod. There are only a few such sentences."""

    @property
    def found(self) -> bool:
        return self.result not in ("unknown", "contradicted", "unnamed")


def contradicted(attribute: str, answer: Answer) -> Match:
    return Match("contradicted", answer, reason=f"its {attribute} is not that of the pod found")


def unknown(result: str, answer: Answer) -> Match:
    """`result` is what a match would have been counted as. No reason repeats the sender's text."""
    if answer.unsearched:
        cause = "may be in a cluster that has not synced"
    elif answer.miss is Miss.NO_HOLDER or answer.miss is None:
        cause = _CAUSES.get(answer.outcome, "is not known to be one pod's for all of its records")
    else:
        cause = _MISSES[answer.miss]
    return Match("unknown", answer, reason=f"{_KEY_NAMES[result]} {cause}")
