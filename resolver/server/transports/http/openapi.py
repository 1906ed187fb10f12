"""Makes the OpenAPI document, from the paths in openapi.yaml and the messages of the proto."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from resolver.v1 import resolver_pb2 as pb

Schema = dict[str, Any]

_PATHS = Path(__file__).with_name("openapi.yaml")
_SCHEMAS = "#/components/schemas/"
_WELL_KNOWN: dict[str, Schema] = {
    "Timestamp": {"type": "string", "format": "date-time"},
    "Duration": {"type": "string", "examples": ["2s"]},
}
_TIME_PARAMETER = {"type": "string", "description": "RFC 3339, Unix seconds, or 5m for ago."}


@cache
def document() -> bytes:
    text, messages = _PATHS.read_text(), dict(pb.DESCRIPTOR.message_types_by_name)
    messages["Row"] = pb.ListResponse.Row.DESCRIPTOR
    described: Schema = msgspec.yaml.decode(text)
    schemas: dict[str, Schema] = described["components"].setdefault("schemas", {})
    for name in re.findall(rf"{_SCHEMAS}(\w+)", text):
        _reference(messages[name], schemas)
    for operations in described["paths"].values():
        for operation in operations.values():
            if name := operation.pop("x-query", ""):
                parameters = [_parameter(field) for field in messages[name].fields]
                operation["parameters"] = parameters + operation.get("parameters", [])
    return msgspec.json.format(msgspec.json.encode(described)) + b"\n"


def _parameter(field: Any) -> Schema:
    is_time = field.message_type and field.message_type.name == "Timestamp"
    return {
        "name": field.name,
        "in": "query",
        "required": field.full_name == "resolver.v1.ResolveRequest.key",
        "schema": _TIME_PARAMETER if is_time else _value(field, {}),
    }


def _reference(message: Any, schemas: dict[str, Schema]) -> Schema:
    """Adds the schemas of a message and of all within it."""
    if message.name in _WELL_KNOWN:
        return _WELL_KNOWN[message.name]
    if message.name not in schemas:
        schema = schemas[message.name] = {"type": "object"}
        schema["properties"] = {field.name: _field(field, schemas) for field in message.fields}
    return {"$ref": _SCHEMAS + message.name}


def _field(field: Any, schemas: dict[str, Schema]) -> Schema:
    if field.message_type and field.message_type.GetOptions().map_entry:
        values = _value(field.message_type.fields_by_name["value"], schemas)
        return {"type": "object", "additionalProperties": values}
    value = _value(field, schemas)
    return {"type": "array", "items": value} if field.is_repeated else value


def _value(field: Any, schemas: dict[str, Schema]) -> Schema:
    if field.message_type:
        return _reference(field.message_type, schemas)
    if field.enum_type:
        return {"type": "string", "enum": [value.name for value in field.enum_type.values]}
    types = {field.TYPE_STRING: "string", field.TYPE_BOOL: "boolean", field.TYPE_UINT32: "integer"}
    return {"type": types[field.type]}
