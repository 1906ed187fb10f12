"""Works out each resource's edit once: a sender repeats its resource, byte for byte, for life."""

from functools import partial
from typing import TYPE_CHECKING

from resolver.core.events import CoverageChanged, Event, NamespaceChanged, NodeChanged, Reset
from resolver.core.key_cache import KeyCache
from resolver.core.records import NAMESPACE, NODE, Container
from resolver.core.time.window import MAX_CLOCK_SKEW
from resolver.core.walk import Lineage
from resolver.protocols.backend import Backend
from resolver.protocols.otlp.attributes import (
    Attributes,
    known,
    own_attributes,
    shared_attributes,
    withheld,
)
from resolver.protocols.otlp.copied import Draft
from resolver.protocols.otlp.forwarders import Forwarders
from resolver.protocols.otlp.holders import SENDER_SKEW
from resolver.protocols.otlp.late import LATE_AFTER, LateData, is_current
from resolver.protocols.otlp.matching import Search
from resolver.protocols.otlp.pacing import ExportPacer
from resolver.protocols.otlp.peers.senders import origin_of
from resolver.protocols.otlp.places import Places, key_of
from resolver.protocols.otlp.requests import MAX_RESOURCE_BYTES, UNREAD, Edit, Request
from resolver.protocols.otlp.sent import Sent, SentKeys
from resolver.protocols.otlp.times import TimeRange
from resolver.protocols.stats import tally_of
from resolver.runtime.caches import SiblingCache

if TYPE_CHECKING:
    from resolver.history.recollection import Recollection

MAX_KEPT_BYTES = 48 * 1024 * 1024
MAX_EDITS_PER_KEY = 2000
"""A change to a pod drops all of its edits in one step, which must be short."""
_MAX_EDIT_BYTES = MAX_KEPT_BYTES // 64
_EDIT_OVERHEAD = 900
_BYTES_BETWEEN_PAUSES = 128 * 1024
_RESOURCES_PER_READ = 500

_Name = tuple[str, str, bytes]
"""The name of an encoding, a connection's address or "", and a resource in that encoding."""
_Variants = dict[tuple[type[Request], Container | None], tuple[list[str], bytes]]
"""By encoding and container: the attributes that were left out, and the encoding of the rest."""


class Editor:
    """Gives each resource the edit that a fresh search would, as a rule without searching.

    It reads the records' times only if some resource is matched by a reusable key, or
    is unknown to memory while there is a history.
    """

    def __init__(
        self, backend: Backend, pacer: ExportPacer, max_growth: int, *, name_peers: bool
    ) -> None:
        self._resolver = backend.resolver
        self._clock = backend.clock
        self._pacer = pacer
        self._max_growth = max_growth
        self._name_peers = name_peers
        self._kept: KeyCache[_Name, Edit] = KeyCache(MAX_KEPT_BYTES)
        self._forwarders = Forwarders(backend.resolver, self._kept.drop)
        self._siblings: SiblingCache[_Variants] = SiblingCache(lambda _: {})
        self.late = LateData(backend.history, backend.clock) if backend.history else None
        backend.resolver.subscribe(self._follow)

    async def edits(self, request: Request, peer: str, arrival: float) -> list[Edit] | None:
        """One edit for each resource, or None if together they would add too much."""
        kept, encoding, edits = self._kept, type(request), []
        encoding_name = encoding.__name__
        ranges: list[TimeRange] = []
        first = last = arrival
        times_read, growth, weight = False, 0, 0
        latest = arrival + MAX_CLOCK_SKEW
        for index, resource in enumerate(request.resources):
            name = (encoding_name, peer, resource)
            edit = kept.get(name) or self._search(encoding, name, (arrival, arrival))
            if edit.timed:
                if not times_read:
                    # Nearly always one holder has had its key for all of the request's records.
                    (first, last), times_read = await request.time_range(arrival), True
                if not (edit.since <= first and last < edit.until and last <= latest):
                    ranges = ranges or await request.time_ranges(arrival)
                    start, end = ranges[index]
                    if not (edit.since <= start and end < edit.until and end <= latest):
                        edit = self._search(encoding, name, ranges[index])
            if (growth := growth + len(edit.own) + len(edit.shared)) > self._max_growth:
                return None
            edits.append(edit)
            if (weight := weight + edit.weight) > _BYTES_BETWEEN_PAUSES:
                weight = 0
                await self._pacer.pause()
        if self.late and any(edit.has_unknown_key for edit in edits):
            if not times_read:
                first, _ = await request.time_range(arrival)
            if first < arrival - LATE_AFTER:
                ranges = ranges or await request.time_ranges(arrival)
                has_current = any(is_current(made, arrival) for made in ranges)
                work = partial(self._match_late, self.late, request, edits, ranges, arrival)
                await self.late.attempt(work, has_current=has_current)
                if sum(len(edit.own) + len(edit.shared) for edit in edits) > self._max_growth:
                    return None
        return edits

    async def _match_late(
        self,
        late: LateData,
        request: Request,
        edits: list[Edit],
        ranges: list[TimeRange],
        arrival: float,
    ) -> None:
        """Gives each resource that has an unknown key the edit that the history finds for it."""
        encoding, growth, telemetry = type(request), 0, self._resolver.rules.telemetry
        for start in range(0, len(edits), _RESOURCES_PER_READ):
            indexes, spans = [], []
            for index in range(start, min(start + _RESOURCES_PER_READ, len(edits))):
                if edits[index].has_unknown_key and late.needs_history(ranges[index], arrival):
                    first, last = ranges[index]
                    keys = SentKeys.of(_read(encoding, request.resources[index]), telemetry)
                    spans += [(key, first - SENDER_SKEW, last + SENDER_SKEW) for key in keys if key]
                    if any(keys):
                        indexes.append(index)
                    await self._pacer.pause()
            if not indexes:
                continue
            past = await late.history.recall(spans)
            for index in indexes:
                name = (encoding.__name__, "", request.resources[index])
                edit = self._search(encoding, name, ranges[index], past)
                # Where the history does not know the container either, memory's match stands.
                if edit.result != "unknown" or edits[index].result == "unknown":
                    edits[index] = edit
                if (growth := growth + len(edit.own) + len(edit.shared)) > self._max_growth:
                    return
                await self._pacer.pause()

    def _search(
        self,
        encoding: type[Request],
        name: _Name,
        made: TimeRange,
        past: "Recollection | None" = None,
    ) -> Edit:
        """An edit from `past` is not kept, and awaits nothing."""
        _, peer, resource = name
        self._resolver.require_ready()
        sent = _read(encoding, resource)
        search = Search(self._resolver, sent, made, self._clock.now(), self._forwarders, past)
        match = search.match(peer)
        kept, own, shared, weight = None, b"", b"", _EDIT_OVERHEAD + len(resource)
        places, telemetry = Places(self._resolver, search.keys), self._resolver.rules.telemetry
        draft: Draft = {}
        shared_keys: set[str] = set()
        if match.found and (answer := match.answer) and answer.pod and answer.lineage:
            common = shared_attributes(telemetry, answer.lineage, match.container)
            of_places = places.of_pod(answer.pod, answer.cluster)
            draft = own_attributes(telemetry, answer.pod, common, of_places)
            left_out = common.attributes.keys() & (withheld(common.attributes, sent) | draft.keys())
            shared, is_new = self._shared_piece(
                encoding, answer.lineage, match.container, common.attributes, left_out
            )
            shared_keys = common.attributes.keys() - left_out
            weight += len(shared) if is_new else 0
        elif match.result == "unnamed":
            draft = places.without_pod(sent)
        if draft:
            own_part = known(draft)
            for key in withheld(own_part, sent):
                del own_part[key]
            replaced = (own_part.keys() | shared_keys) & sent.keys()
            kept = encoding.without(resource, replaced) if replaced else None
            own = encoding.encode(own_part) if own_part else b""
            weight += len(kept or b"") + len(own)
        tally = tally_of(match.answer) if match.answer else 0
        times = search.timed, search.since, search.until
        outcome = match.result, match.reason, match.result == "unknown" or search.container_missed
        origin = origin_of(self._resolver, sent, match, search.keys) if self._name_peers else None
        if past:
            return Edit(kept, own, shared, *times, (), *outcome, tally, weight, origin)
        awaited = tuple([(*each.lookup, *each.occasion) for each in search.awaited])
        edit = Edit(kept, own, shared, *times, awaited, *outcome, tally, weight, origin)
        is_crowded = search.keys and self._kept.count(search.keys[0]) >= MAX_EDITS_PER_KEY
        if weight <= _MAX_EDIT_BYTES and edit.since < edit.until and not is_crowded:
            self._kept.keep(name, edit, tuple(search.keys), weight)
        return edit

    def _shared_piece(
        self,
        encoding: type[Request],
        lineage: Lineage,
        container: Container | None,
        attributes: Attributes,
        left_out: set[str],
    ) -> tuple[bytes, bool]:
        """The encoded attributes, and whether no sibling had them yet.

        Siblings send alike, but a sender could invent thousands of variants, so one is kept.
        """
        variants, omitted = self._siblings[lineage], sorted(left_out)
        latest = variants.get((encoding, container))
        if latest is not None and latest[0] == omitted:
            return latest[1], False
        piece = encoding.encode({k: v for k, v in attributes.items() if k not in left_out})
        variants[encoding, container] = omitted, piece
        return piece, True

    def _follow(self, event: Event) -> None:
        self._kept.drop(event.keys)
        if isinstance(event, NodeChanged):
            self._kept.drop([key_of(NODE, event.name)])
        elif isinstance(event, NamespaceChanged):
            self._kept.drop([key_of(NAMESPACE, event.name)])
        elif isinstance(event, Reset | CoverageChanged):
            self._kept.clear()


def _read(encoding: type[Request], resource: bytes) -> Sent:
    return encoding.read(resource) if len(resource) <= MAX_RESOURCE_BYTES else UNREAD
