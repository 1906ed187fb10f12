"""`resolver explain`."""

import argparse

from rich.table import Table
from rich.text import Text
from rich.tree import Tree

from resolver.cli.asking import add_asking_options, add_output_option, json_line
from resolver.cli.describe import (
    FOUND,
    WALK_ENDS,
    label,
    notes,
    stretch,
    subject,
    time_in_words,
    verdict,
)
from resolver.cli.drawing import console, styled
from resolver.cli.pod_names import open_with_pod_names
from resolver.cli.values import key_text, moment
from resolver.v1 import resolver_pb2 as pb


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 if the key was found, 1 if not, 2 on an error."
    parser.add_argument("key", type=key_text, metavar="KEY", help="as for `resolver lookup`")
    parser.add_argument("--at", type=moment, metavar="TIME", help="RFC 3339, or 5m for ago")
    add_output_option(parser)
    add_asking_options(parser)


def run(args: argparse.Namespace) -> int:
    request = pb.ExplainRequest(key=args.key, cluster=args.cluster)
    if args.at:
        request.at.FromMilliseconds(int(args.at * 1000))
    with open_with_pod_names(args) as source:
        response = source.call("Explain", request, pb.ExplainResponse)
    if args.output == "json":
        print(json_line(response))
    else:
        _draw(args.key, response)
    return 0 if response.answer.outcome in FOUND else 1


def _draw(key: str, response: pb.ExplainResponse) -> None:
    answer, out = response.answer, console()
    places = [
        ("namespace", answer.pod.namespace or subject(answer).namespace),
        ("cluster", answer.cluster),
    ]
    where = ", ".join(f"{what} {name}" for what, name in places if name)
    colour = "bold green" if answer.outcome in FOUND else "bold red"
    out.print(
        styled((key, "bold"), " is ", (verdict(answer), colour), (f" in {where}" if where else ""))
    )
    for note in notes(answer):
        out.print(styled((f"  {note}", "yellow")))
    if answer.services:
        out.print(styled(f"  selected by {', '.join(map(label, answer.services))}"))
    if response.steps:
        out.print()
        out.print(_tree(response))
    if response.other_holders:
        out.print()
        out.print(styled(("Other and earlier holders", "bold")))
        out.print(_holders(response))
    if response.unobserved:
        out.print()
        several = len({gap.cluster for gap in response.unobserved}) > 1
        for gap in response.unobserved:
            place = f" of cluster {gap.cluster}" if several else ""
            out.print(
                styled((f"No history{place} {stretch(gap)}: other holders may be missing.", "dim"))
            )


def _tree(response: pb.ExplainResponse) -> Tree:
    steps = response.steps
    branch = tree = Tree(_step_text(response, 0, ""), guide_style="dim")
    for position, step in enumerate(steps, 1):
        reason = "inferred from the pod's template hash"
        for reference in step.references:
            if reference.followed:
                reason = f"followed: {reference.reason}"
            else:
                branch.add(
                    styled((f"{label(reference.owner)}  passed over: {reference.reason}", "dim"))
                )
        if position < len(steps):
            branch = branch.add(_step_text(response, position, reason))
    return tree


def _step_text(response: pb.ExplainResponse, position: int, reason: str) -> Text:
    answer, objects = response.answer, [step.object for step in response.steps]
    this, workload, last = objects[position], answer.workload, len(objects) - 1
    # A renamed workload has no UID, so it is told by its kind.
    matching = [
        index
        for index, each in enumerate(objects)
        if each == workload or (not workload.uid and each.kind == workload.kind)
    ]
    unread = last - (not objects[last].uid and last > 1)
    pieces: list[str | tuple[str, str]] = [(label(this), "bold")]
    if position in matching[-1:]:
        alias = f", as {workload.name}" if workload.name != this.name else ""
        pieces.append((f"  [workload{alias}]", "green"))
    if position == last:
        pieces.append(("  [root]", "cyan"))
    if position == unread and pb.WalkEnd.Name(answer.walk_end).startswith("WALK_END_OWNER"):
        pieces.append((f"  [{WALK_ENDS[answer.walk_end]}]", "yellow"))
    return styled(*pieces, (f"  {reason}" if reason else ""))


def _holders(response: pb.ExplainResponse) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for title in ("POD", "WORKLOAD", "STATE", "SINCE", "UNTIL"):
        table.add_column(title, overflow="fold")
    for holder in response.other_holders:
        answer = holder.answer
        elsewhere = f" in {answer.cluster}" if answer.cluster != response.answer.cluster else ""
        state = pb.PodState.Name(holder.state).removeprefix("POD_STATE_").lower()
        cells = (
            (f"{answer.pod.namespace}/{answer.pod.name}" if answer.pod.name else "-") + elsewhere,
            verdict(answer),
            state + (", by annotation" if holder.secondary else ""),
            time_in_words(holder.since),
            time_in_words(holder.until),
        )
        table.add_row(*map(styled, cells))
    return table
