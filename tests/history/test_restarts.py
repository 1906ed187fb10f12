"""Real servers that stop, are killed and replace each other, and the commands beside them."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

from resolver.client import Client
from testbed.control_plane import ControlPlane
from testbed.server import Server, run_cli
from testbed.waiting import eventually
from tests.history.live import IP, UNUSED_IP, ask, lookup, recorded_moment, summary

CONTAINER = "c0ffee" * 10 + "0123"


def names(done):
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    return [each.get("workload", {}).get("name") or each["miss_reason"] for each in answers]


def test_the_past_outlives_a_restart_and_a_kill(live, history):
    first = live.serve(history)
    assert ask(first, IP, time.time() - 3600) == "NOT_OBSERVED"
    uid = live.deploy("cart", container_ids={"app": CONTAINER})
    of_cart = recorded_moment(first)
    assert names(lookup(history, IP, "-o", "json")) == ["cart"]
    assert first.stop() == 0
    assert first.messages == [f"ready on {first.address}", "stopping"]
    while_down = time.time() + 0.5
    live.delete_pod("cart")
    time.sleep(2.5)
    live.deploy("checkout")

    second = live.serve(history)
    of_checkout = recorded_moment(second)
    assert [ask(second, key, of_cart) for key in (IP, uid, CONTAINER)] == ["cart"] * 3
    with Client(second.address) as client:
        answers = client.resolve_many([IP] * 3, times=[of_cart, while_down, of_checkout])
    assert list(map(summary, answers)) == ["cart", "NOT_OBSERVED", "checkout"]
    assert names(lookup(history, IP, "--at", of_cart, "-o", "json")) == ["cart"]
    # Two seconds before the kill must be a time at which this server was already watching.
    time.sleep(max(of_checkout + 2 - time.time(), 0))
    second.process.kill()
    killed = time.time()
    live.delete_pod("checkout")

    assert names(lookup(history, uid, CONTAINER[:12], "-o", "json")) == ["cart"] * 2
    assert names(lookup(history, IP, "--at", of_checkout, "-o", "json")) == ["checkout"]
    explained = run_cli("explain", "--history", history, IP, "--at", of_checkout).stdout
    assert explained.startswith(f"{IP} is Deployment/checkout")
    assert "Deployment/cart" in explained
    assert "Deployment/cart" in run_cli("explain", "--history", history, IP).stdout
    # For two seconds, the last write still stands for the present.
    time.sleep(max(killed + 2.1 - time.time(), 0))
    assert names(lookup(history, IP, "-o", "json")) == ["MISS_REASON_NOT_OBSERVED"]
    third = live.serve(history)
    assert ask(third, IP, killed - 2) == "checkout"
    assert ask(third, UNUSED_IP, killed - 2) == "NO_HOLDER"
    assert ask(third, UNUSED_IP, killed + 0.1) == "NOT_OBSERVED"


def test_replicas_start_at_once_and_roll_without_a_gap(live, postgres):
    history = postgres.new_database()
    live.deploy("cart")
    with ThreadPoolExecutor() as pool:
        old = list(pool.map(live.serve, [history] * 2))
    began = recorded_moment(old[0])
    live.delete_pod("cart")
    new = []
    for each in old:
        new.append(live.serve(history))
        if each is old[0]:
            live.deploy("checkout")
        recorded_moment(new[-1])
        assert each.stop() == 0
        assert each.messages == [f"ready on {each.address}", "stopping"]
    ended = recorded_moment(new[-1])
    times = [began + (ended - began) * step / 500 for step in range(501)]
    seen = []
    for each in new:
        with Client(each.address) as client:
            seen.append(list(map(summary, client.resolve_many([IP] * 501, times=times))))
            unused = client.resolve_many([UNUSED_IP] * 501, times=times)
        assert set(map(summary, unused)) == {"NO_HOLDER"}
    assert seen[0] == seen[1]
    assert (seen[0][0], seen[0][-1]) == ("cart", "checkout")


def test_another_cluster_of_the_same_name_inherits_nothing(live, postgres, tmp_path):
    """One kubeconfig is swapped while its server runs, and the other between two starts."""
    uid = live.deploy("cart")
    (folder := tmp_path / "clusters").mkdir()

    def point_at(plane):
        shutil.copy(plane.kubeconfig(), tmp_path / "next")
        (tmp_path / "next").rename(folder / "prod")

    def serve(history):
        options = ["--kubeconfig", folder, "--history", history, "--retention=1s"]
        return live.enter_context(Server(*options))

    point_at(live.plane)
    histories = [tmp_path / "history.db", postgres.new_database()]
    running, restarted = map(serve, histories)
    at = recorded_moment(restarted)
    restarted.stop()
    with ControlPlane() as rebuilt:
        point_at(rebuilt)
        assert ask(serve(histories[1]), uid, at) == "NOT_OBSERVED"
        eventually(lambda: ask(running, uid, at) == "NOT_OBSERVED", 60)
        assert ask(running, uid, recorded_moment(running)) == "NO_HOLDER"
    point_at(live.plane)
    live.delete_pod("cart")
    assert [ask(serve(each), uid, at) for each in histories] == ["cart"] * 2
