"""Reads into a JSON value of any size, and leaves what is not asked for as text."""

from collections.abc import Collection, Iterable, Iterator
from itertools import repeat

from msgspec import Raw
from msgspec.json import Decoder, encode

from resolver.protocols.otlp import json_outline
from resolver.protocols.otlp.json_outline import (
    ARRAY,
    OBJECT,
    STRING,
    Child,
    Outline,
    Part,
    outline,
)
from resolver.protocols.otlp.json_text import Text, decode
from resolver.protocols.otlp.pacing import ExportPacer
from resolver.protocols.otlp.status import malformed, too_large

MAX_VALUES = 2_000_000
MAX_WHOLE_BYTES = 640 * 1024
"""msgspec splits a text of up to this size in one step, ten times as fast as an outline."""

Value = Raw | Outline

_MEMBERS: "Decoder[dict[str, Raw] | None]" = Decoder(dict[str, Raw] | None)
_ITEMS: "Decoder[list[Raw] | None]" = Decoder(list[Raw] | None)
_COUNT_BYTES = 1024 * 1024
_MAX_GROUPED = 4096
_KIND_NAMES = {OBJECT: "object", ARRAY: "array", STRING: "string"}


async def open_document(raw: bytes, pacer: ExportPacer) -> Value:
    if len(raw) <= MAX_WHOLE_BYTES:
        return Raw(raw)
    commas = 0
    for start in range(0, len(raw), _COUNT_BYTES):
        commas += raw.count(b",", start, start + _COUNT_BYTES)
        await pacer.pause()
    if commas > MAX_VALUES:
        raise too_large(f"the request has over {MAX_VALUES} JSON values")
    return await outline(raw, pacer)


def text_of(value: Value) -> Text:
    return value if isinstance(value, Raw) else value.text


async def take(
    value: Value, keys: Collection[str], name: str, pacer: ExportPacer
) -> tuple[dict[str, Value], bytes]:
    """An object's members that have these keys, and the text of the rest, each after a comma."""
    if isinstance(value, Raw):
        return _take(value, keys, name)
    if value.kind is not OBJECT:
        raise malformed(f"{name}: expected a JSON object")
    taken: dict[str, Value] = {}
    rest: list[Text] = []
    for part in value.parts:
        if not isinstance(part, Child):
            some, others = _take(OBJECT % part, keys, name)
            taken |= some
            rest.append(others)
        elif part.key in keys:
            taken[part.key] = part.value
        else:
            rest += b",%b:" % encode(part.key), text_of(part.value)
        await pacer.pause()
    return taken, b"".join(rest)


def items(value: Value, name: str) -> Iterator[list[Value]]:
    """An array's items, some at a time."""
    if isinstance(value, Raw):
        yield list(decode(_ITEMS, value, name) or ())
    elif value.kind is ARRAY:
        for part in value.parts:
            if isinstance(part, Child):
                yield [part.value]
            else:
                yield from items(Raw(ARRAY % part), name)
    else:
        raise malformed(f"{name}: expected a JSON array")


async def parts_of(value: Value, kind: bytes, name: str, pacer: ExportPacer) -> list[Part]:
    """The parts of a value that is larger than a run, and that must be of this kind."""
    await pacer.pause()
    if isinstance(value, Raw):
        if kind is not STRING and (parts := _grouped(value, kind, name)) is not None:
            return parts
        value = await outline(bytes(value), pacer)
    if value.kind is not kind:
        raise malformed(f"{name}: expected a JSON {_KIND_NAMES[kind]}")
    return value.parts


def _grouped(value: Raw, kind: bytes, name: str) -> list[Part] | None:
    """Makes runs of msgspec's items, unless there are too many of them for one step."""
    members: Iterable[tuple[str | None, Raw]]
    if kind is OBJECT:
        by_key = decode(_MEMBERS, value, name)
        by_key = by_key or {}
        count, members = len(by_key), by_key.items()
    else:
        listed = decode(_ITEMS, value, name) or []
        count, members = len(listed), zip(repeat(None), listed)
    if count > _MAX_GROUPED:
        return None
    parts: list[Part] = []
    run: list[Text] = []
    size = 0
    for key, item in members:
        if run and size + len(item) > json_outline.MAX_RUN_BYTES:
            parts.append(b",".join(run))
            run, size = [], 0
        if len(item) > json_outline.MAX_RUN_BYTES:
            parts.append(Child(key or "", item))
        else:
            run.append(item if key is None else b"%b:%b" % (encode(key), item))
            size += len(run[-1])
    return [*parts, b",".join(run)] if run else parts


def _take(text: Text, keys: Collection[str], name: str) -> tuple[dict[str, Value], bytes]:
    if not (members := decode(_MEMBERS, text, name)):
        return {}, b""
    taken: dict[str, Value] = {key: members.pop(key) for key in keys if key in members}
    return taken, b"," + memoryview(encode(members))[1:-1] if members else b""
