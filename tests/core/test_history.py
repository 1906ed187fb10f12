import json
import pickle

import pytest

from resolver.core.answer import Miss
from resolver.core.walk import WalkEnd
from resolver.runtime.caches import AnswerCache
from testbed.clock import Clock
from testbed.objects import (
    container,
    deployment,
    node,
    obj,
    pod,
    record,
    service,
    uid_of,
)
from testbed.stores import ScriptedStore, as_message, resolver_over

IP = "10.0.0.1"


class Cluster:
    """Each write comes ten seconds after the last, and returns a time just after it."""

    def __init__(self, objects=(), **options):
        self.clock = Clock()
        self.store = ScriptedStore(objects, clock=self.clock, **options)
        self.resolver = resolver_over(self.store)
        self.cache = AnswerCache(self.resolver, self._name)

    def put(self, *objects):
        self.clock.advance(5)
        for value in objects:
            self.store.put(record(value))
        return self.clock.advance(5)

    def start(self, name, *owners, **fields):
        self.clock.advance(5)
        now = self.clock.stamp()
        value = pod(name, *owners, started=now, creationTimestamp=now, **fields)
        self.store.put(record(value))
        return value, self.clock.advance(5)

    def delete(self, *objects):
        self.clock.advance(5)
        for value in objects:
            self.store.delete(uid_of(value))
        return self.clock.advance(5)

    def age(self, seconds):
        self.clock.advance(seconds)
        self.store.expire()

    def name(self, key, at=None):
        fresh = self._name(self.resolve(key, at))
        assert fresh == (self.cache.at(key, at, self.clock.now()) if at else self.cache[key])
        return fresh

    def resolve(self, key, at=None):
        return self.resolver.resolve(key, self.clock.when(at))

    @staticmethod
    def _name(answer):
        if answer.lineage:
            return answer.lineage.workload.name + " (ended)" * answer.ended
        return answer.miss or answer.resource.name


def test_a_deleted_pod_keeps_its_whole_chain_for_the_retention():
    cron_job = obj("CronJob", "backup")
    job = obj("Job", "backup-1", cron_job)
    run = pod("run", job, ip=IP)
    cluster = Cluster([cron_job, job, run])
    cluster.delete(cron_job, job)
    cluster.age(3000)
    assert cluster.name(IP) == "backup"
    cluster.delete(run)
    cluster.age(590)
    assert cluster.name(IP) == "backup (ended)"
    assert cluster.resolve(IP).lineage.end is WalkEnd.COMPLETE
    cluster.age(10)
    assert cluster.name(IP) is Miss.NO_HOLDER
    assert cluster.store.counts().owners == 0


def test_a_pod_that_owns_pods_is_kept_for_them():
    application = obj("SparkApplication", "pi")
    driver = pod("driver", application)
    cluster = Cluster([application, driver, pod("executor", driver, ip=IP)])
    cluster.delete(application, driver)
    for _ in range(3):
        cluster.age(700)
    assert (cluster.name(IP), cluster.name("shop/driver")) == ("pi", Miss.NO_HOLDER)


def test_a_reused_address_gives_its_holder_at_each_time():
    cluster = Cluster()
    before = cluster.clock.advance(5)
    first, during_first = cluster.start("first", ip=IP)
    between = cluster.delete(first)
    _, during_second = cluster.start("second", ip=IP)
    assert [
        cluster.name(IP, at) for at in (before, during_first, between, during_second, None)
    ] == [
        Miss.NO_HOLDER,
        "first (ended)",
        Miss.NO_HOLDER,
        "second",
        "second",
    ]


def test_a_pod_that_started_first_but_was_addressed_later_does_not_reach_back():
    cluster = Cluster()
    first, _ = cluster.start("first", ip=IP)
    second, during_first = cluster.start("second")
    cluster.delete(first)
    cluster.put(second | {"status": second["status"] | {"podIP": IP}})
    assert cluster.name(IP, during_first) == "first (ended)"


def test_a_recreated_name_and_its_containers():
    cluster = Cluster()
    old, then = cluster.start("db-0", uid="old", container_ids={"app": "a" * 64})
    cluster.delete(old)
    _, now = cluster.start("db-0", uid="new", container_ids={"app": "b" * 64})
    lookups = [("shop/db-0", then), ("shop/db-0", now), ("shop/db-0", None), ("a" * 64, then)]
    uids = [cluster.resolve(key, at).pod.uid for key, at in lookups]
    assert uids == ["old", "new", "new", "old"]
    assert cluster.name("b" * 64, then) is Miss.NO_HOLDER


def test_times_that_cannot_be_known_say_so():
    cluster = Cluster([pod("old", ip=IP)])
    started = cluster.clock.time
    assert cluster.name(IP, started - 100) == "old"
    assert cluster.name("10.0.0.2", started - 100) is Miss.NOT_OBSERVED
    assert cluster.name("10.0.0.2", started - 601) is Miss.BEFORE_RETENTION
    assert cluster.name(IP, started + 60) is Miss.IN_THE_FUTURE
    cluster.store.fall_behind()
    assert cluster.name(IP, cluster.clock.advance(10)) is Miss.NOT_OBSERVED


def test_a_service_or_node_does_not_hold_its_address_before_it_exists():
    cluster = Cluster()
    old, then = cluster.start("old", ip=[IP, "fd00::1"])
    cluster.delete(old)
    stamp = cluster.clock.stamp()
    cluster.put(
        node("n", IP, creationTimestamp=stamp), service("s", "fd00::1", creationTimestamp=stamp)
    )
    assert [cluster.name(key) for key in (IP, "fd00::1")] == ["n", "s"]
    assert [cluster.name(key, then) for key in (IP, "fd00::1")] == ["old (ended)"] * 2


def test_history_is_bounded_in_count_and_eviction_is_counted():
    cluster = Cluster(max_history=2)
    times = []
    for number in range(5):
        value, during = cluster.start(f"p{number}", ip=IP)
        cluster.delete(value)
        times.append(during)
    assert (cluster.store.counts().pods, cluster.store.counts().evictions) == (2, 3)
    assert [cluster.name(IP, at) for at in times] == [Miss.NOT_OBSERVED] * 3 + [
        "p3 (ended)",
        "p4 (ended)",
    ]


def test_adoption_orphaning_and_relabelling_show_at_once():
    top, replica_set, child = deployment("web", ip=IP)
    name = child["metadata"]["name"]
    cluster = Cluster([top, replica_set, child])
    assert cluster.name(IP) == "web"
    cluster.put(obj("ReplicaSet", replica_set["metadata"]["name"]))
    assert cluster.name(IP) == "web-5d8f7c9b64"
    cluster.put(pod(name, ip=IP))
    assert cluster.name(IP) == name
    cluster.put(pod(name, replica_set, ip=IP), replica_set)
    assert cluster.name(IP) == "web"
    cluster.put(pod(name, replica_set, ip=IP, labels={"service.istio.io/workload-name": "alias"}))
    assert cluster.name(IP) == "alias"


def test_a_restarted_container_keeps_its_old_id_for_the_retention():
    cluster = Cluster([pod("a", container_ids={"app": "a" * 64})])
    cluster.put(pod("a", container_ids={"app": "b" * 64}))
    assert [cluster.resolve(c * 64).container.name for c in "ab"] == ["app", "app"]
    cluster.age(600)
    assert [cluster.name(c * 64) for c in "ab"] == [Miss.NO_HOLDER, "a"]


@pytest.mark.parametrize(
    ("update", "answer"),
    [
        ({"ip": "10.0.0.2"}, Miss.NO_HOLDER),
        ({"ip": ()}, Miss.NO_HOLDER),
        ({"ip": (), "phase": "Succeeded"}, "a (ended)"),
    ],
)
def test_an_address_that_changes_or_is_cleared(update, answer):
    cluster = Cluster([pod("a", ip=IP)])
    then = cluster.clock.advance(1)
    assert cluster.name(IP) == "a"
    now = cluster.put(pod("a", **update))
    assert cluster.name(IP) == answer
    assert cluster.name(IP, then).startswith("a")
    assert cluster.name(IP, now) is cluster.name("10.0.0.2", then) is Miss.NO_HOLDER


def test_a_host_port_is_not_held_before_the_pod_is_on_the_node():
    cluster, key = Cluster(), "192.0.2.1:443"
    spec = {"hostNetwork": True, "containers": [container("app", 443)]}
    old, _ = cluster.start("old", spec=spec)
    new, then = cluster.start("new", spec=spec, host_ip="")
    cluster.delete(old)
    now = cluster.put(new | {"status": new["status"] | {"hostIP": "192.0.2.1"}})
    assert [cluster.name(key, at) for at in (then, now)] == ["old (ended)", "new"]


def test_a_listed_pod_holds_its_address_only_since_its_container_started():
    clock = Clock()
    clock.advance(-60)
    state = {"terminated": {"startedAt": clock.stamp(), "finishedAt": Clock().stamp()}}
    statuses = {"containerStatuses": [{"name": "app", "state": state}]}
    cluster = Cluster([pod("late", ip=IP, phase="Succeeded", status=statuses)])
    assert [cluster.name(IP, clock.time + by) for by in (-30, 30)] == [
        Miss.NOT_OBSERVED,
        "late (ended)",
    ]


def test_a_pod_that_gave_up_its_address_yields_to_any_later_holder():
    cluster = Cluster([pod("terminating", ip=IP), pod("finished", ip=IP, phase="Failed")])
    cluster.put(
        pod("terminating", deletionTimestamp=cluster.clock.stamp()), pod("finished", phase="Failed")
    )
    later, _ = cluster.start("later", ip=IP)
    cluster.delete(later)
    assert cluster.name(IP) == "later (ended)"


def test_a_restore_makes_a_finished_pod_run_again():
    cluster = Cluster([pod("a", ip=IP)])
    cluster.put(pod("a", ip=IP, phase="Failed"))
    assert cluster.name(IP, cluster.put(pod("a", ip=IP))) == "a"


def test_one_pod_cannot_fill_the_history():
    victim = pod("victim", ip=IP)
    cluster = Cluster([victim], max_history=100)
    cluster.delete(victim)
    for edit in range(5):
        networks = json.dumps([{"ips": [f"10.9.{edit}.{last}" for last in range(200)]}])
        cluster.put(pod("noisy", annotations={"k8s.v1.cni.cncf.io/network-status": networks}))
    assert (cluster.name(IP), cluster.store.counts().evictions) == ("victim (ended)", 0)


def test_a_cluster_that_was_not_watched_then_is_not_passed_over():
    east = Cluster([pod("a", ip=IP), pod("b", ip="10.0.0.2")], name="east")
    west = ScriptedStore([pod("c", ip=IP)], clock=east.clock, name="west")
    east.resolver.add(west)
    west.fall_behind()
    now = east.clock.advance(5)
    assert east.name(IP, now) is Miss.NOT_OBSERVED
    assert east.resolve("10.0.0.2", now).unsearched == ("west",)


def test_an_owner_is_awaited_for_as_long_as_its_watch_is_broken():
    cluster = Cluster()
    cluster.store.owner_source.is_current = lambda kind: False
    cluster.put(pod("a", obj("Job", "late"), ip=IP))
    cluster.age(100)
    assert cluster.resolve(IP).lineage.end is WalkEnd.OWNER_NOT_SEEN
    cluster.store.owner_source.is_current = lambda kind: True
    cluster.age(31)
    assert cluster.resolve(IP).lineage.end is WalkEnd.OWNER_GONE


def test_a_pod_s_own_timestamps_answer_beyond_the_retention():
    cluster = Cluster()
    _, soon_after = cluster.start("web", ip=IP)
    cluster.age(86_400)
    assert cluster.name(IP, soon_after) == cluster.name("shop/web", soon_after) == "web"
    assert cluster.name(IP, soon_after - 60) is Miss.BEFORE_RETENTION


def test_a_miss_that_is_kept_still_ages_out_of_the_retention():
    cluster = Cluster()
    then = cluster.clock.advance(5)
    assert cluster.name(IP, then) is Miss.NO_HOLDER
    cluster.age(601)
    assert cluster.name(IP, then) is Miss.BEFORE_RETENTION


@pytest.mark.parametrize("make", [node, service])
def test_a_deleted_node_or_service_has_a_history(make):
    first = make("first", IP)
    cluster = Cluster([first])
    during_first = cluster.clock.advance(5)
    between = cluster.delete(first)
    assert cluster.name(IP) is Miss.NO_HOLDER
    cluster.clock.advance(5)
    during_second = cluster.put(make("second", IP, creationTimestamp=cluster.clock.stamp()))
    times = (during_first, between, during_second)
    assert [cluster.name(IP, at) for at in times] == ["first", Miss.NO_HOLDER, "second"]
    cluster.age(600)
    assert cluster.store.counts().history_records == 0
    assert cluster.name(IP, during_first) is Miss.BEFORE_RETENTION


def test_a_renumbered_node_has_each_address_only_for_its_time():
    cluster = Cluster([node("n", IP)])
    before = cluster.clock.advance(5)
    after = cluster.put(node("n", "10.0.0.2"))
    assert [cluster.name(IP, at) for at in (before, after)] == ["n", Miss.NO_HOLDER]
    assert [cluster.name("10.0.0.2", at) for at in (before, after)] == [Miss.NO_HOLDER, "n"]


def test_a_node_that_is_only_inferred_has_its_address_while_its_pods_run():
    cluster = Cluster()
    before = cluster.clock.advance(5)
    only, during = cluster.start("only", ip=IP)
    after = cluster.delete(only)
    names = [cluster.name("192.0.2.1", at) for at in (before, during, after)]
    assert names == [Miss.NO_HOLDER, "node-1", Miss.NO_HOLDER]


def test_a_pod_stops_holding_its_address_when_it_finishes_and_not_when_that_is_reported():
    cluster = Cluster([pod("job", ip=IP)])
    finished_at = cluster.clock.advance(10)
    state = {"terminated": {"finishedAt": cluster.clock.stamp()}}
    statuses = {"containerStatuses": [{"name": "app", "state": state}]}
    cluster.put(pod("job", ip=IP, phase="Succeeded", status=statuses))
    names = [cluster.name(IP, finished_at + by) for by in (-1, 0.5, 2)]
    assert names == ["job (ended)", "job (ended)", Miss.NO_HOLDER]


def test_an_answer_is_a_value_with_its_interval():
    cluster = Cluster()
    value, during = cluster.start("web", ip=IP)
    answer = cluster.resolve(IP, during)
    assert (answer.since, answer.until) == (during - 5, float("inf"))
    cluster.delete(value)
    assert (answer.ended, cluster.resolve(IP, during).until) == (False, during + 5)
    assert as_message(pickle.loads(pickle.dumps(answer))) == as_message(answer)
