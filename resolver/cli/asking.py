"""Whom `lookup`, `explain` and `audit` ask: a server, a snapshot, or a cluster directly."""

import argparse
import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from google.protobuf.message import Message

from resolver.cli.logs import log_as_command
from resolver.cli.source_options import add_source_options, load_files, names_cluster, names_files
from resolver.cli.values import duration, key_text
from resolver.core.errors import InputError

if TYPE_CHECKING:
    from resolver.client import Client
    from resolver.core.resolver import Resolver

_DEFAULT_SERVER = "127.0.0.1:50051"


def add_asking_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", choices=("table", "json"), default="table", help="json is one a line"
    )
    parser.add_argument(
        "--cluster", type=key_text, default="", metavar="NAME", help="search only this cluster"
    )
    add_source_options(parser)
    add = parser.add_argument_group("asking a server (the default)").add_argument
    add("--server", metavar="HOST:PORT", help=f"(RESOLVER_SERVER, or else {_DEFAULT_SERVER})")
    for option, purpose in (
        ("--tls-ca", "use TLS, and trust these PEM authorities"),
        ("--tls-cert", "our PEM certificate chain, for a server that requires one"),
        ("--tls-key", "its PEM key"),
    ):
        add(option, type=Path, metavar="FILE", help=purpose)
    add("--tls-server-name", default="", metavar="NAME", help="to expect in its certificate")
    add("--timeout", type=duration, default=10.0, metavar="DURATION", help="for each call (10s)")


@contextlib.contextmanager
def asking_server(args: argparse.Namespace) -> "Iterator[Client]":
    import grpc

    from resolver.client import Client, ResolverError, Tls

    address = args.server or os.environ.get("RESOLVER_SERVER") or _DEFAULT_SERVER
    settings = (args.tls_ca, args.tls_cert, args.tls_key, args.tls_server_name)
    try:
        tls = Tls(*settings) if any(settings) else None
        with Client(address, tls=tls, timeout=args.timeout) as client:
            yield client
    except ResolverError as error:
        raise InputError(str(error)) from None
    except grpc.RpcError as error:
        raise InputError(str(ResolverError.of(address, error, tls))) from None


def local_resolver(args: argparse.Namespace, *, every_owner: bool = False) -> "Resolver | None":
    """None where a server is to be asked."""
    log_as_command()
    if not (names_files(args) or names_cluster(args)):
        if args.rules:
            raise InputError("a server has its own rules; --rules needs --snapshot or --kubeconfig")
        return None
    if args.server:
        raise InputError("choose one of --server, --demo, --snapshot and a cluster")
    resolver = _read(args, every_owner)
    if args.cluster and args.cluster not in resolver.stores:
        raise InputError(f"no cluster is named {args.cluster!r}")
    return resolver


def _read(args: argparse.Namespace, every_owner: bool) -> "Resolver":
    from resolver.core.resolver import Resolver
    from resolver.sources.files.rules_file import load_rules

    rules = load_rules(args.rules)
    if names_files(args):
        return Resolver(rules, [load_files(args, rules)])
    from resolver.sources.kube.targets import find_targets

    targets = find_targets(args.kubeconfig, args.context, args.namespace)
    from resolver.sources.kube.once import read_once

    return read_once(rules, targets, every_owner=every_owner)


def json_line(message: Message, **more: str) -> str:
    """The message on one line, with `more` as further fields."""
    import json

    from google.protobuf.json_format import MessageToDict

    fields: dict[str, Any] = MessageToDict(message, preserving_proto_field_name=True)
    # Maps come in an order that differs from run to run.
    return json.dumps(fields | more, separators=(",", ":"), sort_keys=True)
