"""Looks up the keys of a log's rows, each for its row's time, and counts the outcomes."""

import logging
from collections import Counter
from collections.abc import Sequence
from datetime import tzinfo
from itertools import compress
from typing import NamedTuple

from resolver.cli.asking import Source
from resolver.cli.cells import Names, names_of
from resolver.cli.enriching.rows import Format, Rows
from resolver.cli.enriching.times import AmbiguousTimeError, seconds_of
from resolver.cli.values import key_text
from resolver.core.errors import InputError
from resolver.v1 import resolver_pb2 as pb

NO_KEY, BAD_TIME, BAD_ROW = "no_key", "bad_time", "bad_row"

_NOT_A_ROW = "not a row"
_NO_VALUE = frozenset(("", "-"))
_NO_PORT = _NO_VALUE | {"0"}
_MAX_KEPT_ANSWERS = 100_000

log = logging.getLogger(__name__)


class KeyField(NamedTuple):
    """The field of a log that holds a key, and any field that holds that key's port."""

    name: str
    port: str = ""

    @classmethod
    def parse(cls, text: str) -> "KeyField":
        name, _, port = text.rpartition(":")
        return cls(name, port) if name else cls(text)


class Tally(NamedTuple):
    """What the summary counts of one answer."""

    outcome: str
    stale: bool = False
    incomplete: bool = False


class Times:
    """Reads the times of all rows. Only an ambiguous first time stops the copy of a log."""

    def __init__(self, field: str, zone: tzinfo | None) -> None:
        self.field = field
        self._zone = zone
        self._has_read_one = False
        self.was_ambiguous = False
        self.first_bad: str | None = None

    def read(self, texts: list[str]) -> list[float | None]:
        seconds = {text: self._read(text) for text in dict.fromkeys(texts)}
        return list(map(seconds.__getitem__, texts))

    def _read(self, text: str) -> float | None:
        try:
            seconds = seconds_of(text, self._zone)
        except AmbiguousTimeError as error:
            if not self._has_read_one:
                raise InputError(f"{self.field}: {error}") from None
            if not self.was_ambiguous:
                log.error("%s: %s", self.field, error)
            self.was_ambiguous, seconds = True, None
        if seconds:
            self._has_read_one = True
        elif not self.first_bad:
            self.first_bad = text
        return seconds


class KeyColumns:
    """Makes the added text of one key field. It encodes each distinct answer once."""

    def __init__(self, field: KeyField, source: Source, cluster: str) -> None:
        self.field = field
        self._source = source
        self._cluster = cluster
        self._texts: dict[bytes | str, str] = {_NOT_A_ROW: ""}
        self._tally_of: dict[bytes | str, Tally] = {_NOT_A_ROW: Tally(_NOT_A_ROW)}
        self._tallies = Counter[Tally]()

    @property
    def tallies(self) -> dict[Tally, int]:
        return {tally: n for tally, n in self._tallies.items() if tally.outcome != _NOT_A_ROW}

    def added_texts(self, rows: Rows, times: list[float | None] | None, form: Format) -> list[str]:
        """One for each row. Without `times`, the keys are looked up for the present."""
        keys = self._keys(rows)
        problems = _problems(rows, keys, times)
        if any(problems):
            usable = [not problem for problem in problems]
            times = times and list(compress(times, usable))
            answers = iter(self._ask(list(compress(keys, usable)), times))
            results: Sequence[bytes | str] = [problem or next(answers) for problem in problems]
        else:
            results = self._ask(keys, times)
        if len(self._texts) > _MAX_KEPT_ANSWERS:
            self._texts, self._tally_of = {_NOT_A_ROW: ""}, {_NOT_A_ROW: Tally(_NOT_A_ROW)}
        for result in set(results).difference(self._texts):
            self._learn(result, form)
        self._tallies.update(map(self._tally_of.__getitem__, results))
        texts = list(map(self._texts.__getitem__, results))
        for index in rows.unchanged:
            texts[index] = ""
        return texts

    def _keys(self, rows: Rows) -> list[str]:
        keys = list(map(str.strip, rows.columns[self.field.name]))
        if self.field.port:
            keys = list(map(_with_port, keys, rows.columns[self.field.port]))
        return keys if "".join(keys).isascii() else list(map(key_text, keys))

    def _ask(self, keys: list[str], times: list[float | None] | None) -> list[bytes]:
        answers = self._source.resolve_many(keys, times=times, cluster=self._cluster, brief=True)
        return list(map(pb.Answer.SerializeToString, answers))

    def _learn(self, result: bytes | str, form: Format) -> None:
        """Takes in an encoded answer, or the reason why a row has none."""
        if isinstance(result, str):
            names, tally = Names(result), Tally(result)
        else:
            answer = pb.Answer.FromString(result)
            names = names_of(answer)
            tally = Tally(names.outcome, answer.stale, answer.incomplete)
        self._texts[result] = form.added_text(self.field.name, names)
        self._tally_of[result] = tally


def _problems(rows: Rows, keys: list[str], times: list[float | None] | None) -> list[str]:
    """For each row, why it cannot be looked up. Empty where it can."""
    problems = [NO_KEY if key in _NO_VALUE else "" for key in keys]
    if times and not all(times):
        pairs = zip(problems, times, strict=True)
        problems = [problem or ("" if time else BAD_TIME) for problem, time in pairs]
    for index in rows.unchanged:
        problems[index] = _NOT_A_ROW
    for index in rows.malformed:
        problems[index] = BAD_ROW
    return problems


def _with_port(key: str, port: str) -> str:
    # A table that has been through a data frame has ports such as 443.0.
    port = port.strip().removesuffix(".0")
    if key in _NO_VALUE or port in _NO_PORT:
        return key
    return f"[{key.strip('[]')}]:{port}" if ":" in key else f"{key}:{port}"
