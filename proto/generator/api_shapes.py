"""The API's messages in JSON Schema: as the server writes them, and as it reads them."""

from collections.abc import Collection

from .json_values import INTEGER_RANGES, Json, described
from .model import COMMAS, NO_SHORTHAND, TIMESTAMP, Enum, Field, Message, short_name

SCALARS: dict[str, Json] = {
    "string": {"type": "string"},
    "bytes": {"type": "string", "contentEncoding": "base64"},
    "bool": {"type": "boolean"},
    "double": {"type": "number", "format": "double"},
    "int32": {"type": "integer", "format": "int32"},
    "uint32": {"type": "integer", "format": "uint32", "minimum": 0},
    "int64": {"type": "string", "format": "int64", "pattern": "^-?[0-9]+$"},
    "uint64": {"type": "string", "format": "uint64", "pattern": "^[0-9]+$"},
    TIMESTAMP: {"type": "string", "format": "date-time"},
}


def reference(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def input_name(name: str) -> str:
    """A message that replies have too needs another name for its looser shape in requests."""
    short = short_name(name)
    return short if short.endswith(("Request", "Input")) else f"{short}Input"


def _collection(field: Field, value: Json) -> Json:
    if field.is_map:
        return {"type": "object", "additionalProperties": value}
    return {"type": "array", "items": value} if field.is_list else value


def _reply_field(field: Field) -> Json:
    value = SCALARS.get(field.type) or reference(short_name(field.type))
    return described(field.comment, _collection(field, value))


def reply_shape(message: Message) -> Json:
    """It is open, since later versions add fields."""
    shape: Json = {
        "type": "object",
        "properties": {field.json_name: _reply_field(field) for field in message.fields},
    }
    if required := [field.json_name for field in message.fields if not field.has_presence]:
        shape["required"] = required
    return described(message.comment, shape)


def _input_value(kind: str) -> Json:
    if kind == "string":
        return {"type": ["string", "number", "boolean"]}
    if kind in ("int64", "uint64"):
        return {**SCALARS[kind], "type": ["string", "integer"]}
    return SCALARS.get(kind) or reference(input_name(kind))


def _input_field(field: Field) -> Json:
    value = _input_value(field.type)
    shape = _collection(field, value)
    if field.shorthand != NO_SHORTHAND:
        meaning = "Items joined by commas." if field.shorthand == COMMAS else "A line for /bin/sh."
        shape = {"anyOf": [shape, described(meaning, {"type": ["string", "number"]})]}
    return described(field.comment, shape)


def input_shape(message: Message, without: Collection[str] = ()) -> Json:
    fields = [field for field in message.fields if field.name not in without]
    shape = {
        "type": "object",
        "properties": {field.json_name: _input_field(field) for field in fields},
        "additionalProperties": False,
    }
    return described(message.comment, shape)


def enum_shape(enum: Enum, in_requests: bool) -> Json:
    values = [value for value in enum.values if not (in_requests and value == "unspecified")]
    return described(enum.comment, {"type": "string", "enum": values})


def parameter_shape(field: Field) -> Json:
    """In a path or a query all is text, so there a 64-bit number is simply a number."""
    if field.type in INTEGER_RANGES:
        value = {**SCALARS[field.type], "type": "integer"}
        value.pop("pattern", None)
    else:
        value = SCALARS.get(field.type) or reference(input_name(field.type))
    return _collection(field, value)
