"""Turns the core's values into stored ones, and back. Only what the rules expose is stored."""

from resolver.core.naming import NameSource
from resolver.core.records import (
    POD,
    Container,
    Kind,
    Placement,
    Pod,
    Port,
    Reference,
    Resource,
    ServicePort,
    Template,
)
from resolver.core.rules import ANY_WORKLOAD, Patterns, Rules, Selection
from resolver.core.time.claims import Claim
from resolver.core.walk import Lineage, WalkEnd
from resolver.history import format as stored


def store_claim(key: str, claim: Claim) -> stored.Claim:
    """An end that has not been seen is left open, as the run says how far it is known."""
    end = claim.end if claim.end.by != float("inf") else None
    return stored.Claim(key, claim.basis, claim.start, end, claim.container)


def store_resource(resource: Resource) -> stored.Resource:
    ports = tuple([port.number for port in resource.ports])
    return stored.Resource(
        resource.api_version,
        resource.kind,
        resource.namespace,
        resource.name,
        resource.uid,
        resource.references,
        ports,
    )


def _store_owner(owner: Resource, rules: Rules) -> stored.Resource:
    kept, resource = rules.telemetry.kept_of(owner.kind), store_resource(owner)
    resource.labels = kept.labels.select(owner.labels)
    resource.annotations = kept.annotations.select(owner.annotations)
    return resource


def load_resource(resource: stored.Resource) -> Resource:
    return Resource(
        resource.api_version,
        resource.kind,
        resource.namespace,
        resource.name,
        resource.uid,
        tuple(map(Reference._make, resource.references)),
        ports=tuple([ServicePort(number, number) for number in resource.ports]),
        labels=resource.labels,
        annotations=resource.annotations,
    )


def store_pod(pod: Pod, annotations: stored.Pairs) -> stored.Pod:
    """The store has already left out the annotations that no rule asks for."""
    return stored.Pod(
        pod.uid,
        pod.key,
        *pod.placement,
        pod.ips,
        pod.secondary_ips,
        annotations,
        pod.static_uid,
        pod.container_ids,
        pod.container_names,
        pod.finished,
        pod.created,
        pod.started,
        pod.finished_at,
        pod.dns_name,
    )


def load_pod(pod: stored.Pod, template: Template) -> Pod:
    return Pod(
        pod.uid,
        pod.key,
        template,
        Placement(pod.node, pod.node_addresses),
        pod.ips,
        pod.secondary_ips,
        pod.annotations,
        pod.static_uid,
        pod.container_ids,
        pod.container_names,
        pod.finished,
        pod.created,
        pod.started,
        0,
        pod.finished_at,
        0,
        pod.dns_name,
    )


def _kept_pod_labels(rules: Rules) -> Patterns:
    return rules.expose.labels | rules.telemetry.pod.selection.labels


def store_kept(rules: Rules) -> tuple[tuple[Kind, stored.Texts, stored.Texts], ...]:
    """What these rules have stored, so that later ones can tell an absent label from a lost one."""
    telemetry = rules.telemetry
    kept = {kind: telemetry.kept_of(kind) for kind in telemetry.owners}
    kept[ANY_WORKLOAD] = telemetry.workload.selection
    kept[POD] = Selection(_kept_pod_labels(rules), rules.kept_pod_annotations)
    return tuple([(kind, e.labels.listed(), e.annotations.listed()) for kind, e in kept.items()])


def load_kept(run: stored.Run) -> dict[Kind, Selection]:
    return {
        kind: Selection(Patterns.of(labels), Patterns.of(annotations))
        for kind, labels, annotations in run.kept
    }


def store_lineage(lineage: Lineage, rules: Rules) -> stored.Lineage:
    """It has no ID yet."""
    template = lineage.template
    return stored.Lineage(
        id=0,
        namespace=template.namespace,
        labels=_kept_pod_labels(rules).select(template.labels),
        references=template.references,
        service_account=template.service_account,
        containers=template.containers,
        host_network=template.host_network,
        annotated_owners=template.annotated_owners,
        chain=tuple([_store_owner(link, rules) for link in lineage.chain]),
        root=store_resource(lineage.root),
        workload=_store_owner(lineage.workload, rules),
        name_source=lineage.name_source,
        end=lineage.end,
        unread=store_resource(lineage.unread) if lineage.unread else None,
        provisional=lineage.provisional,
        canonical_service=lineage.canonical_service,
        canonical_revision=lineage.canonical_revision,
        workload_plural=lineage.workload_plural,
        services=tuple(map(store_resource, lineage.services)),
    )


def load_lineage(lineage: stored.Lineage, cluster: str, kept: dict[Kind, Selection]) -> Lineage:
    containers = tuple(
        Container(name, image, tuple(map(Port._make, ports)))
        for name, image, ports in lineage.containers
    )
    template = Template(
        namespace=lineage.namespace,
        labels=lineage.labels,
        references=tuple(map(Reference._make, lineage.references)),
        service_account=lineage.service_account,
        containers=containers,
        host_network=lineage.host_network,
        has_host_ports=any(port.host_port for each in containers for port in each.ports),
        annotated_owners=lineage.annotated_owners,
    )
    return Lineage(
        cluster=cluster,
        template=template,
        chain=tuple(map(load_resource, lineage.chain)),
        root=load_resource(lineage.root),
        workload=load_resource(lineage.workload),
        name_source=NameSource(lineage.name_source),
        end=WalkEnd(lineage.end),
        unread=load_resource(lineage.unread) if lineage.unread else None,
        provisional=lineage.provisional,
        stale=False,
        personal=False,
        canonical_service=lineage.canonical_service,
        canonical_revision=lineage.canonical_revision,
        workload_plural=lineage.workload_plural,
        services=tuple(map(load_resource, lineage.services)),
        recorded=kept,
    )
