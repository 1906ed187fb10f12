import copy

from hypothesis import given
from hypothesis import strategies as st

from resolver.core.walk import MAX_DEPTH, WalkEnd
from resolver.protocols.native.answers import AnswerEncoder
from resolver.runtime.caches import AnswerCache
from testbed.clock import Clock
from testbed.objects import obj, pod, record, uid_of
from testbed.stores import ScriptedStore, as_message, resolver_of, resolver_over
from tests.core.strategies import KEYS, UIDS, clusters, events
from tests.examples import examples


def answers(store):
    """Without what depends on when we learned of things."""
    resolver = resolver_over(store)
    messages = {key: as_message(resolver.with_owner(resolver.resolve(key), "Job")) for key in KEYS}
    for message in messages.values():
        message.pod.ClearField("end_time")
    return messages


def apply(store, event):
    if isinstance(event, str):
        store.delete(event)
    else:
        store.put(record(event))


def contents(store):
    store = store.tables
    owners, hosts = store.owners, store.hosts
    return {
        "pods": {uid: entry.pod for uid, entry in store.pods.items()},
        "families": {key: len(family.members) for key, family in store.families.items()},
        "index": {key: len(store.index.get(key)) for key in store.index},
        "resources": owners.resources,
        "dependents": {uid: len(each) for uid, each in owners.dependents.items()},
        "named": owners.named,
        "departed": owners.departed,
        "awaited": owners.awaited,
        "hosts": (
            {k: v.pods for k, v in hosts.evidence.items()},
            hosts.addresses,
            set(hosts.port_holders),
            set(hosts.starting),
        ),
        "services": {f.template: (f.services, f.running) for f in store.families.values()},
        "selections": bool(store.selections),
        "by name": store.by_name,
        "history": len(store.history),
    }


@given(clusters)
@examples(200)
def test_no_owner_graph_raises_or_repeats_a_link(objects):
    for answer in answers(ScriptedStore(objects)).values():
        uids = [link.uid for link in answer.chain]
        assert len(set(uids)) == len(uids) <= MAX_DEPTH
        assert all(link.namespace in ("", "shop") for link in answer.chain)


@given(clusters, st.randoms())
def test_the_order_of_objects_and_references_never_matters(objects, random):
    shuffled = copy.deepcopy(objects)
    random.shuffle(shuffled)
    for value in shuffled:
        random.shuffle(value["metadata"].get("ownerReferences", []))
    assert answers(ScriptedStore(shuffled)) == answers(ScriptedStore(objects))


@given(events)
@examples(200)
def test_any_events_leave_the_same_store_as_a_rebuild(sequence):
    clock = Clock()
    store, current = ScriptedStore([], clock=clock, retention=0), {}
    for event in sequence:
        apply(store, event)
        answers(store)
        if isinstance(event, str):
            current.pop(event, None)
        else:
            current[uid_of(event)] = event
    clock.advance(60)
    store.expire()
    rebuilt = ScriptedStore(current.values(), clock=clock, retention=0)
    rebuilt.tables.owners.statuses = store.tables.owners.statuses
    assert contents(store) == contents(rebuilt)
    assert answers(store) == answers(rebuilt)


@given(events, st.integers(1, 5), st.sampled_from([0, 3, 600]))
@examples(300)
def test_the_cache_always_equals_a_fresh_walk(sequence, max_history, retention):
    clock = Clock()
    store = ScriptedStore([], clock=clock, retention=retention, max_history=max_history)
    resolver = resolver_over(store)
    cache = AnswerCache(resolver, as_message)
    for event in sequence:
        apply(store, event)
        clock.advance(2)
        store.expire()
        remembered = [cache[key] for key in KEYS]
        for family in store.tables.families.values():
            family.lineage = None
        assert remembered == [as_message(resolver.resolve(key)) for key in KEYS]


@given(events, st.lists(st.floats(-3, 62), min_size=3, max_size=3))
@examples(100)
def test_the_cache_always_equals_a_fresh_lookup_for_a_given_time(sequence, offsets):
    clock = Clock()
    store = ScriptedStore([], clock=clock)
    resolver, lookups = resolver_over(store), [(k, clock.time + by) for k in KEYS for by in offsets]
    encode = AnswerEncoder(store.rules, brief=True).encode
    cache = AnswerCache(resolver, encode)
    for event in sequence:
        apply(store, event)
        now = clock.advance(2)
        remembered = [cache.at(key, at, now) for key, at in lookups]
        assert remembered == [encode(resolver.resolve(key, clock.when(at))) for key, at in lookups]


@given(events)
def test_everything_is_empty_once_the_retention_has_passed(sequence):
    clock = Clock()
    store = ScriptedStore([], clock=clock)
    for event in [*sequence, *UIDS]:
        apply(store, event)
        clock.advance(1)
    clock.advance(store.retention)
    store.expire()
    assert contents(store) == contents(ScriptedStore([]))


def test_an_absurd_depth_ends_the_walk():
    owners = [obj("Fleet", "top")]
    for number in range(2000):
        owners.append(obj("Fleet", f"f{number}", owners[-1]))
    lineage = resolver_of([*owners, pod("a", owners[-1])]).resolve("shop/a").lineage
    assert (len(lineage.chain), lineage.end) == (MAX_DEPTH, WalkEnd.TOO_DEEP)
