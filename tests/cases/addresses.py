"""Who holds an address that several pods or nodes lay claim to."""

import json

from testbed.objects import LATER, container, deployment, node, obj, pod
from tests.cases.registry import MULTUS, case, line


@case
def finished_shares_address(ip):
    done = [pod("a", ip=ip, phase="Succeeded", started=LATER), pod("z", ip=ip, phase="Failed")]
    return [*done, *deployment("live", ip=ip)], {"workload": "Deployment/live", "ended": False}


@case
def finished_alone(ip):
    return line(ip, "Job once", phase="Succeeded"), {"workload": "Job/once", "ended": True}


@case
def terminating_shares_address(ip):
    old = deployment("old", ip=ip, started=LATER, deletionTimestamp=LATER)
    return [*old, *deployment("new", ip=ip)], "Deployment/new"


@case
def terminating_beats_finished(ip):
    pods = [
        pod("a", ip=ip, deletionTimestamp=LATER),
        pod("b", ip=ip, phase="Failed", started=LATER),
    ]
    return pods, "Pod/a"


@case
def later_start_wins(ip):
    return [*deployment("a", ip=ip), *deployment("b", ip=ip, started=LATER)], "Deployment/b"


@case
def live_pods_tie(ip):
    return [*deployment("a", ip=ip), *deployment("b", ip=ip)], "AMBIGUOUS"


@case
def siblings_tie(ip):
    objects = deployment("a", ip=ip)
    return [*objects, pod("sibling", objects[1], ip=ip)], "Deployment/a"


@case
def host_network(ip):
    own, outer = "192.0.2.29", "203.0.113.29"
    placed = {"node": "node-29", "host_ip": own}
    agent = {"hostNetwork": True, "containers": [container("agent", (9099, 9099))]}
    local = container("admin") | {
        "ports": [{"containerPort": 1, "hostPort": 1, "hostIP": "127.0.0.1"}]
    }
    objects = [
        node("node-29", own, outer),
        *line(own, "DaemonSet cni", spec=agent, **placed),
        *deployment(
            "edge", ip=ip, spec={"containers": [container("proxy", (8443, 443)), local]}, **placed
        ),
    ]
    return objects, [
        *((key, "NODE") for key in (own, outer, f"{own}:22", f"{own}:8443", f"{own}:1")),
        (f"{own}:9099", {"workload": "DaemonSet/cni", "container": "agent"}),
        (f"{own}:443", {"workload": "Deployment/edge", "container": "proxy"}),
        (f"{outer}:443", "Deployment/edge"),
        (f"{ip}:443", {"workload": "Deployment/edge", "container": ""}),
    ]


@case
def host_without_node_object(ip):
    return [pod("a", ip=ip, node="unlisted", host_ip=ip, spec={"hostNetwork": True})], "NODE"


@case
def one_port_for_two_protocols(ip):
    def holder(name, protocol, **fields):
        port = {"containerPort": 8125, "hostPort": 8125, "protocol": protocol}
        spec = {"containers": [container() | {"ports": [port]}]}
        return pod(name, node="statsd", host_ip=ip, spec=spec, **fields)

    return [holder("a", "TCP"), holder("b", "UDP", started=LATER)], [(f"{ip}:8125", "AMBIGUOUS")]


@case
def serverless_node(ip):
    return [
        node("fargate", ip),
        *deployment("solo", ip=ip, node="fargate", host_ip=ip),
    ], "Deployment/solo"


@case
def absurd_times(ip):
    return [pod("a", ip=ip, started="9999-12-31T23:59:59-01:00")], "Pod/a"


@case
def old_node_address_reused(ip):
    return [pod("old", node="gone", host_ip=ip, phase="Failed"), pod("new", ip=ip)], "Pod/new"


@case
def dual_stack(ip):
    keys = (ip, "fd00:10::a5", "FD00:10:0:0:0:0:0:00A5", "[fd00:10::a5]", "[fd00:10::a5]:80")
    return deployment("dual", ip=[ip, "fd00:10::a5"]), [(key, "Deployment/dual") for key in keys]


@case
def native_sidecar(ip):
    init = [container("setup", 15090, 1), container("proxy", 15090, restartPolicy="Always")]
    return line(ip, "StatefulSet mesh", spec={"initContainers": init}), [
        (f"{ip}:15090", {"container": "proxy"}),
        (f"{ip}:1", {"workload": "StatefulSet/mesh", "container": ""}),
    ]


@case
def secondary_network(ip):
    def claiming(name, *ips, **fields):
        return pod(name, annotations={MULTUS: json.dumps([{"ips": ips}])}, **fields)

    objects = [
        pod("owner", ip=ip),
        claiming("vnf", "198.51.100.7", "198.51.100.8", ip, "192.0.2.1", started=LATER),
        claiming("other", "198.51.100.8"),
        pod("garbled", ip="198.51.100.9", annotations={MULTUS: '[{"ips": 7}, null'}),
    ]
    return objects, [
        ("198.51.100.7", "Pod/vnf"),
        ("198.51.100.8", "AMBIGUOUS"),
        ("198.51.100.9", "Pod/garbled"),
        ("192.0.2.1", "NODE"),
        (ip, "Pod/owner"),
    ]


@case
def starting_pods(ip):
    def at(last):
        return f"{ip[:-1]}{last}"

    ovn = {"default": {"ip_addresses": [f"{at(13)}/24"], "gateway_ips": [at(1)]}}
    annotations = {
        11: {"cni.projectcalico.org/podIPs": f"{at(11)}/32,fd00:77::1/128"},
        12: {MULTUS: json.dumps([{"ips": [at(12)], "default": True}])},
        13: {"k8s.ovn.org/pod-networks": json.dumps(ovn)},
        14: {"ovn.kubernetes.io/ip_address": at(14), "ovn.kubernetes.io/allocated": "true"},
    }
    objects = [pod(f"old-{last}", ip=at(last), phase="Succeeded") for last in annotations]
    objects += [pod(f"new-{n}", phase="Pending", annotations=a) for n, a in annotations.items()]
    objects += [
        pod("only-asks", annotations={"ovn.kubernetes.io/ip_address": at(15)}),
        pod(
            "restored",
            node="",
            host_ip="",
            annotations={"cni.projectcalico.org/podIP": f"{at(16)}/32"},
        ),
    ]
    return objects, [
        *((at(last), f"Pod/new-{last}") for last in annotations),
        ("fd00:77::1", "Pod/new-11"),
        *((at(last), "UNKNOWN") for last in (1, 15, 16)),
    ]


@case
def renumbered_node(ip):
    placed = {"node": "moved", "host_ip": "192.0.2.88"}
    agent = pod("agent", ip=ip, spec={"hostNetwork": True}, **placed)
    return [node("moved", "192.0.2.88"), agent, pod("heir", ip=ip, **placed)], "Pod/heir"


@case
def other_addresses_of_nodes(ip):
    def annotated(name, key, value, cidr=None, **more):
        spec = {"podCIDR": cidr, "podCIDRs": [cidr]} if cidr else {}
        return node(name, annotations={key: value} | more) | {"spec": spec}

    flannel, tunnel = (
        "flannel.alpha.coreos.com/backend-type",
        "projectcalico.org/IPv4VXLANTunnelAddr",
    )
    router = [{"type": "CiliumInternalIP", "ip": each} for each in ("10.210.5.77", "169.254.4.6")]
    objects = [
        annotated("calico", tunnel, ip),
        pod("ended", ip=ip, phase="Failed"),
        annotated("taken", "projectcalico.org/IPv4IPIPTunnelAddr", "10.210.0.9"),
        pod("running", ip="10.210.0.9"),
        annotated("ovn", "k8s.ovn.org/node-subnets", '{"default": ["10.210.1.0/24", "fd21::/64"]}'),
        annotated("old-ovn", "k8s.ovn.org/node-subnets", '{"default": "10.210.2.0/24"}'),
        annotated("flannel", flannel, "vxlan", "10.210.3.0/24"),
        annotated("migrated", flannel, "vxlan", "10.210.4.0/24", **{tunnel: "10.210.9.9"}),
        annotated("unknown-cni", "example.test/note", "x", "10.210.6.0/24"),
        node("cilium"),
        obj("CiliumNode", "cilium", namespace="", api_version="cilium.io/v2")
        | {"spec": {"addresses": router, "health": {"ipv4": "10.210.5.78"}}},
    ]
    holders = {
        ip: "calico",
        "10.210.1.2": "ovn",
        "fd21::2": "ovn",
        "10.210.2.2": "old-ovn",
        "10.210.3.0": "flannel",
        "10.210.3.1": "flannel",
        "10.210.5.77": "cilium",
        "10.210.5.78": "cilium",
    }
    unknown = ("10.210.1.1", "10.210.3.2", "10.210.4.1", "10.210.6.1", "169.254.4.6")
    return objects, [
        *((key, {"workload": "NODE", "holder": name}) for key, name in holders.items()),
        *((key, "UNKNOWN") for key in unknown),
        ("10.210.0.9", "Pod/running"),
    ]
