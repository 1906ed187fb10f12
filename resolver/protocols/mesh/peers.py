"""Describes the ends of a connection, for protocols that cannot say how sure an answer is.

What would need a caveat is left out: an ended pod behind an address, a provisional workload, and
a pod whose address or name may also be held in a cluster that has not synced.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple, Protocol, cast

from resolver.core.answer import Answer, Outcome
from resolver.core.errors import NotReadyError
from resolver.core.records import Pod
from resolver.core.resolver import Resolver
from resolver.core.store import Store
from resolver.core.walk import Lineage
from resolver.protocols.backend import Backend
from resolver.protocols.handlers import Reply
from resolver.protocols.stats import tally_of
from resolver.runtime.key_cache import Memo

OWNER_WAIT = 0.05
"""A quarter of Envoy's default timeout."""


class Encoder(Protocol):
    """Writes one end's fields, in pieces that can be joined in any order."""

    def pod(self, pod: Pod) -> bytes: ...

    def siblings(self, store: Store, lineage: Lineage) -> bytes:
        """What a pod shares with its siblings, apart from the workload."""

    def workload(self, store: Store, lineage: Lineage) -> bytes: ...

    def container(self, name: str) -> bytes: ...


class Peer(NamedTuple):
    tally: int
    own: bytes = b""
    shared: bytes = b""
    containers: Mapping[int, bytes] = {}
    """By port."""
    provisional: bool = False
    ended: bool = False
    depends_on_port: bool = False


End = tuple[Memo[Peer], str, int]
"""A side, the indexed spelling of an address or pod name ("" for none), and a port or 0."""

_PODLESS = {
    outcome: Peer(outcome, depends_on_port=outcome in (Outcome.NODE, Outcome.AMBIGUOUS))
    for outcome in Outcome
}


class Peers:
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
            tally, own, shared, containers, provisional, ended, _ = peer
            # The address may already be in use by a pod whose status has not reached us.
            if ended and "/" not in key:
                tally = Outcome.UNKNOWN
            elif provisional and may_wait:
                awaited.append((key, None))
            else:
                fields += own + shared + containers.get(port, b"")
            tallies.append(tally)
        if awaited:
            return self._after_wait(awaited, ends, frame)
        for tally in tallies:
            self._tallies[tally] += 1
        return frame(fields)

    async def _after_wait(
        self, awaited: list[tuple[str, None]], ends: Sequence[End], frame: Callable[[bytes], bytes]
    ) -> bytes:
        with suppress(NotReadyError):
            await self._waiters.settle(awaited, OWNER_WAIT, owners_only=True)
        return cast(bytes, self.describe(ends, frame, may_wait=False))


def side_of(resolver: Resolver, encoder: Encoder) -> Memo[Peer]:
    return Memo(resolver, partial(_peer, encoder))


def _peer(encoder: Encoder, answer: Answer) -> Peer:
    store, entry, lineage = answer.store, answer.entry, answer.lineage
    if store is None or entry is None or lineage is None:
        return _PODLESS[answer.outcome]
    if answer.unsearched:
        return _PODLESS[Outcome.UNKNOWN]
    if (derived := lineage.derived.get(encoder)) is None:
        derived = lineage.derived[encoder] = _shared_pieces(encoder, store, lineage)
    shared, containers = derived
    own = encoder.pod(entry.pod)
    if answer.container:
        # Found by a host port, which may be another container's number inside the pod.
        own, containers = own + encoder.container(answer.container.name), {}
    return Peer(tally_of(answer), own, shared, containers, lineage.provisional, entry.ended)


def _shared_pieces(
    encoder: Encoder, store: Store, lineage: Lineage
) -> tuple[bytes, dict[int, bytes]]:
    template = lineage.template
    shared = encoder.siblings(store, lineage)
    if not lineage.provisional:
        shared += encoder.workload(store, lineage)
    ports = {port.number for container in template.containers for port in container.ports}
    return shared, {
        port: piece
        for port in ports
        if port
        and (container := template.container_at(port))
        and (piece := encoder.container(container.name))
    }
