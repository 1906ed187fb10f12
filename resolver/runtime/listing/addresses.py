"""Finds the addresses that anything has claimed, in memory or in the history database."""

from bisect import bisect_right
from collections.abc import AsyncIterator, Iterable

from resolver.core.store.reader import Store
from resolver.runtime.listing.history import History
from resolver.runtime.pacing import Pacer

_ADDRESSES_PER_READ = 100
_KEYS_PER_PAUSE = 10_000


async def claimed_addresses(
    stores: Iterable[Store], history: History | None, pacer: Pacer
) -> AsyncIterator[list[str]]:
    """Yields each once, a few at a time, in the order of their text.

    A few keys of other forms may be among them.
    """
    remembered, after = await _in_memory(stores, pacer), ""
    while True:
        start = bisect_right(remembered, after)
        page = remembered[start : start + _ADDRESSES_PER_READ]
        if history:
            page += await history.addresses(after, _ADDRESSES_PER_READ)
            page = sorted(set(page))[:_ADDRESSES_PER_READ]
        if not page:
            return
        after = page[-1]
        yield page


async def _in_memory(stores: Iterable[Store], pacer: Pacer) -> list[str]:
    # Addresses are handed out in runs. A dict keeps those, which makes the sort short.
    found: dict[str, None] = {}
    for store in stores:
        keys = store.keys()
        for start in range(0, len(keys), _KEYS_PER_PAUSE):
            part = keys[start : start + _KEYS_PER_PAUSE]
            likely = [key for key in part if ("." in key or ":" in key) and "/" not in key]
            found |= dict.fromkeys(likely)
            await pacer.pause()
    return sorted(found)
