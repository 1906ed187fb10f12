"""Reads when the records of a protobuf request were made, with no loop over them in Python."""

from collections.abc import Callable, Iterator
from typing import Any

from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from resolver.protocols.otlp.pacing import ExportPacer
from resolver.protocols.otlp.protobuf_parts import LargeField, split
from resolver.protocols.otlp.signals import Signal
from resolver.protocols.otlp.times import ANY_TIME, TimeRange, covering, range_of
from resolver.wire import otlp_times_pb2 as wire
from resolver.wire.encoding import delimited

_VIEWS: dict[str, Any] = {
    "traces": wire.SpanTimes,
    "metrics": wire.PointTimes,
    "logs": wire.LogTimes,
}
# An encoded time is a tag of one byte, and then the number's eight bytes with the lowest first.
_TIME_BYTES = 9
_MIN_TIMES_TO_ROUND = 100
_ROUNDED_BITS = 32
_EVERY_BYTE = bytes(range(256))


def read_wide_range(signal: Signal, request: bytes, arrival: float) -> TimeRange:
    """Returns a range that holds `arrival` and that of `read_range`, in under half the time."""
    try:
        scope = _VIEWS[signal.name].FromString(request).batches.scope
    except DecodeError:
        return ANY_TIME
    parents = (
        [data for _, data in scope.metric.ListFields()] if signal.name == "metrics" else [scope]
    )
    bounds = [time for parent in parents for time in _bounds(parent.records)]
    first, last = range_of(bounds, arrival)
    return min(first, arrival), max(last, arrival)


def _bounds(records: Any) -> list[int]:
    """Returns the times of merged records, or as a rule just two numbers that enclose them.

    Making an integer of each time would take longer than parsing the request. Times that lie
    within minutes of each other differ in only one byte, once they are rounded to 4.3 seconds.
    """
    records.DiscardUnknownFields()
    encoded = records.SerializeToString()
    count = len(encoded) // _TIME_BYTES
    if count >= _MIN_TIMES_TO_ROUND:
        deciding, *higher = (encoded[place::_TIME_BYTES] for place in (5, 6, 7, 8))
        shared = int.from_bytes(encoded[6:_TIME_BYTES], "little") << 8
        if shared and all(column == column[:1] * count for column in higher):
            absent = _EVERY_BYTE.translate(None, delete=deciding)
            present = _EVERY_BYTE.translate(None, delete=absent)
            first, last = shared + present[0], shared + present[-1] + 1
            return [first << _ROUNDED_BITS, last << _ROUNDED_BITS]
    times: list[int] = []
    for _, listed in records.ListFields():
        times += listed[:]
    return times


def read_range(signal: Signal, request: bytes, arrival: float) -> TimeRange:
    """Returns the exact range of all the resources of a small request."""
    try:
        times, counts = _READERS[signal.name](request)
    except DecodeError:
        return ANY_TIME
    if not all(counts):
        times.append(0)
    return range_of(times, arrival)


async def read_large_range(
    signal: Signal, batch: LargeField, arrival: float, pacer: ExportPacer
) -> TimeRange:
    """Returns the range of one batch that is too large to parse in one step."""
    ranges = []
    try:
        for request in _fragments(_VIEWS[signal.name].DESCRIPTOR, batch):
            if times := _READERS[signal.name](request)[0]:
                ranges.append(range_of(times, arrival))
            await pacer.pause()
    except DecodeError:
        return ANY_TIME
    return covering(ranges or [(arrival, arrival)])


def _fragments(parent: Any, field: LargeField) -> Iterator[bytes]:
    """Small messages of the type `parent`, which together have all the times in its field."""
    known = parent.fields_by_number.get(field.number)
    if known is None or known.message_type is None:
        return
    if known.message_type.name == "Record":
        yield from _record_fragments(known.message_type, field)
        return
    for part in split(field.payload):
        inner = _fragments(known.message_type, part) if isinstance(part, LargeField) else [part]
        for fragment in inner:
            yield delimited(field.number, fragment)


def _record_fragments(record: Any, field: LargeField) -> Iterator[bytes]:
    """A record must stay whole, so this yields an empty fragment after each step but the last."""
    message, times = GetMessageClass(record), {}
    for part in split(field.payload):
        if not isinstance(part, LargeField):
            for time, values in message.FromString(bytes(part)).ListFields():
                times[time.name] = values[-1:]
        yield b""
    yield delimited(field.number, message(**times).SerializeToString())


def _span_times(request: bytes) -> tuple[list[int], list[int]]:
    counts = _count_records(request)
    spans, total = wire.SpanTimes.FromString(request).batches.scope.records, sum(counts)
    return _marked(spans.start, total) + _marked(spans.end, total), counts


def _point_times(request: bytes) -> tuple[list[int], list[int]]:
    counts = [
        sum([len(data.records) for _, data in batch.scope.metric.ListFields()])
        for batch in wire.PointList.FromString(request).batches[:]
    ]
    times: list[int] = []
    for _, data in wire.PointTimes.FromString(request).batches.scope.metric.ListFields():
        times += data.records.time[:]
    return _marked(times, sum(counts)), counts


def _log_times(request: bytes) -> tuple[list[int], list[int]]:
    counts = _count_records(request)
    logs, total = wire.LogTimes.FromString(request).batches.scope.records, sum(counts)
    times = _marked(logs.time, total)
    if not any(times):
        times = _marked(logs.observed, total)
    elif not all(times):
        records = wire.LogList.FromString(request).batches.scope.records
        times = [log.time or log.observed for log in records]
    return times, counts


def _count_records(request: bytes) -> list[int]:
    return [len(batch.scope.records) for batch in wire.RecordList.FromString(request).batches[:]]


def _marked(times: Any, records: int) -> list[int]:
    """The times, and a 0 unless there is one for each record."""
    listed: list[int] = times[:]
    if len(listed) != records:
        listed.append(0)
    return listed


_READERS: dict[str, Callable[[bytes], tuple[list[int], list[int]]]] = {
    "traces": _span_times,
    "metrics": _point_times,
    "logs": _log_times,
}
"""Each returns the times, with 0 for any that are missing, and each resource's count of records."""
