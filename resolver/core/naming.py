"""Picks the workload from an owner chain, and gives it a name that lasts from run to run."""

from collections.abc import Sequence
from enum import IntEnum

from resolver.core.records import MAX_NAME_PREFIX, NODE, POD, REPLICA_SET, Pod, Resource
from resolver.core.rules import NameLabel, Rules

_RANDOM_CHARACTERS = 5
_INFERENCES = (
    ("rollouts-pod-template-hash", "argoproj.io/v1alpha1", ("argoproj.io", "Rollout")),
    ("pod-template-hash", "apps/v1", ("apps", "Deployment")),
)


class NameSource(IntEnum):
    """Where a workload's name came from. The numbers are those of resolver.v1."""

    OBJECT = 1
    INFERRED = 2
    LABEL = 3
    STATIC_POD = 4
    GENERATE_NAME = 5


def infer_owner(chain: Sequence[Resource], labels: dict[str, str]) -> Resource | None:
    """The controllers name a ReplicaSet after its owner and the hash that they put on its pods."""
    link = chain[-1]
    if len(chain) == 1 and link.kind == REPLICA_SET:
        for label, api_version, kind in _INFERENCES:
            name = link.name.removesuffix(f"-{labels.get(label)}")
            if labels.get(label) and name and name != link.name:
                return Resource(api_version, kind, link.namespace, name, "")
    return None


def find_workload(rules: Rules, pod: Resource, chain: Sequence[Resource]) -> Resource:
    """The link that is the workload, or else the pod."""
    for link in reversed(chain):
        if link.kind in rules.winning_kinds:
            return link
    below = pod
    for link in chain:
        if link.kind in rules.workload_kinds:
            return link
        if link.kind == NODE:
            break
        below = link
    return below


def name_workload(
    rules: Rules, workload: Resource, pod: Pod, labels: dict[str, str], *, is_root: bool
) -> tuple[Resource, NameSource]:
    """A name that is not the object's own comes without the object's UID."""
    name, source = first_label(labels, rules.override_labels), NameSource.LABEL
    if not name and (keys := rules.names_from_labels.get(workload.kind)):
        name = _labelled_name(dict(workload.labels), keys) or _labelled_name(labels, keys)
    if not name and workload.kind == POD:
        name, source = _static_name(workload, pod), NameSource.STATIC_POD
    if not name and is_root and rules.names_from_generate_name:
        name, source = _generated_name(workload), NameSource.GENERATE_NAME
    return (workload._replace(name=name, uid=""), source) if name else (workload, NameSource.OBJECT)


def first_label(labels: dict[str, str], keys: Sequence[str]) -> str:
    for key in keys:
        if value := labels.get(key):
            return value
    return ""


def _labelled_name(labels: dict[str, str], keys: Sequence[NameLabel]) -> str:
    return first_label(
        labels, [key.label for key in keys if not key.beside or key.beside in labels]
    )


def _static_name(workload: Resource, pod: Pod) -> str:
    """The kubelet names a mirror pod after its manifest and its node."""
    nodes = [each.name for each in workload.references if each.kind == NODE and each.controller]
    if workload.uid == pod.uid and pod.static_uid:
        nodes.append(pod.placement.node)
    for node in nodes:
        if (name := workload.name.removesuffix(f"-{node.lower()}")) != workload.name:
            return name
    return ""


def _generated_name(workload: Resource) -> str:
    """An object that was given a name as well keeps its generateName, which then means nothing."""
    prefix = workload.generate_name
    generated = workload.name[:-_RANDOM_CHARACTERS] == prefix[:MAX_NAME_PREFIX]
    return prefix.rstrip("-.") if generated else ""
