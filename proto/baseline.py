#!/usr/bin/python3
"""Checks the schema against baseline.txt, which lists all that clients and stored data rely on."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from generator import model

HERE = Path(__file__).resolve().parent


def describe_field(message: str, field: model.Field) -> Iterator[str]:
    kind = field.type
    if field.is_map:
        kind = f"repeated {message}.{field.name.title().replace('_', '')}Entry"
    elif field.is_list:
        kind = f"repeated {kind}"
    elif field.oneof:
        kind = f"optional {kind}" if field.oneof.startswith("_") else f"{kind} in {field.oneof}"
    usual = re.sub("_(.)", lambda match: match[1].upper(), field.name)
    json_name = "" if field.json_name == usual else f" as {field.json_name}"
    yield f"{message}.{field.name}: field {field.number}, {kind}{json_name}"
    if field.shorthand:
        yield f"{message}.{field.name}: shorthand {field.shorthand}"


def describe_method(method: model.Method) -> Iterator[str]:
    name = f"{method.service}.{method.name}"
    takes = "stream " * method.streams_requests + method.request
    gives = "stream " * method.streams_replies + method.reply
    yield f"{name}: method from {takes} to {gives}"
    if method.path:
        yield f"{name}: route {method.verb} {method.path}, body {method.body or '-'}"


def promises_of(schema: model.Schema) -> Iterator[str]:
    for enum in schema.enums.values():
        yield from (f"{enum.name}.{name}: value {number}" for name, number in enum.values.items())
    for message in schema.messages.values():
        yield f"{message.name}: message"
        for field in message.fields:
            yield from describe_field(message.name, field)
    for method in schema.methods:
        yield from describe_method(method)


def listed(heading: str, promises: set[str]) -> str:
    return "\n  ".join([heading, *sorted(promises)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--update", action="store_true", help="record what has been added")
    parser.add_argument(
        "--unreleased", action="store_true", help="also drop promises, which no release has made"
    )
    parser.add_argument("--folder", type=Path, default=HERE, help="with berth/ and baseline.txt")
    options = parser.parse_args()

    baseline = options.folder / "baseline.txt"
    promised = set(baseline.read_text().splitlines())
    present = set(promises_of(model.load(options.folder)))
    if (broken := promised - present) and not (options.update and options.unreleased):
        sys.exit(
            listed("This breaks clients or stored data. Put these back, and only add:", broken)
        )
    if options.update:
        baseline.write_text("".join(f"{promise}\n" for promise in sorted(present)))
    elif added := present - promised:
        sys.exit(listed("Run `proto/baseline.py --update`, to protect these too:", added))


if __name__ == "__main__":
    main()
