"""OTLP requests, built and read with opentelemetry-proto alone."""

import base64
import json
from itertools import pairwise

from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as metrics
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as trace

REQUESTS = {
    "traces": trace.ExportTraceServiceRequest,
    "metrics": metrics.ExportMetricsServiceRequest,
    "logs": logs.ExportLogsServiceRequest,
}
SERVICES = {
    name: next(iter(request.DESCRIPTOR.file.services_by_name.values())).full_name
    for name, request in REQUESTS.items()
}
JSON = "application/json"
PROTOBUF = "application/x-protobuf"

_IDS = ("traceId", "spanId", "parentSpanId")


def any_value(value):
    return {} if value is None else {{str: "string_value", int: "int_value"}[type(value)]: value}


def traces(*resources, name="work"):
    """One span for each resource, which is a dict or a list of pairs."""
    request = trace.ExportTraceServiceRequest()
    for resource in resources:
        batch = request.resource_spans.add()
        for key, value in resource.items() if isinstance(resource, dict) else resource:
            batch.resource.attributes.add(key=key, value=any_value(value))
        batch.scope_spans.add().spans.add(name=name, trace_id=bytes(range(16)), span_id=b"12345678")
    return request


def timed(signal, *resources):
    """Each resource is a dict, followed by the times of its records in seconds, or 0 for none.

    Over traces, each two times in a row are one span's start and end.
    """
    request = REQUESTS[signal]()
    for resource, *seconds in resources:
        batch, times = batches(request).add(), [round(each * 1e9) for each in seconds]
        for key, value in resource.items():
            batch.resource.attributes.add(key=key, value=any_value(value))
        if signal == "traces":
            spans = batch.scope_spans.add().spans
            for start, end in list(pairwise(times)) or [times * 2]:
                spans.add(start_time_unix_nano=start, end_time_unix_nano=end)
        elif signal == "metrics":
            points = batch.scope_metrics.add().metrics.add(name="metric").gauge.data_points
            for time in times:
                points.add(time_unix_nano=time)
        else:
            records = batch.scope_logs.add().log_records
            for time in times:
                records.add(time_unix_nano=time)
    return request


def batches(request):
    return getattr(request, request.DESCRIPTOR.fields[0].name)


def attributes(request, index=0):
    listed = batches(request)[index].resource.attributes
    assert len({each.key for each in listed}) == len(listed), "a key is repeated"
    return {each.key: _plain(each.value) for each in listed}


def to_json(request):
    document = json_format.MessageToDict(request, use_integers_for_enums=True)
    text = json.dumps(document)
    return json.dumps(_with_ids(text, lambda each: base64.b64decode(each).hex())).encode()


def from_json(signal, text):
    document = _with_ids(text, lambda each: base64.b64encode(bytes.fromhex(each)).decode())
    return json_format.ParseDict(document, REQUESTS[signal]())


def _with_ids(text, convert):
    return json.loads(
        text, object_pairs_hook=lambda pairs: {k: convert(v) if k in _IDS else v for k, v in pairs}
    )


def _plain(value):
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_plain(each) for each in value.array_value.values]
    return kind and getattr(value, kind)
