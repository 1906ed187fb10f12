"""Builds a pod's record."""

from functools import lru_cache
from operator import attrgetter
from sys import intern

import msgspec

from resolver.core.keys import is_opaque_id, parse_address
from resolver.core.naming import first_label
from resolver.core.records import (
    POD,
    Container,
    Pairs,
    Placement,
    Pod,
    Port,
    Template,
)
from resolver.core.rules import Patterns, Rules
from resolver.sources.decode.addresses import UNSPECIFIED, addresses_in, annotated_addresses
from resolver.sources.decode.metadata import (
    Decoder,
    annotations_of,
    labels_of,
    managed_writes,
    references_of,
    text_of,
)
from resolver.sources.transcode import transcode
from resolver.wire import kubernetes_pb2 as wire

_MIRROR = "kubernetes.io/config.mirror"
_MAX_IMAGE_BYTES = 1024
_LAST_SECOND = 253_402_214_400  # This is 9999-12-31.
_ip_of = attrgetter("ip")


class PodDecoder(Decoder):
    """Reads pods. What siblings have in common is decoded once, and shared."""

    def __init__(self, rules: Rules) -> None:
        super().__init__(POD)
        self.message_type = wire.Pod
        self._kept = rules.kept_pod_annotations
        self._rules = rules
        addressed = [name for rule in rules.pod_addresses for name in rule.annotations]
        self._read = Patterns.of([_MIRROR, *rules.owner_annotations, *addressed])
        wanted = self._kept | self._read
        self._is_wanted = lru_cache(4096)(wanted.__contains__)

    def _decode(self, raw: bytes) -> Pod:
        shared = wire.SharedPart.FromString(raw)
        shared.DiscardUnknownFields()
        template = _template(shared.SerializeToString())
        message = wire.Pod.FromString(raw)
        meta, spec, status = message.metadata, message.spec, message.status
        self.version = meta.resource_version

        ips = _pod_addresses(status)
        placement = _placement(
            spec.node_name,
            status.host_ip,
            tuple(map(_ip_of, status.host_ips[:])),
            ips if template.host_network else (),
        )
        annotations: Pairs = ()
        static_uid = ""
        secondary_ips: tuple[str, ...] = ()
        if any(map(self._is_wanted, meta.annotations)):
            annotations = annotations_of(meta, self._kept)
            read = dict(annotations_of(meta, self._read))
            static_uid = read[_MIRROR].lower() if is_opaque_id(read.get(_MIRROR, "")) else ""
            # A copy of a pod, as a backup restores it, has the annotations before it has a node.
            if placement.node:
                annotated = annotated_addresses(self._rules.pod_addresses, read)
                secondary_ips = tuple([each for each in annotated if each not in ips])
            if owners := first_label(read, self._rules.owner_annotations):
                template = _with_annotated_owners(template, owners)

        finished = status.phase in ("Succeeded", "Failed")
        ids, names, running_since, finished_at = _containers(status, finished)
        if not running_since and (secondary_ips or (names and ips)):
            # No container runs, so only the last write shows that the pod had these addresses.
            running_since = max(managed_writes(wire.Dated.FromString(raw).metadata), default=0)
        times = (
            meta.creation_timestamp.seconds,
            status.start_time.seconds,
            running_since,
            finished_at,
            meta.deletion_timestamp.seconds if meta.HasField("deletion_timestamp") else 0,
        )
        if min(times) < 0 or max(times) > _LAST_SECOND:
            times = tuple(min(max(time, 0), _LAST_SECOND) for time in times)  # type: ignore[assignment]
        return Pod(
            meta.uid,
            f"{template.namespace}/{meta.name}",
            template,
            placement,
            ips,
            secondary_ips,
            annotations,
            static_uid,
            ids,
            names,
            finished,
            *times,
            _dns_name(spec, template.namespace) if spec.subdomain else "",
            "" if template.references and template.references[0].controller else meta.generate_name,
        )


@lru_cache(512)
def _template(shared: bytes) -> Template:
    pod = wire.Pod.FromString(shared)
    meta, spec = pod.metadata, pod.spec
    host_network = spec.host_network
    containers = [_container(each, host_network, True) for each in spec.containers]
    containers += [
        _container(each, host_network, each.restart_policy == "Always")
        for each in spec.init_containers
    ]
    containers += [_container(each.inline, False, False) for each in spec.ephemeral_containers]
    return Template(
        intern(meta.namespace or "default"),
        labels_of(meta),
        references_of(meta),
        intern(spec.service_account_name),
        tuple(containers),
        host_network,
        any(port.host_port for container in containers for port in container.ports),
    )


def _container(container: wire.Container, host_network: bool, serves: bool) -> Container:
    """An init container that runs once serves no port."""
    return _shared_container(container.SerializeToString(), host_network, serves)


@lru_cache(1024)
def _shared_container(raw: bytes, host_network: bool, serves: bool) -> Container:
    container = wire.Container.FromString(raw)
    ports = [
        Port(
            port.container_port,
            port.host_port or (port.container_port if host_network else 0),
            "".join(addresses_in([text_of(port.host_ip)])),
            intern(text_of(port.name)),
        )
        for port in container.ports
        if serves
    ]
    return Container(
        intern(container.name), text_of(container.image[:_MAX_IMAGE_BYTES]), tuple(ports)
    )


def _dns_name(spec: wire.Pod.Spec, namespace: str) -> str:
    return f"{spec.hostname}.{spec.subdomain}.{namespace}.svc" if spec.hostname else ""


def _pod_addresses(status: wire.Pod.PodStatus) -> tuple[str, ...]:
    first, listed = status.pod_ip, status.pod_ips[:]
    if len(listed) == 1 and listed[0].ip == first:
        address = parse_address(first.decode("utf-8", "replace"))
        return (address,) if address and address not in UNSPECIFIED else ()
    return addresses_in(map(text_of, [first, *map(_ip_of, listed)]))


@lru_cache(8192)
def _placement(
    node: str, ip: bytes, ips: tuple[bytes, ...], borrowed: tuple[str, ...]
) -> Placement:
    return Placement(intern(node), addresses_in([text_of(ip), *map(text_of, ips), *borrowed]))


@lru_cache(512)
def _with_annotated_owners(template: Template, annotation: str) -> Template:
    try:
        meta = transcode({"ownerReferences": msgspec.json.decode(annotation)}, wire.ObjectMeta)
    except (ValueError, RecursionError):
        # Whoever can edit the pod can write anything here.
        return template
    return template._replace(references=references_of(meta), annotated_owners=True)


def _containers(
    status: wire.Pod.PodStatus, finished: bool
) -> tuple[tuple[str, ...], tuple[str, ...], int, int]:
    """Container IDs, their containers' names, the earliest start and the latest finish."""
    names: dict[str, bytes] = {}
    running_since = finished_at = 0
    # A slice is much cheaper than iterating over a repeated field.
    for each in (
        status.container_statuses[:]
        + status.init_container_statuses[:]
        + status.ephemeral_container_statuses[:]
    ):
        names[_bare_id(each.container_id)] = each.name
        if each.restart_count:
            names[_bare_id(each.last_state.terminated.container_id)] = each.name
        if finished:
            ended = each.state.terminated
            started, finished_at = (
                ended.started_at.seconds,
                max(finished_at, ended.finished_at.seconds),
            )
        else:
            started = each.state.running.started_at.seconds
        if started:
            running_since = started if started < running_since else running_since or started
    names.pop("", None)
    return tuple(names), _shared_names(tuple(names.values())), running_since, finished_at


def _bare_id(container_id: bytes) -> str:
    bare = container_id.rpartition(b"://")[2].lower().decode("utf-8", "replace")
    return bare if is_opaque_id(bare) else ""


@lru_cache(1024)
def _shared_names(names: tuple[bytes, ...]) -> tuple[str, ...]:
    return tuple(map(text_of, names))
