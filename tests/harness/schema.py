"""The API's protobuf schema, compiled as the tests start."""

import functools
import subprocess
from typing import Any

from google.protobuf import descriptor_pb2, message_factory

from harness.server import REPOSITORY


@functools.cache
def message_classes() -> dict[str, Any]:
    """By name, without the package."""
    command = "protoc -Iproto --include_imports -o /dev/stdout berth/v1/api.proto"
    schema = subprocess.check_output(command.split(), cwd=REPOSITORY)
    classes = message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(schema).file)
    return {name.removeprefix("berth.v1."): type_ for name, type_ in classes.items()}
