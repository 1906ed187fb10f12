"""`GET /v1/list`."""

import contextlib
import hashlib
import secrets
from collections.abc import AsyncIterator, Sequence

from aiohttp import web

from resolver.core.events import CoverageChanged, Event
from resolver.protocols.backend import Backend
from resolver.protocols.handlers import RefusalError
from resolver.protocols.native.json_answers import time_text
from resolver.protocols.native.row_formats import FORMATS, RowFormat
from resolver.server.dispatcher import Call
from resolver.server.transports.http.connections import caller_of
from resolver.server.transports.http.replies import HEADERS
from resolver.server.transports.http.requests import fill, invalid
from resolver.v1 import resolver_pb2 as pb

_MAX_HASHED_BYTES = 256 << 10
_MAX_NAMED_GAPS = 50
_ROWS_PER_CHECK = 20


class Lists:
    """Streams the dispatcher's `List`, and spares a caller the rows that it already has.

    An ETag has two parts, and either can earn a 304. The first counts this process's changes, so
    a poll of an unchanged present reads no rows. The second is a digest of a short list, which
    stays the same while other pods change, and on every replica.
    """

    def __init__(self, backend: Backend) -> None:
        self._pacer = backend.pacer
        self._process = secrets.token_hex(8)
        self._changes = 0
        backend.resolver.subscribe(self._count)

    def _count(self, event: Event) -> None:
        self._changes += not isinstance(event, CoverageChanged)

    async def list(self, request: web.BaseRequest, call: Call) -> web.StreamResponse:
        message, row_format = _parse(request)
        tags = [tag.value for tag in request.if_none_match or ()]
        known = {part: tag for tag in tags for part in tag.split(".") if part}
        version = ""
        if not (message.HasField("since") or message.HasField("until")):
            # The past also changes with what other replicas record, and as it expires.
            version = f"{self._process}-{self._changes}-{_digest(request.query_string.encode())}"
        async with contextlib.aclosing(call.subscribe(message.SerializeToString())) as replies:
            headers = HEADERS | {"Content-Type": row_format.media_type}
            if gaps := pb.ListResponse.FromString(await anext(replies)).unobserved:
                headers["Resolver-Unobserved"] = _describe(gaps)
            if version in known:
                return web.Response(status=304, headers=headers | {"ETag": f'"{known[version]}"'})
            pieces, start, digest = self._encoded(replies, row_format), row_format.header, ""
            async for piece in pieces:
                start += piece
                if len(start) > _MAX_HASHED_BYTES:
                    break
            else:
                digest = _digest(start)
            if version or digest:
                headers["ETag"] = f'"{version}.{digest}"'
            if digest in known:
                return web.Response(status=304, headers=headers)
            if digest:
                return web.Response(body=start, headers=headers)
            response = web.StreamResponse(headers=headers)
            try:
                await response.prepare(request)
                await response.write(start)
                async for piece in pieces:
                    await response.write(piece)
            except (RefusalError, ConnectionError):
                # The status has gone, so only a broken connection can say that rows are missing.
                caller_of(request).disconnect()
            return response

    async def _encoded(
        self, replies: AsyncIterator[bytes], row_format: RowFormat
    ) -> AsyncIterator[bytes]:
        async for reply in replies:
            rows, pieces = pb.ListResponse.FromString(reply).rows[:], []
            for start in range(0, len(rows), _ROWS_PER_CHECK):
                if self._pacer.is_due():
                    await self._pacer.pause()
                pieces.append(row_format.encode(rows[start : start + _ROWS_PER_CHECK]))
            yield b"".join(pieces)


def _parse(request: web.BaseRequest) -> tuple[pb.ListRequest, RowFormat]:
    query, message = request.query, pb.ListRequest()
    names = query.getall("format", ["json"])
    if len(names) > 1 or names[0] not in FORMATS:
        raise invalid(f"format is {' or '.join(FORMATS)}")
    row_format = FORMATS[names[0]]()
    fill(message, [pair for pair in query.items() if pair[0] != "format"])
    message.brief |= not row_format.needs_full_answers
    return message, row_format


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()


def _describe(gaps: Sequence[pb.ExplainResponse.Gap]) -> str:
    """Writes ISO 8601 intervals. Clients limit a header's size, so the last may cover many."""
    gaps = sorted(gaps, key=lambda gap: gap.since.ToMicroseconds())
    named, rest = gaps[: _MAX_NAMED_GAPS - 1], gaps[_MAX_NAMED_GAPS - 1 :]
    stretches = [(gap.since, gap.until) for gap in named]
    if rest:
        last = max(rest, key=lambda gap: (not gap.until.seconds, gap.until.ToMicroseconds()))
        stretches.append((rest[0].since, last.until))
    return ", ".join("/".join(time_text(each) or ".." for each in pair) for pair in stretches)
