"""`resolver lookup`."""

import argparse
import json
import sys
from collections.abc import Sequence

from resolver.cli.asking import add_asking_options, add_output_option, json_line
from resolver.cli.describe import FOUND, notes, subject, verdict
from resolver.cli.pod_names import open_with_pod_names
from resolver.cli.text import printable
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
        help="an IP[:port], namespace/name, UID, container ID, path or DNS name; - reads lines",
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
    keys = [key for given in args.keys for key in (_read_keys() if given == "-" else [given])]
    answers = _ask(args, keys)
    if args.output == "json":
        pairs = zip(keys, answers, strict=True)
        sys.stdout.writelines(f"{json_line(answer, key=key)}\n" for key, answer in pairs)
    else:
        _print_table(keys, answers)
    sys.stdout.flush()
    return 0 if all(answer.outcome in FOUND for answer in answers) else 1


def _read_keys() -> list[str]:
    with open(0, "rb", closefd=False) as stdin:
        data = stdin.read()
    lines = data.decode(json.detect_encoding(data), errors="replace").splitlines()
    return [line.strip() for line in lines if line.strip()]


def _ask(args: argparse.Namespace, keys: list[str]) -> list[pb.Answer]:
    with open_with_pod_names(args) as source:
        return source.resolve_many(
            keys, at=args.at, wait=args.wait, cluster=args.cluster, owner_kind=args.owner_kind
        )


def _print_table(keys: Sequence[str], answers: Sequence[pb.Answer]) -> None:
    several = len({answer.cluster for answer in answers if answer.cluster}) > 1
    rows = [["KEY", *(["CLUSTER"] if several else []), "NAMESPACE", "WORKLOAD", "POD", "NOTES"]]
    for key, answer in zip(keys, answers, strict=True):
        cells = [
            key if len(key) <= _MAX_CELL else f"{key[:_MAX_CELL]}...",
            *([answer.cluster] if several else []),
            answer.pod.namespace or subject(answer).namespace,
            verdict(answer),
            answer.pod.name,
        ]
        rows.append(
            [printable(each or "-") for each in cells] + [printable("; ".join(notes(answer)))]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(
            "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        )
