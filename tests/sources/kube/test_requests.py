"""What we ask of the API server, and replies that are odd but of use."""

import time
from dataclasses import replace

import pytest

from resolver.sources.kube import api
from resolver.sources.kube.timing import Timing
from testbed.faults import Reply, anything, is_probe, json_only, lists, watches
from testbed.objects import deployment, node, obj, pod, service
from testbed.waiting import eventually
from testbed.watching import QUICK, Watching


def asks_for_metadata(request):
    return "PartialObjectMetadata" in request.headers["Accept"]


def test_only_pods_are_asked_about_often(plane, proxy, namespace):
    plane.api.apply(deployment("web", namespace=namespace, ip="10.1.0.1"))
    namespaces = [namespace, *(f"{namespace}-{number}" for number in range(9))]
    timing = replace(Timing(), pod_watch=(2, 2))
    with Watching(plane.kubeconfig(server=proxy.url), *namespaces, timing=timing):
        eventually(lambda: len(proxy.seen(watches("pods"))) >= 30)
    assert len(proxy.seen(lists("pods"))) == 10
    # The namespaces share a reading of etcd's version.
    assert len(proxy.seen(is_probe)) <= 6
    for plural, shortest in (("services", 45), ("replicasets", 300), ("deployments", 300)):
        assert len(proxy.seen(lambda request, end=plural: request.path.endswith(end))) == 20
        lengths = [int(each.query["timeoutSeconds"]) for each in proxy.seen(watches(plural))]
        assert min(lengths) >= shortest


def test_many_namespaces_take_turns_to_list(plane, proxy, namespace):
    namespaces = [f"{namespace}-{number}" for number in range(40)]
    held = proxy.hold(lists("pods"))
    with Watching(plane.kubeconfig(server=proxy.url), *namespaces, ready=False) as watching:
        eventually(lambda: len(proxy.seen(watches("services"))) >= 40)
        assert len(proxy.seen(lists("pods"))) == 16
        held.release()
        watching.await_ready()
        assert len(proxy.seen(lists("pods"))) == 40


@pytest.mark.parametrize("busy", [False, True], ids=["quiet", "busy"])
def test_a_failed_probe_costs_no_list(busy, watch, proxy, pods):
    failing = proxy.inject(is_probe, reply=Reply.failure(500))
    # Without a bookmark, the end of a watch that had events needs a probe.
    proxy.inject(watches("pods"), query={"allowWatchBookmarks": None})
    with watch() as watching:
        if busy:
            pods.create("a", "10.1.0.1")
        eventually(lambda: len(proxy.seen(watches("pods"))) >= 3, timeout=15)
        assert failing.hits
        assert (watching.feed("pods").current, watching.feed("pods").lists) == (True, 1)


@pytest.fixture
def large_pod(plane, namespace):
    """The server compresses only replies of over 128 KiB."""
    annotations = {"filler": "x" * 200_000}
    plane.api.apply([pod("a", ip="10.1.0.1", namespace=namespace, annotations=annotations)])


def encodings(requests):
    return [request.headers["Accept-Encoding"] for request in requests]


def test_a_near_server_is_not_asked_for_gzip(watch, proxy):
    with watch():
        assert set(encodings(proxy.requests)) == {"identity"}


def test_a_far_server_is_asked_for_gzip(watch, proxy, large_pod, monkeypatch):
    monkeypatch.setattr(api, "_is_near", lambda connection: False)
    with watch() as watching:
        assert watching.name("10.1.0.1") == "a"
        assert encodings(eventually(lambda: proxy.seen(watches("pods")))) == ["identity"]
    (listed,) = proxy.seen(lists("pods"))
    assert listed.bytes_sent < 20_000


def test_a_slow_list_is_asked_for_again_with_gzip(watch, proxy, large_pod):
    proxy.inject(lists("pods"), piece_size=1000, piece_delay=0.1)
    with watch() as watching:
        assert (watching.name("10.1.0.1"), watching.feed("pods").errors) == ("a", 0)
    assert encodings(proxy.seen(lists("pods"))) == ["identity", "gzip"]


@pytest.mark.parametrize(
    ("refused", "status"),
    [(anything, 400), (anything, 406), (anything, 500), (lambda request: request.is_watch, 406)],
    ids=["400", "406", "500", "watches only"],
)
def test_a_proxy_that_refuses_metadata(refused, status, watch, proxy, plane, namespace):
    plane.api.apply(deployment("web", namespace=namespace, ip="10.1.0.1"))
    proxy.inject(lambda r: asks_for_metadata(r) and refused(r), reply=Reply.failure(status))
    with watch() as watching:
        assert not watching.resolve("10.1.0.1").incomplete
        for plural in ("replicasets", "deployments"):
            eventually(lambda p=plural: any(each.status == 200 for each in proxy.seen(watches(p))))
        plane.api.apply(deployment("new", namespace=namespace, ip="10.1.0.2"))
        answer = watching.resolve("10.1.0.2", wait=10)
        assert (answer.workload.name, answer.incomplete) == ("new", False)


def spoil(chunk):
    return chunk.replace(b"spoilt", b"sp\xffilt")


@pytest.mark.parametrize("accept", [None, json_only], ids=["protobuf", "JSON"])
def test_invalid_utf8_in_lists_watches_and_single_objects(accept, watch, proxy, plane, namespace):
    def create(name, number):
        objects = deployment(name, namespace=namespace, ip=f"10.1.0.{number}", labels={"a": name})
        objects += [service(name, f"10.96.73.{number}", namespace=namespace)]
        plane.api.apply([*objects, node(name, f"192.0.2.{number}")])

    def assert_named(name, number):
        answer = watching.resolve(f"10.1.0.{number}", wait=10)
        assert (answer.workload.name, answer.incomplete) == (name, False)
        for key in (f"10.96.73.{number}", f"192.0.2.{number}"):
            eventually(lambda key=key: watching.name(key) == name)

    proxy.inject(accept=accept, rewrite=spoil)
    create("spoilt-list", 81)
    with watch(timing=replace(QUICK, owner_watch=(30, 30))) as watching:
        assert_named("sp\ufffdilt-list", 81)
        create("spoilt-watch", 82)
        assert_named("sp\ufffdilt-watch", 82)

        # A waiting lookup fetches the owner that the watch has not brought.
        with proxy.hold(watches("jobs")):
            first, second = (obj("Job", name, namespace=namespace) for name in ("job", "spoilt"))
            plane.api.apply([first, pod("first", first, ip="10.1.0.3", namespace=namespace)])
            assert not watching.resolve("10.1.0.3", wait=10).incomplete
            proxy.inject(watches("pods"))
            proxy.cut(watches("pods"))
            plane.api.apply([second, pod("second", second, ip="10.1.0.4", namespace=namespace)])
            assert watching.workload("10.1.0.4", wait=10) == "Job/sp\ufffdilt"
    for name in ("spoilt-list", "spoilt-watch"):
        for kind in ("Service", "Node"):
            plane.api.delete("v1", kind, namespace, name)


JSON = {"Content-Type": "application/json"}
PROTOBUF = {"Content-Type": api.PROTOBUF}
SPOILT_REPLIES = {
    "a JSON error": Reply(503, b'{"kind":"Status","message":"\xff"}', JSON),
    "a protobuf error": Reply(503, b"k8s\0\x12\x03\x1a\x01\xff", PROTOBUF),
    "a plain error": Reply(503, b"\xff"),
    "an error event": Reply(200, b'{"type":"ERROR","object":{"message":"\xff"}}\n', JSON),
    "a list's version": Reply(200, b"k8s\0\x12\x05\x0a\x03\x12\x01\xff", PROTOBUF),
    "an event's type": Reply(200, b"\0\0\0\x03\x0a\x01\xff", PROTOBUF),
    "a page": Reply(200, b"<html>\xff\n", {"Content-Type": "text/html"}),
}


@pytest.mark.parametrize("reply", SPOILT_REPLIES)
def test_invalid_utf8_in_other_replies_is_retried(reply, watch, proxy, plane, namespace):
    owner = obj("Spoilt", "web", namespace=namespace)
    plane.api.apply([owner, pod("a", owner, ip="10.1.0.1", namespace=namespace)])
    requests = lists("pods"), watches("pods"), is_probe, lambda request: request.path == "/apis"
    faults = [proxy.inject(each, times=1, reply=SPOILT_REPLIES[reply]) for each in requests]
    with watch() as watching:
        eventually(lambda: all(fault.hits for fault in faults))
        watching.await_equal(plane.api, namespace)
        answer = watching.resolve("10.1.0.1")
        assert (answer.workload.kind, answer.incomplete) == ("Spoilt", False)


def test_invalid_utf8_in_discovery_costs_nothing(watch, proxy, plane, namespace):
    owner = obj("Spoilt", "web", namespace=namespace)
    plane.api.apply([owner, pod("a", owner, ip="10.1.0.1", namespace=namespace)])
    proxy.inject(rewrite=lambda chunk: chunk.replace(b'"APIGroupList"', b'"\xff"'))
    with watch() as watching:
        assert not watching.resolve("10.1.0.1").incomplete


def test_a_reply_with_an_impossible_date_is_used(watch, proxy, pods):
    pods.create("a", "10.1.0.1")
    body = pods.api.request("GET", f"/api/v1/namespaces/{pods.namespace}/pods")
    date = {"Date": "Sat, 02 Jan 99999 10:00:00 GMT"}
    proxy.inject(lists("pods"), reply=Reply(200, body, JSON | date))
    with watch() as watching:
        assert watching.name("10.1.0.1", at=time.time() + 1) == "a"
