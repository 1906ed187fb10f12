"""Runs `resolver` and logs its garbage collections. It loads little, as its memory counts too."""

import gc
import sys
from time import perf_counter

TIMING_GC = (sys.executable, "-m", "bench.launcher")

_PAUSE = "longest collection so far, in ms:"


def longest_pause(log: str) -> float:
    """Returns milliseconds, from the log of a server that was run with `TIMING_GC`."""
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
    _time_collections()
    from resolver.cli.main import main as resolver

    return resolver(sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
