"""Which pod a resource is matched to, and when it is matched to none."""

import asyncio
import logging

import pytest

from resolver.protocols.otlp import edits
from testbed import objects as o
from testbed.clock import Clock
from testbed.stores import ScriptedStore, resolver_of, resolver_over
from tests.protocols.otlp.inline import Inline
from tests.protocols.otlp.messages import attributes, traces

CART_ID, DB_ID, STRANGE_ID = "a" * 64, "b" * 64, "c" * 64
STRANGE_UID = "00000000-0000-4000-8000-000000000000"
CART = o.deployment("cart", ip=["10.0.0.1", "fd00::1"], container_ids={"app": CART_ID})
DB_SET = o.obj("StatefulSet", "db")
DB = o.pod("db-0", DB_SET, ip="10.0.0.2", container_ids={"app": DB_ID})
AGENT = o.pod("agent", ip="192.0.2.1", spec={"hostNetwork": True})
CART_POD, CART_UID = CART[2]["metadata"]["name"], o.uid_of(CART[2])
UID, ID, IP = "k8s.pod.uid", "container.id", "k8s.pod.ip"
NAME, SPACE, NODE = "k8s.pod.name", "k8s.namespace.name", "k8s.node.name"


@pytest.fixture(params=["protobuf", "json"])
def proxy(request):
    return Inline(
        resolver_of([*CART, DB_SET, DB, AGENT], clock=Clock()), as_json=request.param == "json"
    )


@pytest.mark.parametrize(
    ("resource", "peer", "key"),
    [
        ({UID: CART_UID}, "", "uid"),
        ({UID: CART_UID.upper()}, "", "uid"),
        ({UID: CART_UID, ID: STRANGE_ID}, "", "uid"),
        ({UID: CART_UID, IP: "10.0.0.2"}, "10.0.0.2", "uid"),
        ({ID: CART_ID}, "", "container"),
        ({ID: f"containerd://{CART_ID}"}, "", "container"),
        ({NAME: CART_POD, SPACE: "shop", IP: "10.0.0.2"}, "", "name"),
        ({ID: STRANGE_ID, NAME: CART_POD, SPACE: "shop"}, "", "name"),
        ({UID: "", ID: None, IP: "10.0.0.1"}, "", "address"),
        ({IP: "FD00:0::1"}, "10.0.0.2", "address"),
        ({IP: "10.0.0.1", NAME: CART_POD}, "", "address"),
        ({ID: STRANGE_ID, IP: "10.0.0.1"}, "", "address"),
        ({ID: STRANGE_ID}, "10.0.0.1", "peer"),
        ({NAME: CART_POD}, "10.0.0.1", "peer"),
        ({}, "::ffff:10.0.0.1", "peer"),
        ({SPACE: "shop"}, "10.0.0.1", "peer"),
    ],
)
def test_the_strongest_key_finds_the_pod(proxy, resource, peer, key):
    assert proxy.enrich(resource, peer)["k8s.workload.name"] == "cart"
    assert proxy.counted("otlp_resources") == {key: 1}


@pytest.mark.parametrize(
    ("resource", "why"),
    [
        ({UID: STRANGE_UID, NAME: "db-0", SPACE: "shop", IP: "10.0.0.2"}, "unknown"),
        ({UID: STRANGE_UID, ID: DB_ID}, "unknown"),
        ({ID: STRANGE_ID, IP: "10.9.9.9"}, "unknown"),
        ([(ID, STRANGE_ID), (ID, DB_ID), (IP, "10.0.0.1")], "unknown"),
        ({ID: STRANGE_ID, IP: "10.0.0.1", NAME: "db-0"}, "contradicted"),
        ({ID: DB_ID, NAME: CART_POD, SPACE: "shop"}, "contradicted"),
        ({ID: DB_ID, NAME: CART_POD, IP: "10.0.0.1"}, "contradicted"),
        ({NAME: "gone", SPACE: "shop", IP: "10.0.0.1"}, "unknown"),
        ({IP: "10.9.9.9"}, "unknown"),
        ({IP: "192.0.2.1"}, "unknown"),
        ({UID: "10.0.0.1"}, "unknown"),
        ({ID: CART_UID}, "unknown"),
        ({IP: "shop/db-0"}, "unknown"),
        ({UID: 7, IP: "10.0.0.1"}, "unknown"),
        ([(IP, "10.0.0.1"), (IP, "10.0.0.2")], "unknown"),
        ({UID: CART_ID}, "contradicted"),
        ({UID: CART_UID, ID: DB_ID}, "contradicted"),
        ({UID: CART_UID, NAME: "db-0"}, "contradicted"),
        ({ID: CART_ID, SPACE: "bank"}, "contradicted"),
        ({IP: "10.0.0.1", NAME: "db-0"}, "contradicted"),
        ({NAME: "db-0", SPACE: "shop", NODE: "node-2"}, "contradicted"),
        ({SPACE: "bank"}, "contradicted"),
        ({IP: "10.0.0.1", "k8s.deployment.name": "billing"}, "contradicted"),
        ({IP: "10.0.0.2", "k8s.deployment.name": "db"}, "contradicted"),
        ({UID: CART_UID, "process.command_line": "x" * 300_000}, "unknown"),
        ({UID: CART_UID} | {f"k{number}": "" for number in range(1024)}, "unknown"),
        ({NAME: "db-0"}, "contradicted"),
    ],
)
def test_a_doubtful_resource_passes_unchanged_whoever_sent_it(proxy, resource, why):
    request = traces(resource)
    assert asyncio.run(proxy.export(request, peer="10.0.0.1")) == request
    assert proxy.counted("otlp_resources") == {why: 1}


def test_the_same_resource_from_two_peers_is_two_pods(proxy):
    names = [proxy.enrich({}, peer).get(NAME) for peer in ("10.0.0.1", "10.0.0.2", "")]
    assert names == [CART_POD, "db-0", None]


def test_an_address_follows_its_holder_and_a_uid_does_not(proxy):
    by_address, by_uid = {IP: "10.0.0.1"}, {UID: CART_UID, IP: "10.0.0.1"}
    assert proxy.enrich(by_address)[NAME] == proxy.enrich(by_uid)[NAME] == CART_POD
    store = proxy.resolver.stores[""]
    store.delete(CART_UID)
    store.clock.advance(1)
    store.put(o.record(o.pod("next", ip="10.0.0.1", started=o.LATER)))
    assert proxy.enrich(by_address)[NAME] == "next"
    assert proxy.enrich(by_uid)[NAME] == CART_POD
    store.clock.advance(store.retention)
    store.expire()
    assert proxy.enrich(by_uid) == by_uid


def test_the_cluster_name_picks_among_clusters():
    east = ScriptedStore(CART, name="east")
    west = ScriptedStore([o.pod("other", ip="10.0.0.1")], name="west")
    proxy = Inline(resolver_over(east, west))

    def pod_in(cluster):
        return proxy.enrich({IP: "10.0.0.1", "k8s.cluster.name": cluster}).get(NAME)

    assert [pod_in(each) for each in ("east", "west", "north")] == [CART_POD, "other", None]
    west.set_state(ready=False, stale=False)
    assert [pod_in(each) for each in ("east", "west", "north")] == [CART_POD, None, None]
    assert proxy.enrich({UID: CART_UID})[NAME] == CART_POD


def test_an_address_in_another_cluster_is_not_ours(proxy):
    proxy.resolver.declared_name = "prod"
    found = [NAME in proxy.enrich({IP: "10.0.0.1", "k8s.cluster.name": c}) for c in ("prod", "dev")]
    assert found == [True, False]


def test_a_reusable_name_in_another_cluster_is_not_ours(proxy):
    system = o.obj("Namespace", "kube-system", namespace="")
    proxy.resolver.declared_name = "prod"
    proxy.resolver.stores[""].put(o.record(system))
    for key, ours in (("k8s.cluster.name", "prod"), ("k8s.cluster.uid", o.uid_of(system))):
        assert UID in proxy.enrich({NAME: "db-0", SPACE: "shop", key: ours})
        assert UID not in proxy.enrich({NAME: "db-0", SPACE: "shop", key: "dev"})
        assert UID in proxy.enrich({NAME: CART_POD, SPACE: "shop", key: "dev"})


def test_a_container_that_the_pod_does_not_have_gets_no_image(proxy):
    assert "container.image.name" not in proxy.enrich(
        {UID: CART_UID, "k8s.container.name": "other"}
    )


def test_a_sandboxs_id_gives_way_to_a_reusable_name_and_a_known_id_does_not(proxy):
    assert proxy.enrich({ID: STRANGE_ID, NAME: "db-0", SPACE: "shop"})[UID] == o.uid_of(DB)
    assert proxy.enrich({ID: DB_ID, IP: "10.0.0.1"}, peer="10.0.0.1")[NAME] == "db-0"
    assert proxy.enrich({ID: STRANGE_ID}) == {ID: STRANGE_ID}


def test_an_id_that_becomes_known_takes_over_from_the_address(proxy):
    resource = {ID: STRANGE_ID, IP: "10.0.0.1"}
    assert proxy.enrich(resource)[NAME] == CART_POD
    new = o.pod("new", ip="10.0.0.3", container_ids={"app": STRANGE_ID})
    proxy.resolver.stores[""].put(o.record(new))
    assert proxy.enrich(resource)[NAME] == "new"


def test_a_sandboxs_id_holds_no_batch(proxy):
    waiting = Inline(proxy.resolver, wait=30)
    request = traces({ID: STRANGE_ID, IP: "10.0.0.2"}, {ID: STRANGE_ID, IP: "10.0.0.3"})

    async def export_before_the_pod_is_known():
        export = asyncio.create_task(waiting.export(request))
        while not waiting.backend.waiters.waiting:
            await asyncio.sleep(0)
        new = o.pod("new", ip="10.0.0.3", container_ids={"app": "d" * 64})
        proxy.resolver.stores[""].put(o.record(new))
        return await asyncio.wait_for(export, 10)

    sent = asyncio.run(export_before_the_pod_is_known())
    assert [attributes(sent, index)[NAME] for index in (0, 1)] == ["db-0", "new"]


def test_debug_logs_one_unmatched_resource_for_each_reason(proxy, caplog):
    resources = [{UID: CART_UID}, {IP: "192.0.2.1", "token": "secret"}, {"service.name": "a\nb"}]
    resources += [{UID: CART_UID, SPACE: "bank"}] * 3
    asyncio.run(proxy.export(traces(*resources)))
    assert caplog.messages == []
    caplog.set_level(logging.DEBUG, "resolver")
    for _ in range(2):
        asyncio.run(proxy.export(traces(*resources)))
    assert [each.removeprefix("no pod for the resource ") for each in caplog.messages] == [
        '{"k8s.pod.ip": "192.0.2.1"}: its address is a node\'s',
        '{"service.name": "a\\nb"}: it has no attribute that identifies a pod',
        f'{{"{UID}": "{CART_UID}", "{SPACE}": "bank"}}: its {SPACE} is not that of the pod found',
    ]


def test_invented_ids_do_not_pile_edits_on_one_pod(proxy, monkeypatch):
    monkeypatch.setattr(edits, "MAX_EDITS_PER_KEY", 5)
    names = {proxy.enrich({ID: f"{n:064x}", IP: "10.0.0.1"})[NAME] for n in range(20)}
    assert names == {CART_POD}
    assert len(proxy.proxy._editor._kept) == 5


@pytest.mark.parametrize(("address", "peer"), [({IP: "10.0.0.2"}, ""), ({}, "10.0.0.2")])
def test_an_unknown_id_does_not_give_way_to_a_forwarders_address(proxy, address, peer):
    resource = {ID: STRANGE_ID} | address
    assert proxy.enrich(resource, peer)[NAME] == "db-0"
    assert proxy.enrich({ID: CART_ID} | address, peer)[NAME] == CART_POD
    assert proxy.enrich(resource, peer) == resource
    for own in ({}, {ID: DB_ID}, {ID: STRANGE_ID, NAME: "db-0"}):
        assert proxy.enrich(own | address, peer)[UID] == o.uid_of(DB)


def test_a_new_pod_behind_a_forwarder_is_waited_for(proxy):
    waiting = Inline(proxy.resolver, wait=30)
    request = traces({ID: CART_ID, IP: "10.0.0.2"}, {ID: STRANGE_ID, IP: "10.0.0.2"})

    async def export_before_the_pod_is_known():
        export = asyncio.create_task(waiting.export(request))
        while not (waiting.backend.waiters.waiting or export.done()):
            await asyncio.sleep(0)
        new = o.pod("new", ip="10.0.0.3", container_ids={"app": STRANGE_ID})
        proxy.resolver.stores[""].put(o.record(new))
        return await asyncio.wait_for(export, 10)

    assert attributes(asyncio.run(export_before_the_pod_is_known()), 1)[NAME] == "new"


def test_the_next_holder_of_a_pods_address_is_no_forwarder(proxy):
    store = proxy.resolver.stores[""]
    store.delete(CART_UID)
    store.clock.advance(1)
    store.put(o.record(o.pod("next", ip="10.0.0.1", started=o.LATER)))
    assert proxy.enrich({ID: CART_ID, IP: "10.0.0.1"})[NAME] == CART_POD
    assert proxy.enrich({ID: STRANGE_ID, IP: "10.0.0.1"})[NAME] == "next"


def test_the_debug_sample_is_short_plain_text_whatever_is_sent(proxy, caplog):
    caplog.set_level(logging.DEBUG, "resolver")
    text = "\x1b[2J\x9b\u202e\u2028%s\r\n" * 1000
    for number in range(50):
        asyncio.run(proxy.export(traces({UID: f"{number}{text}", "service.name": text})))
    (message,) = caplog.messages
    assert message.isascii() and message.isprintable()
    assert len(message) < 1500
