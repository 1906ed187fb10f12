import copy

from hypothesis import given, settings
from hypothesis import strategies as st

from resolver.core.resolver import Resolver
from resolver.core.walk import MAX_DEPTH, WalkEnd
from resolver.protocols.native.answers import as_message
from resolver.runtime.key_cache import Memo
from testbed.clock import Clock
from testbed.objects import obj, pod, record, resolver_of, store_of, uid_of
from tests.core.strategies import KEYS, UIDS, clusters, events


def comparable(answer):
    """Without what depends on when we learned of things."""
    message = as_message(answer, owner_kind="Job")
    message.pod.ClearField("end_time")
    return message


def answers(store):
    resolver = Resolver([store])
    return {key: comparable(resolver.resolve(key)) for key in KEYS}


def apply(store, event):
    if isinstance(event, str):
        store.delete(event)
    else:
        store.put(record(event))


def contents(store):
    owners, hosts = store.owners, store.hosts
    return {
        "pods": {uid: entry.pod for uid, entry in store.pods.items()},
        "families": {key: len(family.members) for key, family in store.families.items()},
        "index": {key: len(store.index.get(key)) for key in store.index.slots},
        "resources": owners.resources,
        "dependents": {uid: len(each) for uid, each in owners.dependents.items()},
        "named": owners.named,
        "departed": owners.departed,
        "awaited": owners.awaited,
        "hosts": (hosts.pod_counts, hosts.addresses, set(hosts.port_holders)),
        "by name": store.named_resources,
        "history": len(store.history),
    }


@given(clusters)
@settings(max_examples=200)
def test_no_owner_graph_raises_or_repeats_a_link(objects):
    for answer in answers(store_of(objects)).values():
        uids = [link.uid for link in answer.chain]
        assert len(set(uids)) == len(uids) <= MAX_DEPTH
        assert all(link.namespace in ("", "shop") for link in answer.chain)


@given(clusters, st.randoms())
def test_the_order_of_objects_and_references_never_matters(objects, random):
    shuffled = copy.deepcopy(objects)
    random.shuffle(shuffled)
    for value in shuffled:
        random.shuffle(value["metadata"].get("ownerReferences", []))
    assert answers(store_of(shuffled)) == answers(store_of(objects))


@given(events)
@settings(max_examples=200)
def test_any_events_leave_the_same_store_as_a_rebuild(sequence):
    clock = Clock()
    store, current = store_of([], clock=clock, retention=0), {}
    for event in sequence:
        apply(store, event)
        answers(store)
        if isinstance(event, str):
            current.pop(event, None)
        else:
            current[uid_of(event)] = event
    clock.advance(60)
    store.expire()
    rebuilt = store_of(current.values(), clock=clock, retention=0)
    rebuilt.owners.kinds = store.owners.kinds
    assert contents(store) == contents(rebuilt)
    assert answers(store) == answers(rebuilt)


@given(events, st.integers(1, 5), st.sampled_from([0, 3, 600]))
@settings(max_examples=300)
def test_a_memo_always_equals_a_fresh_walk(sequence, max_history, retention):
    clock = Clock()
    store = store_of([], clock=clock, retention=retention, max_history=max_history)
    resolver = Resolver([store])
    memo = Memo(resolver, as_message)
    for event in sequence:
        apply(store, event)
        clock.advance(2)
        store.expire()
        remembered = [memo[key] for key in KEYS]
        for family in store.families.values():
            family.lineage = None
        assert remembered == [as_message(resolver.resolve(key)) for key in KEYS]


@given(events)
def test_everything_is_empty_once_the_retention_has_passed(sequence):
    clock = Clock()
    store = store_of([], clock=clock)
    for event in [*sequence, *UIDS]:
        apply(store, event)
        clock.advance(1)
    clock.advance(store.retention)
    store.expire()
    assert contents(store) == contents(store_of([]))


def test_an_absurd_depth_ends_the_walk():
    owners = [obj("Fleet", "top")]
    for number in range(2000):
        owners.append(obj("Fleet", f"f{number}", owners[-1]))
    lineage = resolver_of([*owners, pod("a", owners[-1])]).resolve("shop/a").lineage
    assert (len(lineage.chain), lineage.end) == (MAX_DEPTH, WalkEnd.TOO_DEEP)
