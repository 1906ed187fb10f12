"""Whatever happens to a cluster, a map fed by Watch answers as Resolve does."""

import asyncio
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from resolver.protocols.watch import change_log, snapshot
from resolver.protocols.watch.service import Watch
from resolver.v1 import resolver_pb2 as pb
from testbed import objects as o
from testbed.clock import Clock
from testbed.stores import ScriptedStore, as_message, backend_of, resolver_over
from tests.examples import examples
from tests.protocols.watch.subscriber import Subscriber, rounds, settle

ADDRESSES = ["10.0.0.1", "10.0.0.2", "10.0.0.3", "fd00::1", "192.0.2.1", "192.0.2.2"]
IDS = [digit * 64 for digit in "abcd"]
UIDS = [f"00000000-0000-0000-0000-00000000000{digit}" for digit in range(4)] + ["odd-uid"]
NAMESPACES = ["shop", "bank"]
KEYS = [
    *ADDRESSES,
    *(f"[{address}]:{port}" for address in ADDRESSES for port in (0, 80, 81, 9100, 7)),
    *IDS,
    *UIDS,
    *("api.shop.svc", "api.bank.svc.cluster.local:80"),
    *(f"/var/log/pods/shop_a_{uid}/side/0.log" for uid in UIDS[:2]),
    f"/kubepods/pod{UIDS[0]}/{IDS[0]}",
    *(f"{namespace}/{name}" for namespace in NAMESPACES for name in "ab"),
    *("10.0.0.1:80", " 10.0.0.1 ", "::ffff:10.0.0.2", "FD00:0::1", "kubernetes://a.shop"),
    *(
        f"containerd://{IDS[0]}",
        IDS[1].upper(),
        " odd-uid",
        "10.9.9.9",
        "",
        "a b",
        "10.0.0.1:99999",
    ),
    "10.0.0.1" + " " * 600,
]
FILTERS = [
    {},
    {},
    {"brief": True},
    {"cluster": "east"},
    {"node": "node-1"},
    {"namespace": "shop"},
    {"node": "node-2", "namespace": "bank"},
]


def owners(namespace):
    tops = [o.obj("Deployment", name, namespace=namespace) for name in ("cart", "till")]
    # The same ReplicaSets under either Deployment, or under none.
    return tops + [
        o.obj("ReplicaSet", name, *above, namespace=namespace)
        for name in ("rs-1", "rs-2")
        for above in ([], tops[:1], tops[1:])
    ]


def random_pod(rng):
    index, node = rng.randrange(len(UIDS)), rng.choice([1, 2])
    namespace = NAMESPACES[index % 2]
    ports = [[], [80], [80, 81], [(80, 9100)], [(81, 9100), (80, 80)]]
    network = json.dumps([{"name": "extra", "ips": [rng.choice(ADDRESSES)]}])
    oddities = [
        {"deletionTimestamp": o.LATER},
        *[{"labels": {"app": "x"}}] * 4,
        {"annotations": {"k8s.v1.cni.cncf.io/network-status": network}},
        {"annotations": {"kubernetes.io/config.mirror": rng.choice(UIDS + IDS)}},
    ]
    return o.pod(
        "ab"[index // 3],
        *rng.sample(owners(namespace)[2:], rng.randrange(2)),
        uid=UIDS[index],
        namespace=namespace,
        ip=rng.sample(ADDRESSES[:5], rng.randrange(3)),
        phase=rng.choice(["Running", "Running", "Succeeded"]),
        started=rng.choice([o.START, o.LATER]),
        node=f"node-{node}",
        host_ip=f"192.0.2.{node}",
        container_ids=dict(zip(["app", "side"], rng.sample(IDS, rng.randrange(3)), strict=False)),
        spec={
            "hostNetwork": rng.random() < 0.15,
            "containers": [o.container(name, *rng.choice(ports)) for name in ("app", "side")],
        },
        **rng.choice([{}] * 5 + oddities),
    )


def random_object(rng):
    namespace = rng.choice(NAMESPACES)
    service = {
        "selector": rng.choice([{}, {"app": "x"}]),
        "externalIPs": rng.sample(ADDRESSES, rng.randrange(2)),
        "ports": [{"port": rng.choice([80, 81]), "nodePort": rng.choice([0, 7, 80, 9100])}],
    }
    others = [
        rng.choice(owners(namespace)),
        rng.choice(owners(namespace)),
        o.node(f"node-{rng.choice([1, 2])}", *rng.sample(ADDRESSES[3:], rng.randrange(1, 3))),
        o.service("api", rng.choice(ADDRESSES), namespace=namespace, spec=service),
    ]
    return random_pod(rng) if rng.random() < 0.6 else rng.choice(others)


def disturb(rng, store, clock):
    chance = rng.random()
    if chance < 0.65:
        store.put(o.record(random_object(rng)))
    elif chance < 0.87:
        store.delete(o.uid_of(random_object(rng)))
    elif chance < 0.97:
        clock.advance(rng.choice([1, 40, 700]))
        store.expire()
    else:
        store.set_state(
            ready=store.name == "east" or rng.random() < 0.5, stale=not store.status.stale
        )


def passes(request, answer):
    """The filters as the docs state them."""
    if answer.candidates:
        return any(passes(request, each) for each in answer.candidates)
    if answer.pod:
        node, namespace = answer.pod.placement.node, answer.pod.template.namespace
    elif answer.resource and answer.resource.kind[1] == "Node":
        node, namespace = answer.resource.name, request.namespace
    elif answer.resource:
        node, namespace = request.node, answer.resource.namespace
    else:
        return True
    return request.node in ("", node) and request.namespace in ("", namespace)


def check(resolver, subscriber):
    request = subscriber.request
    for key in KEYS:
        answer, got = resolver.resolve(key, None, request.cluster), subscriber.table[key]
        if "odd" in key and answer.miss:
            # Not a UUID, so it is well-formed only to those who see the other cluster's pod.
            assert got.outcome in (pb.OUTCOME_UNKNOWN, pb.OUTCOME_INVALID)
            continue
        if key.startswith("/") and (
            len(resolver.stores) > 1 or answer.candidates or not passes(request, answer)
        ):
            # These paths pair a UID with any container, which a real one never does.
            continue
        if key.startswith("[") or key == "10.0.0.1:80":
            address = resolver.resolve(key.rpartition(":")[0], None, request.cluster)
            if got.outcome == pb.OUTCOME_UNKNOWN and not passes(request, address):
                # A node port is found only through the addresses of the nodes that pass.
                continue
            if len({each.cluster for each in address.candidates}) > 1:
                # The candidates are the nodes, where the server gives their node port's Services.
                assert got.outcome == answer.outcome
                continue
        # A filtered map may lack a key, but never holds a wrong answer.
        if passes(request, answer) or got.outcome not in (pb.OUTCOME_UNKNOWN, pb.OUTCOME_INVALID):
            assert got == as_message(answer, request.brief), (key, request)


@pytest.mark.usefixtures("no_gathering")
@pytest.mark.parametrize("clusters", [["east"], ["east", "west"]], ids=["one", "two"])
@examples(60)
@given(seed=st.integers(0, 2**32))
def test_the_map_agrees_with_resolve(clusters, seed):
    async def scenario():
        rng, clock = random.Random(seed), Clock()
        retention = rng.choice([0, 600, 600])
        stores = [
            ScriptedStore([], clock=clock, name=name, retention=retention) for name in clusters
        ]
        resolver = resolver_over(*stores)
        watch, subscribers = Watch(backend_of(resolver)), []
        for fields in rng.sample(FILTERS, len(FILTERS)):
            subscribers.append(Subscriber(watch, **fields))
            for _ in range(rng.randrange(12)):
                disturb(rng, rng.choice(stores), clock)
                await rounds(rng.choice([0, 0, 1, 3, 20]))
            if rng.random() < 0.5 or len(subscribers) == len(FILTERS):
                await settle(*subscribers)
                for subscriber in subscribers:
                    check(resolver, subscriber)
        for subscriber in subscribers:
            await subscriber.close()

    # Small pages put writes in the middle of snapshots.
    with pytest.MonkeyPatch.context() as patch:
        for module in (snapshot, change_log):
            patch.setattr(module, "PAGE", 2)
        asyncio.run(scenario())
