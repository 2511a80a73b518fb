"""A running `berth demo`."""

import contextlib
import json
import re
import subprocess
from collections.abc import Iterator
from typing import Any

from harness.rest import Rest
from harness.server import Job, Server, read_until


class Demo:
    """`user` has a state folder with no server, and is pointed at the demo by its export line."""

    def __init__(self, user: Server, process: subprocess.Popen[bytes]) -> None:
        assert process.stdout
        self.user, self.process = user, process
        self.welcome = read_until(process.stdout, b"Ctrl-C").decode()
        (line,) = re.findall(r"export (.*)", self.welcome)
        (self.link,) = re.findall(r"http://\S+#token=\S+", self.welcome)
        self.env = dict(setting.split("=") for setting in line.split())
        address = self.env["BERTH_SERVER"].removeprefix("http://")
        self.rest = Rest(user, address, self.env["BERTH_TOKEN"])

    def cli(self, *words: str | int, **options: Any) -> subprocess.CompletedProcess[str]:
        return self.user.cli(*words, env=self.env, **options)

    def jobs(self, *flags: str) -> list[Job]:
        jobs: list[Job] = json.loads(self.cli("ls", "-o", "json", *flags).stdout)["jobs"]
        return jobs


@contextlib.contextmanager
def serve(*flags: str | int) -> Iterator[Demo]:
    with contextlib.closing(Server()) as user:
        env = {"TMPDIR": str(user.folder)}
        with user.spawn("demo", "--no-browser", *flags, env=env) as process:
            yield Demo(user, process)
