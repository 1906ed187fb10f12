"""Each scenario is a function that takes the session and yields figures."""

from bench.scenarios import baseline, calls, change, commands, copies, overhead, size, stalls, start

SCENARIOS = {
    "baseline": baseline.baseline,
    "start": start.start,
    "memory": start.memory,
    "batch": calls.batch,
    "stream": calls.stream,
    "unary": calls.unary,
    "mesh": calls.mesh_calls,
    "metrics": overhead.metrics,
    "watch": copies.watch,
    "replica": copies.replica,
    "subscribers": stalls.subscribers,
    "pod-info": stalls.pod_info,
    "freshness": change.freshness,
    "events": change.events,
    "relist": change.relist,
    "turnover": change.turnover,
    "scale": size.scale,
    "shapes": size.odd_shapes,
    "snapshots": commands.snapshots,
    "cli": commands.cli,
}
