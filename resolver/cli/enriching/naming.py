"""Looks up the keys of a log's rows, each for its row's time, and counts the outcomes."""

import logging
import sys
from collections import Counter
from collections.abc import Sequence
from datetime import tzinfo
from itertools import compress
from operator import itemgetter
from typing import NamedTuple

from resolver.cli.asking import Source
from resolver.cli.enriching.rows import Format, Rows
from resolver.cli.enriching.times import AmbiguousTimeError, seconds_of
from resolver.cli.values import key_text
from resolver.core.errors import InputError
from resolver.protocols.native.cells import Names, names_of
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


Result = bytes | str
"""An encoded answer, or the reason why a row has none."""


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
        self._known: dict[Result, tuple[str, str]] = {}
        """For each result, its added text and its entry in `tallies`."""
        self.tallies = Counter[str]()
        """Rows by outcome, followed by the words `stale` and `incomplete` where they apply."""

    def look_up(self, rows: Rows, times: list[float | None] | None) -> Sequence[Result]:
        """One result for each row, for the present if there are no times. It is thread-safe."""
        keys = self._keys(rows)
        problems = _problems(rows, keys, times)
        if not any(problems):
            return self._ask(keys, times)
        usable = [not problem for problem in problems]
        times = times and list(compress(times, usable))
        answers = iter(self._ask(list(compress(keys, usable)), times))
        return [problem or next(answers) for problem in problems]

    def added_texts(self, rows: Rows, results: Sequence[Result], form: Format) -> list[str]:
        if len(self._known) > _MAX_KEPT_ANSWERS:
            self._known.clear()
        known = self._known.get
        entries = [known(result) or self._learn(result, form) for result in results]
        self.tallies.update(map(itemgetter(1), entries))
        del self.tallies[_NOT_A_ROW]
        texts = list(map(itemgetter(0), entries))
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

    def _learn(self, result: Result, form: Format) -> tuple[str, str]:
        if isinstance(result, str):
            names, tally = Names(result), result
        else:
            answer = pb.Answer.FromString(result)
            names = names_of(answer)
            tally = names.outcome + " stale" * answer.stale + " incomplete" * answer.incomplete
        entry = self._known[result] = form.added_text(self.field.name, names), sys.intern(tally)
        return entry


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
