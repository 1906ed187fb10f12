"""Writes List's rows as CSV or as JSON lines, alike for the command line and for HTTP."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Protocol

from resolver.protocols.native.cells import Names, cell, names_of
from resolver.protocols.native.json_answers import JsonAnswers, time_text
from resolver.v1 import resolver_pb2 as pb

_MAX_KEPT_BYTES = 4 << 20

Rows = Iterable[pb.ListResponse.Row]


class RowFormat(Protocol):
    """Writes one list: its header, and then its rows a few at a time."""

    media_type: str
    header: bytes
    needs_full_answers: bool

    def encode(self, rows: Rows) -> bytes: ...


class CsvRows:
    """One line for each row, with the names that `resolver enrich` adds."""

    media_type = "text/csv; charset=utf-8"
    header = ",".join(["address", "since", "until", "cluster", *Names._fields]).encode() + b"\n"
    needs_full_answers = False

    def encode(self, rows: Rows) -> bytes:
        lines = []
        for row in rows:
            answer = row.answer
            names = ",".join(map(_cell, (answer.cluster, *names_of(answer))))
            lines.append(f"{row.address},{time_text(row.since)},{time_text(row.until)},{names}\n")
        return "".join(lines).encode()


class JsonRows:
    """One row on each line, in proto JSON. It empties the answers of the rows that it is given."""

    media_type = "application/x-ndjson"
    header = b""
    needs_full_answers = True

    def __init__(self) -> None:
        self._answers = JsonAnswers(_MAX_KEPT_BYTES)

    def encode(self, rows: Rows) -> bytes:
        pieces = []
        for row in rows:
            start = f'{{"address":"{row.address}",'
            if since := time_text(row.since):
                start += f'"since":"{since}",'
            if until := time_text(row.until):
                start += f'"until":"{until}",'
            pieces += [start.encode(), b'"answer":', *self._answers.convert(row.answer), b"}\n"]
        return b"".join(pieces)


FORMATS: dict[str, type[RowFormat]] = {"csv": CsvRows, "json": JsonRows}

_cell = lru_cache(maxsize=1024)(cell)
