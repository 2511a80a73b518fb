"""The schema as plain records, read from protoc's descriptors."""

import importlib
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

TIMESTAMP = "google.protobuf.Timestamp"
STRUCT = "google.protobuf.Struct"
# As options.proto numbers them.
NO_SHORTHAND, COMMAS, SHELL = range(3)


@dataclass(frozen=True)
class Field:
    name: str
    json_name: str
    number: int
    # A scalar's name, as in "uint64", or the full name of a message or an enum. Of a map: its
    # values'.
    type: str
    is_list: bool
    is_map: bool
    # Without presence, a reply has the field even where it is zero or empty.
    has_presence: bool
    # It starts with _ for an `optional` field.
    oneof: str
    shorthand: int
    comment: str


@dataclass(frozen=True)
class Message:
    name: str
    fields: list[Field]
    comment: str


@dataclass(frozen=True)
class Enum:
    name: str
    values: dict[str, int]
    comment: str


@dataclass(frozen=True)
class Method:
    service: str
    name: str
    request: str
    reply: str
    streams_requests: bool
    streams_replies: bool
    # Its Route. They are empty if it has none.
    verb: str
    path: str
    body: str
    comment: str


@dataclass
class Schema:
    messages: dict[str, Message] = field(default_factory=dict)
    enums: dict[str, Enum] = field(default_factory=dict)
    methods: list[Method] = field(default_factory=list)

    def reachable(self, roots: Iterable[str]) -> list[str]:
        """These messages, and the messages and enums within them. Each follows those it holds."""
        seen: set[str] = set()

        def visit(name: str) -> Iterator[str]:
            if name in seen or not (name in self.messages or name in self.enums):
                return
            seen.add(name)
            if name in self.messages:
                for each in self.messages[name].fields:
                    yield from visit(each.type)
            yield name

        return [name for root in roots for name in visit(root)]


def short_name(name: str) -> str:
    """berth.v1.Job.State is JobState."""
    return "".join(name.split(".")[2:])


# A descriptor's place in its file: the numbers of the fields of descriptor.proto that lead to it,
# each with an index.
Place = tuple[int, ...]


class _FileReader:
    def __init__(self, file: Any, options: Any, schema: Schema) -> None:
        self._file, self._options, self._schema = file, options, schema
        self._comments = {
            tuple(location.path): " ".join(location.leading_comments.split())
            for location in file.source_code_info.location
        }

    def read(self) -> None:
        file = self._file
        self._read_enums(file.package, file.enum_type, (5,))
        self._read_messages(file.package, file.message_type, (4,))
        for i, service in enumerate(file.service):
            for j, method in enumerate(service.method):
                self._read_method(f"{file.package}.{service.name}", method, (6, i, 2, j))

    def _read_enums(self, scope: str, enums: Any, place: Place) -> None:
        for i, enum in enumerate(enums):
            name = f"{scope}.{enum.name}"
            values = {value.name: value.number for value in enum.value}
            self._schema.enums[name] = Enum(name, values, self._comments[(*place, i)])

    def _read_messages(self, scope: str, messages: Any, place: Place) -> None:
        for i, message in enumerate(messages):
            name = f"{scope}.{message.name}"
            self._read_enums(name, message.enum_type, (*place, i, 4))
            self._read_messages(name, message.nested_type, (*place, i, 3))
            fields = [
                self._field(each, message, name, (*place, i, 2, j))
                for j, each in enumerate(message.field)
            ]
            self._schema.messages[name] = Message(name, fields, self._comments.get((*place, i), ""))

    def _field(self, proto: Any, parent: Any, scope: str, place: Place) -> Field:
        in_oneof = proto.HasField("oneof_index")
        repeated = proto.label == proto.LABEL_REPEATED
        read = Field(
            name=proto.name,
            json_name=proto.json_name,
            number=proto.number,
            type=proto.type_name[1:] or proto.Type.Name(proto.type).removeprefix("TYPE_").lower(),
            is_list=repeated,
            is_map=False,
            has_presence=in_oneof or (proto.type == proto.TYPE_MESSAGE and not repeated),
            oneof=parent.oneof_decl[proto.oneof_index].name if in_oneof else "",
            shorthand=proto.options.Extensions[self._options.shorthand],
            comment=self._comments.get(place, ""),
        )
        entries = {f"{scope}.{each.name}" for each in parent.nested_type if each.options.map_entry}
        if read.type not in entries:
            return read
        _, value = self._schema.messages[read.type].fields
        return replace(read, type=value.type, is_list=False, is_map=True)

    def _read_method(self, service: str, proto: Any, place: Place) -> None:
        route = proto.options.Extensions[self._options.route]
        self._schema.methods.append(
            Method(
                service=service,
                name=proto.name,
                request=proto.input_type[1:],
                reply=proto.output_type[1:],
                streams_requests=proto.client_streaming,
                streams_replies=proto.server_streaming,
                verb=route.verb,
                path=route.path,
                body=route.body,
                comment=self._comments[place],
            )
        )


def _share_role_comments(schema: Schema) -> None:
    """A job repeats the fields of a role, under the same names and numbers, without their text."""
    role = schema.messages["berth.v1.Role"]
    comments = {(each.name, each.number): each.comment for each in role.fields}
    fields = schema.messages["berth.v1.JobSpec"].fields
    fields[:] = [
        replace(each, comment=comments.get((each.name, each.number), each.comment))
        for each in fields
    ]


def load(folder: Path) -> Schema:
    """Berth's own files under `folder`. Those in bridges/ are other systems'."""
    paths = sorted(str(path.relative_to(folder)) for path in folder.glob("berth/**/*.proto"))
    with tempfile.TemporaryDirectory() as scratch:
        described = Path(scratch, "descriptors")
        command = ["protoc", "--include_source_info", f"--descriptor_set_out={described}", *paths]
        subprocess.run(command, cwd=folder, check=True)
        # Only with their module loaded are Berth's options read.
        command = ["protoc", "-Iberth/v1", f"--python_out={scratch}", "options.proto"]
        subprocess.run(command, cwd=folder, check=True)
        sys.path.insert(0, scratch)
        options = importlib.import_module("options_pb2")
        sys.path.remove(scratch)
        descriptors = importlib.import_module("google.protobuf.descriptor_pb2")
        files = descriptors.FileDescriptorSet.FromString(described.read_bytes()).file
    schema = Schema()
    for file in files:
        _FileReader(file, options, schema).read()
    _share_role_comments(schema)
    return schema
