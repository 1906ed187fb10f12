import asyncio

from resolver.protocols.native import listing
from resolver.runtime.listing import Listing
from resolver.sources.files.snapshot import DEMO, load_snapshot
from resolver.v1 import resolver_pb2 as pb
from testbed.objects import RULES
from testbed.stores import backend_of, resolver_over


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
