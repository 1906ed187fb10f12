"""What every format of log gives to `resolver enrich`, and takes back."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from resolver.cli.lines import Lines
from resolver.protocols.native.cells import Names

_MAX_LISTED_FIELDS = 60
_MAX_FIELD_LENGTH = 60


class Rows(NamedTuple):
    """Some rows of a log, in order. A row is written as its head, its added text and its tail."""

    heads: list[str]
    tails: list[str]
    columns: dict[str, list[str]]
    """Each wanted field's value in every row. It is empty where a row has none."""
    malformed: set[int]
    """The rows whose fields cannot be told apart."""
    unchanged: set[int]
    """The rows to which nothing is added. Unless malformed too, they are not counted as rows."""


class Format(Protocol):
    """Finds the wanted fields in a log's lines, and writes the added columns in the same syntax."""

    first_row: dict[str, str]
    """The fields of the first row that has any, with their values. Empty until it is read."""

    def read(self, lines: Lines) -> Rows:
        """May keep back the lines of a row that has not ended."""

    def finish(self) -> Rows:
        """Gives whatever was kept back, at the end of a file."""

    def added_text(self, field: str, names: Names) -> str: ...

    def missing_fields(self) -> str:
        """Describes the wanted fields that no row has had so far. Empty if there are none."""


def added_fields(key_fields: Iterable[str]) -> list[str]:
    return [f"{field}_{suffix}" for field in key_fields for suffix in Names._fields]


def no_such_field(missing: Sequence[str], real: Sequence[str]) -> str:
    listed = [name[:_MAX_FIELD_LENGTH] for name in real[:_MAX_LISTED_FIELDS]]
    more = ", ..." if len(real) > len(listed) else ""
    return f"no field is named {missing[0]!r}; the fields are {', '.join(listed)}{more}"


def already_added(name: str) -> str:
    return f"it already has a field named {name!r}, which enrich would add"
