"""An export request in JSON, edited as plain dicts so that IDs and unknown keys stay as sent."""

from collections.abc import Collection, Sequence
from typing import Any

import orjson

from resolver.protocols.otlp.attributes import Attributes
from resolver.protocols.otlp.matching import OPAQUE, Sent
from resolver.protocols.otlp.requests import Plan, gather, require_few
from resolver.protocols.otlp.signals import Signal
from resolver.protocols.otlp.status import malformed

_STRING_KEYS = ("stringValue", "string_value")
_TOO_DEEP = "the request is nested too deeply"


def load(raw: bytes) -> dict[str, Any]:
    try:
        return _object(orjson.loads(raw), "the request")
    except orjson.JSONDecodeError as error:
        raise malformed(f"the request is not JSON: {error}") from None


class JsonRequest:
    """A resource is its list of attributes, as JSON text."""

    def __init__(self, signal: Signal, raw: bytes) -> None:
        self._document = load(raw)
        self._batches = [
            batch for key in signal.batch_keys for batch in _list(self._document.get(key), key)
        ]
        require_few(len(self._batches))
        resources = [
            _object(_object(batch, signal.batch_keys[0]).get("resource"), "resource")
            for batch in self._batches
        ]
        self.resources = [_dump(_list(each.get("attributes"), "attributes")) for each in resources]

    def edited(self, plans: Sequence[Plan]) -> bytes:
        for batch, sent, plan in zip(self._batches, self.resources, plans, strict=True):
            if batch is not None and (added := plan.own + plan.shared):
                kept = plan.kept or sent
                text = b"%b%b]" % (kept[:-1], added[1:] if kept == b"[]" else added)
                resource = batch["resource"] = batch.get("resource") or {}
                resource["attributes"] = orjson.Fragment(text)
        return _dump(self._document)

    @staticmethod
    def read(resource: bytes) -> Sent:
        return gather([_pair(each) for each in orjson.loads(resource)])

    @staticmethod
    def without(resource: bytes, keys: Collection[str]) -> bytes:
        return _dump([each for each in orjson.loads(resource) if _pair(each)[0] not in keys])

    @staticmethod
    def encode(attributes: Attributes) -> bytes:
        """Each attribute follows a comma."""
        listed = [{"key": key, "value": _any_value(value)} for key, value in attributes.items()]
        return b"," + orjson.dumps(listed)[1:-1] if listed else b""


def _dump(value: object) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:
        raise malformed(_TOO_DEEP) from None


def _object(value: object, name: str) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    if value is None:
        return {}
    raise malformed(f"{name}: expected a JSON object")


def _list(value: object, name: str) -> list[Any]:
    if isinstance(value, list):
        return value
    if value is None:
        return []
    raise malformed(f"{name}: expected a JSON array")


def _pair(attribute: object) -> tuple[str, str]:
    fields = _object(attribute, "attributes")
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
