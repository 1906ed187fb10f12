"""`resolver audit`."""

import argparse
import sys
from collections import Counter
from itertools import groupby

from resolver.cli.asking import add_asking_options, add_output_option, json_line, open_source
from resolver.cli.describe import label
from resolver.cli.drawing import console, styled
from resolver.core.errors import InputError
from resolver.core.text import printable
from resolver.v1 import resolver_pb2 as pb

_TITLES = {
    pb.PROBLEM_OTHER_NAMESPACE: ("Owner in another namespace", "red"),
    pb.PROBLEM_NAMESPACED_OWNER: ("Namespaced owner of a cluster-scoped object", "red"),
    pb.PROBLEM_MISSING_OWNER: ("Missing owner", "red"),
    pb.PROBLEM_RECREATED_OWNER: ("Re-created owner", "red"),
    pb.PROBLEM_UNTAGGED: ("Untagged owner", "yellow"),
    pb.PROBLEM_NO_SINGLE_CONTROLLER: ("Several owners, no single controller", "yellow"),
    pb.PROBLEM_CYCLE: ("Cycle", "red"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Exit status: 0 if nothing is wrong, 1 if something is, 2 on an error. An owner that"
        " cannot be read is listed, but is not counted as wrong."
    )
    add_output_option(parser)
    add_asking_options(parser)


def run(args: argparse.Namespace) -> int:
    if args.history:
        raise InputError("an audit needs a cluster or a snapshot, as a history has no owner graph")
    request = pb.AuditRequest(cluster=args.cluster)
    with open_source(args, every_owner=True) as source:
        responses = list(source.stream("Audit", request, pb.AuditResponse))
    findings = [finding for response in responses for finding in response.findings]
    findings.sort(key=lambda f: (f.problem, f.cluster, f.object.namespace, label(f.object)))
    problems = [finding for finding in findings if finding.problem != pb.PROBLEM_CANNOT_READ]
    if args.output == "json":
        for finding in findings:
            print(json_line(finding))
    else:
        _draw(problems, findings[len(problems) :])
    for scope in (each for response in responses for each in response.scopes if each.namespaces):
        # Standard output keeps to findings where it is for programs.
        stream = sys.stderr if args.output == "json" else sys.stdout
        print(printable(_describe_scope(scope)), file=stream)
    return 1 if problems else 0


def _describe_scope(scope: pb.AuditResponse.Scope) -> str:
    pods = f"{scope.pods} pod{'' if scope.pods == 1 else 's'}"
    text = f"Only {', '.join(scope.namespaces)} in {scope.cluster} was searched: {pods}."
    if scope.stale_namespaces:
        text += f" The pods of {', '.join(scope.stale_namespaces)} cannot be read at present."
    return text


def _draw(problems: list[pb.Finding], unchecked: list[pb.Finding]) -> None:
    out = console()
    several = len({finding.cluster for finding in (*problems, *unchecked)}) > 1
    for problem, group in groupby(problems, key=lambda finding: finding.problem):
        findings, (title, colour) = list(group), _TITLES[problem]
        out.print(styled((f"{title} ({len(findings)})", f"bold {colour}")))
        for finding in findings:
            place = [(finding.cluster if several else ""), finding.object.namespace]
            owner = f" -> {label(finding.owner)}" if finding.HasField("owner") else ""
            line = styled(
                ("  " + "".join(f"{each} " for each in place if each), "cyan"),
                (label(finding.object), "bold"),
                owner,
                (f"  {finding.detail}", "dim"),
            )
            out.print(line, soft_wrap=True)
        out.print()
    if unchecked:
        out.print(styled((f"Cannot read, so not checked ({len(unchecked)})", "bold")))
        reasons = Counter((finding.owner.kind, finding.detail) for finding in unchecked)
        for (kind, detail), count in sorted(reasons.items()):
            out.print(styled(f"  {count} to a {kind}", (f"  {detail}", "dim")))
        out.print()
    count = len(problems)
    out.print(f"{count or 'No'} problem{'' if count == 1 else 's'} found.")
