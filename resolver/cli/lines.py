"""Reads lines from a file or a pipe as soon as they arrive, in a way that can be undone exactly."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from resolver.core.errors import InputError

MAX_LINE_LENGTH = 16 << 20
ENCODING_ERRORS = "surrogateescape"
"""Bytes that are not UTF-8 pass through, so a log in a legacy encoding is copied unaltered."""

_READ_SIZE = 128 << 10
_GZIP_START = b"\x1f"
_FIRST_ENDING = re.compile(r"\n|\r(?=[^\r\n])")


class Lines(NamedTuple):
    """Some whole lines, each apart from its line ending."""

    texts: list[str]
    endings: list[str]

    def after(self, count: int) -> "Lines":
        return Lines(self.texts[count:], self.endings[count:])

    def joined(self, start: int, stop: int) -> str:
        """Those lines as they were read."""
        return "".join(map(str.__add__, self.texts[start:stop], self.endings[start:stop]))


class LineReader:
    """Yields the lines that have arrived, and never waits for more while it holds a whole one.

    The path `-` is standard input. Gzip is unpacked. A last line is given an ending if it has none.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self.name = "standard input" if path == "-" else path
        self.encoding = "utf-8"
        """It is known once the first lines have been yielded."""
        self.byte_order_mark = ""
        """The mark that began the text, unless the encoding's own encoder writes it."""
        self.position = 0
        """How many bytes of a file have been read. It stays 0 for a pipe."""

    def __iter__(self) -> Iterator[Lines]:
        rest, separator, ending = "", "", "\n"
        for text in self._texts():
            rest += text
            if not separator and (found := _FIRST_ENDING.search(rest)):
                separator = found[0]
            if separator and (end := rest.rfind(separator) + 1):
                lines, rest = _split(rest[: end - 1], separator), rest[end:]
                ending = lines.endings[-1]
                yield lines
            if len(rest) > MAX_LINE_LENGTH:
                raise InputError(f"{self.name}: a line is over {MAX_LINE_LENGTH} characters long")
        if rest:
            yield Lines([rest.removesuffix("\r")], [ending])

    def _texts(self) -> Iterator[str]:
        is_stdin = self._path == "-"
        with open(0 if is_stdin else self._path, "rb", closefd=not is_stdin) as file:
            stream: io.BufferedIOBase = file
            if file.peek(1).startswith(_GZIP_START):
                stream = gzip.GzipFile(fileobj=file)
            try:
                data = stream.read1(_READ_SIZE)
                self.encoding = json.detect_encoding(data)
                decoder = codecs.getincrementaldecoder(self.encoding)(ENCODING_ERRORS)
                if data.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
                    # The plain encoders would write this machine's byte order.
                    self.encoding, self.byte_order_mark = f"{self.encoding}-be", "\ufeff"
                while data:
                    self.position = file.tell() if file.seekable() else 0
                    yield decoder.decode(data)
                    data = stream.read1(_READ_SIZE)
                yield decoder.decode(b"", final=True)
            except (EOFError, zlib.error, gzip.BadGzipFile, UnicodeError) as error:
                raise InputError(f"{self.name} is damaged or cut short: {error}") from None


def _split(text: str, separator: str) -> Lines:
    texts = text.split(separator)
    if separator == "\r" or "\r" not in text:
        return Lines(texts, [separator] * len(texts))
    endings = ["\r\n" if line.endswith("\r") else "\n" for line in texts]
    return Lines([line.removesuffix("\r") for line in texts], endings)
