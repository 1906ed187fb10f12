"""Asks a server."""

import argparse
import contextlib
from collections.abc import Iterator
from threading import Timer
from typing import TypeVar, cast

import grpc
from google.protobuf.message import Message

from resolver.client import Client, ResolverError, Tls
from resolver.core.errors import InputError

M = TypeVar("M", bound=Message)


@contextlib.contextmanager
def open_server(args: argparse.Namespace, address: str) -> Iterator["ServerSource"]:
    settings = (args.tls_ca, args.tls_cert, args.tls_key, args.tls_server_name)
    try:
        tls = Tls(*settings) if any(settings) else None
        with Client(address, tls=tls, timeout=args.timeout) as client:
            yield ServerSource(client, address, args.timeout)
    except ResolverError as error:
        raise InputError(str(error)) from None
    except grpc.RpcError as error:
        raise InputError(str(ResolverError.of(address, error, tls))) from None


class ServerSource:
    """A `Source` that calls a server. No reply may take longer than the timeout."""

    def __init__(self, client: Client, address: str, timeout: float) -> None:
        self._client = client
        self._address = address
        self._timeout = timeout
        self.resolve_many = client.resolve_many

    def call(self, method: str, request: Message, reply_type: type[M]) -> M:
        return cast(M, getattr(self._client.stub, method)(request, timeout=self._timeout))

    def stream(self, method: str, request: Message, reply_type: type[M]) -> Iterator[M]:
        """The stream has no deadline, since its length depends on the data and on our reader."""
        replies = getattr(self._client.stub, method)(request)
        while True:
            timer = Timer(self._timeout, replies.cancel)
            timer.start()
            try:
                reply = next(replies, None)
            except grpc.RpcError:
                if not replies.cancelled():
                    raise
                raise InputError(f"{self._address}: no reply in {self._timeout:g}s") from None
            finally:
                timer.cancel()
            if reply is None:
                return
            yield reply
