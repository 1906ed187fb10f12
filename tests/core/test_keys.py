import ipaddress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from resolver.core.answer import Outcome
from resolver.core.keys import Form, InvalidKeyError, Key, parse_key
from resolver.runtime import caches
from testbed.objects import pod, uid_of
from testbed.stores import resolver_of


def parse(raw):
    return parse_key(raw, lambda _: False, ["cluster.local"])


@pytest.mark.parametrize(
    "raw",
    [
        *(
            "",
            " ",
            "10.0.0",
            "10.0.0.256",
            "010.0.0.1",
            "10.0.0.1:",
            "10.0.0.1:http",
            "10.0.0.1/24",
        ),
        *("fe80::1%eth0", "[]:80", "a/b/c", "/a", "a/", "Shop/A", "kubernetes://a", "docker://"),
        *("10.0.0.1\0", "\N{ARABIC-INDIC DIGIT ONE}.1.1.1", "a/b\nc", "\ud800", "a" * 513),
    ],
)
def test_malformed_keys(raw):
    with pytest.raises(InvalidKeyError):
        parse(raw)


@given(st.ip_addresses(), st.integers(0, 65535))
def test_every_spelling_of_an_address_is_one_key(address, port):
    address = getattr(address, "ipv4_mapped", None) or address
    six = address if address.version == 6 else ipaddress.ip_address(f"::ffff:{address}")
    key = parse(str(address))
    assert ipaddress.ip_address(key.text) == address
    assert parse(six.exploded.upper()) == key
    assert parse(f"[{six}]:{port}") == Key(Form.ADDRESS, key.text, port)


@given(st.text(st.sampled_from("10.:[]/af kubernetes\0é")) | st.text())
def test_any_text_gets_an_answer(raw):
    assert resolver_of([]).resolve(raw).outcome in (Outcome.UNKNOWN, Outcome.INVALID)


def test_a_pod_cannot_take_the_keys_of_another_by_declaring_them():
    victim = pod("victim", ip="10.0.0.1", container_ids={"app": "c" * 64}, phase="Failed")
    keys = [uid_of(victim), "10.0.0.1", "shop/victim", "c" * 64]
    thieves = [
        pod(f"thief-{number}", annotations={"kubernetes.io/config.mirror": key})
        for number, key in enumerate(keys)
    ]
    resolver = resolver_of([victim, *thieves])
    assert {resolver.resolve(key).pod.name for key in keys} == {"victim"}


def test_invented_keys_do_not_grow_the_cache_without_bound(monkeypatch):
    monkeypatch.setattr(caches, "MAX_OTHER_SPELLINGS", 50)
    outcomes = caches.AnswerCache(
        resolver_of([pod("a", ip="10.0.0.1")]), lambda answer: answer.outcome
    )
    for number in range(1, 500):
        assert outcomes[f"10.0.0.1:{number}"] is Outcome.POD
        assert outcomes[f"shop/absent-{number}"] is Outcome.UNKNOWN
        assert outcomes[f"junk {number}"] is Outcome.INVALID
    assert len(outcomes) <= 50
