"""Cuts a large JSON text into parts, each of which is quick and small to decode.

msgspec decodes a whole text in one step, into objects that can take fifty times its size. Here a
regular expression finds runs of whole items, in one short stretch of the text at a time.
"""

import re
from functools import cache
from typing import NamedTuple

from msgspec import Raw

from resolver.protocols.otlp.json_text import ANY, RAW, Text, decode
from resolver.protocols.otlp.pacing import ExportPacer
from resolver.protocols.otlp.status import ExportError, malformed

MAX_RUN_BYTES = 32 * 1024
MAX_DEPTH = 128

OBJECT, ARRAY, STRING = b"{%b}", b"[%b]", b'"%b"'
"""The kinds of value that can be large. Each is the format that makes JSON of one of its runs."""

_KINDS = {kind[:1]: kind for kind in (OBJECT, ARRAY, STRING)}
_MAX_OUTLINES = 100_000
# Atomic groups stand in for `(...)*+`, which is faulty before Python 3.11.5.
_STRING = rb'"[^"\\]*+(?>(?:\\.[^"\\]*+)*)"'
_SPACE = re.compile(rb"[ \t\r\n]*+")
_KEY = re.compile(rb"(%b)[ \t\r\n]*+:" % _STRING)
_OPEN_CHARACTER = re.compile(rb"[\xc0-\xff][\x80-\xbf]*\Z")
_CHARACTERS = re.compile(
    rb'(?>(?:[^"\\]++|\\[^u]|\\u(?![dD][89abAB])\w{4}'
    # A run must not end between the halves of a surrogate pair.
    rb'|\\u\w{4}(?:\\u[dD][c-fC-F]\w\w|(?=.{6}|.{0,5}")))*)'
)


class Outline(NamedTuple):
    """An object, array or string that is too large to decode in one step."""

    kind: bytes
    text: Text
    parts: "list[Part]"
    """In order: its large values, and runs of its small members, items or characters."""


class Child(NamedTuple):
    """A large value inside an outline. In an array its key is empty."""

    key: str
    value: Raw | Outline


Part = bytes | memoryview | Child


async def outline(text: bytes, pacer: ExportPacer) -> Outline:
    """Also checks the syntax, and raises `ExportError` if the text is not JSON."""
    scanner = _Scanner(text, pacer)
    value = await scanner.value(depth=1)
    if await scanner.peek():
        raise scanner.unexpected()
    return value


class _Scanner:
    def __init__(self, text: bytes, pacer: ExportPacer) -> None:
        self._text, self._view = text, memoryview(text)
        self._pacer = pacer
        self._position = self._outlines = 0

    def unexpected(self) -> ExportError:
        problem = "the request is not JSON, or has an overlong key or number"
        return malformed(f"{problem} (byte {self._position})")

    async def peek(self) -> bytes:
        """Moves past white space, and returns the next byte."""
        while len(self._match(_SPACE)[0]) == MAX_RUN_BYTES:
            await self._pacer.pause()
        return self._text[self._position : self._position + 1]

    async def value(self, depth: int) -> Outline:
        self._outlines += 1
        if depth > MAX_DEPTH or self._outlines > _MAX_OUTLINES:
            raise malformed("the request is nested too deeply")
        if (kind := _KINDS.get(await self.peek())) is None:
            raise self.unexpected()
        start = self._position
        self._position += 1
        parts = await self._characters() if kind is STRING else await self._items(kind, depth)
        if self._text[self._position - 1] != kind[-1]:
            raise self.unexpected()
        return Outline(kind, self._view[start : self._position], parts)

    async def _items(self, kind: bytes, depth: int) -> list[Part]:
        """Stops after the first separator that is not a comma."""
        parts: list[Part] = []
        while True:
            await self._pacer.pause()
            if await self.peek() == kind[-1:] and not parts:
                self._position += 1
                return parts
            start = self._position
            if self._match(_items_pattern())[0]:
                parts.append(self._run(kind, start, self._position - 1))
            else:
                key = decode(ANY, self._match(_KEY)[1], "a key") if kind is OBJECT else ""
                parts.append(Child(key, await self.value(depth + 1)))
                if not await self.peek():
                    raise self.unexpected()
                self._position += 1
            if self._text[self._position - 1] != ord(","):
                return parts

    async def _characters(self) -> list[Part]:
        parts: list[Part] = []
        text = self._text
        while text[self._position : self._position + 1] != b'"':
            await self._pacer.pause()
            start = self._position
            self._match(_CHARACTERS)
            # A run must not end inside a character of several bytes.
            near_end = max(self._position - 3, start + 1)
            if cut := _OPEN_CHARACTER.search(text, near_end, self._position):
                self._position = cut.start()
            parts.append(self._run(STRING, start, self._position))
        self._position += 1
        return parts

    def _match(self, pattern: re.Pattern[bytes]) -> re.Match[bytes]:
        match = pattern.match(self._text, self._position, self._position + MAX_RUN_BYTES)
        if match is None:
            raise self.unexpected()
        self._position = match.end()
        return match

    def _run(self, kind: bytes, start: int, end: int) -> memoryview:
        if not (run := self._view[start:end]):
            raise self.unexpected()
        decode(RAW, kind % run, "the request")
        return run


@cache
def _items_pattern() -> re.Pattern[bytes]:
    """Matches whole items, each with the comma or closing bracket that follows it."""
    item = rb"%b(?>(?:(?:%b|%b)%b)*)"
    inside, outside, nested = rb'[^"\[\]{}]*+', rb'[^"\[\]{},]*+', rb"(?!)"
    for _ in range(MAX_DEPTH):
        nested = rb"[\[{]%b[\]}]" % (item % (inside, _STRING, nested, inside))
    whole = item % (outside, _STRING, nested, outside)
    return re.compile(rb"(?>(?:%b,)*)(?:%b[\]}])?" % (whole, whole))
