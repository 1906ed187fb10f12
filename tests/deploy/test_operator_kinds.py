"""The chart's role lets the resolver read each operator's owner chains to their ends."""

import pytest

from tests.deploy.chart import render

# The owners above each operator's pods, as `resource.group`, without Kubernetes' own kinds.
OWNERS = {
    "Argo Rollouts": "analysisruns.argoproj.io experiments.argoproj.io rollouts.argoproj.io",
    "Argo Workflows": "workflows.argoproj.io cronworkflows.argoproj.io",
    "ECK": """
        agents.agent.k8s.elastic.co apmservers.apm.k8s.elastic.co beats.beat.k8s.elastic.co
        elasticsearches.elasticsearch.k8s.elastic.co kibanas.kibana.k8s.elastic.co
        enterprisesearches.enterprisesearch.k8s.elastic.co logstashes.logstash.k8s.elastic.co
        elasticmapsservers.maps.k8s.elastic.co
    """,
    "KubeRay": "rayclusters.ray.io rayjobs.ray.io raycronjobs.ray.io rayservices.ray.io",
    "KubeVirt": """
        virtualmachineinstances.kubevirt.io virtualmachineinstancereplicasets.kubevirt.io
        virtualmachines.kubevirt.io virtualmachinepools.pool.kubevirt.io
    """,
    "LeaderWorkerSet": "leaderworkersets.leaderworkerset.x-k8s.io",
    "OpenTelemetry": """
        opampbridges.opentelemetry.io targetallocators.opentelemetry.io
        opentelemetrycollectors.opentelemetry.io
    """,
    "Tekton": "taskruns.tekton.dev pipelineruns.tekton.dev eventlisteners.triggers.tekton.dev",
}


def granted(**values):
    objects = render(**values)
    (role,) = objects["Role" if "namespaces" in values else "ClusterRole"]
    return {
        f"{resource}.{group}".rstrip(".")
        for rule in role["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
    }


@pytest.mark.parametrize("values", [{}, {"namespaces": ["shop"]}], ids=["cluster", "namespaced"])
def test_every_owner_is_granted(values):
    resources = granted(**values)
    missing = {name: set(owners.split()) - resources for name, owners in OWNERS.items()}
    assert not any(missing.values()), missing


def test_strimzi_is_granted_only_the_kind_that_controls_pods():
    assert {each for each in granted() if "strimzi" in each} == {"strimzipodsets.core.strimzi.io"}


def test_cilium_nodes_are_granted_wherever_nodes_are():
    both = {"nodes", "ciliumnodes.cilium.io"}
    assert both <= granted(rbac={"operators": False})
    assert not both & granted(namespaces=["shop"])
