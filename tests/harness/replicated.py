"""Two servers that share a database."""

import contextlib
import http.client
import json
import signal
import ssl
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from harness.cluster import free_port
from harness.daemon import Config
from harness.server import Job, Server, wait_for


class Member(Server):
    """A server with fixed ports, which is told of its database by the environment."""

    def __init__(
        self, url: str, *arguments: str | Path, config: Config | None, tls: tuple[Path, Path] | None
    ) -> None:
        self.port = free_port()
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.port}"
        self.grpc = f"127.0.0.1:{free_port()}"
        self._trust = tls and ssl.create_default_context(cafile=tls[0])
        flags: list[str | Path] = ["--listen", f"127.0.0.1:{self.port}", "--grpc-listen", self.grpc]
        if tls:
            flags += ["--tls-cert", tls[0], "--tls-key", tls[1]]
        super().__init__(*flags, *arguments, config=config, env={"BERTH_DATABASE": url})

    def probe(self, target: str, timeout: float = 30) -> tuple[int, str]:
        """The status is 0 if it does not answer."""
        connection = (
            http.client.HTTPSConnection(
                "127.0.0.1", self.port, timeout=timeout, context=self._trust
            )
            if self._trust
            else http.client.HTTPConnection("127.0.0.1", self.port, timeout=timeout)
        )
        with contextlib.closing(connection):
            try:
                connection.request("GET", target)
                reply = connection.getresponse()
                return reply.status, reply.read().decode()
            except (OSError, http.client.HTTPException):
                return 0, ""

    def leads(self) -> bool:
        return self.probe("/leaderz", 1)[0] == 200

    def stands_by(self) -> bool:
        return "ask the leader" in self.probe("/leaderz", 1)[1]

    def freeze(self) -> None:
        assert self.process
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        assert self.process
        self.process.send_signal(signal.SIGCONT)


class Pair:
    """`with` starts both. The first then leads, and `cli` is a client that knows both."""

    def __init__(
        self,
        url: str,
        *arguments: str | Path,
        config: Config | None = None,
        tls: tuple[Path, Path] | None = None,
    ) -> None:
        self.members = [Member(url, *arguments, config=config, tls=tls) for _ in range(2)]
        self.grpc = ",".join(member.grpc for member in self.members)
        self.env = {"BERTH_SERVER": ",".join(member.url for member in self.members)}
        if tls:
            self.env["BERTH_CA_FILE"] = str(tls[0])

    def __enter__(self) -> Self:
        try:
            for member in self.members:
                member.start()
            made = self.settle()[0].cli("token", "create", "--role", "operator")
        except BaseException:
            self.__exit__()
            raise
        self.env["BERTH_TOKEN"] = made.stdout.strip()
        return self

    def __exit__(self, *_: object) -> None:
        for member in self.members:
            member.discard()
            member.close()

    def log(self) -> str:
        return "".join(f"--- log of {member.url}\n{member.log()}" for member in self.members)

    def leader(self) -> Member:
        return wait_for(lambda: [each for each in self.members if each.leads()], "a leader")[0]

    def settle(self) -> tuple[Member, Member]:
        """The leader and the standby, once there are both."""

        def roles() -> tuple[Member, Member] | None:
            for member in self.members:
                assert member.running(), f"a server has exited:\n{member.log()}"
            first, second = self.members
            orders = ((first, second), (second, first))
            return next((two for two in orders if two[0].leads() and two[1].stands_by()), None)

        return wait_for(roles, "a leader and a standby")

    def cli(
        self, *arguments: str | int | Path, env: Mapping[str, str] | None = None, **options: Any
    ) -> subprocess.CompletedProcess[str]:
        return self.members[0].cli(*arguments, env=self.env | dict(env or {}), **options)

    def spawn(
        self, *arguments: str | int | Path, **options: Any
    ) -> contextlib.AbstractContextManager[subprocess.Popen[bytes]]:
        return self.members[0].spawn(*arguments, env=self.env, **options)

    def job(self, number: int) -> Job:
        job: Job = json.loads(self.cli("show", number, "-o", "json").stdout)
        return job
