"""JSON Schemas of the files that people write. They take what src/schema/fill.cc takes."""

from .json_values import INTEGER_RANGES, Json, described
from .model import NO_SHORTHAND, STRUCT, Field, Message, Schema, short_name

# Any scalar is read as its text.
TEXT = ["string", "number", "boolean"]

# A part of a pod, which is passed on as it is.
POD_PART: Json = {
    "type": [*TEXT, "array", "object"],
    "items": {"$ref": "#/definitions/PodPart"},
    "additionalProperties": {"$ref": "#/definitions/PodPart"},
    "propertyNames": {"pattern": "^([^$]|$)"},
}


def _any_case(word: str, between: str = "") -> str:
    return between.join(f"[{c.upper()}{c}]" if c.isalpha() else c for c in word)


def _spellings(field: Field) -> str:
    """gpuType is also gpu_type, gpu-type and GPUType."""
    return f"^{_any_case(field.name.replace('_', ''), '[-_]?')}$"


def _scalar(kind: str) -> Json:
    if kind == "string":
        return {"type": TEXT}
    if kind == "bool":
        words = "|".join(map(_any_case, ["true", "false", "yes", "no", "on", "off", "0", "1"]))
        pattern = rf"^\s*({words})\s*$"
        return {"type": ["boolean", "string", "integer"], "pattern": pattern, **_between(0, 1)}
    if kind == "double":
        pattern = r"^\s*-?([0-9]+\.?[0-9]*|\.[0-9]+)([Ee][-+]?[0-9]+)?\s*$"
        return {"type": ["number", "string"], "pattern": pattern}
    least, most = INTEGER_RANGES[kind]
    pattern = rf"^\s*{'[-+]' if least else '[+]'}?[0-9]+(\.0)?\s*$"
    return {"type": ["integer", "string"], "pattern": pattern, **_between(least, most)}


def _between(least: int, most: int) -> Json:
    return {"minimum": least, "maximum": most}


def _one_value(field: Field) -> Json:
    if "." not in field.type:
        return _scalar(field.type)
    if field.type == STRUCT:
        return {key: value for key, value in POD_PART.items() if key != "items"} | {
            "type": ["object"]
        }
    # In draft 7 a $ref hides its siblings.
    return {"type": ["object"], "allOf": [{"$ref": f"#/definitions/{short_name(field.type)}"}]}


def _field(field: Field) -> Json:
    value = _one_value(field)
    if field.is_map:
        value = {"type": ["object"], "additionalProperties": value}
    elif field.is_list:
        single = [] if field.shorthand == NO_SHORTHAND else TEXT
        value = {"type": ["array", *single], "items": value}
    # null stands for a field that is left out.
    return described(field.comment, {**value, "type": [*value["type"], "null"]})


def _message(message: Message, place: str) -> Json:
    fields = {
        "properties": {field.json_name: _field(field) for field in message.fields},
        "patternProperties": {
            _spellings(field): {"$ref": f"{place}/properties/{field.json_name}"}
            for field in message.fields
        },
        "additionalProperties": False,
    }
    return described(message.comment, fields)


def file_schema(schema: Schema, root: str, title: str, may_be_empty: bool) -> Json:
    """In draft 7, which most editors know."""
    messages = [schema.messages[name] for name in schema.reachable([root])]
    definitions = {
        short_name(message.name): _message(message, f"#/definitions/{short_name(message.name)}")
        for message in messages
        if message.name != root
    }
    if any(field.type == STRUCT for message in messages for field in message.fields):
        definitions["PodPart"] = POD_PART
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": title,
        "type": ["object", "null"] if may_be_empty else "object",
        **_message(schema.messages[root], "#"),
        "definitions": dict(sorted(definitions.items())),
    }
