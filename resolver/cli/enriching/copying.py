"""Copies logs to standard output, with the added columns."""

import codecs
import logging
import sys
from collections.abc import Iterator, Sequence
from itertools import chain

from resolver.cli.enriching.delimited import Delimited, Header, possible_headers
from resolver.cli.enriching.json_lines import JsonLines
from resolver.cli.enriching.naming import KeyColumns, Times
from resolver.cli.enriching.rows import Format, Rows, no_such_field
from resolver.cli.lines import ENCODING_ERRORS, LineReader, Lines
from resolver.core.errors import InputError

# A title or comments may come before the header.
_MAX_LINES_BEFORE_HEADER = 50
_ROWS_BEFORE_WARNING = 10

log = logging.getLogger(__name__)


class Copier:
    """Writes any number of files as one log, in the format and the encoding of the first."""

    def __init__(self, columns: Sequence[KeyColumns], times: Times | None) -> None:
        self._columns = columns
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
        """Yields each time that it has written all the rows that have arrived."""
        form = None
        for lines in reader:
            if self._encoder is None:
                self._encoder = codecs.getincrementalencoder(reader.encoding)(ENCODING_ERRORS)
            if form:
                self._warn_of_missing_fields(form)
            elif all(map(_is_remark, lines.texts)) and not self._find_header(lines):
                self._write(lines.joined(0, len(lines.texts)))
                continue
            else:
                form, lines = self._begin(reader.name, lines)
            self._write_rows(form.read(lines), form)
            yield
        if form:
            self._write_rows(form.finish(), form)

    def finish(self) -> None:
        if self._format and (problem := self._format.missing_fields()):
            raise InputError(problem)

    def _begin(self, name: str, lines: Lines) -> tuple[Format, Lines]:
        """Tells a file's format by its first lines, and returns the lines after any header."""
        earlier = self._format
        form: Format
        if found := self._find_header(lines):
            position, header = found
            form = Delimited(header, self._wanted, self._key_fields)
            if earlier is None:
                own = lines.joined(0, position) + lines.texts[position]
                self._unwritten = own + form.added_header + lines.endings[position]
            elif isinstance(earlier, Delimited) and earlier.header == header:
                self._unwritten = lines.joined(0, position)
            else:
                raise InputError(f"{name} has other fields than the files before it")
            lines = lines.after(position + 1)
        elif not _has_json(lines):
            raise InputError(f"{name}: {self._why_no_header(lines)}")
        elif isinstance(earlier, Delimited):
            raise InputError(f"{name} has another format than the files before it")
        else:
            form = earlier or JsonLines(self._wanted, self._key_fields)
        self._format = form
        return form, lines

    def _find_header(self, lines: Lines) -> tuple[int, Header] | None:
        for position, text in enumerate(lines.texts[:_MAX_LINES_BEFORE_HEADER]):
            if _is_json(text):
                break
            for header in possible_headers(text):
                if all(map(header.positions, self._wanted)):
                    return position, header
        return None

    def _why_no_header(self, lines: Lines) -> str:
        texts = [text for text in lines.texts[:_MAX_LINES_BEFORE_HEADER] if text.strip()]
        if "\0" in "".join(texts):
            return "it is not text; of compressed files, only gzip is read"
        if texts[0].lstrip().startswith("["):
            return "it has no header; if it is a JSON array, `jq -c '.[]'` makes lines of it"
        headers = [header for text in texts for header in possible_headers(text)]
        best = max(headers, key=lambda header: len(set(self._wanted).intersection(header.names)))
        return no_such_field(
            [each for each in self._wanted if not best.positions(each)], best.names
        )

    def _warn_of_missing_fields(self, form: Format) -> None:
        """A later row of JSON may yet have the field, so only the end makes this an error."""
        is_due = self.rows >= _ROWS_BEFORE_WARNING and not self._has_warned
        if is_due and (problem := form.missing_fields()):
            self._has_warned = True
            log.warning("so far, %s", problem)

    def _write_rows(self, rows: Rows, form: Format) -> None:
        times = self._times.read(rows.columns[self._times.field]) if self._times else None
        added = [each.added_texts(rows, times, form) for each in self._columns]
        self._write("".join(chain.from_iterable(zip(rows.heads, *added, rows.tails, strict=True))))
        self.rows += len(rows.heads) - len(rows.unchanged - rows.malformed)

    def _write(self, text: str) -> None:
        assert self._encoder is not None
        try:
            sys.stdout.buffer.write(self._encoder.encode(self._unwritten + text))
        except UnicodeError:
            raise InputError("the files have different encodings") from None
        self._unwritten = ""
        sys.stdout.buffer.flush()


def _is_remark(text: str) -> bool:
    return not text.strip() or text.startswith("#")


def _is_json(text: str) -> bool:
    return text.lstrip().startswith("{")


def _has_json(lines: Lines) -> bool:
    return any(map(_is_json, lines.texts)) and lines.texts[0].strip() != "["
