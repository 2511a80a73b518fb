"""What the tests of sbatch scripts and of MPI do in every place."""

import re
import shutil
import subprocess
from pathlib import Path

from harness.needs import need
from harness.server import REPOSITORY, Server, wait_for

EXAMPLES = REPOSITORY / "examples"
MPIS = ["openmpi", "mpich"]


def write_script(folder: Path, text: str, shell: str = "/bin/sh", name: str = "job.sh") -> Path:
    """Its lines lose their indentation."""
    path = folder / name
    path.write_text(f"#!{shell}\n" + re.sub(r"^ +", "", text, flags=re.MULTILINE) + "\n")
    return path


def build_allreduce(folder: Path) -> Path:
    """Compiles the example once with each MPI, under that one's name."""
    for mpi in MPIS:
        need(shutil.which(f"mpicc.{mpi}"), f"{mpi} is not installed")
        source = EXAMPLES / "mpi/allreduce.c"
        subprocess.run([f"mpicc.{mpi}", "-o", folder / mpi, source], check=True)
    return folder


def sums(output: str) -> list[str]:
    return sorted(re.findall(r"rank \d+ of .*: sum \d+", output))


def expected_sums(replicas: list[int]) -> list[str]:
    """What the MPI example prints when its ranks are on those replicas."""
    size = len(replicas)
    total = size * (size + 1) // 2
    return [f"rank {i} of {size} on replica {on}: sum {total}" for i, on in enumerate(replicas)]


def check_common_styles(server: Server, *flags: str | Path) -> None:
    """Runs the examples, all at once. There must be three nodes' worth of two GPUs."""
    need(Path("/usr/bin/torchrun").exists(), "Debian's python3-torch is not installed")
    # Without these, Debian's torchrun 1.13 crashes on Python 3.11.
    env = ["-e", "PET_REDIRECTS=1", "-e", "PET_TEE=1", "-e", "PATH=/usr/bin:/bin"]

    def submit(name: str, *arguments: str) -> int:
        script = EXAMPLES / "slurm" / f"{name}.sbatch"
        return server.submit(*flags, *env, "--cpu", "0.05", "--sync", EXAMPLES, script, *arguments)

    def output(number: int) -> str:
        job = server.wait(number, timeout=300)
        log = server.cli("logs", number)
        assert job["state"] == "succeeded", (job["message"], log.stdout, log.stderr)
        return log.stdout

    torchrun, per_gpu, served = map(submit, ["torchrun", "task-per-gpu", "head-and-workers"])
    sweep = submit("sweep", "a", "b b", "c")
    assert sums(output(torchrun)) == [f"rank {rank} of 3: sum 6" for rank in range(3)]
    tasks = sorted(re.findall(r"(\d): rank (\d) of 6: node (\d), GPU (\d)\n", output(per_gpu)))
    assert [task[:3] for task in tasks] == [(str(i), str(i), str(i // 2)) for i in range(6)]
    assert len({task[2:] for task in tasks}) == 6
    assert sorted(re.findall(r"replica (\d) has reached", output(served))) == ["1", "2"]
    tried = sorted(re.findall(r"index (\d) of 3 tries (.*)", output(sweep)))
    assert tried == [("0", "a"), ("1", "b b"), ("2", "c")]


def warn_now(server: Server, number: int, tasks: int) -> None:
    """For a job that is warned 600 s before its limit, once its tasks have each printed "up"."""
    wait_for(lambda: server.logs(number).split().count("up") == tasks, "the tasks", timeout=180)
    server.cli("update", number, "--time", "601s")


def check_warning_and_requeue(server: Server, *flags: str | Path) -> None:
    """The script alone is warned, requeues its job, and the tasks get one SIGTERM to save on."""
    # The second attempt is warned as it starts, which it survives only with such a signal.
    script = write_script(
        server.folder,
        """
        #SBATCH -N2 --time=60 --signal=B:WINCH@600 --requeue
        [ "$SLURM_RESTART_COUNT" ] && exec echo "restart $SLURM_RESTART_COUNT"
        trap 'warned=1' WINCH
        srun sh -c 'trap "echo task warned" WINCH; trap "echo saving; left=3" TERM; left=-1; echo up
                    while [ $((left -= 1)) != 0 ]; do sleep 0.1; done' &
        until [ "$warned" ]; do sleep 0.1; done
        scontrol requeue $SLURM_JOB_ID && wait
        """,
    )
    number = server.submit(*flags, "--cpu", "0.05", script)
    warn_now(server, number, tasks=2)
    job = server.wait(number, "succeeded", timeout=180)
    assert [attempt["reason"] for attempt in job["attempts"]] == ["requeued", "completed"]
    first = server.logs(number, "--attempt", 0)
    assert (first.count("saving"), first.count("task warned")) == (2, 0), first
    assert "restart 1" in server.logs(number, "--attempt", 1)
