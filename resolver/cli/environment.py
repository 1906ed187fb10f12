"""Lets an environment variable, RESOLVER_<OPTION>, stand in for each option."""

import argparse
import os
from collections.abc import Iterable

from resolver.core.errors import InputError

_TRUTH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


class Repeated(argparse.Action):
    """Like `append`, but the command line replaces the environment's list, not adds to it."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        given = getattr(namespace, self.dest)
        setattr(namespace, self.dest, (*(() if given is self.default else given), values))


def variable(option: str) -> str:
    """The text of the variable that stands for an option, which is empty if it is not set."""
    return os.environ.get(_name(option), "").strip()


def _name(option: str) -> str:
    return "RESOLVER_" + option.lstrip("-").replace("-", "_").upper()


def read_environment(actions: Iterable[argparse.Action]) -> None:
    for action in actions:
        option = action.option_strings[-1]
        if text := variable(option):
            try:
                action.default = _value(action, text)
            except (argparse.ArgumentTypeError, InputError) as error:
                raise InputError(f"{_name(option)}: {error}") from None


def _value(action: argparse.Action, text: str) -> object:
    if action.nargs == 0:
        if text.lower() not in _TRUTH:
            raise InputError(f"{text!r} is not true or false")
        return _TRUTH[text.lower()]
    if action.choices and text not in action.choices:
        raise InputError(f"{text!r} is not one of {', '.join(action.choices)}")
    convert = action.type if callable(action.type) else str
    if isinstance(action, Repeated):
        return tuple(convert(each.strip()) for each in text.split(",") if each.strip())
    return convert(text)
