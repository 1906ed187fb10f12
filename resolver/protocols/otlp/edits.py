"""Works out each resource's edit once: a sender repeats its resource, byte for byte, for life."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Any

from cachetools import RRCache

from resolver.core.records import NAMESPACE, NODE, Container
from resolver.core.resolver import Resolver
from resolver.core.store import Store
from resolver.core.walk import Lineage
from resolver.protocols.otlp.attributes import (
    Attributes,
    listed_attributes,
    own_attributes,
    shared_attributes,
    withheld,
)
from resolver.protocols.otlp.matching import Match, Search, Sent
from resolver.protocols.otlp.requests import MAX_RESOURCE_BYTES, UNREAD, Plan, Request
from resolver.protocols.stats import tally_of
from resolver.runtime.key_cache import Memo

MAX_KEPT_BYTES = 48 * 1024 * 1024
_MAX_PLAN_BYTES = MAX_KEPT_BYTES // 64
_PLAN_OVERHEAD = 700

Conditions = list[tuple[dict[Any, Any], object, object]]


class Planner:
    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self._versions = Memo(resolver, lambda _: object())
        """A new object for a key whenever its answer may have changed."""
        # Senders take turns, so with too many of them the least recently used would be the next.
        self._kept: RRCache[object, Plan] = RRCache(MAX_KEPT_BYTES, getsizeof=attrgetter("weight"))

    def plans(self, request: Request, peer: str) -> Iterable[Plan]:
        kept, encoding = self._kept, type(request)
        for resource in request.resources:
            try:
                plan = kept[encoding, peer, resource]
            except KeyError:
                pass
            else:
                for mapping, key, value in plan.conditions:
                    if mapping.get(key) is not value:
                        break
                else:
                    yield plan
                    continue
            plan = self._plan(encoding, resource, peer)
            if plan.weight <= _MAX_PLAN_BYTES:
                kept[encoding, peer, resource] = plan
            yield plan

    def _plan(self, encoding: type[Request], resource: bytes, peer: str) -> Plan:
        sent = encoding.read(resource) if len(resource) <= MAX_RESOURCE_BYTES else UNREAD
        search = Search(self._resolver, sent)
        match = search.match(peer)
        versions = self._versions
        conditions: Conditions = [(versions, key, versions[key]) for key in search.keys]
        kept, own, shared, weight = None, b"", b"", _PLAN_OVERHEAD + len(resource)
        if match.found:
            own, shared, fresh, replaced = _additions(encoding, match, sent, conditions)
            kept = encoding.without(resource, replaced) if replaced else None
            weight += len(kept or b"") + len(own) + len(shared) * fresh
        return Plan(
            kept,
            own,
            shared,
            tuple(conditions),
            tuple([(search.cluster, key) for key in search.awaited]),
            match.result,
            tally_of(match.answer) if match.answer else 0,
            weight,
        )


def _additions(
    encoding: type[Request], match: Match, sent: Sent, conditions: Conditions
) -> tuple[bytes, bytes, bool, set[str]]:
    """The pod's own piece, its siblings' piece, whether that is new, and the keys to replace."""
    assert match.answer
    _, store, entry, lineage = match.answer[:4]
    assert store and entry and lineage
    own = own_attributes(store.rules, entry.pod)
    own |= _surroundings(store, lineage.template.namespace, entry.pod.placement.node, conditions)
    for key in withheld(own, sent):
        del own[key]
    shared = shared_attributes(store.rules, lineage, match.container)
    left_out = shared.keys() & (withheld(shared, sent) | own.keys())
    for key in left_out:
        del shared[key]
    piece, fresh = _shared_piece(encoding, lineage, match.container, shared, left_out)
    replaced = (own.keys() & sent.keys()) | (shared.keys() & sent.keys())
    return encoding.encode(own), piece, fresh, replaced


def _surroundings(store: Store, namespace: str, node: str, conditions: Conditions) -> Attributes:
    attributes: Attributes = {}
    for key in ((NAMESPACE, namespace), (NODE, node)):
        if store.rules.telemetry[key[0][1].lower()]:
            # A change to one of these is announced to no one.
            holder = store.named_resources.get(key)
            conditions.append((store.named_resources, key, holder))
            if holder:
                attributes |= listed_attributes(holder)
    return attributes


def _shared_piece(
    encoding: type[Request],
    lineage: Lineage,
    container: Container | None,
    attributes: Attributes,
    left_out: set[str],
) -> tuple[bytes, bool]:
    """Keeps the latest variant only: siblings send alike, but a sender could invent thousands."""
    slot, variant = (encoding, container), sorted(left_out)
    latest = lineage.derived.get(slot)
    fresh = latest is None or latest[0] != variant
    if fresh:
        lineage.derived[slot] = variant, encoding.encode(attributes)
    return lineage.derived[slot][1], fresh
