"""Clusters of odd shapes: the plain one, and more. Each comes with the keys that show it off."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from bench import layout
from bench.load.lookups import Key, spread
from bench.replay import scripts
from bench.replay.objects import Factory, set_owner
from bench.replay.scripts import Objects
from resolver.v1 import resolver_pb2 as pb

_LABELS = 100
_FIRST_HOST_PORT = 20_000


class Shape(NamedTuple):
    name: str
    objects: Callable[[Factory], Objects]
    keys: list[Key]
    max_mib: float | None = None


def shapes(pod_count: int, sized: Callable[[int], int]) -> Iterator[Shape]:
    pods, keys = range(pod_count), spread(pod_count)
    yield Shape("Plain", lambda factory: scripts.cluster(factory, pods), keys)
    yield _dead_replica_sets(pods, sized(200_000))
    yield _one_pod_jobs(pods, sized(50_000))
    yield Shape(f"{_LABELS} labels", lambda factory: _labelled(factory, pods, False), keys)
    name = f"{_LABELS} labels, one unique to the pod"
    yield Shape(name, lambda factory: _labelled(factory, pods, True), keys)
    yield _one_address(pods, 500)


def _dead_replica_sets(pods: range, count: int) -> Shape:
    def objects(factory: Factory) -> Objects:
        yield from scripts.cluster(factory, pods)
        owners = itertools.cycle(scripts.deployments(pods))
        for number in range(count):
            revision = layout.REPLICA_SETS_PER_DEPLOYMENT + 1 + number
            yield "replicasets", factory.replica_set(next(owners), revision)

    return Shape(f"{count:,} dead ReplicaSets", objects, spread(len(pods)), 160)


def _one_pod_jobs(pods: range, count: int) -> Shape:
    jobs = {f"job-{number}": pod for number, pod in enumerate(_more_pods(count))}

    def objects(factory: Factory) -> Objects:
        yield from scripts.cluster(factory, pods)
        for name, pod in jobs.items():
            yield "jobs", factory.deployment(pod.deployment, name)
            message = factory.pod(pod)
            set_owner(message, "batch/v1", "Job", name)
            labels = message.metadata.labels
            del labels["pod-template-hash"]
            for prefix in ("", "batch.kubernetes.io/"):
                labels[f"{prefix}job-name"] = name
                labels[f"{prefix}controller-uid"] = layout.uid(name)
            yield "pods", message

    keys = [Key.of(pod)._replace(workload=name, kind="Job") for name, pod in jobs.items()]
    return Shape(f"{count:,} one-pod Jobs", objects, keys)


def _labelled(factory: Factory, pods: range, one_unique: bool) -> Objects:
    for collection, message in scripts.cluster(factory, pods):
        if collection == "pods":
            labels = message.metadata.labels
            if one_unique:
                labels["example.test/pod"] = message.metadata.name
            app = labels["app"]
            labels.update({f"example.test/l{n}": f"{app}-{n}" for n in range(len(labels), _LABELS)})
        yield collection, message


def _one_address(pods: range, count: int) -> Shape:
    """Each pod has a port of its own, and shares its owner with a pod of the plain cluster."""
    node = layout.Node(0)
    by_port = {
        _FIRST_HOST_PORT + number: layout.Newcomer(pod.index, layout.Pod(number * 10 % len(pods)))
        for number, pod in enumerate(_more_pods(count))
    }

    def objects(factory: Factory) -> Objects:
        yield from scripts.cluster(factory, pods)
        for port, pod in by_port.items():
            message = factory.pod(pod)
            spec, status = message.spec, message.status
            spec.host_network, spec.node_name = True, node.name
            spec.containers[0].ports[0].container_port = port
            spec.containers[0].ports[0].host_port = port
            status.pod_ip = status.pod_ips[0].ip = node.ip.encode()
            status.host_ip = status.host_ips[0].ip = node.ip.encode()
            yield "pods", message

    keys = [Key.of(pod)._replace(text=f"{node.ip}:{port}") for port, pod in by_port.items()]
    keys.append(Key(node.ip, outcome=pb.OUTCOME_NODE))
    return Shape(f"{count} hostNetwork pods on one address", objects, keys)


def _more_pods(count: int) -> Iterator[layout.Pod]:
    return map(layout.Pod, range(layout.FIRST_NEWCOMER, layout.FIRST_NEWCOMER + count))
