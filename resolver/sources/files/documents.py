"""Reads a YAML or JSON file one document, or one item of a List, at a time."""

import codecs
import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from resolver.core.errors import InputError
from resolver.sources.files.log_blocks import without_log_blocks
from resolver.sources.files.yaml_stream import yaml_parts
from resolver.sources.json_stream import Part, json_parts

_PIECE = 1 << 20
_JSON_START = re.compile(r'[\s\[]*\{\s*"')
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")


def read_documents(path: Path) -> Iterator[Part]:
    """Raises `InputError` with the file and the place."""
    try:
        text = _read_text(path)
        yield from json_parts(text) if _JSON_START.match(text) else yaml_parts(text)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _read_text(path: Path) -> str:
    """Reads in pieces, so that the file is never in memory both as bytes and as text."""
    text = ""
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.peek(4))
        # A container's log may hold any bytes, so only those outside the logs are an error.
        pieces = codecs.iterdecode(
            iter(partial(file.read, _PIECE), b""), encoding, "surrogateescape"
        )
        try:
            for piece in without_log_blocks(pieces):
                if not piece.isascii() and (byte := _UNDECODED_BYTE.search(piece)):
                    raise _not_text(text + piece[: byte.start()])
                text += piece
        except UnicodeDecodeError:
            raise _not_text(text) from None
    return text


def _not_text(before: str) -> ValueError:
    line = before.count("\n") + 1
    return ValueError(f"line {line}: not UTF-8 or UTF-16 text; unpack it first if it is an archive")
