"""The same telemetry through a real Collector and through us. It runs if `OTELCOL` names one.

It needs the `otlp` receiver, `k8s_attributes`, and the `otlp_grpc` and `debug` exporters.
"""

import json
import os
import re
import shlex
import subprocess
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager

import grpc
import pytest
import yaml

from testbed import objects as o
from testbed.child import Child
from testbed.server import Server
from testbed.waiting import eventually, free_port
from tests.protocols.otlp.messages import SERVICES, attributes, timed
from tests.protocols.otlp.test_preset import PRESET
from tests.protocols.otlp.wire import Proxied, Sink
from tests.test_docs import ROOT, blocks

pytestmark = pytest.mark.skipif("OTELCOL" not in os.environ, reason="OTELCOL names no Collector")

# This is what version 0.170.0 of the Collector's chart makes of its kubernetesAttributes preset.
EXTRACTED = [
    *(f"k8s.pod.{each}" for each in ("name", "uid", "start_time")),
    *(f"k8s.{each}.name" for each in ("namespace", "node", "deployment", "cronjob", "container")),
    *(
        f"k8s.{kind}.{field}"
        for kind in ("replicaset", "daemonset", "statefulset", "job")
        for field in ("name", "uid")
    ),
    *("container.image.name", "container.image.tag", "k8s.cluster.uid"),
    *(f"service.{each}" for each in ("name", "namespace", "version", "instance.id")),
]
ASSOCIATIONS = [
    {"sources": [{"from": "resource_attribute", "name": "k8s.pod.ip"}]},
    {"sources": [{"from": "resource_attribute", "name": "k8s.pod.uid"}]},
    {"sources": [{"from": "connection"}]},
]
ONLY_OURS = {"k8s.workload.name", "k8s.workload.kind", "container.image.tags"}
ONLY_OURS |= {"k8s.deployment.uid", "k8s.cronjob.uid"}


@contextmanager
def collector(config, folder, kubeconfig=os.devnull):
    name = f"collector-{free_port()}"
    (path := folder / f"{name}.json").write_text(json.dumps(config))
    command = ["env", f"KUBECONFIG={kubeconfig}", os.environ["OTELCOL"], "--config", path]
    child = Child(command, folder / f"{name}.log")
    child.start(lambda: "Everything is ready" in child.log.read_text())
    try:
        yield child
    finally:
        child.kill()


def preset_config(port, upstream):
    processor = {"auth_type": "kubeConfig", "wait_for_metadata": True}
    processor["pod_association"] = ASSOCIATIONS
    processor["extract"] = {"otel_annotations": True, "metadata": EXTRACTED}
    pipeline = {"receivers": ["otlp"], "processors": ["k8s_attributes"], "exporters": ["otlp_grpc"]}
    return {
        "receivers": {"otlp": {"protocols": {"grpc": {"endpoint": f"127.0.0.1:{port}"}}}},
        "processors": {"k8s_attributes": processor},
        "exporters": {"otlp_grpc": {"endpoint": upstream, "tls": {"insecure": True}}},
        "service": {
            "telemetry": {"metrics": {"level": "none"}},
            "pipelines": dict.fromkeys(SERVICES, pipeline),
        },
    }


def export(port, signal, *resources):
    request = timed(signal, *[(each, time.time()) for each in resources])
    with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
        channel.unary_unary(f"/{SERVICES[signal]}/Export")(request.SerializeToString(), timeout=30)


def cluster(namespace):
    """The owners, and a pod for each way in which the preset can arrive at an attribute."""
    owners, pods = [], []

    def owner(kind, name, *above, **fields):
        owners.append(o.obj(kind, name, *above, namespace=namespace, **fields))
        return owners[-1]

    def pod(name, *above, images=("registry.example/app:1.2",), init=(), **fields):
        number = len(pods) + 1
        containers = [o.container(f"c{n}", image=image) for n, image in enumerate(images)]
        ids = {each["name"]: f"{number:032x}{n:032x}" for n, each in enumerate(containers)}
        status = {"initContainerStatuses": [{"name": each} for each in init]}
        spec = {"containers": containers, "initContainers": [o.container(each) for each in init]}
        fields |= {"ip": f"10.216.0.{number}", "spec": spec, "status": status, "container_ids": ids}
        pods.append(o.pod(name, *above, namespace=namespace, **fields))

    replica_set = owner("ReplicaSet", "cart-5d8f7c9b64", owner("Deployment", "cart"))
    hashed = {"pod-template-hash": "5d8f7c9b64"}
    named = hashed | {"app.kubernetes.io/name": "basket", "app.kubernetes.io/version": "7"}
    given = {"service.name": "a", "service.namespace": "b", "service.version": "c", "team": "d"}
    given = {f"resource.opentelemetry.io/{key}": value for key, value in given.items()}
    pod("plain", replica_set, labels=hashed)
    pod("named", replica_set, labels=named)
    pod("instance", replica_set, labels=named | {"app.kubernetes.io/instance": "blue"})
    pod("annotated", replica_set, labels=named, annotations=given)
    pod("db-0", owner("StatefulSet", "db"), images=("postgres:17", "registry.example:5000/a/b"))
    pod("agent", owner("DaemonSet", "agent"), images=(f"agent:3@sha256:{'ab' * 32}",))
    pod("once", owner("Job", "migrate"), init=("prepare",))
    minute = int(time.time()) // 60
    pod("nightly", owner("Job", f"report-{minute}", owner("CronJob", "report")))
    pod("canary", owner("ReplicaSet", "web-6c9d8b7f54", owner("Rollout", "web")))
    pod("clone-0", owner("StatefulSet", "clone", api_version="apps.example.test/v1"))
    pod("step", owner("Workflow", "train"))
    pod("bare", images=("nginx",))
    return owners, pods


def resources_of(pod, uid):
    """By signal: what SDKs, the Prometheus receiver and the file log receiver send for a pod."""
    meta, address = pod["metadata"], pod["status"]["podIP"]
    container = pod["status"]["containerStatuses"][-1]
    full = {"k8s.pod.uid": uid, "k8s.pod.name": meta["name"]}
    full |= {"k8s.namespace.name": meta["namespace"], "k8s.container.name": container["name"]}
    scraped = {"service.name": "pods", "service.instance.id": f"{address}:9090"}
    container_id = container["containerID"].partition("://")[2]
    return {
        "traces": [
            {"k8s.pod.ip": address},
            {"k8s.pod.uid": uid, "service.name": "mine"},
            {"k8s.pod.ip": address, "container.id": container_id},
        ],
        "metrics": [full | scraped | {"k8s.node.name": "node-1", "server.address": address}],
        "logs": [full | {"k8s.container.restart_count": "0"}],
    }


@pytest.fixture
def applied(plane, namespace):
    """The pods go at the end, so that their addresses are free for the next test."""
    owners, pods = cluster(namespace)
    yield owners, pods, plane.api.apply([*owners, *pods])
    for pod in pods:
        plane.api.delete("v1", "Pod", namespace, pod["metadata"]["name"], grace=0)


def test_our_attributes_are_the_presets_and_our_own(plane, namespace, applied, tmp_path):
    (owners, pods, uids), kubeconfig, port = applied, plane.kubeconfig(), free_port()
    (clone,) = [each for each in owners if each["metadata"]["name"] == "clone"]
    sent = {signal: [] for signal in SERVICES}
    sent["metrics"] += [{"k8s.namespace.name": namespace}, {"k8s.node.name": "node-1"}]
    for pod in pods:
        for signal, resources in resources_of(pod, uids[o.uid_of(pod)]).items():
            sent[signal] += resources
    with (
        Sink("grpc") as sink,
        Proxied(sink.url, "grpc", "--rules", PRESET, source=("--kubeconfig", kubeconfig)) as server,
        collector(preset_config(port, sink.url), tmp_path, kubeconfig),
    ):
        differences = []
        for signal, resources in sent.items():
            export(port, signal, *resources)
            theirs = sink.take().request
            export(server.grpc_port, signal, *resources)
            ours = sink.take().request
            for index, resource in enumerate(resources):
                got, expected = attributes(ours, index), attributes(theirs, index)
                differences += [
                    (resource, key, got.get(key), expected.get(key))
                    for key in (got.keys() | expected.keys()) - ONLY_OURS
                    if got.get(key) != expected.get(key)
                ]
        assert server.metric("resolver_otlp_resources_total") == 5 * len(pods) + 2
    # The Collector takes a custom kind for the built-in one of the same name.
    assert {(key, got) for _, key, got, _ in differences} == {
        ("k8s.statefulset.name", None),
        ("k8s.statefulset.uid", None),
    }
    assert {theirs for *_, theirs in differences} == {"clone", uids[o.uid_of(clone)]}


@pytest.mark.parametrize("commands", blocks("docs/otlp.md", "sh")[:2], ids=["SDK", "agent"])
def test_the_manuals_pipelines(commands, tmp_path):
    ports = defaultdict(lambda: str(free_port()))

    def moved(text):
        return re.sub(r"(?<=127.0.0.1:)\d+", lambda port: ports[port[0]], text)

    collectors = []
    with ExitStack() as stack:
        for line in moved(commands).replace("\\\n", "").splitlines():
            program, *arguments = shlex.split(line.removesuffix("&"))
            if program == "otelcol":
                config = yaml.safe_load(moved((ROOT / arguments[-1]).read_text()))
                collectors.append(stack.enter_context(collector(config, tmp_path)))
            elif program == "resolver":
                stack.enter_context(Server(*arguments[1:]))
            else:
                subprocess.run([program, "--noproxy", "*", *arguments], cwd=ROOT, check=True)
        eventually(lambda: "k8s.workload.name: Str(checkout)" in collectors[0].log.read_text())
