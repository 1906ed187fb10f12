"""Learns which pods pass on the data of others, so that their address says little of its source."""

from collections.abc import Callable, Sequence

from cachetools import LRUCache

from resolver.core.answer import Answer
from resolver.core.keys import parse_address
from resolver.core.records import Pod
from resolver.core.resolver import Resolver

MAX_FORWARDERS = 10_000


class Forwarders:
    """The pods whose address has come with a resource that is certainly another pod's.

    `on_new` gets the addresses of each one that is added.
    """

    def __init__(self, resolver: Resolver, on_new: Callable[[Sequence[str]], object]) -> None:
        self._resolver = resolver
        self._on_new = on_new
        self._uids: LRUCache[str, bool] = LRUCache(MAX_FORWARDERS)

    def __contains__(self, pod: Pod) -> bool:
        return self._uids.get(pod.uid, False)

    def note(self, source: Answer, address: str) -> None:
        """A resource with this address was found to be from `source`, by a stronger key."""
        pod = source.pod
        # The address may be that pod's own, if it has yet to report one or has given it up.
        if not address or pod is None or not pod.ips or source.ended or address in pod.ips:
            return
        if (key := parse_address(address.strip())) is None or key in pod.own_addresses:
            return
        holder = self._resolver.resolve(key, None, source.cluster)
        if holder.pod and not holder.ended and holder.pod not in self:
            self._uids[holder.pod.uid] = True
            self._on_new(holder.pod.own_addresses)
