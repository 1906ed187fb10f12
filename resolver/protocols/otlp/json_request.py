"""An export request in JSON, of which all but the resources stays the text that came."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from msgspec import DecodeError, Raw
from msgspec.json import Decoder, encode

from resolver.protocols.otlp.attributes import Attributes
from resolver.protocols.otlp.byte_budget import Reservation
from resolver.protocols.otlp.json_parts import Value, items, open_document, take, text_of
from resolver.protocols.otlp.json_text import ANY, Text, decode
from resolver.protocols.otlp.json_times import read_range
from resolver.protocols.otlp.matching import OPAQUE, Sent
from resolver.protocols.otlp.pacing import ExportPacer
from resolver.protocols.otlp.requests import MAX_ATTRIBUTES, UNREAD, Edit, admit_resources, gather
from resolver.protocols.otlp.signals import Signal
from resolver.protocols.otlp.status import malformed
from resolver.protocols.otlp.times import TimeRange

_STRING_KEYS = ("stringValue", "string_value")
_LISTS = Decoder(dict[str, list[Raw]])
_ARRAY = Decoder(list[Raw])
_NULL = Raw(b"null")


class JsonRequest:
    """A `Request` whose resources are their lists of attributes, as JSON text."""

    def __init__(self, signal: Signal, pacer: ExportPacer) -> None:
        self.resources: list[bytes] = []
        self._signal = signal
        self._pacer = pacer
        self._batches: list[Value] = []
        self._rests: list[tuple[bytes, bytes]] = []
        """For each batch: its resource's other members, and its own."""
        self._unknown_members = b""

    @classmethod
    async def parse(
        cls, signal: Signal, raw: bytes, pacer: ExportPacer, memory: Reservation
    ) -> "JsonRequest":
        request = cls(signal, pacer)
        await request._find_batches(await open_document(raw, pacer), memory)
        for batch in request._batches:
            await pacer.pause()
            await request._find_resource(batch)
        return request

    async def _find_batches(self, document: Value, memory: Reservation) -> None:
        keys = self._signal.batch_keys
        if usual := _usual_batches(document, keys[0]):
            admit_resources(0, len(usual), memory)
            self._batches += usual
            return
        await self._pacer.pause()
        lists, self._unknown_members = await take(document, keys, "the request", self._pacer)
        for key, listed in lists.items():
            await self._pacer.pause()
            for batches in items(listed, key):
                admit_resources(len(self._batches), len(batches), memory)
                self._batches += batches
                await self._pacer.pause()

    async def _find_resource(self, batch: Value) -> None:
        pacer = self._pacer
        taken, batch_rest = await take(batch, ("resource",), self._signal.batch_keys[0], pacer)
        resource = taken.get("resource", _NULL)
        taken, resource_rest = await take(resource, ("attributes",), "resource", pacer)
        attributes = bytes(text_of(taken.get("attributes", _NULL)))
        self.resources.append(b"[]" if attributes == b"null" else attributes)
        self._rests.append((resource_rest, batch_rest))

    async def time_range(self, arrival: float) -> TimeRange:
        return await read_range(self._signal, self._batches, arrival, self._pacer)

    async def time_ranges(self, arrival: float) -> list[TimeRange]:
        signal, pacer = self._signal, self._pacer
        return [await read_range(signal, [batch], arrival, pacer) for batch in self._batches]

    async def edited(self, edits: Sequence[Edit]) -> bytes:
        pieces: list[Text] = [b'{"%b":[' % self._signal.batch_keys[0].encode()]
        comma = b""
        for batch, (resource_rest, batch_rest), sent, edit in zip(
            self._batches, self._rests, self.resources, edits, strict=True
        ):
            if (added := edit.own + edit.shared) and batch != _NULL:
                kept = (edit.kept or sent)[1:-1].strip()
                attributes = kept + added if kept else added[1:]
                start = b'%b{"resource":{"attributes":[%b]%b}' % (comma, attributes, resource_rest)
                pieces += start, batch_rest, b"}"
            else:
                pieces += comma, text_of(batch)
            comma = b","
            await self._pacer.pause()
        pieces += b"]", self._unknown_members, b"}"
        return b"".join(pieces)

    @staticmethod
    def read(resource: bytes) -> Sent:
        attributes = decode(_ARRAY, resource, "attributes")
        return gather(map(_pair, attributes)) if len(attributes) <= MAX_ATTRIBUTES else UNREAD

    @staticmethod
    def without(resource: bytes, keys: Collection[str]) -> bytes:
        attributes = decode(_ARRAY, resource, "attributes")
        return encode([each for each in attributes if _pair(each)[0] not in keys])

    @staticmethod
    def encode(attributes: Attributes) -> bytes:
        """Each attribute follows a comma."""
        listed = [{"key": key, "value": _any_value(value)} for key, value in attributes.items()]
        return b"," + encode(listed)[1:-1] if listed else b""


def _usual_batches(document: Value, key: str) -> list[Raw] | None:
    """Saves a pass over a small request that has nothing but its list of batches."""
    if isinstance(document, Raw):
        with suppress(DecodeError, UnicodeDecodeError, RecursionError):
            lists = _LISTS.decode(document)
            return lists.get(key) if len(lists) == 1 else None
    return None


def _object(value: object, name: str) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    if value is None:
        return {}
    raise malformed(f"{name}: expected a JSON object")


def _pair(attribute: Raw) -> tuple[str, str]:
    fields = _object(decode(ANY, attribute, "attributes"), "attributes")
    key, text = fields.get("key") or "", ""
    if not isinstance(key, str):
        raise malformed("key: expected a JSON string")
    for kind, value in _object(fields.get("value"), "value").items():
        if value is not None:
            if kind not in _STRING_KEYS or not isinstance(value, str):
                text = text or OPAQUE
            elif value:
                text = value
    return key, text


def _any_value(value: str | list[str]) -> dict[str, object]:
    if isinstance(value, str):
        return {"stringValue": value}
    return {"arrayValue": {"values": [_any_value(each) for each in value]}}
