"""The attributes that rules turn on, and the rules that stand in for the Collector's preset."""

from pathlib import Path

import pytest

from resolver.core.errors import InputError
from resolver.sources.files.rules_file import load_rules
from testbed import objects as o
from testbed.clock import Clock
from testbed.history import Recording, just_listed
from testbed.stores import ScriptedStore, resolver_of, resolver_over
from tests.protocols.otlp.inline import Inline
from tests.protocols.otlp.messages import attributes, timed

PRESET = Path(__file__).parents[3] / "deploy/workload-resolver/files/collector-preset.yaml"
IP = "10.0.0.1"
BY_IP = {"k8s.pod.ip": IP}
NAME, INSTANCE = "app.kubernetes.io/name", "app.kubernetes.io/instance"
SYSTEM = o.obj("Namespace", "kube-system", namespace="")


@pytest.fixture
def rules_with(tmp_path):
    """The preset's rules, and then a `telemetry` part of the test's own."""

    def load(telemetry="{}"):
        path = tmp_path / "rules.yaml"
        path.write_text(f"{PRESET.read_text()}---\nexpose: {{labels: []}}\ntelemetry: {telemetry}")
        return load_rules(path)

    return load


@pytest.fixture(params=["protobuf", "json"])
def proxy_for(request, rules_with):
    def build(objects, telemetry="{}"):
        resolver = resolver_of(objects, rules=rules_with(telemetry))
        return Inline(resolver, as_json=request.param == "json")

    return build


def put(proxy, value):
    proxy.resolver.stores[""].put(o.record(value, proxy.resolver.rules))


def test_the_preset_adds_the_service_the_container_and_the_cluster(proxy_for):
    objects = [SYSTEM, *o.deployment("cart", ip=IP, started=o.LATER)]
    usual = Inline(resolver_of(objects)).enrich(BY_IP)
    assert proxy_for(objects).enrich(BY_IP) == usual | {
        "k8s.cluster.uid": o.uid_of(SYSTEM),
        "k8s.container.name": "app",
        "k8s.pod.start_time": o.START,
        "service.instance.id": "shop.cart-5d8f7c9b64-x2k4p.app",
        "service.namespace": "shop",
        "service.version": "1",
    }


@pytest.mark.parametrize(
    ("labels", "annotated", "expected"),
    [
        ({NAME: "n", INSTANCE: "i"}, "a", "a"),
        ({NAME: "n", INSTANCE: "i"}, "", "i"),
        ({NAME: "n", INSTANCE: ""}, "", "n"),
        ({}, "", "p"),
    ],
)
def test_the_service_is_named_in_the_conventions_order(proxy_for, labels, annotated, expected):
    annotations = {"resource.opentelemetry.io/service.name": annotated}
    proxy = proxy_for([o.pod("p", ip=IP, labels=labels, annotations=annotations)])
    assert proxy.enrich(BY_IP)["service.name"] == expected


def test_a_service_is_not_named_after_a_job_whose_cron_job_may_yet_arrive(proxy_for):
    cron = o.obj("CronJob", "report")
    job, proxy = o.obj("Job", "report-123", cron), proxy_for([cron])
    put(proxy, o.pod("report-123-abcde", job, ip=IP))
    assert "service.name" not in proxy.enrich(BY_IP)
    put(proxy, job)
    assert proxy.enrich(BY_IP)["service.name"] == "report"


def test_a_container_that_the_sender_disputes_gives_no_instance_or_version(proxy_for):
    proxy = proxy_for([o.pod("p", ip=IP, container_ids={"app": "a" * 64})])
    got = proxy.enrich({"container.id": "a" * 64, "k8s.container.name": "other"})
    assert got["k8s.pod.name"] == "p"
    assert not {"service.instance.id", "service.version", "container.image.name"} & got.keys()


def test_owners_labels_are_copied_and_follow_their_objects(proxy_for):
    top, *others = o.deployment("cart", ip=IP)
    top["metadata"] |= {"labels": {"team": "a", "other": "x"}, "annotations": {"page": "b"}}
    telemetry = "{deployment: {labels: [team]}, workload: {annotations: [{key: page, as: pager}]}}"
    proxy = proxy_for([top, *others], telemetry)
    got = proxy.enrich(BY_IP)
    assert (got["k8s.deployment.label.team"], got["pager"]) == ("a", "b")
    assert "x" not in got.values()
    top["metadata"]["labels"] = {"team": "c"}
    put(proxy, top)
    assert proxy.enrich(BY_IP)["k8s.deployment.label.team"] == "c"


@pytest.mark.parametrize("holder", ["deployment", "workload", "namespace", "node"])
def test_nothing_stands_in_for_a_label_that_cannot_be_read(proxy_for, holder):
    _, *others = o.deployment("cart", ip=IP)
    proxy = proxy_for(others, f"{{{holder}: {{labels: [{{key: name, as: service.name}}]}}}}")
    got = proxy.enrich(BY_IP)
    assert got["k8s.deployment.name"] == "cart"
    assert "service.name" not in got


def test_a_wildcard_target_cannot_forge_identity(proxy_for):
    labels = {"team": "a", "k8s.job.name": "bank"}
    telemetry = "{pod: {labels: [{key: '*', as: '*'}, {key: 't*', as: 'k8s.pod.labels.t*'}]}}"
    got = proxy_for([o.pod("p", ip=IP, labels=labels)], telemetry).enrich(BY_IP)
    assert got["team"] == got["k8s.pod.labels.team"] == "a"
    assert "k8s.job.name" not in got


def test_a_resource_that_names_only_a_node_or_a_namespace(proxy_for):
    node = o.node("node-1", "192.0.2.1", labels={"zone": "a"})
    shop = o.obj("Namespace", "shop", namespace="", labels={"team": "b"})
    telemetry = "{attributes: [k8s.node.uid], node: {labels: [zone]}, namespace: {labels: [team]}}"
    proxy = proxy_for([SYSTEM, node, shop], telemetry)
    of_node, of_shop = {"k8s.node.name": "node-1"}, {"k8s.namespace.name": "shop"}
    added = {"k8s.node.label.zone": "a", "k8s.node.uid": o.uid_of(node)}
    assert proxy.enrich(of_node) == of_node | added
    added = {"k8s.namespace.label.team": "b", "service.namespace": "shop"}
    assert proxy.enrich(of_shop) == of_shop | added
    put(proxy, o.node("node-1", "192.0.2.1", labels={"zone": "c"}))
    assert proxy.enrich(of_node)["k8s.node.label.zone"] == "c"
    for other in ("k8s.cluster.uid", "k8s.node.uid", "k8s.pod.name"):
        assert proxy.enrich(of_node | {other: "another"}) == of_node | {other: "another"}


def test_each_cluster_gives_its_own_name_and_nodes(rules_with):
    rules = rules_with("{attributes: [k8s.cluster.name], node: {labels: [zone]}}")
    east, west = (
        ScriptedStore([o.node("n", labels={"zone": name}), *pods], name=name, rules=rules)
        for name, pods in (("east", []), ("west", [o.pod("p", ip=IP)]))
    )
    proxy, node = Inline(resolver_over(east, west)), {"k8s.node.name": "n"}
    assert proxy.enrich(BY_IP)["k8s.cluster.name"] == "west"
    assert proxy.enrich(node) == node
    assert proxy.enrich(node | {"k8s.cluster.name": "east"})["k8s.node.label.zone"] == "east"


def test_an_address_from_a_cluster_with_another_uid_is_not_ours(proxy_for):
    proxy = proxy_for([SYSTEM, o.pod("p", ip=IP)])
    assert "k8s.pod.name" in proxy.enrich(BY_IP | {"k8s.cluster.uid": o.uid_of(SYSTEM)})
    assert "k8s.pod.name" not in proxy.enrich(BY_IP | {"k8s.cluster.uid": "another"})


def test_other_attributes_hold_the_address_only_on_request(proxy_for):
    objects = [o.pod("p", ip=IP), o.pod("q", ip="10.0.0.2")]
    assert proxy_for(objects).enrich({"ip": IP}) == {"ip": IP}
    proxy = proxy_for(objects, "{addressAttributes: [ip, host.name]}")
    resources = [{"ip": IP, "host.name": "10.0.0.2"}, {"host.name": IP}, {"host.name": "p"}]
    resources.append({"ip": IP, "k8s.pod.ip": "10.0.0.2"})
    assert [proxy.enrich(each).get("k8s.pod.name") for each in resources] == ["p", "p", None, "q"]


def current_and_late(tmp_path, rules_then, rules_now):
    """What one resource gets while its pod runs, and a day later from the history."""
    api, clock = o.service("kubernetes", "10.96.0.1", namespace="default"), Clock()
    labels = {INSTANCE: "blue", "app.kubernetes.io/version": "7", "otel/service.version": "8"}
    top, *others = o.deployment("cart", ip=IP, labels=labels)
    top["metadata"] |= {"labels": {"team": "a"}, "annotations": {"page": "b"}}
    request, got = timed("traces", (BY_IP, clock.time + 0.5)), []
    for objects, rules in (([top, *others], rules_then), ([], rules_now)):
        store = ScriptedStore([api, SYSTEM, *objects], clock=clock, rules=rules, name="main")
        replica = Recording(tmp_path / "history.db", just_listed(store))
        clock.advance(10)
        replica.flush()
        proxy = Inline(replica.backend.resolver, backend=replica.backend)
        got.append(attributes(replica.run(proxy.export(request))))
        replica.close()
        clock.advance(86_400)
    return got


def test_late_data_gets_what_current_data_got(rules_with, tmp_path):
    rules = rules_with("{deployment: {labels: [team]}, workload: {annotations: [page]}}")
    current, late = current_and_late(tmp_path, rules, rules)
    assert late == current
    assert (late["service.name"], late["k8s.deployment.label.team"]) == ("blue", "a")
    assert late["k8s.workload.annotation.page"] == "b"


@pytest.mark.parametrize(
    ("added", "lost"),
    [
        ("{pod: {labels: [{key: app.kubernetes.io/instance, as: service.name}]}}", "service.name"),
        ("{pod: {labels: [{key: otel/*, as: '*'}]}}", "service.version"),
        ("{pod: {annotations: [{key: release, as: service.version}]}}", "service.version"),
        ("{deployment: {labels: [{key: team, as: service.name}]}}", "service.name"),
        ("{workload: {annotations: [{key: page, as: service.name}]}}", "service.name"),
        ("{statefulset: {labels: [{key: team, as: service.name}]}}", None),
    ],
)
def test_no_weaker_source_stands_in_for_a_label_that_was_not_stored(tmp_path, added, lost):
    path, rules = tmp_path / "rules.yaml", []
    first = "expose: {labels: []}"
    for text in ("{}", added):
        path.write_text(
            f"{first}\ntelemetry: {{attributes: [service.version]}}\n---\ntelemetry: {text}"
        )
        rules.append(load_rules(path))
    current, late = current_and_late(tmp_path, *rules)
    assert {"service.name", "service.version", "k8s.workload.name"} <= current.keys()
    assert lost not in late
    assert late.items() <= current.items()
    assert all(key.startswith("service.") for key in current.keys() - late.keys())
    assert lost or late == current


@pytest.mark.parametrize(
    ("telemetry", "complaint"),
    [
        ("{attributes: [service.nam]}", "'service.nam' is not one of k8s.cluster.name, "),
        ("{serviceName: label}", "'label' is not one of workload, owner"),
        ("{job: {labels: [{key: a}]}}", "telemetry.job.labels: write a key alone, or"),
        ("{pod: {labels: [{key: a*, as: b}]}}", "both or neither"),
        ("{pod: {labels: [{key: a, name: b}]}}", "unknown key"),
        ("{addressAttributes: ip}", "must be a list"),
    ],
)
def test_a_mistake_in_the_rules_is_named(rules_with, telemetry, complaint):
    with pytest.raises(InputError, match=complaint):
        rules_with(telemetry)
