"""Between Python's values and the API's JSON."""

from __future__ import annotations

import dataclasses
import functools
import json
import numbers
import os
import re
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta, timezone
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from ._errors import InvalidError
from .messages import Job

T = TypeVar("T")

# Python keeps a byte that is not UTF-8 as U+DC00 plus its value, and the API as U+10FF00 plus it.
_RAW_BYTES = {0xDC00 + byte: 0x10FF00 + byte for byte in range(0x80, 0x100)}
_RESTORED_BYTES = {theirs: ours for ours, theirs in _RAW_BYTES.items()}


def duration(seconds: float) -> str:
    return f"{seconds:.3f}".rstrip("0").rstrip(".") + "s"


def _indices(indices: range) -> str:
    if not indices or indices.step < 0:
        raise InvalidError(f"{indices} is empty or runs backwards", "array")
    return f"{indices[0]}-{indices[-1]}" + (f":{indices.step}" if indices.step > 1 else "")


def to_plain(value: object, field: str = "") -> Any:
    """The value with only JSON's types in it. Numbers become text, which keeps their spelling."""
    if value is None or isinstance(value, (str, bool)):
        return value
    if isinstance(value, numbers.Number):
        return str(value)
    if isinstance(value, (os.PathLike, bytes)):
        return os.fsdecode(value)
    if isinstance(value, timedelta):
        return duration(value.total_seconds())
    if isinstance(value, Job):
        return str(value.id)
    if isinstance(value, range) and field == "array":
        return _indices(value)
    if isinstance(value, Mapping):
        prefix = f"{field}." if field else ""
        return {str(key): to_plain(item, f"{prefix}{key}") for key, item in value.items()}
    if isinstance(value, Sequence):
        return [to_plain(item, f"{field}[{i}]") for i, item in enumerate(value)]
    raise InvalidError(f"this takes text, a number or a list, not {type(value).__name__}", field)


def to_json(plain: object) -> bytes:
    return to_utf8(json.dumps(plain, ensure_ascii=False))


def to_utf8(text: str) -> bytes:
    try:
        return text.translate(_RAW_BYTES).encode()
    except UnicodeEncodeError as error:
        half = error.object[error.start]
        raise InvalidError(f"{half!r} is half of a surrogate pair: give whole characters") from None


@functools.cache
def _fields(kind: type) -> list[tuple[str, str, Any]]:
    """Each field's name here and in JSON, and its type."""
    return [
        (name, re.sub("_(.)", lambda match: match[1].upper(), name), hint)
        for name, hint in get_type_hints(kind).items()
    ]


def _time(text: str) -> datetime:
    # Before 3.11, fromisoformat takes neither a Z nor nanoseconds.
    whole, _, fraction = text.removesuffix("Z").partition(".")
    microsecond = int(fraction[:6].ljust(6, "0"))
    return datetime.fromisoformat(whole).replace(microsecond=microsecond, tzinfo=timezone.utc)


def _decode_spec(value: Any, hint: Any) -> Any:
    """A typed dict's values stay as they came, so that it can be submitted again."""
    if isinstance(value, str):
        return value.translate(_RESTORED_BYTES)
    if isinstance(value, list):
        return [_decode_spec(item, get_args(hint)[0]) for item in value]
    if not isinstance(value, dict):
        return value
    if get_origin(hint) is Mapping:
        return {key: _decode_spec(item, str) for key, item in value.items()}
    return {
        name: _decode_spec(value[key], kind)
        for name, key, kind in _fields(hint)
        if value.get(key) not in (None, [], {})
    }


def _decode(value: Any, hint: Any) -> Any:
    origin = get_origin(hint)
    if origin is Union:
        return None if value is None else _decode(value, get_args(hint)[0])
    if origin is list:
        return [_decode(item, get_args(hint)[0]) for item in value or []]
    if origin is dict:
        return {key: _decode(item, get_args(hint)[1]) for key, item in (value or {}).items()}
    if origin is Literal:
        return value
    if hint in (str, int, float, bool):
        return hint() if value is None else hint(value)
    if hint is datetime:
        return _time(value)
    if dataclasses.is_dataclass(hint):
        return decode(value, cast("type[object]", hint))
    return _decode_spec(value, hint)


def decode(reply: Mapping[str, Any], kind: type[T]) -> T:
    """A newer server's fields are left out, and those that an older one lacks are empty."""
    fields = _fields(cast(Any, kind))
    return kind(**{name: _decode(reply.get(key), hint) for name, key, hint in fields})
