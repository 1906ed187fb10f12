"""The times that are read from a request are those that opentelemetry-proto finds in it."""

import asyncio
import json
import random
import re
from math import inf

import pytest

from resolver.protocols.otlp.byte_budget import ByteBudget, Reservation
from resolver.protocols.otlp.json_request import JsonRequest
from resolver.protocols.otlp.pacing import ExportPacer
from resolver.protocols.otlp.protobuf_request import ProtobufRequest
from resolver.protocols.otlp.signals import SIGNALS
from resolver.runtime.pacing import Pacer
from resolver.wire.encoding import delimited
from tests.protocols.otlp.messages import REQUESTS, batches, to_json

pytestmark = pytest.mark.usefixtures("any_part_size")

ARRIVAL = 1_800_000_000.5
POINT_TYPES = ("gauge", "sum", "histogram", "exponential_histogram", "summary")


def read(encoding, signal, raw):
    async def both():
        (known,) = [each for each in SIGNALS if each.name == signal]
        memory = Reservation(ByteBudget(1 << 30))
        request = await encoding.parse(known, raw, ExportPacer(Pacer()), memory)
        return await request.time_range(ARRIVAL), await request.time_ranges(ARRIVAL)

    return asyncio.run(both())


def random_request(signal, rng):
    """In some requests nothing is missing, so that one gap in another decides the range."""
    gaps, first_gaps = rng.choice([0, 0, 0.05, 0.5]), rng.choice([0, 0, 0.5, 1])
    base = int(ARRIVAL * 1e9) + rng.choice([-2, 0, 1]) * 10**12

    def time(missing=gaps):
        return 0 if rng.random() < missing else base + rng.randrange(10**12)

    def some():
        return range(0 if rng.random() < gaps else rng.randint(1, 3))

    request = REQUESTS[signal]()
    for _ in some():
        batch = batches(request).add(schema_url="schema")
        batch.resource.attributes.add(key="a", value={"string_value": '],"{\\'})
        for _ in some():
            scope = getattr(batch, batch.DESCRIPTOR.fields[1].name).add(scope={"name": "scope"})
            for _ in some():
                if signal == "traces":
                    span = scope.spans.add(start_time_unix_nano=time(), end_time_unix_nano=time())
                    span.trace_id = rng.randbytes(16)
                    span.events.add(time_unix_nano=1)
                elif signal == "logs":
                    times = {"time_unix_nano": time(first_gaps), "observed_time_unix_nano": time()}
                    scope.log_records.add(body={"string_value": "text"}, **times)
                else:
                    data = getattr(scope.metrics.add(name="metric"), rng.choice(POINT_TYPES))
                    for _ in some():
                        data.data_points.add(start_time_unix_nano=1, time_unix_nano=time())
    return request


def times_in(signal, batch):
    if signal == "traces":
        spans = [span for scope in batch.scope_spans for span in scope.spans]
        return [t for span in spans for t in (span.start_time_unix_nano, span.end_time_unix_nano)]
    if signal == "logs":
        logs = [log for scope in batch.scope_logs for log in scope.log_records]
        return [log.time_unix_nano or log.observed_time_unix_nano for log in logs]
    metrics = [metric for scope in batch.scope_metrics for metric in scope.metrics]
    data = [getattr(metric, kind) for metric in metrics for kind in POINT_TYPES]
    return [point.time_unix_nano for each in data for point in each.data_points]


def expected_range(times):
    seconds = [each / 1e9 if each else ARRIVAL for each in times] or [ARRIVAL]
    return min(seconds), max(seconds)


def respelled(text):
    """With the protos' own names, and with times as numbers."""
    text = re.sub(rb'"(\d{19})"', rb"\1", text)
    return re.sub(rb"(?<=[a-z])[A-Z]", lambda letter: b"_" + letter[0].lower(), text)


@pytest.mark.parametrize("signal", REQUESTS)
def test_ranges_agree_with_opentelemetry_proto(signal):
    for seed in range(120):
        request = random_request(signal, random.Random(seed))
        times = [times_in(signal, batch) or [0] for batch in batches(request)]
        expected = [*map(expected_range, times)]
        for encoding, raw in (
            (ProtobufRequest, request.SerializeToString()),
            (JsonRequest, to_json(request)),
            (JsonRequest, respelled(to_json(request))),
        ):
            (first, last), ranges = read(encoding, signal, raw)
            assert ranges == expected, seed
            assert all(first <= start and end <= last for start, end in ranges), seed


@pytest.mark.parametrize("signal", REQUESTS)
def test_the_range_of_many_records_is_never_too_narrow_and_at_most_seconds_too_wide(signal):
    for seed in range(40):
        rng, request = random.Random(seed), REQUESTS[signal]()
        batch = batches(request).add()
        scope = getattr(batch, batch.DESCRIPTOR.fields[1].name).add()
        points = scope.metrics.add().sum.data_points if signal == "metrics" else None
        base = int(ARRIVAL * 1e9) + rng.randrange(-(10**12), 10**12)
        spread = rng.choice([1, 10**9, 10**11, 10**13])
        times = [base + rng.randrange(spread) for _ in range(120)]
        times[rng.randrange(120)] = rng.choice([base, base, 1, base + 2**40, base - 2**48])
        for time in times:
            if signal == "traces":
                scope.spans.add(start_time_unix_nano=times[0], end_time_unix_nano=time, name="a")
            else:
                (scope.log_records if points is None else points).add(time_unix_nano=time, flags=1)
        (first, last), _ = read(ProtobufRequest, signal, request.SerializeToString())
        start, end = expected_range(times)
        assert min(start, ARRIVAL) - 4.3 <= first <= start, seed
        assert end <= last <= max(end, ARRIVAL) + 4.3, seed


@pytest.mark.parametrize("signal", REQUESTS)
def test_unreadable_protobuf_records_may_be_of_any_time(signal):
    raw = delimited(1, delimited(2, delimited(2, b"\xff"))) + delimited(1, b"")
    assert read(ProtobufRequest, signal, raw) == ((0, inf), [(0, inf), (ARRIVAL, ARRIVAL)])


def test_a_time_that_is_written_as_zero_is_missing():
    zero, observed = b"\x09" + bytes(8), b"\x59" + (10**9).to_bytes(8, "little")
    raw = delimited(1, delimited(2, delimited(2, zero + observed)))
    assert read(ProtobufRequest, "logs", raw)[1] == [(1, 1)]


@pytest.mark.parametrize("time", ["soon", "NaN", -1, [], "1e400"])
def test_unreadable_json_records_may_be_of_any_time(time):
    batch = {"scopeLogs": [{"logRecords": [{"timeUnixNano": time}]}]}
    raw = json.dumps({"resourceLogs": [batch, None]}).encode()
    assert read(JsonRequest, "logs", raw) == ((0, inf), [(0, inf), (ARRIVAL, ARRIVAL)])
