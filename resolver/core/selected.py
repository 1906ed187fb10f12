"""The workload behind a Service."""

from collections.abc import Sequence
from typing import NamedTuple

from resolver.core.records import Pairs, Resource
from resolver.core.walk import Lineage


class Selected(NamedTuple):
    """Pods of one lineage that a Service selects, and a stretch outside which none of them ran."""

    lineage: Lineage
    since: float
    until: float


def selects(selector: Pairs, labels: Pairs) -> bool:
    """A Service without a selector selects nothing."""
    return bool(selector) and all(pair in labels for pair in selector)


def sole_workload(selected: Sequence[Selected]) -> Resource | None:
    """The workload that all of these pods are sure to belong to, if there is one."""
    workloads = [each.lineage.workload for each in selected]
    names = {(each.kind, each.namespace, each.name) for each in workloads}
    if len(names) != 1 or any(each.lineage.provisional for each in selected):
        return None
    # An owner that was deleted and created again is one workload under two UIDs.
    one_uid = len({each.uid for each in workloads}) == 1
    return workloads[0] if one_uid else workloads[0]._replace(uid="")
