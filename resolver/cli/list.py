"""`resolver list`."""

import argparse
import sys
from collections.abc import Sequence

from resolver.cli.asking import add_asking_options, add_output_option, open_source
from resolver.cli.describe import notes, stretch, subject, time_in_words, verdict
from resolver.cli.table import Table
from resolver.cli.values import key_text, moment
from resolver.core.errors import InputError
from resolver.core.text import printable
from resolver.protocols.native.row_formats import FORMATS
from resolver.v1 import resolver_pb2 as pb


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Without --since and --until it lists the present. --namespace is a filter here."
        " Stretches that were not observed are named on standard error."
    )
    add = parser.add_argument
    for option, metavar, purpose in (
        ("--workload", "NAME", "only this workload's addresses: NAME or Kind/NAME"),
        ("--node", "NAME", "only this node and its pods"),
        ("--key", "KEY", "only this address or CIDR block, or the holder of this key"),
    ):
        add(option, type=key_text, default="", metavar=metavar, help=purpose)
    add("--since", type=moment, metavar="TIME", help="RFC 3339, or 12h for ago")
    add("--until", type=moment, metavar="TIME", help="likewise (now)")
    add_output_option(parser, "csv")
    add_asking_options(parser)


def run(args: argparse.Namespace) -> int:
    if len(args.namespace) > 1:
        raise InputError("list takes one --namespace")
    row_format = FORMATS[args.output]() if args.output in FORMATS else None
    request = pb.ListRequest(
        workload=args.workload,
        namespace=key_text("".join(args.namespace)),
        node=args.node,
        key=args.key,
        cluster=args.cluster,
        brief=not (row_format and row_format.needs_full_answers),
    )
    for field, seconds in ((request.since, args.since), (request.until, args.until)):
        if seconds:
            field.FromMicroseconds(round(seconds * 1e6))
    if not (args.kubeconfig or args.context):
        # The option would otherwise also choose the default kubeconfig's cluster as the source.
        args.namespace = ()
    with open_source(args) as source:
        replies, table, count = source.stream("List", request, pb.ListResponse), Table(), 0
        gaps = next(replies).unobserved
        sys.stdout.buffer.write(row_format.header if row_format else b"")
        for reply in replies:
            count += len(rows := reply.rows[:])
            if row_format:
                sys.stdout.buffer.write(row_format.encode(rows))
            elif rows:
                _print_rows(table, rows)
    sys.stdout.flush()
    if not (count or row_format):
        print("No address matches.", file=sys.stderr)
    for gap in gaps:
        place = f"Cluster {gap.cluster} was not" if gap.cluster else "Not"
        print(printable(f"{place} observed {stretch(gap)}: rows may be missing."), file=sys.stderr)
    return 0


def _print_rows(table: Table, rows: Sequence[pb.ListResponse.Row]) -> None:
    several = table.shows_clusters(row.answer.cluster for row in rows)
    titles = ["ADDRESS", *["CLUSTER"] * several, "NAMESPACE", "WORKLOAD", "POD", "SINCE", "UNTIL"]
    lines = []
    for row in rows:
        answer = row.answer
        cells = [
            row.address,
            *[answer.cluster] * several,
            answer.pod.namespace or subject(answer).namespace,
            verdict(answer),
            answer.pod.name,
            *[time_in_words(time) for time in (row.since, row.until)],
        ]
        lines.append([each or "-" for each in cells] + ["; ".join(notes(answer))])
    table.print([*titles, "NOTES"], lines)
