"""Gathers the cases.

Each case gets its own namespace, and `ip`, an address of its own. An expected answer is the
workload, or a mapping of the fields to judge.
"""

import json
import uuid

from resolver.v1 import resolver_pb2 as pb
from testbed.objects import obj, pod
from testbed.server import workload_of

OBJECTS = []
EXPECTED = []
HASH = "5d8f7c9b64"
MULTUS = "k8s.v1.cni.cncf.io/network-status"


def judged(answer, expected):
    """The answer, in the form of what was expected."""
    if isinstance(expected, str):
        return workload_of(answer)
    fields = {
        "workload": workload_of(answer),
        "root": f"{answer.root.kind}/{answer.root.name}",
        "chain": [link.kind for link in answer.chain],
        "namespace": answer.workload.namespace,
        "pod": answer.pod.name,
        "container": answer.container.name,
        "ended": answer.ended,
        "end": pb.WalkEnd.Name(answer.walk_end).removeprefix("WALK_END_"),
        "behind": answer.workload.name,
        "holder": answer.node.name or answer.service.name,
        "services": [each.name for each in answer.services],
        "source": pb.NameSource.Name(answer.name_source).removeprefix("NAME_SOURCE_"),
    }
    return {name: fields[name] for name in expected}


def case(build):
    name = build.__name__.replace("_", "-")
    number = len({each for each, _, _ in EXPECTED}) + 1
    ip = f"10.200.{number}.5"
    objects, expected = build(ip)
    for value in json.loads(json.dumps(objects)):
        meta = value["metadata"]
        if meta.get("namespace") == "shop":
            meta["namespace"] = name
        for holder in (meta, *meta.get("ownerReferences", ())):
            holder["uid"] = str(uuid.uuid5(uuid.UUID(holder["uid"]), name))
        OBJECTS.append(value)
    keyed = expected if isinstance(expected, list) else [(ip, expected)]
    EXPECTED.extend((name, key.replace("shop", name), answer) for key, answer in keyed)


def line(ip, *kinds_and_names, **pod_fields):
    """Each object controls the next, and the last one a pod."""
    objects = []
    for each in kinds_and_names:
        kind, name, *version = each.split(" ")
        objects.append(obj(kind, name, *objects[-1:], api_version="".join(version)))
    return [*objects, pod("the-pod", *objects[-1:], ip=ip, **pod_fields)]
