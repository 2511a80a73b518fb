"""What a server and an agent have in common."""

import abc
import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

Config = Mapping[str, Any] | str


class Daemon(abc.ABC):
    """One berthd, with its state and its log in `folder`. `with` starts and closes it."""

    command: list[str | Path]

    def __init__(self, folder: Path, env: Mapping[str, str] | None) -> None:
        self.folder = folder
        self.state = folder / "state"
        self.state.mkdir()
        self.log_path = folder / "berthd.log"
        self.process: subprocess.Popen[bytes] | None = None
        self._env = dict(env or {})

    @abc.abstractmethod
    def start(self) -> None: ...

    @abc.abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def configure(self, config: Config) -> None:
        """Replaces its config file, which it reloads if it runs."""
        draft = self.state / "config.draft"
        draft.write_text(config if isinstance(config, str) else json.dumps(config))
        draft.rename(self.state / "config.yaml")

    def _launch(self, env: Mapping[str, str]) -> subprocess.Popen[bytes]:
        with self.log_path.open("ab") as log:
            process = self.process = subprocess.Popen(
                self.command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        return process

    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def kill(self) -> None:
        """kill -9. Its jobs go on."""
        # Another thread may start the next one as soon as this one is dead.
        process = self.process
        assert process
        process.kill()
        process.wait()

    def memory(self, field: str) -> int:
        """A line of its /proc status, such as VmHWM, in bytes."""
        assert self.process
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) * 1024

    def log(self) -> str:
        return self.log_path.read_text(errors="replace") if self.log_path.exists() else ""
