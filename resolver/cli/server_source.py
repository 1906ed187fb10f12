"""Asks a server."""

import argparse
import contextlib
from collections.abc import Iterator
from threading import Timer
from typing import TypeVar, cast

import grpc
from google.protobuf.message import Message

from resolver.cli.environment import variable
from resolver.client import Client, ResolverError, Tls
from resolver.core.errors import InputError

M = TypeVar("M", bound=Message)


@contextlib.contextmanager
def open_server(args: argparse.Namespace, address: str) -> Iterator["ServerSource"]:
    try:
        tls = _tls_settings(args)
        with Client(address, tls=tls, timeout=args.timeout) as client:
            yield ServerSource(client, address, args.timeout)
    except ResolverError as error:
        raise InputError(str(error)) from None
    except grpc.RpcError as error:
        raise InputError(str(ResolverError.of(address, error, tls))) from None


def _tls_settings(args: argparse.Namespace) -> Tls | None:
    """Each option wins over its variable. The certificate and its key come from the same place.

    `serve` reads RESOLVER_TLS_CERT and RESOLVER_TLS_KEY as its own certificate, so those two may
    be set with no thought of us. They are used if TLS is on, but they do not turn it on.
    """
    ca = args.tls_ca or variable("--tls-ca")
    server_name = args.tls_server_name or variable("--tls-server-name")
    cert, key = args.tls_cert, args.tls_key
    if not (ca or server_name or cert or key):
        return None
    if not (cert or key):
        cert, key = variable("--tls-cert"), variable("--tls-key")
    return Tls(ca or None, cert or None, key or None, server_name)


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
