"""cert-manager's objects, and the values that users of other charts expect."""

import pytest

from tests.deploy.chart import CHART, NAME, helm, refusal, render

MANAGED = {"certManager": {"enabled": True}}
MONITORED = {"serviceMonitor": {"enabled": True}, "prometheusRule": {"enabled": True}}


def specs(objects, kind):
    return {each["metadata"]["name"]: each["spec"] for each in objects[kind]}


def pod_of(objects):
    return objects["Deployment"][0]["spec"]["template"]


def test_it_renders_the_same_twice_only_without_generated_certificates():
    def text(**values):
        done = helm("template", NAME, CHART, values=values | {"metrics": MONITORED})
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert text(tls=MANAGED) == text(tls=MANAGED)
    assert text() != text()


def test_the_mounted_secret_comes_from_an_authority_of_the_releases_own():
    objects = render("--namespace=ops", tls=MANAGED | {"extraNames": ["resolver.example.test"]})
    assert "Secret" not in objects
    issuers = specs(objects, "Issuer")
    by_secret = {each["secretName"]: each for each in specs(objects, "Certificate").values()}
    (volume,) = pod_of(objects)["spec"]["volumes"]
    server, client = by_secret[volume["secret"]["secretName"]], by_secret["resolver-client"]
    assert {
        "resolver.example.test",
        "resolver.ops.svc",
        "resolver-headless.ops.svc.cluster.local",
    } < set(server["dnsNames"])
    assert {"server auth", "client auth"} < set(server["usages"])
    assert client["usages"] == ["digital signature", "client auth"]
    assert server["issuerRef"] == client["issuerRef"]
    authority = by_secret[issuers[server["issuerRef"]["name"]]["ca"]["secretName"]]
    assert authority["isCA"]
    assert authority["privateKey"]["rotationPolicy"] == "Never"
    assert issuers[authority["issuerRef"]["name"]] == {"selfSigned": {}}


def test_both_certificates_get_the_given_issuer_life_and_uris():
    given = {
        "issuerRef": {"kind": "ClusterIssuer", "name": "callers"},
        "duration": "720h",
        "uris": ["spiffe://cluster.local/ns/istio-system/sa/mixer"],
    }
    objects = render(tls={"certManager": given | {"enabled": True}})
    assert "Issuer" not in objects
    found = [{key: each["spec"][key] for key in given} for each in objects["Certificate"]]
    assert found == [given, given]


def test_the_longest_name_fits_in_a_common_name():
    objects = render(tls=MANAGED, fullnameOverride="n" * 80)
    assert max(len(each["spec"]["commonName"]) for each in objects["Certificate"]) <= 64


@pytest.mark.parametrize(
    ("tls", "cause"),
    [
        (MANAGED | {"existingSecret": "own"}, "does not go with"),
        (MANAGED | {"mode": "mesh"}, "does not go with"),
        ({"certManager": {"uris": ["spiffe://a/b"]}}, "need tls.certManager.enabled"),
        ({"certManager": {"enabled": True, "duration": "90d"}}, "duration"),
        ({"certManager": {"enabled": True, "issuerRef": {"kind": "Issuer"}}}, "issuerRef"),
    ],
)
def test_certificate_settings_that_cannot_work_are_refused(tls, cause):
    assert cause in refusal(tls=tls)


@pytest.mark.parametrize("tls", [{}, MANAGED])
def test_common_labels_reach_every_object_and_no_selector(tls):
    objects = render(
        tls=tls,
        commonLabels={"team": "platform", "tier": "1", "app.kubernetes.io/name": "other"},
        podLabels={"tier": "pod"},
        metrics=MONITORED | {"serviceMonitor": {"enabled": True, "labels": {"tier": "monitor"}}},
    )
    tiers = {}
    for each in [pod_of(objects), *(each for kind in objects.values() for each in kind)]:
        labels = each["metadata"]["labels"]
        assert labels["team"] == "platform"
        assert labels["app.kubernetes.io/name"] == "workload-resolver"
        if labels["tier"] != "1":
            tiers[each.get("kind", "Pod")] = labels["tier"]
    assert tiers == {"Pod": "pod", "ServiceMonitor": "monitor"}
    assert "team" not in objects["Deployment"][0]["spec"]["selector"]["matchLabels"]


def test_security_contexts_are_merged_into_the_defaults():
    spec = pod_of(
        render(
            replicas=1,
            history={"volume": {"enabled": True}},
            podSecurityContext={"fsGroup": 1000, "seccompProfile": None},
            securityContext={"runAsUser": 1000, "readOnlyRootFilesystem": False},
        )
    )["spec"]
    assert spec["securityContext"] == {
        "runAsNonRoot": True,
        "fsGroup": 1000,
        "fsGroupChangePolicy": "OnRootMismatch",
    }
    assert spec["containers"][0]["securityContext"] == {
        "runAsUser": 1000,
        "readOnlyRootFilesystem": False,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
    }


def test_the_service_monitor_takes_relabelings():
    given = {
        "relabelings": [{"targetLabel": "region", "replacement": "east"}],
        "metricRelabelings": [{"action": "drop", "sourceLabels": ["__name__"], "regex": "a.*"}],
    }
    objects = render(metrics={"serviceMonitor": given | {"enabled": True}})
    (endpoint,) = objects["ServiceMonitor"][0]["spec"]["endpoints"]
    assert {key: endpoint[key] for key in given} == given


def test_the_api_server_takes_annotations_a_service_type_and_extra_objects(release):
    as_map = {"apiVersion": "v1", "kind": "ConfigMap"}
    as_map["metadata"] = {"name": "{{ .Release.Name }}-map"}
    as_text = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}-text\n"
    release.apply(
        service={"type": "LoadBalancer", "annotations": {"internal": "true"}},
        deploymentAnnotations={"wave": "1"},
        extraObjects=[as_map, as_text],
    )
    service, headless = (release.get("v1", "Service", suffix) for suffix in ("", "-headless"))
    assert (service["spec"]["type"], headless["spec"]["type"]) == ("LoadBalancer", "ClusterIP")
    assert service["metadata"]["annotations"]["internal"] == "true"
    assert "internal" not in headless["metadata"]["annotations"]
    assert release.get("apps/v1", "Deployment")["metadata"]["annotations"]["wave"] == "1"
    for suffix in ("-map", "-text"):
        assert release.get("v1", "ConfigMap", suffix)["metadata"]["name"] == NAME + suffix
