#!/usr/bin/python3
"""How quickly a server on this machine runs jobs that do nothing, with durability on."""

import argparse
import contextlib
import http.client
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from harness import BUILD, Server  # noqa: E402
from harness.rest import Rest  # noqa: E402


def milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def measure_latency(server: Server, runs: int) -> None:
    env = server.environment()
    with (server.folder / "synced").open("wb", buffering=0) as file:

        def sync() -> None:
            file.write(bytes(4096))
            os.fsync(file.fileno())

        actions: dict[str, Callable[[], object]] = {
            "berth run -- true": lambda: subprocess.run(
                [BUILD / "berth", "run", "--", "true"], env=env, capture_output=True, check=True
            ),
            "true": lambda: subprocess.run(["true"], env=env, capture_output=True, check=True),
            "append 4 KiB, fsync": sync,
        }
        # In turns, so that all meet the same noise.
        rounds = [[milliseconds(action) for action in actions.values()] for _ in range(runs)]

    print(f"{f'{runs} runs, in ms':24}{'median':>8}{'90%':>8}{'99%':>8}{'max':>8}")
    for name, times in zip(actions, zip(*rounds, strict=True), strict=True):
        cuts = statistics.quantiles(times, n=100, method="inclusive")
        print(f"{name:24}{cuts[49]:8.2f}{cuts[89]:8.2f}{cuts[98]:8.2f}{max(times):8.2f}")


def run_through_berth(server: Server, jobs: int) -> None:
    with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
        connection.sock = Rest(server).connect()

        def call(verb: str, target: str, body: bytes | None = None) -> Any:
            connection.request(verb, target, body)
            reply = json.load(connection.getresponse())
            if "code" in reply:
                sys.exit(f"{verb} {target}: {reply}")
            return reply

        for _ in range(jobs):
            call("POST", "/v1/jobs", b'{"command": ["true"]}')
        newest_unfinished = "/v1/jobs?state=queued,starting,running,stopping&pageSize=1"
        while left := call("GET", newest_unfinished).get("jobs"):
            call("GET", f"/v1/jobs/{left[0]['id']}/wait")


def count_succeeded(server: Server) -> int:
    count, token = 0, ""
    while True:
        page = Rest(server).get(f"/v1/jobs?state=succeeded&pageToken={token}")
        count += len(page.get("jobs", []))
        if not (token := page.get("nextPageToken")):
            return count


def measure_rate(server: Server, jobs: int, slots: int) -> None:
    before = count_succeeded(server)
    berth = milliseconds(lambda: run_through_berth(server, jobs))
    if (succeeded := count_succeeded(server) - before) != jobs:
        sys.exit(f"only {succeeded} of {jobs} jobs succeeded")
    xargs = ["xargs", "-n1", f"-P{slots}", "true"]
    bare = milliseconds(lambda: subprocess.run(xargs, input=b"x\n" * jobs, check=True))
    print(f"{jobs} jobs on {slots} slots: {jobs * 1000 / berth:.0f} jobs/s", end="; ")
    print(f"xargs, which records nothing: {jobs * 1000 / bare:.0f} jobs/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300, help="of `berth run -- true`")
    parser.add_argument("--jobs", type=int, default=1000, help="in each measurement of the rate")
    parser.add_argument("--repeats", type=int, default=3, help="measurements of the rate")
    parser.add_argument("--slots", type=int, default=64)
    parser.add_argument("--folder", type=Path, default=BUILD, help="where the state is kept")
    options = parser.parse_args()

    file_system = subprocess.check_output(["stat", "-fc%T", options.folder], text=True).strip()
    if file_system in ("tmpfs", "ramfs"):
        sys.exit(f"{options.folder} is in memory, where fsync is free; give a --folder on a disk")
    config = {"machine": {"cpu": options.slots, "gpus": 0}}
    with Server(config=config, parent=options.folder.resolve()) as server:
        server.cli("run", "--", "true")
        measure_latency(server, options.runs)
        for _ in range(options.repeats):
            measure_rate(server, options.jobs, options.slots)


if __name__ == "__main__":
    main()
