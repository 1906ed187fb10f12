"""Reads a YAML or JSON file one document, or one item of a List, at a time."""

import codecs
import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from resolver.core.errors import InputError
from resolver.sources.files.yaml_stream import yaml_parts
from resolver.sources.json_stream import Part, json_parts

_PIECE = 1 << 20
_JSON_START = re.compile(r'[\s\[]*\{\s*"')


def read_documents(path: Path) -> Iterator[Part]:
    """Errors name the file and the place."""
    try:
        text = _read_text(path)
        yield from json_parts(text) if _JSON_START.match(text) else yaml_parts(text)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _read_text(path: Path) -> str:
    """In pieces, so that the file is never in memory both as bytes and as text."""
    text = ""
    with path.open("rb") as file:
        pieces = iter(partial(file.read, _PIECE), b"")
        try:
            for piece in codecs.iterdecode(pieces, json.detect_encoding(file.peek(4))):
                text += piece
        except UnicodeDecodeError as error:
            line = text.count("\n") + error.object[: error.start].count(b"\n") + 1
            raise ValueError(f"line {line}: not UTF-8 or UTF-16 text") from None
    return text
