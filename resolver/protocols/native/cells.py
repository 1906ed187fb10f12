"""Puts an answer into the cells of a table, which a spreadsheet may open."""

import re
from typing import NamedTuple

from resolver.core.text import printable
from resolver.v1 import resolver_pb2 as pb

_OUTCOMES = {n: name.removeprefix("OUTCOME_").lower() for name, n in pb.Outcome.items()}
_MISS_REASONS = {n: name.removeprefix("MISS_REASON_").lower() for name, n in pb.MissReason.items()}
_PLAIN = re.compile(r"(\w[\w.:/-]*)?", re.A)
# A spreadsheet may split a line at another delimiter than ours, so a cell may begin after any.
_FORMULA_START = re.compile(r"""(?:^|(?<=[,;| "]))(?=[=+@-])""")


class Names(NamedTuple):
    """What a table says of one key. The names are empty unless something was found."""

    outcome: str
    namespace: str = ""
    kind: str = ""
    name: str = ""
    pod: str = ""


def names_of(answer: pb.Answer) -> Names:
    """The outcome of a miss is its reason."""
    if answer.miss_reason:
        return Names(_MISS_REASONS[answer.miss_reason])
    named, pod = answer.workload, answer.pod
    if not named.name:
        named = answer.node if answer.outcome == pb.OUTCOME_NODE else answer.service
    namespace = pod.namespace or named.namespace
    return Names(_OUTCOMES[answer.outcome], namespace, named.kind, named.name, pod.name)


def cell(text: str) -> str:
    """The text as one cell of a delimited file. It cannot end the row, or be run as a formula."""
    if _PLAIN.fullmatch(text):
        return text
    return quoted(_FORMULA_START.sub("'", printable(text)))


def quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
