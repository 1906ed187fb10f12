"""The dashboard's queries, in a real Prometheus that scrapes real servers."""

import json
import math
import re
import tomllib
from contextlib import ExitStack
from string import Template

import pytest
import urllib3

from resolver.v1 import resolver_pb2 as pb
from testbed.objects import pod
from testbed.server import Server
from testbed.waiting import eventually, free_port
from tests.deploy.chart import CHART, ROOT, render
from tests.deploy.prometheus import Prometheus

DASHBOARD = json.loads((CHART / "files" / "dashboard.json").read_text())
PANELS = {each["title"]: each for each in DASHBOARD["panels"] if each["type"] != "row"}


def export(receiver, namespace, *pods):
    resources = []
    for name in pods:
        sent = {"k8s.namespace.name": namespace, "k8s.pod.name": name}
        attributes = [{"key": key, "value": {"stringValue": value}} for key, value in sent.items()]
        resources.append({"resource": {"attributes": attributes}})
    urllib3.request("POST", f"http://{receiver}/v1/traces", json={"resourceSpans": resources})


def choose_variables(prometheus, job):
    """Fills the variables as Grafana does, with one job and all of its instances chosen."""
    chosen = {"__rate_interval": "1m"}
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            query = Template(variable["query"]).substitute(chosen)
            selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", query).groups()
            values = prometheus.get(f"label/{label}/values", **{"match[]": selector})
            if label == "job":
                assert job in values
                values = [job]
            chosen[variable["name"]] = "|".join(values)
    return chosen


def lines_of(prometheus, panel, variables):
    """The value of each line that a panel draws, by its legend. Every query must draw one."""
    lines = {}
    for target in panel["targets"]:
        query = Template(target["expr"]).substitute(variables)
        found = prometheus.get("query", query=query)["result"]
        assert found, query
        for series in found:
            legend = target["legendFormat"].replace("{{", "{").replace("}}", "}")
            legend = legend.format_map(series["metric"])
            assert legend not in lines, query
            lines[legend] = float(series["value"][1])
            assert math.isfinite(lines[legend]), query
    return lines


def test_every_query_draws_the_chosen_job(plane, namespace, upstream, tmp_path):
    plane.api.apply([pod("known", namespace=namespace)])
    receiver = f"127.0.0.1:{free_port()}"
    options = ["--kubeconfig", plane.kubeconfig(), "-n", namespace, "--cluster-name=east"]
    options += ["--history", tmp_path / "history.db", "--otlp-wait=0"]
    options += ["--otlp-upstream", upstream.url, "--otlp-http-listen", receiver]
    with ExitStack() as stack:
        server = stack.enter_context(Server(*options, "--engine=grpcio"))
        other = stack.enter_context(Server("--demo"))
        prometheus = Prometheus(tmp_path, {"chosen": server, "other": other})
        stack.callback(prometheus.process.kill)

        def draw():
            server.resolve(f"{namespace}/known")
            other.stub.BatchResolve(pb.BatchResolveRequest(keys=["not a key"]))
            export(receiver, namespace, "known", "absent", "absent", "absent")
            assert len(prometheus.get("query", query="rate(resolver_ready[1m])")["result"]) == 2
            variables = choose_variables(prometheus, "chosen")
            return {title: lines_of(prometheus, each, variables) for title, each in PANELS.items()}

        drawn = eventually(draw, 60, interval=0.3, ignoring=(urllib3.exceptions.HTTPError,))

    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert drawn["Ready replicas by version"] == {f"{version} grpcio": 1}
    assert drawn["Lookups by outcome"]["pod"] > 0
    assert drawn["Lookups by outcome"]["invalid"] == 0
    assert drawn["Stale replicas"] == {"stale east": 0}
    assert drawn["Watches that are down"]["pods east"] == 0
    assert drawn["Pods stored"] == {"pods east": 1}
    assert list(drawn["Memory"]) == [server.admin]
    # Prometheus extrapolates each counter by itself, so over a few seconds the share is not exact.
    assert drawn["Resources that match a pod"]["matched"] == pytest.approx(0.25, abs=0.1)


def test_the_chart_hands_the_dashboard_to_grafanas_sidecar():
    assert "ConfigMap" not in render()
    (config_map,) = render(metrics={"dashboard": {"enabled": True}})["ConfigMap"]
    assert config_map["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert json.loads(config_map["data"]["workload-resolver.json"]) == DASHBOARD
