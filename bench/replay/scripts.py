"""Clusters as runs of objects, and their histories as runs of events."""

import itertools
import random
from collections.abc import Iterable, Iterator

from google.protobuf.message import Message

from bench import layout
from bench.replay.objects import Factory

Objects = Iterator[tuple[str, Message]]
"""Each with its collection's name."""
Events = Iterator[tuple[str, str, Message]]
"""Each is a type, a collection's name and an object."""

_RELABELLED_ONE_IN = 20


def cluster(factory: Factory, pods: range) -> Objects:
    """These pods, after their nodes and owners."""
    for node in dict.fromkeys(layout.Pod(index).node for index in pods):
        yield "nodes", factory.node(node)
    for deployment in deployments(pods):
        yield "deployments", factory.deployment(deployment)
    for deployment in deployments(pods):
        for revision in range(1, layout.REPLICA_SETS_PER_DEPLOYMENT + 1):
            yield "replicasets", factory.replica_set(deployment, revision)
    for index in pods:
        yield "pods", factory.pod(layout.Pod(index))


def deployments(pods: range) -> Iterable[layout.Deployment]:
    return dict.fromkeys(layout.Pod(index).deployment for index in pods)


def changed_cluster(factory: Factory, pods: range, mark: int) -> Objects:
    """What a re-list finds after a gap."""
    for position, (collection, message) in enumerate(cluster(factory, pods)):
        if collection == "pods" and (position + mark) % _RELABELLED_ONE_IN == 0:
            message.metadata.labels["touched"] = str(mark)
        yield collection, message


def arrivals(factory: Factory, pods: range) -> Events:
    return (("ADDED", *each) for each in cluster(factory, pods))


def departures(factory: Factory, pods: range) -> Events:
    """Owners go first, as in a cascade."""
    return (("DELETED", *each) for each in cluster(factory, pods))


def lives(factory: Factory, pods: range) -> Events:
    """Four events for each pod, of which none can be dropped as changing nothing."""
    for change, collection, message in arrivals(factory, pods):
        if collection == "pods":
            message.ClearField("status")
        yield change, collection, message
    for index in pods:
        yield "MODIFIED", "pods", factory.pod(layout.Pod(index))
    for index in pods:
        message = factory.pod(layout.Pod(index))
        message.metadata.deletion_timestamp.seconds = 2**32
        yield "MODIFIED", "pods", message
    yield from departures(factory, pods)


def churn(factory: Factory, pod_count: int) -> Events:
    """For ever: pods come and go, and some that are being looked up are relabelled."""
    for index in itertools.count(layout.FIRST_NEWCOMER):
        pod = layout.Newcomer(index, layout.Pod(random.randrange(pod_count)))
        sibling = factory.pod(pod.sibling)
        sibling.metadata.labels["touched"] = str(index)
        yield "ADDED", "pods", factory.pod(pod)
        yield "MODIFIED", "pods", sibling
        yield "DELETED", "pods", factory.pod(pod)
