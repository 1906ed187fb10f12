"""Records every cluster in the database, and deletes what is past the retention."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from resolver.core.backoff import Backoff
from resolver.core.events import Event, Reset
from resolver.core.resolver import Resolver
from resolver.core.store.reader import Store
from resolver.history.connection import HistoryError, UnusableError
from resolver.history.database import Database, RunLostError
from resolver.history.location import Location
from resolver.history.recorder import Recorder
from resolver.history.worker import Worker
from resolver.runtime.clock import Clock
from resolver.runtime.pacing import Pacer

T = TypeVar("T")

_INTERVAL = 0.5
_EXPIRY_INTERVAL = 2.0
_EXPIRY_TIME = 0.25
_LONGEST_RETRY = 5.0
_LAST_WRITE_TIME = 3.0
_SLOW_WRITE = 5.0
_SLOW_CHECK = 60.0
_PAUSE_PER_CHECK_TIME = 10

log = logging.getLogger(__name__)


class HistoryWriter:
    """Writes twice a second. No failure of the database stops the server or holds it up.

    `count_failure` is told of each failed "read" or "write", and each "restart" of a recording.
    """

    def __init__(
        self,
        location: Location,
        retention: float,
        resolver: Resolver,
        clock: Clock,
        pacer: Pacer,
        count_failure: Callable[[str], None],
    ) -> None:
        self._location = location
        self._retention = retention
        self._resolver, self._clock, self._pacer = resolver, clock, pacer
        self.count_failure = count_failure
        self._worker = Worker(Database(location, writable=True))
        self._recorders: dict[Store, Recorder] = {}
        self.refusal: UnusableError | None = None
        """Why the database is being left alone. It must not be read either."""
        self.suspect = False
        """A reader sets this on finding corruption, to have the whole file checked."""
        self.tried = asyncio.Event()
        """Is set once the tables exist, or the first try to make them has failed."""
        self._problem = ""
        self._written = clock.monotonic()
        self._announced = 0.0
        """Readers have been told that the time before this is no longer kept."""
        self._next_expiry = 0.0
        resolver.subscribe(self._follow)
        self._follow(Reset())

    def lag(self) -> float:
        """For how many seconds the database has not had all that we know."""
        return self._clock.monotonic() - self._written

    def run_of(self, store: Store) -> int | None:
        """The ID of the run that is recording this store."""
        return recorder.run_id if (recorder := self._recorders.get(store)) else None

    def queued(self) -> int:
        return sum(recorder.queued for recorder in self._recorders.values())

    async def run(self) -> None:
        """Runs until cancelled, and then tries to write what is left."""
        try:
            await self._keep_writing()
        except asyncio.CancelledError:
            with contextlib.suppress(HistoryError, TimeoutError):
                async with asyncio.timeout(_LAST_WRITE_TIME):
                    if self._recorders and not self.refusal:
                        await self.flush()
                    await self.close()
            raise

    async def close(self) -> None:
        await self._worker.close()

    async def flush(self) -> None:
        """Writes all that has changed so far. Raises `HistoryError`."""
        began = self._clock.monotonic()
        if self._problem or self.suspect or not self.tried.is_set():
            anew, self.suspect = self.suspect, False
            try:
                await self._run(partial(Database.check, anew=anew), _SLOW_CHECK)
            finally:
                self.tried.set()
        for store, recorder in list(self._recorders.items()):
            if recorder.is_of_another_cluster():
                log.warning("%s: recording anew, as it is now another cluster", store.name)
                recorder = self._begin_run(store)
            elif recorder.ended:
                log.warning("%s: recording anew, as %s", store.name, recorder.ended)
                self.count_failure("restart")
                recorder = self._begin_run(store)
            try:
                async for batch in recorder.batches():
                    await self._run(partial(Database.write, batch=batch))
            except RunLostError:
                recorder.stop("the database lost part of the recording")
                raise
            if self._resolver.stores.get(store.name) is not store:
                self._recorders.pop(store).stop("the cluster is no longer watched")
        self._written = began

    async def expire(self) -> None:
        """Deletes for a short while. Readers have a whole interval to learn of what will go."""
        deadline, now = self._clock.monotonic() + _EXPIRY_TIME, self._clock.now()
        while await self._run(partial(Database.expire, until=self._announced)):
            if self._clock.monotonic() > deadline:
                return
        self._next_expiry = self._clock.monotonic() + _EXPIRY_INTERVAL
        until = now - self._retention
        await self._run(partial(Database.announce_expiry, until=until, now=now))
        self._announced = until

    async def _keep_writing(self) -> None:
        backoff = Backoff(_INTERVAL, _LONGEST_RETRY)
        while True:
            began = self._clock.monotonic()
            try:
                await self._write_and_expire()
            except Exception as error:
                self._report(error)
                pause = backoff.next_delay()
                if isinstance(error, UnusableError):
                    self.refusal = error
                    # Each try reads the whole of a corrupt file.
                    pause = max(pause, _PAUSE_PER_CHECK_TIME * (self._clock.monotonic() - began))
                await asyncio.sleep(pause)
                continue
            if self._problem:
                log.info("the history in %s is being written again", self._location)
            self._problem = ""
            backoff.reset()
            await asyncio.sleep(began + _INTERVAL - self._clock.monotonic())

    async def _write_and_expire(self) -> None:
        # The check of a large file would take a core from the first sync.
        if not self._recorders:
            self._written = self._clock.monotonic()
            return
        if self.refusal:
            # Only expiry comes across a corrupt record, so it must pass before anything is added.
            await self._run(partial(Database.expire, until=self._announced), _SLOW_CHECK)
        await self.flush()
        self.refusal = None
        if self._clock.monotonic() > self._next_expiry:
            await self.expire()

    async def _run(self, job: Callable[[Database], T], slow_after: float = _SLOW_WRITE) -> T:
        """Reports a job that hangs, and waits on, as a thread cannot be interrupted."""
        slow = HistoryError(f"no reply within {slow_after:g} s")
        timer = asyncio.get_running_loop().call_later(slow_after, self._report, slow)
        try:
            return await self._worker.run(job)
        finally:
            timer.cancel()

    def _report(self, error: Exception) -> None:
        self.count_failure("write")
        if self._problem == str(error):
            return
        self._problem, where = str(error), self._location
        if isinstance(error, UnusableError):
            log.error("no history is recorded, and %s is left as it is: %s", where, error)
        elif isinstance(error, HistoryError):
            log.warning("cannot write the history in %s: %s", where, error)
        else:
            log.error("writing the history failed on an internal error", exc_info=error)

    def _follow(self, event: Event) -> None:
        if type(event) is Reset:
            for store in self._resolver.synced():
                if store not in self._recorders:
                    self._begin_run(store)

    def _begin_run(self, store: Store) -> Recorder:
        if old := self._recorders.get(store):
            old.stop("a new run has begun")
        recorder = Recorder(store, self._clock, self._pacer, old)
        self._recorders[store] = recorder
        return recorder
