"""Checks that several protocols make of a request or its reply. Each raises `RefusalError`."""

from typing import TypeVar

from google.protobuf.message import DecodeError, Message

from resolver.core.resolver import Resolver
from resolver.protocols.handlers import MAX_MESSAGE_BYTES, RefusalError
from resolver.wire.status import Code, Reason

M = TypeVar("M", bound=Message)

SERVICE_PATH = "/resolver.v1.Resolver/"


def parse_request(message_type: type[M], raw: bytes) -> M:
    try:
        return message_type.FromString(raw)
    except DecodeError:
        name = message_type.DESCRIPTOR.name
        raise RefusalError(Code.INVALID_ARGUMENT, f"the request is not a valid {name}") from None


def require_fit(size: int, advice: str) -> None:
    if size > MAX_MESSAGE_BYTES:
        problem = f"the reply would be {size} bytes, over gRPC's limit of {MAX_MESSAGE_BYTES}"
        raise RefusalError(Code.RESOURCE_EXHAUSTED, f"{problem}; {advice}", Reason.REPLY_TOO_LARGE)


def require_cluster(resolver: Resolver, cluster: str) -> None:
    """For a stream, which has no single answer to mark as invalid."""
    resolver.require_ready(cluster)
    if cluster and cluster not in resolver.stores:
        raise RefusalError(Code.INVALID_ARGUMENT, "no cluster has that name")
