"""The attributes that an end gets from one answer."""

from collections.abc import Callable

from resolver.core.answer import Answer, Miss, Outcome
from resolver.core.records import Resource
from resolver.core.rules import Rules
from resolver.protocols.otlp.attributes import (
    SERVICE_NAME,
    Attributes,
    own_attributes,
    shared_attributes,
)
from resolver.protocols.otlp.peers import ends
from resolver.protocols.otlp.peers.ends import Role

Encode = Callable[[Attributes], bytes]


class Peer:
    """Who held a key from `since` up to `until`. It has no names unless that is beyond doubt."""

    __slots__ = (
        "_answer",
        "_rules",
        "encoded",
        "holder",
        "is_free",
        "needs_port",
        "since",
        "until",
    )

    def __init__(self, rules: Rules, answer: Answer) -> None:
        self._rules, self._answer = rules, answer
        self.since, self.until = answer.since, answer.until
        self.is_free = answer.miss is Miss.NO_HOLDER
        """Nothing held the key."""
        resource = answer.resource
        self.needs_port = answer.outcome in (Outcome.NODE, Outcome.AMBIGUOUS) or bool(
            resource and resource.other_addresses
        )
        """With a port, the key may mean something else."""
        self.holder: tuple[str, ...] = ()
        """It is equal for answers that get the same names, and empty for those that get none."""
        if not (answer.key_stale or answer.unsearched):
            if answer.pod:
                self.holder = (answer.pod.uid,)
            elif resource:
                behind = answer.behind.name if answer.behind else ""
                self.holder = (resource.uid, resource.name, behind)
        self.encoded: dict[tuple[Encode, Role, str], bytes] = {}
        """What `encode` has given. A peer belongs to one key, so there are few of these."""

    def encode(self, encode: Encode, role: Role, key: str) -> bytes:
        names = self._names(role, key)
        attributes: Attributes = {f"{role.prefix}.{name}": names[name] for name in names}
        if names and role.gives_peer_service and (service := self._service_name()):
            attributes[ends.PEER_SERVICE] = service
        encoded = self.encoded[encode, role, key] = encode(attributes)
        return encoded

    def _names(self, role: Role, key: str) -> dict[str, str]:
        answer = self._answer
        if (pod := answer.pod) and (lineage := answer.lineage):
            names = {} if lineage.provisional else _workload(lineage.workload)
            names[ends.NAMESPACE] = pod.template.namespace
            # All pods of a workload can have one DNS name, unless it is made of the pod's own.
            if key != pod.dns_name or key.startswith(f"{pod.name}."):
                names[ends.POD] = pod.name
            return names
        resource = answer.resource
        assert resource is not None
        if answer.outcome is Outcome.NODE:
            return {ends.NODE: resource.name} if resource.name else {}
        is_own = key in resource.addresses or key.endswith(".svc")
        if not (is_own or role.is_destination):
            # What comes from a load balancer's address is from its callers, not from its Service.
            return {}
        names = _workload(answer.behind) if answer.behind else {}
        return names | {ends.NAMESPACE: resource.namespace, ends.SERVICE: resource.name}

    def _service_name(self) -> str | list[str]:
        """A pod's is the one that its own telemetry gets, so that a graph shows it only once."""
        answer, rules = self._answer, self._rules
        if answer.pod and answer.lineage:
            shared = shared_attributes(rules.telemetry, answer.lineage, None)
            own = own_attributes(rules.telemetry, answer.pod, shared, {})
            return own.get(SERVICE_NAME, shared.attributes.get(SERVICE_NAME)) or ""
        if answer.outcome is Outcome.SERVICE and answer.resource:
            return (answer.behind or answer.resource).name
        return ""


def _workload(workload: Resource) -> dict[str, str]:
    return {ends.WORKLOAD_NAME: workload.name, ends.WORKLOAD_KIND: workload.kind[1]}
