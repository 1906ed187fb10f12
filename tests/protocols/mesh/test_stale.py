"""Once a cluster is stale, Envoy gets a mark, and Mixer gets no name that may have passed on."""

import pytest

from resolver.protocols.mesh.envoy import Envoy
from resolver.protocols.mesh.mixer import Mixer
from testbed import objects as o
from testbed.stores import ScriptedStore, backend_of, resolver_over
from tests.protocols.mesh.test_envoy import check, process
from tests.protocols.mesh.test_mixer import ask, ip

CART, DB, NODE = "10.0.0.1", "10.0.0.2", "192.0.2.1"


@pytest.fixture
def store():
    db, spec = o.obj("StatefulSet", "db"), {"containers": [o.container("app", (80, 8080))]}
    return ScriptedStore([*o.deployment("cart", ip=CART, spec=spec), db, o.pod("db-0", db, ip=DB)])


def test_each_end_that_envoy_names_is_marked_while_it_is_stale(store):
    envoy = Envoy(backend_of(resolver_over(store)))
    addresses = {"source": f"{DB}:1", "destination": f"{CART}:80", "upstream": f"{NODE}:8080"}
    attributes = {f"{end}.address": address for end, address in addresses.items()}
    checked, processed = check(envoy, DB, CART), process(envoy, attributes)
    assert [processed[f"{end}.workload.name"] for end in addresses] == ["db", "cart", "cart"]
    assert not [key for key in checked | processed if key.endswith("stale")]
    store.set_state(ready=True, stale=True)
    assert check(envoy, DB, CART) == checked | {"source.stale": "true", "destination.stale": "true"}
    assert process(envoy, attributes) == processed | {f"{end}.stale": "true" for end in addresses}
    assert check(envoy, "10.9.9.9") == {}
    store.set_state(ready=True, stale=False)
    assert (check(envoy, DB, CART), process(envoy, attributes)) == (checked, processed)


@pytest.mark.parametrize(
    ("instance", "workload", "is_reusable"),
    [
        ({4: ip(CART)}, "cart", True),
        ({3: CART}, "cart", True),
        ({4: ip(NODE), 7: 8080}, "cart", True),
        ({3: "kubernetes://db-0.shop"}, "db", True),
        ({3: "kubernetes://cart-5d8f7c9b64-x2k4p.shop"}, "cart", False),
    ],
)
def test_mixer_gets_only_names_that_cannot_have_passed_on(store, instance, workload, is_reusable):
    mixer = Mixer(backend_of(resolver_over(store)))
    fresh = ask(instance, mixer)
    assert fresh.destination_workload_name == workload
    store.set_state(ready=True, stale=True)
    assert ask(instance, mixer) == (type(fresh)() if is_reusable else fresh)
    store.set_state(ready=True, stale=False)
    assert ask(instance, mixer) == fresh
