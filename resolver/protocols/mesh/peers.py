"""Describes the ends of a connection, for protocols that can say little about how sure they are.

What would need a caveat is left out: an ended pod behind an address, a provisional workload, and
a pod whose address or name may also be held in a cluster that has not synced. A stale answer is
marked where the protocol can mark it, and otherwise left out if its key could have been reused.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple, Protocol, cast

from resolver.core.answer import Answer, Outcome
from resolver.core.errors import NotReadyError
from resolver.core.records import Pod, Resource
from resolver.core.resolver import Resolver
from resolver.core.walk import Lineage
from resolver.protocols.backend import Backend
from resolver.protocols.handlers import Reply
from resolver.protocols.stats import tally_of
from resolver.runtime.caches import AnswerCache, SiblingCache
from resolver.runtime.waiting import Lookup

OWNER_WAIT = 0.05
"""In seconds. It is a quarter of Envoy's default timeout."""


class PeerEncoder(Protocol):
    """Writes one end's fields, in pieces that can be joined in any order."""

    stale_mark: bytes
    """The field that says that the others are stale, or nothing if the protocol has none."""

    def pod(self, pod: Pod) -> bytes: ...

    def siblings(self, lineage: Lineage) -> bytes:
        """What a pod shares with its siblings, apart from the workload."""

    def workload(self, lineage: Lineage) -> bytes: ...

    def container(self, name: str) -> bytes: ...

    def service(self, service: Resource, behind: Resource | None = None) -> bytes:
        """The Service that a destination stands for, and the workload behind it if it is known."""


class Peer(NamedTuple):
    """The encoded fields for one key, and what decides whether they may be sent."""

    tally: int
    own: bytes = b""
    shared: bytes = b""
    by_port: Mapping[int, bytes] = {}
    """The container that declares each port, and the one Service that leads there."""
    provisional: bool = False
    name_only: bool = False
    """The pod may be named for its name, but its address may have passed to another."""
    depends_on_port: bool = False


End = tuple[AnswerCache[Peer], str, int]
"""A side, the indexed spelling of an address or pod name ("" for none), and a port or 0."""

_PODLESS = {
    outcome: Peer(outcome, depends_on_port=outcome in (Outcome.NODE, Outcome.AMBIGUOUS))
    for outcome in Outcome
}


class Peers:
    """Makes one protocol's replies. It waits only for an owner, and only for a moment."""

    def __init__(self, backend: Backend, protocol: str, *, refuse_unready: bool) -> None:
        self._waiters = backend.waiters
        self._tallies = backend.stats.lookups(protocol)
        self._refuse_unready = refuse_unready

    def describe(
        self, ends: Sequence[End], frame: Callable[[bytes], bytes], may_wait: bool = True
    ) -> Reply:
        """`frame` makes the reply out of the ends' joined fields."""
        fields, tallies, awaited = b"", [], []
        for side, key, port in ends:
            if not key:
                continue
            try:
                peer = side[key]
            except NotReadyError:
                if self._refuse_unready:
                    raise
                return frame(b"")
            if port and peer.depends_on_port:
                key = f"[{key}]:{port}"
                peer = side[key]
            tally, own, shared, by_port, provisional, name_only, _ = peer
            if name_only and "/" not in key:
                tally = Outcome.UNKNOWN
            elif provisional and may_wait:
                awaited.append(Lookup(key))
            else:
                fields += own + shared + by_port.get(port, b"")
            tallies.append(tally)
        if awaited:
            return self._after_wait(awaited, ends, frame)
        for tally in tallies:
            self._tallies[tally] += 1
        return frame(fields)

    async def _after_wait(
        self, awaited: list[Lookup], ends: Sequence[End], frame: Callable[[bytes], bytes]
    ) -> bytes:
        with suppress(NotReadyError):
            await self._waiters.settle(awaited, OWNER_WAIT, owners_only=True)
        return cast(bytes, self.describe(ends, frame, may_wait=False))


def side_of(resolver: Resolver, encoder: PeerEncoder) -> AnswerCache[Peer]:
    """The cache for one side of connections, such as their sources."""
    siblings = SiblingCache(partial(_shared_pieces, encoder))
    return AnswerCache(resolver, partial(_peer, encoder, siblings))


def _peer(
    encoder: PeerEncoder, siblings: SiblingCache[tuple[bytes, dict[int, bytes]]], answer: Answer
) -> Peer:
    pod, lineage = answer.pod, answer.lineage
    if answer.outcome is Outcome.SERVICE and answer.resource and not answer.unsearched:
        return _service_peer(encoder, answer, answer.resource)
    if pod is None or lineage is None:
        return _PODLESS[answer.outcome]
    unmarked = answer.key_stale and not encoder.stale_mark
    if answer.unsearched or (unmarked and not pod.has_random_name):
        return _PODLESS[Outcome.UNKNOWN]
    shared, by_port = siblings[lineage]
    own = encoder.pod(pod) + (encoder.stale_mark if answer.stale else b"")
    if answer.container and not lineage.template.host_network:
        # It was found by a host port, which may be another container's number inside the pod.
        own, by_port = own + encoder.container(answer.container.name), {}
    # An ended pod's address may already be in use by a pod whose status has not reached us.
    name_only = answer.ended or unmarked
    return Peer(tally_of(answer), own, shared, by_port, lineage.provisional, name_only)


def _service_peer(encoder: PeerEncoder, answer: Answer, service: Resource) -> Peer:
    fields = encoder.service(service, answer.behind)
    if fields and answer.stale:
        fields += encoder.stale_mark
    if not service.other_addresses:
        return Peer(Outcome.SERVICE, fields)
    # The other ports of a load balancer's address may belong to something that we do not watch.
    ports = [number for port in service.ports for number in (port.number, port.node_port)]
    return Peer(Outcome.SERVICE, by_port=dict.fromkeys(filter(None, ports), fields))


def _shared_pieces(encoder: PeerEncoder, lineage: Lineage) -> tuple[bytes, dict[int, bytes]]:
    template = lineage.template
    shared = encoder.siblings(lineage)
    if not lineage.provisional:
        shared += encoder.workload(lineage)
    ports = {port.number for container in template.containers for port in container.ports}
    targets = [port.target for service in lineage.services for port in service.ports]
    ports |= {target for target in targets if isinstance(target, int)}
    pieces = {port: _port_piece(encoder, lineage, port) for port in ports if port}
    return shared, {port: piece for port, piece in pieces.items() if piece}


def _port_piece(encoder: PeerEncoder, lineage: Lineage, port: int) -> bytes:
    container = lineage.template.container_at(port)
    piece = encoder.container(container.name) if container else b""
    services = [each for each in lineage.services if lineage.template.is_target(port, each)]
    return piece + (encoder.service(services[0]) if len(services) == 1 else b"")
