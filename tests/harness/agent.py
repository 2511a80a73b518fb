"""A real `berthd agent` on a state folder of its own."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.daemon import Config, Daemon
from harness.server import Server, berthd_for, wait_for

MACHINE = {"machine": {"cpu": 8, "memory": "32Gi", "gpus": 0}}


def grpc_address(server: Server) -> str:
    """Where a server that was started with --grpc-listen takes agents.

    It keeps that address when it is started again, also if it was given port 0.
    """
    address: str = json.loads(server.cli("server", "status", "-o", "json").stdout)["grpcListen"]
    server.command[server.command.index("--grpc-listen") + 1] = address
    return address


def join_token(server: Server, pool: str) -> str:
    return server.cli("token", "create", "--pool", pool).stdout.strip()


def agents_of(server: Server) -> dict[str, dict[str, Any]]:
    """`berth agents`, by name."""
    listed = json.loads(server.cli("agents", "-o", "json").stdout).get("agents", [])
    return {agent["name"]: agent for agent in listed}


class Agent(Daemon):
    """Runs `PREFIX berthd agent --name NAME ARGUMENTS` for a pool of `server`.

    `with` starts it and waits until it takes work. A machine's is --single-user, unless `arguments`
    have --shared or `single_user` is false. It dials `address`, by default the server's.
    Its folder is inside the server's, and goes with that.
    """

    def __init__(
        self,
        server: Server,
        name: str,
        *arguments: str | Path,
        pool: str = "default",
        config: Config | None = None,
        address: str | None = None,
        token: str | None = None,
        prefix: Sequence[str | Path] = (),
        env: Mapping[str, str] | None = None,
        single_user: bool = True,
    ) -> None:
        super().__init__(Path(tempfile.mkdtemp(prefix="agent-", dir=server.folder)), env)
        self.server = server
        self.name = name
        self.token = join_token(server, pool) if token is None else token
        berthd = berthd_for(arguments, config)
        self.command = [*prefix, berthd, "agent", "--state", self.state, "--name", name]
        self.command += ["--server", address or grpc_address(server), *arguments]
        is_machine = not {"--kubeconfig", "--backend"} & set(arguments)
        if is_machine and single_user and "--shared" not in arguments:
            self.command.append("--single-user")
        if config is not None or is_machine:
            self.configure(MACHINE if config is None else config)

    def launch(self) -> None:
        """Starts the process, and waits for nothing."""
        token = {"BERTH_TOKEN": self.token} if self.token else {}
        self._launch(self.server.environment(token | self._env))

    def start(self) -> None:
        greeting = "connected as agent "
        seen = len(self.log())
        self.launch()
        wait_for(lambda: not self.running() or greeting in self.log()[seen:], "the agent's link")
        if not self.running():
            raise RuntimeError(f"the agent exited:\n{self.log()}")
        self.name = self.log()[seen:].split(greeting)[1].split()[0]
        self.wait_until_ready()

    def status(self) -> dict[str, Any]:
        """Its entry in `berth agents`. Empty if it has none."""
        return agents_of(self.server).get(self.name, {})

    def wait_until_ready(self) -> None:
        def ready() -> bool:
            status = self.status()
            return bool(status.get("connected")) and not status.get("problem")

        wait_for(ready, f"agent {self.name} to take work")

    def wait_until_missed(self) -> None:
        wait_for(lambda: not self.status().get("connected"), f"agent {self.name} to be missed")

    def wait_for_log(self, text: str) -> None:
        wait_for(lambda: text in self.log(), f"agent {self.name} to say {text!r}")

    def send_signal(self, number: int) -> None:
        assert self.process
        self.process.send_signal(number)

    def wait(self) -> int:
        """Returns the exit code."""
        assert self.process
        return self.process.wait(60)

    def stop(self) -> int:
        """Sends SIGTERM, and returns the exit code. Its jobs go on."""
        self.send_signal(signal.SIGTERM)
        self.send_signal(signal.SIGCONT)
        try:
            return self.wait()
        finally:
            self.kill()

    def close(self) -> None:
        """Stops it, and has the server remove it, which ends the jobs that would outlive it."""
        if self.running():
            self.send_signal(signal.SIGCONT)
        if self.server.accepts():
            removed = self.server.cli("agents", "remove", self.name, check=False).returncode == 0
            if removed and self.process and self._has_replicas():
                if not self.running():
                    self.launch()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self.process.wait(20)
        if self.running():
            self.stop()

    def _has_replicas(self) -> bool:
        replicas = self.state / "replicas"
        return replicas.is_dir() and bool(os.listdir(replicas))
