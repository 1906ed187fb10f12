"""What differs between traces, metrics and logs."""

from typing import NamedTuple


class Signal(NamedTuple):
    name: str
    service: str
    batch_keys: tuple[str, str]
    """Of the request's list in JSON. The second spelling is not OTLP's, but Collectors take it."""
    rejected_key: str

    @property
    def http_path(self) -> str:
        return f"/v1/{self.name}"


_PACKAGE = "opentelemetry.proto.collector"

SIGNALS = (
    Signal(
        "traces",
        f"{_PACKAGE}.trace.v1.TraceService",
        ("resourceSpans", "resource_spans"),
        "rejectedSpans",
    ),
    Signal(
        "metrics",
        f"{_PACKAGE}.metrics.v1.MetricsService",
        ("resourceMetrics", "resource_metrics"),
        "rejectedDataPoints",
    ),
    Signal(
        "logs",
        f"{_PACKAGE}.logs.v1.LogsService",
        ("resourceLogs", "resource_logs"),
        "rejectedLogRecords",
    ),
)
