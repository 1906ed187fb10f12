"""Where the addresses and names in a resource's records are to be looked up."""

from resolver.core.answer import Outcome
from resolver.core.resolver import Resolver
from resolver.protocols.otlp.places import possible_clusters
from resolver.protocols.otlp.results import Match
from resolver.protocols.otlp.sent import Sent, SentKeys

Origin = tuple[str, str]
"""A sender's cluster, or "" for all, and the namespace of its short DNS names, or "" for none."""

_MAX_NAMESPACE_LENGTH = 63


def origin_of(resolver: Resolver, sent: Sent, match: Match, keys: list[str]) -> Origin | None:
    """None for a sender that seems to be in another cluster, where the same addresses are used.

    What is read is added to `keys`.
    """
    answer, several = match.answer, len(resolver.stores) > 1
    if match.found and answer and answer.pod:
        template = answer.pod.template
        # Unless it asks otherwise, a pod on the host's network uses the node's DNS.
        namespace = "" if template.host_network else template.namespace
        return answer.cluster if several else "", namespace
    clusters = possible_clusters(resolver, sent, keys)
    if answer and answer.outcome is Outcome.NODE and not answer.unsearched:
        return (answer.cluster if several else "", "") if answer.cluster in clusters else None
    named = sent.get("k8s.cluster.name", "")
    is_here = named and (named in resolver.stores or named == resolver.declared_name)
    pod_keys = SentKeys.of(sent, resolver.rules.telemetry)
    names_a_pod = pod_keys.uid or pod_keys.address or sent.get("k8s.pod.name")
    if not clusters or (names_a_pod and not is_here):
        return None
    namespace = sent.get("k8s.namespace.name", "")
    if len(namespace) > _MAX_NAMESPACE_LENGTH or "." in namespace:
        namespace = ""
    return clusters[0] if several and len(clusters) == 1 else "", namespace
