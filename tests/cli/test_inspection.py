import json

from testbed.api import read_rule
from testbed.objects import deployment, obj, pod, ref
from testbed.server import Server, run_cli


def findings_of(done):
    lines = map(json.loads, done.stdout.splitlines())
    return {(each["object"]["name"], each["problem"].removeprefix("PROBLEM_")) for each in lines}


def troubled(namespace):
    def here(kind, name, *owners):
        return obj(kind, name, *owners, namespace=namespace)

    def child(name, *owners):
        return pod(name, *owners, namespace=namespace)

    job, controller = here("Job", "job"), here("ReplicationController", "rc")
    far, top = obj("Job", "far", namespace=f"{namespace}-b"), obj("Zone", namespace, namespace="")
    rogue = obj("Zone", f"rogue-{namespace}", job, namespace="")
    mere = here("Bundle", "mere")
    loop = [
        here("Squad", "loop-a", here("Squad", "loop-b")),
        here("Squad", "loop-b", here("Squad", "loop-a")),
    ]
    objects = [
        *(job, controller, far, top, rogue, mere, *loop),
        child("sound", job, ref(mere, False)),
        child("scoped", top),
        child("looped", loop[0]),
        child("guest", far),
        child("orphan", here("Job", "absent")),
        child("outdated", ref(job, uid="0" * 32)),
        child("untagged", ref(controller, None)),
        child("shared", ref(job, False), ref(mere, None)),
    ]
    expected = {
        ("guest", "OTHER_NAMESPACE"),
        (f"rogue-{namespace}", "NAMESPACED_OWNER"),
        ("orphan", "MISSING_OWNER"),
        ("outdated", "RECREATED_OWNER"),
        ("untagged", "UNTAGGED"),
        ("shared", "NO_SINGLE_CONTROLLER"),
        ("loop-b", "CYCLE"),
    }
    return objects, expected


def test_audit_on_a_snapshot_and_on_a_server(snapshot):
    objects, expected = troubled("shop")
    path = snapshot([*objects, pod("left-out", obj("CronJob", "c"))])
    local = run_cli("audit", "--snapshot", path, "-o", "json")
    assert (local.returncode, findings_of(local)) == (1, {*expected, ("left-out", "CANNOT_READ")})
    with Server("--snapshot", path) as server:
        assert run_cli("audit", "--server", server.address, "-o", "json").stdout == local.stdout
        table = run_cli("audit", "--server", server.address).stdout
    assert "Cannot read, so not checked (1)" in table and table.endswith("7 problems found.\n")


def test_audit_on_a_cluster_keeps_cannot_read_apart_from_missing(plane, namespace):
    objects, expected = troubled(namespace)
    plane.api.apply(objects)
    arguments = ("audit", "-o", "json", "-n", namespace, "-n", f"{namespace}-b", "--kubeconfig")
    assert findings_of(run_cli(*arguments, plane.kubeconfig())) == expected
    token = plane.api.service_account_token(namespace, "reader")
    plane.api.grant(namespace, "reader", [read_rule("", "pods")])
    limited = findings_of(run_cli(*arguments, plane.kubeconfig(token=token)))
    assert {problem for _, problem in limited} == {
        "CANNOT_READ",
        "UNTAGGED",
        "NO_SINGLE_CONTROLLER",
    }


def test_a_sound_cluster_passes_the_audit(snapshot):
    done = run_cli("audit", "--snapshot", snapshot(deployment("web")))
    assert (done.returncode, done.stdout) == (0, "No problems found.\n")


def test_explain_draws_each_reference_with_its_reason(snapshot):
    fleet, other = obj("Fleet", "f"), obj("ReplicaSet", "another")
    top, mine, _ = deployment("web", fleet)
    child = pod(
        "web-5d8f7c9b64-a", ref(other, None), ref(mine, None), ref(fleet, None), ip="10.0.0.1"
    )
    done = run_cli("explain", "10.0.0.1", "--snapshot", snapshot([fleet, other, top, mine, child]))
    *lines, _, history = done.stdout.splitlines()
    assert history.startswith("No history from before 20")
    assert [line.strip(" │├└─") for line in lines] == [
        "10.0.0.1 is Deployment/web in namespace shop",
        "",
        "Pod/web-5d8f7c9b64-a",
        "ReplicaSet/another  passed over: the object is named after web-5d8f7c9b64",
        "Fleet/f  passed over: not a controller: it only delays garbage collection",
        "ReplicaSet/web-5d8f7c9b64  followed: the untagged owner that the object is named after",
        "Deployment/web  [workload]  followed: the controller",
        "Fleet/f  [root]  followed: the controller",
    ]


def test_explain_on_a_server_shows_other_holders(demo):
    done = run_cli("explain", "10.8.0.41", "--server", demo.address, "-o", "json")
    (holder,) = json.loads(done.stdout)["other_holders"]
    assert (holder["answer"]["workload"]["name"], holder["state"]) == (
        "report-20261201",
        "POD_STATE_FINISHED",
    )
    assert run_cli("explain", "10.8.0.99", "--server", demo.address).returncode == 1


def test_a_pod_s_name_as_kubectl_takes_it(demo):
    for command in ("lookup", "explain"):
        done = run_cli(command, "-n", "shop", "orders-db-0", "--server", demo.address)
        assert (done.returncode, "StatefulSet/orders-db" in done.stdout) == (0, True)
        assert "write NAMESPACE/orders-db-0" in run_cli(command, "pod/orders-db-0", "--demo").stdout
    environment = {"RESOLVER_SERVER": demo.address}
    assert run_cli("lookup", "-n", "shop", "orders-db-0", env=environment).returncode == 0
    assert "invalid" in run_cli("lookup", "orders-db-0", "--demo").stdout
