"""A real PostgreSQL server of a test's own, on a free port of 127.0.0.1."""

import contextlib
import itertools
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Self

from harness.server import wait_for

SCRIPT = Path(__file__).with_name("postgres.sh")


def is_installed() -> bool:
    return bool(shutil.which("initdb") or list(Path("/usr/lib/postgresql").glob("*/bin/initdb")))


class Postgres:
    """Runs from `start` or `with`. `url` is an empty database, whose role is no superuser.

    Unless it is `durable` it does not sync, which only a power cut would notice. `parent` must be
    open to other accounts.
    """

    def __init__(self, *, durable: bool = False, parent: Path | None = None) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="berth-postgres-", dir=parent))
        self.password = secrets.token_hex(8)
        self.process: subprocess.Popen[bytes] | None = None
        self.url = ""
        self._durable = durable
        self._numbers = itertools.count()
        # Kept bound, so that the port stays this server's while it is down.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind(("127.0.0.1", 0))
        self.port: int = self._reservation.getsockname()[1]

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        def answers() -> bool:
            # It gives up while processes of a killed one linger.
            if not self.running():
                self._launch()
            return self._psql("SELECT 1", "postgres").returncode == 0

        try:
            wait_for(answers, "PostgreSQL to answer")
        except TimeoutError as error:
            raise RuntimeError(self.log()) from error
        if not self.url:
            self.sql(f"CREATE ROLE berth LOGIN PASSWORD '{self.password}'", "postgres")
            self.url = self.new_database()

    def _launch(self) -> None:
        options = ["-h", "127.0.0.1", "-p", str(self.port), *([] if self._durable else ["-F"])]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [SCRIPT, self.folder, *options], stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def stop(self) -> None:
        """Ends its connections and shuts it down, as a package upgrade does."""
        self._end(signal.SIGINT)

    def restart(self) -> None:
        self.stop()
        self.start()

    def kill(self) -> None:
        """kill -9 of all its processes. The next `start` recovers from the log."""
        assert self.process
        pid = self.process.pid
        self.process.send_signal(signal.SIGSTOP)
        children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True)
        for child in children.stdout.split():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(child), signal.SIGKILL)
        self._end(signal.SIGKILL)

    def close(self) -> None:
        self._end(signal.SIGQUIT)
        self._reservation.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _end(self, how: signal.Signals) -> None:
        if self.process:
            self.process.send_signal(how)
            self.process.wait(120)

    def new_database(self) -> str:
        """Returns the URL of another empty database."""
        name = f"berth{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name} OWNER berth", "postgres")
        return f"postgresql://berth:{self.password}@127.0.0.1:{self.port}/{name}"

    def sql(self, text: str, url: str | None = None) -> str:
        """Runs it as a superuser in that database, and returns rows as lines of `a|b`."""
        done = self._psql(text, (url or self.url).rpartition("/")[2])
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def _psql(self, text: str, name: str) -> subprocess.CompletedProcess[str]:
        place = ["-h", str(self.folder), "-p", str(self.port), "-U", "admin", "-d", name]
        return subprocess.run(["psql", "-XAtq", *place, "-c", text], capture_output=True, text=True)

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")
