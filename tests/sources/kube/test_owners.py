"""Owner kinds are found, watched, refused and fetched, on a real API server."""

import time
import uuid

import pytest

from resolver.runtime import waiting
from resolver.sources.kube import owner_kinds
from resolver.v1 import resolver_pb2 as pb
from testbed.api import read_rule
from testbed.faults import Reply, lists, watches
from testbed.objects import deployment, obj, pod, ref
from testbed.server import workload_of
from testbed.waiting import eventually
from testbed.watching import Watching

IP = "10.1.0.1"


@pytest.fixture
def group():
    return f"g{uuid.uuid4().hex[:8]}.example.test"


def cron_job(namespace, name="backup", ip=IP):
    top = obj("CronJob", name, namespace=namespace)
    job = obj("Job", f"{name}-1", top, namespace=namespace)
    return [top, job, pod(f"{name}-1-a", job, ip=ip, namespace=namespace)]


def custom(namespace, group, version="v1"):
    top = obj("Fleet", "top", namespace=namespace, api_version=f"{group}/{version}")
    squad = obj("Squad", "mid", top, namespace=namespace, api_version=f"{group}/{version}")
    return [top, squad, pod("a", squad, ip=IP, namespace=namespace)]


def await_end(watching, end):
    eventually(lambda: watching.resolve(IP).walk_end == end, 20)


def test_ready_only_once_every_kind_that_pods_lead_to_is_listed(
    watch, proxy, plane, namespace, group
):
    plane.api.apply(custom(namespace, group))
    with proxy.hold(lists("fleets")) as hold, watch(ready=False) as watching:
        eventually(lambda: proxy.seen(lists("fleets")))
        assert not watching.resolver.ready
        assert f"waiting for Fleet.{group}" in watching.call(watching.fleet.why_not_ready)
        hold.release()
        watching.await_ready()
        assert watching.workload(IP) == "Fleet/top"
    assert all(
        "PartialObjectMetadata" in each.headers["Accept"] for each in proxy.seen(lists("fleets"))
    )


def test_a_wait_ends_when_the_pod_and_its_unwatched_kinds_have_arrived(
    watch, plane, namespace, group
):
    with watch() as watching:
        held = watching.submit(watching.settled(IP, 25))
        plane.api.apply(custom(namespace, group))
        answer = held.result(20)
    assert (workload_of(answer), answer.incomplete) == ("Fleet/top", False)


def test_a_pod_that_arrives_before_its_owner(watch, proxy, plane, namespace):
    plane.api.apply(cron_job(namespace, "first", "10.1.0.9"))
    with watch() as watching, proxy.hold(lambda request: request.path.endswith("jobs")):
        plane.api.apply(cron_job(namespace))
        await_end(watching, pb.WALK_END_OWNER_NOT_SEEN)
        assert watching.resolve(IP).incomplete
        held = [watching.submit(watching.settled(IP, 20)) for _ in range(50)]
        assert {workload_of(each.result(10)) for each in held} == {"CronJob/backup"}
    assert len(proxy.seen(lambda request: request.path.endswith("/jobs/backup-1"))) == 1


@pytest.mark.parametrize("name", ["gone", "../../secrets/x", "a?watch=1#", "..", "%2e%2e", "é \n"])
def test_a_missing_owner_is_asked_for_once_and_its_name_alters_no_url(name, watch, proxy, pods):
    with watch() as watching:
        pods.create("a", IP, ref(obj("Job", "j"), name=name))
        watching.await_workload(IP, f"Job/{name}")
        for _ in range(3):
            assert watching.resolve(IP, wait=20).walk_end == pb.WALK_END_OWNER_GONE
    fetches = proxy.seen(lambda request: "/jobs/" in request.path and not request.query)
    assert [each.path for each in fetches] in (
        [],
        [f"/apis/batch/v1/namespaces/{pods.namespace}/jobs/{name}"],
    )
    assert not proxy.seen(lambda request: "secrets" in request.path)


def test_waiters_are_capped_and_time_out(watch, monkeypatch):
    monkeypatch.setattr(waiting, "MAX_WAITING_KEYS", 3)
    with watch() as watching:
        held = [watching.submit(watching.settled(IP, 1)) for _ in range(5)]
        assert {workload_of(each.result(10)) for each in held} == {"UNKNOWN"}
        waiters = watching.backend.waiters
        assert (waiters.refused, waiters.waiting) == (2, 0)


def test_a_wait_gives_a_reused_address_time_to_reach_us(watch, pods):
    pods.create("old", IP)
    with watch() as watching:
        pods.delete("old")
        eventually(lambda: watching.resolve(IP).ended)
        held = watching.submit(watching.settled(IP, 5))
        pods.create("new", IP)
        assert workload_of(held.result(10)) == "Pod/new"


def test_invented_kinds_flood_nothing_and_take_no_place(watch, proxy, pods, group, monkeypatch):
    monkeypatch.setattr(owner_kinds, "MAX_WATCHED_KINDS", 2)
    with watch() as watching:
        began = time.monotonic()
        for number in range(80):
            version = ["apps/v1", f"no{number}.test/v1"][number % 2]
            pods.create(f"p{number}", (), obj(f"Invented{number}", "x", api_version=version))
        pods.create("secretive", (), obj("Secret", "token"))
        pods.api.apply(custom(pods.namespace, group))
        assert watching.workload(IP, wait=20) == "Fleet/top"
        rounds = proxy.seen(lambda request: request.path == "/apis")
        assert len(rounds) <= 6 + 2 * (time.monotonic() - began)
        assert watching.resolve(f"{pods.namespace}/p1").walk_end == pb.WALK_END_OWNER_KIND_UNKNOWN

        third = obj("Wing", "w", namespace=pods.namespace, api_version=f"{group}/v1")
        pods.api.apply([third, pod("b", third, ip="10.1.0.2", namespace=pods.namespace)])
        assert watching.resolve("10.1.0.2", wait=20).walk_end == pb.WALK_END_OWNER_NOT_WATCHED
    assert not proxy.seen(lambda request: "secrets" in request.path or "/no1" in request.path)


def test_a_crd_is_installed_changed_and_removed(watch, plane, pods, group):
    api, namespace = plane.api, pods.namespace
    definition = ("apiextensions.k8s.io/v1", "CustomResourceDefinition", None, f"squads.{group}")
    with watch() as watching:
        pods.create("early", "10.1.0.2", obj("Squad", "absent", api_version=f"{group}/v1"))
        early = watching.resolve("10.1.0.2", wait=20)
        assert early.walk_end == pb.WALK_END_OWNER_KIND_UNKNOWN
        api.apply(custom(namespace, group))
        assert watching.workload(IP, wait=20) == "Fleet/top"

        api.install_crd(group, "Squad", "v2")
        versions = api.get(*definition)["spec"]["versions"]
        for version in versions:
            version["served"] = version["storage"] = version["name"] == "v2"
        api.patch(*definition, {"spec": {"versions": versions}})
        api.patch(f"{group}/v2", "Squad", namespace, "mid", {"metadata": {"ownerReferences": None}})
        watching.await_workload(IP, "Squad/mid")

        api.delete(*definition)
        eventually(lambda: watching.resolve("10.1.0.2").walk_end == early.walk_end, 20)
        eventually(lambda: not any(f.error for f in watching.fleet.clusters["test"].feeds))


def test_a_broken_aggregated_api_costs_only_its_own_kinds(watch, proxy, plane, namespace, group):
    plane.api.apply(custom(namespace, group) + cron_job(namespace, ip="10.1.0.2"))
    broken = proxy.inject(lambda request: group in request.path, reply=Reply.failure(503))
    with watch() as watching:
        assert watching.resolve(IP).walk_end == pb.WALK_END_OWNER_UNREADABLE
        assert watching.workload("10.1.0.2") == "CronJob/backup"
        broken.remove()
        watching.await_workload(IP, "Fleet/top")


def test_a_broken_owner_watch_makes_only_its_own_chains_stale(watch, proxy, plane, namespace):
    plane.api.apply(cron_job(namespace) + deployment("web", namespace=namespace, ip="10.1.0.2"))
    with watch() as watching:
        with proxy.inject(lambda request: request.path.endswith("/jobs"), drop=True):
            proxy.cut(watches("jobs"))
            eventually(lambda: watching.resolve(IP).stale)
            assert not watching.resolve("10.1.0.2").stale
        eventually(lambda: not watching.resolve(IP).stale)


def test_forbidden_kinds_shorten_answers_until_granted(plane, namespace, caplog):
    api = plane.api
    api.apply(cron_job(namespace))
    token = api.service_account_token(namespace, "reader")
    with Watching(plane.kubeconfig(token=token), namespace, ready=False) as watching:
        eventually(lambda: "forbidden to watch pods" in watching.call(watching.fleet.why_not_ready))
        assert not watching.resolver.ready
        api.grant(namespace, "reader", [read_rule("", "pods")], within=namespace)
        watching.await_ready()
        answer = watching.resolve(IP)
        assert (workload_of(answer), answer.walk_end) == (
            "Job/backup-1",
            pb.WALK_END_OWNER_FORBIDDEN,
        )
        assert (watching.workload("192.0.2.1"), answer.stale) == ("NODE", False)
        assert "cannot list nodes or services" in watching.resolve("10.96.0.1").detail
        role = api.grant(
            namespace, "reader", [read_rule("batch", "jobs", "cronjobs")], within=namespace
        )
        await_end(watching, pb.WALK_END_COMPLETE)
        for resource in ("jobs", "nodes", "services"):
            assert sum(f'resources: ["{resource}"]' in line for line in caplog.messages) == 1
        api.revoke(namespace, "reader", role, within=namespace)
        await_end(watching, pb.WALK_END_OWNER_FORBIDDEN)


def test_roles_in_a_few_namespaces(plane, namespace):
    api, spaces = plane.api, [namespace, f"{namespace}-b", f"{namespace}-c"]
    for number, space in enumerate(spaces, 1):
        api.apply(cron_job(space, ip=f"10.1.0.{number}"))
    token = api.service_account_token(namespace, "reader")
    pods_only = [read_rule("", "pods", "services")]
    api.grant(
        namespace, "reader", [*pods_only, read_rule("batch", "jobs", "cronjobs")], within=spaces[0]
    )
    api.grant(namespace, "reader", pods_only, within=spaces[1])
    with Watching(plane.kubeconfig(token=token), *spaces[:2]) as watching:
        names = [watching.workload(f"10.1.0.{number}") for number in (1, 2, 3)]
        assert names == ["CronJob/backup", "Job/backup-1", "UNKNOWN"]
        assert watching.resolve("10.1.0.2").walk_end == pb.WALK_END_OWNER_FORBIDDEN


def test_passing_errors_do_not_make_us_ready_with_shorter_chains(
    watch, proxy, plane, namespace, group
):
    plane.api.apply(custom(namespace, group) + cron_job(namespace, ip="10.1.0.2"))
    proxy.inject(lambda request: request.path == "/apis", times=2, reply=Reply.failure(429))
    proxy.inject(lists("jobs"), times=3, reply=Reply.failure(503))
    with watch() as watching:
        assert [watching.workload(ip) for ip in (IP, "10.1.0.2")] == ["Fleet/top", "CronJob/backup"]


def test_references_to_objects_that_do_not_exist_hold_no_place(watch, pods, group, monkeypatch):
    monkeypatch.setattr(owner_kinds, "MAX_WATCHED_KINDS", 2)
    for kind in ("Decoy", "Dummy"):
        pods.api.install_crd(group, kind)
        pods.create(kind.lower(), (), obj(kind, "absent", api_version=f"{group}/v1"))
    with watch() as watching:
        pods.api.apply(custom(pods.namespace, group))
        watching.await_workload(IP, "Fleet/top")
