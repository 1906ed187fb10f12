"""Keeps the garbage collector's pauses short, however many pods are stored."""

import asyncio
import gc

from resolver.core.resolver import Resolver

_WRITES_BETWEEN_FREEZES = 5000
_INTERVAL = 0.2


async def manage_gc(resolver: Resolver) -> None:
    """Records are freed by reference counting alone, so the collector need never visit them.

    Freezing exempts them from collections. It also exempts any call in flight at that instant,
    whose cycles then leak; that is a few objects for thousands of writes.
    """
    frozen_at = 0
    store_ids: set[int] = set()
    while True:
        await asyncio.sleep(_INTERVAL)
        earlier_ids = store_ids
        store_ids = {id(store) for store in resolver.stores.values()}
        if earlier_ids - store_ids:
            # A store was dropped, and it has cycles. Its tasks get a moment to end first.
            await asyncio.sleep(_INTERVAL)
            gc.unfreeze()
            gc.collect()
            gc.freeze()
        writes = sum(store.counts().writes for store in resolver.stores.values())
        if not gc.isenabled():
            # It is off for the first sync, which makes little but records.
            if resolver.ready or writes == frozen_at:
                gc.enable()
            gc.freeze()
            frozen_at = writes
        elif abs(writes - frozen_at) > _WRITES_BETWEEN_FREEZES:
            gc.collect()
            gc.freeze()
            frozen_at = writes
