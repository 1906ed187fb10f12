"""Builds YAML from libyaml's events, an item at a time and within limits.

PyYAML's own loaders hold a node for every scalar of a document at once, some thirty times the
file's size, and bound neither nesting nor aliases. Scalars stay text here, nulls aside: the field
that reads one knows its type, so a pod named `007` or `no` keeps its name.
"""

from collections.abc import Generator, Iterator
from typing import Any

import yaml
from yaml.events import (
    AliasEvent,
    DocumentStartEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)

from resolver.sources.json_stream import Part

MAX_DEPTH = 200
MAX_ALIAS_GROWTH = 20
"""Aliases may stand for this many times the file's length in text, plus the allowance."""
_ALIAS_ALLOWANCE = 10_000_000
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})


def yaml_parts(text: str) -> Iterator[Part]:
    """Raises `ValueError` with the place."""
    try:
        yield from _Builder(text).parts()
    except yaml.MarkedYAMLError as error:
        raise _error_at(error.problem_mark, error.problem) from None
    except yaml.reader.ReaderError as error:
        raise ValueError(f"byte {error.position}: {error.reason}") from None


def _error_at(mark: Any, problem: str | None) -> ValueError:
    return ValueError(f"line {mark.line + 1}, column {mark.column + 1}: {problem}")


class _Slices:
    """Given the text itself, or a StringIO, the parser would hold a second copy of it."""

    def __init__(self, text: str) -> None:
        self._text, self._position = text, 0

    def read(self, size: int = 0, /) -> str:
        self._position += size
        return self._text[self._position - size : self._position]


class _Builder:
    def __init__(self, text: str) -> None:
        self._next: Any = yaml.CSafeLoader(_Slices(text)).get_event
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._aliased = 0
        self._alias_limit = MAX_ALIAS_GROWTH * len(text) + _ALIAS_ALLOWANCE

    def parts(self) -> Iterator[Part]:
        while (event := self._next()) is not None:
            if type(event) is DocumentStartEvent:
                root = self._next()
                if type(root) is MappingStartEvent:
                    document = yield from self._document()
                elif type(root) is SequenceStartEvent:
                    yield from self._items()
                    document = {"items": []}
                else:
                    document = self._value(root, 0)
                if document is not None:
                    yield Part(document, root.start_mark.line + 1, False)

    def _document(self) -> Generator[Part, None, dict[str, Any]]:
        document: dict[str, Any] = {}
        while type(event := self._next()) is not MappingEndEvent:
            key, start = self._key(event, 1), self._next()
            if key in document:
                # Outputs appended without `---`: keeping only the last would lose objects.
                raise _error_at(event.start_mark, f"{key!r} repeats; is a `---` line missing?")
            if key == "items" and type(start) is SequenceStartEvent:
                yield from self._items()
                document[key] = []
            else:
                document[key] = self._value(start, 1)
        return _merged(document)

    def _items(self) -> Iterator[Part]:
        while type(event := self._next()) is not SequenceEndEvent:
            yield Part(self._value(event, 2), event.start_mark.line + 1, True)

    def _key(self, event: Any, depth: int) -> str:
        key = self._value(event, depth)
        if isinstance(key, dict | list):
            raise _error_at(event.start_mark, "a key must be text; is this an unrendered template?")
        return key or ""

    def _value(self, event: Any, depth: int) -> Any:
        kind, aliased_before, end = type(event), self._aliased, event
        value: Any
        if kind is ScalarEvent:
            value = None if event.value in _NULLS and event.implicit[0] else event.value
        elif kind is AliasEvent:
            return self._alias(event)
        elif depth >= MAX_DEPTH:
            raise _error_at(event.start_mark, f"nested more than {MAX_DEPTH} deep")
        elif kind is SequenceStartEvent:
            value = []
            while type(end := self._next()) is not SequenceEndEvent:
                value.append(self._value(end, depth + 1))
        else:
            value = {}
            while type(end := self._next()) is not MappingEndEvent:
                key = self._key(end, depth + 1)
                value[key] = self._value(self._next(), depth + 1)
            value = _merged(value)
        if event.anchor is not None:
            length = end.end_mark.index - event.start_mark.index
            self._anchors[event.anchor] = (value, length + self._aliased - aliased_before)
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise _error_at(event.start_mark, f"the alias {event.anchor!r} has no anchor before it")
        value, length = self._anchors[event.anchor]
        self._aliased += length
        if self._aliased > self._alias_limit:
            problem = f"aliases expand to over {MAX_ALIAS_GROWTH} times the file's size"
            raise _error_at(event.start_mark, problem)
        return value


def _merged(mapping: dict[str, Any]) -> dict[str, Any]:
    bases = mapping.pop("<<", ())
    for base in [bases] if isinstance(bases, dict) else bases or ():
        if isinstance(base, dict):
            mapping.update({key: value for key, value in base.items() if key not in mapping})
    return mapping
