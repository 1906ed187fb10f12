"""Appends the names of their ends to the records of a JSON request."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated

from msgspec import Meta, Raw, Struct
from msgspec.json import Decoder, encode

from resolver.protocols.otlp import json_outline, json_parts
from resolver.protocols.otlp.json_outline import ARRAY, Child, outline
from resolver.protocols.otlp.json_parts import Value, parts_of, take, text_of
from resolver.protocols.otlp.json_text import Text, decode
from resolver.protocols.otlp.peers import ends
from resolver.protocols.otlp.peers.addresses import port_of
from resolver.protocols.otlp.peers.ends import MAX_RECORD_BYTES, RECORDS_PER_STEP, ends_of
from resolver.protocols.otlp.peers.naming import Mention, Naming
from resolver.protocols.otlp.peers.senders import Origin
from resolver.protocols.otlp.signals import Signal
from resolver.protocols.otlp.status import ExportError

_Time = Annotated[float, Meta(ge=0, le=2.0**64)] | None


class _Attribute(Struct, gc=False):
    key: str | None = None
    value: Raw = Raw(b"null")


class _Value(Struct, gc=False):
    stringValue: str | None = None
    string_value: str | None = None
    intValue: int | None = None
    int_value: int | None = None


class _Span(Struct, gc=False):
    attributes: list[_Attribute] | None = None
    kind: int | str | None = None
    startTimeUnixNano: _Time = 0
    endTimeUnixNano: _Time = 0
    start_time_unix_nano: _Time = 0
    end_time_unix_nano: _Time = 0

    def kind_and_times(self) -> tuple[int, float, float]:
        kind = _KINDS.get(self.kind, 0) if isinstance(self.kind, str) else self.kind or 0
        start = self.startTimeUnixNano or self.start_time_unix_nano or 0
        return kind, start / 1e9, (self.endTimeUnixNano or self.end_time_unix_nano or 0) / 1e9


class _Log(Struct, gc=False):
    attributes: list[_Attribute] | None = None
    timeUnixNano: _Time = 0
    observedTimeUnixNano: _Time = 0
    time_unix_nano: _Time = 0
    observed_time_unix_nano: _Time = 0

    def kind_and_times(self) -> tuple[int, float, float]:
        observed = self.observedTimeUnixNano or self.observed_time_unix_nano or 0
        time = (self.timeUnixNano or self.time_unix_nano or observed) / 1e9
        return 0, time, time


_KINDS = {
    "SPAN_KIND_SERVER": ends.SERVER,
    "SPAN_KIND_CLIENT": ends.CLIENT,
    "SPAN_KIND_PRODUCER": ends.PRODUCER,
    "SPAN_KIND_CONSUMER": ends.CONSUMER,
}
_INNER_KEYS = {
    "traces": (("scopeSpans", "scope_spans"), ("spans",)),
    "logs": (("scopeLogs", "scope_logs"), ("logRecords", "log_records")),
}
# OTLP writes 64-bit numbers as strings, which a decoder takes only if it is not strict.
_RECORDS: dict[str, "Decoder[_Span] | Decoder[_Log]"] = {
    "traces": Decoder(_Span, strict=False),
    "logs": Decoder(_Log, strict=False),
}
_VALUE: "Decoder[_Value | None]" = Decoder(_Value | None, strict=False)
_ITEMS = Decoder(list[Raw])
_MEMBERS = Decoder(dict[str, Raw])
_REQUEST, _BATCH, _SCOPE = range(3)
_MAX_KEPT_KEYS_LENGTH = 1024
_MAX_KEPT_KEYS = 64

_kept_ends = lru_cache(1024)(ends_of)


async def name_ends(
    signal: Signal, request: bytes, origins: Iterable[Origin | None], naming: Naming
) -> bytes:
    """`origins` has one item for each resource. Whatever cannot be read stays as it is."""
    try:
        is_small = len(request) <= json_parts.MAX_WHOLE_BYTES
        document = Raw(request) if is_small else await outline(request, naming.pacer)
    except ExportError:
        return request
    return b"".join(await _Editor(signal, origins, naming).object(document, _REQUEST))


class _Editor:
    """Walks from a request down to its records, and decodes only a short run of them at a time."""

    def __init__(self, signal: Signal, origins: Iterable[Origin | None], naming: Naming) -> None:
        self._keys = (signal.batch_keys, *_INNER_KEYS[signal.name])
        self._decoder = _RECORDS[signal.name]
        self._origins = iter(origins)
        self._origin: Origin = ("", "")
        self._naming = naming

    async def object(self, value: Value, level: int) -> list[Text]:
        if level == _BATCH:
            if (origin := next(self._origins, None)) is None:
                return [text_of(value)]
            self._origin = origin
        try:
            lists, rest = await take(value, self._keys[level], "a record", self._naming.pacer)
            pieces: list[Text] = [b"{", rest[1:]]
            comma = b"," if rest else b""
            for key, listed in lists.items():
                pieces.append(b'%b"%b":' % (comma, key.encode()))
                pieces += await self._array(listed, level)
                comma = b","
        except ExportError as error:
            if error.outcome != "malformed":
                raise
            return [text_of(value)]
        return [*pieces, b"}"] if lists else [text_of(value)]

    async def _array(self, value: Value, level: int) -> list[Text]:
        """`level` is that of the object that has the array."""
        if isinstance(value, Raw) and len(value) <= json_outline.MAX_RUN_BYTES:
            if value == Raw(b"null"):
                return [value]
            return [ARRAY % await self._run(decode(_ITEMS, value, "a list"), level)]
        pieces: list[Text] = []
        for part in await parts_of(value, ARRAY, "a list", self._naming.pacer):
            pieces.append(b"," if pieces else b"")
            if not isinstance(part, Child):
                pieces.append(await self._run(decode(_ITEMS, ARRAY % part, "a list"), level))
            elif level != _SCOPE:
                pieces += await self.object(part.value, level + 1)
            elif len(text := text_of(part.value)) <= MAX_RECORD_BYTES:
                pieces.append(await self._run([Raw(text)], level))
            else:
                pieces.append(text)
        return [b"[", *pieces, b"]"]

    async def _run(self, items: list[Raw], level: int) -> bytes:
        edited: list[Text] = []
        if level != _SCOPE:
            for item in items:
                edited.append(b"".join(await self.object(item, level + 1)))
                await self._naming.pacer.pause()
            return b",".join(edited)
        edited += items
        for start in range(0, len(items), RECORDS_PER_STEP):
            mentions: list[Mention] = []
            for position in range(start, min(start + RECORDS_PER_STEP, len(items))):
                mentions += self._mentions(position, items[position])
            added = await self._naming.additions(self._origin, mentions) if mentions else {}
            for position, piece in added.items():
                members = decode(_MEMBERS, items[position], "a record")
                members["attributes"] = Raw(bytes(members["attributes"])[:-1] + piece + b"]")
                edited[position] = encode(members)
            await self._naming.pacer.pause()
        return b",".join(edited)

    def _mentions(self, position: int, text: Raw) -> list[Mention]:
        mentions: list[Mention] = []
        try:
            record: _Span | _Log = decode(self._decoder, text, "a record")  # type: ignore[misc]
            if not (attributes := record.attributes):
                return []
            kind, first, last = record.kind_and_times()
            keys = tuple([each.key or "" for each in attributes])
            is_short = len(keys) <= _MAX_KEPT_KEYS and sum(map(len, keys)) <= _MAX_KEPT_KEYS_LENGTH
            for role, address, port_position in (_kept_ends if is_short else ends_of)(kind, keys):
                port = 0 if port_position is None else port_of(_scalar(attributes[port_position]))
                if isinstance(host := _scalar(attributes[address]), str):
                    mentions.append((position, role, host, port, first, last))
        except ExportError:
            return []
        return mentions


def _scalar(attribute: _Attribute) -> str | int:
    value = decode(_VALUE, attribute.value, "a value") or _Value()
    return value.stringValue or value.string_value or value.intValue or value.int_value or 0
