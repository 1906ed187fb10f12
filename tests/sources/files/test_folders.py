import json

import pytest
import yaml

from resolver.core.errors import InputError
from testbed.objects import deployment, obj, pod
from tests.sources.files.answers import chains, without_kind, write_files

IP = "10.0.0.1"
TOP, REPLICA_SET, POD = deployment("web", obj("Shop", "main"), ip=IP)
CHAIN = ["ReplicaSet/web-5d8f7c9b64", "Deployment/web", "Shop/main"]
NAMESPACE = obj("Namespace", "shop", namespace="")
SOS = "sos_commands/kubernetes/cluster-info/shop/kubectl_--kubeconfig_.etc.admin.conf_get_"


def listed(value):
    return {"kind": f"{value['kind']}List", "apiVersion": value["apiVersion"], "items": [value]}


GATHERED = "quay-io-image/namespaces/shop"
LAYOUTS = {
    "must-gather": {
        f"{GATHERED}/shop.yaml": yaml.safe_dump(NAMESPACE),
        f"{GATHERED}/project.yaml": yaml.safe_dump(
            NAMESPACE | {"kind": "Project", "apiVersion": "project.openshift.io/v1"}
        ),
        f"{GATHERED}/core/pods.yaml": "---\n" + yaml.safe_dump(listed(POD)),
        f"{GATHERED}/pods/web/web.yaml": "---\n" + yaml.safe_dump(POD),
        f"{GATHERED}/pods/web/app/app/logs/current.log": "{",
        f"{GATHERED}/apps/replicasets.yaml": yaml.safe_dump(listed(REPLICA_SET)),
        f"{GATHERED}/apps/deployments.yaml": yaml.safe_dump(listed(TOP)),
        f"{GATHERED}/batch/jobs.yaml": "---\napiVersion: batch/v1\nitems: null\nkind: JobList\n",
    },
    "troubleshoot.sh": {
        f"cluster-resources/{each['kind'].lower()}s/shop.json": listed(each)
        for each in (TOP, REPLICA_SET, POD)
    },
    "old troubleshoot.sh": {
        f"cluster-resources/{each['kind'].lower()}s/shop.json": [without_kind(each)]
        for each in (TOP, REPLICA_SET, POD)
    },
    "sos": {
        f"{SOS}-o_json_--namespace_shop_{each['kind'].lower()}s": listed(each)
        for each in (TOP, REPLICA_SET, POD)
    }
    | {f"{SOS}--all-namespaces_true_pods": "NAME: READY: [\n"},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_tool_s_folder_is_read_without_a_warning(layout, tmp_path, caplog):
    assert chains(write_files(tmp_path, LAYOUTS[layout]), IP) == [CHAIN]
    assert not caplog.messages


def test_unrelated_files_cost_a_few_lines_that_hide_no_pod(tmp_path, caplog):
    files = LAYOUTS["troubleshoot.sh"] | {
        "groups.json": [{"name": f"group-{number}"} for number in range(138)],
        "redacted.yaml": "- kind: Widget\n  podIP: ***HIDDEN***:9000\n",
        "z.json": pod("odd", started="soon"),
    }
    assert chains(write_files(tmp_path, files), IP) == [CHAIN]
    about_pod, about_file, about_rest = caplog.messages
    assert "z.json: line 1: skipped, as status.startTime" in about_pod
    assert "redacted.yaml: line 2" in about_file
    assert about_rest.startswith("skipped 138 values")


def test_many_broken_files_are_counted(tmp_path, caplog):
    files = LAYOUTS["sos"] | {f"{number}.json": '{"a": ' for number in range(20)}
    assert chains(write_files(tmp_path, files), IP) == [CHAIN]
    assert caplog.messages[3:] == ["in all, skipped 20 files that cannot be parsed"]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(listed(POD))[:60],
        json.dumps({"items": [POD]})[:-2],
        json.dumps({"items": [POD]})[:-2].encode("utf-16"),
        yaml.safe_dump(POD).replace(IP, "***HIDDEN***"),
        yaml.safe_dump(pod("six", ip="fd00::1")) + "[",
    ],
    ids=range(5),
)
def test_a_broken_file_that_shows_pods_is_an_error(content, tmp_path):
    write_files(tmp_path, LAYOUTS["sos"] | {"more.yaml": content})
    with pytest.raises(InputError, match=r"more.yaml: line \d+.*it holds pods"):
        chains(tmp_path)


@pytest.mark.parametrize("name", ["blog/pods.json", "pods/blog.json", f"{SOS}-o_json_pods"])
@pytest.mark.parametrize("content", ["", "Error from server (Forbidden): pods: no", b"\xff\xff\1"])
def test_a_broken_file_that_is_named_for_pods_is_reported_first(name, content, tmp_path, caplog):
    files = LAYOUTS["sos"] | {f"{number}.json": '{"a": ' for number in range(5)} | {name: content}
    assert chains(write_files(tmp_path, files), IP) == [CHAIN]
    assert name in caplog.messages[0]
    assert "may have held pods" in caplog.messages[0]
