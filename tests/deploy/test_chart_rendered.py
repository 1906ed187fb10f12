"""What the chart renders and refuses, with no cluster."""

import tomllib

import pytest
import yaml

from resolver.sources.files.rules_file import load_rules
from tests.deploy.chart import CHART, ROOT, helm, refusal, render


def container_of(objects):
    return objects["Deployment"][0]["spec"]["template"]["spec"]["containers"][0]


def test_it_passes_lint_and_names_this_version():
    done = helm("lint", "--strict", CHART)
    assert done.returncode == 0, done.stdout
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert container_of(render())["image"] == f"workload-resolver:{version}"


def test_the_defaults_are_replicated_and_closed():
    objects = render()
    (deployment,) = objects["Deployment"]
    arguments = container_of(objects)["args"]
    assert deployment["spec"]["replicas"] == 2
    assert objects["PodDisruptionBudget"][0]["spec"]["maxUnavailable"] == 1
    assert [each["spec"].get("clusterIP") for each in objects["Service"]] == [None, "None"]
    assert "--shutdown-delay=10s" in arguments
    assert deployment["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] > 10
    assert "--tls-client-ca=/etc/resolver/tls/ca.crt" in arguments
    assert not {"--allow-unauthenticated", "--pod-info-metric"} & set(arguments)
    for rule in objects["ClusterRole"][0]["rules"]:
        assert rule["verbs"] == ["get", "list", "watch"]
        assert not {"*", "secrets", "namespaces"} & {*rule["apiGroups"], *rule["resources"]}


def test_the_namespaced_mode_has_nothing_at_cluster_scope():
    objects = render(namespaces=["shop", "123", "shop"])
    assert all("namespace" in each["metadata"] for kind in objects.values() for each in kind)
    for kind in ("Role", "RoleBinding"):
        assert [each["metadata"]["namespace"] for each in objects[kind]] == ["shop", "123"]


def test_a_mesh_gets_plaintext_and_no_secrets():
    objects = render(tls={"mode": "mesh"}, listenAddress="0.0.0.0")
    assert {"--allow-unauthenticated", "--listen=0.0.0.0:50051"} < {*container_of(objects)["args"]}
    assert "Secret" not in objects
    assert objects["Service"][0]["spec"]["ports"][0]["appProtocol"] == "grpc"


def test_the_engine_is_grpcio_unless_chosen():
    assert "--engine=grpcio" in container_of(render())["args"]
    assert "--engine=nghttp2" in container_of(render(engine="nghttp2"))["args"]


def test_a_mistaken_mode_keeps_tls_even_without_the_schema():
    objects = render("--skip-schema-validation", tls={"mode": "Mutual"})
    assert "--allow-unauthenticated" not in container_of(objects)["args"]


def test_each_port_has_its_own_peers_and_no_peers_means_nobody():
    host_network = {"policy-group.network.openshift.io/host-network": ""}
    peers = [{"podSelector": {"matchLabels": {"app": "agent"}}}]
    objects = render(
        otlp={"upstream": "http://collector:4317"},
        networkPolicy={"adminFrom": [], "otlpFrom": peers},
    )
    rules = objects["NetworkPolicy"][0]["spec"]["ingress"]
    assert {rule["ports"][0]["port"]: rule["from"] for rule in rules} == {
        50051: [{"namespaceSelector": {}}, {"namespaceSelector": {"matchLabels": host_network}}],
        4317: peers,
        4318: peers,
    }
    assert [each["port"] for each in objects["Service"][0]["spec"]["ports"]] == [50051, 4317, 4318]


@pytest.mark.parametrize(
    ("mode", "secret", "options", "protocol"),
    [
        ("shared", "", [], "tls"),
        ("Plaintext", "", [], "tls"),
        ("plaintext", "", ["allow-unauthenticated"], "grpc"),
        ("server", "senders", ["tls-cert", "tls-key", "allow-unauthenticated"], "tls"),
        ("mutual", "senders", ["tls-cert", "tls-key", "tls-client-ca"], "tls"),
    ],
)
def test_otlp_has_tls_of_its_own_and_lookups_stay_closed(mode, secret, options, protocol):
    otlp = {"upstream": "http://collector:4317", "tls": {"mode": mode, "existingSecret": secret}}
    objects = render("--skip-schema-validation", otlp=otlp)
    names = [each.partition("=")[0] for each in container_of(objects)["args"]]
    own = [each for each in names if each.startswith(("--otlp-tls", "--otlp-allow"))]
    assert own == [f"--otlp-{each}" for each in options]
    assert "--tls-client-ca" in names
    assert "--allow-unauthenticated" not in names
    ports = {each["port"]: each["appProtocol"] for each in objects["Service"][0]["spec"]["ports"]}
    assert (ports[50051], ports[4317]) == ("tls", protocol)


@pytest.mark.parametrize(
    ("preset", "attribute", "granted"),
    [
        (True, "k8s.node.uid", True),
        (False, "k8s.cluster.uid", True),
        (False, "k8s.node.uid", False),
    ],
)
def test_namespaces_are_granted_just_when_the_rules_read_them(preset, attribute, granted, tmp_path):
    own = {"telemetry": {"attributes": [attribute]}}
    objects = render(otlp={"collectorPreset": preset}, rules=own)
    (path := tmp_path / "rules.yaml").write_text(objects["ConfigMap"][0]["data"]["rules.yaml"])
    telemetry = load_rules(path).telemetry
    assert attribute in telemetry.attributes
    assert telemetry.service_name_from_owner == preset
    assert telemetry.reads_namespaces == granted
    assert ("namespaces" in objects["ClusterRole"][0]["rules"][0]["resources"]) == granted


def test_http_has_the_guards_of_grpc():
    peers = [{"podSelector": {"matchLabels": {"app": "agent"}}}]
    objects = render(http={"enabled": True}, networkPolicy={"adminFrom": [], "grpcFrom": peers})
    rules = objects["NetworkPolicy"][0]["spec"]["ingress"]
    assert {rule["ports"][0]["port"]: rule["from"] for rule in rules} == {50051: peers, 9480: peers}
    assert [each["port"] for each in objects["Service"][0]["spec"]["ports"]] == [50051, 9480]
    (option,) = [each for each in container_of(objects)["args"] if each.startswith("--http-listen")]
    assert option.endswith(":9480")


@pytest.mark.parametrize(
    ("groups", "resources", "verbs", "cause"),
    [
        ([""], ["configmaps", "secrets"], ["get"], "names Secrets"),
        (["apps", ""], ["Secrets"], ["get"], "names Secrets"),
        ([""], ["*"], ["list"], "wildcard over the core group"),
        (["apps", ""], ["deployments", "*"], ["list"], "wildcard over the core group"),
        (["*"], ["*"], ["list"], "wildcard over the core group"),
        (["*"], ["widgets"], ["list"], "wildcard over the core group"),
        ([""], ["nodes/proxy"], ["get"], "names a subresource"),
        ([""], ["*/exec"], ["get"], "names a subresource"),
        (["example.test"], ["widgets"], ["get", "patch"], "a verb other than"),
        (["example.test"], ["widgets"], ["*"], "a verb other than"),
    ],
)
def test_a_rule_that_gives_too_much_is_refused(groups, resources, verbs, cause):
    rule = {"apiGroups": groups, "resources": resources, "verbs": verbs}
    assert cause in refusal("--skip-schema-validation", rbac={"extraRules": [rule]})


def test_a_whole_custom_group_may_be_granted_in_the_form_that_the_log_suggests():
    rule = {"apiGroups": ["example.test"], "resources": ["*"], "verbs": ["get", "list", "watch"]}
    rules = render(rbac={"extraRules": [rule], "operators": False})["ClusterRole"][0]["rules"]
    assert rules[4:] == [rule]


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"replicaCount": 3}, "replicaCount"),
        ({"tls": {"mode": "off"}}, "mutual"),
        ({"namespaces": ["Shop"]}, "namespaces"),
        ({"otlp": {"upstream": "collector:4317"}}, "upstream"),
        ({"otlp": {"upstream": "http://a", "tls": {"mode": "mutual"}}}, "otlp.tls.existingSecret"),
        ({"otlp": {"upstream": "http://a", "tls": {"existingSecret": "a"}}}, "otlp.tls.mode"),
        ({"rbac": {"extraRules": [{"resources": ["widgets"]}]}}, "apiGroups"),
        ({"clusterName": "east", "kubeconfigSecret": "clusters"}, "clusterName"),
    ],
)
def test_a_mistaken_value_is_named(values, named):
    assert named in refusal(**values)


def test_the_prometheus_rule_is_the_plain_file():
    (rule,) = render(metrics={"prometheusRule": {"enabled": True}})["PrometheusRule"]
    assert rule["spec"] == yaml.safe_load((CHART / "files" / "alerts.yaml").read_text())


def test_the_manual_lists_every_value():
    manual = (ROOT / "docs" / "deployment.md").read_text()
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    assert [name for name in values if f"`{name}" not in manual] == []
