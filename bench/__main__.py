"""`python -m bench` measures the resolver beside its peers, and judges it by its targets."""

import argparse
import shutil
import signal
import sys
import time
import traceback
from pathlib import Path

from bench import chart, machine
from bench.cluster import DEFAULT_POD_COUNT
from bench.figures import REFERENCE_RATE, Result, Skip
from bench.programs import ROOT
from bench.report import Report
from bench.scenarios import SCENARIOS
from bench.session import Session


def main() -> int:
    options = _parser().parse_args()
    # Unwind on SIGTERM too, so that the servers are ended.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options.out.mkdir(parents=True, exist_ok=True)
    results: list[Result] = []
    with Session(options) as session:
        session.facts |= machine.describe(options)
        for name in SCENARIOS:
            if name in ("baseline", *options.only):
                results.append(_run(name, session))
                report = Report(session.facts, results, session.empty_rate / REFERENCE_RATE)
                _save(report, options.out)
    print(report.markdown() if options.markdown else report.text())
    print(f"Saved in {options.out}", file=sys.stderr)
    return int(any(result.failed for result in results))


def _run(name: str, session: Session) -> Result:
    print(f"{name} ...", end=" ", file=sys.stderr, flush=True)
    result, began = Result(name, []), time.monotonic()
    try:
        for figure in SCENARIOS[name](session):
            result.figures.append(figure)
    except Skip as skip:
        result.skipped = str(skip)
    except Exception as error:
        traceback.print_exc()
        result.failed = f"{type(error).__name__}: {error}"
    result.seconds = round(time.monotonic() - began, 1)
    print(f"{result.seconds:g} s", file=sys.stderr)
    return result


def _save(report: Report, folder: Path) -> None:
    (folder / "results.txt").write_text(report.text())
    (folder / "results.md").write_text(report.markdown())
    (folder / "results.json").write_text(report.json())
    (folder / "peers.svg").unlink(missing_ok=True)
    if drawing := chart.draw(each for result in report.results for each in result.figures):
        (folder / "peers.svg").write_text(drawing)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description="Measures the resolver beside its peers. It needs Linux and curl.",
        epilog="Exit status: 1 if a scenario failed, as on a wrong answer. A missed target is 0.",
    )
    add = parser.add_argument
    names = f"of {', '.join(SCENARIOS)}; baseline always runs"
    add("--only", type=_names, default=list(SCENARIOS), metavar="NAME,...", help=names)
    add("--runs", type=_count, default=3, metavar="N", help="to take the median of (3)")
    add("--seconds", type=_seconds, default=1.5, metavar="S", help="of load in each run (1.5)")
    pods = f"the targets are for {DEFAULT_POD_COUNT}; every other size changes in proportion"
    add("--pods", type=_count, default=DEFAULT_POD_COUNT, metavar="N", help=pods)
    for option, default, purpose in (
        ("--cache", ".bench", "keeps the filled cluster, which takes minutes to make"),
        ("--out", ".bench/results", "for text, Markdown, JSON and the chart"),
    ):
        add(
            option, type=_path, default=ROOT / default, metavar="DIR", help=f"{purpose} ({default})"
        )
    add("--markdown", action="store_true", help="print Markdown in place of text")
    running = "of a running `python -m bench.cluster`, which is only read: no pods churn"
    add("--kubeconfig", type=_path, metavar="FILE", help=running)
    for option, purpose in (
        ("--collector", "an OpenTelemetry Collector with the k8s_attributes processor"),
        ("--beyla", "Beyla's k8s-cache"),
        ("--mixer", "Mixer's kubernetesenv adapter, taking -kubeconfig FILE -listen ADDR"),
        ("--otlp-sink", "an OTLP upstream taking -grpc ADDR -http ADDR, for the built-in one"),
    ):
        add(option, type=_program, metavar="PATH", help=purpose)
    return parser


def _names(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if unknown := [name for name in names if name not in SCENARIOS]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(SCENARIOS)}")
    return names


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _seconds(text: str) -> float:
    if not 0 < float(text) <= 60:
        raise argparse.ArgumentTypeError(f"{text!r} is not above 0 and at most 60")
    return float(text)


def _path(text: str) -> Path:
    return Path(text).absolute()


def _program(text: str) -> Path:
    if (found := shutil.which(text)) is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a program")
    return _path(found)


if __name__ == "__main__":
    sys.exit(main())
