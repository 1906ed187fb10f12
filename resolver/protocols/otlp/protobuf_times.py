"""Reads when the records of a protobuf request were made, with no loop over them in Python."""

from collections.abc import Callable
from typing import Any

from google.protobuf.message import DecodeError

from resolver.protocols.otlp.signals import Signal
from resolver.protocols.otlp.times import ANY_TIME, TimeRange, range_of
from resolver.wire import otlp_times_pb2 as wire


def read_range(signal: Signal, request: bytes, arrival: float) -> TimeRange:
    """Of all the request's resources together."""
    try:
        times, counts = _READERS[signal.name](request)
    except DecodeError:
        return ANY_TIME
    if not all(counts):
        times.append(0)
    return range_of(times, arrival)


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
