"""Builds every record, from protobuf bytes. JSON and YAML are transcoded to them first."""

from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter
from sys import intern

import msgspec
from google.protobuf.message import DecodeError

from resolver.core.keys import is_opaque_id, parse_address
from resolver.core.records import (
    NAMESPACE,
    NODE,
    POD,
    SERVICE,
    Container,
    Kind,
    Pairs,
    Placement,
    Pod,
    Port,
    Reference,
    Resource,
    Template,
    kind_of,
)
from resolver.core.rules import Patterns, Rules, Selection
from resolver.wire import kubernetes_pb2 as wire
from resolver.wire.encoding import with_valid_text

_MIRROR = "kubernetes.io/config.mirror"
_NETWORK_STATUS = ("k8s.v1.cni.cncf.io/network-status", "k8s.v1.cni.cncf.io/networks-status")
_READ_ANNOTATIONS = Patterns.of([_MIRROR, *_NETWORK_STATUS])
_UNSPECIFIED = ("0.0.0.0", "::")
# The API server limits none of these.
_MAX_SECONDARY_ADDRESSES = 256
_MAX_REFERENCES = 128
_MAX_IMAGE_BYTES = 1024
_LAST_SECOND = 253_402_214_400  # 9999-12-31
_ip_of = attrgetter("ip")

Wire = wire.Pod | wire.Node | wire.Service | wire.Object


class Decoder:
    """Reads objects of one kind."""

    def __init__(self, kind: Kind) -> None:
        self.kind = kind
        self.version = ""
        """The resourceVersion of the object that was read last."""
        self.message_type: type[Wire] = wire.Object

    def decode(self, raw: bytes) -> Pod | Resource:
        """Text that is not UTF-8 gets replacement characters, and never costs the object."""
        try:
            return self._decode(raw)
        except DecodeError:
            return self._decode(with_valid_text(raw, self.message_type.DESCRIPTOR))

    def _decode(self, raw: bytes) -> Pod | Resource:
        raise NotImplementedError


def decoder_for(rules: Rules, api_version: str, kind: Kind) -> Decoder:
    return PodDecoder(rules) if kind == POD else ResourceDecoder(rules, api_version, kind)


def write_time(raw: bytes, change: str) -> int:
    """The second in which an event's object was last written, or 0 if it cannot tell.

    The API server sets all of these times by its own clock.
    """
    meta = wire.Dated.FromString(raw).metadata
    deleting = meta.deletion_timestamp.seconds
    times = _managed_writes(meta)
    if deleting:
        times.append(deleting - meta.deletion_grace_period_seconds)
    if change == "ADDED":
        times.append(meta.creation_timestamp.seconds)
    return 0 if change == "DELETED" and not deleting else max(times, default=0)


def _managed_writes(meta: wire.Dated.Meta) -> list[int]:
    return [each.time.seconds for each in meta.managed_fields[:]]


class ResourceDecoder(Decoder):
    """Reads any object but a pod, and keeps only the labels and annotations that rules name."""

    def __init__(self, rules: Rules, api_version: str, kind: Kind) -> None:
        super().__init__(kind)
        self._api_version = api_version
        full_types: dict[Kind, type[Wire]] = {NODE: wire.Node, SERVICE: wire.Service}
        self.message_type = full_types.get(kind, wire.Object)
        self._kept = Selection(Patterns.of(rules.names_from_labels.get(kind, ())), Patterns())
        if kind in (NODE, NAMESPACE):
            self._kept = rules.telemetry[kind[1].lower()]

    def _decode(self, raw: bytes) -> Resource:
        message = self.message_type.FromString(raw)
        meta = message.metadata
        self.version = meta.resource_version
        addresses: tuple[str, ...] = ()
        if isinstance(message, wire.Node):
            addresses = _addresses(_text(each.address) for each in message.status.addresses)
        elif isinstance(message, wire.Service):
            addresses = _addresses([message.spec.cluster_ip, *message.spec.cluster_ips])
        labels, annotations = self._kept.labels, self._kept.annotations
        return Resource(
            self._api_version,
            self.kind,
            intern(meta.namespace),
            meta.name,
            meta.uid,
            _references(meta),
            labels.select(_labels(meta)) if labels else (),
            _annotations(meta, annotations) if annotations else (),
            addresses,
            meta.creation_timestamp.seconds if addresses else 0,
        )


class PodDecoder(Decoder):
    """Reads pods. What siblings have in common is decoded once, and shared."""

    def __init__(self, rules: Rules) -> None:
        super().__init__(POD)
        self.message_type = wire.Pod
        self._kept = rules.kept_pod_annotations
        wanted = self._kept | _READ_ANNOTATIONS
        self._is_wanted = lru_cache(4096)(wanted.__contains__)

    def _decode(self, raw: bytes) -> Pod:
        shared = wire.SharedPart.FromString(raw)
        shared.DiscardUnknownFields()
        template = _template(shared.SerializeToString())
        message = wire.Pod.FromString(raw)
        meta, status = message.metadata, message.status
        self.version = meta.resource_version

        ips = _pod_addresses(status)
        placement = _placement(
            message.spec.node_name,
            status.host_ip,
            tuple(map(_ip_of, status.host_ips[:])),
            ips if template.host_network else (),
        )
        annotations: Pairs = ()
        static_uid = ""
        secondary_ips: tuple[str, ...] = ()
        if any(map(self._is_wanted, meta.annotations)):
            annotations = _annotations(meta, self._kept)
            read = dict(_annotations(meta, _READ_ANNOTATIONS))
            static_uid = read[_MIRROR].lower() if is_opaque_id(read.get(_MIRROR, "")) else ""
            secondary_ips = tuple(each for each in _multus_addresses(read) if each not in ips)

        finished = status.phase in ("Succeeded", "Failed")
        ids, names, running_since, finished_at = _containers(status, finished)
        if names and ips and not running_since:
            # No container runs, so only the last write shows that the pod had these addresses.
            running_since = max(_managed_writes(wire.Dated.FromString(raw).metadata), default=0)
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
        )


def _text(raw: bytes) -> str:
    return raw.decode(errors="replace")


@lru_cache(8192)
def _shared_pair(pair: tuple[str, str]) -> tuple[str, str]:
    return intern(pair[0]), pair[1]


def _labels(meta: wire.ObjectMeta) -> Pairs:
    labels = meta.labels
    return tuple([_shared_pair((key, labels[key])) for key in sorted(labels)])


def _annotations(meta: wire.ObjectMeta, kept: Patterns) -> Pairs:
    annotations = meta.annotations
    return tuple([(intern(k), _text(annotations[k])) for k in sorted(annotations) if k in kept])


def _references(meta: wire.ObjectMeta) -> tuple[Reference, ...]:
    references = [
        _reference(each.api_version, each.kind, each.name, each.uid, each.controller)
        for each in meta.owner_references[:]
    ]
    if len(references) > 1:
        references = sorted(set(references), key=lambda each: (not each.controller, each))
    return tuple(references[:_MAX_REFERENCES])


@lru_cache(256)
def _reference(version: bytes, kind: bytes, name: bytes, uid: bytes, controller: bool) -> Reference:
    # Nothing limits these fields, and answers repeat them. No real one is nearly as long.
    return Reference(
        *_type_of(version[:320], kind[:320]), _text(name[:512]), _text(uid[:512]), controller
    )


@lru_cache(256)
def _type_of(api_version: bytes, kind: bytes) -> tuple[str, Kind]:
    return _text(api_version), kind_of(_text(api_version), _text(kind))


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
        _labels(meta),
        _references(meta),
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
            "".join(_addresses([_text(port.host_ip)])),
        )
        for port in container.ports
        if serves
    ]
    return Container(
        intern(container.name), _text(container.image[:_MAX_IMAGE_BYTES]), tuple(ports)
    )


def _addresses(texts: Iterable[str]) -> tuple[str, ...]:
    parsed = dict.fromkeys(map(parse_address, texts))
    return tuple([each for each in parsed if each and each not in _UNSPECIFIED])


def _pod_addresses(status: wire.Pod.PodStatus) -> tuple[str, ...]:
    first, listed = status.pod_ip, status.pod_ips[:]
    if len(listed) == 1 and listed[0].ip == first:
        address = parse_address(first.decode(errors="replace"))
        return (address,) if address and address not in _UNSPECIFIED else ()
    return _addresses(map(_text, [first, *map(_ip_of, listed)]))


@lru_cache(8192)
def _placement(
    node: str, ip: bytes, ips: tuple[bytes, ...], borrowed: tuple[str, ...]
) -> Placement:
    return Placement(intern(node), _addresses([_text(ip), *map(_text, ips), *borrowed]))


def _multus_addresses(annotations: dict[str, str]) -> tuple[str, ...]:
    text = annotations.get(_NETWORK_STATUS[0]) or annotations.get(_NETWORK_STATUS[1])
    try:
        listed = [
            ip for network in msgspec.json.decode(text or "[]") for ip in network.get("ips") or ()
        ]
        return _addresses(ip.partition("/")[0] for ip in listed[:_MAX_SECONDARY_ADDRESSES])
    except (ValueError, TypeError, AttributeError, RecursionError):
        # Whoever can edit the pod can write anything here.
        return ()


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
    bare = container_id.rpartition(b"://")[2].lower().decode(errors="replace")
    return bare if is_opaque_id(bare) else ""


@lru_cache(1024)
def _shared_names(names: tuple[bytes, ...]) -> tuple[str, ...]:
    return tuple(map(_text, names))
