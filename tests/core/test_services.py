"""Services, nodes' other addresses and short IDs, as a cluster changes under a cache."""

import json
from math import inf

from resolver.core.answer import Miss, Outcome
from resolver.core.records import POD
from resolver.core.time.coverage import Collection
from resolver.core.time.window import Arrival, Window
from resolver.runtime.caches import AnswerCache
from testbed.objects import deployment, node, obj, pod, record, ref, service
from testbed.stores import resolver_of
from tests.core.test_history import Cluster

CLUSTER_IP = "10.96.0.1"


class Behind(Cluster):
    """Its `name` is that of the workload behind a Service."""

    @staticmethod
    def _name(answer):
        assert answer.outcome is Outcome.SERVICE
        return answer.behind and answer.behind.name


def selecting(name="web", address=CLUSTER_IP, **selector):
    return service(name, address, spec={"selector": selector})


def test_a_time_gets_the_selector_of_that_time():
    blue, green = (deployment(name, labels={"colour": name}) for name in ("blue", "green"))
    cluster = Behind([*blue, *green, selecting(colour="blue")])
    before, after = cluster.put(), cluster.put(selecting(colour="green"))
    assert [cluster.name(CLUSTER_IP, at) for at in (before, after, None)] == [
        "blue",
        "green",
        "green",
    ]
    cluster.put(*deployment("late", labels={"colour": "blue"}))
    assert cluster.name(CLUSTER_IP, before) is None


def test_a_pod_that_was_relabelled_still_counts_for_the_time_before():
    stable, canary = (deployment(name, labels={"app": "web"}) for name in ("stable", "canary"))
    cluster = Behind([*stable, *canary, selecting(app="web")])
    both, one = cluster.put(), cluster.put(deployment("canary", labels={"app": "off"})[-1])
    assert (cluster.name(CLUSTER_IP, both), cluster.name(CLUSTER_IP, one)) == (None, "stable")


def test_a_pod_is_not_behind_a_service_before_it_has_the_label():
    cluster = Behind([pod("a"), selecting(app="web")])
    before, after = cluster.put(), cluster.put(pod("a", labels={"app": "web"}))
    assert (cluster.name(CLUSTER_IP, before), cluster.name(CLUSTER_IP, after)) == (None, "a")


def test_a_new_service_does_not_hide_an_owners_change_from_another():
    objects = deployment("old", labels={"app": "web"})
    cluster = Behind([*objects, selecting(app="web")])
    assert cluster.name(CLUSTER_IP) == "old"
    cluster.put(selecting("second", "10.96.0.2", app="web"))
    adopter = obj("Deployment", "new")
    cluster.put(adopter, obj("ReplicaSet", objects[1]["metadata"]["name"], adopter))
    assert cluster.name(CLUSTER_IP) == "new"


def test_a_tunnel_or_load_balancer_is_not_known_to_be_older_than_our_first_list():
    cluster = Cluster()
    writer, listed = cluster.store.writer, cluster.clock.advance(60)
    writer.set_status(cluster.store.status._replace(is_snapshot=False))
    writer.add_gap(Collection(POD), -inf, listed)
    tunnel = node("n", "192.0.2.7", annotations={"ovn.kubernetes.io/ip_address": "10.0.0.7"})
    for value in (tunnel, service("web", CLUSTER_IP, spec={"externalIPs": ["203.0.113.7"]})):
        writer.put(record(value), Arrival(Window(-inf, listed, False), cluster.clock.monotonic()))
    keys, later = ("192.0.2.7", CLUSTER_IP, "10.0.0.7", "203.0.113.7"), cluster.put()
    assert [cluster.name(key, later) for key in keys] == ["n", "web", "n", "web"]
    unknown = Miss.NOT_OBSERVED
    assert [cluster.name(key, listed - 30) for key in keys] == ["n", "web", unknown, unknown]


def test_an_annotation_takes_no_address_of_a_node_a_service_or_a_running_pod():
    tunnel = node("n", "192.0.2.7", annotations={"ovn.kubernetes.io/ip_address": "10.0.0.7"})
    outer = service("web", CLUSTER_IP, spec={"externalIPs": ["203.0.113.7"]})
    cluster = Cluster([tunnel, outer, pod("owner", ip="10.0.0.1")])
    holders = {"192.0.2.7": "n", "10.0.0.7": "n", CLUSTER_IP: "web", "203.0.113.7": "web"}
    holders |= {"10.0.0.1": "owner", "10.0.0.2": "greedy"}
    claimed = {"cni.projectcalico.org/podIPs": ",".join(holders)}
    _, then = cluster.start("greedy", phase="Pending", annotations=claimed)
    for at in (None, then):
        assert {key: cluster.name(key, at) for key in holders} == holders


def test_a_short_id_follows_its_containers():
    cluster, start = Cluster(), "ab" * 6
    cache = AnswerCache(
        cluster.resolver, lambda found: found.pod.name if found.pod else found.outcome
    )
    keys = (start, f"containerd://{start}1")
    assert [cache[key] for key in keys] == [Outcome.UNKNOWN] * 2
    first, _ = cluster.start("a", container_ids={"app": start + "1" * 52})
    assert [cache[key] for key in keys] == ["a", "a"]
    cluster.start("b", container_ids={"app": start + "2" * 52})
    assert [cache[key] for key in keys] == [Outcome.AMBIGUOUS, "a"]
    cluster.delete(first)
    cluster.age(700)
    assert [cache[key] for key in keys] == ["b", Outcome.UNKNOWN]


def test_an_annotated_owner_is_never_taken_for_one_of_the_cluster():
    real = obj("StatefulSet", "payments")
    owners = json.dumps([ref(real, name="db")])
    resolver = resolver_of(
        [real, pod("a", annotations={"vcluster.loft.sh/owner-references": owners})]
    )
    assert resolver.with_owner(resolver.resolve("shop/a"), "StatefulSet").owner.name == "db"


def test_selectors_may_name_any_number_of_label_keys():
    keys = [f"key-{number}" for number in range(40)]
    services = [selecting(key, f"10.96.1.{n}", **{key: "x"}) for n, key in enumerate(keys)]
    cluster = Behind([*(pod(key, labels={key: "x"}) for key in keys), *services])
    cluster.put(pod("key-0"), pod("key-39"), selecting(**{"key-0": "x"}))
    cluster.put(pod("late", labels={"key-0": "x"}))
    behind = [cluster.name(f"{name}.shop.svc") for name in ("web", *keys)]
    assert behind == ["late", "late", *keys[1:-1], None]
