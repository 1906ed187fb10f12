"""Recognises a cluster by its objects. UIDs are never used twice, and reading them needs no right
that we lack, as a cluster-wide identity would.
"""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

from resolver.core.records import NODE, SERVICE, Pod, Resource
from resolver.core.store.reader import Store

_PER_KIND = 8


class Anchors(NamedTuple):
    """The UIDs of a cluster's oldest objects, which are the likeliest to outlive a restart."""

    uids: frozenset[str]
    essential: frozenset[str]
    """Its Services and Nodes, if a cluster cannot lose all of them and go on."""

    def are_gone_from(self, store: Store) -> bool:
        return not any(map(store.exists, self.uids))

    def may_renew(self, store: Store) -> bool:
        """Kinds are listed one by one, so a rebuilt cluster is mixed with the old for a while."""
        is_same = not self.essential or any(map(store.exists, self.essential))
        return is_same and not store.behind()


def anchors_of(store: Store) -> Anchors:
    resources = store.owners.existing()
    services, nodes = ([e for e in resources if e.kind == kind] for kind in (SERVICE, NODE))
    owners = [each for each in resources if each.kind not in (SERVICE, NODE)]
    lasting = _oldest(services) | _oldest(nodes)
    uids = lasting | _oldest(owners) | _oldest(store.pods(deleted=False))
    # Every cluster has the Service of its API server.
    has_api_service = any((e.namespace, e.name) == ("default", "kubernetes") for e in services)
    return Anchors(uids, lasting if has_api_service or len(nodes) > 1 else frozenset())


def _oldest(objects: Sequence[Pod | Resource]) -> frozenset[str]:
    oldest = heapq.nsmallest(_PER_KIND, [(each.created, each.uid) for each in objects])
    return frozenset([uid for _, uid in oldest])
