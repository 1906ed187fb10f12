"""Commands say what they did not search."""

import json
import re
import time
from datetime import datetime

import pytest

from testbed.api import read_rule
from testbed.objects import deployment
from testbed.server import Server, run_cli


def test_lookup_in_one_namespace_does_not_speak_for_the_others(plane, namespace):
    plane.api.apply(deployment("web", namespace=namespace, ip="10.1.74.1"))
    done = run_cli("lookup", "--kubeconfig", plane.kubeconfig(), "-n", "default", "10.1.74.1")
    assert done.returncode == 1
    assert "nothing in namespace default holds this key" in done.stdout
    assert "other namespaces were not searched" in done.stdout


@pytest.mark.parametrize("command", [["audit"], ["lookup", "10.1.0.1"], ["explain", "10.1.0.1"]])
def test_a_mistyped_namespace_is_an_error(command, plane):
    done = run_cli(*command, "--kubeconfig", plane.kubeconfig(), "-n", "shpo")
    assert (done.returncode, done.stdout) == (2, "")
    assert "has no namespace shpo" in done.stderr


def test_audit_says_what_it_searched_where_it_may_not_read_namespaces(plane, namespace):
    token = plane.api.service_account_token(namespace, "reader")
    plane.api.grant(namespace, "reader", [read_rule("", "pods")])
    done = run_cli("audit", "--kubeconfig", plane.kubeconfig(token=token), "-n", "shpo")
    assert "Only shpo in test was searched: 0 pods." in done.stdout


def test_explain_says_from_when_it_has_history(plane, namespace):
    plane.api.apply(deployment("web", namespace=namespace, ip="10.1.0.1"))
    before = int(time.time())
    with Server("--kubeconfig", plane.kubeconfig(), "-n", namespace) as server:
        ready = time.time()
        done = run_cli("explain", "10.1.0.1", "--server", server.address)
    (since,) = re.findall(r"No history from before (\S+):", done.stdout)
    assert before <= datetime.fromisoformat(since).timestamp() <= ready


def test_each_line_of_json_has_its_key():
    done = run_cli("lookup", "--demo", "-o", "json", "-", stdin=b"10.8.0.21\n\n junk\n10.8.0.99\n")
    lines = map(json.loads, done.stdout.splitlines())
    assert [(line["key"], line["outcome"]) for line in lines] == [
        ("10.8.0.21", "OUTCOME_POD"),
        ("junk", "OUTCOME_INVALID"),
        ("10.8.0.99", "OUTCOME_UNKNOWN"),
    ]
