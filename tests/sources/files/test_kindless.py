import pytest

from resolver.core.errors import InputError
from resolver.sources.files.snapshot import load_snapshot
from testbed.objects import RULES, node, obj, pod, service
from testbed.stores import as_message, resolver_over
from tests.sources.files.answers import chains, without_kind, write_files

IP = "10.0.0.1"
JOB = obj("Job", "report-1", obj("CronJob", "report"))
POD = pod("report-1-abcde", JOB, ip=IP)


@pytest.mark.parametrize(
    "left", [{}, {"kind": "Pod"}, {"apiVersion": "v1"}, {"kind": "", "apiVersion": None}], ids=str
)
def test_a_pod_is_known_by_its_fields_and_its_owner_by_the_reference(left, tmp_path, caplog):
    write_files(tmp_path, {"a.json": without_kind(JOB), "b.json": without_kind(POD) | left})
    assert chains(tmp_path, IP) == [["Job/report-1", "CronJob/report"]]
    assert not caplog.messages


def test_nodes_and_services_are_known_by_their_fields(tmp_path):
    machine = node("node-9", "192.0.2.9")
    machine["status"]["nodeInfo"] = {}
    values = [without_kind(machine), without_kind(service("web", "10.96.0.9"))]
    resolver = resolver_over(load_snapshot(write_files(tmp_path, {"a.json": values}), RULES))
    assert as_message(resolver.resolve("192.0.2.9")).node.name == "node-9"
    assert as_message(resolver.resolve("10.96.0.9")).service.name == "web"


def test_an_object_is_not_taken_for_an_owner_on_a_shared_uid(tmp_path, caplog):
    namesake = obj("ConfigMap", "report-1", obj("Widget", "other"), uid="0")
    child = pod("report-1-abcde", obj("Job", "report-1", uid="0"), ip=IP, uid="0")
    write_files(tmp_path, {"a.json": [without_kind(namesake), child]})
    assert chains(tmp_path, IP) == [["Job/report-1"]]
    assert "has no kind" in caplog.messages[0]


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        (
            without_kind(obj("Revision", "r")) | {"spec": {"containers": []}},
            "has no kind",
        ),
        (without_kind(POD) | {"api_version": None}, "Python's field names"),
    ],
)
def test_what_only_resembles_a_pod_is_refused(value, complaint, tmp_path):
    with pytest.raises(InputError, match=complaint):
        chains(write_files(tmp_path, {"a.json": value}))
