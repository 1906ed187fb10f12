"""Looks up the keys of a log's rows, each for its row's time."""

from collections.abc import Iterable, Sequence
from itertools import chain, compress
from typing import NamedTuple, TypeVar

from resolver.cli.asking import Source
from resolver.cli.enriching.rows import Rows
from resolver.cli.values import key_text
from resolver.v1 import resolver_pb2 as pb

T = TypeVar("T")

NO_KEY, BAD_TIME, BAD_ROW, NOT_A_ROW = "no_key", "bad_time", "bad_row", "not a row"

_NO_VALUE = frozenset(("", "-"))
_NO_PORT = _NO_VALUE | {"0"}

RowTimes = Sequence[float | None] | None
"""Each row's time, or None where it has a bad one. With no times, rows are of the present."""


class KeyField(NamedTuple):
    """The field of a log that holds a key, and any field that holds that key's port."""

    name: str
    port: str = ""

    @classmethod
    def parse(cls, text: str) -> "KeyField":
        name, _, port = text.rpartition(":")
        return cls(name, port) if name else cls(text)


Result = bytes | str
"""An encoded answer, or the reason why a row has none."""


class RowLookups(NamedTuple):
    """Asks a source about all the key fields of some rows together. It is thread-safe."""

    source: Source
    cluster: str
    fields: Sequence[KeyField]

    def results(self, rows: Rows, times: RowTimes) -> list[Sequence[Result]]:
        """For each field, one result for each row."""
        count, columns = len(self.fields), [_keys(rows, field) for field in self.fields]
        # A row's keys are sent side by side, so that its time is encoded once.
        keys, key_times = _by_row(columns), times and _by_row([times] * count)
        results: Sequence[Result]
        if _NO_VALUE.isdisjoint(keys) and all(times or ()) and not rows.malformed | rows.unchanged:
            results = self._ask(keys, key_times)
        else:
            problems = _by_row([_problems(rows, column, times) for column in columns])
            usable = [not problem for problem in problems]
            key_times = key_times and list(compress(key_times, usable))
            answers = iter(self._ask(list(compress(keys, usable)), key_times))
            results = [problem or next(answers) for problem in problems]
        return [results[position::count] for position in range(count)]

    def _ask(self, keys: list[str], times: RowTimes) -> list[bytes]:
        answers = self.source.resolve_many(keys, times=times, cluster=self.cluster, brief=True)
        return list(map(pb.Answer.SerializeToString, answers))


def _by_row(columns: Iterable[Sequence[T]]) -> list[T]:
    return list(chain.from_iterable(zip(*columns, strict=True)))


def _keys(rows: Rows, field: KeyField) -> list[str]:
    keys = list(map(str.strip, rows.columns[field.name]))
    if field.port:
        keys = list(map(_with_port, keys, rows.columns[field.port]))
    return keys if "".join(keys).isascii() else list(map(key_text, keys))


def _problems(rows: Rows, keys: list[str], times: RowTimes) -> list[str]:
    """For each row, why it cannot be looked up. Empty where it can."""
    problems = [NO_KEY if key in _NO_VALUE else "" for key in keys]
    if times and not all(times):
        pairs = zip(problems, times, strict=True)
        problems = [problem or ("" if time else BAD_TIME) for problem, time in pairs]
    for index in rows.unchanged:
        problems[index] = NOT_A_ROW
    for index in rows.malformed:
        problems[index] = BAD_ROW
    return problems


def _with_port(key: str, port: str) -> str:
    # A table that has been through a data frame has ports such as 443.0.
    port = port.strip().removesuffix(".0")
    if key in _NO_VALUE or port in _NO_PORT:
        return key
    return f"[{key.strip('[]')}]:{port}" if ":" in key else f"{key}:{port}"
