"""The options that say where the objects come from, shared by every command."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from resolver.cli.environment import Repeated
from resolver.core.errors import InputError
from resolver.history.location import Location

if TYPE_CHECKING:
    from resolver.core.rules import Rules
    from resolver.core.store.reader import Store


def add_source_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("where the objects come from").add_argument
    add(
        "--kubeconfig",
        default="",
        metavar="PATH",
        help="a kubeconfig, or a folder with one for each cluster",
    )
    add(
        "--context",
        action=Repeated,
        default=(),
        metavar="NAME",
        help="a context of the kubeconfig; repeat it for several clusters",
    )
    add(
        "-n",
        "--namespace",
        action=Repeated,
        default=(),
        metavar="NAME",
        help="watch only this namespace, which needs no ClusterRole; repeatable",
    )
    add(
        "--snapshot",
        type=Path,
        metavar="PATH",
        help="a file, or a folder of files, from `kubectl get -o yaml` or `-o json`",
    )
    add("--demo", action="store_true", help="the packaged demo cluster")
    add(
        "--history",
        type=Location,
        metavar="PATH|URL",
        help="a SQLite file or postgresql:// database with days of history; a server writes it",
    )
    add("--rules", type=Path, metavar="FILE", help="more rules for naming workloads")


def names_cluster(args: argparse.Namespace) -> bool:
    return bool(args.kubeconfig or args.context or args.namespace)


def names_files(args: argparse.Namespace) -> bool:
    if args.demo + bool(args.snapshot) + names_cluster(args) > 1:
        raise InputError(
            "choose one of --demo, --snapshot and a cluster (--kubeconfig, --context, --namespace)"
        )
    return bool(args.demo or args.snapshot)


def load_files(args: argparse.Namespace, rules: "Rules", name: str = "") -> "Store":
    from resolver.sources.files.snapshot import DEMO, load_snapshot

    return load_snapshot(args.snapshot or DEMO, rules, name)
