"""Turns a URL's query or a JSON body into a request message. Each raises `RefusalError`."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec
from google.protobuf.message import Message

from resolver.batches import add_times
from resolver.core.keys import MAX_BATCH_KEYS
from resolver.protocols.handlers import RefusalError
from resolver.time_text import parse_duration, parse_time
from resolver.v1 import resolver_pb2 as pb
from resolver.wire.status import Code

_MAX_MESSAGE_LENGTH = 300
_MAX_TIME_LENGTH = 64
_TRUTH = {"true": True, "1": True, "false": False, "0": False}
_UNESCAPED_PLUS = re.compile(r" (?=\d\d:?\d\d$)")


class _Batch(msgspec.Struct, forbid_unknown_fields=True):
    """The JSON of a BatchResolveRequest. protobuf's own parser takes ten times as long."""

    keys: list[str]
    key_times: list[str | float | None] = []
    at: str | float | None = None
    wait: str | float | None = None
    cluster: str = ""
    owner_kind: str = ""
    brief: bool = False


_decode_batch = msgspec.json.Decoder(_Batch).decode


def invalid(problem: str) -> RefusalError:
    return RefusalError(Code.INVALID_ARGUMENT, problem[:_MAX_MESSAGE_LENGTH])


def fill(request: Message, parameters: Iterable[tuple[str, str]]) -> None:
    """Sets fields by their names. An unknown one is an error, as it may be a misspelled `at`."""
    fields, seen = request.DESCRIPTOR.fields_by_name, set()
    for name, text in parameters:
        if name not in fields:
            raise invalid(f"there is no parameter {name[:40]!r}; there are {', '.join(fields)}")
        if name in seen:
            raise invalid(f"{name} is given twice")
        seen.add(name)
        try:
            _set(request, fields[name], text)
        except ValueError as error:
            raise invalid(f"{name}: {error}") from None


def batch_request(body: bytes) -> bytes:
    """Returns the encoded BatchResolveRequest."""
    try:
        batch = _decode_batch(body)
    except (ValueError, RecursionError) as error:
        raise invalid(f"the body is not a BatchResolveRequest in JSON: {error}") from None
    if max(len(batch.keys), len(batch.key_times)) > MAX_BATCH_KEYS:
        raise invalid(f"a batch has at most {MAX_BATCH_KEYS} keys")
    request = pb.BatchResolveRequest(
        keys=batch.keys, cluster=batch.cluster, owner_kind=batch.owner_kind, brief=batch.brief
    )
    options = {"at": batch.at, "wait": batch.wait}
    fill(request, [(name, str(value)) for name, value in options.items() if value is not None])
    try:
        seconds = {
            time: None if time is None else _time(str(time)) for time in set(batch.key_times)
        }
    except ValueError as error:
        raise invalid(f"key_times: {error}") from None
    add_times(request, list(map(seconds.__getitem__, batch.key_times)))
    return request.SerializeToString()


def _set(request: Message, field: Any, text: str) -> None:
    if field.type == field.TYPE_STRING:
        setattr(request, field.name, text)
    elif field.type == field.TYPE_BOOL:
        if text.lower() not in _TRUTH:
            raise ValueError("it is true or false")
        setattr(request, field.name, _TRUTH[text.lower()])
    elif field.message_type.name == "Duration":
        seconds = parse_duration(text[:_MAX_TIME_LENGTH])
        getattr(request, field.name).FromMicroseconds(round(seconds * 1e6))
    else:
        getattr(request, field.name).FromMicroseconds(round(_time(text) * 1e6) or 1)


def _time(text: str) -> float:
    # The plus sign of an offset arrives as a space unless the caller has escaped it.
    return parse_time(_UNESCAPED_PLUS.sub("+", text[:_MAX_TIME_LENGTH]))
