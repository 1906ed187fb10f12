"""Keeps the store equal to one collection on the API server, through any failure."""

import asyncio
import contextlib
import random
from math import inf
from typing import NamedTuple, Protocol

from resolver.core.backoff import Backoff
from resolver.core.kinds import Access
from resolver.core.records import POD, Pod, Resource
from resolver.core.store.writer import Writer
from resolver.core.time.coverage import Collection
from resolver.core.time.window import Arrival, Window
from resolver.sources.decode import decoder_for, write_time
from resolver.sources.kube.api import (
    Api,
    ApiError,
    Endpoint,
    SilenceError,
    SlowLinkError,
    StreamCutError,
    accept_header,
)
from resolver.sources.kube.freshness import Freshness, is_older
from resolver.sources.kube.lister import Lister
from resolver.sources.kube.replies import watch_events
from resolver.sources.kube.timing import ADDRESS_KINDS, Timing
from resolver.sources.kube.versions import Versions

_MAX_RETRY_AFTER = 60.0
# An event that can never be read would cut every resumed watch, and only a list gets past it.
_CUTS_BEFORE_LISTING = 5
_MAX_DOUBLINGS = 10


class Health(NamedTuple):
    """All of a feed's state that answers depend on."""

    access: Access
    behind_since: float
    """The wall time after which events may be missing, or inf while the feed is current."""
    stale: bool


class Supervisor(Protocol):
    """What a feed needs of the feeds around it."""

    versions: Versions

    def changed(self, feed: "Feed") -> None:
        """The feed's health or error may have changed."""

    def interrupt(self, older_than: float, error: ApiError) -> None:
        """Fails every watch that was opened before that time, as one of them has just failed."""

    async def etcd_version(self, feed: "Feed", not_before: float) -> str:
        """etcd's version of the feed's kind, as read at that time or later, or "" on a failure."""


class Feed:
    """Lists one kind in one namespace, or in all, and then follows it with watches.

    The store never goes back in time unless etcd does, and a re-list takes effect all at once.
    """

    def __init__(
        self,
        api: Api,
        writer: Writer,
        endpoint: Endpoint,
        namespace: str,
        timing: Timing,
        supervisor: Supervisor,
        list_slots: asyncio.Semaphore,
    ) -> None:
        self.endpoint = endpoint
        self.collection = Collection(endpoint.kind, namespace)
        self.access = Access.PENDING
        self.error: ApiError | None = None
        """Set from a failure until a watch has worked again."""
        self.failures = 0
        """In a row."""
        self.errors = 0
        self.lists = 0
        self._api = api
        self._clock = api.clock
        self._writer = writer
        self._timing = timing
        self._supervisor = supervisor
        self._list_slots = list_slots
        self._decoder = decoder_for(writer.store.rules, endpoint.api_version, endpoint.kind)
        self.lister = Lister(api, endpoint, namespace, self._decoder.message_type)
        self._watch_seconds = timing.watch_for(endpoint.kind)
        self.freshness = Freshness(api.clock, self._watch_seconds[1], strict=endpoint.kind == POD)
        self._backoff = Backoff(timing.first_retry, timing.max_retry)
        self._version = ""
        self._must_list = True
        self._unproved_watches = 0
        self._forbidden_since = inf
        self._open_watch: tuple[float, asyncio.Timeout] | None = None
        self._interruption: ApiError | None = None

    @property
    def current(self) -> bool:
        return self.lists > 0 and self.error is None and not self.freshness.behind

    @property
    def health(self) -> Health:
        freshness = self.freshness
        if self.lists and not freshness.behind:
            return Health(self.access, inf, stale=False)
        stale = self.access is Access.LISTED and freshness.age > self._timing.stale_after
        return Health(self.access, freshness.complete_until, stale)

    def interrupt(self, older_than: float, error: ApiError) -> None:
        if error.status == 410:
            # A feed that is between two watches has lost its version too.
            self._must_list = self.lister.from_etcd = True
        if self._open_watch and self._open_watch[0] < older_than and not self._interruption:
            self._interruption = error
            self._open_watch[1].reschedule(0)

    async def run(self) -> None:
        while True:
            try:
                if self._must_list:
                    async with self._list_slots:
                        await self._list()
                await self._watch()
            except SlowLinkError:
                continue
            except ApiError as error:
                await asyncio.sleep(self._fail(error))

    async def _list(self) -> None:
        writer, decode, began = self._writer, self._decoder.decode, self._clock.monotonic()
        gone = writer.uids(self.collection)
        changed: list[Pod | Resource] = []
        async with contextlib.aclosing(self.lister.items(self._version)) as runs:
            async for run in runs:
                arrival = self.freshness.since_proof()
                for record in map(decode, run):
                    gone.discard(record.uid)
                    if not self.lists:
                        # There is no old state to keep whole, and the kinds that these objects
                        # name can be listed meanwhile.
                        writer.put(record, arrival)
                    elif not writer.holds(record):
                        changed.append(record)
        # Nothing is awaited from here on, so lookups see the old state or the new, never a mixture.
        arrival = self.freshness.since_proof()
        for uid in gone:
            writer.delete(uid, arrival)
        for record in changed:
            writer.put(record, arrival)
        self._add_gap(arrival.window)
        self._supervisor.versions.reset()
        self._version, self._must_list, self.access = self.lister.version, False, Access.LISTED
        if not self.lists:
            self._recover()
        self.lists += 1
        self.freshness.prove(began)
        self._supervisor.changed(self)

    async def _watch(self) -> None:
        """Follows one watch to its end, and then makes sure that we are still current."""
        if self.error and self.freshness.behind and self.error.status != 403:
            await self._probe()
        seconds, began = self._next_watch_seconds(), self._clock.monotonic()
        try:
            async with asyncio.timeout(None) as interruption:
                self._open_watch = began, interruption
                events = await self._follow(began, seconds)
        except TimeoutError:
            assert self._interruption
            raise self._interruption from None
        except SilenceError:
            if self.endpoint.kind == POD:
                # The longer watches of other kinds went the same way, and would not notice yet.
                cut = StreamCutError(0, "a connection to the API server went silent")
                self._open_watch = None
                self._supervisor.interrupt(began + seconds, cut)
            raise
        except ApiError as error:
            if self.failures:
                self.lister.try_other_form_after(error)
            raise
        finally:
            self._open_watch = self._interruption = None
        if not self._must_list:
            await self._conclude(began, seconds, events)

    def _next_watch_seconds(self) -> int:
        seconds = random.randint(*self._watch_seconds)
        if self.error or self._unproved_watches:
            # Each watch that proves nothing doubles the next, so that requests stay few.
            doublings = min(max(self._unproved_watches - 1, 0), _MAX_DOUBLINGS)
            return min(seconds, self._timing.catch_up * (1 << doublings))
        # A long list has used up some of the time for which its proof is good.
        return min(seconds, max(self.freshness.longest_watch, self._timing.catch_up))

    async def _follow(self, began: float, seconds: int) -> int:
        """Returns the number of events, bookmarks included."""
        writer, decoder, freshness = self._writer, self._decoder, self.freshness
        query = {
            "watch": "true",
            "resourceVersion": self._version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
        }
        path = self.endpoint.path(self.collection.namespace)
        accept = accept_header("PartialObjectMetadata" if self.lister.metadata_only else "")
        silence, events, bookmarks = seconds + self._timing.watch_overrun, 0, 0
        async with self._api.get(path, query, accept, silence) as response:
            if self.access is Access.FORBIDDEN:
                # Watching is allowed again, and what we had listed may have been dropped.
                self._must_list = True
                return 0
            async for change, raw, idle in watch_events(self._api, response, decoder.message_type):
                record, events = decoder.decode(raw), events + 1
                if is_older(decoder.version, self._version):
                    continue
                if change == "DELETED":
                    writer.delete(record.uid, self._date(change, raw, idle))
                elif change in ("ADDED", "MODIFIED") and not writer.holds(record):
                    writer.put(record, self._date(change, raw, idle))
                elif change == "BOOKMARK":
                    bookmarks += 1
                    freshness.take_bookmark(bookmarks, began, seconds)
                    self._note_version(decoder.version)
                self._version = decoder.version or self._version
                if freshness.reach(self._version) or change == "BOOKMARK":
                    self._supervisor.changed(self)
        return events

    def _date(self, change: str, raw: bytes, idle_until: float) -> Arrival:
        written = write_time(raw, change)
        if not self._api.has_reached(written):
            # Whoever writes an object can put any time in its managedFields.
            written = 0
        arrival = self.freshness.date(change, written, idle_until)
        if window := self.freshness.misplaced_trust():
            self._add_gap(window)
        version = self._decoder.version
        if change == "DELETED" and not written and self.endpoint.kind in ADDRESS_KINDS:
            arrival = self._supervisor.versions.check_deletion(self.collection, version, arrival)
        self._note_version(version, arrival.window.by)
        return arrival

    def _note_version(self, version: str, existed_by: float = inf) -> None:
        # Other kinds may belong to an aggregated API, which has versions of its own.
        if self.endpoint.kind in ADDRESS_KINDS:
            now = self._clock.now()
            self._supervisor.versions.note(version, min(existed_by, now), now)

    def _add_gap(self, window: Window) -> None:
        # Owners hold no keys, so their gaps leave coverage whole.
        if self.endpoint.kind in ADDRESS_KINDS:
            self._writer.add_gap(self.collection, window.after, window.by)

    async def _conclude(self, began: float, seconds: int, events: int) -> None:
        lasted = self._clock.monotonic() - began
        if not events and lasted < self._timing.catch_up / 2:
            raise StreamCutError(0, "the API server ends each watch at once")
        ran_its_time = lasted >= seconds
        if ran_its_time and not events:
            # The server had nothing newer than our version for as long as the watch ran.
            if self.endpoint.kind == POD:
                await self._require_version_exists(began)
            self.freshness.prove(began + seconds)
        if not self.freshness.just_proved:
            await self._probe()
        if self.freshness.just_proved:
            self._unproved_watches = 0
            self._recover()
        else:
            self._unproved_watches += 1
        self._supervisor.changed(self)

    async def _probe(self) -> None:
        """Asks which version we must reach to be current. A failure costs only that proof."""
        asked = self._clock.monotonic()
        try:
            version = await self.lister.probe(from_etcd=False)
        except ApiError:
            self.errors += 1
        else:
            self.freshness.aim_for(version, asked)
            self._note_version(version)
        if self.freshness.reach(self._version):
            self._supervisor.changed(self)

    async def _require_version_exists(self, began: float) -> None:
        """A watch from a version that etcd has lost gives no error, only silence."""
        version = await self._supervisor.etcd_version(self, began)
        self._note_version(version)
        if is_older(version, self._version):
            restored = ApiError(410, "etcd is behind what we have, so it must have been restored")
            self._supervisor.interrupt(inf, restored)
            raise restored

    def _recover(self) -> None:
        self.error, self.failures, self._forbidden_since = None, 0, inf
        self._backoff.reset()

    def _fail(self, error: ApiError) -> float:
        """Notes a failure, and returns how long to wait."""
        timing, now = self._timing, self._clock.monotonic()
        self.error = error
        self.errors += 1
        self.failures += 1
        self.freshness.fail()
        if isinstance(error, StreamCutError):
            self._must_list |= self.failures % _CUTS_BEFORE_LISTING == 0
        elif error.status not in (401, 403, 429):
            # After an outage etcd may have been restored, and our version may mean something else.
            self._must_list = True
        if error.status == 403:
            self._forbidden_since = min(self._forbidden_since, now)
            lasting = now - self._forbidden_since >= timing.give_up_after
            if lasting or self.access is not Access.LISTED:
                self.access = Access.FORBIDDEN
        elif self.access is Access.PENDING and now - self.freshness.proved > timing.give_up_after:
            self.access = Access.UNREADABLE
        self._supervisor.changed(self)
        delay = self._backoff.next_delay()
        if self.access is Access.FORBIDDEN:
            delay = timing.recheck * random.uniform(0.5, 1.5)
        return min(error.retry_after, _MAX_RETRY_AFTER) + delay
