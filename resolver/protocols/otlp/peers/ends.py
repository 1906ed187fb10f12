"""Which of a record's attributes give the address of an end, in each spelling of OpenTelemetry."""

from collections.abc import Sequence
from typing import NamedTuple

from resolver.protocols.otlp.requests import MAX_ATTRIBUTES

MAX_RECORD_BYTES = 256 * 1024
"""A larger record passes unchanged, as does one with over `MAX_ATTRIBUTES`."""
RECORDS_PER_STEP = 128

SERVER, CLIENT, PRODUCER, CONSUMER = 2, 3, 4, 5
"""OTLP's kinds of span. A log record has the kind 0."""

WORKLOAD_NAME, WORKLOAD_KIND = "k8s.workload.name", "k8s.workload.kind"
NAMESPACE, POD = "k8s.namespace.name", "k8s.pod.name"
SERVICE, NODE = "k8s.service.name", "k8s.node.name"
PEER_SERVICE = "peer.service"
"""The conventions have renamed it twice, but this is the spelling that service graphs read."""

_PEER_SERVICE_SPELLINGS = (PEER_SERVICE, "service.peer.name", "server.service.name")
_ANY_KIND = None


class _Spelling(NamedTuple):
    prefix: str
    address: str
    port: str = ""
    kinds: tuple[int, ...] | None = _ANY_KIND


# For each prefix, the first spelling that a record has is the one that counts.
_SPELLINGS = (
    _Spelling("server", "server.address", "server.port"),
    _Spelling("server", "net.peer.name", "net.peer.port", (CLIENT, PRODUCER, CONSUMER)),
    _Spelling("server", "net.host.name", "net.host.port", (SERVER,)),
    _Spelling("destination", "destination.address", "destination.port"),
    _Spelling("network.peer", "network.peer.address", "network.peer.port"),
    _Spelling("network.peer", "net.sock.peer.addr", "net.sock.peer.port"),
    _Spelling("network.peer", "net.peer.ip", "net.peer.port"),
    _Spelling("network.peer", "net.peer.name", kinds=(0, 1)),
    _Spelling("client", "client.address"),
    _Spelling("client", "http.client_ip"),
    _Spelling("client", "net.peer.name", kinds=(SERVER,)),
    _Spelling("source", "source.address"),
)


class Role(NamedTuple):
    """What one end is to its record. It decides which attributes the end gets."""

    prefix: str
    is_destination: bool
    gives_peer_service: bool
    takes_short_names: bool
    """The sender itself looks the name up. A server has its own from the caller's Host header."""


class End(NamedTuple):
    """Where a record has an end's address and port, as positions among its attributes."""

    role: Role
    address: int
    port: int | None


def ends_of(kind: int, keys: Sequence[str]) -> tuple[End, ...]:
    """The ends to name, in a record of this kind whose attributes have these keys.

    An end that the sender has begun to name is left to it, or it could get a mixture of two names.
    """
    if len(keys) > MAX_ATTRIBUTES:
        return ()
    present, ends = set(keys), []
    found: dict[str, _Spelling] = {}
    for each in _SPELLINGS:
        if each.address in present and (each.kinds is _ANY_KIND or kind in each.kinds):
            found.setdefault(each.prefix, each)
    begun = {key.partition(".k8s.")[0] for key in present if ".k8s." in key}
    lacks_peer_service = kind == CLIENT and present.isdisjoint(_PEER_SERVICE_SPELLINGS)
    for position, (prefix, address, port, _) in enumerate(found.values()):
        # Receivers differ on which of a repeated key's values counts.
        if keys.count(address) > 1 or prefix in begun:
            continue
        is_destination = prefix in ("server", "destination") or (
            prefix == "network.peer" and kind in (CLIENT, PRODUCER)
        )
        # Beside a server's address, the network peer may be only a proxy on the way there.
        gives_peer_service = lacks_peer_service and is_destination and not position
        takes_short_names = kind != SERVER and prefix not in ("client", "source")
        role = Role(prefix, is_destination, gives_peer_service, takes_short_names)
        has_port = is_destination and keys.count(port) == 1
        ends.append(End(role, keys.index(address), keys.index(port) if has_port else None))
    return tuple(ends)
