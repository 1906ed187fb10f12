"""Messages by bare field numbers, so that a wrong number in our protos cannot hide itself."""

import asyncio
from collections import defaultdict

from google.protobuf.empty_pb2 import Empty
from google.protobuf.struct_pb2 import Struct
from google.protobuf.unknown_fields import UnknownFieldSet

from resolver.wire.encoding import delimited, varint


def encode(fields):
    """From {number: int, str, bytes or another such dict}."""
    return b"".join(_field(number, value) for number, value in fields.items())


def decode(raw):
    """To {number: [values]}."""
    fields = defaultdict(list)
    for field in UnknownFieldSet(Empty.FromString(raw)):
        fields[field.field_number].append(field.data)
    return dict(fields)


def struct(values):
    message = Struct()
    message.update(values)
    return message.SerializeToString()


def finish(reply, meanwhile=lambda: None):
    """A handler's reply. If it waits, `meanwhile` happens once it has begun to."""

    async def wait():
        task = asyncio.ensure_future(reply)
        await asyncio.sleep(0)
        meanwhile()
        return await task

    return reply if isinstance(reply, bytes) else asyncio.run(wait())


def _field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value % 2**64)
    if isinstance(value, dict):
        return delimited(number, encode(value))
    return delimited(number, value.encode() if isinstance(value, str) else value)
