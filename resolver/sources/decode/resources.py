"""Builds the record of any object but a pod."""

from ipaddress import ip_address
from sys import intern

from resolver.core.records import (
    CILIUM_NODE,
    NODE,
    SERVICE,
    Kind,
    Resource,
    ServicePort,
)
from resolver.core.rules import Patterns, Rules, Selection
from resolver.sources.decode.addresses import addresses_in, annotated_addresses
from resolver.sources.decode.metadata import (
    Decoder,
    Wire,
    annotations_of,
    labels_of,
    references_of,
    shared_pair,
    text_of,
)
from resolver.wire import kubernetes_pb2 as wire

_WHOLE_TYPES: dict[Kind, type[Wire]] = {
    NODE: wire.Node,
    CILIUM_NODE: wire.CiliumNode,
    SERVICE: wire.Service,
}


class ResourceDecoder(Decoder):
    """Reads any object but a pod, and keeps only the labels and annotations that rules name."""

    def __init__(self, rules: Rules, api_version: str, kind: Kind) -> None:
        super().__init__(kind)
        self._api_version = api_version
        self.message_type = _WHOLE_TYPES.get(kind, wire.Object)
        labels = [name for each in rules.names_from_labels.get(kind, ()) for name in each if name]
        copied = rules.telemetry.kept_of(kind)
        self._kept = Selection(Patterns.of(labels) | copied.labels, copied.annotations)
        self._address_rules = rules.node_addresses
        self._read = Patterns.of(name for rule in rules.node_addresses for name in rule.annotations)

    def _decode(self, raw: bytes) -> Resource:
        message = self.message_type.FromString(raw)
        meta = message.metadata
        self.version = meta.resource_version
        labels, annotations = self._kept.labels, self._kept.annotations
        resource = Resource(
            self._api_version,
            self.kind,
            intern(meta.namespace),
            meta.name,
            meta.uid,
            references_of(meta),
            labels.select(labels_of(meta)) if labels else (),
            annotations_of(meta, annotations) if annotations else (),
            generate_name=meta.generate_name,
        )
        if isinstance(message, (wire.Object, wire.Pod)):
            return resource
        resource = resource._replace(created=meta.creation_timestamp.seconds)
        if isinstance(message, wire.Service):
            return _with_service_fields(resource, message)
        if isinstance(message, wire.CiliumNode):
            return resource._replace(other_addresses=_cilium_addresses(message.spec))
        own = addresses_in(text_of(each.address) for each in message.status.addresses)
        subnets = [*message.spec.pod_cidrs] or [message.spec.pod_cidr]
        read = dict(annotations_of(meta, self._read))
        others = annotated_addresses(self._address_rules, read, subnets)
        return resource._replace(addresses=own, other_addresses=_besides(others, own))


def _with_service_fields(resource: Resource, service: wire.Service) -> Resource:
    spec = service.spec
    own = addresses_in([spec.cluster_ip, *spec.cluster_ips])
    balancers = [each.ip for each in service.status.load_balancer.ingress]
    ports = [
        ServicePort(
            each.port,
            intern(each.target_port.str_val) or each.target_port.int_val or each.port,
            each.node_port,
        )
        for each in spec.ports
    ]
    # Kubernetes ignores the selector of a Service that is only an alias.
    selector = {} if spec.type == "ExternalName" else spec.selector
    return resource._replace(
        namespace=resource.namespace or "default",
        addresses=own,
        other_addresses=_besides(addresses_in([*balancers, *spec.external_ips]), own),
        selector=tuple([shared_pair((key, selector[key])) for key in sorted(selector)]),
        ports=tuple(ports),
    )


def _cilium_addresses(spec: wire.CiliumNode.Spec) -> tuple[str, ...]:
    routers = [each.ip for each in spec.addresses if each.type == "CiliumInternalIP"]
    texts = [*routers, spec.health.ipv4, spec.health.ipv6, spec.ingress.ipv4, spec.ingress.ipv6]
    # Where the router is link-local, as on GKE, every node has the same one.
    return tuple(each for each in addresses_in(texts) if not ip_address(each).is_link_local)


def _besides(addresses: tuple[str, ...], own: tuple[str, ...]) -> tuple[str, ...]:
    return tuple([each for each in addresses if each not in own])
