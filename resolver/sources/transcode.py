"""Turns a parsed JSON or YAML object into the protobuf that the API server would have sent."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any, TypeVar

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from resolver.wire import kubernetes_pb2 as wire

M = TypeVar("M", bound=Message)
Convert = Callable[[Any], Any]

_FAR_YEAR = re.compile(r"^(\d{5,}|0000|-\d+)-")
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class ShapeError(ValueError):
    """A field that we read holds something that it cannot."""

    def __init__(self, problem: str, path: str = "") -> None:
        super().__init__(f"{path} {problem}" if path else f"the object {problem}")
        self.problem, self.path = problem, path


def transcode(value: object, message_type: type[M]) -> M:
    return message_type(**_message_converter(message_type.DESCRIPTOR)(value))


@cache
def _message_converter(descriptor: Any) -> Convert:
    if descriptor is wire.Time.DESCRIPTOR:
        return _time
    if descriptor is wire.IntOrString.DESCRIPTOR:
        return _int_or_string
    if descriptor is wire.EphemeralContainer.DESCRIPTOR:
        container = _message_converter(wire.Container.DESCRIPTOR)
        return lambda value: {"inline": container(value)}
    fields = [(each.json_name, each.name, _field_converter(each)) for each in descriptor.fields]

    def convert(value: Any) -> dict[str, Any]:
        _require(value, dict, "a mapping")
        converted = {}
        for json_name, name, convert_field in fields:
            if (item := value.get(json_name)) is not None:
                try:
                    converted[name] = convert_field(item)
                except ShapeError as error:
                    raise ShapeError(
                        error.problem, f"{json_name}.{error.path}".rstrip(".")
                    ) from None
        return converted

    return convert


def _field_converter(field: Any) -> Convert:
    if field.message_type is not None and field.message_type.GetOptions().map_entry:
        item = _field_converter(field.message_type.fields_by_name["value"])
        return lambda value: {
            _text(key): item("" if each is None else each)
            for key, each in _require(value, dict, "a mapping").items()
        }
    one = _message_converter(field.message_type) if field.message_type else _SCALARS[field.type]
    if field.is_repeated:
        return lambda value: [one(e) for e in _require(value, list, "a list") if e is not None]
    return one


def _require(value: Any, kind: type, name: str) -> Any:
    if not isinstance(value, kind):
        raise ShapeError(f"is not {name}")
    return value


def _bytes(value: Any) -> bytes:
    if isinstance(value, dict | list):
        raise ShapeError("is not text")
    return str(value).encode(errors="replace")


def _text(value: Any) -> str:
    return value if isinstance(value, str) and value.isascii() else _bytes(value).decode()


def _integer(value: Any, bits: int) -> int:
    try:
        number = int(value)
    except (TypeError, ValueError, OverflowError):
        raise ShapeError("is not a whole number") from None
    if not -(1 << bits - 1) <= number < 1 << bits - 1:
        raise ShapeError("is out of range")
    return number


def _int_or_string(value: Any) -> dict[str, Any]:
    """A port's name always has a letter, so digits are a number even where YAML left them text."""
    text = _text(value)
    return {"int_val": _integer(text, bits=32)} if text.isdecimal() else {"str_val": text}


def _boolean(value: Any) -> bool:
    if (truth := _TRUTH.get(_text(value).lower())) is None:
        raise ShapeError("is not true or false")
    return truth


def _nearest_year(match: re.Match[str]) -> str:
    return "9999-" if int(match[1][:20]) > 0 else "1970-"


def _time(value: Any) -> dict[str, int]:
    try:
        # The API server can store, and will then write, a year that `datetime` cannot hold.
        moment = datetime.fromisoformat(_FAR_YEAR.sub(_nearest_year, _text(value).upper()))
        return {"seconds": int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())}
    except ValueError:
        raise ShapeError("is not an RFC 3339 time") from None


_SCALARS: dict[int, Convert] = {
    FieldDescriptor.TYPE_STRING: _text,
    FieldDescriptor.TYPE_BYTES: _bytes,
    FieldDescriptor.TYPE_INT32: partial(_integer, bits=32),
    FieldDescriptor.TYPE_INT64: partial(_integer, bits=64),
    FieldDescriptor.TYPE_BOOL: _boolean,
}
