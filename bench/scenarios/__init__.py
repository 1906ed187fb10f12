"""Each scenario is a function that takes the session and yields figures."""

from bench.scenarios import baseline, calls, start

SCENARIOS = {
    "baseline": baseline.baseline,
    "start": start.start,
    "memory": start.memory,
    "batch": calls.batch,
    "stream": calls.stream,
    "unary": calls.unary,
    "mesh": calls.mesh_calls,
}
