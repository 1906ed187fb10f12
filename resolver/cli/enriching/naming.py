"""Reads the times of a log's rows, turns their answers into text, and counts the outcomes."""

import logging
import sys
from collections import Counter
from collections.abc import Sequence
from datetime import tzinfo
from operator import itemgetter

from resolver.cli.enriching.lookups import NOT_A_ROW, KeyField, Result
from resolver.cli.enriching.rows import Format, Rows
from resolver.cli.enriching.times import AmbiguousTimeError, seconds_if_all_rfc_3339, seconds_of
from resolver.core.errors import InputError
from resolver.protocols.native.cells import Names, names_of
from resolver.v1 import resolver_pb2 as pb

_MAX_KEPT_ANSWERS = 100_000

log = logging.getLogger(__name__)


class Times:
    """Reads the times of all rows. Only an ambiguous first time stops the copy of a log."""

    def __init__(self, field: str, zone: tzinfo | None) -> None:
        self.field = field
        self._zone = zone
        self._has_read_one = False
        self.was_ambiguous = False
        self.first_bad: str | None = None

    def read(self, texts: list[str]) -> Sequence[float | None]:
        if usual := seconds_if_all_rfc_3339(texts):
            self._has_read_one = True
            return usual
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

    def __init__(self, field: KeyField) -> None:
        self.field = field
        self._known: dict[Result, tuple[str, str]] = {}
        """For each result, its added text and its entry in `tallies`."""
        self.tallies = Counter[str]()
        """Rows by outcome, followed by the words `stale` and `incomplete` where they apply."""

    def added_texts(self, rows: Rows, results: Sequence[Result], form: Format) -> list[str]:
        if len(self._known) > _MAX_KEPT_ANSWERS:
            self._known.clear()
        known = self._known.get
        entries = [known(result) or self._learn(result, form) for result in results]
        self.tallies.update(map(itemgetter(1), entries))
        del self.tallies[NOT_A_ROW]
        texts = list(map(itemgetter(0), entries))
        for index in rows.unchanged:
            texts[index] = ""
        return texts

    def _learn(self, result: Result, form: Format) -> tuple[str, str]:
        if isinstance(result, str):
            names, tally = Names(result), result
        else:
            answer = pb.Answer.FromString(result)
            names = names_of(answer)
            tally = names.outcome + " stale" * answer.stale + " incomplete" * answer.incomplete
        entry = self._known[result] = form.added_text(self.field.name, names), sys.intern(tally)
        return entry
