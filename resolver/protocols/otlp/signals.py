"""What differs between traces, metrics and logs."""

from typing import NamedTuple


class Signal(NamedTuple):
    """One kind of telemetry, with the names that it has on the wire."""

    name: str
    service: str
    batch_keys: tuple[str, str]
    """The JSON key of the request's list: OTLP's spelling, and another that Collectors take."""
    rejected_key: str
    """The JSON key of the count of rejected records in a partial success."""

    @property
    def grpc_path(self) -> str:
        return f"/{self.service}/Export"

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
