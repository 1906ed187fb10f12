import json
import re

import pytest

from resolver.sources.files.snapshot import load_snapshot
from testbed.objects import LATER, RULES, deployment, obj, pod, service, uid_of
from testbed.stores import as_message, resolver_over
from tests.sources.files.answers import chains, write_files

ADDRESSES = ["10.0.0.1", "10.0.0.2", "10.0.0.3"]
OBJECTS = [
    *deployment("web", obj("Shop", "east"), ip=ADDRESSES[0]),
    *deployment("web", obj("Blog", "west"), ip=ADDRESSES[1], namespace="blog"),
    *deployment("cart", ip=ADDRESSES[2]),
    service("web", "10.96.0.1"),
]


def anonymised(objects, uid):
    return re.sub(r'"uid": "[^"]*"', f'"uid": {json.dumps(uid)}', json.dumps(objects))


@pytest.mark.parametrize("uid", ["00000000-0000-0000-0000-000000000000", "<redacted>", "", None])
def test_objects_with_one_uid_or_none_keep_their_own_owners(uid, tmp_path, caplog):
    text = anonymised(OBJECTS, uid)
    assert chains(write_files(tmp_path, {"a.json": text, "copy.json": text}), *ADDRESSES) == [
        ["ReplicaSet/web-5d8f7c9b64", "Deployment/web", "Shop/east"],
        ["ReplicaSet/web-5d8f7c9b64", "Deployment/web", "Blog/west"],
        ["ReplicaSet/cart-5d8f7c9b64", "Deployment/cart"],
    ]
    assert ["share a UID" in each for each in caplog.messages] == ([True] if uid else [])


def test_a_lone_pod_is_not_its_own_owner(tmp_path):
    text = anonymised(pod("db-0", obj("StatefulSet", "db"), ip=ADDRESSES[0]), "0")
    assert chains(write_files(tmp_path, {"a.json": text}), ADDRESSES[0]) == [["StatefulSet/db"]]


def test_an_absent_owner_is_not_mistaken_for_another_with_its_uid(tmp_path):
    present, absent = obj("Job", "a", obj("CronJob", "c"), uid="0"), obj("Job", "b", uid="0")
    values = [present, pod("a-1", present, ip=ADDRESSES[0]), pod("b-1", absent, ip=ADDRESSES[1])]
    write_files(tmp_path, {"a.json": values})
    assert chains(tmp_path, *ADDRESSES[:2]) == [["Job/a", "CronJob/c"], ["Job/b"]]


@pytest.mark.parametrize("difference", [{}, {"creationTimestamp": LATER}], ids=str)
def test_namesakes_all_answer_and_no_owner_is_guessed(difference, tmp_path):
    first, second = obj("Job", "x", obj("CronJob", "a")), obj("Job", "x", obj("CronJob", "b"))
    second["metadata"] |= difference
    pods = [pod("x", first, ip=ADDRESSES[0]), pod("x", second, ip=ADDRESSES[1], **difference)]
    write_files(tmp_path, {"a.json": [first, second, *pods]})
    assert chains(tmp_path, *ADDRESSES[:2]) == [["Job/x"], ["Job/x"]]


def test_other_objects_keep_their_uids_and_order_never_matters(tmp_path):
    values = [*json.loads(anonymised(OBJECTS[:6], "0")), *OBJECTS[6:]]
    answers = []
    for ordered in (values, values[::-1]):
        resolver = resolver_over(load_snapshot(write_files(tmp_path, {"a.json": ordered}), RULES))
        answers.append([as_message(resolver.resolve(each)) for each in ADDRESSES])
    assert answers[0] == answers[1]
    assert answers[0][0].pod.uid.startswith("no-uid-")
    assert answers[0][2].pod.uid == uid_of(OBJECTS[8])
