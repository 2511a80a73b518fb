"""The REST API in OpenAPI 3.1."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from . import api_shapes as shapes
from .api_shapes import input_name, reference
from .json_values import Json, described
from .model import Method, Schema, short_name

INTRODUCTION = """\
Berth is a batch scheduler for GPU clusters. This describes its REST API.

Replies follow protobuf's JSON mapping: 64-bit numbers are strings, and bytes are base64. Later \
versions may add fields to them. Requests may also spell a field in snake_case, and an unknown \
field or parameter is refused. On the server's Unix socket no token is needed."""


class Failure(NamedTuple):
    code: str
    status: int
    meaning: str


FAILURES = [
    Failure("invalid", 400, "The request is malformed."),
    Failure("unauthenticated", 401, "The token is missing, unknown, expired or revoked."),
    Failure("denied", 403, "The caller may not do this."),
    Failure("not_found", 404, "There is no such thing."),
    Failure("conflict", 409, "It clashes with something that exists."),
    Failure("refused", 422, "It is well formed, but cannot be honoured."),
    Failure("exhausted", 429, "The caller or the server is at a limit."),
    Failure("internal", 500, "A fault in the server."),
    Failure("unavailable", 503, "Trying again later may work."),
]

# The server answers these itself, and to anyone.
PROBES = {
    "/healthz": ("CheckHealth", "Answers while the server runs."),
    "/readyz": ("CheckReady", "Fails while the server cannot schedule, or is a standby."),
    "/leaderz": ("CheckLeader", "Fails while the server is a standby."),
}

ERROR = "berth.v1.Error"
# No route gives it, but those who read `berth simulate -o json` want its type too.
REPORT = "berth.v1.SimulationReport"
TEXT: Json = {"text/plain": {"schema": {"type": "string"}}}
STREAM_FAILURE: Json = {
    "description": "The last message of a stream that failed after it had begun.",
    "type": "object",
    "properties": {"error": reference("Error")},
    "required": ["error"],
}


def _json(name: str) -> Json:
    return {"application/json": {"schema": reference(name)}}


def _failure(code: str) -> Json:
    return {"$ref": f"#/components/responses/{code}"}


def _failure_responses() -> Json:
    responses: Json = {
        each.code: {"description": each.meaning, "content": _json("Error")} for each in FAILURES
    }
    responses["exhausted"]["headers"] = {
        "Retry-After": {"description": "In seconds.", "schema": {"type": "integer"}}
    }
    responses["other"] = {
        "description": "The request is too large or too slow. The code is `invalid`.",
        "content": _json("Error"),
    }
    return responses


def _in_path(method: Method) -> list[str]:
    return re.findall(r"{(\w+)}", method.path)


def _body_type(schema: Schema, method: Method) -> str:
    if method.body == "*":
        return method.request
    return next(f.type for f in schema.messages[method.request].fields if f.name == method.body)


def _query(schema: Schema, message: str, prefix: str, without: list[str]) -> Iterator[Json]:
    for field in schema.messages[message].fields:
        name = prefix + field.json_name
        if field.name in without:
            continue
        if field.type in schema.messages:
            yield from _query(schema, field.type, f"{name}.", [])
        else:
            parameter = {"name": name, "in": "query", "schema": shapes.parameter_shape(field)}
            yield described(field.comment, parameter)


def _parameters(schema: Schema, method: Method) -> Iterator[Json]:
    for field in schema.messages[method.request].fields:
        if field.name in _in_path(method):
            place: Json = {"name": field.name, "in": "path", "required": True}
        elif field.name == "idempotency_key":
            place = {"name": "Idempotency-Key", "in": "header"}
        else:
            continue
        yield described(field.comment, {**place, "schema": shapes.parameter_shape(field)})
    if method.body != "*" and not method.streams_requests:
        without = [*_in_path(method), method.body, "idempotency_key"]
        yield from _query(schema, method.request, "", without)


def _success(method: Method) -> Json:
    reply = short_name(method.reply)
    if method.streams_requests:
        text = (
            f"A WebSocket. Each frame to the server is a {input_name(method.request)}, and each "
            f"from it a {reply} or, last, a StreamFailure."
        )
        return {"101": {"description": text}}
    if method.streams_replies:
        line = {"oneOf": [reference(reply), reference("StreamFailure")]}
        content = {"application/x-ndjson": {"schema": line}}
        text = "A stream, with one message on each line."
        if reply == "LogChunk":
            content |= TEXT
            text += " With `Accept: text/plain`, the replicas' raw bytes."
        return {"200": {"description": text, "content": content}}
    if reply == "Metrics":
        return {"200": {"description": "In Prometheus' text format.", "content": TEXT}}
    return {"200": {"description": "It worked.", "content": _json(reply)}}


def _summary(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).capitalize()


def _operation(schema: Schema, method: Method) -> Json:
    operation: Json = {
        "operationId": method.name,
        "summary": _summary(method.name),
        **described(method.comment, {}),
        "tags": [re.findall(r"[a-z]+", method.path.removeprefix("/v1"))[0]],
    }
    if parameters := list(_parameters(schema, method)):
        operation["parameters"] = parameters
    if method.body:
        content = _json(input_name(_body_type(schema, method)))
        operation["requestBody"] = {"required": method.body != "*", "content": content}
    failures = {str(each.status): _failure(each.code) for each in FAILURES}
    return operation | {"responses": _success(method) | failures | {"default": _failure("other")}}


def _probe(name: str, description: str) -> Json:
    return {
        "operationId": name,
        "summary": _summary(name),
        "description": description,
        "tags": ["probes"],
        "security": [],
        "responses": {
            "200": {"description": "All is well.", "content": TEXT},
            "503": _failure("unavailable"),
        },
    }


def _components(schema: Schema, methods: list[Method]) -> Json:
    named: Json = {"StreamFailure": STREAM_FAILURE}
    replies = [method.reply for method in methods if short_name(method.reply) != "Metrics"]
    for name in schema.reachable([ERROR, REPORT, *replies]):
        if name in schema.enums:
            named[short_name(name)] = shapes.enum_shape(schema.enums[name], in_requests=False)
        else:
            named[short_name(name)] = shapes.reply_shape(schema.messages[name])

    for name in schema.reachable(method.request for method in methods):
        if name in schema.enums:
            named[input_name(name)] = shapes.enum_shape(schema.enums[name], in_requests=True)
    bodies = {_body_type(schema, method): method for method in methods if method.body}
    frames = [method.request for method in methods if method.streams_requests]
    for name in schema.reachable([*bodies, *frames]):
        if name in schema.messages:
            whole = name in bodies and bodies[name].body == "*"
            without = _in_path(bodies[name]) if whole else []
            named[input_name(name)] = shapes.input_shape(schema.messages[name], without)
    return dict(sorted(named.items()))


def openapi(schema: Schema) -> Json:
    methods = [method for method in schema.methods if method.path]
    paths: Json = {}
    for method in methods:
        paths.setdefault(method.path, {})[method.verb.lower()] = _operation(schema, method)
    paths |= {path: {"get": _probe(*probe)} for path, probe in PROBES.items()}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Berth", "version": "1", "description": INTRODUCTION},
        "servers": [{"url": "/"}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": _failure_responses(),
            "schemas": _components(schema, methods),
        },
    }
