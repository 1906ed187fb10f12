"""From a pod to its workload."""

import json
import uuid

from testbed.objects import deployment, node, obj, pod, ref, service
from tests.cases.registry import HASH, case, line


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
def generated_names(ip):
    flow = obj("Workflow", "train-r7k2q", generateName="train-")
    named = obj("Workflow", "train-by-hand", generateName="train-")
    step = obj("Job", "step-x2k4p", obj("Fleet", "top"), generateName="step-")
    pods = [
        pod("a", flow),
        pod("b", named),
        pod("c", step),
        pod("probe-h8w2n", generateName="probe-"),
    ]
    return [flow, named, obj("Fleet", "top"), step, *pods], [
        ("shop/a", {"workload": "Workflow/train", "source": "GENERATE_NAME"}),
        ("shop/b", "Workflow/train-by-hand"),
        ("shop/c", "Fleet/top"),
        ("shop/probe-h8w2n", {"workload": "Pod/probe", "root": "Pod/probe-h8w2n"}),
    ]


@case
def tools_that_start_a_pod_for_each_run(ip):
    driver = pod("etl-9f-driver", labels={"spark-app-name": "etl", "spark-role": "driver"})
    run = obj("Job", "dagster-run-1", labels={"dagster/job": "ingest"})
    gitlab = {"project.runner.gitlab.com/name": "site"}
    objects = [
        pod("task", labels={"dag_id": "sales", "task_id": "load"}),
        pod("not-airflow", labels={"dag_id": "sales"}),
        pod("executor", driver, labels={"spark-app-name": "renamed", "spark-role": "executor"}),
        pod("step", run),
        pod("runner-1-abcde", labels=gitlab, generateName="runner-1-"),
    ]
    return [driver, run, *objects], [
        ("shop/task", "Pod/sales"),
        ("shop/not-airflow", "Pod/not-airflow"),
        ("shop/etl-9f-driver", "Pod/etl"),
        ("shop/executor", "Pod/etl"),
        ("shop/step", "Job/ingest"),
        ("shop/runner-1-abcde", "Pod/site"),
    ]


@case
def kinds_that_win_from_above(ip):
    top = obj("LeaderWorkerSet", "model", api_version="leaderworkerset.x-k8s.io/v1")
    leaders = obj("StatefulSet", "model", top)
    leader = pod("model-0", leaders)
    workers = obj("StatefulSet", "model-0", leader)
    run = obj("PipelineRun", "build-x7", labels={"tekton.dev/pipeline": "build"})
    assistant = obj("StatefulSet", "affinity-assistant-1f", run)
    pods = [leader, pod("model-0-1", workers), pod("assistant-0", assistant)]
    return [top, leaders, workers, run, assistant, *pods], [
        ("shop/model-0", "LeaderWorkerSet/model"),
        ("shop/model-0-1", "LeaderWorkerSet/model"),
        ("shop/assistant-0", "PipelineRun/build"),
    ]


@case
def tests_of_a_rollout(ip):
    top = obj("Rollout", "web")
    analysis, experiment = (
        obj(kind, "web-2", top, api_version="argoproj.io/v1alpha1")
        for kind in ("AnalysisRun", "Experiment")
    )
    job, baseline = obj("Job", "load", analysis), obj("ReplicaSet", "web-2-baseline", experiment)
    return [top, analysis, experiment, job, baseline, pod("a", job), pod("b", baseline)], [
        ("shop/a", {"workload": "AnalysisRun/web-2", "root": "Rollout/web"}),
        ("shop/b", "Experiment/web-2"),
    ]


@case
def virtual_cluster(ip):
    host = service("tenant", "None")

    def synced(name, owners, **fields):
        annotations = {"vcluster.loft.sh/owner-references": owners}
        return pod(name, host, annotations=annotations, **fields)

    cart, db = obj("ReplicaSet", f"cart-{HASH}"), obj("StatefulSet", "db")
    pods = [
        synced("a", json.dumps([ref(cart)]), labels={"pod-template-hash": HASH}),
        synced("b", json.dumps([ref(cart, False), ref(db)])),
        synced("garbled", "[{"),
        pod("bare", ref(host, False)),
    ]
    return [host, *pods], [
        ("shop/a", {"workload": "Deployment/cart", "source": "INFERRED"}),
        ("shop/b", {"workload": "StatefulSet/db", "end": "OWNER_NOT_WATCHED"}),
        ("shop/garbled", "Service/tenant"),
        ("shop/bare", "Pod/bare"),
    ]


@case
def experiment_with_an_unreadable_replica_set(ip):
    unread = obj("ReplicaSet", f"web-{HASH}-2-0-canary")
    labels = {"rollouts-pod-template-hash": HASH}
    return [pod("a", unread, ip=ip, labels=labels)], f"ReplicaSet/web-{HASH}-2-0-canary"
