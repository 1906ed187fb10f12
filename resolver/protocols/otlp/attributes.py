"""The attributes that describe a pod, and which of them a resource gets."""

import time
from typing import NamedTuple

from resolver.core.records import REPLICA_SET, Container, Pod
from resolver.core.rules import Telemetry
from resolver.core.walk import Lineage
from resolver.protocols.otlp.contradictions import UNDECLARED
from resolver.protocols.otlp.copied import Draft, copied, copied_from_owners, without_unrecorded
from resolver.protocols.otlp.sent import OWNER_KEYS, Sent

Attributes = dict[str, str | list[str]]

SERVICE_NAME = "service.name"

_PARENT_KINDS = {REPLICA_SET[1]: "Deployment", "Job": "CronJob"}
_SERVICE_KINDS = (*_PARENT_KINDS, "StatefulSet", "DaemonSet")
_IMAGE_KEYS = ("container.image.name", "container.image.tag", "container.image.tags")
# Each describes one thing. Where the sender means another, ours would make a mixture of the two.
_GROUPS = (
    *OWNER_KEYS.values(),
    ("k8s.workload.name", "k8s.workload.kind"),
    ("k8s.container.name", *_IMAGE_KEYS),
)
_GROUP_OF = {key: group for group in _GROUPS for key in group}


class Shared(NamedTuple):
    """What is the same for all of a pod's siblings."""

    attributes: Attributes
    copied_keys: frozenset[str]
    """The attributes that the pod's labels and owners decide, which only its annotations beat."""
    container: Container | None
    """The container that the attributes describe."""
    lineage: Lineage


def shared_attributes(telemetry: Telemetry, lineage: Lineage, named: Container | None) -> Shared:
    """`named` is the container that the sender names, if any."""
    template, optional = lineage.template, telemetry.attributes
    draft: Draft = {"k8s.namespace.name": template.namespace}
    for link in lineage.chain:
        if (keys := OWNER_KEYS.get(link.kind)) and keys[0] not in draft:
            draft[keys[0]] = link.name
            if link.uid:
                draft[keys[1]] = link.uid
    if not lineage.provisional:
        draft["k8s.workload.name"] = draft[SERVICE_NAME] = lineage.workload.name
        draft["k8s.workload.kind"] = lineage.workload.kind[1]
    if telemetry.service_name_from_owner:
        draft[SERVICE_NAME] = _owner_name(lineage)
    if "service.namespace" in optional:
        draft["service.namespace"] = template.namespace
    container = None if named is UNDECLARED else named
    if not named and len(template.containers) == 1:
        container = template.containers[0]
    if container:
        # A name that nobody asked for would turn a metric of the pod into one of a container.
        if named or "k8s.container.name" in optional:
            draft["k8s.container.name"] = container.name
        draft |= _image(container.image, with_version="service.version" in optional)
    copies = copied_from_owners(telemetry, lineage) | copied(telemetry.pod.labels, template.labels)
    draft = without_unrecorded(draft | copies, telemetry, lineage)
    return Shared(known(draft), frozenset(copies), container, lineage)


def own_attributes(telemetry: Telemetry, pod: Pod, shared: Shared, places: Draft) -> Draft:
    """Each of these replaces a shared one. `places` is of the pod's node, namespace and cluster."""
    draft: Draft = {"k8s.pod.name": pod.name, "k8s.pod.uid": pod.uid}
    if start := pod.created if telemetry.start_time_from_creation else pod.started or pod.created:
        draft["k8s.pod.start_time"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(start))
    if pod.placement.node:
        draft["k8s.node.name"] = pod.placement.node
    if telemetry.service_name_from_owner and not _has_service_owner(pod):
        draft[SERVICE_NAME] = pod.name
    if shared.container and "service.instance.id" in telemetry.attributes:
        parts = (pod.template.namespace, pod.name, shared.container.name)
        draft["service.instance.id"] = ".".join(parts)
    draft |= places
    for key in shared.copied_keys:
        draft.pop(key, None)
    draft |= copied(telemetry.pod.annotations, pod.annotations)
    return without_unrecorded(draft, telemetry, shared.lineage)


def known(draft: Draft) -> Attributes:
    return {key: value for key, value in draft.items() if value is not None}


def withheld(attributes: Attributes, sent: Sent) -> set[str]:
    """The keys of ours that yield to what the sender says."""
    keys: set[str] = set()
    for key in attributes.keys() & sent.keys():
        theirs, ours = sent[key], attributes[key]
        if theirs == ours:
            keys.add(key)
        elif theirs and not (key == SERVICE_NAME and theirs.partition(":")[0] == "unknown_service"):
            keys.update(_GROUP_OF.get(key, (key,)) if isinstance(ours, str) else (key,))
    return keys


def _has_service_owner(pod: Pod) -> bool:
    return any(each.kind[1] in _SERVICE_KINDS for each in pod.template.references)


def _owner_name(lineage: Lineage) -> str | None:
    """The owner that the conventions name a service after. As in the Collector, of any group."""
    owners = [each for each in lineage.template.references if each.kind[1] in _SERVICE_KINDS]
    if not owners:
        return None
    owner, chain = owners[0], lineage.chain
    if parent_kind := _PARENT_KINDS.get(owner.kind[1]):
        if len(chain) > 1 and chain[0].uid == owner.uid and chain[1].kind[1] == parent_kind:
            return chain[1].name
        if lineage.provisional and len(chain) == 1:
            return None
    return owner.name


def _image(reference: str, *, with_version: bool) -> Draft:
    """Reads `[host[:port]/]path[:tag][@digest]`."""
    name, _, digest = reference.partition("@")
    tag = ""
    if ":" in name.rpartition("/")[2]:
        name, _, tag = name.rpartition(":")
    if not name:
        return {}
    draft: Draft = {"container.image.name": name}
    if with_version and (tag or digest):
        draft["service.version"] = "@".join(filter(None, (tag, digest)))
    if tag or not digest:
        draft["container.image.tag"] = tag or "latest"
        draft["container.image.tags"] = [tag or "latest"]
    return draft
