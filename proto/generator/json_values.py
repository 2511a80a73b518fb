"""What the descriptions in JSON Schema have in common."""

import json
from typing import Any

Json = dict[str, Any]

INTEGER_RANGES = {
    "int32": (-(2**31), 2**31 - 1),
    "uint32": (0, 2**32 - 1),
    "int64": (-(2**63), 2**63 - 1),
    "uint64": (0, 2**64 - 1),
}


def described(comment: str, schema: Json) -> Json:
    return {"description": comment, **schema} if comment else schema


def to_text(value: object, indent: str = "") -> str:
    """JSON with whatever is short on one line."""
    line, inner = json.dumps(value), indent + "  "
    if len(indent + line) <= 100 or not isinstance(value, dict | list):
        return line
    if isinstance(value, list):
        items, brackets = [to_text(item, inner) for item in value], "[]"
    else:
        items = [f"{json.dumps(key)}: {to_text(item, inner)}" for key, item in value.items()]
        brackets = "{}"
    return f"{brackets[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{brackets[1]}"
