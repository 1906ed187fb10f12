"""Logs with one JSON object on each line."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import msgspec

from resolver.cli.enriching.rows import Rows, added_fields, already_added, no_such_field
from resolver.cli.lines import Lines
from resolver.core.errors import InputError
from resolver.protocols.native.cells import Names

_MAX_KNOWN_FIELDS = 100
_MAX_LISTED_DEPTH = 8

_decode = msgspec.json.Decoder(dict[str, Any]).decode


class JsonLines:
    """A `Format` that adds top-level members to each object, and leaves the rest of its text.

    The field `a.b` is the member of that name, or else the member `b` of the member `a`.
    """

    def __init__(self, wanted: Sequence[str], key_fields: Sequence[str]) -> None:
        self._wanted = wanted
        self._added = frozenset(added_fields(key_fields))
        self._unseen = list(wanted)
        self._known: dict[str, None] = {}
        self._is_first = True

    def read(self, lines: Lines) -> Rows:
        try:
            objects = list(map(_decode, lines.texts))
        except (ValueError, RecursionError):
            objects = list(map(_decode_leniently, lines.texts))
        if self._is_first and (first := next(filter(None, objects), None)):
            self._is_first = False
            if clashes := self._added.intersection(first):
                raise InputError(already_added(min(clashes)))
        heads = [text[:-1] for text in lines.texts]
        rows = Rows(heads, ["}" + ending for ending in lines.endings], {}, set(), set())
        for index, (text, members) in enumerate(zip(lines.texts, objects, strict=True)):
            if not (members and self._added.isdisjoint(members)):
                # A second member of the same name would hide the row's own from most readers.
                rows.heads[index], rows.tails[index] = text, lines.endings[index]
                rows.unchanged.add(index)
                objects[index] = {}
                if text.strip():
                    rows.malformed.add(index)
            elif text[-1] != "}":
                rows.heads[index], brace, spaces = text.rpartition("}")
                rows.tails[index] = brace + spaces + lines.endings[index]
        for field in self._wanted:
            values = _column(objects, field)
            if field in self._unseen and any(value is not None for value in values):
                self._unseen.remove(field)
            rows.columns[field] = [each if type(each) is str else _text(each) for each in values]
        if self._unseen:
            for members in objects:
                if len(self._known) < _MAX_KNOWN_FIELDS:
                    self._known |= dict.fromkeys(islice(_fields(members), _MAX_KNOWN_FIELDS))
        return rows

    def finish(self) -> Rows:
        return self.read(Lines([], []))

    def added_text(self, field: str, names: Names) -> str:
        members = dict(zip(added_fields([field]), names, strict=True))
        return "," + json.dumps(members, separators=(",", ":"))[1:-1]

    def missing_fields(self) -> str:
        if self._is_first:
            return "no line is a whole JSON object; `jq -c` puts each on one line"
        missing = [field for field in self._unseen if field not in self._known]
        return no_such_field(missing, list(self._known)) if missing else ""


def _decode_leniently(text: str) -> dict[str, Any]:
    """Also takes NaN and bytes that are not UTF-8, as loggers write them. Empty for no object."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _column(objects: list[Any], field: str) -> list[Any]:
    """The field's value in each of the objects, or None. Any dot may be part of a name."""
    values = [each.get(field) if type(each) is dict else None for each in objects]
    for dot in [position for position, letter in enumerate(field) if letter == "."]:
        if None not in values:
            break
        outer = field[:dot]
        parents = [each.get(outer) if type(each) is dict else None for each in objects]
        if any(parents):
            nested = _column(parents, field[dot + 1 :])
            values = [new if old is None else old for old, new in zip(values, nested, strict=True)]
    return values


def _text(value: object) -> str:
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], str):
        return value[0]
    if isinstance(value, dict | list):
        return "(several values)" if value else ""
    return "" if value is None else str(value)


def _fields(members: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in members.items():
        if isinstance(value, dict) and prefix.count(".") < _MAX_LISTED_DEPTH:
            yield from _fields(value, f"{prefix}{name}.")
        else:
            yield prefix + name
