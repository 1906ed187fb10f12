"""Logs with a header line: CSV, TSV, and space-separated ones such as AWS VPC flow logs."""

import contextlib
import csv
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

from resolver.cli.enriching.rows import Rows, added_fields, already_added
from resolver.cli.lines import MAX_LINE_LENGTH, Lines
from resolver.core.errors import InputError
from resolver.protocols.native.cells import Names, cell, quoted

if TYPE_CHECKING:
    from _csv import Reader

_DELIMITERS = ",\t;| "
# A quote that is still open after this many characters is taken for a stray one.
_MAX_QUOTED_LENGTH = 1 << 20


class Header(NamedTuple):
    """The names of a log's fields, and what separates them."""

    names: list[str]
    delimiter: str

    def positions(self, field: str) -> list[int]:
        """Where the fields of that name are, or else those that differ from it only in case."""
        names = list(enumerate(self.names))
        exact = [position for position, name in names if name == field]
        return exact or [position for position, name in names if name.lower() == field.lower()]


def possible_headers(line: str) -> list[Header]:
    """The line as each delimiter would split it, with the likeliest first."""
    headers = []
    for delimiter in _DELIMITERS:
        with contextlib.suppress(csv.Error):
            cells = next(_reader([line], delimiter, strict=False), [])
            names = [name.strip() for name in cells if name or delimiter != " "]
            headers.append(Header(names, delimiter))
    return sorted(headers, key=lambda header: len(header.names) < 2)


class Delimited:
    """A `Format` that appends cells to each row, and leaves the row's own text as it is."""

    def __init__(self, header: Header, wanted: Sequence[str], key_fields: Sequence[str]) -> None:
        self.header = header
        self._delimiter, self._width = header.delimiter, len(header.names)
        self._positions = {field: header.positions(field)[0] for field in wanted}
        self._kept_back = Lines([], [])
        self._usual_width = MAX_LINE_LENGTH
        """The fewest cells in any row that has all the fields. Some programs add empty ones."""
        self.first_row: dict[str, str] = {}
        added = added_fields(key_fields)
        for field in wanted:
            if len(header.positions(field)) > 1:
                raise InputError(f"several fields are named {field!r}")
        for name in added:
            if name in header.names:
                raise InputError(already_added(name))
        self.added_header = "".join(
            self._delimiter + (quoted(name) if {self._delimiter, '"'} & set(name) else name)
            for name in added
        )
        csv.field_size_limit(MAX_LINE_LENGTH)

    def read(self, lines: Lines) -> Rows:
        kept = self._kept_back
        return self._rows(Lines(kept.texts + lines.texts, kept.endings + lines.endings), False)

    def finish(self) -> Rows:
        return self._rows(self._kept_back, True)

    def added_text(self, field: str, names: Names) -> str:
        # Spaces run together, so an empty cell between them is written as AWS writes it.
        empty = "-" if self._delimiter == " " else ""
        return "".join([self._delimiter + (cell(name) or empty) for name in names])

    def missing_fields(self) -> str:
        return ""

    def _rows(self, lines: Lines, is_last: bool) -> Rows:
        self._kept_back = Lines([], [])
        if '"' in "".join(lines.texts):
            lines, cells = self._unquote(lines, is_last)
        else:
            separator = None if self._delimiter == " " else self._delimiter
            cells = [line.split(separator) for line in lines.texts]
        rows = Rows(lines.texts, lines.endings, {}, set(), set())
        width, names = self._width, self.header.names
        widths = set(map(len, cells))
        if widths == {width} and names not in cells:
            self._usual_width = width
        else:
            whole = [len(row) for row in cells if len(row) >= width and row != names]
            self._usual_width = min([self._usual_width, *whole])
            for index in [i for i, row in enumerate(cells) if len(row) != width or row == names]:
                cells[index] = self._irregular(rows, index, cells[index])
        if not self.first_row:
            self.first_row = dict(zip(names, next(filter(any, cells), ()), strict=False))
        for field, position in self._positions.items():
            rows.columns[field] = list(map(itemgetter(position), cells))
        return rows

    def _irregular(self, rows: Rows, index: int, cells: list[str]) -> list[str]:
        """Deals with a row that does not fit the header, and returns the cells to use for it."""
        text, extra = rows.heads[index], len(cells) - self._width
        if cells == self.header.names:
            # Files that were joined by `cat` or `zcat` repeat their header.
            rows.heads[index] += self.added_header
            rows.unchanged.add(index)
        elif not text.strip():
            rows.unchanged.add(index)
        elif len(cells) == self._usual_width and text.endswith(surplus := self._delimiter * extra):
            # Every row ends in empty cells, so this is not a shifted row whose last field is empty.
            # The added cells go before the empty ones, and so stay under their names.
            rows.heads[index] = text.removesuffix(surplus)
            rows.tails[index] = surplus + rows.tails[index]
            return cells
        else:
            # Its cells may have shifted or been cut short, and would then name something else.
            rows.malformed.add(index)
            rows.heads[index] += (" -" if self._delimiter == " " else self._delimiter) * -extra
        return [""] * self._width

    def _unquote(self, lines: Lines, is_last: bool) -> tuple[Lines, list[list[str]]]:
        """Returns each row's text and cells. A quoted cell may span lines."""
        rows, cells, start = Lines([], []), [], 0
        spaced = self._delimiter == " "
        texts = [text.strip() for text in lines.texts] if spaced else lines.texts
        while start < len(texts):
            first = start
            rest = (texts[position] + "\n" for position in range(first, len(texts)))
            reader = _reader(rest, self._delimiter)
            try:
                for row in reader:
                    last = first + reader.line_num - 1
                    before = lines.joined(start, last) if last > start else ""
                    rows.texts.append(before + lines.texts[last])
                    rows.endings.append(lines.endings[last])
                    cells.append(row)
                    start = last + 1
            except csv.Error as error:
                is_open = "end of data" in str(error) and not is_last
                if is_open and sum(map(len, texts[start:])) + len(texts) < _MAX_QUOTED_LENGTH:
                    self._kept_back = lines.after(start)
                    break
                # Many logs never quote, and have quotation marks in their text.
                rows.texts.append(lines.texts[start])
                rows.endings.append(lines.endings[start])
                cells.append(texts[start].split(None if spaced else self._delimiter))
                start += 1
        return rows, cells


def _reader(lines: Iterable[str], delimiter: str, *, strict: bool = True) -> "Reader":
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
