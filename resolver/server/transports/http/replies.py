"""How a reply or a refusal looks in HTTP."""

import msgspec
from aiohttp import web

from resolver.protocols.handlers import RefusalError
from resolver.wire.status import Code, Reason

HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-cache"}
"""No browser may take text from the cluster for a page, and no proxy may reuse an old name."""

_JSON_HEADERS = HEADERS | {"Content-Type": "application/json"}
_STATUSES = {
    Code.INVALID_ARGUMENT: 400,
    Code.PERMISSION_DENIED: 403,
    Code.NOT_FOUND: 404,
    Code.UNIMPLEMENTED: 405,
    Code.RESOURCE_EXHAUSTED: 413,
    Code.UNAVAILABLE: 503,
}


def json_response(body: bytes, status: int = 200) -> web.Response:
    return web.Response(body=body, status=status, headers=_JSON_HEADERS)


def refusal_response(error: RefusalError) -> web.Response:
    """Whatever may succeed later is a 503, which HTTP clients know to try again."""
    status = 503 if error.reason is Reason.OVERLOADED else _STATUSES.get(error.code, 500)
    fields = {"code": error.code.name, "message": str(error)}
    if error.reason:
        fields["reason"] = error.reason.value
    response = json_response(msgspec.json.encode(fields) + b"\n", status)
    if status == 503:
        response.headers["Retry-After"] = "1"
    return response
