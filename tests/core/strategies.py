"""Small random clusters, drawn from so few names that they collide all the time."""

from hypothesis import strategies as st

from testbed.objects import LATER, START, container, node, obj, pod, ref, service

ADDRESSES = ["10.0.0.1", "10.0.0.2", "10.0.0.3", "fd00::1"]
CONTAINER_IDS = ["a" * 64, "b" * 64]
_KINDS = ["ReplicaSet", "ReplicaSet", "ReplicationController", "Deployment", "Job", "Fleet"]
_OWNERS = [obj(kind, f"o{number}") for number, kind in enumerate(_KINDS)]
_PODS = [obj("Pod", name) for name in ("o0-a", "o1-b", "c", "d")]
_OTHERS = [node("n0"), node("n1"), service("s", "None")]

UIDS = [each["metadata"]["uid"] for each in (*_OWNERS, *_PODS, *_OTHERS)]
KEYS = [
    *ADDRESSES,
    "10.0.0.1:80",
    "10.0.0.2:80",
    "[fd00::1]:80",
    " 10.0.0.3",
    *CONTAINER_IDS,
    "a" * 12,
    "b" * 13,
    "s.shop.svc",
    ":80",
    *(f"shop/{each['metadata']['name']}" for each in _PODS),
    *(each["metadata"]["uid"] for each in _PODS),
]

addresses = st.sampled_from(ADDRESSES)
references = st.lists(
    st.builds(
        lambda owner, flag, damage: ref(owner, flag, **damage),
        st.sampled_from(_OWNERS + _PODS[:2] + _OTHERS[:1]),
        st.sampled_from([True, True, False, None]),
        st.sampled_from([{}] * 8 + [{"uid": ""}, {"name": ""}, {"kind": ""}, {"apiVersion": ""}]),
    ),
    max_size=3,
)


@st.composite
def owners(draw):
    base = draw(st.sampled_from(_OWNERS))
    meta, namespace = base["metadata"], draw(st.sampled_from(["shop"] * 6 + ["other", ""]))
    return obj(base["kind"], meta["name"], *draw(references), uid=meta["uid"], namespace=namespace)


@st.composite
def pods(draw):
    port = draw(st.sampled_from([80, (80, 80), 81]))
    return pod(
        draw(st.sampled_from(_PODS))["metadata"]["name"],
        *draw(references),
        ip=draw(st.lists(addresses, max_size=2, unique=True)),
        phase=draw(st.sampled_from(["Running", "Running", "Failed"])),
        started=draw(st.sampled_from([START, LATER])),
        node=draw(st.sampled_from(["n0", "n1"])),
        host_ip=draw(st.sampled_from(["", "192.0.2.1", "192.0.2.1", *ADDRESSES[:2]])),
        container_ids=draw(st.dictionaries(st.just("app"), st.sampled_from(CONTAINER_IDS))),
        spec={"containers": [container("app", port)], "hostNetwork": draw(st.integers(0, 5)) == 5},
        labels=draw(st.sampled_from([{}, {"pod-template-hash": "a"}, {"app": "x"}])),
        deletionTimestamp=draw(st.sampled_from([None, None, LATER])),
    )


@st.composite
def services(draw):
    spec = {
        "selector": draw(st.sampled_from([{}, {"app": "x"}, {"pod-template-hash": "a"}])),
        "externalIPs": draw(st.lists(addresses, max_size=1)),
        "ports": [
            {"port": draw(st.sampled_from([80, 81])), "nodePort": draw(st.sampled_from([0, 80]))}
        ],
    }
    return service("s", draw(addresses), spec=spec)


objects = st.one_of(
    pods(),
    pods(),
    owners(),
    owners(),
    st.builds(
        node,
        st.sampled_from(["n0", "n1"]),
        addresses,
        annotations=st.dictionaries(st.just("projectcalico.org/IPv4IPIPTunnelAddr"), addresses),
    ),
    services(),
)
clusters = st.lists(objects, max_size=14, unique_by=lambda each: each["metadata"]["uid"])
events = st.lists(st.one_of(objects, objects, st.sampled_from(UIDS)), min_size=4, max_size=30)
"""An object is a write, and a UID a deletion."""
