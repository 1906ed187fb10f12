"""The command line and snapshot files, timed as whole processes."""

import json
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import yaml

from bench import cluster, layout
from bench.figures import Failure, Figure, Other
from bench.load import lookups
from bench.load.generator import once
from bench.programs import RESOLVER, ROOT, Resolver, bare_environment
from bench.session import Session

_MEMORY_OVER_FILE = 1.5


def cli(session: Session) -> Iterator[Figure]:
    path = session.scratch / "cli.json"
    path.write_text(json.dumps(_as_list(session.sized(200))))
    with Resolver("--snapshot", path) as server:
        seconds = [_look_up(session, "--server", server.address) for _ in range(3 * session.runs)]
    yield Figure("resolver lookup --server", median(seconds), "s", at_most=0.25)


def snapshots(session: Session) -> Iterator[Figure]:
    count = session.sized(2000)
    text = json.dumps(_as_list(count), indent=4)
    # Read back from JSON, objects share nothing, so the YAML has no aliases.
    formats = {
        "JSON": (text, 1),
        "YAML": (yaml.dump(json.loads(text), Dumper=yaml.CSafeDumper), 10),
    }
    with Resolver("--demo") as server:
        idle = server.peak_mib()
    for name, (content, target) in formats.items():
        path = Path(session.scratch, f"snapshot.{name.lower()}")
        path.write_text(content)
        seconds = median(_look_up(session, "--snapshot", path) for _ in range(session.runs))
        yield Figure(f"Lookup in {count:,} pods as {name}", seconds, "s", at_most=target)
        with Resolver("--snapshot", path) as server:
            added = server.peak_mib() - idle
            once(server.port, lookups.batch(lookups.spread(count)))
        size, note = Other("the file", len(content) / 2**20), "peak, less that of serving the demo"
        yield Figure(f"Memory for {name}", added, "MiB", size, at_most=_MEMORY_OVER_FILE, note=note)


def _as_list(pod_count: int) -> dict[str, object]:
    return {"apiVersion": "v1", "items": list(cluster.objects(pod_count)), "kind": "List"}


def _look_up(session: Session, *source: object) -> float:
    pod, began = layout.Pod(0), time.perf_counter()
    done = subprocess.run(
        [*RESOLVER, "lookup", *source, pod.ip],
        capture_output=True,
        text=True,
        env=bare_environment(session.scratch),
        cwd=ROOT,
        timeout=300,
    )
    seconds = time.perf_counter() - began
    if done.returncode or not {pod.name, f"Deployment/{pod.deployment.name}"} <= {
        *done.stdout.split()
    }:
        raise Failure(f"resolver lookup gave {done.returncode}: {done.stdout}{done.stderr}")
    return seconds
