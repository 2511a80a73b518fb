"""Runs a page's blocks in one shell on a throw-away machine, and judges what they print."""

import os
import pty
import re
import select
import shlex
import shutil
import subprocess
import termios
import time
import tty
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.manual.pages import Block
from harness.needs import need
from harness.server import BUILD, REPOSITORY

_SCRIPT = Path(__file__).with_suffix(".sh")
_END_OF_STEP = "\x1e"
_PATIENCE_SECONDS = 180
_TIMES = r"\d{4}-\d\d-\d\d|\d\d:\d\d(?::\d\d)?|\b(?:\d+(?:\.\d+)?(?:ms|s|m|h|d))+\b"
# What berth says only if a start takes a moment, as it may on a busy machine.
_WHILE_WAITING = r"(?m)^berth: job \S+ (is starting|is \d+\w\w in|has started).*\n(  .*\n)*"


@dataclass
class Step:
    block: Block
    command: str
    # With None it may print anything. It may fail only if these have a remark of Berth's.
    shown: list[str] | None = None


def _here_document(text: str) -> str:
    return f"<<'END-OF-BLOCK'\n{text}END-OF-BLOCK"


def steps_of(block: Block) -> list[Step]:
    if path := block.markers.get("file"):
        install = "sudo install" if path.startswith("/") else "install"
        target = shlex.quote(path)
        # A server may be watching it, and must not see half.
        draft = f"{install} -D -m 644 /dev/stdin {target}.draft {_here_document(block.text)}"
        return [
            Step(block, f"{draft}\n{install.removesuffix('install')}mv {target}.draft {target}")
        ]
    if not block.runs:
        return []
    if ready := block.markers.get("background"):
        wait = f"until {{ {ready}; }} &>/dev/null; do kill -0 $! || break; sleep 0.1; done"
        start = f"{{ set -e\n{block.script()}\n}} &>/tmp/background.log &"
        return [Step(block, f"{start}\n{wait}\ncat /tmp/background.log; kill -0 $!")]
    if block.language == "console":
        return [Step(block, command, shown) for command, shown in block.commands()]
    if block.language == "python":
        return [Step(block, f"python3 - {_here_document(block.text)}")]
    return [Step(block, f"set -e\n{block.text}\nset +e")]


def _normal(line: str, figures_vary: bool) -> str:
    line = re.sub(_TIMES, "TIME", " ".join(line.split()))
    return re.sub(r"\d+(\.\d+)?", "0", line) if figures_vary else line


def mismatch(shown: list[str], printed: str, figures_vary: bool = False) -> str | None:
    """Replicas print in any order, so only the lines count. `...` is any text, or any lines."""
    printed = re.sub(_WHILE_WAITING, "", printed)
    unmatched = [_normal(line, figures_vary) for line in printed.splitlines() if line.strip()]
    wanted = [line for line in shown if line.strip() not in ("", "...")]
    for line in sorted(wanted, key=lambda line: "..." in line):
        pattern = ".*".join(map(re.escape, _normal(line, figures_vary).split("...")))
        match = next((found for found in unmatched if re.fullmatch(pattern, found)), None)
        if match is None:
            return f"it did not print: {line}"
        unmatched.remove(match)
    is_whole = "..." not in map(str.strip, shown)
    return f"it also printed: {unmatched[0]}" if unmatched and is_whole else None


def _transcript(script: str, folder: Path) -> str:
    """What it prints on a terminal, until it ends or has had its time."""
    need(os.geteuid() == 0 and shutil.which("sudo"), "the playground needs root and sudo")
    (folder / "script").write_text(script)
    namespaces = ["unshare", "--mount", "--net", "--pid", "--uts", "--fork", "--kill-child"]
    command = namespaces + [str(path) for path in (_SCRIPT, REPOSITORY, BUILD, folder)]
    # It is always about noon there, so that no time is shown as tomorrow's.
    env = os.environ | {"TZ": f"LOCAL{time.gmtime().tm_hour - 12}"}
    reader, terminal = pty.openpty()
    tty.setraw(terminal)
    termios.tcsetwinsize(terminal, (50, 160))
    streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": terminal, "stderr": terminal}
    printed = b""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with subprocess.Popen(command, env=env, start_new_session=True, **streams) as process:
        os.close(terminal)
        try:
            while select.select([reader], [], [], max(0, deadline - time.monotonic()))[0]:
                printed += os.read(reader, 65536)
        except OSError:
            pass  # The last process has closed the terminal.
        finally:
            process.kill()
            os.close(reader)
    # Without colours, and without progress bars that were wiped.
    text = re.sub(r"\x1b\[[\d;]*[mK]", "", printed.decode(errors="replace")).replace("\r\n", "\n")
    return re.sub(f"[^\n{_END_OF_STEP}]*\r", "", text)


def follow(steps: list[Step], folder: Path) -> list[str]:
    """Runs the steps, and says what went otherwise than shown."""
    script = "_status=0\n" + "".join(
        f"(exit $_status)\n{step.command}\n"
        f"_status=$?; printf '{_END_OF_STEP}%d{_END_OF_STEP}' $_status\n"
        for step in steps
    )
    *parts, last = _transcript(script, folder).split(_END_OF_STEP)
    problems = []
    for step, printed, status in zip(steps, parts[::2], parts[1::2], strict=False):
        print(f"$ {step.command}\n{printed}")
        problem = None
        if status != "0" and not any(line.startswith("berth: ") for line in step.shown or []):
            problem = f"it exited with {status}"
        elif step.shown is not None:
            problem = mismatch(step.shown, printed, "figures vary" in step.block.markers)
        if problem:
            problems.append(f"{step.block.place}: {problem}\n$ {step.command}\n{printed}")
    if len(parts) < 2 * len(steps):
        step = steps[len(parts) // 2]
        problems.append(f"{step.block.place}: it failed or never ended\n{step.command}\n{last}")
    return problems
