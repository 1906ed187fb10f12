"""What a matched resource gets."""

import asyncio

import pytest

from resolver.protocols.otlp import edits
from resolver.sources.files.rules_file import load_rules
from testbed import objects as o
from testbed.stores import resolver_of
from tests.protocols.otlp.inline import Inline
from tests.protocols.otlp.messages import attributes, traces

IP = "10.0.0.1"
BY_IP = {"k8s.pod.ip": IP}


@pytest.fixture(params=["protobuf", "json"])
def proxy_for(request):
    def build(objects, **options):
        return Inline(resolver_of(objects, **options), as_json=request.param == "json")

    return build


def test_a_deployments_pod(proxy_for):
    top, replica_set, pod = objects = o.deployment("cart", ip=IP)
    assert proxy_for(objects).enrich(BY_IP) == BY_IP | {
        "k8s.namespace.name": "shop",
        "k8s.pod.name": "cart-5d8f7c9b64-x2k4p",
        "k8s.pod.uid": o.uid_of(pod),
        "k8s.pod.start_time": o.START,
        "k8s.node.name": "node-1",
        "k8s.replicaset.name": "cart-5d8f7c9b64",
        "k8s.replicaset.uid": o.uid_of(replica_set),
        "k8s.deployment.name": "cart",
        "k8s.deployment.uid": o.uid_of(top),
        "k8s.workload.name": "cart",
        "k8s.workload.kind": "Deployment",
        "service.name": "cart",
        "container.image.name": "registry.example/app",
        "container.image.tag": "1",
        "container.image.tags": ["1"],
    }


def test_only_built_in_kinds_get_their_own_keys(proxy_for):
    kruise = o.obj("StatefulSet", "db", api_version="apps.kruise.io/v1beta1")
    got = proxy_for([kruise, o.pod("db-0", kruise, ip=IP)]).enrich(BY_IP)
    assert (got["k8s.workload.kind"], got["k8s.workload.name"]) == ("StatefulSet", "db")
    assert "k8s.statefulset.name" not in got


def test_an_inferred_deployment_has_no_uid(proxy_for):
    pod = o.deployment("cart", ip=IP, labels={"pod-template-hash": "5d8f7c9b64"})[2]
    got = proxy_for([pod]).enrich(BY_IP)
    assert got["k8s.deployment.name"] == "cart"
    assert "k8s.deployment.uid" not in got


def test_a_workload_that_may_yet_change_is_left_out(proxy_for):
    cron = o.obj("CronJob", "report")
    job = o.obj("Job", "report-123", cron)
    proxy = proxy_for([cron])
    store = proxy.resolver.stores[""]
    store.put(o.record(o.pod("report-123-abcde", job, ip=IP)))
    got = proxy.enrich(BY_IP)
    assert got["k8s.job.name"] == "report-123"
    assert not {"k8s.workload.name", "k8s.workload.kind", "service.name"} & got.keys()
    store.put(o.record(job))
    got = proxy.enrich(BY_IP)
    assert got["k8s.workload.name"] == got["k8s.cronjob.name"] == got["service.name"] == "report"


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        ("", "cart"),
        (None, "cart"),
        ("unknown_service", "cart"),
        ("unknown_service:java", "cart"),
        ("unknown_services", "unknown_services"),
        ("mine", "mine"),
        (0, 0),
    ],
)
def test_only_an_empty_or_placeholder_service_name_is_replaced(proxy_for, sent, expected):
    proxy = proxy_for(o.deployment("cart", ip=IP))
    assert proxy.enrich({"service.name": sent} | BY_IP)["service.name"] == expected


def test_the_senders_own_deployment_does_not_get_our_uid(proxy_for):
    proxy = proxy_for(o.deployment("cart", ip=IP))
    assert "k8s.deployment.uid" in proxy.enrich(BY_IP | {"k8s.deployment.name": "cart"})
    got = proxy.enrich(BY_IP | {"k8s.deployment.name": "basket"})
    assert got["k8s.deployment.name"] == "basket"
    assert "k8s.deployment.uid" not in got
    assert proxy.enrich(BY_IP)["k8s.deployment.name"] == "cart"


def test_annotations_name_the_service_but_cannot_forge_identity(proxy_for):
    given = {"service.name": "basket", "team": 'a "b"\n', "k8s.workload.name": "bank"}
    given |= {"k8s.statefulset.name": "bank", "container.id": "f" * 64}
    annotations = {f"resource.opentelemetry.io/{key}": value for key, value in given.items()}
    proxy = proxy_for(o.deployment("cart", ip=IP, annotations=annotations))
    got = proxy.enrich(BY_IP | {"service.name": "unknown_service"})
    assert (got["service.name"], got["team"]) == ("basket", given["team"])
    assert got["k8s.workload.name"] == "cart"
    assert not {"k8s.statefulset.name", "container.id"} & got.keys()
    assert proxy.enrich(BY_IP | {"service.name": "mine"})["service.name"] == "mine"


@pytest.mark.parametrize(
    ("image", "name", "tag"),
    [
        ("nginx", "nginx", "latest"),
        ("registry.example:5000/a/b", "registry.example:5000/a/b", "latest"),
        ("registry.example:5000/a/b:v2@sha256:00ff", "registry.example:5000/a/b", "v2"),
        ("b@sha256:00ff", "b", None),
    ],
)
def test_the_container_is_known_by_its_id_or_name(proxy_for, image, name, tag):
    spec = {"containers": [o.container("app"), o.container("side", image=image)]}
    proxy = proxy_for([o.pod("p", ip=IP, spec=spec, container_ids={"side": "a" * 64})])
    for resource in ({"container.id": "a" * 64}, BY_IP | {"k8s.container.name": "side"}):
        got = proxy.enrich(resource)
        assert got["k8s.container.name"] == "side"
        assert (got["container.image.name"], got.get("container.image.tag")) == (name, tag)
    assert "container.image.name" not in proxy.enrich(BY_IP)


def test_listed_labels_and_annotations_follow_their_objects(proxy_for, tmp_path):
    (path := tmp_path / "rules.yaml").write_text(
        """
        expose: {annotations: [exposed]}
        telemetry:
          pod: {labels: [app*], annotations: [owner]}
          namespace: {labels: [tier], annotations: [cost]}
          node: {labels: [zone]}
        """
    )
    rules = load_rules(path)
    hidden = {"exposed": "x", "secret": "x"}
    objects = [
        o.pod("p", ip=IP, labels={"app": "", **hidden}, annotations={"owner": "me", **hidden}),
        o.node("node-1", "192.0.2.1", labels={"zone": "a", **hidden}),
    ]
    proxy = proxy_for(objects, rules=rules)

    def listed():
        got = proxy.enrich(BY_IP)
        return {key: got[key] for key in got if ".label." in key or ".annotation." in key}

    of_pod = {"k8s.pod.label.app": "", "k8s.pod.annotation.owner": "me"}
    assert listed() == of_pod | {"k8s.node.label.zone": "a"}
    for changed in (
        o.node("node-1", "192.0.2.1", labels={"zone": "b"}),
        o.obj("Namespace", "shop", namespace="", labels={"tier": "1"}, annotations={"cost": "7"}),
    ):
        proxy.resolver.stores[""].put(o.record(changed, rules))
    assert listed() == of_pod | {
        "k8s.node.label.zone": "b",
        "k8s.namespace.label.tier": "1",
        "k8s.namespace.annotation.cost": "7",
    }


def test_a_request_that_would_grow_too_much_goes_on_as_it_came():
    proxy = Inline(resolver_of(o.deployment("cart", ip=IP)), max_growth=5000)
    request = traces(*[BY_IP] * 100)
    assert asyncio.run(proxy.export(request)) == request
    assert proxy.counted("otlp_requests") == {"forwarded_unenriched": 1}


def test_more_resources_than_are_remembered_are_all_enriched(monkeypatch):
    monkeypatch.setattr(edits, "MAX_KEPT_BYTES", 1_000_000)
    proxy = Inline(resolver_of(o.deployment("cart", ip=IP)))
    sent = asyncio.run(proxy.export(traces(*[BY_IP | {"process.pid": n} for n in range(3000)])))
    assert {attributes(sent, n)["k8s.workload.name"] for n in range(3000)} == {"cart"}
    assert len(proxy.proxy._editor._kept) < 3000
