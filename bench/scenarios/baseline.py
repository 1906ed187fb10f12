"""This machine's speed, and proof that the load generator does not set the limit."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from bench import empty, sink
from bench.figures import Failure, Figure, Other
from bench.load import lookups
from bench.load.generator import Work, saturate
from bench.session import Session, busy, middle
from bench.workers import Worker


def baseline(session: Session) -> Iterator[Figure]:
    work = empty.calls(lookups.resolve(session.keys))
    body = session.scratch / "h2load-body"
    body.write_bytes(work.bodies[0])
    with empty.server() as port:
        saturate(port, work, session.seconds / 10)
        trials = {"ours": lambda: saturate(port, work, session.seconds)}
        if shutil.which("h2load"):
            calls = int(trials["ours"]().rate * session.seconds) + work.connections
            trials["h2load"] = lambda: _h2load(port, work, body, calls)
        results = session.take_turns(trials)
    load = middle(results["ours"])
    h2load = Other("driven by h2load", median(results["h2load"])) if "h2load" in results else None
    session.empty_rate = h2load.value if h2load else load.rate
    yield Figure("Empty grpcio handler", load.rate, "calls/s", h2load, note=busy(load))
    with Worker(sink.serve) as server:
        ceiling = saturate(server.receive()["grpc"], work, session.seconds / 2)
    yield Figure("Generator into the built-in sink", ceiling.rate, "calls/s", note=busy(ceiling))


def _h2load(port: int, work: Work, body: Path, calls: int) -> float:
    command = ["h2load", f"-n{calls}", f"-c{work.connections}", f"-m{work.depth}", f"-d{body}"]
    command += ["-Hcontent-type: application/grpc", "-Hte: trailers"]
    command.append(f"http://127.0.0.1:{port}{empty.CALL}")
    output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    if f" {calls} succeeded" not in output:
        raise Failure(f"h2load's calls failed: {output}")
    return float(re.search(r"([\d.]+) req/s", output)[1])
