"""An export request in JSON, of which all but the resources stays the text that came."""

import re
from collections.abc import Collection, Sequence
from typing import Any, TypeVar

from msgspec import DecodeError, Raw, ValidationError
from msgspec.json import Decoder, encode

from resolver.protocols.otlp.attributes import Attributes
from resolver.protocols.otlp.json_times import read_range
from resolver.protocols.otlp.matching import OPAQUE, Sent
from resolver.protocols.otlp.requests import MAX_ATTRIBUTES, UNREAD, Plan, gather, require_few
from resolver.protocols.otlp.signals import Signal
from resolver.protocols.otlp.status import malformed, too_large
from resolver.protocols.otlp.times import TimeRange
from resolver.runtime.pacing import Pacer

MAX_VALUES = 2_000_000

_SURROGATES = re.compile(rb"\\(?:(\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w)|u[dD][89a-fA-F]\w\w)")
"""Group 1 is an escaped backslash or a whole pair, which stay."""
_STRING_KEYS = ("stringValue", "string_value")

Fields = dict[str, Raw]
_VALUE = Decoder()
_OBJECT: "Decoder[Fields | None]" = Decoder(Fields | None)
_OBJECTS: "Decoder[list[Fields | None] | None]" = Decoder(list[Fields | None] | None)
_ARRAY = Decoder(list[Raw])
_NULL = Raw(b"null")

T = TypeVar("T")


def screened(raw: bytes) -> bytes:
    """Refuses what would take many times its size to parse, and mends halved surrogate pairs."""
    if len(raw) > MAX_VALUES and raw.count(b",") > MAX_VALUES:
        raise too_large(f"the request has over {MAX_VALUES} JSON values")
    # JavaScript writes these when a string is cut inside an emoji, and the parser refuses them.
    if b"\\" in raw and (b"\\ud" in raw or b"\\uD" in raw):
        return _SURROGATES.sub(lambda match: match[0] if match[1] else b"\\ufffd", raw)
    return raw


class JsonRequest:
    """A resource is its list of attributes, as JSON text."""

    def __init__(self, signal: Signal, raw: bytes) -> None:
        self._signal = signal
        self._document = _fields(screened(raw), "the request")
        self._lists = {
            key: _decode(_OBJECTS, self._document[key], key)
            for key in signal.batch_keys
            if key in self._document
        }
        self._batches = [batch for batches in self._lists.values() for batch in batches or ()]
        require_few(len(self._batches))
        self._resources = [
            _fields((batch or {}).get("resource", _NULL), "resource") for batch in self._batches
        ]
        texts = (bytes(resource.get("attributes", _NULL)) for resource in self._resources)
        self.resources = [b"[]" if text == b"null" else text for text in texts]

    @classmethod
    async def parse(cls, signal: Signal, raw: bytes, pacer: Pacer) -> "JsonRequest":
        return cls(signal, raw)

    async def time_range(self, arrival: float) -> TimeRange:
        return read_range(self._signal, [encode(each or {}) for each in self._batches], arrival)

    async def time_ranges(self, arrival: float) -> list[TimeRange]:
        return [read_range(self._signal, [encode(each or {})], arrival) for each in self._batches]

    async def edited(self, plans: Sequence[Plan]) -> bytes:
        for batch, resource, sent, plan in zip(
            self._batches, self._resources, self.resources, plans, strict=True
        ):
            if batch is not None and (added := plan.own + plan.shared):
                kept = (plan.kept or sent)[1:-1].strip()
                resource["attributes"] = Raw(b"[%b%b]" % (kept, added if kept else added[1:]))
                batch["resource"] = Raw(encode(resource))
        return encode(self._document | self._lists)

    @staticmethod
    def read(resource: bytes) -> Sent:
        attributes = _decode(_ARRAY, resource, "attributes")
        return gather(map(_pair, attributes)) if len(attributes) <= MAX_ATTRIBUTES else UNREAD

    @staticmethod
    def without(resource: bytes, keys: Collection[str]) -> bytes:
        return encode([each for each in _ARRAY.decode(resource) if _pair(each)[0] not in keys])

    @staticmethod
    def encode(attributes: Attributes) -> bytes:
        """Each attribute follows a comma."""
        listed = [{"key": key, "value": _any_value(value)} for key, value in attributes.items()]
        return b"," + encode(listed)[1:-1] if listed else b""


def _fields(text: bytes | Raw, name: str) -> Fields:
    fields = _decode(_OBJECT, text, name)
    return fields or {}


def _decode(decoder: "Decoder[T]", text: bytes | Raw, name: str) -> T:
    try:
        return decoder.decode(text)
    except ValidationError as error:
        raise malformed(f"{name}: {error}") from None
    except (DecodeError, UnicodeDecodeError) as error:
        raise malformed(f"the request is not JSON: {error}") from None
    except RecursionError:
        raise malformed("the request is nested too deeply") from None


def _object(value: object, name: str) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    if value is None:
        return {}
    raise malformed(f"{name}: expected a JSON object")


def _pair(attribute: Raw) -> tuple[str, str]:
    fields = _object(_decode(_VALUE, attribute, "attributes"), "attributes")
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
