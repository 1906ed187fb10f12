"""Istio Mixer's `kubernetes` template, as an out-of-process attribute generator."""

import re
from socket import AF_INET6, inet_pton
from typing import Any
from urllib.parse import quote

from resolver.core.keys import address_from_bytes, parse_address
from resolver.core.records import Pod, Resource
from resolver.core.rules import Rules
from resolver.core.walk import Lineage
from resolver.protocols.backend import Backend
from resolver.protocols.handlers import Method, Reply, Unary
from resolver.protocols.mesh.peers import Peers, side_of
from resolver.protocols.requests import parse_request
from resolver.wire import mixer_pb2 as pb

PATH = "/adapter.template.kubernetes.HandleKubernetesService/HandleKubernetes"

_SCHEME = "kubernetes://"
_NO_ADDRESS = (None, "0.0.0.0", "::")


class _Fields:
    """Encodes one end as fields of an OutputMsg."""

    stale_mark = b""

    def __init__(self, rules: Rules, end: str) -> None:
        self._rules = rules
        self._end = end

    def pod(self, pod: Pod) -> bytes:
        return self._encode(
            pod_name=pod.name,
            pod_uid=f"{_SCHEME}{_escape(pod.name)}.{_escape(pod.template.namespace)}",
            pod_ip=_first_address(pod.ips),
            host_ip=_first_address(pod.placement.addresses),
        )

    def siblings(self, lineage: Lineage) -> bytes:
        template = lineage.template
        return self._encode(
            namespace=template.namespace,
            service_account_name=template.service_account,
            labels=dict(self._rules.expose.labels.select(template.labels)),
        )

    def workload(self, lineage: Lineage) -> bytes:
        name = lineage.workload.name
        namespace = lineage.workload.namespace or lineage.template.namespace
        owner = _workload_object(lineage)
        return self._encode(
            workload_name=name,
            workload_namespace=namespace,
            workload_uid=f"istio://{_escape(namespace)}/workloads/{_escape(name)}",
            owner=owner and _owner_url(owner, lineage.workload_plural, namespace),
        )

    def container(self, name: str) -> bytes:
        return self._encode(container_name=name) if self._end == "destination" else b""

    def service(self, service: Resource, behind: Resource | None = None) -> bytes:
        """The template has no field for a Service."""
        return b""

    def _encode(self, **values: Any) -> bytes:
        fields = {f"{self._end}_{name}": value for name, value in values.items()}
        return pb.OutputMsg(**fields).SerializeToString(deterministic=True)


class Mixer:
    """Generates the attributes of both ends. A miss is an empty reply, never an error."""

    def __init__(self, backend: Backend) -> None:
        # Mixer would fill an empty reply with defaults, and judge policy by those.
        self._peers = Peers(backend, "mixer", refuse_unready=True)
        self._source = side_of(backend.resolver, _Fields(backend.resolver.rules, "source"))
        self._destination = side_of(
            backend.resolver, _Fields(backend.resolver.rules, "destination")
        )

    def generate(self, raw: bytes) -> Reply:
        asked = parse_request(pb.HandleKubernetesRequest, raw).instance
        source, destination = asked.source_uid, asked.destination_uid
        source = _uid_key(source) if source else _ip_key(asked.source_ip)
        destination = _uid_key(destination) if destination else _ip_key(asked.destination_ip)
        ends = ((self._source, source, 0), (self._destination, destination, asked.destination_port))
        return self._peers.describe(ends, bytes)


def methods(backend: Backend) -> list[Method]:
    return [Unary(PATH, Mixer(backend).generate)]


def guess_plural(kind: str) -> str:
    """By the English rules that Kubernetes' code generators follow."""
    name = kind.lower()
    if name.endswith("endpoints"):
        return name
    if name.endswith(("s", "x", "z", "ch", "sh")):
        return f"{name}es"
    return f"{name[:-1]}ies" if re.search("[^aeiou]y$", name) else f"{name}s"


def _uid_key(uid: str) -> str:
    """A uid is an address, or `name.namespace` with or without the scheme."""
    if not uid.startswith(_SCHEME) and (address := parse_address(uid)):
        return address
    name, _, namespace = uid.removeprefix(_SCHEME).rpartition(".")
    return f"{namespace}/{name}"


def _ip_key(ip: pb.IPAddress) -> str:
    address = address_from_bytes(ip.value)
    return "" if address in _NO_ADDRESS else address or ""


def _first_address(addresses: tuple[str, ...]) -> pb.IPAddress | None:
    """In 16 bytes whatever the family, as the built-in adapter gives it."""
    if not addresses:
        return None
    first = addresses[0]
    return pb.IPAddress(value=inet_pton(AF_INET6, first if ":" in first else f"::ffff:{first}"))


def _workload_object(lineage: Lineage) -> Resource | None:
    """The owner that is the workload, under its own name even if a label gave it another."""
    workload = lineage.workload
    for link in lineage.chain:
        if link._replace(name=workload.name, uid=workload.uid) == workload:
            return link
    return None


def _owner_url(owner: Resource, plural: str, namespace: str) -> str:
    plural = plural or guess_plural(owner.kind[1])
    segments = ("apis", *owner.api_version.split("/"), "namespaces", namespace, plural, owner.name)
    return _SCHEME + "/".join(map(_escape, segments))


def _escape(segment: str) -> str:
    return quote(segment, safe="")
