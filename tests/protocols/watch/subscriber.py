"""Subscribes to Watch without a transport, so that a test decides when each message is read."""

import asyncio

from resolver.client.table import Table
from resolver.protocols.handlers import RefusalError
from resolver.v1 import resolver_pb2 as pb

_QUIET_ROUNDS = 60


class Subscriber:
    """Reads as fast as it can, and starts again when it is told to."""

    def __init__(self, watch, **fields):
        self.request = pb.WatchRequest(**fields)
        self.messages = []
        self.refusals = []
        self.table = None
        self._task = asyncio.create_task(self._follow(watch))

    async def _follow(self, watch):
        while True:
            table = Table()
            try:
                async for raw in watch.subscribe(self.request.SerializeToString()):
                    self.messages.append(message := pb.WatchResponse.FromString(raw))
                    table.apply(message)
                    if message.synced:
                        self.table = table
            except RefusalError as error:
                self.refusals.append(error)
                await asyncio.sleep(0)

    async def close(self):
        self._task.cancel()
        await asyncio.wait([self._task])
        assert self._task.cancelled(), self._task.exception()


async def rounds(count):
    for _ in range(count):
        await asyncio.sleep(0)


async def settle(*subscribers):
    """Runs the event loop until no message has come for a while."""
    seen = None
    while seen != (seen := [len(each.messages) for each in subscribers]):
        await rounds(_QUIET_ROUNDS * (1 + len(subscribers)))
