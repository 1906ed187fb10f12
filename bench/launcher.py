"""Runs `resolver` with one thing changed. It loads little, as its memory counts as ours."""

import gc
import sys
from time import perf_counter

TIMING_GC = (sys.executable, "-m", "bench.launcher", "timing-gc")
WITHOUT_METRICS = (sys.executable, "-m", "bench.launcher", "without-metrics")

_PAUSE = "longest collection so far, in ms:"


def longest_pause(log: str) -> float:
    """In milliseconds, from the log of a server that was run with `TIMING_GC`."""
    pauses = [line.partition(_PAUSE)[2] for line in log.splitlines() if _PAUSE in line]
    return max(map(float, pauses), default=0.0)


def _time_collections() -> None:
    began = longest = 0.0

    def note(phase: str, _: object) -> None:
        nonlocal began, longest
        if phase == "start":
            began = perf_counter()
        elif (pause := perf_counter() - began) > longest:
            longest = pause
            print(f"{_PAUSE} {pause * 1000}", flush=True)

    gc.callbacks.append(note)


def main() -> int:
    if sys.argv[1] == TIMING_GC[-1]:
        _time_collections()
    else:
        from bench.uncounted import strip_metrics_on_import

        strip_metrics_on_import()
    from resolver.cli.main import main as resolver

    return resolver(sys.argv[2:])


if __name__ == "__main__":
    sys.exit(main())
