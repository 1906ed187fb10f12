"""The main job, with nothing faked: real controllers make the chains, and grpcurl asks."""

import json
import subprocess
import time

import pytest

from testbed.binaries import require
from testbed.control_plane import ControlPlane
from testbed.server import Server, workload_of
from testbed.waiting import eventually


def workload(api_version, kind, name, spec):
    meta = {"name": name, "namespace": "default"}
    return {"apiVersion": api_version, "kind": kind, "metadata": meta, "spec": spec}


def template(name, **spec):
    containers = [{"name": "app", "image": "registry.example/app:1"}]
    return {"metadata": {"labels": {"app": name}}, "spec": {"containers": containers, **spec}}


def address_pod(api, name, ip):
    (created,) = eventually(
        lambda: api.list("v1", "Pod", "default", labelSelector=f"app={name}"), 90
    )
    api.set_pod_status("default", created["metadata"]["name"], ip=ip)


@pytest.fixture(scope="module")
def live(engine):
    for name in ("etcd", "kube-apiserver", "kube-controller-manager"):
        require(name)
    with (
        ControlPlane(controllers=True) as plane,
        Server("--kubeconfig", plane.kubeconfig()) as server,
    ):
        yield plane.api, server


def grpcurl(server, method, request):
    command = [require("grpcurl"), "-plaintext", "-d", json.dumps(request), server.address, method]
    return json.loads(subprocess.check_output(command, timeout=30))


def test_a_deployment_and_a_cron_job_through_their_deletion(live):
    api, server = live
    selector = {"matchLabels": {"app": "web"}}
    api.create(
        workload(
            "apps/v1", "Deployment", "web", {"selector": selector, "template": template("web")}
        )
    )
    job = {"spec": {"template": template("backup", restartPolicy="Never")}}
    spec = {"schedule": "* * * * *", "concurrencyPolicy": "Forbid", "jobTemplate": job}
    api.create(workload("batch/v1", "CronJob", "backup", spec | {"suspend": True}))
    # A missed run starts at once, which spares waiting for the next minute.
    missed = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 120))
    backup = ("batch/v1", "CronJob", "default", "backup")
    api.patch(*backup, {"status": {"lastScheduleTime": missed}}, subresource="status")
    api.patch(*backup, {"spec": {"suspend": False}})
    address_pod(api, "web", "10.1.0.1")
    address_pod(api, "backup", "10.1.0.2")

    for ip, kinds, name in (
        ("10.1.0.1", ["ReplicaSet", "Deployment"], "web"),
        ("10.1.0.2", ["Job", "CronJob"], "backup"),
    ):
        answer = grpcurl(server, "resolver.v1.Resolver/Resolve", {"key": ip, "wait": "10s"})[
            "answer"
        ]
        assert answer["workload"]["name"] == name
        assert [link["kind"] for link in answer["chain"]] == kinds
    assert grpcurl(server, "grpc.health.v1.Health/Check", {}) == {"status": "SERVING"}

    api.delete(*backup)
    eventually(lambda: not api.list("v1", "Pod", "default", labelSelector="app=backup"), 60)
    eventually(lambda: server.resolve("10.1.0.2").ended)
    answer = server.resolve("10.1.0.2")
    assert (workload_of(answer), answer.incomplete) == ("CronJob/backup", False)

    api.delete("apps/v1", "Deployment", "default", "web", propagation="Orphan")
    eventually(lambda: server.workload("10.1.0.1").startswith("ReplicaSet/web-"), 60)
    assert server.messages == [f"ready on {server.address}"]
