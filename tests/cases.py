"""Cluster states with their right answers, model-labelled. They all fit in one cluster.

Each case gets its own namespace, and `ip`, an address of its own. An expected answer is the
workload, or a mapping of the fields to judge.
"""

import json
import uuid

from resolver.v1 import resolver_pb2 as pb
from testbed.objects import LATER, container, deployment, node, obj, pod, ref, service
from testbed.server import workload_of

OBJECTS = []
EXPECTED = []
HASH = "5d8f7c9b64"
MULTUS = "k8s.v1.cni.cncf.io/network-status"


def judged(answer, expected):
    """The answer, in the form of what was expected."""
    if isinstance(expected, str):
        return workload_of(answer)
    fields = {
        "workload": workload_of(answer),
        "root": f"{answer.root.kind}/{answer.root.name}",
        "chain": [link.kind for link in answer.chain],
        "namespace": answer.workload.namespace,
        "pod": answer.pod.name,
        "container": answer.container.name,
        "ended": answer.ended,
        "end": pb.WalkEnd.Name(answer.walk_end).removeprefix("WALK_END_"),
        "source": pb.NameSource.Name(answer.name_source).removeprefix("NAME_SOURCE_"),
    }
    return {name: fields[name] for name in expected}


def case(build):
    name = build.__name__.replace("_", "-")
    number = len({each for each, _, _ in EXPECTED}) + 1
    ip = f"10.200.{number}.5"
    objects, expected = build(ip)
    for value in json.loads(json.dumps(objects)):
        meta = value["metadata"]
        if meta.get("namespace") == "shop":
            meta["namespace"] = name
        for holder in (meta, *meta.get("ownerReferences", ())):
            holder["uid"] = str(uuid.uuid5(uuid.UUID(holder["uid"]), name))
        OBJECTS.append(value)
    keyed = expected if isinstance(expected, list) else [(ip, expected)]
    EXPECTED.extend((name, key.replace("shop", name), answer) for key, answer in keyed)


def line(ip, *kinds_and_names, **pod_fields):
    """Each object controls the next, and the last one a pod."""
    objects = []
    for each in kinds_and_names:
        kind, name, *version = each.split(" ")
        objects.append(obj(kind, name, *objects[-1:], api_version="".join(version)))
    return [*objects, pod("the-pod", *objects[-1:], ip=ip, **pod_fields)]


@case
def key_forms(ip):
    name, container_id = f"web.v2-{HASH}-x2k4p", "c1" * 32
    found = [
        ip,
        f" {ip}\n",
        f"::ffff:{ip}",
        f"{ip}:81",
        f"shop/{name}",
        f"kubernetes://{name}.shop",
    ]
    ids = [
        container_id,
        container_id.upper(),
        f"containerd://{container_id}",
        f"cri-o://{container_id}",
    ]
    return deployment("web.v2", ip=ip, container_ids={"app": container_id}), [
        *((key, {"workload": "Deployment/web.v2", "container": ""}) for key in found),
        *((key, {"workload": "Deployment/web.v2", "container": "app"}) for key in ids),
        *((key, "UNKNOWN") for key in (f"{ip}9", "shop/web.v2", container_id[:12])),
        *((key, "INVALID") for key in ("[fd00::1", "", "web", f"{ip}:65536")),
    ]


@case
def untagged_controller(ip):
    config, controller, _ = line(ip, "DeploymentConfig store", "ReplicationController store-3")
    objects = [config, controller, pod("store-3-a", ref(controller, None), ip=ip)]
    return objects, {"workload": "DeploymentConfig/store", "root": "DeploymentConfig/store"}


@case
def untagged_controller_alone(ip):
    controller = obj("ReplicationController", "legacy")
    return [controller, pod("a", ref(controller, False), ip=ip)], "ReplicationController/legacy"


@case
def groups_of_long_ago(ip):
    config, top = obj("DeploymentConfig", "old"), obj("Deployment", "older")
    controller = obj("ReplicationController", "old-1", ref(config, apiVersion="v1"))
    replica_set = obj("ReplicaSet", "older-1", ref(top, apiVersion="extensions/v1beta1"))
    pods = [
        pod("a", controller),
        pod("b", ref(replica_set, None, apiVersion="extensions/v1beta1")),
    ]
    return [config, top, controller, replica_set, *pods], [
        ("shop/a", {"workload": "DeploymentConfig/old", "end": "COMPLETE"}),
        ("shop/b", {"workload": "Deployment/older", "end": "COMPLETE"}),
    ]


@case
def controller_listed_last(ip):
    decoy, real = deployment("decoy")[:2], deployment("real")[:2]
    return [*decoy, *real, pod("a", ref(decoy[1], None), real[1], ip=ip)], "Deployment/real"


@case
def two_paths(ip):
    mere, controlling = line(ip, "Fleet x", "Squad y")[:2], line(ip, "Fleet a", "Squad b")[:2]
    child = pod("c", ref(mere[1], False), controlling[1], ip=ip)
    return [*mere, *controlling, child], {"workload": "Fleet/a", "chain": ["Squad", "Fleet"]}


@case
def mere_owner(ip):
    owners = line(ip, "Fleet a", "Squad b")[:2]
    foreign = obj("ReplicaSet", "r", api_version="example.test/v1")
    child = pod("c", ref(owners[1], None), ref(foreign, None), ip=ip)
    return [*owners, foreign, child], {"workload": "Pod/c", "root": "Pod/c", "chain": []}


@case
def several_untagged(ip):
    other, mine = deployment("another")[:2], deployment("mine")[:2]
    both = ref(other[1], None), ref(mine[1], None)
    absent = ref(obj("ReplicaSet", "absent"), None)
    pods = [pod(f"mine-{HASH}-a", *both), pod("b", *both), pod("c", absent, both[1])]
    return [*other, *mine, *pods], [
        (f"shop/mine-{HASH}-a", "Deployment/mine"),
        ("shop/b", "Deployment/another"),
        ("shop/c", "Deployment/mine"),
    ]


@case
def second_owner(ip):
    addon, provider = obj("Addon", "bundle"), obj("CoreProvider", "core")
    objects = [addon, provider, *deployment("capi", ref(addon, None), provider, ip=ip)]
    return objects, {"workload": "Deployment/capi", "root": "CoreProvider/core"}


@case
def cross_namespace(ip):
    far = deployment("victim", namespace="elsewhere")[:2]
    guest = pod("guest", far[1], ip=ip, labels={"pod-template-hash": HASH})
    return [*far, guest], {"workload": f"ReplicaSet/victim-{HASH}", "end": "OWNER_OUT_OF_SCOPE"}


@case
def cluster_scoped_owner(ip):
    firmware = obj("Firmware", "bios", namespace="")
    task = obj("Maintenance", "m1", firmware)
    return [firmware, task, pod("a", task, ip=ip)], {"workload": "Firmware/bios", "namespace": ""}


@case
def cluster_scoped_dependent(ip):
    top = deployment("under")[0]
    firmware = obj("Firmware", "rogue", top, namespace="")
    return [top, firmware, pod("a", firmware, ip=ip)], {"end": "OWNER_OUT_OF_SCOPE"}


@case
def recreated_owner(ip):
    owners = line(ip, "Deployment newcomer", "ReplicaSet api")[:2]
    child = pod("a", ref(owners[1], uid=str(uuid.UUID(int=1))), ip=ip)
    return [*owners, child], {"workload": "ReplicaSet/api", "end": "OWNER_GONE"}


@case
def unseen_replica_set(ip):
    absent = obj("ReplicaSet", f"cart-{HASH}")
    labels = {"a": "pod-template-hash", "b": "rollouts-pod-template-hash", "c": "other"}
    pods = [pod(name, absent, labels={label: HASH}) for name, label in labels.items()]
    return [*pods, pod("d", absent, labels={"pod-template-hash": HASH[1:]})], [
        ("shop/a", {"workload": "Deployment/cart", "source": "INFERRED", "end": "OWNER_GONE"}),
        ("shop/b", {"workload": "Rollout/cart", "source": "INFERRED"}),
        ("shop/c", f"ReplicaSet/cart-{HASH}"),
        ("shop/d", f"ReplicaSet/cart-{HASH}"),
    ]


@case
def cycle(ip):
    squad = obj("Squad", "b", obj("Fleet", "a"))
    objects = [obj("Fleet", "a", squad), squad, pod("looped", squad, ip=ip)]
    return objects, {"pod": "looped", "end": "CYCLE", "chain": ["Squad", "Fleet"]}


@case
def secret_owner(ip):
    secret = obj("Secret", "key", obj("Fleet", "hidden"))
    return [secret, pod("a", secret, ip=ip)], {"root": "Secret/key", "end": "OWNER_NOT_WATCHED"}


@case
def cron_job(ip):
    return line(ip, "CronJob backup", "Job backup-29412345"), "CronJob/backup"


@case
def manual_run(ip):
    return line(ip, "CronJob backup", "Job try-again"), {"root": "CronJob/backup"}


@case
def dated_job(ip):
    return line(ip, "Job report-20260512"), "Job/report-20260512"


@case
def bare_replica_set(ip):
    labels = {"pod-template-hash": "v001"}
    return line(ip, "ReplicaSet catalog-v001", labels=labels), "ReplicaSet/catalog-v001"


@case
def stateful_set(ip):
    return line(ip, "StatefulSet db-main"), "StatefulSet/db-main"


@case
def rollout(ip):
    return line(ip, "Fleet f", "Rollout web", f"ReplicaSet web-{HASH}"), "Rollout/web"


@case
def cron_workflow(ip):
    return line(ip, "CronWorkflow etl", "Workflow etl-1764583200"), "CronWorkflow/etl"


@case
def names_from_labels(ip):
    flow = obj("Workflow", "etl-x7", labels={"workflows.argoproj.io/workflow-template": "etl"})
    run, plain = obj("PipelineRun", "build-x7"), obj("Workflow", "once")
    task, top = obj("TaskRun", "build-x7-test", run), obj("StatefulSet", "real")
    pods = [
        pod("a", flow),
        pod("b", task, labels={"tekton.dev/pipeline": "build", "tekton.dev/task": "test"}),
        pod("c", plain),
        pod("d", top, labels={"service.istio.io/workload-name": "alias"}),
    ]
    return [flow, run, plain, task, top, *pods], [
        ("shop/a", {"workload": "Workflow/etl", "source": "LABEL", "root": "Workflow/etl-x7"}),
        ("shop/b", "PipelineRun/build"),
        ("shop/c", "Workflow/once"),
        ("shop/d", {"workload": "StatefulSet/alias", "root": "StatefulSet/real"}),
    ]


@case
def knative(ip):
    serving = [f"{each} serving.knative.dev/v1" for each in ("Service hello", "Revision hello-1")]
    objects = line(ip, *serving, "Deployment hello-1-deployment", "ReplicaSet r")
    return objects, {"workload": "Deployment/hello-1-deployment", "root": "Service/hello"}


@case
def same_kind_in_another_group(ip):
    kinds = "UnitedDeployment edge apps.kruise.io/v1alpha1", "StatefulSet a apps.kruise.io/v1beta1"
    return line(ip, *kinds), "UnitedDeployment/edge"


@case
def no_replica_set(ip):
    return line(ip, "Deployment stream"), "Deployment/stream"


@case
def pod_owns_pod(ip):
    application = obj("SparkApplication", "pi")
    driver = pod("pi-driver", application)
    objects = [application, driver, pod("pi-exec-1", driver, ip=ip)]
    return objects, {"workload": "SparkApplication/pi", "chain": ["Pod", "SparkApplication"]}


@case
def static_pod(ip):
    host, mirror = node("node-25"), {"kubernetes.io/config.mirror": "9f" * 16}
    static = pod(
        "haproxy-node-25", host, ip=ip, node="node-25", host_ip="192.0.2.25", annotations=mirror
    )
    expected = {"workload": "Pod/haproxy", "source": "STATIC_POD"}
    return [host, static], [(ip, expected), ("9f" * 16, expected)]


@case
def finished_shares_address(ip):
    done = [pod("a", ip=ip, phase="Succeeded", started=LATER), pod("z", ip=ip, phase="Failed")]
    return [*done, *deployment("live", ip=ip)], {"workload": "Deployment/live", "ended": False}


@case
def finished_alone(ip):
    return line(ip, "Job once", phase="Succeeded"), {"workload": "Job/once", "ended": True}


@case
def terminating_shares_address(ip):
    old = deployment("old", ip=ip, started=LATER, deletionTimestamp=LATER)
    return [*old, *deployment("new", ip=ip)], "Deployment/new"


@case
def terminating_beats_finished(ip):
    pods = [
        pod("a", ip=ip, deletionTimestamp=LATER),
        pod("b", ip=ip, phase="Failed", started=LATER),
    ]
    return pods, "Pod/a"


@case
def later_start_wins(ip):
    return [*deployment("a", ip=ip), *deployment("b", ip=ip, started=LATER)], "Deployment/b"


@case
def live_pods_tie(ip):
    return [*deployment("a", ip=ip), *deployment("b", ip=ip)], "AMBIGUOUS"


@case
def siblings_tie(ip):
    objects = deployment("a", ip=ip)
    return [*objects, pod("sibling", objects[1], ip=ip)], "Deployment/a"


@case
def host_network(ip):
    own, outer = "192.0.2.29", "203.0.113.29"
    placed = {"node": "node-29", "host_ip": own}
    agent = {"hostNetwork": True, "containers": [container("agent", (9099, 9099))]}
    local = container("admin") | {
        "ports": [{"containerPort": 1, "hostPort": 1, "hostIP": "127.0.0.1"}]
    }
    objects = [
        node("node-29", own, outer),
        *line(own, "DaemonSet cni", spec=agent, **placed),
        *deployment(
            "edge", ip=ip, spec={"containers": [container("proxy", (8443, 443)), local]}, **placed
        ),
    ]
    return objects, [
        *((key, "NODE") for key in (own, outer, f"{own}:22", f"{own}:8443", f"{own}:1")),
        (f"{own}:9099", {"workload": "DaemonSet/cni", "container": "agent"}),
        (f"{own}:443", {"workload": "Deployment/edge", "container": "proxy"}),
        (f"{outer}:443", "Deployment/edge"),
        (f"{ip}:443", {"workload": "Deployment/edge", "container": ""}),
    ]


@case
def host_without_node_object(ip):
    return [pod("a", ip=ip, node="unlisted", host_ip=ip, spec={"hostNetwork": True})], "NODE"


@case
def one_port_for_two_protocols(ip):
    def holder(name, protocol, **fields):
        port = {"containerPort": 8125, "hostPort": 8125, "protocol": protocol}
        spec = {"containers": [container() | {"ports": [port]}]}
        return pod(name, node="statsd", host_ip=ip, spec=spec, **fields)

    return [holder("a", "TCP"), holder("b", "UDP", started=LATER)], [(f"{ip}:8125", "AMBIGUOUS")]


@case
def serverless_node(ip):
    return [
        node("fargate", ip),
        *deployment("solo", ip=ip, node="fargate", host_ip=ip),
    ], "Deployment/solo"


@case
def absurd_times(ip):
    return [pod("a", ip=ip, started="9999-12-31T23:59:59-01:00")], "Pod/a"


@case
def old_node_address_reused(ip):
    return [pod("old", node="gone", host_ip=ip, phase="Failed"), pod("new", ip=ip)], "Pod/new"


@case
def dual_stack(ip):
    keys = (ip, "fd00:10::a5", "FD00:10:0:0:0:0:0:00A5", "[fd00:10::a5]", "[fd00:10::a5]:80")
    return deployment("dual", ip=[ip, "fd00:10::a5"]), [(key, "Deployment/dual") for key in keys]


@case
def native_sidecar(ip):
    init = [container("setup", 15090, 1), container("proxy", 15090, restartPolicy="Always")]
    return line(ip, "StatefulSet mesh", spec={"initContainers": init}), [
        (f"{ip}:15090", {"container": "proxy"}),
        (f"{ip}:1", {"workload": "StatefulSet/mesh", "container": ""}),
    ]


@case
def secondary_network(ip):
    def claiming(name, *ips, **fields):
        return pod(name, annotations={MULTUS: json.dumps([{"ips": ips}])}, **fields)

    objects = [
        pod("owner", ip=ip, phase="Succeeded"),
        claiming("vnf", "198.51.100.7", "198.51.100.8", ip, "192.0.2.1", started=LATER),
        claiming("other", "198.51.100.8"),
        pod("garbled", ip="198.51.100.9", annotations={MULTUS: '[{"ips": 7}, null'}),
    ]
    return objects, [
        ("198.51.100.7", "Pod/vnf"),
        ("198.51.100.8", "AMBIGUOUS"),
        ("198.51.100.9", "Pod/garbled"),
        ("192.0.2.1", "NODE"),
        (ip, "Pod/owner"),
    ]


@case
def cluster_ip(ip):
    objects = [service("cart", "10.96.7.7"), service("headless", "None")]
    return objects, [("10.96.7.7", "SERVICE"), ("10.96.7.7:80", "SERVICE"), ("None", "INVALID")]
