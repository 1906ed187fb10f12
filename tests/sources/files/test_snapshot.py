import json
import re
import subprocess
import time

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from resolver.core.errors import InputError
from resolver.core.store.writer import Writer
from resolver.core.time.history import HistoryLimits
from resolver.sources.files.snapshot import NoMoreOwners, SnapshotLoader, load_snapshot
from resolver.sources.transcode import ShapeError
from testbed.binaries import require
from testbed.objects import RULES, START, deployment, obj, pod
from testbed.stores import ScriptedStore, as_message, resolver_over

IP = "10.0.0.1"
OBJECTS = deployment("web", ip=IP, labels={"version": "1.10", "on": "no"})
LIST = {"apiVersion": "v1", "items": OBJECTS, "kind": "List"}
YAML, JSON = yaml.safe_dump(LIST), json.dumps(LIST, indent=4)


def typed_list(value):
    item = {key: each for key, each in value.items() if key not in ("kind", "apiVersion")}
    return {"apiVersion": value["apiVersion"], "items": [item], "kind": value["kind"] + "List"}


FORMS = {
    "documents": yaml.safe_dump_all(OBJECTS),
    "empty documents": f"---\n# nothing\n---\n{YAML}---\n...\n---\nnull\n",
    "unquoted scalars": YAML.replace("'", ""),
    "a YAML timestamp": YAML.replace(f"'{START}'", "2026-12-01 12:00:00+02:00"),
    "typed YAML lists": yaml.safe_dump_all(map(typed_list, OBJECTS)),
    "typed JSON lists": "\n".join(json.dumps(typed_list(each)) for each in OBJECTS),
    "JSON lines": "\n".join(map(json.dumps, OBJECTS)),
    "a JSON array": json.dumps(OBJECTS),
    "a YAML sequence": yaml.safe_dump(OBJECTS),
    "nested lists": json.dumps(
        {"kind": "List", "items": [{"kind": "List", "items": [7, *OBJECTS]}]}
    ),
    "other kinds": yaml.safe_dump_all([*OBJECTS, obj("ConfigMap", "c") | {"data": {"a": "b"}}]),
    "merge keys": YAML.replace(
        "    namespace: shop\n", "    <<: &n {namespace: shop}\n", 1
    ).replace("    namespace: shop\n", "    <<: *n\n"),
    "empty lists": f"{YAML}---\napiVersion: v1\nitems: null\nkind: NodeList\n",
    "a marker before JSON": f"---\n{JSON}",
}


def answer_from(path):
    return as_message(resolver_over(load_snapshot(path, RULES)).resolve(IP))


@pytest.fixture(scope="module")
def expected():
    answer = as_message(resolver_over(ScriptedStore(OBJECTS)).resolve(IP))
    assert (answer.workload.name, answer.canonical_revision) == ("web", "1.10")
    return answer


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_answer(form, tmp_path, expected):
    (tmp_path / "dump").write_text(FORMS[form])
    assert answer_from(tmp_path / "dump") == expected


@pytest.mark.parametrize("text", [YAML, JSON], ids=["yaml", "json"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_every_encoding_with_crlf(text, encoding, tmp_path, expected):
    (tmp_path / "dump").write_text(text, encoding, newline="\r\n")
    assert answer_from(tmp_path / "dump") == expected


def test_a_folder_tree_where_the_newest_copy_wins(tmp_path, expected):
    top, replica_set, child = OBJECTS
    orphaned = obj("ReplicaSet", replica_set["metadata"]["name"], resourceVersion="9")
    adopted = replica_set | {"metadata": replica_set["metadata"] | {"resourceVersion": "10"}}
    files = {"a/b/pod.YML": child, "a/rs.json": adopted, "top.yaml": top, "z.yaml": orphaned}
    for name, value in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(json.dumps(value))
    (tmp_path / "notes.txt").write_text("{")
    (tmp_path / "._top.yaml").write_bytes(b"\0\5\xff")
    assert answer_from(tmp_path) == expected


def test_what_kubectl_really_writes(plane, namespace, tmp_path):
    plane.api.apply(deployment("web", namespace=namespace, ip=IP))
    command = [require("kubectl"), f"--kubeconfig={plane.kubeconfig()}", f"--cache-dir={tmp_path}"]
    for output in ("yaml", "json"):
        arguments = ["get", "pods,rs,deploy", "-n", namespace, "-o", output]
        (tmp_path / "dump").write_bytes(subprocess.check_output([*command, *arguments]))
        assert [link.kind for link in answer_from(tmp_path / "dump").chain] == [
            "ReplicaSet",
            "Deployment",
        ]


@pytest.mark.parametrize("output", ["json", "yaml"])
def test_what_cluster_info_dump_really_writes(output, plane, tmp_path, caplog):
    # The pods are on no node, so the API server asks no kubelet for their logs.
    addresses = {f"dump-{output}-1": "10.0.0.2", f"dump-{output}-2": IP}
    for namespace, address in addresses.items():
        plane.api.ensure_namespace(namespace)
        plane.api.apply(deployment("web", namespace=namespace, ip=address, node=""))
    command = [require("kubectl"), f"--kubeconfig={plane.kubeconfig()}", f"--cache-dir={tmp_path}"]
    command += ["cluster-info", "dump", f"--namespaces={','.join(addresses)}", "-o", output]
    (tmp_path / "dump").write_bytes(subprocess.check_output(command))
    subprocess.check_output([*command, f"--output-directory={tmp_path / 'folder'}"])
    assert "==== END logs" in (tmp_path / "dump").read_text()
    for name in ("dump", "folder"):
        chain = answer_from(tmp_path / name).chain
        assert [link.kind for link in chain if link.uid] == ["ReplicaSet", "Deployment"]
    assert not caplog.messages


def test_an_odd_object_is_named_and_costs_no_other(tmp_path, expected, caplog):
    odd = [7, {"kind": "Pod"}, pod("x", spec={"containers": "no"}), pod("y", started="soon")]
    (tmp_path / "dump").write_text(
        "\n".join(["[", *(json.dumps(e) + "," for e in odd), json.dumps(LIST), "]"])
    )
    assert answer_from(tmp_path / "dump") == expected
    assert sorted(re.sub(".*dump: ", "", line) for line in caplog.messages) == [
        "line 2: skipped, as the object is not a mapping",
        "line 3: skipped, as the object has no kind and apiVersion",
        "line 4: skipped, as spec.containers is not a list",
        "line 5: skipped, as status.startTime is not an RFC 3339 time",
    ]


BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40)
)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (JSON[:200], r"line \d+, column \d+"),
        ("kind: List\nitems:\n- a: b\n c: [\n", "line 4, column 2"),
        (YAML + YAML, "'apiVersion' repeats; is a `---` line missing"),
        ("NAME   READY\nweb    1/1\n", "not a mapping"),
        ("", "no Kubernetes objects"),
        ("a: " + "[" * 300 + "]" * 300, "nested more than 200 deep"),
        ("a: " + "[" * 100_000, "line 1, .*nest"),
        ('{"a": ' + "[" * 100_000, "nested too deeply"),
        (BOMB, "aliases expand"),
        ("a: &a [*a]", "has no anchor before it"),
        ("name: {{ .Values.name }}", "unrendered template"),
        (b"a: b\nkind: \xe9\xff", "line 2: not UTF-8"),
    ],
    ids=range(12),
)
def test_an_unreadable_file_is_named_with_the_place(content, complaint, tmp_path):
    (tmp_path / "dump").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError, match=f"dump: .*{complaint}"):
        load_snapshot(tmp_path / "dump", RULES)


def paths_in(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from paths_in(value[key], (*path, key))


WHOLE = pod("a", OBJECTS[1], ip=IP, container_ids={"app": "c" * 64}, labels={"a": "b"})
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=3,
)


LACKS = ("the object has no kind and apiVersion", "the object has no name")
# What a pod that is still read must show, unless the damage lies on the way to it.
INTACT = {
    ("metadata", "name"): lambda pod: pod.name == "a",
    ("metadata", "namespace"): lambda pod: pod.namespace == "shop",
    ("metadata", "labels"): lambda pod: pod.labels == {"a": "b"},
    ("spec", "nodeName"): lambda pod: pod.node == "node-1",
    ("status", "podIP"): lambda pod: pod.addresses[0] == IP,
}


@given(st.sampled_from(list(paths_in(WHOLE))[1:]), anything)
def test_any_value_in_any_field_is_skipped_or_answers(path, value):
    damaged = parent = json.loads(json.dumps(WHOLE))
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    loader = SnapshotLoader(Writer("", RULES, HistoryLimits(), NoMoreOwners()))
    try:
        loader.add(damaged)
    except ShapeError as error:
        # The error names the damaged field, or a field within it, or says what the object lacks.
        field = ".".join(key for key in path if isinstance(key, str) and key != "a")
        assert str(error).startswith(field) or str(error) in LACKS
        return
    store = loader.finish(time.time(), 0)
    if path[0] in ("kind", "apiVersion") and not store.counts().pods:
        assert store.counts().owners == 1
        return
    (stored,) = store.pods(deleted=False)
    answer = as_message(resolver_over(store).resolve(stored.uid))
    for field, is_intact in INTACT.items():
        assert path[:2] in (field, field[:1]) or is_intact(answer.pod), field
