"""Chooses the command, loads only that one, and turns errors into one line and an exit status."""

import argparse
import importlib
import io
import os
import re
import signal
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn, cast

from resolver.core.errors import InputError, NotReadyError
from resolver.core.text import printable

_COMMANDS = {
    "serve": "watch a cluster and answer over gRPC",
    "lookup": "name the workload behind each key",
    "explain": "show how a key got its answer",
    "list": "list who holds or held each address",
    "enrich": "copy a log, adding the workload behind each row's keys",
    "audit": "list broken or doubtful owner references",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # argparse quotes the arguments that it refuses, and a URL may hold a password.
        message = re.sub(r"://[^\s']*(@|password=)[^\s']*", "://...", message)
        raise InputError(f"{message} (see `{self.prog} --help`)")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(version("workload-resolver"))
        parser.exit()


def main(argv: Sequence[str] | None = None) -> int:
    # gRPC's core would add its own lines to ours, and its fork handlers are of no use to us.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    # Names from a cluster may have letters that the locale's encoding lacks.
    cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    try:
        return _run(list(sys.argv[1:] if argv is None else argv))
    except BrokenPipeError:
        # Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (InputError, NotReadyError, OSError) as error:
        print(f"resolver: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Exception:
        # Python's own status for this, 1, would read as "not found".
        traceback.print_exc()
        return 2


def _run(argv: list[str]) -> int:
    parser = _Parser(
        prog="resolver",
        description="Names the Kubernetes workload behind an IP address, a pod or a container.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    parsers = {
        name: commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        for name, summary in _COMMANDS.items()
    }
    if not argv or argv[0] not in parsers:
        parser.parse_args(argv or ["--help"])
    command = importlib.import_module(f"resolver.cli.{argv[0]}")
    command.configure(parsers[argv[0]])
    return int(command.run(parsers[argv[0]].parse_intermixed_args(argv[1:])))
