#!/usr/bin/python3
"""Durable submissions a second, a server with a million waiting jobs, and a million that end."""

import argparse
import contextlib
import itertools
import os
import select
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from harness import BUILD, Server, wait_for  # noqa: E402
from harness.postgres import Postgres  # noqa: E402
from harness.rest import Rest  # noqa: E402

TEAMS = 10
BATCH = 1000
CONFIG = {
    "machine": {"name": "only", "cpu": 1, "gpus": 0},
    "queues": [{"name": f"queue{team}"} for team in range(TEAMS)] + [{"name": "rare"}],
}
# Some match many jobs, some only the oldest, and some none, though each half of them matches many.
LISTINGS = [
    "",
    "--user user3",
    "--queue queue3",
    "--status queued",
    "--user rare",
    "--queue rare",
    "--status running",
    "--user user3 --queue queue4",
    "--user user3 --status failed",
]


class Site:
    """A server whose one CPU is taken, so that jobs wait. Each team has a user and a queue."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.users = [Rest(server).over_tcp("user", f"user{team}") for team in range(TEAMS)]
        self.submitted = 0
        Rest(server).over_tcp("user", "rare").submit("exec sleep 3600", queue="rare")
        server.wait(1, "running")

    def request(self, team: int, jobs: int | None) -> bytes:
        """A batch of so many jobs, or a single one. Like the command line, it gives a key."""
        job = '{"name":"run-%d","queue":"queue%d","command":["python","train.py","--seed","%d"]}'
        numbers = range(self.submitted, self.submitted + (jobs or 1))
        self.submitted = numbers.stop
        body = ",".join(job % (number, team, number) for number in numbers)
        if jobs:
            body = f'{{"jobs":[{body}]}}'
        return (
            f"POST /v1/jobs{':batch' if jobs else ''} HTTP/1.1\r\nHost: localhost\r\n"
            f"Authorization: Bearer {self.users[team].token}\r\nIdempotency-Key: {uuid.uuid4()}\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}"
        ).encode()

    def submit(self, clients: int, jobs: int | None, go_on: Callable[[], bool]) -> float:
        """Each client waits for its answer before it asks again. Returns jobs a second."""
        teams = itertools.cycle(range(TEAMS))
        before, start = self.submitted, time.perf_counter()
        with contextlib.ExitStack() as stack:
            poller = stack.enter_context(select.epoll())
            waiting: dict[int, tuple[socket.socket, bytearray]] = {}

            def ask(client: socket.socket) -> None:
                if go_on():
                    client.sendall(self.request(next(teams), jobs))
                    waiting[client.fileno()] = (client, bytearray())

            for _ in range(clients):
                client = stack.enter_context(self.users[0].connect())
                poller.register(client, select.EPOLLIN)
                ask(client)
            while waiting:
                for descriptor, _ in poller.poll():
                    client, reply = waiting[descriptor]
                    reply += client.recv(1 << 16) or sys.exit("the server closed a connection")
                    if is_whole(reply):
                        del waiting[descriptor]
                        ask(client)
        return (self.submitted - before) / (time.perf_counter() - start)

    def kill_and_restart(self) -> float:
        """Returns the seconds until it lists jobs and schedules again."""
        self.server.kill()
        start = time.perf_counter()
        self.server.start()
        wait_for(lambda: not Rest(self.server).get("/v1/server").get("problem"))
        self.server.cli("ls")
        seconds = time.perf_counter() - start
        queues = Rest(self.server).get("/v1/queues")["queues"]
        if (waiting := sum(int(queue.get("queuedJobs", 0)) for queue in queues)) != self.submitted:
            sys.exit(f"{self.submitted} jobs were acknowledged, but {waiting} are waiting")
        return seconds

    def close(self) -> None:
        """Ends the one job that runs, without letting another start."""
        if self.server.running():
            Rest(self.server).post("/v1/nodes/only/drain", {})
            self.server.cli("cancel", 1)
            self.server.wait(1)
        self.server.discard()


def is_whole(reply: bytearray) -> bool:
    head, found, body = reply.partition(b"\r\n\r\n")
    if not found or len(body) < int(head.lower().split(b"content-length:")[1].split()[0]):
        return False
    if not head.startswith(b"HTTP/1.1 200"):
        sys.exit(f"a submission was refused: {body.decode()}")
    return True


@contextlib.contextmanager
def open_site(database: str, folder: Path) -> Iterator[Site]:
    with contextlib.ExitStack() as stack:
        env = {}
        if database == "postgres":
            env["BERTH_DATABASE"] = stack.enter_context(Postgres(durable=True, parent=folder)).url
        server = Server("--listen", "127.0.0.1:0", config=CONFIG, env=env, parent=folder)
        stack.enter_context(server)
        yield stack.enter_context(contextlib.closing(Site(server)))


def within(seconds: float) -> Callable[[], bool]:
    deadline = time.perf_counter() + seconds
    return lambda: time.perf_counter() < deadline


def syncs_per_second(folder: Path) -> float:
    """What a server could reach by syncing each submission alone, and doing nothing else."""
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        count, go_on = 0, within(1)
        while go_on():
            file.write(bytes(4096))
            os.fsync(file.fileno())
            count += 1
    return count


def resident_megabytes(server: Server) -> float:
    assert server.process
    pages = int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def measure_listings(server: Server, runs: int) -> None:
    print(f"  {f'{runs} runs, in ms':44}{'median':>8}{'max':>8}{'rows':>8}")
    for words in ["--version", *(f"ls {listing}" for listing in LISTINGS)]:
        times = []
        for _ in range(runs):
            start = time.perf_counter()
            rows = len(server.cli(*words.split()).stdout.splitlines()[1:])
            times.append((time.perf_counter() - start) * 1000)
        print(f"  berth {words:38}{statistics.median(times):8.1f}{max(times):8.1f}{rows:8}")


def measure_database(database: str, options: argparse.Namespace) -> None:
    print(f"{database}; appending 4 KiB with fsync: {syncs_per_second(options.folder):.0f}/s")
    with open_site(database, options.folder) as site:
        for clients, seconds in (1, 1), (options.clients, options.seconds):
            rate = site.submit(clients, None, within(seconds))
            print(f"  single requests, {clients} at a time: {rate:.0f} jobs/s")
        if site.submitted < options.waiting:
            rate = site.submit(4, BATCH, lambda: site.submitted < int(options.waiting))
            print(f"  batches of {BATCH}, 4 at a time: {rate:.0f} jobs/s")
        print(f"  {site.submitted} jobs wait, in {resident_megabytes(site.server):.0f} MB")
        measure_listings(site.server, options.runs)
        rate = site.submit(options.clients, None, within(options.seconds))
        print(f"  single requests on top of those, {options.clients} at a time: {rate:.0f} jobs/s")
        print(f"  restart after kill -9: {site.kill_and_restart():.1f} s, with no job lost")


def measure_turnover(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        command = [str(BUILD / "turnover_bench"), f"{folder}/berth.db", str(options.finished)]
        subprocess.run(command, check=True)


def main() -> None:
    parts = ["sqlite", "postgres", "finished"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append", help="repeat for several")
    parser.add_argument("--waiting", type=int, default=1_000_000, help="jobs")
    parser.add_argument("--finished", type=int, default=1_000_000, help="jobs")
    parser.add_argument("--clients", type=int, default=128, help="that send single requests")
    parser.add_argument("--seconds", type=float, default=3, help="for which they do")
    parser.add_argument("--runs", type=int, default=10, help="of each listing")
    parser.add_argument(
        "--folder", type=Path, default=Path("/var/tmp"), help="open to all accounts"
    )
    options = parser.parse_args()

    file_system = subprocess.check_output(["stat", "-fc%T", options.folder], text=True).strip()
    if file_system in ("tmpfs", "ramfs"):
        sys.exit(f"{options.folder} is in memory, where fsync is free; give a --folder on a disk")
    options.folder = options.folder.resolve()
    for part in options.only or parts:
        if part == "finished":
            sys.stdout.flush()
            measure_turnover(options)
        else:
            measure_database(part, options)


if __name__ == "__main__":
    main()
