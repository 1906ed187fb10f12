"""Asks the API server for an owner that a waiting lookup needs before its watch has it."""

import asyncio

from cachetools import TTLCache

from resolver.core.kinds import Access
from resolver.core.records import POD, Resource
from resolver.sources.decode import ResourceDecoder
from resolver.sources.kube.api import ApiError, accept_header
from resolver.sources.kube.feed import Feed
from resolver.sources.kube.feeds import Feeds
from resolver.sources.kube.replies import single_object

_MAX_IN_FLIGHT = 8
_MAX_REMEMBERED = 1000
_REMEMBER_SECONDS = 5.0
_TIMEOUT = 5.0


class OwnerFetcher:
    """Fetches single owners, with one request however many lookups wait for each."""

    def __init__(self, feeds: Feeds, tasks: asyncio.TaskGroup) -> None:
        self._feeds = feeds
        self._tasks = tasks
        self._slots = asyncio.Semaphore(_MAX_IN_FLIGHT)
        self._asked: TTLCache[str, bool] = TTLCache(_MAX_REMEMBERED, _REMEMBER_SECONDS)

    def fetch(self, link: Resource) -> None:
        """Starts the request, unless it was made lately or too many have been."""
        feeds = self._feeds.by_kind.get(link.kind)
        access = self._feeds.writer.store.owners.status(link.kind).access_in(link.namespace)
        full = len(self._asked) >= _MAX_REMEMBERED
        if feeds and access is Access.LISTED and link.uid not in self._asked and not full:
            self._asked[link.uid] = True
            self._tasks.create_task(self._fetch(feeds[0], link))

    async def _fetch(self, feed: Feed, link: Resource) -> None:
        writer, store, endpoint = self._feeds.writer, self._feeds.writer.store, feed.endpoint
        accept = accept_header("PartialObjectMetadata" if feed.lister.metadata_only else "")
        try:
            async with self._slots:
                if not store.owners.is_expected(link.uid):
                    return
                path = endpoint.path(link.namespace, link.name or "/")
                async with self._feeds.api.get(path, {}, accept, _TIMEOUT) as response:
                    decoder = ResourceDecoder(store.rules, endpoint.api_version, link.kind)
                    owner = decoder.decode(await single_object(response))
        except ApiError as error:
            if error.status == 404:
                writer.give_up_on_owner(link.uid)
            return
        if owner.uid != link.uid:
            writer.give_up_on_owner(link.uid)
        elif isinstance(owner, Resource) and link.kind != POD:
            # A pod that owns pods comes, whole, on the pods' own watch.
            writer.put_fetched_owner(owner, feed.freshness.since_proof())
