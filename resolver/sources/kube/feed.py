"""Keeps the store equal to one collection on the API server, through any failure."""

import asyncio
import random
import time
from collections.abc import Callable
from dataclasses import dataclass

from resolver.core.owners import Access
from resolver.core.records import Pod, Resource
from resolver.core.store import Store
from resolver.sources.decode import decoder_for
from resolver.sources.kube.api import JSON, PROTOBUF, Api, ApiError, Endpoint, StreamCutError
from resolver.sources.kube.api import accept_metadata as metadata_only
from resolver.sources.kube.replies import list_items, watch_events
from resolver.wire import kubernetes_pb2 as wire

_PAGE = "500"
# The server aborts any request but a watch after 60 s.
_LIST_SILENCE = 65.0
_MAX_RETRY_AFTER = 60.0


@dataclass(frozen=True)
class Timing:
    """In seconds."""

    watch: int = 15
    """Silence is normal on a watch, so only its failure to end on time shows a dead connection."""
    watch_overrun: float = 5.0
    catch_up: int = 1
    """The first watch after a failure is this short: its end proves that we have what we missed."""
    first_retry: float = 0.2
    max_retry: float = 8.0
    recheck: float = 8.0
    """Between attempts at what was forbidden or not served."""
    give_up_after: float = 10.0
    """How long a kind must fail before we do without it. A starting API server, for one, refuses
    everything until it has read its RBAC rules."""
    stale_after: float = 30.0


def _is_older(version: str, than: str) -> bool:
    """Only decimal versions have an order; aggregated APIs may use others."""
    return (len(version), version) < (len(than), than) and version.isdigit() and than.isdigit()


class Feed:
    def __init__(
        self,
        api: Api,
        store: Store,
        endpoint: Endpoint,
        namespace: str,
        timing: Timing,
        on_state: Callable[["Feed"], None],
    ) -> None:
        self.endpoint = endpoint
        self.namespace = namespace
        self.access = Access.PENDING
        self.error: ApiError | None = None
        """Set from a failure until we have caught up."""
        self.last_heard = store.clock()
        """When the store was last known to be current."""
        self.failures = 0
        """In a row."""
        self.errors = 0
        self.lists = 0
        self._api = api
        self._store = store
        self._timing = timing
        self._on_state = on_state
        self._decoder = decoder_for(store.rules, endpoint.api_version, endpoint.kind)
        whole, both = self._decoder.message_type is not wire.Object, f"{PROTOBUF},{JSON}"
        self._list_accept = both if whole else metadata_only("PartialObjectMetadataList")
        self._watch_accept = both if whole else metadata_only("PartialObjectMetadata")
        self._version = ""
        self._must_list = True
        self._from_etcd = False
        self._forbidden_since: float | None = None

    @property
    def current(self) -> bool:
        return self.lists > 0 and self.error is None

    @property
    def stale(self) -> bool:
        broken = self.error is not None and self.access is Access.LISTED
        return broken and self._unheard > self._timing.stale_after

    @property
    def _unheard(self) -> float:
        return self._store.clock() - self.last_heard

    async def run(self) -> None:
        while True:
            try:
                if self._must_list:
                    await self._list()
                await self._watch()
            except ApiError as error:
                await asyncio.sleep(self._fail(error))

    async def _list(self) -> None:
        """Lists from the server's cache, at our version or later. Else from etcd, in pages."""
        if self._from_etcd:
            query = {"limit": _PAGE}
        elif self._version:
            query = {"resourceVersion": self._version, "resourceVersionMatch": "NotOlderThan"}
        else:
            query = {"resourceVersion": "0", "limit": _PAGE}
        store, began = self._store, self._store.clock()
        gone = store.uids(self.endpoint.kind, self.namespace)
        try:
            changed, version = await self._read_pages(query, gone)
            if not self._from_etcd and _is_older(version, self._version):
                raise ApiError(504, "its list is older than what we have")
        except ApiError as error:
            # 504: it is behind us. 410: a page token expired. A cut: too much for one reply.
            if error.status in (410, 504) or isinstance(error, StreamCutError):
                self._from_etcd = True
            raise
        # No await from here on: lookups see the old state or the new, never a mixture.
        for uid in gone:
            store.delete(uid)
        for record in changed:
            store.put(record)
        self._version, self._must_list, self._from_etcd = version, False, False
        self.access = Access.LISTED
        self.lists += 1
        self._caught_up(began)

    async def _read_pages(
        self, query: dict[str, str], unseen: set[str]
    ) -> tuple[list[Pod | Resource], str]:
        store, decode = self._store, self._decoder.decode
        changed: list[Pod | Resource] = []
        path = self.endpoint.path(self.namespace)
        while True:
            page = wire.ListMeta()
            async with self._api.get(path, query, self._list_accept, _LIST_SILENCE) as response:
                async for items in list_items(
                    response, self._decoder.message_type, page, self._api.pacer
                ):
                    for record in map(decode, items):
                        unseen.discard(record.uid)
                        if not self._version:
                            # There is no old state to keep whole, and the kinds that these
                            # objects name can be listed meanwhile.
                            store.put(record)
                        elif not store.holds(record):
                            changed.append(record)
            if not page.continue_token:
                return changed, page.resource_version
            query = {"limit": _PAGE, "continue": page.continue_token}

    async def _watch(self) -> None:
        """Follows one watch to its end."""
        timing, store, decoder = self._timing, self._store, self._decoder
        resuming = self.error is not None
        seconds = (
            timing.catch_up if resuming else timing.watch + random.randint(0, timing.watch // 3)
        )
        query = {
            "watch": "true",
            "resourceVersion": self._version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
        }
        path, silence = self.endpoint.path(self.namespace), seconds + timing.watch_overrun
        began, heard = time.monotonic(), False
        async with self._api.get(path, query, self._watch_accept, silence) as response:
            async for change, raw in watch_events(response, decoder.message_type, self._api.pacer):
                record, heard = decoder.decode(raw), True
                if _is_older(decoder.version, self._version):
                    continue
                if change == "DELETED":
                    store.delete(record.uid)
                elif change in ("ADDED", "MODIFIED"):
                    store.put(record)
                self._version = decoder.version or self._version
                if not resuming:
                    self.last_heard = store.clock()
        lasted = time.monotonic() - began
        if lasted < timing.catch_up / 2 and not heard:
            raise StreamCutError(0, "the API server ends each watch at once")
        if not heard:
            await self._check_version()
        if lasted > seconds * 0.9:
            self.failures = 0
            self._caught_up(store.clock())

    async def _check_version(self) -> None:
        """A watch from a version that etcd has lost gives no error, only silence."""
        path, page = self.endpoint.path(self.namespace), wire.ListMeta()
        accept, silence = metadata_only("PartialObjectMetadataList"), self._timing.watch
        async with self._api.get(path, {"limit": "1"}, accept, silence) as response:
            async for _ in list_items(response, wire.Object, page, self._api.pacer):
                pass
        if _is_older(page.resource_version, self._version):
            self._from_etcd = True
            raise ApiError(410, "etcd is behind what we have, so it must have been restored")

    def _caught_up(self, as_of: float) -> None:
        self.error, self.last_heard, self._forbidden_since = None, as_of, None
        self._on_state(self)

    def _fail(self, error: ApiError) -> float:
        """Notes a failure, and returns how long to wait."""
        timing = self._timing
        self.error = error
        self.errors += 1
        self.failures += 1
        # After an outage etcd may have been restored, and our version may mean something else.
        if not isinstance(error, StreamCutError) and error.status not in (401, 429):
            self._must_list = True
        if error.status == 403:
            self._forbid()
        elif self.access is Access.PENDING and self._unheard > timing.give_up_after:
            self.access = Access.UNREADABLE
        self._on_state(self)
        backoff = min(timing.max_retry, timing.first_retry * 2 ** min(self.failures - 1, 16))
        if self.access is Access.FORBIDDEN:
            backoff = timing.recheck
        return min(error.retry_after, _MAX_RETRY_AFTER) + backoff * random.uniform(0.5, 1.5)

    def _forbid(self) -> None:
        now = time.monotonic()
        self._forbidden_since = self._forbidden_since or now
        if (
            self.access is not Access.LISTED
            or now - self._forbidden_since >= self._timing.give_up_after
        ):
            self.access = Access.FORBIDDEN
