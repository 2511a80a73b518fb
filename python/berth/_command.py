"""What is left to the berth command: starting a server, reading job files, syncing folders."""

from __future__ import annotations

import json
import logging
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ._discovery import Local, Target
from ._errors import InvalidError, RefusedError, UnavailableError

log = logging.getLogger("berth")


def is_at_hand() -> bool:
    return shutil.which("berth") is not None


def run(target: Target, verb: str, arguments: Sequence[str], stdin: bytes = b"") -> list[Any]:
    """Returns the JSON values that it prints."""
    env = dict(os.environ)
    if isinstance(target, Local):
        place = f"--state={target}"
    else:
        place = f"--server={target}"
        env.update(BERTH_TOKEN=target.current_token(), BERTH_CA_FILE=target.ca_file)
        env.pop("BERTH_TOKEN_FILE", None)
    command = ["berth", verb, place, "-o", "json", *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, env=env)
    remarks = [
        line.removeprefix("berth: ") for line in done.stderr.decode(errors="replace").splitlines()
    ]
    if done.returncode != 0:
        kind = InvalidError if done.returncode == 2 else RefusedError
        raise kind("\n".join(remarks) or f"berth {verb} exited with {done.returncode}")
    for remark in remarks:
        if not remark.startswith(("job ", "warning: ")):
            log.warning("berth: %s", remark)
    values, text = [], done.stdout.decode().strip()
    while text:
        value, end = json.JSONDecoder().raw_decode(text)
        values.append(value)
        text = text[end:].lstrip()
    return values


def start_server(local: Local, to_submit: bool) -> None:
    """berth does that, if the folder is one that may have a server in the background."""
    try:
        if to_submit:
            run(local, "submit", ["--dry-run", "--wait-for-nodes", "--cpu=1m", "--", "true"])
        else:
            run(local, "queues", [])
    except RefusedError as error:
        if not local.socket.exists() or error.message.startswith("no server"):
            raise UnavailableError(error.message) from None


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _flags(name: str, value: Any) -> Iterator[str]:
    flag = "--" + name.replace("_", "-")
    if name == "topology" and isinstance(value, dict):
        yield from (f"{flag}-{key}={item}" for key, item in value.items())
    elif isinstance(value, dict):
        yield from (f"{flag}={key}={_text(item)}" for key, item in value.items())
    elif isinstance(value, list) and value and not any(isinstance(each, dict) for each in value):
        yield from (f"{flag}={_text(item)}" for item in value)
    elif isinstance(value, list):
        raise InvalidError("this cannot override a file: put it there, or give a dict", name)
    else:
        yield f"{flag}={_text(value)}"


def flags_for(fields: Mapping[str, Any]) -> list[str]:
    """Each flag has the name of its field. The words of a command come last."""
    given = {name: value for name, value in fields.items() if value is not None}
    words = given.pop("command") if isinstance(given.get("command"), list) else []
    flags = [flag for name, value in given.items() for flag in _flags(name, value)]
    return [*flags, "--", *map(_text, words)] if words else flags
