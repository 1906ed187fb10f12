"""The alert rules, in a real Prometheus that scrapes real servers."""

import re
from contextlib import ExitStack, suppress
from datetime import timedelta

import grpc
import urllib3
import yaml

from testbed.fault_proxy import FaultProxy
from testbed.loopback_tls import LoopbackTls
from testbed.objects import obj, pod
from testbed.server import Server
from testbed.waiting import eventually, free_port
from tests.deploy.chart import ROOT
from tests.deploy.prometheus import ALERTS, Prometheus

RULES = [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]
METRIC = re.compile(r"\b(?:resolver|process)_\w+")


def exported(server):
    return set(re.findall(r"^# TYPE (\w+)", server.http("/metrics")[1], re.MULTILINE))


def test_the_rules_load_and_tell_trouble_from_health(plane, release, tmp_path):
    shop = f"{release.namespace}-shop"
    owner = obj("Gadget", "unreadable", namespace=shop, api_version="alerts.example.test/v1")
    plane.api.apply([owner, pod("part", owner, namespace=shop)])
    with ExitStack() as stack:
        jobs = {}
        for job, watched in (
            ("healthy", [release.namespace]),
            ("refused", [release.namespace, shop]),
        ):
            release.apply(namespaces=watched, tls={"mode": "mesh"})
            jobs[job] = stack.enter_context(release.serve())
        denied = plane.kubeconfig(token="not-a-token")
        jobs["denied"] = stack.enter_context(Server("--kubeconfig", denied, ready=False))
        watch = ["--kubeconfig", plane.kubeconfig(), "-n", release.namespace]
        for job, folder in (("recording", tmp_path), ("no-folder", tmp_path / "missing")):
            jobs[job] = stack.enter_context(Server(*watch, "--history", folder / "history.db"))
        proxy = stack.enter_context(FaultProxy(plane))
        source = ["--kubeconfig", plane.kubeconfig(server=proxy.url), "-n", release.namespace]
        receiver = f"127.0.0.1:{free_port()}"
        otlp = [
            "--otlp-http-listen",
            receiver,
            "--otlp-upstream",
            f"http://127.0.0.1:{free_port()}",
        ]
        jobs["cut-off"] = stack.enter_context(Server(*source, "--stale-after=1s", *otlp))
        proxy.inject(drop=True)
        proxy.cut()
        authority = LoopbackTls(tmp_path)
        for job, minutes in (("expiring", 5), ("expired", -5), ("renewed", 60)):
            cert, key = tmp_path / f"{job}.crt", tmp_path / f"{job}.key"
            authority.issue("localhost", cert, key, timedelta(minutes=minutes))
            jobs[job] = stack.enter_context(Server("--demo", "--tls-cert", cert, "--tls-key", key))
        prometheus = Prometheus(tmp_path, jobs)
        stack.callback(prometheus.process.kill)

        def alerts_are_as_expected():
            jobs["refused"].resolve(f"{shop}/part")
            for job in ("recording", "no-folder"):
                with suppress(grpc.RpcError):
                    jobs[job].resolve("10.8.0.5", at={"seconds": 1_700_000_000})
            urllib3.request("POST", f"http://{receiver}/v1/traces", json={"resourceSpans": [{}]})
            alerts = [each["labels"] for each in prometheus.get("alerts")["alerts"]]
            assert len(prometheus.get("query", query="resolver_ready")["result"]) == len(jobs)
            assert {(each.get("job"), each["alertname"]) for each in alerts} == {
                ("refused", "ResolverWatchForbidden"),
                ("refused", "ResolverChainsIncomplete"),
                ("no-folder", "ResolverHistoryWritesFailing"),
                ("no-folder", "ResolverHistoryReadsFailing"),
                ("no-folder", "ResolverHistoryBehind"),
                ("cut-off", "ResolverStale"),
                ("cut-off", "ResolverOtlpFailing"),
                ("denied", "ResolverUnavailable"),
                ("denied", "ResolverClusterNotSynced"),
                ("expiring", "ResolverCertificateExpiring"),
                ("expired", "ResolverCertificateExpired"),
            }
            return True

        eventually(
            alerts_are_as_expected, 60, interval=0.2, ignoring=(urllib3.exceptions.HTTPError,)
        )
        loaded = [rule for group in prometheus.get("rules")["groups"] for rule in group["rules"]]
        assert {each["name"]: each["health"] for each in loaded} == {
            each["alert"]: "ok" for each in RULES
        }


def test_the_matched_share_alerts_when_it_falls_and_not_when_it_is_low(upstream, tmp_path):
    (rules := tmp_path / "alerts.yaml").write_text(ALERTS.read_text().replace("[10m]", "[3s]"))
    receivers = {job: f"127.0.0.1:{free_port()}" for job in ("falls", "low")}

    def send(job, *addresses):
        keys = [{"key": "k8s.pod.ip", "value": {"stringValue": each}} for each in addresses]
        body = {"resourceSpans": [{"resource": {"attributes": [key]}} for key in keys]}
        urllib3.request("POST", f"http://{receivers[job]}/v1/traces", json=body)

    def alerting_after(address):
        send("falls", address)
        send("low", "10.8.0.11", "10.9.9.9", "10.9.9.9")
        alerts = [each["labels"] for each in prometheus.get("alerts")["alerts"]]
        return [each["job"] for each in alerts if each["alertname"] == "ResolverOtlpMatchesFalling"]

    def has_a_past():
        assert alerting_after("10.8.0.11") == []
        query = 'increase(resolver_otlp_resources_total{match="address"}[1d]) > 30'
        return len(prometheus.get("query", query=query)["result"]) == 2

    with ExitStack() as stack:
        options = ("--demo", "--otlp-wait=0", "--otlp-upstream", upstream.url, "--otlp-http-listen")
        jobs = {job: stack.enter_context(Server(*options, at)) for job, at in receivers.items()}
        prometheus = Prometheus(tmp_path, jobs, rules)
        stack.callback(prometheus.process.kill)
        starting = (urllib3.exceptions.HTTPError, AssertionError)
        eventually(has_a_past, 60, interval=0.1, ignoring=starting)
        eventually(lambda: alerting_after("10.9.9.9") == ["falls"], 60, interval=0.1)


def test_the_rules_and_the_manual_agree_with_what_is_exported(plane, tmp_path):
    otlp = ["--otlp-listen", f"127.0.0.1:{free_port()}"]
    otlp += ["--otlp-upstream", f"http://127.0.0.1:{free_port()}"]
    with Server("--demo", "--pod-info-metric", *otlp, http=True) as server:
        metrics = exported(server)
    with Server("--kubeconfig", plane.kubeconfig(), "--history", tmp_path / "history.db") as server:
        metrics |= exported(server)
    assert {name for rule in RULES for name in METRIC.findall(rule["expr"])} <= metrics
    manual = (ROOT / "docs" / "monitoring.md").read_text()
    ours = {name for name in metrics if name.startswith("resolver_")}
    assert set(re.findall(r"^\| `(resolver_\w+)`", manual, re.MULTILINE)) == ours
    assert [rule["alert"] for rule in RULES if rule["alert"] not in manual] == []
