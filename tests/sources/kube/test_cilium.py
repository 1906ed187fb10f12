"""CiliumNodes, on an API server where the kind comes, is forbidden, and goes."""

from testbed.api import read_rule
from testbed.binaries import require
from testbed.control_plane import ControlPlane
from testbed.objects import node, obj
from testbed.waiting import eventually
from testbed.watching import Watching

ROUTER = "10.210.5.77"


def test_a_router_is_known_while_its_cilium_node_can_be_read():
    require("kube-apiserver")
    router = obj("CiliumNode", "n", namespace="", api_version="cilium.io/v2")
    router["spec"] = {"addresses": [{"type": "CiliumInternalIP", "ip": ROUTER}]}
    with ControlPlane() as plane:
        api = plane.api
        token = api.service_account_token("shop", "reader")
        api.grant("shop", "reader", [read_rule("", "pods", "nodes", "services")])
        with Watching(plane.kubeconfig(token=token)) as watching:
            assert watching.resolve(ROUTER).detail == "nothing holds this key"
            api.install_crd("cilium.io", "CiliumNode", "v2", "Cluster")
            api.apply([router, node("n", "192.0.2.7")])
            eventually(lambda: "cannot list ciliumnodes" in watching.resolve(ROUTER).detail, 20)
            role = api.grant("shop", "reader", [read_rule("cilium.io", "ciliumnodes")])
            watching.await_workload(ROUTER, "NODE")
            api.revoke("shop", "reader", role)
            watching.await_workload(ROUTER, "UNKNOWN")
            api.grant("shop", "reader", [read_rule("cilium.io", "ciliumnodes")])
            watching.await_workload(ROUTER, "NODE")
            definitions = "apiextensions.k8s.io/v1", "CustomResourceDefinition"
            api.delete(*definitions, None, "ciliumnodes.cilium.io")
            watching.await_workload(ROUTER, "UNKNOWN")
            assert not watching.resolve("192.0.2.7").stale
