"""Where the addresses and names in a resource's records are to be looked up."""

from resolver.core.answer import Outcome
from resolver.core.resolver import Resolver
from resolver.protocols.otlp.results import Match
from resolver.protocols.otlp.sent import Sent

Origin = tuple[str, str]
"""A sender's cluster, or "" for all, and the namespace of its short DNS names, or "" for none."""

_MAX_NAMESPACE_LENGTH = 63
_POD_KEYS = ("k8s.pod.uid", "k8s.pod.name", "k8s.pod.ip")


def origin_of(resolver: Resolver, sent: Sent, match: Match) -> Origin | None:
    """None for a sender that seems to be in another cluster, where the same addresses are used."""
    named, answer = sent.get("k8s.cluster.name", ""), match.answer
    is_elsewhere = named and resolver.declared_name not in ("", named)
    if is_elsewhere and match.result not in ("uid", "container"):
        return None
    several = len(resolver.stores) > 1
    if match.found and answer and answer.pod:
        template = answer.pod.template
        # Unless it asks otherwise, a pod on the host's network uses the node's DNS.
        namespace = "" if template.host_network else template.namespace
        return answer.cluster if several else "", namespace
    if answer and answer.outcome is Outcome.NODE and not answer.unsearched:
        return answer.cluster if several else "", ""
    is_here = named and (named in resolver.stores or named == resolver.declared_name)
    if not is_here and any(sent.get(key) for key in _POD_KEYS):
        return None
    namespace = sent.get("k8s.namespace.name", "")
    if len(namespace) > _MAX_NAMESPACE_LENGTH or "." in namespace:
        namespace = ""
    return named if is_here and several else "", namespace
