"""Roles that allow only part of what we ask for."""

import logging
import time

import pytest

from resolver.core.kinds import Access
from resolver.v1 import resolver_pb2 as pb
from testbed.api import read_rule
from testbed.objects import deployment
from testbed.waiting import eventually
from testbed.watching import Watching
from tests.sources.kube.conftest import Pods

RULES = {
    "pods": read_rule("", "pods"),
    "services": read_rule("", "services"),
    "replicasets": read_rule("apps", "replicasets"),
    "deployments": read_rule("apps", "deployments"),
}


@pytest.mark.parametrize("unwatchable", ["pods", "replicasets"])
def test_a_role_with_list_but_no_watch(unwatchable, plane, namespace, caplog):
    caplog.set_level(logging.INFO)
    plane.api.apply(deployment("web", namespace=namespace, ip="10.1.0.1"))
    token = plane.api.service_account_token(namespace, "reader")
    rules = RULES | {unwatchable: RULES[unwatchable] | {"verbs": ["list"]}}
    plane.api.grant(namespace, "reader", list(rules.values()), within=namespace)
    with Watching(plane.kubeconfig(token=token), namespace) as watching:
        feed = watching.feed(unwatchable)
        eventually(lambda: feed.access is Access.FORBIDDEN)
        errors = feed.errors
        eventually(lambda: feed.errors > errors + 2)
        answer = watching.resolve("10.1.0.1")
        if unwatchable == "pods":
            assert (answer.stale, answer.workload.name) == (True, "web")
            assert watching.name("10.1.0.1", at=time.time()) == "NOT_OBSERVED"
        else:
            assert (answer.stale, answer.walk_end) == (False, pb.WALK_END_OWNER_FORBIDDEN)
        assert (feed.current, feed.lists) == (False, 1)
        (logged,) = [message for message in caplog.messages if unwatchable in message]
        assert f"forbidden to watch {unwatchable}" in logged

        plane.api.grant(namespace, "reader", [RULES[unwatchable]], within=namespace)
        eventually(lambda: feed.current)
        eventually(lambda: not watching.resolve("10.1.0.1").incomplete)
        assert not watching.resolve("10.1.0.1").stale


def test_one_of_two_namespaces_loses_its_role_binding(plane, pods, namespace):
    api, lost = plane.api, f"{namespace}-lost"
    token = api.service_account_token(namespace, "reader")
    api.grant(namespace, "reader", list(RULES.values()), within=namespace)
    role = api.grant(namespace, "reader", list(RULES.values()), within=lost)
    pods.create("kept", "10.1.0.1")
    Pods(api, lost).create("lost", "10.1.0.2")

    def assert_only_the_lost_namespace_is_in_doubt(watching):
        kept, now = watching.resolve("10.1.0.1"), time.time()
        assert (kept.pod.name, kept.stale) == ("kept", False)
        assert watching.name("10.1.0.1", at=now + 1) == "kept"
        assert watching.name(f"{namespace}/none", at=now) == "NO_HOLDER"
        assert watching.name(f"{namespace}/none") == "NO_HOLDER"
        assert not watching.resolve(f"{namespace}/none").stale
        assert watching.name(f"{lost}/none") == "CLUSTER_UNREACHABLE"
        assert watching.name("10.1.0.3") == "CLUSTER_UNREACHABLE"
        assert watching.name("10.1.0.2", at=now) == "NOT_OBSERVED"

    with Watching(plane.kubeconfig(token=token), namespace, lost) as watching:
        api.revoke(namespace, "reader", role, within=lost)
        eventually(lambda: watching.resolve("10.1.0.2").stale)
        assert_only_the_lost_namespace_is_in_doubt(watching)
    with Watching(plane.kubeconfig(token=token), namespace, lost) as restarted:
        assert_only_the_lost_namespace_is_in_doubt(restarted)
        api.grant(namespace, "reader", list(RULES.values()), within=lost)
        restarted.await_workload("10.1.0.2", "Pod/lost")
        eventually(lambda: restarted.name("10.1.0.3") == "NO_HOLDER")
