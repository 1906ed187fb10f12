"""The chart on a real API server, and the resolver run as its pod would be."""

import base64
import json
import os
import re
import shlex
import subprocess

import pytest
import urllib3

from testbed.binaries import require
from testbed.objects import deployment, obj, pod
from testbed.rest import ApiError
from testbed.server import COMMAND, environment
from testbed.tls_caller import REFUSED, ask, ask_on, export, identity
from tests.deploy.chart import NAME
from tests.protocols.otlp.messages import JSON, attributes, to_json, traces

GROUP = "chart.example.test"
SECRETS = ("-ca", "-tls", "-client")
WIDGETS = {"extraRules": [{"apiGroups": [GROUP], "resources": ["widgets", "factories"]}]}


@pytest.fixture
def shop(plane, namespace):
    """Another namespace, with the pod `part` below a Widget below a Factory."""
    shop = f"{namespace}-shop"
    factory = obj("Factory", "plant", namespace=shop, api_version=f"{GROUP}/v1")
    widget = obj("Widget", "gear", factory, namespace=shop, api_version=f"{GROUP}/v1")
    plane.api.apply([factory, widget, pod("part", widget, namespace=shop)])
    return shop


def create_secret(plane, namespace, name, files):
    data = {key: base64.b64encode(value).decode() for key, value in files.items()}
    plane.api.create(obj("Secret", name, namespace=namespace) | {"data": data})


def test_install_upgrade_and_resolve_a_custom_owner_over_mutual_tls(release, shop):
    release.apply()
    secrets = [release.secret(each) for each in SECRETS]
    release.apply(rbac=WIDGETS)
    assert [release.secret(each) for each in SECRETS] == secrets

    client, key = release.secret("-client"), f"{shop}/part"
    service = f"{NAME}.{release.namespace}.svc"
    with release.serve() as server:
        for name in (NAME, service, f"{NAME}-headless.{release.namespace}.svc.cluster.local"):
            assert ask(server, key, client, name) == "Factory/plant"
        assert ask(server, key, {"ca.crt": client["ca.crt"]}, service) == REFUSED
        assert ask_on(server.channel, key) == REFUSED
        (container,) = release.pod["spec"]["containers"]
        for probe in ("readinessProbe", "livenessProbe"):
            assert server.http(container[probe]["httpGet"]["path"]) == (200, "ok\n")
        assert shop not in server.http("/metrics")[1]


def test_the_first_lookup_in_the_notes_works(release, shop, tmp_path):
    notes = release.apply(rbac=WIDGETS)
    script = re.search(r"for file in.*?NAMESPACE/POD", notes, re.DOTALL)[0]
    path = os.pathsep.join([str(require("kubectl").parent), os.environ["PATH"]])
    with release.serve() as server:
        script = script.replace("127.0.0.1:50051", server.address)
        script = script.replace("NAMESPACE/POD", f"{shop}/part")
        done = subprocess.run(
            ["sh", "-ec", script.replace("resolver lookup", f"{shlex.join(COMMAND)} lookup")],
            cwd=tmp_path,
            env=environment(release.env | {"PATH": path}),
            capture_output=True,
            text=True,
        )
    assert "Factory/plant" in done.stdout, done.stderr
    assert (tmp_path / "tls.key").stat().st_mode & 0o077 == 0


def test_every_option_together_is_admitted_under_the_restricted_standard(plane, release):
    for kind in ("ServiceMonitor", "PrometheusRule"):
        plane.api.install_crd("monitoring.coreos.com", kind)
    on = {"enabled": True, "labels": {"release": "prometheus"}}
    release.apply(
        autoscaling={"enabled": True},
        metrics={"serviceMonitor": on, "prometheusRule": on, "podInfo": True},
        otlp={"upstream": "http://collector:4317", "peerIsPod": True, "namePeers": True},
        kubeconfigSecret="clusters",
        rules={"workloadKinds": ["CloneSet.apps.kruise.io"]},
        networkPolicy={"egress": [{"ports": [{"port": 6443}]}]},
        image={"digest": "sha256:" + "0" * 64, "pullSecrets": ["pull"]},
        podLabels={"team": "platform"},
        podAnnotations={"note": "a: b"},
        nodeSelector={"pool": "system"},
        tolerations=[{"operator": "Exists"}],
        extraEnv=[{"name": "RESOLVER_RETENTION", "value": "30m"}],
        extraVolumes=[{"name": "more", "emptyDir": {}}],
        extraVolumeMounts=[{"name": "more", "mountPath": "/more"}],
    )
    assert release.get("autoscaling/v2", "HorizontalPodAutoscaler")["spec"]["minReplicas"] == 2
    for kind in ("ServiceMonitor", "PrometheusRule"):
        labels = release.get("monitoring.coreos.com/v1", kind)["metadata"]["labels"]
        assert labels["release"] == "prometheus"

    # A dry run passes through admission, and leaves no pod for other tests to find.
    path = plane.api.path("v1", "Pod", release.namespace) + "?dryRun=All"
    candidate = release.pod
    candidate["metadata"]["name"] = "candidate"
    plane.api.request("POST", path, candidate)
    context = candidate["spec"]["containers"][0]["securityContext"]
    assert context["readOnlyRootFilesystem"]
    del context["capabilities"]
    with pytest.raises(ApiError, match="violates PodSecurity"):
        plane.api.request("POST", path, candidate)


def test_certificates_are_issued_again_only_when_they_must_be(plane, release):
    def changed_by_upgrade(deleting=None):
        before = {each: release.secret(each) for each in SECRETS}
        if deleting:
            plane.api.delete("v1", "Secret", release.namespace, NAME + deleting)
        release.apply(tls={"extraNames": ["resolver.example.test"]})
        return [each for each in SECRETS if release.secret(each) != before[each]]

    release.apply()
    assert changed_by_upgrade() == ["-tls"]
    assert changed_by_upgrade(deleting="-client") == ["-client"]
    assert changed_by_upgrade(deleting="-ca") == list(SECRETS)
    with release.serve() as server:
        answer = ask(server, "no/such", release.secret("-client"), "resolver.example.test")
        assert answer == "UNKNOWN"


def test_the_namespaced_mode_needs_only_roles(plane, release, shop, tmp_path):
    elsewhere = deployment("web", namespace=f"{shop}-other")
    plane.api.apply(elsewhere)
    create_secret(plane, release.namespace, "own", identity(plane.tls, tmp_path, "server"))
    release.apply(
        namespaces=[shop],
        rbac=WIDGETS,
        rules={"workloadKinds": [f"Widget.{GROUP}"]},
        tls={"existingSecret": "own"},
    )
    client = identity(plane.tls, tmp_path, "client")
    with release.serve() as server:
        assert ask(server, f"{shop}/part", client) == "Widget/gear"
        assert ask(server, f"{shop}-other/{elsewhere[2]['metadata']['name']}", client) == "UNKNOWN"
    assert not release.may("list", "pods")
    assert not release.may("list", "nodes")
    with pytest.raises(ApiError, match="404"):
        release.secret("-ca")


def test_the_account_can_only_read_and_never_secrets(release):
    release.apply(rules={"telemetry": {"namespace": {"labels": ["team"]}}}, tls={"mode": "mesh"})
    with release.serve() as server:
        assert server.workload("no/such") == "UNKNOWN"
        for resource in ("pods", "nodes", "services", "namespaces"):
            assert server.metric("resolver_watch_up", resource=resource) == 1
    assert release.may("watch", "rollouts", group="argoproj.io")
    for verb, resource in (("get", "secrets"), ("list", "configmaps"), ("delete", "pods")):
        assert not release.may(verb, resource, namespace=release.namespace)


def test_a_secret_of_kubeconfigs_names_the_clusters(plane, release, shop):
    files = {"east.yaml": plane.kubeconfig().read_bytes()}
    create_secret(plane, release.namespace, "clusters", files)
    release.apply(kubeconfigSecret="clusters", tls={"mode": "mesh"})
    with release.serve() as server:
        answer = server.resolve(f"{shop}/part")
    assert (answer.cluster, answer.workload.name) == ("east", "plant")


def test_telemetry_goes_through_with_a_header_from_a_secret(plane, release, shop, upstream):
    create_secret(plane, release.namespace, "upstream", {"headers": b"x-tenant=a,x-key=b%2Cc"})
    release.apply(rbac=WIDGETS, otlp={"upstream": upstream.url, "headersSecret": "upstream"})
    sent = {"k8s.namespace.name": shop, "k8s.pod.name": "part"}
    attributes = [{"key": key, "value": {"stringValue": value}} for key, value in sent.items()]
    body = json.dumps({"resourceSpans": [{"resource": {"attributes": attributes}}]})
    with release.serve():
        address = release.addresses["--otlp-http-listen"]
        assert export(address, release.secret("-client"), body, NAME) == 200
    ((request, headers),) = upstream.received
    added = {each.key: each.value for each in request.resource_spans[0].resource.attributes}
    assert added["k8s.workload.name"].string_value == "plant"
    assert (headers["x-tenant"], headers["x-key"]) == ("a", "b,c")


def test_a_plaintext_sender_gets_the_presets_attributes(plane, release, shop, upstream):
    otlp = {"upstream": upstream.url, "collectorPreset": True, "tls": {"mode": "plaintext"}}
    notes = release.apply(rbac=WIDGETS, otlp=otlp)
    assert f"value: http://{NAME}.{release.namespace}.svc:4318" in notes
    request = traces({"k8s.namespace.name": shop, "k8s.pod.name": "part"})
    with release.serve():
        url = f"http://{release.addresses['--otlp-http-listen']}/v1/traces"
        urllib3.request("POST", url, body=to_json(request), headers={"Content-Type": JSON})
    system = plane.api.get("v1", "Namespace", None, "kube-system")
    assert attributes(upstream.received[0][0])["k8s.cluster.uid"] == system["metadata"]["uid"]
