"""Copies logs to standard output, with the added columns."""

import codecs
import logging
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future
from itertools import chain

from resolver.cli.enriching.delimited import Delimited
from resolver.cli.enriching.first_lines import find_header, has_json, is_remark, why_no_header
from resolver.cli.enriching.json_lines import JsonLines
from resolver.cli.enriching.lookups import Result, RowLookups
from resolver.cli.enriching.naming import KeyColumns, Times
from resolver.cli.enriching.rows import Format, Rows
from resolver.cli.enriching.times import looks_like_a_time
from resolver.cli.lines import ENCODING_ERRORS, LineReader, Lines
from resolver.core.errors import InputError

_ROWS_BEFORE_WARNING = 10
_READS_AHEAD = 2

log = logging.getLogger(__name__)


class Copier:
    """Writes any number of files as one log, in the format and the encoding of the first.

    Without `times` it refuses a log whose rows have times, unless told that it is of the present.
    """

    def __init__(
        self, lookups: RowLookups, times: Times | None, callers: Executor, *, is_present: bool
    ) -> None:
        self._lookups = lookups
        self._callers = callers
        self._pending = deque[tuple[Rows, Future[list[Sequence[Result]]]]]()
        self.columns = columns = [KeyColumns(field) for field in lookups.fields]
        self._may_have_unused_times = not (times or is_present)
        self._times = times
        self._key_fields = [each.field.name for each in columns]
        wanted = [name for each in columns for name in each.field if name]
        self._wanted = list(dict.fromkeys([*wanted, times.field] if times else wanted))
        self._format: Format | None = None
        self._encoder: codecs.IncrementalEncoder | None = None
        self._unwritten = ""
        """A header is written with the first rows, so that an error in those leaves no output."""
        self._has_warned = False
        self.rows = 0

    def copy(self, reader: LineReader) -> Iterator[None]:
        """Yields after each read. Rows from a pipe have all been written by then."""
        try:
            yield from self._read(reader)
        except InputError:
            # The rows before a damaged part of a file are still good.
            self._write_pending(0)
            raise
        self._write_pending(0)

    def _read(self, reader: LineReader) -> Iterator[None]:
        form = None
        for lines in reader:
            if self._encoder is None:
                self._encoder = codecs.getincrementalencoder(reader.encoding)(ENCODING_ERRORS)
                self._unwritten = reader.byte_order_mark
            if form:
                self._warn_of_missing_fields(form)
            elif all(map(is_remark, lines.texts)) and not find_header(lines, self._wanted):
                self._write(lines.joined(0, len(lines.texts)))
                continue
            else:
                form, lines = self._begin(reader.name, lines)
            self._look_up(form.read(lines))
            # A server works on a file's next rows while we write the last.
            self._write_pending(_READS_AHEAD if reader.position else 0)
            yield
        if form:
            self._look_up(form.finish())

    def finish(self) -> None:
        if self._format and (problem := self._format.missing_fields()):
            raise InputError(problem)

    def _begin(self, name: str, lines: Lines) -> tuple[Format, Lines]:
        """Tells a file's format by its first lines, and returns the lines after any header."""
        earlier = self._format
        form: Format
        if found := find_header(lines, self._wanted):
            position, header = found
            form = Delimited(header, self._wanted, self._key_fields)
            if earlier is None:
                own = lines.joined(0, position) + lines.texts[position]
                self._unwritten += own + form.added_header + lines.endings[position]
            elif isinstance(earlier, Delimited) and earlier.header == header:
                self._unwritten += lines.joined(0, position)
            else:
                raise InputError(f"{name} has other fields than the files before it")
            lines = lines.after(position + 1)
        elif not has_json(lines):
            raise InputError(f"{name}: {why_no_header(lines, self._wanted)}")
        elif isinstance(earlier, Delimited):
            raise InputError(f"{name} has another format than the files before it")
        else:
            form = earlier or JsonLines(self._wanted, self._key_fields)
        self._format = form
        return form, lines

    def _warn_of_missing_fields(self, form: Format) -> None:
        """A later row of JSON may yet have the field, so only the end makes this an error."""
        is_due = self.rows >= _ROWS_BEFORE_WARNING and not self._has_warned
        if is_due and (problem := form.missing_fields()):
            self._has_warned = True
            log.warning("so far, %s", problem)

    def _look_up(self, rows: Rows) -> None:
        if self._may_have_unused_times and self._format and self._format.first_row:
            self._may_have_unused_times = False
            _refuse_times(self._format.first_row)
        times = self._times.read(rows.columns[self._times.field]) if self._times else None
        self._pending.append((rows, self._callers.submit(self._lookups.results, rows, times)))

    def _write_pending(self, keep: int) -> None:
        while self._format and len(self._pending) > keep:
            rows, call = self._pending[0]
            added = [
                each.added_texts(rows, results, self._format)
                for each, results in zip(self.columns, call.result(), strict=True)
            ]
            self._pending.popleft()
            pieces = zip(rows.heads, *added, rows.tails, strict=True)
            self._write("".join(chain.from_iterable(pieces)))
            self.rows += len(rows.heads) - len(rows.unchanged - rows.malformed)

    def _write(self, text: str) -> None:
        assert self._encoder is not None
        try:
            sys.stdout.buffer.write(self._encoder.encode(self._unwritten + text))
        except UnicodeError:
            raise InputError("the files have different encodings") from None
        self._unwritten = ""
        sys.stdout.buffer.flush()


def _refuse_times(row: dict[str, str]) -> None:
    for field, text in row.items():
        if looks_like_a_time(text):
            raise InputError(
                f"the field {field[:60]!r} holds times, and its rows' keys may have new holders;"
                " give --time FIELD to name each row for its own time, or --now for the present"
            )
