#!/usr/bin/python3
"""Makes the sample database of this build's schema version, and records what its server answered.

Run it once, in the change that adds a migration. A released version's sample is never remade.
"""

import base64
import contextlib
import gzip
import hashlib
import io
import json
import sqlite3
import sys
import tarfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from harness import Server  # noqa: E402
from harness.agent import Agent  # noqa: E402
from harness.rest import Rest  # noqa: E402

FOR_EVER = "36500d"
CONFIG = {
    "machine": {"name": "here", "cpu": 4, "memory": "16Gi", "gpus": 1, "gpuType": "h100"},
    "queues": [{"name": "research"}],
    "pools": [{"name": "lab"}],
    "retention": {"logs": FOR_EVER, "jobs": FOR_EVER, "audit": FOR_EVER},
}
FIRST_JOB = {"name": "first", "command": "echo out; printf 'err\\377' >&2", "gpus": 1}


def upload(user: Rest) -> str:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        entry = tarfile.TarInfo("hello.txt")
        entry.size = 6
        archive.addfile(entry, io.BytesIO(b"hello\n"))
    data = packed.getvalue()
    name = hashlib.sha256(data).hexdigest()
    part = {"size": len(data), "data": base64.b64encode(data).decode()}
    assert user.call("PUT", f"/v1/uploads/{name}", part)[0] == 200
    return name


def fill(server: Server, user: Rest) -> dict[str, int]:
    """Leaves a record of each kind, and jobs that have ended, run, wait and are held."""
    user.post("/v1/jobs", FIRST_JOB, {"Idempotency-Key": "first"})
    ended = [
        1,
        user.submit("echo again; exit 3", retries=1, queue="research"),
        user.submit("echo $RANK", replicas=2, env={"COLOUR": "blue"}),
        user.submit("echo task", array="0-2"),
    ]
    for number in ended:
        server.wait(number)
    operator = Rest(server)
    running = operator.over_tcp("user", "other").submit("sleep 1000")
    server.wait(running, "running")
    operator.post("/v1/nodes/here/drain", {"reason": "for the sample"})
    waiting = user.submit("cat hello.txt", upload=upload(user), waitForNodes=True, priority=-1)
    user.submit("true", after=[str(waiting)], waitForNodes=True)
    user.submit("true", array="0-99%2", after=[str(waiting)], waitForNodes=True)
    user.post(f"/v1/jobs/{user.submit('true', waitForNodes=True)}/hold")
    cancelled = user.submit("true", waitForNodes=True)
    user.post(f"/v1/jobs/{cancelled}/cancel")
    agent = Agent(server, "away", pool="lab", config={"machine": {"cpu": "1m", "gpus": 0}})
    agent.start()
    agent.stop()
    return {"running": running, "waiting": waiting, "last": cancelled}


def lasting(answer: Any) -> Any:
    """Without what follows the clock, or is worded afresh."""
    if isinstance(answer, list):
        return [lasting(item) for item in answer]
    if not isinstance(answer, dict):
        return answer
    passing = {
        "message",
        "estimate",
        "lastUseTime",
        *["reason"] * (answer.get("state") == "queued"),
    }
    return {key: lasting(value) for key, value in answer.items() if key not in passing}


def read(operator: Rest, target: str) -> Any:
    """A stream comes as a list."""
    with operator.open("GET", target) as reply:
        assert reply.status == 200, reply.read()
        return [json.loads(line) for line in reply] if "/logs" in target else json.load(reply)


def main() -> None:
    arguments = ["--listen", "127.0.0.1:0", "--grpc-listen", "127.0.0.1:0"]
    with Server(*arguments, config=CONFIG) as server:
        operator = Rest(server)
        user = operator.over_tcp("user", "sample")
        numbers = fill(server, user)
        targets = [
            "/v1/jobs?full=true&owner=sample",
            "/v1/jobs?full=true&array=4",
            "/v1/tokens",
            "/v1/audit",
        ]
        targets += [f"/v1/jobs/{number}/logs" for number in range(1, 5)]
        targets += ["/v1/usage?since=2020-01-01&by=queue&user=sample"]
        answers = {target: lasting(read(operator, target)) for target in targets}
        backup = server.folder / "sample.db"
        server.cli("server", "backup", backup)
        with contextlib.closing(sqlite3.connect(backup)) as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
        facts = {"config": CONFIG, "firstJob": FIRST_JOB, "token": user.token, **numbers}
        with (HERE / f"v{version}.db.gz").open("xb") as sample:
            sample.write(gzip.compress(backup.read_bytes(), mtime=0))
        (HERE / f"v{version}.json").write_text(json.dumps(facts | {"answers": answers}) + "\n")


if __name__ == "__main__":
    main()
