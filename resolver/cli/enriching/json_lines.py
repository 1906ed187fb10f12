"""Logs with one JSON object on each line."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice, repeat
from json.encoder import encode_basestring_ascii
from operator import add
from typing import Any, TypedDict, cast

import msgspec

from resolver.cli.enriching.rows import Rows, added_fields, already_added, no_such_field
from resolver.cli.lines import Lines
from resolver.cli.values import key_text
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
        self._member_starts = {
            field: [f",{json.dumps(name)}:" for name in added_fields([field])]
            for field in key_fields
        }
        self._unseen = list(wanted)
        self._known: dict[str, None] = {}
        self._decode_needed = _decoder_of([*self._added, *chain(*map(_outer_names, wanted))])
        self.first_row: dict[str, str] = {}
        self._is_first = True

    def read(self, lines: Lines) -> Rows:
        objects = self._objects(lines.texts)
        if self._is_first and (first := next(filter(None, objects), None)):
            self._is_first = False
            if clashes := self._added.intersection(first):
                raise InputError(already_added(min(clashes)))
            fields = islice(_fields(first), _MAX_KNOWN_FIELDS)
            self.first_row = {field: _text(value) for field, value in fields}
        heads = [text[:-1] for text in lines.texts]
        rows = Rows(heads, ["}" + ending for ending in lines.endings], {}, set(), set())
        are_plain = all(objects) and all(map(str.endswith, lines.texts, repeat("}")))
        if not (are_plain and self._added.isdisjoint(chain.from_iterable(objects))):
            self._mark_irregular(rows, lines, objects)
        for field in self._wanted:
            values = _column(objects, field)
            if field in self._unseen and any(value is not None for value in values):
                self._unseen.remove(field)
            rows.columns[field] = [each if type(each) is str else _text(each) for each in values]
        if self._unseen:
            for members in objects:
                if len(self._known) < _MAX_KNOWN_FIELDS:
                    fields = islice(_fields(members), _MAX_KNOWN_FIELDS)
                    self._known |= {field: None for field, _ in fields}
        return rows

    def finish(self) -> Rows:
        return self.read(Lines([], []))

    def added_text(self, field: str, names: Names) -> str:
        return "".join(map(add, self._member_starts[field], map(encode_basestring_ascii, names)))

    def missing_fields(self) -> str:
        if self._is_first:
            return "no line is a whole JSON object; `jq -c` puts each on one line"
        missing = [field for field in self._unseen if field not in self._known]
        return no_such_field(missing, list(self._known)) if missing else ""

    def _objects(self, texts: list[str]) -> list[dict[str, Any]]:
        """Once every wanted field has been seen, the other members are left out where possible."""
        try:
            if not self._unseen and all(objects := list(map(self._decode_needed, texts))):
                return objects
            return list(map(_decode, texts))
        except (ValueError, RecursionError):
            return list(map(_decode_leniently, texts))

    def _mark_irregular(self, rows: Rows, lines: Lines, objects: list[dict[str, Any]]) -> None:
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


def _outer_names(field: str) -> list[str]:
    """The names of the top-level members that may hold the field."""
    return [field[:position] for position, letter in enumerate(f"{field}.") if letter == "."]


def _decoder_of(names: list[str]) -> Callable[[str], dict[str, Any]]:
    members = TypedDict("members", dict.fromkeys(map(key_text, names), Any), total=False)  # type: ignore[misc]
    return cast("Callable[[str], dict[str, Any]]", msgspec.json.Decoder(members).decode)


def _decode_leniently(text: str) -> dict[str, Any]:
    """Also takes NaN, any integer, and bytes that are not UTF-8. Empty for no object."""
    try:
        value = json.loads(text, parse_int=str)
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


def _fields(members: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in members.items():
        if isinstance(value, dict) and prefix.count(".") < _MAX_LISTED_DEPTH:
            yield from _fields(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
