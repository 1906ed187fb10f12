"""Services, their addresses and ports, and the pods behind them."""

from testbed.objects import container, deployment, node, pod, service
from tests.cases.registry import HASH, case


@case
def cluster_ip(ip):
    objects = [service("cart", "10.96.7.7"), service("headless", "None")]
    return objects, [("10.96.7.7", "SERVICE"), ("10.96.7.7:80", "SERVICE"), ("None", "INVALID")]


def balanced(name, cluster_ip, ingress, port):
    value = service(name, cluster_ip, spec={"type": "LoadBalancer", "ports": [{"port": port}]})
    value["spec"]["allocateLoadBalancerNodePorts"] = False
    return value | {"status": {"loadBalancer": {"ingress": [{"ip": ingress}]}}}


@case
def shared_load_balancer(ip):
    outer = "203.0.113.40"
    objects = [
        balanced("site", "10.96.8.1", outer, 443),
        balanced("smtp", "10.96.8.2", outer, 25),
        service("legacy", "10.96.8.3", spec={"externalIPs": ["203.0.113.41", ip]}),
        pod("victim", ip=ip),
    ]
    return objects, [
        (f"{outer}:443", {"holder": "site"}),
        (f"{outer}:25", {"holder": "smtp"}),
        *((key, "AMBIGUOUS") for key in (outer, f"{outer}:22")),
        ("203.0.113.41", {"holder": "legacy"}),
        (ip, "Pod/victim"),
    ]


@case
def ports_of_a_node(ip):
    own = "192.0.2.90"
    ports = [{"port": 80, "nodePort": 31080}]
    proxy = {"containers": [container("proxy", (8443, 443))]}
    objects = [
        node("node-90", own),
        service("api", "10.96.9.1", spec={"type": "NodePort", "ports": ports}),
        balanced("secure", "10.96.9.2", own, 443),
        balanced("plain", "10.96.9.3", own, 8080),
        pod("edge", ip=ip, node="node-90", host_ip=own, spec=proxy),
    ]
    return objects, [
        *((key, "NODE") for key in (own, f"{own}:31081")),
        *((key, {"workload": "SERVICE", "holder": "api"}) for key in (f"{own}:31080", ":31080")),
        (f"{own}:443", "Pod/edge"),
        (f"{own}:8080", {"holder": "plain"}),
        (f"{ip}:31080", "Pod/edge"),
    ]


@case
def pods_behind_services(ip):
    def selecting(name, last, **selector):
        return service(name, f"10.96.10.{last}", spec={"selector": selector})

    objects = [
        *deployment("web", ip=ip, labels={"app": "web", "tier": "front"}),
        *deployment("canary", labels={"app": "canary", "tier": "front"}),
        *deployment("retired", labels={"app": "web"}, phase="Failed"),
        *deployment("web", namespace="next-door", labels={"app": "web"}),
        selecting("web", 1, app="web"),
        selecting("front", 2, tier="front"),
        selecting("both", 3, app="web", tier="back"),
        selecting("manual", 4),
    ]
    return objects, [
        *((key, {"holder": "web", "behind": "web"}) for key in ("10.96.10.1", "web.shop.svc:80")),
        *((f"10.96.10.{last}", {"workload": "SERVICE", "behind": ""}) for last in (2, 3, 4)),
        (ip, {"services": ["front", "web"]}),
        (f"next-door/web-{HASH}-x2k4p", {"services": []}),
    ]


@case
def host_ports_of_ended_pods(ip):
    own = "192.0.2.91"
    proxy = {"containers": [container("proxy", (80, 31090), (81, 443))]}
    ports = [{"port": 80, "nodePort": 31090}]
    objects = [
        node("node-91", own),
        pod("old", ip=ip, node="node-91", host_ip=own, spec=proxy, phase="Failed"),
        service("api", "10.96.11.1", spec={"type": "NodePort", "ports": ports}),
        balanced("secure", "10.96.11.2", own, 443),
    ]
    return objects, [(f"{own}:31090", {"holder": "api"}), (f"{own}:443", {"holder": "secure"})]
