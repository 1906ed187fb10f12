"""Reads when the records of a JSON request were made, and skips everything else in C.

Collectors also take keys that are spelled as in the protos, so both spellings are read.
"""

from collections.abc import Iterable
from typing import Annotated, Any, TypeVar

from msgspec import DecodeError, Meta, Struct
from msgspec.json import Decoder
from msgspec.structs import astuple

from resolver.protocols.otlp.signals import Signal
from resolver.protocols.otlp.times import ANY_TIME, TimeRange, range_of

T = TypeVar("T")
_Time = Annotated[float, Meta(ge=0, le=2.0**64)] | None


class _Span(Struct, gc=False):
    startTimeUnixNano: _Time = 0
    endTimeUnixNano: _Time = 0
    start_time_unix_nano: _Time = 0
    end_time_unix_nano: _Time = 0


class _SpanScope(Struct, gc=False):
    spans: list[_Span] | None = None


class _SpanBatch(Struct, gc=False):
    scopeSpans: list[_SpanScope] | None = None
    scope_spans: list[_SpanScope] | None = None

    def times(self) -> list[float]:
        scopes = _both(self.scopeSpans, self.scope_spans)
        spans = [span for scope in scopes for span in scope.spans or ()]
        starts = [span.startTimeUnixNano or span.start_time_unix_nano or 0 for span in spans]
        return starts + [span.endTimeUnixNano or span.end_time_unix_nano or 0 for span in spans]


class _Point(Struct, gc=False):
    timeUnixNano: _Time = 0
    time_unix_nano: _Time = 0


class _Data(Struct, gc=False):
    dataPoints: list[_Point] | None = None
    data_points: list[_Point] | None = None


class _Metric(Struct, gc=False):
    gauge: _Data | None = None
    sum: _Data | None = None
    histogram: _Data | None = None
    exponentialHistogram: _Data | None = None
    exponential_histogram: _Data | None = None
    summary: _Data | None = None


class _MetricScope(Struct, gc=False):
    metrics: list[_Metric] | None = None


class _MetricBatch(Struct, gc=False):
    scopeMetrics: list[_MetricScope] | None = None
    scope_metrics: list[_MetricScope] | None = None

    def times(self) -> list[float]:
        return [
            point.timeUnixNano or point.time_unix_nano or 0
            for scope in _both(self.scopeMetrics, self.scope_metrics)
            for metric in scope.metrics or ()
            for data in filter(None, astuple(metric))
            for point in _both(data.dataPoints, data.data_points)
        ]


class _Log(Struct, gc=False):
    timeUnixNano: _Time = 0
    observedTimeUnixNano: _Time = 0
    time_unix_nano: _Time = 0
    observed_time_unix_nano: _Time = 0


class _LogScope(Struct, gc=False):
    logRecords: list[_Log] | None = None
    log_records: list[_Log] | None = None


class _LogBatch(Struct, gc=False):
    scopeLogs: list[_LogScope] | None = None
    scope_logs: list[_LogScope] | None = None

    def times(self) -> list[float]:
        return [
            log.timeUnixNano
            or log.time_unix_nano
            or log.observedTimeUnixNano
            or log.observed_time_unix_nano
            or 0
            for scope in _both(self.scopeLogs, self.scope_logs)
            for log in _both(scope.logRecords, scope.log_records)
        ]


# OTLP writes times as strings, which a decoder takes for numbers only if it is not strict.
_DECODERS: dict[str, Decoder[Any]] = {
    "traces": Decoder(_SpanBatch, strict=False),
    "metrics": Decoder(_MetricBatch, strict=False),
    "logs": Decoder(_LogBatch, strict=False),
}


def read_range(signal: Signal, batches: Iterable[bytes], arrival: float) -> TimeRange:
    """Of these items of the request's list together."""
    decode = _DECODERS[signal.name].decode
    times: list[float] = []
    try:
        for batch in batches:
            times += decode(batch).times() or [0]
    except (DecodeError, UnicodeDecodeError, RecursionError):
        return ANY_TIME
    return range_of(times, arrival)


def _both(first: list[T] | None, second: list[T] | None) -> Iterable[T]:
    return first + second if first and second else first or second or ()
