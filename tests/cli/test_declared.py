"""One field gives an option its name, its reading, its help and its environment variable."""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from resolver.cli.declared import add_options, read_options
from resolver.cli.environment import read_environment
from resolver.server.declaring import option


@dataclass(frozen=True)
class Inner:
    key_file: Path | None = option(None, "a key")


@dataclass(frozen=True)
class Outer:
    wait: float = option(90, "how long ({default})")
    size: int = option(4, "how many ({default})")
    mode: Literal["a", "b"] = option("a", "which")
    token: tuple[str, ...] = option((), "a secret", "TEXT", secret=True)
    inner: Inner = Inner()


def parse(*arguments):
    parser = argparse.ArgumentParser(add_help=False)
    add_options(parser.add_argument_group("test"), Outer, "x_")
    read_environment(parser._actions)
    return read_options(Outer, parser.parse_args(arguments), "x_"), parser.format_help()


def test_defaults_reach_the_value_and_the_help():
    options, help = parse()
    assert options == Outer()
    for words in ("--x-wait DURATION", "(90s)", "(4)", "--x-mode {a,b}", "--x-key-file FILE"):
        assert words in help


def test_values_come_from_the_command_line_and_then_the_environment(monkeypatch):
    monkeypatch.setenv("RESOLVER_X_WAIT", "2m")
    monkeypatch.setenv("RESOLVER_X_SIZE", "5")
    options, _ = parse("--x-size=6", "--x-token=hunter2", "--x-token=b", "--x-key-file=k")
    assert options == Outer(120, 6, "a", ("hunter2", "b"), Inner(Path("k")))
    assert "hunter2" not in repr(options)
