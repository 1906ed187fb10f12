"""Each way of writing a key."""

from testbed.objects import container, deployment, pod, service
from tests.cases.registry import HASH, case, line


@case
def key_forms(ip):
    name, container_id = f"web.v2-{HASH}-x2k4p", "c1" * 32
    found = [
        ip,
        f" {ip}\n",
        f"::ffff:{ip}",
        f"{ip}:81",
        f"shop/{name}",
        f"kubernetes://{name}.shop",
    ]
    ids = [
        container_id,
        container_id.upper(),
        f"containerd://{container_id}",
        f"cri-o://{container_id}",
        container_id[:12],
        f"docker://{container_id[:13].upper()}",
    ]
    return deployment("web.v2", ip=ip, container_ids={"app": container_id}), [
        *((key, {"workload": "Deployment/web.v2", "container": ""}) for key in found),
        *((key, {"workload": "Deployment/web.v2", "container": "app"}) for key in ids),
        *((key, "UNKNOWN") for key in (f"{ip}9", "shop/web.v2", f"{container_id[:12]}0")),
        *((key, "INVALID") for key in ("[fd00::1", "", "web", f"{ip}:65536", "docker://c1c1c1")),
    ]


@case
def clashing_short_ids(ip):
    start = "d2" * 6
    pods = [pod(name, container_ids={"app": start + name * 52}) for name in "ab"]
    return pods, [(start, "AMBIGUOUS"), (start + "b", "Pod/b"), (start[:11], "INVALID")]


@case
def paths(ip):
    # A real API server chooses a pod's UID, but not the UID that the kubelet gives a static pod.
    uid, app, sandbox, outer = "7e" * 16, "e1" * 32, "e2" * 32, "e3" * 32
    mirror = {"kubernetes.io/config.mirror": uid}
    slices = f"kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{uid}.slice"
    of_container = [
        f"/{slices}/cri-containerd-{app}.scope",
        f"0::/{slices}/crio-{app}.scope/container",
        f"/sys/fs/cgroup/kubepods.slice/kubepods-pod{uid}.slice/docker-{app}.scope",
        f"4:cpu,cpuacct:/kubepods/besteffort/pod{uid}/{app}",
        f"/kubepods/pod{uid}/crio-{app}",
        f"/kubepods/pod{uid}/{app}/docker/{outer}",
        f"/system.slice/containerd.service/kubepods-burstable-pod{uid}.slice:cri-containerd:{app}",
        f"/docker/{outer}/kubelet.slice/kubelet-kubepods-pod{uid}.slice/cri-containerd-{app}.scope",
        f"0::/../cri-containerd-{app}.scope",
        f"/var/log/pods/ns_a_{uid}/app/0.log",
        f"/hostfs/var/log/pods/ns_a_{uid}/app/3.log.20261201-100000.gz",
        f"/var/log/containers/a_ns_app-{app}.log",
        f"a_ns_app-{app}.log",
        f"/var/log/containers/{'a' * 200}_ns_app-{app[:43]}.log",
        f"C:\\var\\log\\pods\\ns_a_{uid}\\app\\0.log",
        f"cri-containerd-{app}.scope",
        f"kubepods-burstable-pod{uid}.slice:cri-containerd:{app}",
    ]
    of_pod = [
        f"/{slices}",
        f"/{slices}/cri-containerd-{sandbox}.scope",
        f"/{slices}/crio-conmon-{app}.scope",
        f"/var/log/pods/ns_a_{uid}",
        f"/var/log/pods/ns_a_{uid}/undeclared/0.log",
    ]
    return [pod("a", container_ids={"app": app}, annotations=mirror)], [
        *((key, {"pod": "a", "container": "app"}) for key in of_container),
        *((key, {"pod": "a", "container": ""}) for key in of_pod),
        (f"/system.slice/docker-{outer}.scope", "UNKNOWN"),
        (f"/var/log/containers/a_ns_app-{sandbox}.log", "UNKNOWN"),
        *((key, "INVALID") for key in ("/system.slice/sshd.service", "0::/", "/var/log/syslog")),
    ]


@case
def dns_names(ip):
    spec = {"hostname": "db-0", "subdomain": "db", "containers": [container("sql", 5432)]}
    objects = [service("db", "None"), *line([ip, "fd00:53::5"], "StatefulSet db", spec=spec)]
    dashed = ip.replace(".", "-")
    pods = ["db-0.db.shop.svc", f"{dashed}.shop.pod.cluster.local", f"{dashed}.db.shop.svc"]
    services = ["db.shop.svc", "DB.shop.svc.cluster.local.", "db.shop.svc.cluster.local:5432"]
    refused = ["db", "db.shop", "db-0.db", "db.shop.svc.clusterset.local", "db.shop.pod"]
    return objects, [
        *((key, "StatefulSet/db") for key in (*pods, "fd00-53--5.shop.pod")),
        ("db-0.db.shop.svc.cluster.local:5432", {"pod": "the-pod", "container": "sql"}),
        *((key, {"workload": "SERVICE", "holder": "db"}) for key in services),
        *((key, "UNKNOWN") for key in ("db-1.db.shop.svc", "cart.shop.svc")),
        *((key, "INVALID") for key in refused),
    ]
