"""The attributes that describe a pod, and which of them a resource gets."""

import time

from resolver.core.records import Container, Pairs, Pod, Resource
from resolver.core.rules import Rules
from resolver.core.walk import Lineage
from resolver.protocols.otlp.matching import OWNER_KEYS, UNDECLARED, Sent

Attributes = dict[str, str | list[str]]

SERVICE_NAME = "service.name"

_ANNOTATION_PREFIX = "resource.opentelemetry.io/"
# Whoever can annotate a pod must not be able to pass it off as another.
_RESERVED = ("k8s.", "container.")
_IMAGE_KEYS = ("container.image.name", "container.image.tag", "container.image.tags")
# Each describes one thing. Where the sender means another, ours would make a mixture of the two.
_GROUPS = (
    *OWNER_KEYS.values(),
    ("k8s.workload.name", "k8s.workload.kind"),
    ("k8s.container.name", *_IMAGE_KEYS),
)
_GROUP_OF = {key: group for group in _GROUPS for key in group}


def shared_attributes(rules: Rules, lineage: Lineage, container: Container | None) -> Attributes:
    """What is the same for all of a pod's siblings."""
    template = lineage.template
    attributes: Attributes = {"k8s.namespace.name": template.namespace}
    for link in lineage.chain:
        if (keys := OWNER_KEYS.get(link.kind)) and keys[0] not in attributes:
            attributes[keys[0]] = link.name
            if link.uid:
                attributes[keys[1]] = link.uid
    if not lineage.provisional:
        attributes["k8s.workload.name"] = attributes[SERVICE_NAME] = lineage.workload.name
        attributes["k8s.workload.kind"] = lineage.workload.kind[1]
    if container and container is not UNDECLARED:
        attributes["k8s.container.name"] = container.name
        attributes |= _image(container.image)
    elif not container and len(template.containers) == 1:
        # Not its name, which would turn a metric of the pod into one of a container.
        attributes |= _image(template.containers[0].image)
    if labels := rules.telemetry["pod"].labels:
        attributes |= _prefixed("k8s.pod.label.", labels.select(template.labels))
    return attributes


def own_attributes(rules: Rules, pod: Pod) -> Attributes:
    attributes: Attributes = {"k8s.pod.name": pod.name, "k8s.pod.uid": pod.uid}
    if start := pod.started or pod.created:
        attributes["k8s.pod.start_time"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(start))
    if pod.placement.node:
        attributes["k8s.node.name"] = pod.placement.node
    for key, value in rules.telemetry["pod"].annotations.select(pod.annotations):
        name = key.removeprefix(_ANNOTATION_PREFIX)
        if name == key:
            attributes[f"k8s.pod.annotation.{key}"] = value
        elif name and value and not name.lower().startswith(_RESERVED):
            attributes[name] = value
    return attributes


def listed_attributes(holder: Resource) -> Attributes:
    """Of a Node or Namespace, which keep only what the rules list."""
    prefix = f"k8s.{holder.kind[1].lower()}"
    labels = _prefixed(f"{prefix}.label.", holder.labels)
    return labels | _prefixed(f"{prefix}.annotation.", holder.annotations)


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


def _prefixed(prefix: str, pairs: Pairs) -> Attributes:
    return {prefix + key: value for key, value in pairs}


def _image(reference: str) -> Attributes:
    """Reads `[host[:port]/]path[:tag][@digest]`."""
    name, _, digest = reference.partition("@")
    tag = "" if digest else "latest"
    if ":" in name.rpartition("/")[2]:
        name, _, tag = name.rpartition(":")
    if not name:
        return {}
    values: tuple[str | list[str], ...] = (name, tag, [tag]) if tag else (name,)
    return dict(zip(_IMAGE_KEYS, values, strict=False))
