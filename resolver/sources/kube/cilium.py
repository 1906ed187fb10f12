"""Follows CiliumNodes where Cilium is installed, as only they have a node's router address."""

import asyncio
import contextlib

from resolver.core.events import Event, NodeChanged
from resolver.core.records import CILIUM_NODE
from resolver.sources.kube.api import ApiError, Endpoint, group_path
from resolver.sources.kube.feeds import Feeds

_ENDPOINT = Endpoint(CILIUM_NODE, "v2", "ciliumnodes", False)
_TIMEOUT = 5.0
_LONGEST_PAUSE = 60.0


class CiliumNodes:
    """Asks whether the kind is served before it lists it, or RBAC would refuse it everywhere."""

    def __init__(self, feeds: Feeds) -> None:
        self.looked = False
        """Whether the first look has been made."""
        self._feeds = feeds
        self._nodes_changed = asyncio.Event()
        feeds.writer.store.subscribe(self._note)

    async def run(self) -> None:
        feeds = self._feeds
        while True:
            self._nodes_changed.clear()
            if CILIUM_NODE not in feeds.by_kind:
                if await self._is_served() and CILIUM_NODE not in feeds.by_kind:
                    feeds.start(_ENDPOINT)
            elif feeds.is_missing(CILIUM_NODE):
                feeds.stop(CILIUM_NODE, drop_objects=True)
            self.looked = True
            feeds.on_change()
            await asyncio.sleep(feeds.timing.recheck)
            # A cluster that gets a new CNI as a rule gets new Nodes too.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._nodes_changed.wait(), _LONGEST_PAUSE)

    async def _is_served(self) -> bool:
        try:
            path = group_path(CILIUM_NODE[0], _ENDPOINT.version)
            document = await self._feeds.api.get_json(path, _TIMEOUT)
            return any(each["name"] == _ENDPOINT.plural for each in document["resources"])
        except (ApiError, KeyError, TypeError):
            return False

    def _note(self, event: Event) -> None:
        if isinstance(event, NodeChanged) and event.node and self._feeds.writer.store.status.ready:
            self._nodes_changed.set()
