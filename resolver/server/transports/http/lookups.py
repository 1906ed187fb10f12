"""`GET /v1/resolve` and `POST /v1/resolve`."""

import io

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError

from resolver.protocols.handlers import MAX_MESSAGE_BYTES, RefusalError
from resolver.protocols.native.json_answers import JsonAnswers, answers_in
from resolver.runtime.pacing import Pacer
from resolver.server.dispatcher import Call
from resolver.server.transports.http.replies import json_response
from resolver.server.transports.http.requests import batch_request, fill, invalid
from resolver.v1 import resolver_pb2 as pb
from resolver.wire.status import Code

_ANSWERS_PER_CHECK = 20


class Lookups:
    """Passes lookups to the dispatcher's `Resolve` and `BatchResolve`, and writes their JSON."""

    def __init__(self, answers: JsonAnswers, pacer: Pacer) -> None:
        self._answers = answers
        self._pacer = pacer

    async def resolve(self, request: web.BaseRequest, call: Call) -> web.StreamResponse:
        message, query = pb.ResolveRequest(), request.query
        fill(message, query.items())
        if "key" not in query:
            raise invalid("give a key, as in /v1/resolve?key=10.0.0.5")
        (answer,) = answers_in(await _answer(call, message.SerializeToString()))
        fields = b"".join(self._answers[answer])[1:]
        return json_response(b'{"key":%b,%b\n' % (msgspec.json.encode(message.key), fields))

    async def resolve_batch(self, request: web.BaseRequest, call: Call) -> web.StreamResponse:
        if request.query_string:
            raise invalid("the options of a batch go in its body, not in the URL")
        reply = await _answer(call, batch_request(await _read_body(request)))
        pieces = [b'{"answers":[']
        for count, answer in enumerate(answers_in(reply)):
            if count:
                pieces.append(b",")
            pieces += self._answers[answer]
            if not count % _ANSWERS_PER_CHECK and self._pacer.is_due():
                await self._pacer.next_round()
        pieces.append(b"]}\n")
        return json_response(b"".join(pieces))


async def _answer(call: Call, request: bytes) -> bytes:
    reply = call.answer(request)
    del request
    assert reply is not None
    return reply if isinstance(reply, bytes) else await reply


async def _read_body(request: web.BaseRequest) -> bytes:
    """The body counts toward the server's buffered bytes until it is whole."""
    if request.headers.get("Content-Encoding", "identity").lower() != "identity":
        raise invalid("the body must not be compressed")
    _require_fit(request.content_length or 0)
    if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    body = io.BytesIO()
    try:
        while chunk := await request.content.readany():
            _require_fit(body.tell() + len(chunk))
            body.write(chunk)
    except (OSError, web.RequestPayloadError, HttpProcessingError):
        raise invalid("the body is malformed or cut short") from None
    return body.getvalue()


def _require_fit(size: int) -> None:
    if size > MAX_MESSAGE_BYTES:
        problem = f"a request has at most {MAX_MESSAGE_BYTES} bytes"
        raise RefusalError(Code.RESOURCE_EXHAUSTED, problem)
