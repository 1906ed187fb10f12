import json
import re
from pathlib import Path

import pytest

from resolver.core.errors import InputError
from resolver.sources.files.rules_file import load_rules
from testbed.objects import obj, pod, ref
from testbed.server import workload_of
from testbed.stores import as_message, resolver_of


@pytest.fixture
def rules_from(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "rules.yaml").write_bytes(text.encode(encoding))
        return load_rules(tmp_path / "rules.yaml")

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_rules_add_to_the_built_in_ones(rules_from, encoding):
    rules = rules_from(
        "workloadKinds: [Squad.example.test]\r\n"
        "untaggedKinds: [Squad.example.test]\r\n"
        "namesFromLabels: {Job.batch: [task]}\r\n"
        "expose: {labels: [team, 'app*'], annotations: [note]}\r\n",
        encoding,
    )
    fleet, job = obj("Fleet", "f"), obj("Job", "j-123", labels={"task": "import"})
    squad, top = obj("Squad", "s", fleet), obj("StatefulSet", "db", fleet)
    tags = {
        "labels": dict.fromkeys(["team", "apple", "x"], "1"),
        "annotations": {"note": "n", "x": ""},
    }
    pods = [pod("a", ref(squad, None), **tags), pod("b", job), pod("c", top)]
    resolver = resolver_of([fleet, job, squad, top, *pods], rules=rules)
    answers = [as_message(resolver.resolve(f"shop/{name}"), rules=rules) for name in "abc"]
    assert list(map(workload_of, answers)) == ["Squad/s", "Job/import", "StatefulSet/db"]
    assert (set(answers[0].pod.labels), answers[0].pod.annotations) == (
        {"team", "apple"},
        {"note": "n"},
    )


def test_no_annotation_is_exposed_by_default():
    annotations = {"token": "secret", "resource.opentelemetry.io/service.name": "x"}
    assert not as_message(
        resolver_of([pod("a", annotations=annotations)]).resolve("shop/a")
    ).pod.annotations


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("workloadKind: []", "unknown key 'workloadKind'; did you mean 'workloadKinds'"),
        ("expose: {lables: []}", "unknown key 'expose.lables'; did you mean 'labels'"),
        ("telemetry: {pods: {}}", "unknown key 'telemetry.pods'; did you mean 'pod'"),
        ("workloadKinds: Job.batch", "workloadKinds must be a list"),
        ("workloadKinds: [batch/Job]", "write 'batch/Job' as Kind.group"),
        ("workloadKinds: [Job]", "write 'Job' as Kind.group"),
        ("expose: {labels: ['*.io/x']}", "may have \\* only at its end"),
        ("without: {winningKinds: [Job.batch]}", "'Job.batch' is not in winningKinds"),
        ("podAddresses: [{field: ips}]", "needs an annotation"),
        ("podAddresses: [{annotation: a, podCIDR: true}]", "podCIDR is for nodeAddresses"),
        ("nodeAddresses: [{annotation: a, offsets: [-1]}]", "must be a list of whole numbers"),
        ("without: {namesFromLabels: [Pod]}", "write namesFromLabels: {KIND: \\[]}"),
        ("namesFromLabels: {Pod: [{with: a}]}", "each of namesFromLabels.Pod needs a label"),
        ("clusterDomains: [svc.prod.internal]", "as what follows .svc"),
        ("just text", "the top level must be a mapping"),
        ("- a", "the top level must be a mapping"),
        ("expose: [", "line 2"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(rules_from, text, complaint):
    with pytest.raises(InputError, match=f"rules.yaml: .*{complaint}"):
        rules_from(text)


def renamed_pods():
    """One pod for each row of the changelog's table of new names, in order, and their owners."""
    flow = obj("Workflow", "train-r7k2q", generateName="train-")
    run = obj("Job", "dagster-run-1f", labels={"dagster/job": "ingest"})
    top = obj("LeaderWorkerSet", "model", api_version="leaderworkerset.x-k8s.io/v1")
    build = obj("PipelineRun", "build-x7", labels={"tekton.dev/pipeline": "build"})
    sets = [obj("StatefulSet", "model-0", top), obj("StatefulSet", "affinity-assistant-1f", build)]
    rollout, tenant = obj("Rollout", "web"), obj("Service", "tenant")
    tests = [
        obj(kind, "web-2", rollout, api_version="argoproj.io/v1alpha1")
        for kind in ("AnalysisRun", "Experiment")
    ]
    synced = {"vcluster.loft.sh/owner-references": json.dumps([ref(obj("StatefulSet", "db"))])}
    pods = [
        pod("step", flow),
        pod("load-x7k2p9qa", labels={"dag_id": "sales", "task_id": "load"}),
        *(pod(f"pod-{n}", owner) for n, owner in enumerate([run, *sets, *tests])),
        pod("synced", tenant, annotations=synced),
    ]
    return pods, [flow, run, top, build, *sets, rollout, tenant, *tests]


def test_the_changelog_s_rules_restore_the_old_names(rules_from):
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text()
    rows = re.findall(r"\| `(\w+/.*)` \| `(\w+/.*)` \| `(.*)` \|", changelog)
    pods, owners = renamed_pods()
    for value, (old, new, rule) in zip(pods, rows, strict=True):
        for rules, expected in ((load_rules(), new), (rules_from(rule), old)):
            answer = resolver_of([*owners, value], rules=rules).resolve(value["metadata"]["uid"])
            assert workload_of(as_message(answer)) == expected
