"""For any request, all but the added attributes is unchanged."""

import asyncio
import json
import time
from functools import cache

import pytest
from google.protobuf.descriptor import FieldDescriptor as Field
from hypothesis import given
from hypothesis import strategies as st

from resolver.protocols.otlp.status import ExportError
from resolver.wire.encoding import delimited
from testbed import objects as o
from testbed.stores import resolver_of
from tests.examples import examples
from tests.protocols.otlp.inline import Inline
from tests.protocols.otlp.messages import REQUESTS, any_value, attributes, batches, to_json, traces

CART = o.deployment("cart", ip="10.0.0.1")
BY_IP = {"k8s.pod.ip": "10.0.0.1"}
RESOLVER = resolver_of(CART)
PROXIES = {
    "protobuf": Inline(RESOLVER),
    "json": Inline(RESOLVER, as_json=True),
    "json to protobuf": Inline(RESOLVER, as_json=True, takes_json=False),
}
OURS = PROXIES["protobuf"].enrich(BY_IP)

SCALARS = {
    Field.TYPE_STRING: st.text(max_size=5),
    Field.TYPE_BYTES: st.binary(max_size=16),
    Field.TYPE_BOOL: st.booleans(),
    Field.TYPE_DOUBLE: st.floats(allow_nan=False),
    Field.TYPE_ENUM: st.integers(0, 30),
    **dict.fromkeys([Field.TYPE_INT32, Field.TYPE_SINT32], st.integers(-(2**31), 2**31 - 1)),
    **dict.fromkeys([Field.TYPE_UINT32, Field.TYPE_FIXED32], st.integers(0, 2**32 - 1)),
    **dict.fromkeys([Field.TYPE_INT64, Field.TYPE_SFIXED64], st.integers(-(2**63), 2**63 - 1)),
    **dict.fromkeys([Field.TYPE_UINT64, Field.TYPE_FIXED64], st.integers(0, 2**64 - 1)),
}
TELLING = st.dictionaries(
    st.sampled_from(sorted(OURS)),
    st.sampled_from(["", None, 1, "unknown_service", "cart", "other"]),
    max_size=3,
)


@cache
def messages(descriptor, depth=7):
    """The constructor's arguments for any message of a type."""
    required, optional = {}, {}
    for field in descriptor.fields:
        if field.message_type and not depth:
            continue
        each = (
            messages(field.message_type, depth - 1) if field.message_type else SCALARS[field.type]
        )
        # The lists that lead to spans, points and records are never empty.
        spine = field.is_repeated and field.message_type and depth > 4 and field.number < 3
        each = st.lists(each, min_size=bool(spine), max_size=2) if field.is_repeated else each
        (required if spine else optional)[field.name] = each
    return st.fixed_dictionaries(required, optional=optional)


@pytest.mark.usefixtures("any_part_size")
@pytest.mark.parametrize("signal", REQUESTS)
@examples(50)
@given(data=st.data())
def test_all_but_the_added_attributes_is_unchanged(signal, data):
    request = REQUESTS[signal](**data.draw(messages(REQUESTS[signal].DESCRIPTOR)))
    for batch in batches(request):
        for key, value in (data.draw(st.sampled_from([BY_IP, {}])) | data.draw(TELLING)).items():
            batch.resource.attributes.add(key=key, value=any_value(value))
    peer = data.draw(st.sampled_from(["", "10.0.0.1"]))
    sent, *others = [asyncio.run(each.export(request, signal, peer)) for each in PROXIES.values()]
    assert others == [sent, sent]
    for before, after in zip(batches(request), batches(sent), strict=True):
        theirs, now = list(before.resource.attributes), list(after.resource.attributes)
        kept = [each for each in theirs if each in now]
        added = [each.key for each in now[len(kept) :]]
        assert now[: len(kept)] == kept
        assert len(set(added)) == len(added)
        assert set(added) <= OURS.keys() - {each.key for each in kept}
        for replaced in (each for each in theirs if each not in now):
            assert replaced.key in added
            assert replaced.value.WhichOneof("value") in (None, "string_value")
            placeholder = "unknown_service" * (replaced.key == "service.name")
            assert replaced.value.string_value in ("", placeholder)
        before.resource.ClearField("attributes")
        after.resource.ClearField("attributes")
    assert sent == request


@pytest.mark.usefixtures("any_part_size")
@pytest.mark.parametrize("name", PROXIES)
@examples(300)
@given(position=st.integers(0, 300), length=st.integers(0, 9), junk=st.binary(max_size=4))
def test_damaged_bytes_pass_or_are_refused_as_malformed(name, position, length, junk):
    proxy, request = PROXIES[name], traces(BY_IP | {"service.name": ""})
    raw = to_json(request) if proxy.as_json else request.SerializeToString()
    position %= len(raw)
    try:
        proxy.raw(raw[:position] + junk + raw[position + length :])
    except ExportError as error:
        assert error.http_status == 400
    assert proxy.proxy.budget.in_flight == 0


KEYS = "resourceSpans resource attributes key value stringValue intValue scopeSpans spans traceId"
DOCUMENTS = st.recursive(
    st.sampled_from([None, True, 1, 1.5, "", "1e3", "NaN", "k8s.pod.ip"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner)
    ),
)


@pytest.mark.usefixtures("any_part_size")
@pytest.mark.parametrize("name", ["json", "json to protobuf"])
@examples(150)
@given(document=DOCUMENTS, depth=st.integers(0, 4))
def test_json_of_any_shape_passes_or_is_refused_as_malformed(name, document, depth):
    layers = [
        lambda inner: {"key": "k", "value": inner},
        lambda inner: {"attributes": [inner]},
        lambda inner: {"resource": inner},
        lambda inner: {"resourceSpans": [inner]},
    ]
    for layer in layers[depth:]:
        document = layer(document)
    try:
        PROXIES[name].raw(json.dumps(document).encode(), peer="10.0.0.1")
    except ExportError as error:
        assert error.http_status == 400


@pytest.mark.usefixtures("any_part_size")
def test_fields_of_a_later_otlp_and_a_resource_in_two_parts_survive():
    future = delimited(99, b"future")
    first, second = [
        traces(each).resource_spans[0].resource.SerializeToString()
        for each in ({"service.name": "unknown_service", "a": "b"}, BY_IP)
    ]
    scope = delimited(2, future + delimited(3, b"schema") + delimited(1, b""))
    batch = delimited(1, first + future) + scope + delimited(1, second) + future
    raw = PROXIES["protobuf"].raw(delimited(1, batch) + future)
    assert raw.count(future) == 4
    assert scope in raw
    assert attributes(REQUESTS["traces"].FromString(raw)) == OURS | {"a": "b"}


@pytest.mark.usefixtures("any_part_size")
def test_json_keeps_unknown_keys_and_spellings():
    # The time is a number that a double cannot hold.
    span = {
        "traceId": "AB" * 16,
        "startTimeUnixNano": time.time_ns() | 1,
        "future": [{"resource": {}}],
    }
    batch = {"resource": {"future": 1}, "scopeSpans": [{"spans": [span]}]}
    raw = json.dumps({"resourceSpans": [batch], "future": None}).encode()
    document = json.loads(PROXIES["json"].raw(raw, peer="10.0.0.1"))
    assert document["resourceSpans"][0]["resource"].pop("attributes")
    assert document == json.loads(raw)


def test_every_spelling_of_a_json_value_reaches_protobuf():
    values = [{"intValue": "-5"}, {"intValue": "1e3"}, {"intValue": 7.0}, {"bytesValue": "-_8"}]
    values += [{"doubleValue": "-Infinity"}, {"double_value": 2}, {"stringValue": None}]
    listed = [{"key": str(n), "value": value, "future": 1} for n, value in enumerate(values)]
    raw = json.dumps({"resourceSpans": [{"resource": {"attributes": listed}}]}).encode()
    sent = REQUESTS["traces"].FromString(PROXIES["json to protobuf"].raw(raw))
    assert list(attributes(sent).values()) == [-5, 1000, 7, b"\xfb\xff", float("-inf"), 2, None]


NAMING = [Inline(RESOLVER, as_json=each, name_peers=True) for each in (False, True)]
ADDRESSES = st.dictionaries(
    st.sampled_from(["client.address", "source.address", "client.k8s.pod.name", ""]),
    st.sampled_from(["10.0.0.1", "10.0.0.1", "8.8.8.8", 1, None]),
    min_size=1,
)


def records(request):
    """Its spans or log records."""
    scopes = [s for each in batches(request) for s in getattr(each, each.DESCRIPTOR.fields[1].name)]
    return [record for each in scopes for record in getattr(each, each.DESCRIPTOR.fields[1].name)]


@pytest.mark.usefixtures("any_part_size")
@pytest.mark.parametrize("signal", ["traces", "logs"])
@examples(15)
@given(data=st.data())
def test_naming_peers_only_appends_to_a_records_attributes(signal, data):
    request, expected = REQUESTS[signal](**data.draw(messages(REQUESTS[signal].DESCRIPTOR))), []
    for record in records(request):
        for field in record.DESCRIPTOR.fields:
            if field.name.endswith("unix_nano"):
                record.ClearField(field.name)
        sent = data.draw(ADDRESSES)
        for key, value in sent.items():
            record.attributes.add(key=key, value=any_value(value))
        free = [end for end in ("client", "source") if f"{end}.k8s.pod.name" not in sent]
        expected.append([end for end in free if sent.get(f"{end}.address") == "10.0.0.1"])
    named, in_json = [asyncio.run(each.export(request, signal)) for each in NAMING]
    assert named == in_json
    for before, after, ends in zip(records(request), records(named), expected, strict=True):
        added = [each.key.partition(".")[0] for each in after.attributes[len(before.attributes) :]]
        assert added == [end for end in ends for _ in range(4)]
        del after.attributes[len(before.attributes) :]
    assert named == request
