"""The chart's two places for the history."""

import pytest

from testbed.objects import service
from testbed.waiting import eventually
from tests.deploy.chart import refusal, render
from tests.deploy.test_chart_installed import create_secret
from tests.history.live import lookup

VOLUME = {"volume": {"enabled": True}}
POSTGRESQL = {"postgresql": {"existingSecret": "database"}}


def test_an_upgrade_to_a_volume_and_from_there_to_postgresql(plane, postgres, release, tmp_path):
    common = {"tls": {"mode": "mesh"}, "namespaces": [release.namespace]}
    plane.api.apply([service("cart", "None", namespace=release.namespace)])
    key = f"cart.{release.namespace}.svc.cluster.local"
    release.apply(**common)
    release.apply(**common, replicas=1, history=VOLUME | {"retention": "30d"})
    assert release.get("apps/v1", "Deployment")["spec"]["strategy"] == {"type": "Recreate"}
    assert "--history-retention=30d" in release.pod["spec"]["containers"][0]["args"]
    with release.serve():
        eventually(
            lambda: "Service/cart" in lookup(tmp_path / "history/history.db", key).stdout, 30
        )

    url = postgres.new_database()
    create_secret(plane, release.namespace, "database", {"uri": url.encode()})
    release.apply(**common, history={"postgresql": {"existingSecret": "database", "key": "uri"}})
    assert release.get("apps/v1", "Deployment")["spec"]["strategy"]["type"] == "RollingUpdate"
    with release.serve():
        eventually(lambda: "Service/cart" in lookup(url, key).stdout, 30)
    claim = release.get("v1", "PersistentVolumeClaim", "-history")
    assert "deletionTimestamp" not in claim["metadata"]


def test_there_is_no_history_by_default():
    assert "history" not in str(render(tls={"mode": "mesh"})).lower()


def test_an_existing_claim_is_used():
    objects = render(replicas=1, history={"volume": {"enabled": True, "existingClaim": "mine"}})
    spec = objects["Deployment"][0]["spec"]["template"]["spec"]
    assert "PersistentVolumeClaim" not in objects
    assert {"name": "history", "persistentVolumeClaim": {"claimName": "mine"}} in spec["volumes"]


def test_limited_egress_reaches_the_database():
    dns, peers = {"ports": [{"port": 53}]}, [{"ipBlock": {"cidr": "192.0.2.0/24"}}]

    def egress(**policy):
        objects = render(history=POSTGRESQL, networkPolicy=policy)
        return objects["NetworkPolicy"][0]["spec"].get("egress")

    assert egress() is None
    assert egress(egress=[dns], historyTo=peers) == [dns, {"ports": [{"port": 5432}], "to": peers}]
    assert egress(egress=[dns], historyTo=[]) == [dns]


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"history": VOLUME}, "replicas=1"),
        ({"history": VOLUME, "replicas": 1, "autoscaling": {"enabled": True}}, "autoscaling"),
        ({"history": VOLUME | POSTGRESQL, "replicas": 1}, "choose one"),
        ({"history": {"retention": "7"}}, "retention"),
        ({"history": {"retention": "0d"}}, "retention"),
    ],
)
def test_a_mistaken_value_is_named(values, named):
    assert named in refusal(**values)
