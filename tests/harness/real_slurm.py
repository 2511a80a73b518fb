"""Debian's Slurm, with a network, processes, config and sockets of its own."""

import contextlib
import os
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness.needs import need
from harness.server import wait_for

NODES = 3
CPUS = 8
GPUS = 4

SETTINGS = """
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdSpoolDir={folder}/spool-%n
SlurmdPidFile={folder}/%n.pid
SlurmdLogFile={folder}/%n.log
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
MailProg=/bin/true
GresTypes=gpu
NodeName=main-[0-{last}] NodeHostname=localhost Port=[7000-700{last}] CPUs={cpus} \
RealMemory=65536 Gres=gpu:{gpus}
PartitionName=all Nodes=ALL Default=YES
"""

# The first process of the namespaces. All the others end with it.
INIT = """
ip link set lo up
ip address add 192.0.2.1 dev lo  # Slurm resolves nothing on a machine with only 127.0.0.1
hostname localhost
munged --foreground --force --key-file munge.key --socket $PWD/munge.socket --pid-file munge.pid \
    --seed-file munge.seed 2>munge.log &
until [ -S munge.socket ]; do sleep 0.05; done
slurmctld -D 2>/dev/null &
for node; do slurmd -D -N $node 2>/dev/null & done
read -r nothing
"""


class Slurm:
    def __init__(self, folder: Path, unshare: int) -> None:
        self.folder = folder
        # Without a config, Slurm's commands would look for one in DNS.
        self.env = {"PATH": "/usr/sbin:/usr/bin:/bin", "SLURM_CONF": str(folder / "slurm.conf")}
        self._enter = ["nsenter", f"--target={unshare}", "--net", "--uts"]

    def run(self, *command: str | Path, cwd: Path | None = None) -> str:
        """Returns its output, whatever it exits with."""
        done = subprocess.run(
            [*self._enter, *command], env=self.env, cwd=cwd, capture_output=True, timeout=180
        )
        return (done.stdout + done.stderr).decode()

    def is_idle(self) -> bool:
        return self.run("sinfo", "--noheader", "--format=%D %T") == f"{NODES} idle\n"


@contextlib.contextmanager
def real_slurm() -> Iterator[Slurm]:
    """Its nodes are called as Berth's replicas are on Kubernetes."""
    need(os.geteuid() == 0, "Slurm's namespaces need root")
    for program in ("slurmctld", "slurmd", "sbatch", "munged", "ip"):
        need(shutil.which(program), f"{program} is not installed")
    with tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "munge.key").write_bytes(os.urandom(64))
        (folder / "munge.key").chmod(0o400)
        for gpu in range(GPUS):
            os.mknod(folder / f"gpu{gpu}", stat.S_IFCHR | 0o600, os.makedev(195, gpu))
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-{GPUS - 1}]\n")
        settings = SETTINGS.format(folder=folder, last=NODES - 1, cpus=CPUS, gpus=GPUS)
        (folder / "slurm.conf").write_text(settings)
        spaces = ["--net", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]
        nodes = [f"main-{node}" for node in range(NODES)]
        with subprocess.Popen(
            ["unshare", *spaces, "sh", "-ec", INIT, "init", *nodes],
            cwd=folder,
            env=Slurm(folder, 0).env,
            stdin=subprocess.PIPE,
        ) as init:
            slurm = Slurm(folder, init.pid)
            # Before that, entering its namespaces could mean entering this machine's.
            wait_for((folder / "slurmctld.pid").exists, "slurmctld to start")
            wait_for(slurm.is_idle, "Slurm's nodes")
            yield slurm
