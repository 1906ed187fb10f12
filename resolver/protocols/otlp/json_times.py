"""Reads when the records of a JSON request were made, and skips everything else in C.

Collectors also take keys that are spelled as in the protos, so both spellings are read.
"""

from collections.abc import Iterable, Iterator
from types import GenericAlias
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Raw, Struct
from msgspec.json import Decoder, encode
from msgspec.structs import astuple

from resolver.protocols.otlp.json_outline import ARRAY, OBJECT, STRING, Child, Outline
from resolver.protocols.otlp.json_parts import Value
from resolver.protocols.otlp.json_text import decode
from resolver.protocols.otlp.pacing import ExportPacer
from resolver.protocols.otlp.signals import Signal
from resolver.protocols.otlp.status import ExportError
from resolver.protocols.otlp.times import ANY_TIME, TimeRange, covering, range_of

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

    @staticmethod
    def times(batches: "list[_SpanBatch]") -> list[float]:
        scopes = [scope for each in batches for scope in _both(each.scopeSpans, each.scope_spans)]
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

    @staticmethod
    def times(batches: "list[_MetricBatch]") -> list[float]:
        return [
            point.timeUnixNano or point.time_unix_nano or 0
            for batch in batches
            for scope in _both(batch.scopeMetrics, batch.scope_metrics)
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

    @staticmethod
    def times(batches: "list[_LogBatch]") -> list[float]:
        return [
            log.timeUnixNano
            or log.time_unix_nano
            or log.observedTimeUnixNano
            or log.observed_time_unix_nano
            or 0
            for batch in batches
            for scope in _both(batch.scopeLogs, batch.scope_logs)
            for log in _both(scope.logRecords, scope.log_records)
        ]


_BATCHES: dict[str, Any] = {"traces": _SpanBatch, "metrics": _MetricBatch, "logs": _LogBatch}
# OTLP writes times as strings, which a decoder takes for numbers only if it is not strict.
_DECODERS = {name: Decoder(batch | None, strict=False) for name, batch in _BATCHES.items()}
_WHOLE_DECODERS = {
    name: Decoder(GenericAlias(dict, (str, GenericAlias(list, batch))), strict=False)
    for name, batch in _BATCHES.items()
}
_MEMBERS = Decoder(dict[str, Raw])
_RECORD_LISTS = {key for each in (_SpanScope, _Data, _LogScope) for key in each.__struct_fields__}
_TIME_KEYS = {key for each in (_Span, _Point, _Log) for key in each.__struct_fields__}
_MAX_KEPT_TIMES = 4096


def read_whole_range(signal: Signal, request: bytes, arrival: float) -> TimeRange:
    """Returns a range that holds `arrival` and the times of a small request with one list."""
    try:
        (batches,) = decode(_WHOLE_DECODERS[signal.name], request, "the request").values()
    except ExportError:
        return ANY_TIME
    times = _BATCHES[signal.name].times(batches)
    return covering([range_of(times, arrival), (arrival, arrival)])


async def read_range(
    signal: Signal, batches: Iterable[Value], arrival: float, pacer: ExportPacer
) -> TimeRange:
    """Returns one range for all these items of a request's list."""
    decoder = _DECODERS[signal.name]
    ranges: list[TimeRange] = []
    times: list[float] = []
    try:
        for batch in batches:
            has_records = False
            for text in (batch,) if isinstance(batch, Raw) else _fragments(batch):
                await pacer.pause()
                known = len(times)
                if decoded := decode(decoder, text, "a batch"):
                    times += decoded.times([decoded])
                has_records |= len(times) > known
                if len(times) > _MAX_KEPT_TIMES:
                    ranges.append(range_of(times, arrival))
                    times = []
            if not has_records:
                times.append(0)
    except ExportError:
        return ANY_TIME
    if times or not ranges:
        ranges.append(range_of(times, arrival))
    return covering(ranges)


def _fragments(value: Outline, key: str = "") -> Iterator[bytes]:
    """Small values of the same shape, which together have all the times in a large one."""
    for part in value.parts if value.kind is not STRING else [b""]:
        if not isinstance(part, Child):
            yield value.kind % part
            continue
        assert isinstance(part.value, Outline)
        if value.kind is OBJECT:
            for fragment in _fragments(part.value, part.key):
                yield b"{%b:%b}" % (encode(part.key), fragment)
        elif key in _RECORD_LISTS and part.value.kind is OBJECT:
            yield from _record_fragments(part.value)
        else:
            for fragment in _fragments(part.value):
                yield ARRAY % fragment


def _record_fragments(record: Outline) -> Iterator[bytes]:
    """A record must stay whole, so this yields an empty list after each step but the last."""
    times: dict[str, Raw] = {}
    for part in record.parts:
        if not isinstance(part, Child):
            members = decode(_MEMBERS, OBJECT % part, "a record")
            times |= {key: members[key] for key in _TIME_KEYS if key in members}
        yield b"[]"
    yield encode([times])


def _both(first: list[T] | None, second: list[T] | None) -> Iterable[T]:
    return first + second if first and second else first or second or ()
