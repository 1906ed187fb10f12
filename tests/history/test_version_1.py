"""Every release must open the first format. Never write `version-1.db` again.

It records the cluster prod on 2025-12-02 from 9:00 to 12:00 UTC, and from 13:00 to 14:00.
The pod of cart had 10.8.0.5 from 10:00 to 11:00. That of checkout got it at 11:30, and went during
the gap.
"""

import json
import re
import shlex
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from testbed.objects import service
from testbed.server import run_cli
from tests.history.live import lookup
from tests.test_docs import blocks

CART = "shop Deployment/cart cart-5d8f7c9b64-x2k4p"
CHECKOUT = "shop Deployment/checkout checkout-5d8f7c9b64-x2k4p"
EXPORTER = "monitoring DaemonSet/exporter exporter-f3g5h"
CART_UID = "96feec50-e1b2-5251-be93-ec980008653f"
CONTAINER = "c0ffee" * 10 + "0123"
NOBODY = "MISS_REASON_NO_HOLDER"
GAP = "MISS_REASON_NOT_OBSERVED"


@pytest.fixture
def history(tmp_path):
    return str(shutil.copy(Path(__file__).with_name("version-1.db"), tmp_path / "history.db"))


def answers(history, time, keys):
    done = lookup(history, "--at", f"2025-12-02T{time}:00Z", "-o", "json", *keys)
    return [json.loads(line) for line in done.stdout.splitlines()]


def summary(answer):
    if answer["outcome"] == "OUTCOME_POD":
        workload = "{namespace} {kind}/{name}".format_map(answer["workload"])
        return f"{workload} {answer['pod']['name']}"
    return answer.get("miss_reason") or (answer.get("service") or answer["node"])["name"]


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        ("08:30", {"10.8.0.5": GAP}),
        ("09:30", {"10.8.0.5": NOBODY, "192.0.2.1": "node-1", "192.0.2.1:9100": "node-1"}),
        ("10:30", {"10.8.0.5": CART, "10.96.0.20": "cart", "192.0.2.1:9100": EXPORTER}),
        ("11:15", {"10.8.0.5": NOBODY, CART_UID: CART, CONTAINER: CART, CONTAINER[:12]: CART}),
        ("11:45", {"10.8.0.5": CHECKOUT, "shop/checkout-5d8f7c9b64-x2k4p": CHECKOUT}),
        ("12:30", {"10.8.0.5": GAP, "10.8.0.9": EXPORTER}),
        ("13:30", {"10.8.0.5": NOBODY, "10.8.0.9": EXPORTER}),
        ("14:30", {"10.8.0.9": GAP}),
    ],
)
def test_it_gives_the_same_answers(history, time, expected):
    assert {each["key"]: summary(each) for each in answers(history, time, expected)} == expected


def test_it_keeps_the_details(history):
    pod, behind = answers(history, "10:30", [CONTAINER, "10.96.0.20"])
    assert (pod["cluster"], pod["container"]["name"]) == ("prod", "app")
    assert (pod["pod"]["uid"], pod["pod"]["labels"]) == (CART_UID, {"app": "cart"})
    assert [each["kind"] for each in pod["chain"]] == ["ReplicaSet", "Deployment"]
    assert [each["name"] for each in pod["services"]] == ["cart"]
    assert behind["workload"]["name"] == "cart"


def test_a_server_adds_to_it(history, start):
    api = service("kubernetes", "10.96.0.1", namespace="default")
    replica = start([api], name="prod")
    replica.flush()
    at = datetime(2025, 12, 2, 10, 30, tzinfo=UTC).timestamp()
    assert replica.resolve("10.8.0.5", at).lineage.workload.name == "cart"


def test_the_commands_in_the_manual_print_what_it_shows(history):
    (block,) = blocks("docs/history.md", "console")
    for example in re.split(r"^\$ resolver ", block, flags=re.M)[1:]:
        command, shown = example.split("\n", 1)
        printed = run_cli(*shlex.split(command.replace("history.db", history))).stdout
        start, elided, _ = shown.strip().partition("...")
        assert (printed[: len(start)] if elided else printed.strip()) == start
