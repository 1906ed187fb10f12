"""Turns the dataclasses that `resolver.server.declaring` describes into options, and back."""

import argparse
from dataclasses import Field, fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin

from resolver.cli.environment import Repeated
from resolver.cli.values import count, duration
from resolver.server.options import Address

T = TypeVar("T")

_ARGUMENTS_BY_TYPE: dict[object, dict[str, Any]] = {
    bool: {"action": "store_true"},
    int: {"type": count, "metavar": "N"},
    float: {"type": duration, "metavar": "DURATION"},
    str: {},
    Path: {"type": Path, "metavar": "FILE"},
    Address: {"type": Address.parse, "metavar": "IP:PORT"},
    tuple[str, ...]: {"action": Repeated},
}


def add_options(group: argparse._ArgumentGroup, declared: Any, prefix: str = "") -> None:
    """Adds an option for each field. With the prefix `otlp_`, `wait` becomes `--otlp-wait`."""
    for field in _option_fields(declared):
        if is_dataclass(field.type):
            add_options(group, field.type, prefix)
        else:
            group.add_argument("--" + (prefix + field.name).replace("_", "-"), **_arguments(field))


def read_options(declared: type[T], args: argparse.Namespace, prefix: str = "") -> T:
    """Builds the dataclass from parsed arguments, which runs its checks."""
    values = {}
    for field in _option_fields(declared):
        if isinstance(field.type, type) and is_dataclass(field.type):
            values[field.name] = read_options(field.type, args, prefix)
        else:
            values[field.name] = getattr(args, prefix + field.name)
    return declared(**values)


def _option_fields(declared: Any) -> list[Field[Any]]:
    return [field for field in fields(declared) if field.init]


def _arguments(field: Field[Any]) -> dict[str, Any]:
    """Returns what `add_argument` needs to know about the field."""
    value_type: object = field.type
    if isinstance(value_type, UnionType):
        value_type = get_args(value_type)[0]
    shown = f"{field.default:g}s" if value_type is float else field.default
    arguments = {"default": field.default, "help": field.metadata["help"].format(default=shown)}
    if get_origin(value_type) is Literal:
        arguments["choices"] = get_args(value_type)
    else:
        arguments |= _ARGUMENTS_BY_TYPE[value_type]
    if metavar := field.metadata["metavar"]:
        arguments["metavar"] = metavar
    return arguments
