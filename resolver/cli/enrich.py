"""`resolver enrich`."""

import argparse
import contextlib
import gc
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from resolver.cli.asking import add_asking_options, open_source
from resolver.cli.enriching.copying import Copier
from resolver.cli.enriching.lookups import BAD_TIME, KeyField, RowLookups
from resolver.cli.enriching.naming import KeyColumns, Times
from resolver.cli.lines import LineReader
from resolver.cli.values import time_zone
from resolver.core.errors import InputError
from resolver.core.text import printable

_CALLS_AT_ONCE = 4
# This is more than a few reads make, so that rows are gone before the collector looks at them.
_OBJECTS_PER_COLLECTION = 50_000
_NAMED = ("pod", "service", "node")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "For each key it adds FIELD_outcome, FIELD_namespace, FIELD_kind, FIELD_name and FIELD_pod."
        " Exit status: 0 once the log is copied, however many rows were named; 2 on an error."
    )
    add = parser.add_argument
    add(
        "files",
        nargs="*",
        metavar="FILE",
        help="CSV, TSV or space-separated with a header, or JSON lines; may be gzip (stdin)",
    )
    add(
        "--key",
        action="append",
        required=True,
        type=KeyField.parse,
        metavar="FIELD[:PORT_FIELD]",
        help="a field to look up, such as srcaddr or source.ip; repeatable",
    )
    add("--time", metavar="FIELD", help="each row's time, in RFC 3339 or Unix time")
    add("--now", action="store_true", help="name rows for the present, even if they have times")
    add("--timezone", type=time_zone, metavar="ZONE", help="for times without one, such as UTC")
    add_asking_options(parser)


def run(args: argparse.Namespace) -> int:
    names = [field.name for field in args.key]
    if len(set(names)) < len(names) or "" in (*names, args.time):
        raise InputError("each --key needs a field of its own, and --time needs a field")
    if args.timezone and not args.time:
        raise InputError("--timezone needs --time")
    if args.now and args.time:
        raise InputError("choose one of --time and --now")
    paths = args.files or ["-"]
    # A misspelled file should be found out before the others have been copied.
    sizes = [0 if path == "-" else os.stat(path).st_size for path in paths]
    times = Times(args.time, args.timezone) if args.time else None
    with open_source(args) as source, ThreadPoolExecutor(_CALLS_AT_ONCE) as callers:
        # The collector would otherwise visit the whole cluster again for every few reads.
        gc.freeze()
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        lookups = RowLookups(source, args.cluster, args.key)
        copier = Copier(lookups, times, callers, is_present=args.now)
        try:
            _copy(copier, paths, sizes)
        except KeyboardInterrupt:
            # This is how a log that is being followed ends.
            _print_summary(copier.rows, copier.columns, times)
            raise
    _print_summary(copier.rows, copier.columns, times)
    return 2 if times and times.was_ambiguous else 0


def _copy(copier: Copier, paths: Sequence[str], sizes: Sequence[int]) -> None:
    done = 0
    with _progress_bar(sum(sizes) if all(sizes) else None) as show:
        for path, size in zip(paths, sizes, strict=True):
            reader = LineReader(path)
            for _ in copier.copy(reader):
                show(done + reader.position, copier.rows)
            done += size
    copier.finish()


@contextlib.contextmanager
def _progress_bar(total_bytes: int | None) -> Iterator[Callable[[int, int], None]]:
    """Gives a function of the bytes and rows so far. Rows on the terminal are progress enough."""
    if sys.stdout.isatty() or not sys.stderr.isatty():
        yield lambda _bytes, _rows: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task("0 rows", total=total_bytes)
        yield lambda done, rows: progress.update(task, completed=done, description=f"{rows:,} rows")


def _print_summary(rows: int, columns: Sequence[KeyColumns], times: Times | None) -> None:
    when = "" if times else ", named for the present"
    lines = [f"{rows:,} row{'' if rows == 1 else 's'}{when}"]
    for each in columns:
        named, unnamed = Counter[str](), Counter[str]()
        for tally, count in each.tallies.items():
            outcome, *caveats = tally.split()
            if outcome in _NAMED:
                named.update(dict.fromkeys(["all", *caveats], count))
            else:
                unnamed[outcome] += count
        line = f"{each.field.name}: {named.pop('all', 0):,} named"
        if doubts := _counts(named):
            line += f" ({doubts})"
        lines.append(f"{line}; {_counts(unnamed)}" if unnamed else line)
    if times and any(each.tallies[BAD_TIME] for each in columns):
        example = (times.first_bad or "")[:60]
        lines.append(f"{times.field}: {example!r} is not one moment in RFC 3339 or Unix time")
    print(*map(printable, lines), sep="\n", file=sys.stderr)


def _counts(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {what}" for what, count in counts.most_common())
