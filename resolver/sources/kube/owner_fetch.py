"""Asks the API server for an owner that a waiting lookup needs before its watch has it."""

import asyncio

from cachetools import TTLCache

from resolver.core.owners import Access
from resolver.core.records import POD, Resource
from resolver.sources.decode import ResourceDecoder
from resolver.sources.kube.api import ApiError, Endpoint, accept_metadata
from resolver.sources.kube.feeds import Feeds
from resolver.sources.kube.replies import single_object

_MAX_IN_FLIGHT = 8
_MAX_REMEMBERED = 1000
_REMEMBER_SECONDS = 5.0
_TIMEOUT = 5.0


class OwnerFetcher:
    def __init__(self, feeds: Feeds, tasks: asyncio.TaskGroup) -> None:
        self._feeds = feeds
        self._tasks = tasks
        self._slots = asyncio.Semaphore(_MAX_IN_FLIGHT)
        self._asked: TTLCache[str, bool] = TTLCache(_MAX_REMEMBERED, _REMEMBER_SECONDS)

    def fetch(self, link: Resource) -> None:
        """All who wait for one owner share one request, and the rate of requests is bounded."""
        feeds = self._feeds.by_kind.get(link.kind)
        access = self._feeds.store.owners.status(link.kind).access_in(link.namespace)
        full = len(self._asked) >= _MAX_REMEMBERED
        if feeds and access is Access.LISTED and link.uid not in self._asked and not full:
            self._asked[link.uid] = True
            self._tasks.create_task(self._fetch(feeds[0].endpoint, link))

    async def _fetch(self, endpoint: Endpoint, link: Resource) -> None:
        store, accept = self._feeds.store, accept_metadata("PartialObjectMetadata")
        try:
            async with self._slots:
                if link.uid not in store.owners.awaited:
                    return
                path = endpoint.path(link.namespace, link.name or "/")
                async with self._feeds.api.get(path, {}, accept, _TIMEOUT) as response:
                    decoder = ResourceDecoder(store.rules, endpoint.api_version, link.kind)
                    owner = decoder.decode(await single_object(response))
        except ApiError as error:
            if error.status == 404:
                store.owners.give_up(link.uid)
            return
        if owner.uid != link.uid:
            store.owners.give_up(link.uid)
        elif link.kind != POD:
            # A pod that owns pods comes, whole, on the pods' own watch.
            store.borrow(owner)
