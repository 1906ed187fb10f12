"""Whom the commands ask: a server, a snapshot, or a cluster directly."""

import argparse
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol, TypeVar, Unpack

from google.protobuf.message import Message

from resolver.batches import ResolveOptions, Time
from resolver.cli.logs import log_as_command
from resolver.cli.source_options import add_source_options, names_cluster, names_files
from resolver.cli.values import duration, key_text
from resolver.core.errors import InputError
from resolver.v1 import resolver_pb2 as pb

M = TypeVar("M", bound=Message)

_DEFAULT_SERVER = "127.0.0.1:50051"


class Source(Protocol):
    """Answers resolver.v1's methods, in the same way whether or not a server is behind it."""

    def resolve_many(
        self,
        keys: Iterable[str],
        *,
        times: Iterable[Time] | None = None,
        **options: Unpack[ResolveOptions],
    ) -> list[pb.Answer]: ...

    def call(self, method: str, request: Message, reply_type: type[M]) -> M: ...

    def stream(self, method: str, request: Message, reply_type: type[M]) -> Iterator[M]: ...


def add_output_option(parser: argparse.ArgumentParser, *more_formats: str) -> None:
    formats = ("table", *more_formats, "json")
    parser.add_argument(
        "-o", "--output", choices=formats, default="table", help="json is one a line"
    )


def add_asking_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cluster", type=key_text, default="", metavar="NAME", help="search only this cluster"
    )
    add_source_options(parser)
    about = "Each --tls option is also an environment variable: --tls-ca is RESOLVER_TLS_CA."
    add = parser.add_argument_group("asking a server (the default)", about).add_argument
    add("--server", metavar="HOST:PORT", help=f"(RESOLVER_SERVER, or else {_DEFAULT_SERVER})")
    for option, purpose in (
        ("--tls-ca", "use TLS, and trust these PEM authorities"),
        ("--tls-cert", "our PEM certificate chain, for a server that requires one"),
        ("--tls-key", "its PEM key"),
    ):
        add(option, type=Path, metavar="FILE", help=purpose)
    add("--tls-server-name", default="", metavar="NAME", help="to expect in its certificate")
    add("--timeout", type=duration, default=10.0, metavar="DURATION", help="for each call (10s)")


def open_source(
    args: argparse.Namespace, *, every_owner: bool = False
) -> AbstractContextManager[Source]:
    """Opens what the options name. A call that fails leaves the block as an `InputError`.

    `every_owner` also reads a cluster's kinds that only passed-over references name.
    """
    log_as_command()
    others = names_files(args) or names_cluster(args)
    if others or args.history:
        if args.server or (others and args.history):
            raise InputError("choose one of --server, --history, --demo, --snapshot and a cluster")
        from resolver.cli.local_source import open_local

        return open_local(args, every_owner)
    if args.rules:
        raise InputError("a server has its own rules; --rules needs --snapshot or --kubeconfig")
    from resolver.cli.server_source import open_server

    return open_server(args, args.server or os.environ.get("RESOLVER_SERVER") or _DEFAULT_SERVER)


def json_line(message: Message, **more: str) -> str:
    """The message on one line, with `more` as further fields."""
    from google.protobuf.json_format import MessageToDict

    fields: dict[str, Any] = MessageToDict(message, preserving_proto_field_name=True)
    # Maps come in an order that differs from run to run.
    return json.dumps(fields | more, separators=(",", ":"), sort_keys=True)
