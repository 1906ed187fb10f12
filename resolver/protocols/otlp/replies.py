"""The bodies of OTLP/HTTP replies. Inside the proxy a response is always protobuf."""

import msgspec
from google.protobuf.message import DecodeError

from resolver.protocols.otlp.signals import Signal
from resolver.protocols.otlp.status import ExportError
from resolver.wire import otlp_pb2 as wire

JSON = "application/json"
PROTOBUF = "application/x-protobuf"

_UNREADABLE = (DecodeError, ValueError, TypeError, AttributeError, OverflowError, RecursionError)


def response_as_json(signal: Signal, response: bytes) -> bytes:
    partial = _response(response).partial_success
    if not (partial.rejected or partial.error_message):
        return b"{}"
    message = partial.error_message.decode(errors="replace")
    fields = {signal.rejected_key: str(partial.rejected), "errorMessage": message}
    return msgspec.json.encode({"partialSuccess": fields})


def error_as_json(error: ExportError) -> bytes:
    return msgspec.json.encode({"code": int(error.code), "message": str(error)})


def read_response(signal: Signal, content_type: str, body: bytes) -> bytes:
    """Upstream has taken the data, so a body that cannot be read must not cause a retry."""
    if content_type == PROTOBUF:
        return _response(body).SerializeToString()
    response = wire.ExportResponse()
    try:
        if partial := msgspec.json.decode(body).get("partialSuccess"):
            response.partial_success.rejected = int(partial.get(signal.rejected_key) or 0)
            response.partial_success.error_message = (partial.get("errorMessage") or "").encode()
    except _UNREADABLE:
        pass
    return response.SerializeToString()


def read_error_message(content_type: str, body: bytes) -> str:
    """Returns a google.rpc.Status's message, or "" for another body, such as a gateway's page."""
    try:
        if content_type == PROTOBUF:
            return wire.Status.FromString(body).message.decode(errors="replace")
        return str(msgspec.json.decode(body).get("message") or "")
    except _UNREADABLE:
        return ""


def _response(raw: bytes) -> wire.ExportResponse:
    try:
        return wire.ExportResponse.FromString(raw)
    except DecodeError:
        return wire.ExportResponse()
