"""A job on its way to the server."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Optional, Union

from . import _command
from ._discovery import FilePath, Local
from ._encoding import to_json, to_plain
from ._errors import InvalidError, RefusedError, RequestError, UnavailableError
from ._transport import Request, Transport
from .messages import Role

Source = Union[Mapping[str, object], FilePath, None]

_ROLE_FIELDS = Role.__annotations__.keys() - {"name", "topology"}
# What a keyword removes from the job that it overrides.
_DISPLACED = {"command": "args", "sync": "upload", "upload": "sync"}
# A request's headers may have 32 KiB, which includes its query.
_LONGEST_TARGET = 30_000


def _own_submitter() -> dict[str, object]:
    # An operator's shell may hold the database's password, which gives all rights over the server.
    env = [f"{name}={value}" for name, value in os.environ.items() if name != "BERTH_DATABASE"]
    # os.umask can only read it by changing it, under other threads' feet.
    status = Path("/proc/self/status")
    umask = re.findall(rb"Umask:\s*(\d+)", status.read_bytes()) if status.exists() else []
    return {"workdir": os.getcwd(), "env": env, "umask": int(umask[0], 8) if umask else None}


def _folded(name: str) -> str:
    """The server takes gpuType, gpu_type and gpu-type alike."""
    return re.sub("[-_]", "", name).lower()


def _merge(base: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    spellings = {_folded(name): name for name in base}
    for name in fields.keys() & _DISPLACED:
        merged.pop(spellings.get(_DISPLACED[name], ""), None)
    for name, value in fields.items():
        before = merged.pop(spellings.get(_folded(name), ""), None)
        both_maps = isinstance(before, dict) and isinstance(value, dict)
        merged[name] = {**before, **value} if both_maps else value
    return merged


def _override(base: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    """As flags override a file. They replace values and lists, and add to maps. A role's fields go
    to the only role, and `env` to each of several."""
    own = {name: value for name, value in fields.items() if value is not None}
    roles = own.get("roles", base.get("roles"))
    if roles and isinstance(roles, list) and all(isinstance(role, dict) for role in roles):
        moving = _ROLE_FIELDS if len(roles) == 1 else {"env"}
        moved = {name: own.pop(name) for name in moving & own.keys()}
        own["roles"] = [_merge(role, moved) for role in roles]
    return _merge(base, own)


class Submission:
    """Files and `sync` are left to the berth command, so that they have just one reader."""

    def __init__(self, transport: Transport, source: Source, fields: Mapping[str, object]) -> None:
        self._transport = transport
        self._file: Optional[str] = None
        self._fields: dict[str, Any] = to_plain(fields)
        if isinstance(source, Mapping):
            self._fields = _override(to_plain(source), self._fields)
        elif isinstance(source, (str, os.PathLike)):
            self._file = os.fspath(source)
            if not os.path.isfile(self._file):
                raise InvalidError(
                    f"there is no job file {self._file}: for a command, use command="
                )
        elif source is not None:
            raise TypeError("a job is a dict or a file's path: for a command, use command=")

    def dry_run(self) -> Any:
        """Returns the API's SubmitJobResponse."""
        if self._file is None:
            body = to_json(self._fields)
            request = Request("POST", "/v1/jobs", {"dryRun": True}, body, starts_server=True)
            return self._transport.call(request)
        replies = self._run_command("--dry-run")
        if len(replies) > 1:
            raise InvalidError(f"{self._file} has {len(replies)} jobs: give a file with one")
        return replies[0]

    def send(self, key: str) -> int:
        """Returns the job's number. Under the same key that is always the same."""
        if not key:
            raise InvalidError("it is empty: leave it out", "idempotency_key")
        if self._file is None and not (self._fields.get("sync") and "upload" not in self._fields):
            return self._post(key)
        # That gives errors their types, and keeps a batch from being submitted as one job.
        if self._file is None or b"---" in Path(self._file).read_bytes().replace(b"\0", b""):
            self.dry_run()
        return int(self._run_command(f"--idempotency-key={key}")[0]["id"])

    def _post(self, key: str) -> int:
        submitter = _own_submitter() if isinstance(self._transport.target, Local) else {}
        query = {f"submitter.{name}": value for name, value in submitter.items()}
        query["idempotencyKey"] = key
        request = Request("POST", "/v1/jobs", query, to_json(self._fields), starts_server=True)
        if len(request.target()) > _LONGEST_TARGET:
            # A batch has room for the environment in its body, but its reply has no advice.
            batch = {"jobs": [self._fields], "idempotencyKey": key, "submitter": submitter}
            request = Request("POST", "/v1/jobs:batch", {}, to_json(batch), starts_server=True)
        try:
            reply = self._transport.call(request)
        except RequestError as error:
            message, field = error.message, re.sub(r"^jobs\[0\]\.?", "", error.field)
            if isinstance(error, UnavailableError) and self._transport.has_answered:
                message += (
                    "\nThe job may have been submitted. To be sure of exactly one, submit it again "
                    f"with idempotency_key={key!r}"
                )
            raise type(error)(message, field, error.retry_after_seconds) from None
        for remark in reply.get("explanation", {}).get("advice", []):
            _command.log.warning("berth: %s", remark)
        return int(reply["ids"][0] if "ids" in reply else reply["job"]["id"])

    def _run_command(self, flag: str) -> list[Any]:
        if not _command.is_at_hand():
            remedy = "give the job as a dict" if self._file else "put the code in an image"
            what = "reading a job file" if self._file else "sync"
            raise RefusedError(f"{what} needs berth on the PATH: install it, or {remedy}")
        target = self._transport.target
        if self._file is None:
            return _command.run(target, "submit", [flag, "-f", "-"], to_json(self._fields))
        # So that a server which is away, or a bad token, gives its own kind of error.
        self._transport.call(Request("GET", "/v1/server", starts_server=True))
        arguments = [flag, f"--file={self._file}", *_command.flags_for(self._fields)]
        return _command.run(target, "submit", arguments)
