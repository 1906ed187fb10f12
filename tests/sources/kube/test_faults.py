"""A real API server behind a proxy that breaks things. We must end equal to the cluster."""

import random
import time
from itertools import pairwise

import pytest

from resolver.sources.kube import lister
from resolver.v1 import resolver_pb2 as pb
from testbed.binaries import require
from testbed.control_plane import ControlPlane
from testbed.faults import Reply, json_only, lists, watches
from testbed.waiting import eventually
from testbed.watching import Watching
from tests.sources.kube.conftest import Pods

POD_LISTS, POD_WATCHES = lists("pods"), watches("pods")
PAGE = {"Content-Type": "text/html"}

WATCH_FAULTS = {
    "410 as a status": {"reply": Reply.failure(410, "Expired")},
    "410 as an event": {"reply": Reply.watch_error(410, "Expired")},
    "500 as an event": {"reply": Reply.watch_error(500)},
    "503": {"reply": Reply(503, b"upstream connect error")},
    "401": {"reply": Reply.failure(401)},
    "a passing 403": {"reply": Reply.failure(403)},
    "a redirect": {"reply": Reply(302, headers={"Location": "/elsewhere"})},
    "an empty reply": {"reply": Reply(200)},
    "a proxy's page": {"reply": Reply(200, b"<html>\n", PAGE)},
    "no reply": {"drop": True},
    "a frame cut in two": {"cut_after": 100},
    "silence in a frame": {"stall_after": 100},
    "frames in small pieces": {"piece_size": 7},
    "JSON": {"accept": json_only, "piece_size": 500},
}
LIST_FAULTS = {
    "cut halfway": {"cut_after": 900},
    "cut JSON": {"cut_after": 900, "accept": json_only},
    "an empty reply": {"reply": Reply(200)},
    "not a list": {"reply": Reply(200, b"{}", {"Content-Type": "application/json"})},
    "a proxy's page": {"reply": Reply(200, b"<html>", PAGE)},
    "a replica that is behind": {"reply": Reply.failure(504, "Timeout")},
    "500": {"reply": Reply.failure(500)},
}


def force_relist(proxy):
    expired = proxy.inject(POD_WATCHES, times=1, reply=Reply.watch_error(410, "Expired"))
    # A watch that had not begun yet gets the reply by itself, and leaves nothing to cut.
    eventually(lambda: expired.hits or proxy.cut(POD_WATCHES))


@pytest.mark.parametrize("fault", WATCH_FAULTS)
def test_changes_during_a_broken_watch_are_not_lost(fault, watch, proxy, pods):
    for number, name in enumerate(["kept", "deleted", "again"], 1):
        pods.create(name, f"10.1.0.{number}")
    with watch() as watching:
        eventually(lambda: proxy.seen(POD_WATCHES))
        with proxy.hold(POD_WATCHES):
            pods.delete("deleted")
            pods.delete("again")
            uid = pods.create("again", "10.1.0.4")
            injected = proxy.inject(POD_WATCHES, times=1, **WATCH_FAULTS[fault])
            proxy.cut(POD_WATCHES)
            eventually(lambda: injected.hits)
        assert watching.workload("10.1.0.1") == "Pod/kept"
        watching.await_equal(pods.api, pods.namespace)
        assert watching.resolve("10.1.0.2").ended
        assert watching.resolve(f"{pods.namespace}/again").pod.uid == uid
    assert not proxy.seen(lambda request: request.path == "/elsewhere")


@pytest.mark.parametrize("fault", LIST_FAULTS)
def test_a_failed_list_changes_nothing(fault, watch, proxy, pods):
    for number in range(1, 5):
        pods.create(f"p{number}", f"10.1.0.{number}")
    with watch() as watching:
        with proxy.inject(POD_LISTS, **LIST_FAULTS[fault]) as injected:
            force_relist(proxy)
            eventually(lambda: injected.hits)
            pods.delete("p1")
            eventually(lambda: injected.hits > 2)
            answers = [watching.resolve(f"10.1.0.{number}") for number in range(1, 5)]
            assert [(each.pod.name, each.ended) for each in answers] == [
                (f"p{number}", False) for number in range(1, 5)
            ]
        watching.await_equal(pods.api, pods.namespace)


def test_a_first_list_that_is_cut_does_not_make_us_ready(watch, proxy, pods):
    for number in range(1, 5):
        pods.create(f"p{number}", f"10.1.0.{number}")
    injected = proxy.inject(POD_LISTS, cut_after=2000)
    with watch(ready=False) as watching:
        eventually(lambda: injected.hits > 3)
        assert not watching.resolver.ready
        pods.delete("p1")
        injected.remove()
        watching.await_ready()
        watching.await_equal(pods.api, pods.namespace)


def test_an_expired_page_token_restarts_the_list(watch, proxy, pods, monkeypatch):
    monkeypatch.setattr(lister, "_PAGE", "2")
    for number in range(1, 6):
        pods.create(f"p{number}", f"10.1.0.{number}")
    proxy.inject(POD_LISTS, times=1, reply=Reply.failure(504))
    expired = proxy.inject(lambda r: "continue" in r.query, times=1, reply=Reply.failure(410))
    with watch() as watching:
        assert expired.hits == 1
        watching.await_equal(pods.api, pods.namespace)


def test_a_replica_that_serves_an_old_list_does_not_take_us_back(watch, proxy, pods):
    pods.create("old", "10.1.0.1")
    path = f"/api/v1/namespaces/{pods.namespace}/pods"
    old_list = Reply(200, pods.api.request("GET", path), {"Content-Type": "application/json"})
    with watch() as watching:
        pods.create("new", "10.1.0.2")
        watching.await_workload("10.1.0.2", "Pod/new")
        writes = watching.store.counts().writes
        behind = proxy.inject(
            lambda r: POD_LISTS(r) and "resourceVersion" in r.query, reply=old_list
        )
        force_relist(proxy)
        eventually(lambda: behind.hits)
        watching.await_equal(pods.api, pods.namespace)
        assert (watching.store.counts().writes, watching.store.counts().history_records) == (
            writes,
            0,
        )


def test_silence_is_noticed_and_answers_are_stale_until_we_catch_up(watch, proxy, pods):
    pods.create("a", "10.1.0.1")
    with watch() as watching:
        assert not watching.resolve("10.1.0.1").stale
        with proxy.hold(lambda request: request.path.endswith("/pods")):
            pods.create("b", "10.1.0.2")
            eventually(lambda: watching.resolve("10.1.0.1").stale)
            miss = watching.resolve("10.1.0.2")
            assert (miss.stale, miss.miss_reason) == (True, pb.MISS_REASON_CLUSTER_UNREACHABLE)
            assert watching.resolver.ready
        watching.await_equal(pods.api, pods.namespace)
        assert not watching.resolve("10.1.0.2").stale


def test_429_is_obeyed_without_a_relist(watch, proxy, pods):
    with watch() as watching:
        throttled = Reply(429, b"Too many requests", {"Retry-After": "1"})
        proxy.inject(POD_WATCHES, times=2, reply=throttled)
        eventually(lambda: proxy.cut(POD_WATCHES))
        pods.create("a", "10.1.0.1")
        watching.await_workload("10.1.0.1", "Pod/a")
    pauses = [b.time - a.time for a, b in pairwise(proxy.seen(POD_WATCHES)) if a.status == 429]
    assert pauses and min(pauses) >= 1
    assert len(proxy.seen(POD_LISTS)) == 1


def test_retries_back_off(watch, proxy):
    failing = proxy.inject(POD_LISTS, reply=Reply.failure(500))
    with watch(ready=False):
        eventually(lambda: failing.hits >= 8)
    pauses = [b.time - a.time for a, b in pairwise(proxy.seen(POD_LISTS))]
    assert min(pauses[3:]) >= 0.15


def test_the_api_server_is_killed_and_then_etcd_is_restored():
    require("kube-apiserver")
    with ControlPlane() as plane, Watching(plane.kubeconfig()) as watching:
        pods = Pods(plane.api, "shop")
        pods.create("early", "10.1.0.1")
        watching.await_workload("10.1.0.1", "Pod/early")
        state = plane.save_state()
        plane.kill_api_server()
        eventually(lambda: watching.resolve("10.1.0.1").stale)
        plane.start_api_server()
        pods.delete("early")
        for number in range(2, 30):
            pods.create(f"late-{number}", f"10.1.0.{number}")
        watching.await_equal(plane.api, "shop")

        plane.restore_state(state)
        watching.await_equal(plane.api, "shop")
        assert [watching.resolve(f"10.1.0.{n}").ended for n in (1, 2)] == [False, True]
        pods.create("after", "10.1.0.2")
        watching.await_workload("10.1.0.2", "Pod/after")


def test_a_restore_that_broke_no_request_is_noticed_by_the_silence(watch, proxy, pods):
    listed = pods.api.request("GET", f"/api/v1/namespaces/{pods.namespace}/pods")
    future = listed.replace(b'"resourceVersion":"', b'"resourceVersion":"9999', 1)
    proxy.inject(POD_LISTS, times=1, reply=Reply(200, future, {"Content-Type": "application/json"}))
    with watch() as watching:
        pods.create("a", "10.1.0.1")
        watching.await_workload("10.1.0.1", "Pod/a", timeout=30)


@pytest.mark.parametrize("seed", [1, 2])
def test_random_histories_with_random_faults(seed, watch, proxy, pods):
    """No name is wrong, and only a time that a fault may have hidden goes without one."""
    chance, addresses = random.Random(seed), [f"10.1.0.{number}" for number in (1, 2, 3)]
    holders, truth, faulty_steps = {}, [], (2, 5)
    with watch() as watching:
        for step in range(8):
            faulty = step in faulty_steps
            if faulty:
                proxy.inject(POD_WATCHES, times=2, **chance.choice(list(WATCH_FAULTS.values())))
                proxy.inject(POD_LISTS, times=1, **chance.choice(list(LIST_FAULTS.values())))
                eventually(lambda: proxy.cut(POD_WATCHES))
            for number in range(3):
                ip = chance.choice(addresses)
                if ip in holders:
                    pods.delete(holders.pop(ip))
                if chance.random() < 0.8:
                    holders[ip] = f"p{step}-{number}"
                    pods.create(holders[ip], ip)
            # An event is dated to the second, so the answer is only sure after that second.
            time.sleep(1.2)
            truth.append((time.time(), dict(holders)))
            time.sleep(1.1)
            if faulty:
                proxy.clear()
                watching.await_equal(pods.api, pods.namespace)
                eventually(lambda: watching.feed("pods").current)
        found = [{ip: watching.name(ip, at=at) for ip in addresses} for at, _ in truth]
    for step, (_, held) in enumerate(truth):
        for ip in addresses:
            allowed = {held.get(ip, "NO_HOLDER")}
            # A fault can hide what happened since the last event before it. A pod that we saw
            # both before and after the fault still proves its hold.
            fault = next((each for each in faulty_steps if each in (step, step + 1)), None)
            if fault and not (
                ip in held and truth[fault - 1][1].get(ip) == truth[fault][1].get(ip)
            ):
                allowed.add("NOT_OBSERVED")
            assert found[step][ip] in allowed, (step, ip)
