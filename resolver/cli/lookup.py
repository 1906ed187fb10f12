"""`resolver lookup`."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

from resolver.cli.asking import add_asking_options, add_output_option, json_line
from resolver.cli.describe import FOUND, notes, subject, verdict
from resolver.cli.pod_names import open_with_pod_names
from resolver.cli.table import Table
from resolver.cli.values import duration, key_text, moment
from resolver.v1 import resolver_pb2 as pb

_MAX_CELL = 100


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 if every key was found, 1 if some were not, 2 on an error."
    add = parser.add_argument
    add(
        "keys",
        nargs="+",
        type=key_text,
        metavar="KEY",
        help="an IP, IP:port, namespace/name, pod UID or container ID; - reads one a line",
    )
    add("--at", type=moment, metavar="TIME", help="who held it then: RFC 3339, or 5m for ago")
    add("--wait", type=duration, default=0.0, metavar="DURATION", help="for a key to appear")
    add(
        "--owner-kind",
        type=key_text,
        default="",
        metavar="KIND",
        help="also find the nearest such owner",
    )
    add_output_option(parser)
    add_asking_options(parser)


def run(args: argparse.Namespace) -> int:
    table, all_found = Table(), True
    with open_with_pod_names(args) as source:
        for keys in _keys_as_they_come(args.keys):
            answers = source.resolve_many(
                keys, at=args.at, wait=args.wait, cluster=args.cluster, owner_kind=args.owner_kind
            )
            if args.output == "json":
                pairs = zip(keys, answers, strict=True)
                sys.stdout.writelines(f"{json_line(answer, key=key)}\n" for key, answer in pairs)
            else:
                several = table.shows_clusters(answer.cluster for answer in answers)
                table.print(_titles(several), map(partial(_cells, several), keys, answers))
            sys.stdout.flush()
            all_found = all_found and all(answer.outcome in FOUND for answer in answers)
    return 0 if all_found else 1


def _keys_as_they_come(arguments: Sequence[str]) -> Iterator[list[str]]:
    for is_stdin, group in groupby(arguments, key="-".__eq__):
        if not is_stdin:
            yield list(group)
            continue
        from resolver.cli.lines import LineReader

        for lines in LineReader("-"):
            yield [key_text(key) for text in lines.texts if (key := text.strip())]


def _titles(with_cluster: bool) -> list[str]:
    return ["KEY", *(["CLUSTER"] if with_cluster else []), "NAMESPACE", "WORKLOAD", "POD", "NOTES"]


def _cells(with_cluster: bool, key: str, answer: pb.Answer) -> list[str]:
    cells = [
        key if len(key) <= _MAX_CELL else f"{key[:_MAX_CELL]}...",
        *([answer.cluster] if with_cluster else []),
        answer.pod.namespace or subject(answer).namespace,
        verdict(answer),
        answer.pod.name,
    ]
    return [each or "-" for each in cells] + ["; ".join(notes(answer))]
