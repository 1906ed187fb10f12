"""Requests that are large, or that would be far larger once parsed."""

import json

import pytest

from resolver.protocols.otlp import transcode
from resolver.protocols.otlp.status import ExportError
from testbed import objects as o
from tests.protocols.otlp.inline import Inline
from tests.protocols.otlp.messages import from_json, to_json, traces

RESOLVER = o.resolver_of(o.deployment("cart", ip="10.0.0.1"))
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


@pytest.mark.parametrize("piece", [1, 100, 1000])
def test_json_is_converted_alike_in_pieces_of_any_size(piece, monkeypatch):
    proxy, body = (
        Inline(RESOLVER, as_json=True, takes_json=False),
        to_json(traces(*[CART, {}] * 10)),
    )
    whole = parse(proxy.raw(body))
    monkeypatch.setattr(transcode, "_PIECE_BYTES", piece)
    assert parse(proxy.raw(body)) == whole
    assert len(whole.resource_spans) == 20


@pytest.mark.parametrize("takes_json", [True, False])
def test_half_an_emoji_does_not_lose_the_batch(takes_json):
    name = json.dumps("cut \ud83d whole \N{GRINNING FACE} text \\ud83d")
    body = to_json(traces(CART, name="NAME")).replace(b'"NAME"', name.encode())
    sent = Inline(RESOLVER, as_json=True, takes_json=takes_json).raw(body)
    request = from_json("traces", sent) if takes_json else parse(sent)
    span = request.resource_spans[0].scope_spans[0].spans[0]
    assert span.name == "cut \ufffd whole \N{GRINNING FACE} text \\ud83d"
