"""Parses JSON so that the items of a List are never all in memory as Python objects."""

import json
import re
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

_SPACE = re.compile(r"[ \t\r\n]*")
# It is possessive, as a pattern that may backtrack keeps state for each character that it passes.
_BETWEEN_DOCUMENTS = re.compile(r"(?:\s+|\ufeff|---|\.\.\.|#[^\n]*)*+")
_decode = json.JSONDecoder().raw_decode


class Part(NamedTuple):
    """An item of a List, or a document. A List follows its items, with its own `items` empty."""

    value: Any
    line: int
    is_item: bool


def json_parts(text: str) -> Iterator[Part]:
    """Raises `ValueError` with the place."""
    reader = _Reader(text)
    try:
        while reader.skip(_BETWEEN_DOCUMENTS) < len(text):
            line = reader.line()
            if reader.take("["):
                yield from reader.items()
                yield Part({"items": []}, line, False)
            else:
                yield Part((yield from reader.document()), line, False)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno}, column {error.colno}: {error.msg}") from None
    except RecursionError:
        raise ValueError(f"line {reader.line()}: nested too deeply") from None


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._position = 0
        self._counted = 0
        self._line = 1

    def line(self) -> int:
        self._line += self._text.count("\n", self._counted, self._position)
        self._counted = self._position
        return self._line

    def skip(self, pattern: re.Pattern[str] = _SPACE) -> int:
        if match := pattern.match(self._text, self._position):
            self._position = match.end()
        return self._position

    def take(self, token: str) -> bool:
        found = self._text.startswith(token, self.skip())
        self._position += found
        return found

    def document(self) -> Generator[Part, None, dict[str, Any]]:
        self._expect("{")
        document: dict[str, Any] = {}
        for _ in self._elements("}"):
            key = str(self._value())
            self._expect(":")
            if key == "items" and self.take("["):
                yield from self.items()
                document[key] = []
            else:
                document[key] = self._value()
        return document

    def items(self) -> Iterator[Part]:
        for _ in self._elements("]"):
            self.skip()
            line = self.line()
            yield Part(self._value(), line, True)

    def _elements(self, closer: str) -> Iterator[None]:
        if not self.take(closer):
            yield
            while not self.take(closer):
                self._expect(",")
                yield

    def _value(self) -> Any:
        value, self._position = _decode(self._text, self.skip())
        return value

    def _expect(self, token: str) -> None:
        if not self.take(token):
            raise json.JSONDecodeError(f"Expecting '{token}'", self._text, self._position)
