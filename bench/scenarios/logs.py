"""What needs no gRPC client: `resolver enrich`, HTTP and JSON, and `resolver list`."""

import csv
import json
import random
import re
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import psutil

from bench import cluster
from bench.figures import Failure, Figure, Other, expect
from bench.load import web
from bench.load.generator import once, saturate
from bench.load.lookups import Key
from bench.programs import RESOLVER, ROOT, Resolver, bare_environment
from bench.session import Session, busy, middle
from testbed.waiting import free_port

_ROWS = 300_000
_LOG_SECONDS = 600
_CHECKED_ROWS = 2000
_POLL = 0.005
_FLAT_MEMORY = 1.2
_FLOW_HEADER = "version interface-id srcaddr dstaddr srcport dstport packets bytes start action\n"


class _Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    """Of the command and the server together."""
    peak_mib: float

    def note(self, rows: int) -> str:
        return f"{self.cpu_seconds / rows * 1e6:.1f} µs of CPU a row, with the server's"


def enrich(session: Session) -> Iterator[Figure]:
    rows, log, out = session.sized(_ROWS), session.scratch / "log", session.scratch / "out"
    options = ("--key", "srcaddr", "--key", "dstaddr", "--time", "start")
    runs = {}
    with _server(session) as server:
        for name, count in (("flow log", rows), ("flow log", 10 * rows), ("JSON lines", rows)):
            with log.open("w") as file:
                write = _flow_log if name == "flow log" else _json_log
                file.writelines(write(_flows(session.keys, count)))
            run = runs[name, count] = _median_run(session, server, out, "enrich", log, *options)
            _check_enriched(out, session.keys, count)
            title, rate = f"enrich, {name}, {count:,} rows", count / run.seconds
            yield Figure(title, rate, "rows/s", at_least=150_000, note=run.note(count))
    small = Other(f"{rows:,} rows", runs["flow log", rows].peak_mib)
    peak = runs["flow log", 10 * rows].peak_mib
    yield Figure("enrich, memory at ten times the rows", peak, "MiB", small, at_most=_FLAT_MEMORY)


def http(session: Session) -> Iterator[Figure]:
    port = free_port()
    works = {
        "GET /v1/resolve": (web.single(session.keys), 10_000),
        "POST /v1/resolve, brief": (web.batch(session.keys, brief=True), 200_000),
        "POST /v1/resolve, full": (web.batch(session.keys, brief=False), 200_000),
    }
    with _server(session, "--http-listen", f"127.0.0.1:{port}") as server:
        for name, (work, target) in works.items():
            once(port, work)
            before = server.cpu()
            loads = [saturate(port, work, session.seconds) for _ in range(session.runs)]
            cost = (server.cpu() - before) / sum(load.units for load in loads) * 1e6
            note = f"{cost:.1f} µs of the server's CPU each; {busy(*loads)}"
            yield Figure(name, middle(loads).rate, "answers/s", at_least=target, note=note)


def list_rows(session: Session) -> Iterator[Figure]:
    """Times the rows alone, by taking off the time of a list that has none."""
    out, pods = session.scratch / "out", sorted(key.pod for key in session.keys if key.pod)
    with _server(session) as server:
        for output in ("csv", "json"):
            command = ("list", "-o", output, "--key")
            empty = _median_run(session, server, out, *command, "192.0.2.1")
            run = _median_run(session, server, out, *command, "10.0.0.0/8")
            with out.open() as file:
                if output == "csv":
                    listed = [row["pod"] for row in csv.DictReader(file)]
                else:
                    listed = [json.loads(line)["answer"]["pod"]["name"] for line in file]
            expect("whether every pod is listed once", sorted(listed) == pods, True)
            rate = len(pods) / max(run.seconds - empty.seconds, _POLL)
            note = run._replace(cpu_seconds=run.cpu_seconds - empty.cpu_seconds).note(len(pods))
            yield Figure(f"list -o {output}", rate, "rows/s", at_least=100_000, note=note)


def _server(session: Session, *arguments: object) -> Resolver:
    path = session.scratch / "logs-cluster.json"
    if not path.exists():
        with path.open("w") as file:
            file.writelines(json.dumps(each) + "\n" for each in cluster.objects(session.pods))
    return Resolver("--snapshot", path, *arguments)


def _flows(keys: Sequence[Key], count: int) -> Iterator[tuple[Key, Key, float]]:
    """Any two keys may talk, which gives the caches less help than a real log does."""
    choose, start = random.Random(0).choice, time.time() - 2 * _LOG_SECONDS
    for row in range(count):
        yield choose(keys), choose(keys), start + _LOG_SECONDS * row / count


def _flow_log(flows: Iterator[tuple[Key, Key, float]]) -> Iterator[str]:
    yield _FLOW_HEADER
    for source, target, at in flows:
        yield f"2 eni-0a1b2c3d4e5f {source.text} {target.text} 41000 8080 12 5120 {at:.0f} ACCEPT\n"


def _json_log(flows: Iterator[tuple[Key, Key, float]]) -> Iterator[str]:
    """Each row has a time of its own, to the millisecond."""
    for source, target, at in flows:
        start = datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")
        row = {"start": start, "srcaddr": source.text, "dstaddr": target.text}
        yield json.dumps(row | {"dstport": 8080, "bytes": 5120, "action": "ACCEPT"}) + "\n"


def _check_enriched(path: Path, keys: Sequence[Key], count: int) -> None:
    with path.open() as file:
        is_json = file.read(1) == "{"
        file.seek(0)
        rows = map(json.loads, file) if is_json else csv.DictReader(file, delimiter=" ")
        checked = min(count, _CHECKED_ROWS)
        for row, (*ends, _) in zip(islice(rows, checked), _flows(keys, checked), strict=True):
            pods = [row[f"{field}_pod"].strip("-") for field in ("srcaddr", "dstaddr")]
            expect("the pods of a row", pods, [end.pod for end in ends])
        expect("the number of rows", checked + sum(1 for _ in file), count)


def _median_run(session: Session, server: Resolver, out: Path, *arguments: object) -> _Run:
    runs = sorted(_run(session, server, out, arguments) for _ in range(session.runs))
    return runs[(len(runs) - 1) // 2]


def _run(session: Session, server: Resolver, out: Path, arguments: Sequence[object]) -> _Run:
    """Times a whole command, its start included."""
    command = [*RESOLVER, *map(str, arguments), "--server", server.address]
    peak_kib, cpu_before, began = 0, server.cpu() + _children_cpu(), time.perf_counter()
    with out.open("wb") as file:
        env = bare_environment(session.scratch)
        process = subprocess.Popen(command, stdout=file, stderr=subprocess.PIPE, env=env, cwd=ROOT)
        while process.poll() is None:
            # The peak that `wait4` reports would include this process's own.
            with suppress(OSError):
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak_kib = max([peak_kib, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
            time.sleep(_POLL)
    seconds = time.perf_counter() - began
    errors = process.communicate()[1].decode()
    if process.returncode:
        raise Failure(f"resolver {arguments[0]} gave {process.returncode}: {errors}")
    return _Run(seconds, server.cpu() + _children_cpu() - cpu_before, peak_kib / 1024)


def _children_cpu() -> float:
    times = psutil.Process().cpu_times()
    return times.children_user + times.children_system
