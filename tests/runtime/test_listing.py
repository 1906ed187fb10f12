import asyncio
import random
from math import inf

import pytest

from resolver.core.errors import NotReadyError
from resolver.core.time.window import When
from resolver.runtime.listing import Filter, Listing
from resolver.runtime.pacing import Pacer
from testbed.clock import Clock
from testbed.history import Recording, just_listed
from testbed.objects import deployment, pod, record, service, uid_of
from testbed.stores import ScriptedStore, resolver_over

ADDRESSES = ["10.0.0.1", "10.0.0.2", "10.0.0.3"]


def rows_of(resolver, clock, **wanted):
    async def collect():
        listing = Listing(Filter(**wanted), resolver, clock, Pacer(), None)
        return [row async for page in listing.pages() for row in page]

    return asyncio.run(collect())


def holder(answer):
    found = answer.pod or answer.resource
    return found and (found.uid, answer.behind and answer.behind.name)


def start(store, name, **fields):
    now = store.clock.stamp()
    value = pod(name, started=now, creationTimestamp=now, **fields)
    store.put(record(value))
    return value


def churned(seed):
    """A cluster whose pods share three addresses, and are sometimes deleted only after a rival."""
    draw, store, running = random.Random(seed), ScriptedStore(clock=Clock()), []
    for number in range(14):
        store.clock.advance(draw.choice([0.25, 1, 7.5]))
        if running and draw.random() < 0.5:
            store.delete(uid_of(running.pop(draw.randrange(len(running)))))
        else:
            running.append(start(store, f"p{number}", ip=draw.choice(ADDRESSES)))
    if seed % 3 == 0:
        store.fall_behind()
        store.set_state(ready=True, stale=True)
    store.clock.advance(3)
    return store


@pytest.mark.parametrize("seed", range(25))
def test_rows_agree_with_lookups_at_every_time(seed):
    store, began = churned(seed), Clock().now() - 1
    resolver, now = resolver_over(store), store.clock.now()
    past = rows_of(resolver, store.clock, since=began)
    present = rows_of(resolver, store.clock)
    assert past
    for address in ADDRESSES:
        for step in range(int((now - began) * 4)):
            at = began + step / 4
            expected = holder(resolver.resolve(address, When(at, now)))
            in_past, in_present = (
                [holder(e.answer) for e in rows if e.address == address and e.since <= at < e.until]
                for rows in (past, present)
            )
            assert in_past == ([expected] if expected else [])
            if seed % 3:
                assert in_present in ([], [expected])


def test_the_present_row_of_a_service_begins_with_the_workload_behind_it():
    front = service("front", "10.96.0.1", spec={"selector": {"app": "a"}})
    blue = deployment("blue", ip="10.0.0.1", labels={"app": "a"})
    store = ScriptedStore([front, *blue], clock=Clock())
    store.clock.advance(10)
    store.delete(uid_of(blue[-1]))
    changed, now = store.clock.advance(10), store.clock.stamp()
    fields = {"labels": {"app": "a"}, "started": now, "creationTimestamp": now}
    for value in deployment("green", ip="10.0.0.2", **fields):
        store.put(record(value))
    store.clock.advance(10)
    (row,) = rows_of(resolver_over(store), store.clock, key="10.96.0.1")
    assert (row.answer.behind.name, row.since, row.until) == ("green", changed, inf)


@pytest.mark.parametrize("key", ["", "10.0.0.0/8"])
def test_a_container_id_with_a_dot_is_not_an_address(key):
    store = ScriptedStore([pod("a", ip="10.0.0.1", uid='=1.5,"', container_ids={"app": "a.b"})])
    rows = rows_of(resolver_over(store), store.clock, key=key)
    assert [row.address for row in rows if row.answer.pod] == ["10.0.0.1"]


def test_a_cluster_that_goes_away_fails_the_list():
    stores = [ScriptedStore([pod("a", ip="10.0.0.1")], name=name) for name in ("east", "west")]
    resolver = resolver_over(*stores)
    listing = Listing(Filter(), resolver, stores[0].clock, Pacer(), None)
    resolver.remove("west")
    with pytest.raises(NotReadyError, match="west went away"):
        asyncio.run(anext(listing.pages()))


def test_what_memory_forgets_during_a_list_comes_from_the_history(tmp_path):
    store = just_listed(ScriptedStore(clock=Clock(), retention=60))
    replica = Recording(tmp_path / "history.db", store)
    began = store.clock.advance(5)
    job = start(store, "job", ip="10.0.0.1")
    store.clock.advance(5)
    store.delete(uid_of(job))
    replica.flush()
    wanted, backend = Filter(since=began, key="10.0.0.1"), replica.backend
    listing = Listing(wanted, backend.resolver, store.clock, backend.pacer, replica.reader)
    store.clock.advance(600)
    store.expire()
    replica.flush()

    async def names():
        return [row.answer.pod.name async for page in listing.pages() for row in page]

    assert replica.run(names()) == ["job"]
    replica.close()
