"""Reads lists, watches and single objects as protobuf bytes, whichever format they came in."""

from collections.abc import AsyncIterator
from math import inf
from typing import Any

import aiohttp
import msgspec

from resolver.sources.decode import Wire
from resolver.sources.json_stream import json_parts
from resolver.sources.kube.api import PROTOBUF, Api, ApiError, SlowLinkError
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
# gzip shrinks a pod list about 13-fold, and the server compresses far faster than this.
_SLOW_BYTES_PER_SECOND = 10_000_000
_SLOW_AFTER = 2.0
# A shorter pause between two events may be the link's, with the second already in its queue.
_IDLE_AFTER = 0.002


async def _list_slices(api: Api, response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    """Raises `SlowLinkError`, once, if an uncompressed list keeps us waiting for too long."""
    compressed = response.request_info.headers.get("Accept-Encoding") == "gzip"
    size, waited, since = 0, 0.0, api.clock.monotonic()
    while chunk := await response.content.read(_SLICE_BYTES):
        size, waited = size + len(chunk), waited + api.clock.monotonic() - since
        if not compressed and waited > _SLOW_AFTER and size < waited * _SLOW_BYTES_PER_SECOND:
            api.slow_link = True
            raise SlowLinkError(0, "the list arrives too slowly without compression")
        yield chunk
        await api.pacer.pause()
        since = api.clock.monotonic()


def _from_json(value: Any, message_type: type[Wire]) -> bytes:
    # Parsing merges the two messages into one, as the server's own protobuf would have been.
    parts = transcode(value, message_type), transcode(value, wire.Dated)
    return b"".join([part.SerializeToString(deterministic=True) for part in parts])


async def list_items(
    api: Api, response: aiohttp.ClientResponse, message_type: type[Wire], metadata: wire.ListMeta
) -> AsyncIterator[list[bytes]]:
    """Yields the items in runs, and at the end fills in `metadata`."""
    if response.content_type == PROTOBUF:
        splitter = ListSplitter()
        async for chunk in _list_slices(api, response):
            yield splitter.feed(chunk)
        splitter.finish()
        metadata.CopyFrom(splitter.metadata)
    else:
        text = b"".join([c async for c in _list_slices(api, response)]).decode(errors="replace")
        for value, _, is_item in json_parts(text):
            if is_item:
                yield [_from_json(value, message_type)]
                await api.pacer.pause()
            elif "items" in value:
                metadata.CopyFrom(transcode(value.get("metadata") or {}, wire.ListMeta))
    # Taking a proxy's page or an empty body for an empty list would delete everything.
    if not metadata.resource_version:
        raise FramingError("it is not a list with a resourceVersion")


async def watch_events(
    api: Api, response: aiohttp.ClientResponse, message_type: type[Wire]
) -> AsyncIterator[tuple[str, bytes, float]]:
    """Yields each event's type and object, and when the stream was last idle before it.

    That time is monotonic, or -inf at first. An ERROR event raises `ApiError`.
    """
    binary = response.content_type == PROTOBUF
    splitter = FrameSplitter() if binary else LineSplitter()
    idle_until, waiting_since = -inf, api.clock.monotonic()
    while chunk := await response.content.read(_SLICE_BYTES):
        now = api.clock.monotonic()
        if now - waiting_since > _IDLE_AFTER and not splitter.has_partial:
            idle_until = now
        for frame in splitter.feed(chunk):
            change, raw = _binary_event(frame) if binary else _json_event(frame, message_type)
            if change == "ERROR":
                raise ApiError.from_status(wire.Status.FromString(raw))
            yield change, raw, idle_until
        await api.pacer.pause()
        waiting_since = api.clock.monotonic()
    splitter.finish()


async def single_object(response: aiohttp.ClientResponse) -> bytes:
    body = await response.read()
    if response.content_type == PROTOBUF:
        return unwrap(body)
    return _from_json(msgspec.json.decode(body.decode(errors="replace")), wire.Object)


def _binary_event(frame: bytes) -> tuple[str, bytes]:
    event = wire.WatchEvent.FromString(frame)
    return event.type, unwrap(event.object.raw)


def _json_event(line: bytes, message_type: type[Wire]) -> tuple[str, bytes]:
    event = msgspec.json.decode(line.decode(errors="replace"))
    if not isinstance(event, dict) or "type" not in event:
        raise FramingError("it is not a watch event")
    if event["type"] == "ERROR":
        return "ERROR", transcode(event.get("object"), wire.Status).SerializeToString()
    return str(event["type"]), _from_json(event.get("object"), message_type)
