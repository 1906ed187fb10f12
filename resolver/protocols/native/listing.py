"""resolver.v1's List."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from functools import lru_cache
from math import inf

from resolver.core.keys import InvalidKeyError
from resolver.protocols.backend import Backend
from resolver.protocols.handlers import Method, RefusalError, Subscription
from resolver.protocols.native.answers import AnswerEncoder
from resolver.protocols.native.lookups import seconds_of
from resolver.protocols.requests import SERVICE_PATH, parse_request, require_cluster
from resolver.runtime.listing import Filter, Listing, Row
from resolver.v1 import resolver_pb2 as pb
from resolver.wire.encoding import tag, varint
from resolver.wire.status import Code

_MESSAGE_BYTES = 128 << 10
_HEARTBEAT_AFTER = 1.0
_ROWS_TAG = tag(pb.ListResponse.ROWS_FIELD_NUMBER)
_ADDRESS_TAG = tag(pb.ListResponse.Row.ADDRESS_FIELD_NUMBER)


def methods(backend: Backend) -> list[Method]:
    rules = backend.resolver.rules
    encoders = [AnswerEncoder(rules, brief=each) for each in (False, True)]

    async def list_bytes(raw: bytes) -> AsyncGenerator[bytes, None]:
        request = parse_request(pb.ListRequest, raw)
        listing = _listing(request, backend)
        first = pb.ListResponse()
        for cluster, stretch in await listing.unobserved():
            _set_times(first.unobserved.add(cluster=cluster), stretch.since, stretch.until)
        yield first.SerializeToString()
        pages = listing.pages()
        next_page = asyncio.create_task(_next(pages))
        try:
            while True:
                await asyncio.wait([next_page], timeout=_HEARTBEAT_AFTER)
                if not next_page.done():
                    # A narrow filter over a long history finds nothing for a while.
                    yield b""
                    continue
                if (page := next_page.result()) is None:
                    return
                for message in _messages(page, encoders[request.brief]):
                    yield message
                next_page = asyncio.create_task(_next(pages))
        finally:
            next_page.cancel()

    return [Subscription(f"{SERVICE_PATH}List", list_bytes)]


def _listing(request: pb.ListRequest, backend: Backend) -> Listing:
    require_cluster(backend.resolver, request.cluster)
    since, until = seconds_of(request.since), seconds_of(request.until)
    if since and since >= (until or inf):
        raise RefusalError(Code.INVALID_ARGUMENT, "since must be before until")
    wanted = Filter(
        workload=request.workload.strip(),
        namespace=request.namespace.strip(),
        node=request.node.strip(),
        key=request.key.strip(),
        cluster=request.cluster,
        since=since,
        until=until,
    )
    try:
        return Listing(wanted, backend.resolver, backend.clock, backend.pacer, backend.history)
    except InvalidKeyError as error:
        raise RefusalError(Code.INVALID_ARGUMENT, f"key: {error}") from None


async def _next(pages: AsyncIterator[list[Row]]) -> list[Row] | None:
    return await anext(pages, None)


def _messages(page: list[Row], encoder: AnswerEncoder) -> Iterator[bytes]:
    message = bytearray()
    for address, since, until, answer in page:
        # The encoder writes field 1, which is also the answer's number in a row.
        _, head, tail = encoder.encode(answer)
        # An address is ASCII, and short enough for its length to take one byte.
        rest = b"%b%c%b%b" % (_ADDRESS_TAG, len(address), address.encode(), _times(since, until))
        size = varint(len(head) + len(tail) + len(rest))
        message += b"".join((_ROWS_TAG, size, head, tail, rest))
        if len(message) > _MESSAGE_BYTES:
            yield bytes(message)
            message.clear()
    if message:
        yield bytes(message)


@lru_cache(maxsize=1024)
def _times(since: float, until: float) -> bytes:
    row = pb.ListResponse.Row()
    _set_times(row, since, until)
    return row.SerializeToString()


def _set_times(
    message: pb.ListResponse.Row | pb.ExplainResponse.Gap, since: float, until: float
) -> None:
    """Leaves out a start that is not known, and an end that has not come."""
    for field, seconds in ((message.since, since), (message.until, until)):
        if 0 < seconds < inf:
            whole, microseconds = divmod(round(seconds * 1e6), 10**6)
            if whole + microseconds / 1e6 < seconds:
                # A lookup for the earlier microsecond would still be on the edge's other side.
                whole, microseconds = divmod(round(seconds * 1e6) + 1, 10**6)
            field.seconds = whole
            field.nanos = microseconds * 1000
