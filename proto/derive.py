#!/usr/bin/python3
"""Writes the files that are derived from the schema. Run it after changing berth/v1."""

import argparse
import sys
from pathlib import Path

from generator import model
from generator.file_schemas import file_schema
from generator.json_values import to_text
from generator.openapi import openapi
from generator.python_types import python_types

HERE = Path(__file__).resolve().parent


def derive(schema: model.Schema) -> dict[str, str]:
    """Each file's text, by its path in the repository."""
    documents = {
        "openapi.json": openapi(schema),
        "job.schema.json": file_schema(schema, "berth.v1.JobSpec", "Berth job", False),
        "config.schema.json": file_schema(schema, "berth.v1.Config", "Berth config", True),
    }
    texts = {f"proto/derived/{name}": to_text(each) + "\n" for name, each in documents.items()}
    return texts | {"python/berth/messages.py": python_types(schema)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; fail if any is stale")
    options = parser.parse_args()

    stale = []
    for name, text in derive(model.load(HERE)).items():
        path = HERE.parent / name
        if path.exists() and path.read_text() == text:
            continue
        stale.append(name)
        if not options.check:
            path.write_text(text)
    if stale and options.check:
        sys.exit(f"Run proto/derive.py, and commit what it changes: {', '.join(stale)}")


if __name__ == "__main__":
    main()
