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
        ("just text", "the top level must be a mapping"),
        ("- a", "the top level must be a mapping"),
        ("expose: [", "line 2"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(rules_from, text, complaint):
    with pytest.raises(InputError, match=f"rules.yaml: .*{complaint}"):
        rules_from(text)
