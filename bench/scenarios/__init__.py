"""Each scenario is a function that takes the session and yields figures."""

from itertools import chain

from bench.scenarios import (
    baseline,
    calls,
    change,
    commands,
    copies,
    engines,
    envoy,
    history,
    logs,
    otlp,
    otlp_overload,
    overload,
    services,
    size,
    stalls,
    start,
)

SCENARIOS = {
    "baseline": baseline.baseline,
    "start": start.start,
    "memory": start.memory,
    "batch": calls.batch,
    "stream": calls.stream,
    "unary": calls.unary,
    "mesh": calls.mesh_calls,
    "engines": engines.engines,
    "envoy": envoy.recipes,
    "otlp-grpc": otlp.over_grpc,
    "otlp-http": otlp.over_http,
    "otlp-http-to-grpc": otlp.from_http_to_grpc,
    "otlp-preset": otlp.preset_rules,
    "watch": copies.watch,
    "replica": copies.replica,
    "subscribers": stalls.subscribers,
    "pod-info": stalls.pod_info,
    "overload": lambda session: chain(
        overload.overload(session), otlp_overload.otlp_overload(session)
    ),
    "freshness": change.freshness,
    "events": change.events,
    "relist": change.relist,
    "turnover": change.turnover,
    "scale": size.scale,
    "shapes": size.odd_shapes,
    "history": history.in_sqlite,
    "history-postgresql": history.in_postgresql,
    "services": services.services,
    "snapshots": commands.snapshots,
    "cli": commands.cli,
    "enrich": logs.enrich,
    "http": logs.http,
    "list": logs.list_rows,
}
