"""A real berthd on a state folder of its own, and the berth command to drive it."""

import contextlib
import json
import os
import select
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, TypeVar

from harness.daemon import Config, Daemon

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BERTH_BUILD", REPOSITORY / "build/release")).resolve()
# Images need a static shim, which a sanitized build keeps in a folder apart.
FOR_IMAGES = BUILD / "static-shim" if (BUILD / "static-shim").exists() else BUILD
END_STATES = ("succeeded", "failed", "cancelled")
# No server or agent of a test uses this machine's container engine, unless its config names one.
os.environ["BERTH_CONTAINER_ENGINE"] = "none"

Job = dict[str, Any]
T = TypeVar("T")


def wait_for(probe: Callable[[], T | None], what: str = "a condition", timeout: float = 60) -> T:
    """Returns the first true value of `probe`."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return value


def read_until(pipe: IO[bytes], wanted: bytes) -> bytes:
    """Reads an unbuffered pipe or terminal until `wanted` has come, and returns all it read."""
    seen = b""
    while wanted not in seen:
        assert select.select([pipe], [], [], 60)[0], f"no {wanted!r} in {seen!r}"
        more = pipe.read(4096)
        assert more, f"no {wanted!r} in {seen!r}"
        seen += more
    return seen


def berthd_for(arguments: Sequence[str | Path], config: Config | None) -> Path:
    machine = config.get("machine", {}) if isinstance(config, dict) else {}
    uses_images = "--kubeconfig" in arguments or "containers" in machine
    return (FOR_IMAGES if uses_images else BUILD) / "berthd"


class Server(Daemon):
    """Runs `PREFIX berthd server --state STATE --single-user ARGUMENTS` from `start` or `with`.

    `env` is added to the server's environment. `folder` is scratch space that `close` removes.
    """

    def __init__(
        self,
        *arguments: str | Path,
        config: Config | None = None,
        prefix: Sequence[str | Path] = (),
        env: Mapping[str, str] | None = None,
        single_user: bool = True,
        parent: Path | None = None,
    ) -> None:
        super().__init__(Path(tempfile.mkdtemp(prefix="berth-", dir=parent)), env)
        self.socket = self.state / "berth.sock"
        berthd = berthd_for(arguments, config)
        self.command = [*prefix, berthd, "server", "--state", self.state, *arguments]
        if single_user:
            self.command.append("--single-user")
        if config is not None:
            self.configure(config)

    def environment(self, extra: Mapping[str, str] | None = None) -> dict[str, str]:
        """An environment in which berth finds this server, and neither finds any cluster."""
        outside = ("BERTH_SERVER", "BERTH_TOKEN", "KUBECONFIG", "KUBERNETES_SERVICE_HOST")
        env = {name: value for name, value in os.environ.items() if name not in outside}
        return env | {"BERTH_HOME": str(self.state)} | dict(extra or {})

    def start(self) -> None:
        process = self._launch(self.environment(self._env))
        wait_for(lambda: process.poll() is not None or self.accepts(), "the server's socket")
        if process.poll() is not None:
            raise RuntimeError(f"berthd exited with {process.returncode}:\n{self.log()}")

    def accepts(self) -> bool:
        with socket.socket(socket.AF_UNIX) as client:
            return client.connect_ex(str(self.socket)) == 0

    def stop(self) -> int:
        """Sends SIGTERM, and returns the exit code."""
        assert self.process
        self.process.terminate()
        try:
            return self.process.wait(30)
        finally:
            self.kill()

    def restart(self) -> None:
        if self.running():
            self.stop()
        self.start()

    def close(self) -> None:
        """Cancels the jobs that are left, since they would outlive the server, and stops it.

        That includes a server which berth started in the background.
        """
        with contextlib.ExitStack() as steps:
            steps.callback(shutil.rmtree, self.folder, ignore_errors=True)
            steps.callback(self._stop_any)
            with contextlib.suppress(RuntimeError, TimeoutError):
                self._cancel_all()

    def _stop_any(self) -> None:
        if self.running():
            self.stop()
        if self.accepts():
            self.cli("server", "stop")

    def discard(self) -> None:
        """Kills it, and keeps `close` from cancelling: for jobs that end with their cluster."""
        if self.process:
            self.kill()
        self.process = None

    def _cancel_all(self) -> None:
        if self.process and not self.running() and not self.accepts():
            self.start()
        if not self.accepts():
            return

        def unfinished() -> list[str]:
            listed = json.loads(self.cli("ls", "-o", "json", check=False).stdout or "{}")
            jobs = listed.get("jobs", [])
            return [str(job["id"]) for job in jobs if job["state"] not in END_STATES]

        if left := unfinished():
            self.cli("cancel", *left, check=False)
            wait_for(lambda: not unfinished(), "cancelled jobs to end", timeout=20)

    def cli(
        self,
        *arguments: str | bytes | int | Path,
        check: bool = True,
        env: Mapping[str, str] | None = None,
        timeout: float = 120,
        **options: Any,
    ) -> subprocess.CompletedProcess[str]:
        """Runs berth. Output that is not UTF-8 is decoded as by os.fsdecode.

        `env` is added to its environment, and `options` go to subprocess.run.
        """
        words = [str(word) if isinstance(word, int) else word for word in arguments]
        if "input" in options:
            options["input"] = os.fsencode(options["input"])
        else:
            options.setdefault("stdin", subprocess.DEVNULL)
        options.setdefault("cwd", self.folder)
        raw = subprocess.run(
            [BUILD / "berth", *words],
            env=self.environment(env),
            capture_output=True,
            timeout=timeout,
            **options,
        )
        done = subprocess.CompletedProcess(
            raw.args, raw.returncode, os.fsdecode(raw.stdout), os.fsdecode(raw.stderr)
        )
        if check and done.returncode != 0:
            raise AssertionError(f"berth {words} exited with {done.returncode}:\n{done.stderr}")
        return done

    @contextlib.contextmanager
    def spawn(
        self, *arguments: str | int | Path, env: Mapping[str, str] | None = None, **options: Any
    ) -> Iterator[subprocess.Popen[bytes]]:
        """Starts berth with unbuffered pipes, and kills it afterwards."""
        command = [str(word) for word in (BUILD / "berth", *arguments)]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        settings: dict[str, Any] = pipes | {"bufsize": 0, "cwd": self.folder} | options
        with subprocess.Popen(command, env=self.environment(env), **settings) as process:
            try:
                yield process
            finally:
                process.kill()

    def submit(self, *arguments: str | bytes | int | Path, **options: Any) -> int:
        """Runs `berth submit`, and returns the job's number."""
        return int(self.cli("submit", *arguments, **options).stdout)

    def job(self, number: int | str) -> Job:
        job: Job = json.loads(self.cli("show", number, "-o", "json").stdout)
        return job

    def logs(self, number: int | str, *arguments: str | int) -> str:
        return self.cli("logs", number, *arguments).stdout

    def wait_for_output(self, number: int | str, text: str, count: int = 1) -> None:
        wait_for(lambda: self.logs(number).count(text) >= count, f"{text!r} in the log", 180)

    def nodes(self) -> list[dict[str, Any]]:
        return list(json.loads(self.cli("nodes", "-o", "json").stdout).get("nodes", []))

    def wait(self, number: int | str, *states: str, timeout: float = 60) -> Job:
        """Returns the job once it is in one of `states`; by default, once it has ended."""
        wanted = states or END_STATES

        def arrived() -> Job | None:
            job = self.job(number)
            if job["state"] in wanted:
                return job
            assert job["state"] not in END_STATES, f"wanted {wanted}, but it ended: {job}"
            return None

        return wait_for(arrived, f"job {number} to be {' or '.join(wanted)}", timeout)
