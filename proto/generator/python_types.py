"""The types of the Python package: dataclasses for replies, and typed dicts for jobs."""

import re
import textwrap
from collections.abc import Iterator

from .model import NO_SHORTHAND, TIMESTAMP, Enum, Field, Message, Schema, short_name

HEAD = '''\
"""What the server says of jobs, and what a job is made of.

proto/derive.py writes this file from the schema.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import PurePath
from typing import Literal, Optional, TypedDict, Union

'''

REPLIES = ["berth.v1.SubmitJobResponse"]
SPEC = "berth.v1.JobSpec"
SCALARS = {"string": "str", "bool": "bool", "double": "float", TIMESTAMP: "datetime"}
SCALARS |= dict.fromkeys(["int32", "uint32", "int64", "uint64"], "int")

# What a job's text fields take besides str. The package turns these into text.
ALSO_TAKES = {
    **dict.fromkeys(["gpus", "cpu", "resources", "limits"], ["float"]),
    **dict.fromkeys(["command", "args", "env"], ["float", "PurePath"]),
    **dict.fromkeys(["workdir", "sync"], ["PurePath"]),
    **dict.fromkeys(["time", "stall_timeout", "start_timeout", "warn_before"], ["timedelta"]),
    "array": ["range"],
    "after": ["int", "Job"],
}
# All of a job would fill a screen.
IN_REPR = {"Job": ["id", "name", "queue", "state", "reason"]}


def _union(types: list[str]) -> str:
    return types[0] if len(types) == 1 else f"Union[{', '.join(types)}]"


def _reply_type(field: Field) -> str:
    value = SCALARS.get(field.type) or short_name(field.type)
    if field.is_map:
        return f"dict[str, {value}]"
    if field.is_list:
        return f"list[{value}]"
    return f"Optional[{value}]" if field.has_presence else value


def _spec_type(field: Field) -> str:
    types = [SCALARS.get(field.type) or short_name(field.type), *ALSO_TAKES.get(field.name, [])]
    if field.is_map:
        return f"Mapping[str, {_union(types)}]"
    if field.is_list:
        single = types if field.name == "after" else types[:1]
        return _union([*single * (field.shorthand != NO_SHORTHAND), f"Sequence[{_union(types)}]"])
    return _union(types)


def _docstring(comment: str) -> Iterator[str]:
    if comment:
        text = '"""' + re.sub('^(?=")|(?<=")$', " ", comment) + '"""'
        yield textwrap.fill(text, 100, initial_indent="    ", subsequent_indent="    ")


def _class(message: Message, in_spec: bool) -> Iterator[str]:
    name = short_name(message.name)
    if in_spec:
        yield f"class {name}(TypedDict, total=False):"
    else:
        yield f"@dataclass(frozen=True)\nclass {name}:"
    yield from (f"{line}\n" for line in _docstring(message.comment))
    for field in message.fields:
        kind = _spec_type(field) if in_spec else _reply_type(field)
        hidden = name in IN_REPR and field.name not in IN_REPR[name]
        yield f"    {field.name}: {kind}" + " = field(repr=False)" * hidden
        yield from _docstring(field.comment)


def _literal(enum: Enum) -> Iterator[str]:
    yield f"{short_name(enum.name)} = Literal["
    yield from (f'    "{value}",' for value in enum.values)
    yield "]"


def python_types(schema: Schema) -> str:
    in_spec = schema.reachable([SPEC])
    blocks = [
        _literal(schema.enums[name])
        if name in schema.enums
        else _class(schema.messages[name], name in in_spec)
        for name in schema.reachable(REPLIES)
    ]
    return HEAD + "\n\n".join("\n".join(block) + "\n" for block in blocks)
