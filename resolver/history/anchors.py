"""Recognises a cluster by its objects. UIDs are never used twice, and reading them needs no right
that we lack, as a cluster-wide identity would.
"""

import heapq
from typing import NamedTuple

from resolver.core.records import NODE, SERVICE
from resolver.core.store.reader import Store

_PER_KIND = 8


class Anchors(NamedTuple):
    """The UIDs of a cluster's oldest objects, which are the likeliest to outlive a restart."""

    uids: frozenset[str]
    essential: bool
    """A cluster cannot lose all of them and go on, as it can all objects of a namespace."""

    def are_gone_from(self, store: Store) -> bool:
        return not any(map(store.exists, self.uids))


def anchors_of(store: Store) -> Anchors:
    resources = store.owners.existing()
    services, nodes = ([e for e in resources if e.kind == kind] for kind in (SERVICE, NODE))
    owners = [each for each in resources if each.kind not in (SERVICE, NODE)]
    oldest = [
        uid
        for objects in (services, nodes, owners, store.pods(deleted=False))
        for _, uid in heapq.nsmallest(_PER_KIND, [(each.created, each.uid) for each in objects])
    ]
    # Every cluster has the Service of its API server.
    has_api_service = any((e.namespace, e.name) == ("default", "kubernetes") for e in services)
    return Anchors(frozenset(oldest), has_api_service or len(nodes) > 1)
