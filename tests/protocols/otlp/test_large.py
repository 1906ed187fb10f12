"""Requests that are large, or that would be far larger once parsed."""

import json
import random
import re

import pytest

from resolver.protocols.otlp.status import ExportError
from testbed import objects as o
from testbed.stores import resolver_of
from tests.protocols.otlp.inline import Inline
from tests.protocols.otlp.messages import attributes, to_json, traces

RESOLVER = resolver_of(o.deployment("cart", ip="10.0.0.1"))
CART = {"k8s.pod.ip": "10.0.0.1"}
parse = type(traces()).FromString


@pytest.mark.parametrize(
    ("body", "as_json", "words"),
    [
        (b"\n\0" * 5_000_000, False, "over 100000 resources"),
        (b'{"resourceSpans": [%b{}]}' % (b"{}," * 5_000_000), True, "over 2000000 JSON values"),
    ],
    ids=["protobuf", "json"],
)
def test_countless_empty_batches_are_refused(body, as_json, words):
    with pytest.raises(ExportError, match=words):
        Inline(RESOLVER, as_json=as_json).raw(body)


ODD_TEXT = {
    "half an emoji": (rb"cut \ud83d \udc00\ud83d", "cut \ufffd \ufffd\ufffd"),
    "whole emoji": (rb"\ud83d\ude00" + "\N{GRINNING FACE}".encode(), "\N{GRINNING FACE}" * 2),
    "backslashes": (rb"\\ud83d \\\ud83d \"", '\\ud83d \\\ufffd "'),
    "not UTF-8": (b"caf\xe9 \xff", "caf\ufffd \ufffd"),
}


@pytest.mark.usefixtures("any_part_size")
@pytest.mark.parametrize("case", ODD_TEXT)
def test_odd_text_reaches_protobuf_wherever_a_run_ends(case):
    text, expected = ODD_TEXT[case]
    proxy = Inline(RESOLVER, as_json=True, takes_json=False)
    for padding in range(20):
        name = b"x" * padding + text * 8
        body = to_json(traces(CART | {"a": "NAME"}, name="NAME")).replace(b"NAME", name)
        sent = parse(proxy.raw(body))
        assert sent.resource_spans[0].scope_spans[0].spans[0].name == "x" * padding + expected * 8
        assert attributes(sent)["k8s.workload.name"] == "cart"


@pytest.mark.usefixtures("any_part_size")
@pytest.mark.parametrize("case", ODD_TEXT)
def test_odd_text_does_not_lose_a_batch_that_stays_json(case):
    text, expected = ODD_TEXT[case]
    body = to_json(traces(CART | {"a": "NAME"}, name="NAME")).replace(b"NAME", text)
    sent = json.loads(Inline(RESOLVER, as_json=True).raw(body).decode(errors="replace"))
    (batch,) = sent["resourceSpans"]
    name = batch["scopeSpans"][0]["spans"][0]["name"]
    assert re.sub("[\ud800-\udfff]", "\ufffd", name) == expected
    assert {"key": "k8s.workload.name", "value": {"stringValue": "cart"}} in batch["resource"][
        "attributes"
    ]


@pytest.mark.usefixtures("any_part_size")
def test_json_is_refused_exactly_where_the_standard_library_refuses_it():
    proxy, rng = Inline(RESOLVER, as_json=True), random.Random(1)
    valid = json.dumps({"a": [[1, {"b": 'c"\\' * 20}], {}, []] * 3, "d": {"e": [True] * 20}})
    for _ in range(1500):
        position = rng.randrange(1, len(valid))
        text = valid[:position] + rng.choice(',:[]{}"\\ 1') + valid[position + rng.randrange(2) :]
        try:
            json.loads(text)
        except ValueError:
            with pytest.raises(ExportError, match=r"not JSON|expected|Expected"):
                proxy.raw(text.encode())
        else:
            assert proxy.raw(text.encode()) == text.encode()


def test_json_that_grows_past_the_limit_as_protobuf_is_refused():
    body = to_json(traces(CART, name="NAME")).replace(b"NAME", b"\xff" * 100_000)
    with pytest.raises(ExportError, match="as protobuf, the request is over the limit"):
        Inline(RESOLVER, as_json=True, takes_json=False, max_growth=200_000).raw(body)


def test_a_large_value_of_bytes_is_converted():
    request = traces(CART)
    value = random.Random(1).randbytes(100_001)
    request.resource_spans[0].resource.attributes.add(key="a", value={"bytes_value": value})
    sent = Inline(RESOLVER, as_json=True, takes_json=False).raw(to_json(request))
    assert attributes(parse(sent))["a"] == value
