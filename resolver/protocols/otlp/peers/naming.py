"""Finds who was at each end of a record's connection, while the record was made."""

from collections.abc import Callable, Sequence
from functools import partial

from resolver.core.answer import Answer, Outcome
from resolver.core.time.window import MAX_CLOCK_SKEW
from resolver.protocols.backend import Backend
from resolver.protocols.otlp.byte_budget import Reservation
from resolver.protocols.otlp.late import LATE_AFTER, MIXED_TIMEOUT, LateData
from resolver.protocols.otlp.pacing import ExportPacer
from resolver.protocols.otlp.peers.addresses import meanings
from resolver.protocols.otlp.peers.ends import Role
from resolver.protocols.otlp.peers.peer import Encode, Peer
from resolver.protocols.otlp.peers.senders import Origin
from resolver.protocols.past_answers import PastAnswers
from resolver.runtime.caches import AnswerCache

Mention = tuple[int, Role, str, int, float, float]
"""A record's position, an end's role, address and port or 0, and the record's two times or 0."""
_LookUp = Callable[[str, float, float], Peer]
"""Takes a key, the time that is asked about, and the present."""

# A holder gives a few intervals, so a span that reaches into more has had several.
_MAX_INTERVALS = 12


class GrowthError(Exception):
    """The names would add too much to an export."""


class Peers:
    """Keeps who held each key and when, for all exports."""

    def __init__(self, backend: Backend, late: LateData | None) -> None:
        self.resolver, self.clock, self.late = backend.resolver, backend.clock, late
        self._derive = partial(Peer, backend.resolver.rules)
        self.unknown = self._derive(Answer(Outcome.UNKNOWN))
        self.past = PastAnswers(backend, late.history, self._derive) if late else None
        self._caches: dict[str, AnswerCache[Peer]] = {}

    def cache(self, cluster: str) -> AnswerCache[Peer]:
        if cluster not in self._caches:
            self._caches[cluster] = AnswerCache(self.resolver, self._derive, cluster)
        return self._caches[cluster]


class Naming:
    """Names the ends in one export, and counts what that adds against its limits."""

    def __init__(
        self,
        peers: Peers,
        encode: Encode,
        pacer: ExportPacer,
        memory: Reservation,
        *,
        arrival: float,
        room: int,
        has_current: bool,
    ) -> None:
        self.pacer = pacer
        self._peers, self._encode, self._memory = peers, encode, memory
        self._domains = tuple(peers.resolver.rules.cluster_domains)
        self._arrival, self._room, self._has_current = arrival, room, has_current
        self._history_time = 0.0

    async def additions(self, origin: Origin, mentions: Sequence[Mention]) -> dict[int, bytes]:
        """By position, the encoded attributes that records get.

        Raises `GrowthError`, `ExportError` if memory is short, or `NotReadyError`.
        """
        peers, (cluster, namespace) = self._peers, origin
        recalled = await self._from_history(origin, mentions) if peers.late else {}
        if cluster and not peers.resolver.synced(cluster):
            return {}
        look_up, has_key = peers.cache(cluster).at, peers.resolver.has_key
        now, added, growth = peers.clock.now(), dict[int, bytes](), 0
        for mention in mentions:
            piece = recalled.get(mention) if recalled else None
            if piece is None:
                piece = self._name(mention, namespace, look_up, has_key, now)
            if piece:
                position = mention[0]
                added[position] = added[position] + piece if position in added else piece
                growth += len(piece)
        self._room -= growth
        if self._room < 0:
            raise GrowthError
        self._memory.resize(self._memory.size + growth)
        return added

    def _name(
        self,
        mention: Mention,
        namespace: str,
        look_up: _LookUp,
        may_be_held: Callable[[str], bool],
        now: float,
    ) -> bytes:
        _, role, address, port, first, last = mention
        first = first or last or self._arrival
        if last > now + MAX_CLOCK_SKEW:
            return b""
        namespace = namespace if role.takes_short_names else ""
        keys, written_port = meanings(address, namespace, self._domains)
        for key in keys:
            # Outside addresses stop here, so they cost little and never enter the cache.
            if not may_be_held(key):
                continue
            peer = look_up(key, first, now)
            if peer.is_free:
                continue
            port = port or written_port
            if peer.needs_port and port and role.is_destination and not key.endswith(".svc"):
                key = f"[{key}]:{port}"
                peer = look_up(key, first, now)
            if not peer.holder or (
                last >= peer.until and _passed_on(peer, key, last, look_up, now)
            ):
                return b""
            piece = peer.encoded.get((self._encode, role, key))
            return peer.encode(self._encode, role, key) if piece is None else piece
        return b""

    async def _from_history(
        self, origin: Origin, mentions: Sequence[Mention]
    ) -> dict[Mention, bytes]:
        """The attributes of the mentions that need the history, as far as it could be read."""
        late, clock, arrival = self._peers.late, self._peers.clock, self._arrival
        assert late is not None
        needy = [
            each
            for each in mentions
            if (first := each[4] or each[5])
            and first < arrival - LATE_AFTER
            and late.needs_history((first, max(first, each[5])), arrival)
        ]
        named: dict[Mention, bytes] = {}
        if needy and not (self._has_current and self._history_time >= MIXED_TIMEOUT):
            began, work = clock.monotonic(), partial(self._recall, origin, needy, named)
            seconds = MIXED_TIMEOUT - self._history_time
            await late.attempt(work, has_current=self._has_current, seconds=seconds)
            self._history_time += clock.monotonic() - began
        return named

    async def _recall(
        self, origin: Origin, mentions: list[Mention], named: dict[Mention, bytes]
    ) -> None:
        """Tries each mention, reads all the answers that were missing, and tries those again."""
        peers, past, (cluster, namespace) = self._peers, self._peers.past, origin
        assert past is not None
        known: dict[tuple[str, float], Peer] = {}
        missing: list[tuple[str, float]] = []

        def look_up(key: str, at: float, now: float) -> Peer:
            peer = known.get((key, at)) or (None if cluster else past.get(key, at))
            if peer is None:
                missing.append((key, at))
            return peer or peers.unknown

        while mentions and peers.resolver.synced(cluster):
            now, unfinished = peers.clock.now(), []
            past.remembered(now)
            for mention in mentions:
                count = len(missing)
                piece = self._name(mention, namespace, look_up, bool, now)
                if len(missing) == count:
                    named[mention] = piece
                else:
                    unfinished.append(mention)
            values: list[Peer | None] = [None] * len(missing)
            keys, times = [key for key, _ in missing], [at for _, at in missing]
            await past.fill(values, keys, times, cluster, "")
            for (key, at), value in zip(missing, values, strict=True):
                known[key, at] = value or peers.cache(cluster).at(key, at, now)
            missing.clear()
            mentions = unfinished
            await self.pacer.pause()


def _passed_on(first: Peer, key: str, last: float, look_up: _LookUp, now: float) -> bool:
    """Whether the key may have had another holder by `last`. A call can outlast its callee."""
    peer = first
    for _ in range(_MAX_INTERVALS):
        peer = look_up(key, peer.until, now)
        if peer.holder != first.holder and not peer.is_free:
            return True
        if last < peer.until:
            return False
    return True
