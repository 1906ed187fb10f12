"""An export request in JSON, of which all but the resources stays the text that came."""

from collections.abc import Collection, Sequence
from typing import Any

from msgspec import Raw
from msgspec.json import Decoder, encode

from resolver.protocols.otlp.attributes import Attributes
from resolver.protocols.otlp.byte_budget import Reservation
from resolver.protocols.otlp.json_parts import Value, items, open_document, take, text_of
from resolver.protocols.otlp.json_text import ANY, Text, decode
from resolver.protocols.otlp.json_times import read_range, read_whole_range
from resolver.protocols.otlp.json_usual import (
    UsualBatch,
    edit_usual,
    edited_attributes,
    usual_batches,
)
from resolver.protocols.otlp.pacing import ExportPacer
from resolver.protocols.otlp.requests import MAX_ATTRIBUTES, UNREAD, Edit, admit_resources, gather
from resolver.protocols.otlp.sent import OPAQUE, Sent
from resolver.protocols.otlp.signals import Signal
from resolver.protocols.otlp.status import malformed
from resolver.protocols.otlp.times import TimeRange

_STRING_KEYS = ("stringValue", "string_value")
_ARRAY = Decoder(list[Raw])
_NULL = Raw(b"null")


class JsonRequest:
    """A `Request` whose resources are their lists of attributes, as JSON text."""

    def __init__(self, signal: Signal, raw: bytes, pacer: ExportPacer) -> None:
        self.resources: list[bytes] = []
        self._raw = raw
        self._usual: list[UsualBatch] = []
        """The batches of a request of the usual form. Any other request has `_batches`."""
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
        request = cls(signal, raw, pacer)
        if usual := usual_batches(signal, raw):
            admit_resources(0, len(usual), memory)
            request._usual = usual
            request.resources = [_listed(batch.resource.attributes) for batch in usual]
            return request
        await request._find_batches(await open_document(raw, pacer), memory)
        for batch in request._batches:
            await pacer.pause()
            await request._find_resource(batch)
        return request

    async def _find_batches(self, document: Value, memory: Reservation) -> None:
        keys = self._signal.batch_keys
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
        self.resources.append(_listed(text_of(taken.get("attributes", _NULL))))
        self._rests.append((resource_rest, batch_rest))

    async def time_range(self, arrival: float) -> TimeRange:
        if self._usual:
            await self._pacer.pause()
            return read_whole_range(self._signal, self._raw, arrival)
        return await read_range(self._signal, self._batches, arrival, self._pacer)

    async def time_ranges(self, arrival: float) -> list[TimeRange]:
        signal, pacer = self._signal, self._pacer
        batches = (Raw(encode(batch)) for batch in self._usual) if self._usual else self._batches
        return [await read_range(signal, [batch], arrival, pacer) for batch in batches]

    async def edited(self, edits: Sequence[Edit]) -> bytes:
        if self._usual:
            return await edit_usual(self._signal, self._usual, self.resources, edits, self._pacer)
        pieces: list[Text] = [b'{"%b":[' % self._signal.batch_keys[0].encode()]
        comma = b""
        for batch, (resource_rest, batch_rest), sent, edit in zip(
            self._batches, self._rests, self.resources, edits, strict=True
        ):
            if (edit.own or edit.shared) and batch != _NULL:
                attributes = edited_attributes(sent, edit)
                start = b'%b{"resource":{"attributes":%b%b}' % (comma, attributes, resource_rest)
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


def _listed(attributes: Text) -> bytes:
    text = bytes(attributes)
    return b"[]" if text == b"null" else text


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
