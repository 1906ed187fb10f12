"""Being behind is never taken for being current, and a late event is dated by its own times."""

import time
from dataclasses import replace

import pytest

from testbed.faults import anything, json_only, lists, watches
from testbed.objects import node, obj, service
from testbed.waiting import eventually
from testbed.watching import QUICK, Watching

POD_WATCHES = watches("pods")
# A delay of a few seconds then falls within one watch, as one of 9 s does by default.
LONG_WATCHES = replace(QUICK, pod_watch=(13, 15), address_watch=(45, 55))


def moment():
    """A time that is more than a whole second from the writes before and after it."""
    time.sleep(1.2)
    now = time.time()
    time.sleep(1.2)
    return now


def labelled_node(name, address):
    """The API server records write times only for an object that was created with some field."""
    return node(name, address, labels={"zone": "a"})


def relabel(pods, name, times):
    for number in range(times):
        label = {"metadata": {"labels": {"n": str(number)}}}
        pods.api.patch("v1", "Pod", pods.namespace, name, label)


def assert_lag_is_marked_until_we_catch_up(watching, pods, cure):
    """The deletion of the pod at 10.1.0.1 comes last in a backlog."""
    pods.delete("victim")
    deleted = time.time()
    eventually(lambda: watching.resolve("10.1.0.1").stale, timeout=15)
    feed = watching.feed("pods")
    assert not watching.resolve("10.1.0.1").ended
    assert not feed.current
    assert feed.freshness.age >= time.time() - deleted - 0.5
    assert watching.name("10.1.0.1", at=deleted + 2) == "NOT_OBSERVED"
    cure()
    watching.await_equal(pods.api, pods.namespace)
    assert watching.name("10.1.0.1", at=deleted + 2) == "NOT_OBSERVED"
    assert feed.lists == 1


def test_a_backlog_on_a_slow_link(watch, proxy, pods):
    pods.create("victim", "10.1.0.1")
    pods.create("noisy", "10.1.0.2")
    slow = proxy.inject(POD_WATCHES, piece_size=200, piece_delay=0.1)
    with watch() as watching:
        relabel(pods, "noisy", 40)
        assert_lag_is_marked_until_we_catch_up(
            watching, pods, cure=lambda: setattr(slow, "piece_delay", 0)
        )


def test_watches_that_end_cleanly_with_events_unsent(watch, proxy, pods):
    bodies = {}

    def first_event_only(chunk):
        request = proxy.seen(POD_WATCHES)[-1]
        before = bodies.get(request, b"")
        bodies[request] = before + chunk
        return b"" if b"\n" in before else b"".join(chunk.partition(b"\n")[:2])

    pods.create("victim", "10.1.0.1")
    pods.create("noisy", "10.1.0.2")
    short = proxy.inject(POD_WATCHES, accept=json_only, rewrite=first_event_only)
    with watch() as watching:
        relabel(pods, "noisy", 20)
        assert_lag_is_marked_until_we_catch_up(watching, pods, cure=short.remove)


def test_delayed_events_leave_no_wrong_history(watch, proxy, pods, plane, namespace):
    keys = "10.1.0.1", "10.96.71.1", "192.0.2.71"

    def create(name):
        pods.create(name, keys[0])
        plane.api.apply([service(name, keys[1], namespace=namespace), labelled_node(name, keys[2])])

    def delete(name):
        for kind in ("Pod", "Service", "Node"):
            plane.api.delete("v1", kind, namespace, name)

    create("old")
    with watch(timing=LONG_WATCHES) as watching:
        before = moment()
        with proxy.hold():
            delete("old")
            free = moment()
            create("new")
            after = moment()
        eventually(lambda: [watching.name(key) for key in keys] == ["new"] * 3)
        names = [[watching.name(key, at=at) for key in keys] for at in (before, free, after)]
        delete("new")
    # The deletion of a Service or Node has no timestamp, and all we know is that it came late.
    assert names == [["old", "NOT_OBSERVED", "NOT_OBSERVED"], ["NOT_OBSERVED"] * 3, ["new"] * 3]


@pytest.mark.parametrize("held", [watches("services"), anything], ids=["its watch", "all watches"])
def test_a_pod_shows_that_a_deletion_came_late(watch, proxy, pods, plane, namespace, held):
    address = "10.96.73.1"
    plane.api.apply([service("late", address, namespace=namespace)])
    with watch(timing=LONG_WATCHES) as watching:
        with proxy.hold(held):
            plane.api.delete("v1", "Service", namespace, "late")
            pods.create("witness", "10.1.0.1")
            free = moment()
        eventually(lambda: watching.name(address) == "NO_HOLDER")
        eventually(lambda: watching.name("10.1.0.1") == "witness")
        assert watching.name(address, at=free) == "NOT_OBSERVED"


def test_deleted_nodes_and_services_have_history(watch, plane, namespace):
    keys = "10.96.72.1", "192.0.2.72"
    with watch(timing=LONG_WATCHES) as watching:
        before = moment()
        plane.api.apply(
            [service("gone", keys[0], namespace=namespace), labelled_node("gone", keys[1])]
        )
        during = moment()
        for kind in ("Service", "Node"):
            plane.api.delete("v1", kind, namespace, "gone")
        after = moment()
        for key in keys:
            names = [watching.name(key, at=at) for at in (before, during, after, None)]
            assert names == ["NO_HOLDER", "gone", "NO_HOLDER", "NO_HOLDER"]


def test_listing_an_owner_kind_costs_no_history(watch, pods, plane, namespace):
    with watch() as watching:
        earlier = time.time()
        job = obj("Job", "report", namespace=namespace)
        job["metadata"]["uid"] = plane.api.apply([job])[job["metadata"]["uid"]]
        pods.create("report-1", "10.1.0.1", job)
        eventually(lambda: watching.feed("jobs").lists, ignoring=(StopIteration,))
        assert watching.name("10.1.0.2", at=earlier) == "NO_HOLDER"


def test_a_write_time_that_its_author_made_up_is_ignored(watch, pods, plane, namespace):
    with watch() as watching:
        pods.create("forged", "10.1.0.1")
        fields = plane.api.get("v1", "Pod", namespace, "forged")["metadata"]["managedFields"]
        forged = [each | {"time": "2099-01-01T00:00:00Z"} for each in fields]
        plane.api.patch("v1", "Pod", namespace, "forged", {"metadata": {"managedFields": forged}})
        pods.delete("forged")
        eventually(lambda: watching.resolve("10.1.0.1").ended)
        assert watching.name("10.1.0.1", at=time.time()) == "NO_HOLDER"


@pytest.mark.parametrize("busy", [False, True], ids=["quiet", "busy"])
def test_a_healthy_cluster_is_never_stale_or_behind(busy, plane, pods, namespace):
    pods.create("a", "10.1.0.1")
    elsewhere = f"{namespace}-other"
    with (
        Watching(plane.kubeconfig()) as whole,
        Watching(plane.kubeconfig(), namespace, elsewhere) as namespaced,
    ):
        # This is longer than any one proof is good for.
        end = time.monotonic() + 11
        while time.monotonic() < end:
            if busy:
                relabel(pods, "a", 2)
            for watching in (whole, namespaced):
                assert not watching.resolve(f"{namespace}/a").stale
                assert watching.name(f"{namespace}/b", at=time.time()) == "NO_HOLDER"
                assert all(watching.feed(each).current for each in ("pods", "nodes", "services"))
            time.sleep(0.05)


def test_a_long_list_does_not_make_the_first_watch_overdue(watch, proxy):
    proxy.inject(lists("pods"), delay=4)
    with watch(timing=replace(QUICK, pod_watch=(6, 6))):
        (first, *_) = eventually(lambda: proxy.seen(POD_WATCHES))
    assert int(first.query["timeoutSeconds"]) <= 5


def test_a_write_that_only_removes_is_not_dated_by_the_write_before_it(watch, pods):
    with watch(timing=LONG_WATCHES) as watching:
        pods.create("a", "10.1.0.1")
        held = moment()
        removal = {"status": {"podIP": None, "podIPs": None}}
        pods.api.patch("v1", "Pod", pods.namespace, "a", removal, subresource="status")
        eventually(lambda: watching.name("10.1.0.1") == "NO_HOLDER")
        assert watching.name("10.1.0.1", at=held) == "NOT_OBSERVED"


def test_a_running_pod_answers_beyond_the_retention(watch, pods):
    pods.create("a", "10.1.0.1")
    running = moment()
    with watch(retention=1) as watching:
        assert watching.name("10.1.0.1", at=running) == "a"
        assert watching.name("10.1.0.1", at=running - 60) == "BEFORE_RETENTION"
