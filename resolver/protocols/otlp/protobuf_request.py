"""An export request in protobuf. Only resources are parsed; the rest stays the bytes that came."""

from collections.abc import Collection, Sequence
from functools import lru_cache

from google.protobuf.message import DecodeError

from resolver.protocols.otlp import protobuf_parts
from resolver.protocols.otlp.attributes import Attributes
from resolver.protocols.otlp.byte_budget import Reservation
from resolver.protocols.otlp.pacing import ExportPacer
from resolver.protocols.otlp.protobuf_parts import LargeField, split
from resolver.protocols.otlp.protobuf_times import read_large_range, read_range, read_wide_range
from resolver.protocols.otlp.requests import (
    MAX_ATTRIBUTES,
    UNREAD,
    Edit,
    admit_resources,
    gather,
)
from resolver.protocols.otlp.sent import OPAQUE, Sent
from resolver.protocols.otlp.signals import Signal
from resolver.protocols.otlp.status import malformed
from resolver.protocols.otlp.times import TimeRange, covering
from resolver.wire import otlp_pb2 as wire
from resolver.wire.encoding import delimited, tag, varint

_EMPTY_VALUES = (b"", delimited(1, b""))
_ARRAY_VALUE = 5
_BATCH = _RESOURCE = 1


class _Run:
    """Neighbouring batches that are parsed together. A small request is one run."""

    def __init__(self, raw: bytes | memoryview) -> None:
        self.raw = raw
        self.message = wire.ExportRequest.FromString(bytes(raw))
        self.count = len(self.message.batches)
        self._resources: list[wire.ExportRequest.Unparsed] = []

    def resources(self) -> list[bytes]:
        self._resources = [batch.resource for batch in self.message.batches[:]]
        return [resource.SerializeToString() for resource in self._resources]

    def edited(self, edits: Sequence[Edit]) -> list[bytes | memoryview]:
        for resource, edit in zip(self._resources, edits, strict=True):
            if edit.kept is not None:
                resource.ParseFromString(edit.kept + edit.own + edit.shared)
            elif added := edit.own + edit.shared:
                resource.MergeFromString(added)
        return [self.message.SerializeToString()]


class _LargeBatch:
    """A batch that is too large to parse in one step, as its resource and its other fields."""

    count = 1

    def __init__(self, field: LargeField) -> None:
        self.field = field
        self._resource = bytearray()
        self._rest: list[bytes | memoryview] = []

    async def parse(self, pacer: ExportPacer) -> None:
        for part in split(self.field.payload):
            if not isinstance(part, LargeField):
                batch = wire.ExportRequest.Batch.FromString(bytes(part))
                if batch.HasField("resource"):
                    self._resource += batch.resource.SerializeToString()
                    batch.ClearField("resource")
                    self._rest.append(batch.SerializeToString())
                else:
                    self._rest.append(part)
            elif part.number == _RESOURCE:
                self._resource += part.payload
            else:
                self._rest.append(part.whole)
            await pacer.pause()

    def resources(self) -> list[bytes]:
        return [bytes(self._resource)]

    def edited(self, edits: Sequence[Edit]) -> list[bytes | memoryview]:
        (edit,) = edits
        if not (added := edit.own + edit.shared):
            return [self.field.whole]
        kept = bytes(self._resource) if edit.kept is None else edit.kept
        fields = [delimited(_RESOURCE, kept + added), *self._rest]
        return [tag(_BATCH), varint(sum(map(len, fields))), *fields]


class ProtobufRequest:
    """A `Request` whose resources are encoded `Resource` messages."""

    def __init__(self, signal: Signal, pacer: ExportPacer) -> None:
        self.resources: list[bytes] = []
        self._signal = signal
        self._pacer = pacer
        self._parts: list[_Run | _LargeBatch] = []
        self._unknown_fields: list[bytes | memoryview] = []

    @classmethod
    async def parse(
        cls, signal: Signal, raw: bytes, pacer: ExportPacer, memory: Reservation
    ) -> "ProtobufRequest":
        request = cls(signal, pacer)
        try:
            await request._parse(raw, memory)
        except DecodeError:
            raise malformed(f"the request is not OTLP {signal.name} in protobuf") from None
        return request

    async def _parse(self, raw: bytes, memory: Reservation) -> None:
        if len(raw) <= protobuf_parts.MAX_RUN_BYTES:
            if (run := _Run(raw)).count <= protobuf_parts.MAX_RUN_FIELDS:
                self._add(run, memory)
                return
            del run
        for part in split(memoryview(raw)):
            if not isinstance(part, LargeField):
                self._add(_Run(part), memory)
            elif part.number == _BATCH:
                batch = _LargeBatch(part)
                await batch.parse(self._pacer)
                self._add(batch, memory)
            else:
                self._unknown_fields.append(part.whole)
            await self._pacer.pause()

    def _add(self, part: _Run | _LargeBatch, memory: Reservation) -> None:
        admit_resources(len(self.resources), part.count, memory)
        self.resources += part.resources()
        self._parts.append(part)

    async def time_range(self, arrival: float) -> TimeRange:
        ranges = []
        for part in self._parts:
            if isinstance(part, _LargeBatch):
                ranges.append(await self._large_range(part, arrival))
            elif part.count:
                ranges.append(read_wide_range(self._signal, bytes(part.raw), arrival))
            await self._pacer.pause()
        return covering(ranges or [(arrival, arrival)])

    async def time_ranges(self, arrival: float) -> list[TimeRange]:
        ranges = []
        for part in self._parts:
            if isinstance(part, _LargeBatch):
                ranges.append(await self._large_range(part, arrival))
                continue
            for batch in part.message.batches:
                alone = delimited(_BATCH, batch.SerializeToString())
                ranges.append(read_range(self._signal, alone, arrival))
                await self._pacer.pause()
        return ranges

    async def _large_range(self, batch: _LargeBatch, arrival: float) -> TimeRange:
        return await read_large_range(self._signal, batch.field, arrival, self._pacer)

    async def edited(self, edits: Sequence[Edit]) -> bytes:
        pieces: list[bytes | memoryview] = []
        done = 0
        # Each part is dropped once it is written, which saves a copy of the request.
        self._parts.reverse()
        while self._parts:
            part = self._parts.pop()
            pieces += part.edited(edits[done : done + part.count])
            done += part.count
            await self._pacer.pause()
        return b"".join(pieces + self._unknown_fields)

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
