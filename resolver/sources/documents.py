"""Reads a YAML or JSON file one document, or one item of a List, at a time."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from resolver.core.errors import InputError
from resolver.sources.json_stream import Part, json_parts
from resolver.sources.yaml_stream import yaml_parts

_JSON_START = re.compile(r'[\s\[]*\{\s*"')


def read_documents(path: Path) -> Iterator[Part]:
    """Errors name the file and the place."""
    try:
        text = _read_text(path)
        yield from json_parts(text) if _JSON_START.match(text) else yaml_parts(text)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start}: not UTF-8 or UTF-16 text") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _read_text(path: Path) -> str:
    data = path.read_bytes()
    return data.decode(json.detect_encoding(data))
