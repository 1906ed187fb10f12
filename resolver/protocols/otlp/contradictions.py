"""Checks the pod that a key found against everything else that the resource says."""

from resolver.core.answer import Answer
from resolver.core.records import Container, Pod
from resolver.core.resolver import Resolver
from resolver.protocols.otlp.places import cluster_uid
from resolver.protocols.otlp.results import Match, contradicted, unknown
from resolver.protocols.otlp.sent import OWNER_KEYS, Sent

UNDECLARED = Container("", "")
"""The sender names a container that the pod does not have, or two different ones."""


def checked(resolver: Resolver, sent: Sent, match: Match, keys: list[str]) -> Match:
    """The match with its container, or why it does not stand. What is read is added to `keys`."""
    result, answer = match.result, match.answer
    assert answer is not None
    by_id = result in ("uid", "container")
    if (pod := answer.pod) is None or (answer.unsearched and not by_id):
        return unknown(result, answer)
    # `k8s.pod.ip` has no say, as forwarders fill it in with whatever address they saw.
    facts = {"k8s.namespace.name": pod.template.namespace, "k8s.pod.name": pod.name}
    if not by_id and pod.placement.node:
        facts["k8s.node.name"] = pod.placement.node
    if result in ("address", "peer"):
        # Addresses pass between workloads, so any disagreement counts.
        facts |= _owner_names(answer)
    if not (by_id or (result == "name" and pod.has_random_name)):
        # Addresses, and names such as a StatefulSet's, repeat between clusters.
        if resolver.declared_name:
            facts["k8s.cluster.name"] = resolver.declared_name
        store = resolver.stores[answer.cluster]
        if sent.get("k8s.cluster.uid") and (uid := cluster_uid(store, keys)):
            facts["k8s.cluster.uid"] = uid
    for attribute, fact in facts.items():
        if (sent.get(attribute) or fact) != fact:
            return contradicted(attribute, answer)
    return Match(result, answer, _container(pod, match.container, sent.get("k8s.container.name")))


def _owner_names(answer: Answer) -> dict[str, str]:
    """By attribute. Where the whole chain is known, a kind that it lacks has the empty name."""
    chain = answer.lineage.chain if answer.lineage else ()
    names = {OWNER_KEYS[link.kind][0]: link.name for link in chain if link.kind in OWNER_KEYS}
    if answer.lineage and answer.lineage.unread is None:
        return {keys[0]: "" for keys in OWNER_KEYS.values()} | names
    return names


def _container(pod: Pod, by_id: Container | None, name: str | None) -> Container | None:
    if not name:
        return by_id
    if by_id:
        return by_id if by_id.name == name else UNDECLARED
    return next((each for each in pod.template.containers if each.name == name), UNDECLARED)
