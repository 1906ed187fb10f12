"""Keeps a database's work off the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from threading import Thread
from time import monotonic
from typing import Any, TypeVar

from resolver.history.database import Database

T = TypeVar("T")


class Worker:
    """Runs jobs on one database, one at a time, in a thread of its own.

    Unlike an executor's, the thread does not keep the process alive while a database hangs.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._jobs: SimpleQueue[tuple[Callable[[Database], Any], Future[Any]]] = SimpleQueue()
        self._turn = asyncio.Lock()
        self._busy_since: float | None = None
        self.waiting = 0
        """How many jobs wait for their turn."""
        Thread(target=self._work, name="history", daemon=True).start()

    async def run(self, job: Callable[[Database], T]) -> T:
        """A job that is cancelled before its turn leaves nothing behind."""
        self.waiting += 1
        try:
            await self._turn.acquire()
        finally:
            self.waiting -= 1
        self._busy_since = monotonic()
        result: Future[T] = Future()
        self._jobs.put((job, result))
        outcome = asyncio.wrap_future(result)
        outcome.add_done_callback(self._end_turn)
        return await asyncio.shield(outcome)

    def busy_for(self) -> float:
        """For how many seconds the current job has been running."""
        return 0 if self._busy_since is None else monotonic() - self._busy_since

    async def close(self) -> None:
        await self.run(Database.close)

    def _end_turn(self, outcome: asyncio.Future[Any]) -> None:
        # An error that nobody has read is logged, and the job's caller may have given up.
        outcome.exception()
        self._busy_since = None
        self._turn.release()

    def _work(self) -> None:
        job = None
        while job is not Database.close:
            job, result = self._jobs.get()
            try:
                result.set_result(job(self._database))
            except Exception as error:
                result.set_exception(error)
