"""Reads lists, watches and single objects as protobuf bytes, whichever format they came in."""

from collections.abc import AsyncIterator
from typing import Any

import aiohttp
import msgspec

from resolver.runtime.pacing import Pacer
from resolver.sources.decode import Wire
from resolver.sources.json_stream import json_parts
from resolver.sources.kube.api import PROTOBUF, ApiError
from resolver.sources.kube.framing import (
    FrameSplitter,
    FramingError,
    LineSplitter,
    ListSplitter,
    unwrap,
)
from resolver.sources.transcode import transcode
from resolver.wire import kubernetes_pb2 as wire

# How much is decoded before lookups get a turn.
_SLICE_BYTES = 256 * 1024


async def _slices(response: aiohttp.ClientResponse, pacer: Pacer) -> AsyncIterator[bytes]:
    while chunk := await response.content.read(_SLICE_BYTES):
        yield chunk
        await pacer.pause()


def _from_json(value: Any, message_type: type[Wire]) -> bytes:
    return transcode(value, message_type).SerializeToString(deterministic=True)


async def list_items(
    response: aiohttp.ClientResponse,
    message_type: type[Wire],
    metadata: wire.ListMeta,
    pacer: Pacer,
) -> AsyncIterator[list[bytes]]:
    """Yields the items in runs, and at the end fills in `metadata`."""
    if response.content_type == PROTOBUF:
        splitter = ListSplitter()
        async for chunk in _slices(response, pacer):
            yield splitter.feed(chunk)
        splitter.finish()
        metadata.CopyFrom(splitter.metadata)
    else:
        for value, _, is_item in json_parts(await response.text("utf-8", "replace")):
            if is_item:
                yield [_from_json(value, message_type)]
                await pacer.pause()
            elif "items" in value:
                metadata.CopyFrom(transcode(value.get("metadata") or {}, wire.ListMeta))
    # Taking a proxy's page or an empty body for an empty list would delete everything.
    if not metadata.resource_version:
        raise FramingError("it is not a list with a resourceVersion")


async def watch_events(
    response: aiohttp.ClientResponse, message_type: type[Wire], pacer: Pacer
) -> AsyncIterator[tuple[str, bytes]]:
    """Yields each event's type and object. An ERROR event raises `ApiError`."""
    binary = response.content_type == PROTOBUF
    splitter = FrameSplitter() if binary else LineSplitter()
    async for chunk in _slices(response, pacer):
        for frame in splitter.feed(chunk):
            change, raw = _binary_event(frame) if binary else _json_event(frame, message_type)
            if change == "ERROR":
                raise ApiError.from_status(wire.Status.FromString(raw))
            yield change, raw
    splitter.finish()


async def single_object(response: aiohttp.ClientResponse) -> bytes:
    body = await response.read()
    if response.content_type == PROTOBUF:
        return unwrap(body)
    return _from_json(msgspec.json.decode(body), wire.Object)


def _binary_event(frame: bytes) -> tuple[str, bytes]:
    event = wire.WatchEvent.FromString(frame)
    return event.type, unwrap(event.object.raw)


def _json_event(line: bytes, message_type: type[Wire]) -> tuple[str, bytes]:
    event = msgspec.json.decode(line)
    if not isinstance(event, dict) or "type" not in event:
        raise FramingError("it is not a watch event")
    if event["type"] == "ERROR":
        return "ERROR", transcode(event.get("object"), wire.Status).SerializeToString()
    return str(event["type"]), _from_json(event.get("object"), message_type)
