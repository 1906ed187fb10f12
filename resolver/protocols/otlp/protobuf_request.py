"""An export request in protobuf. Only resources are parsed; the rest stays the bytes that came."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import lru_cache

from google.protobuf.message import DecodeError

from resolver.protocols.otlp.attributes import Attributes
from resolver.protocols.otlp.matching import OPAQUE, Sent
from resolver.protocols.otlp.protobuf_times import read_range
from resolver.protocols.otlp.requests import (
    MAX_ATTRIBUTES,
    MAX_RESOURCES,
    UNREAD,
    Plan,
    gather,
    require_few,
)
from resolver.protocols.otlp.signals import Signal
from resolver.protocols.otlp.status import malformed
from resolver.protocols.otlp.times import TimeRange
from resolver.runtime.pacing import Pacer
from resolver.wire import otlp_pb2 as wire
from resolver.wire.encoding import delimited, read_varint

_EMPTY_VALUES = (b"", delimited(1, b""))
_ARRAY_VALUE = 5
_VARINT, _DELIMITED, _FIXED_SIZES = 0, 2, {1: 8, 5: 4}
# Parsed, a request made of empty batches would take thirty times its size.
_COUNT_FIRST_BYTES = 1024 * 1024


class ProtobufRequest:
    def __init__(self, signal: Signal, raw: bytes) -> None:
        self._signal, self._raw = signal, raw
        try:
            if len(raw) > _COUNT_FIRST_BYTES:
                require_few(_count_fields(raw))
            self._message = wire.ExportRequest.FromString(raw)
        except DecodeError:
            raise malformed(f"the request is not OTLP {signal.name} in protobuf") from None
        batches = self._message.batches
        require_few(len(batches))
        self._resources = [batch.resource for batch in batches[:]]
        self.resources = [resource.SerializeToString() for resource in self._resources]

    @classmethod
    async def parse(cls, signal: Signal, raw: bytes, pacer: Pacer) -> "ProtobufRequest":
        return cls(signal, raw)

    async def time_range(self, arrival: float) -> TimeRange:
        return read_range(self._signal, self._raw, arrival)

    async def time_ranges(self, arrival: float) -> list[TimeRange]:
        return [
            read_range(self._signal, delimited(1, batch.SerializeToString()), arrival)
            for batch in self._message.batches
        ]

    async def edited(self, plans: Sequence[Plan]) -> bytes:
        for resource, plan in zip(self._resources, plans, strict=True):
            if plan.kept is not None:
                resource.ParseFromString(plan.kept + plan.own + plan.shared)
            elif added := plan.own + plan.shared:
                resource.MergeFromString(added)
        return self._message.SerializeToString()

    @staticmethod
    def read(resource: bytes) -> Sent:
        try:
            attributes = wire.Resource.FromString(resource).attributes
        except DecodeError:
            raise malformed("a resource's attributes are not valid protobuf") from None
        if len(attributes) > MAX_ATTRIBUTES:
            return UNREAD
        return gather([(_key(each), _text(each.value)) for each in attributes[:]])

    @staticmethod
    def without(resource: bytes, keys: Collection[str]) -> bytes:
        message = wire.Resource.FromString(resource)
        kept = [each for each in message.attributes if _key(each) not in keys]
        message.ClearField("attributes")
        return wire.Resource(attributes=kept).SerializeToString() + message.SerializeToString()

    @staticmethod
    def encode(attributes: Attributes) -> bytes:
        return b"".join(
            [
                delimited(1, _key_field(key) + delimited(2, _any_value(value)))
                for key, value in attributes.items()
            ]
        )


def _count_fields(raw: bytes) -> int:
    """Stops once there are too many, and leaves what is malformed for the parser to find."""
    position = count = 0
    with suppress(IndexError, ValueError):
        while count <= MAX_RESOURCES:
            key, position = read_varint(raw, position)
            if (wire_type := key & 7) in _FIXED_SIZES:
                position += _FIXED_SIZES[wire_type]
            elif wire_type in (_VARINT, _DELIMITED):
                value, position = read_varint(raw, position)
                position += value if wire_type == _DELIMITED else 0
            count += 1
    return count


def _key(attribute: wire.Resource.Attribute) -> str:
    return attribute.key.decode(errors="replace")


def _text(value: wire.Resource.Value) -> str:
    if text := value.string_value:
        return text.decode(errors="replace")
    return "" if value.SerializeToString() in _EMPTY_VALUES else OPAQUE


@lru_cache(256)
def _key_field(key: str) -> bytes:
    return delimited(1, key.encode())


def _any_value(value: str | list[str]) -> bytes:
    if isinstance(value, str):
        return delimited(1, value.encode())
    return delimited(_ARRAY_VALUE, b"".join([delimited(1, _any_value(each)) for each in value]))
