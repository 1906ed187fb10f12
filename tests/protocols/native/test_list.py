import asyncio

import pytest

from resolver.protocols.native import listing
from resolver.protocols.native.lookups import Native
from resolver.runtime.listing import Listing
from resolver.sources.files.snapshot import DEMO, load_snapshot
from resolver.v1 import resolver_pb2 as pb
from testbed.clock import Clock
from testbed.objects import RULES, pod, uid_of
from testbed.stores import ScriptedStore, backend_of, resolver_over


def test_a_search_that_finds_nothing_for_a_while_sends_heartbeats(monkeypatch):
    may_go_on, real_pages = asyncio.Event(), Listing.pages

    async def slow_pages(self):
        await may_go_on.wait()
        async for page in real_pages(self):
            yield page

    monkeypatch.setattr(Listing, "pages", slow_pages)
    monkeypatch.setattr(listing, "_HEARTBEAT_AFTER", 0.01)
    (method,) = listing.methods(backend_of(resolver_over(load_snapshot(DEMO, RULES))))

    async def addresses():
        replies = method.handle(pb.ListRequest(workload="billing").SerializeToString())
        assert [await anext(replies) for _ in range(3)] == [b""] * 3
        may_go_on.set()
        whole = b"".join([reply async for reply in replies])
        return [row.address for row in pb.ListResponse.FromString(whole).rows]

    assert asyncio.run(addresses()) == ["10.8.0.21"]


@pytest.mark.parametrize("fraction", [0.1000003, 0.1000007, 0.9999993])
def test_a_row_ends_at_the_first_microsecond_that_a_lookup_does_not_name(fraction):
    clock, holder = Clock(), pod("a", ip="10.0.0.1")
    store = ScriptedStore([holder], clock=clock)
    clock.advance(5 + fraction)
    store.delete(uid_of(holder))
    clock.advance(5)
    backend = backend_of(resolver_over(store))
    (method,), lookups = listing.methods(backend), Native(backend)
    request = pb.ListRequest(key="10.0.0.1", since={"seconds": int(clock.now()) - 9})

    async def replies():
        return b"".join([reply async for reply in method.handle(request.SerializeToString())])

    (row,) = pb.ListResponse.FromString(asyncio.run(replies())).rows
    names = []
    for step in (-1, 0):
        lookup = pb.ResolveRequest(key=row.address)
        lookup.at.FromMicroseconds(row.until.ToMicroseconds() + step)
        reply = lookups.resolve(lookup.SerializeToString())
        names.append(pb.ResolveResponse.FromString(reply).answer.pod.name)
    assert names == ["a", ""]
