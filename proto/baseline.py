#!/usr/bin/python3
"""Checks the schema against baseline.txt, which lists all that clients and stored data rely on."""

import argparse
import importlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent


def load_files(folder: Path) -> dict[str, Any]:
    """The descriptors of Berth's own files, by path. Those in bridges/ are other systems'."""
    paths = sorted(path.relative_to(folder) for path in folder.glob("berth/**/*.proto"))
    with tempfile.TemporaryDirectory() as generated:
        subprocess.run(["protoc", f"--python_out={generated}", *paths], cwd=folder, check=True)
        sys.path.insert(0, generated)
        modules = [
            importlib.import_module(".".join(p.with_suffix("").parts) + "_pb2") for p in paths
        ]
    return {module.DESCRIPTOR.name: module.DESCRIPTOR for module in modules}


def describe_field(field: Any, options: Any) -> Iterator[str]:
    named = field.message_type or field.enum_type
    scalars = {getattr(field, name): name[5:].lower() for name in dir(field) if name[:5] == "TYPE_"}
    kind = named.full_name if named else scalars[field.type]
    if field.label == field.LABEL_REPEATED:
        kind = f"repeated {kind}"
    elif oneof := field.containing_oneof:
        kind = f"optional {kind}" if oneof.name.startswith("_") else f"{kind} in {oneof.name}"
    json_name = "" if field.json_name == field.camelcase_name else f" as {field.json_name}"
    yield f"{field.full_name}: field {field.number}, {kind}{json_name}"
    if shorthand := field.GetOptions().Extensions[options["shorthand"]]:
        yield f"{field.full_name}: shorthand {shorthand}"


def describe_types(scope: Any, messages: Any, options: Any) -> Iterator[str]:
    for enum in scope.enum_types_by_name.values():
        for value in enum.values:
            yield f"{enum.full_name}.{value.name}: value {value.number}"
    for message in messages.values():
        yield f"{message.full_name}: message"
        for field in message.fields:
            yield from describe_field(field, options)
        yield from describe_types(message, message.nested_types_by_name, options)


def describe_methods(service: Any, options: Any) -> Iterator[str]:
    for method in service.methods:
        takes = "stream " * method.client_streaming + method.input_type.full_name
        gives = "stream " * method.server_streaming + method.output_type.full_name
        yield f"{method.full_name}: method from {takes} to {gives}"
        route = method.GetOptions().Extensions[options["route"]]
        if route.path:
            yield f"{method.full_name}: route {route.verb} {route.path}, body {route.body or '-'}"


def promises_of(folder: Path) -> set[str]:
    files = load_files(folder)
    options = files["berth/v1/options.proto"].extensions_by_name
    promises: set[str] = set()
    for file in files.values():
        promises.update(describe_types(file, file.message_types_by_name, options))
        for service in file.services_by_name.values():
            promises.update(describe_methods(service, options))
    return promises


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
    present = promises_of(options.folder)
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
