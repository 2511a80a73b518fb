"""A job whose processes are hard to end, and ways to see what processes do."""

import os
from pathlib import Path

from harness.server import wait_for

_NOTE_PID = "echo $$ >> tree; exec sleep 1000"
# Shell commands that start a child, one that ignores SIGTERM, one in a session of its own, and a
# daemon with neither parent nor environment. Each adds its pid to the file `tree`.
ESCAPING_TREE = (
    f"sh -c '{_NOTE_PID}' & "
    f"sh -c 'trap \"\" TERM; {_NOTE_PID}' & "
    f"setsid sh -c '{_NOTE_PID}' & "
    f"(env -i setsid sh -c 'trap \"\" TERM; {_NOTE_PID}' >/dev/null 2>&1 &)"
)


def wait_for_tree(folder: Path) -> list[int]:
    """The processes of ESCAPING_TREE, run in `folder`."""
    tree = folder / "tree"
    wait_for(lambda: tree.exists() and len(tree.read_text().split()) == 4, "the job's processes")
    return [int(pid) for pid in tree.read_text().split()]


def alive(pids: list[int]) -> list[int]:
    def runs(pid: int) -> bool:
        try:
            return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
        except OSError:
            return False

    return [pid for pid in pids if runs(pid)]


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
