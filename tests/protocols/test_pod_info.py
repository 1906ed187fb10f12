import asyncio
import json
import urllib.parse
import urllib.request
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from resolver.protocols.pod_info import PodInfo
from testbed import objects as o
from testbed.binaries import require
from testbed.child import Child
from testbed.server import Server
from testbed.stores import ScriptedStore, backend_of, resolver_over
from testbed.waiting import eventually, free_port
from tests.examples import examples

RULES = Path(__file__).parents[2] / "deploy/prometheus/workload-rules.yaml"
ODD_NAME = 'a"b\\n\nc'


def pieces(*stores):
    async def scrape():
        return [piece async for piece in PodInfo(backend_of(resolver_over(*stores))).scrape()]

    return asyncio.run(scrape())


def series(*stores):
    (family,) = text_string_to_metric_families(b"".join(pieces(*stores)).decode())
    return [sample.labels for sample in family.samples]


def workloads(store):
    return [(each["pod"], each["workload_type"], each["workload"]) for each in series(store)]


def test_types_are_spelled_as_the_mixin_spells_them():
    kinds = ["Deployment", "ReplicaSet", "DaemonSet", "StatefulSet", "Job", "CronJob", "Rollout"]
    owners = [o.obj(kind, "top") for kind in kinds]
    node = o.node("node-1", "192.0.2.1")
    pods = [o.pod(f"pod-{index}", owner) for index, owner in enumerate(owners)]
    store = ScriptedStore([*owners, node, *pods, o.pod("bare"), o.pod("etcd-node-1", node)])
    assert [(kind, name) for _, kind, name in workloads(store)] == [
        *((kind, "top") for kind in ["deployment", "replicaset", "daemonset", "statefulset"]),
        *((kind, "top") for kind in ["job", "CronJob", "Rollout"]),
        ("barepod", "bare"),
        ("staticpod", "etcd"),
    ]


def test_a_name_has_one_series_and_a_deleted_pod_none():
    old_owner, new_owner = o.obj("StatefulSet", "old"), o.obj("StatefulSet", "new")
    store = ScriptedStore([old_owner, new_owner, o.pod("db-0", old_owner, uid="first")])
    store.put(o.record(o.pod("db-0", new_owner, uid="second", started=o.LATER)))
    assert workloads(store) == [("db-0", "statefulset", "new")]
    store.delete("first")
    assert workloads(store) == [("db-0", "statefulset", "new")]
    store.delete("second")
    assert workloads(store) == []


def test_a_pod_is_left_out_until_its_workload_is_settled():
    cron_job = o.obj("CronJob", "backup")
    job = o.obj("Job", "backup-1", cron_job)
    store = ScriptedStore([cron_job, o.obj("Job", "other")])
    store.put(o.record(o.pod("backup-1-x", job)))
    assert workloads(store) == []
    store.put(o.record(job))
    assert workloads(store) == [("backup-1-x", "CronJob", "backup")]


def test_clusters_are_told_apart_and_a_scrape_comes_in_pieces():
    pods = [o.pod(f"pod-{index}") for index in range(500)]
    stores = [ScriptedStore(pods, name=name) for name in ("east", "west")]
    assert [each["cluster"] for each in series(*stores)] == ["east"] * 500 + ["west"] * 500
    assert max(piece.count(b"\n") for piece in pieces(*stores)) <= 200


@examples(50)
@given(st.text('a"\\\n{}, =é#n', min_size=1))
def test_any_name_stays_one_label_value(name):
    owner = o.obj("Widget", name)
    assert workloads(ScriptedStore([owner, o.pod("pod", owner)])) == [("pod", "Widget", name)]


def test_a_real_prometheus_records_one_series_for_each_pod(snapshot, tmp_path):
    odd = o.obj("Widget", ODD_NAME)
    common = [*o.deployment("cart"), odd, o.pod("odd", odd)]
    # The replicas disagree about one pod.
    paths = [snapshot([*common, o.pod("moved", o.obj("StatefulSet", name))]) for name in "ab"]
    address, direct = f"127.0.0.1:{free_port()}", urllib.request.ProxyHandler({})
    query = urllib.parse.urlencode({"query": "namespace_workload_pod:kube_pod_owner:relabel"})

    def ask(query):
        url = f"http://{address}/api/v1/query?{query}"
        with urllib.request.build_opener(direct).open(url, timeout=5) as response:
            return [each["metric"] for each in json.load(response)["data"]["result"]]

    with (
        Server("--snapshot", paths[0], "--pod-info-metric") as first,
        Server("--snapshot", paths[1], "--pod-info-metric") as second,
    ):
        targets = [{"targets": [first.admin, second.admin], "labels": {"namespace": "resolver"}}]
        config = {
            "global": {"scrape_interval": "200ms", "evaluation_interval": "200ms"},
            "rule_files": [str(RULES)],
            "scrape_configs": [{"job_name": "us", "honor_labels": True, "static_configs": targets}],
        }
        (tmp_path / "config.yaml").write_text(json.dumps(config))
        flags = [
            f"--config.file={tmp_path}/config.yaml",
            f"--storage.tsdb.path={tmp_path}/data",
            f"--web.listen-address={address}",
        ]
        prometheus = Child([require("prometheus"), *flags], tmp_path / "log")
        try:
            prometheus.start(lambda: True)
            # The rule has run twice since both replicas were first scraped.
            both = urllib.parse.urlencode({"query": "resolver_pod_workload_info offset 500ms"})
            eventually(lambda: len(ask(both)) == 6, timeout=40, ignoring=(OSError,))
            recorded = eventually(lambda: ask(query))
        finally:
            prometheus.kill()
    assert sorted((each["namespace"], each["pod"], each["workload_type"]) for each in recorded) == [
        ("shop", "cart-5d8f7c9b64-x2k4p", "deployment"),
        ("shop", "moved", "statefulset"),
        ("shop", "odd", "Widget"),
    ]
    assert {"cart", ODD_NAME} < {each["workload"] for each in recorded}
