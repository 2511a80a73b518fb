"""MPI programs and srun on one machine, in containers and across agents."""

import subprocess

import pytest

from harness import Server, need, wait_for
from harness.podman import IMAGE, private_podman
from harness.sbatch import MPIS, build_allreduce, expected_sums, sums, write_script

MACHINE = {"cpu": 64, "memory": "256Gi", "gpus": 6}
# Each task's replica, and something that only its own replica's folder has.
SURVEY = """
    #SBATCH -N3
    cd "$SLURM_SUBMIT_DIR"
    for node in $(scontrol show hostnames); do
      srun -N1 -w $node sh -c 'echo $BERTH_REPLICA >mine; cat "$0"' "$PWD/mine"
    done
    cat mine
    """


def apart(namespace, setup):
    """A prefix that runs a program in a new namespace, after the shell line `setup`."""
    prefix = ["unshare", namespace, "sh", "-c", f'{setup} && exec "$@"', "sh"]
    need(subprocess.run([*prefix, "true"]).returncode == 0, f"unshare {namespace} is not allowed")
    return prefix


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return build_allreduce(tmp_path_factory.mktemp("mpi"))


@pytest.fixture(scope="module")
def server():
    with Server(config={"machine": MACHINE}, env={"SLURM_CONF": "/dev/null"}) as shared:
        yield shared


@pytest.mark.parametrize("mpi", MPIS)
def test_mpirun_fills_the_replicas_in_rank_order(server, programs, mpi):
    flags = ["--mpi", "-r", 3, "--gpus", 2]
    done = server.cli("run", *flags, "--", f"mpirun.{mpi}", programs / mpi)
    assert sums(done.stdout) == expected_sums([0, 0, 1, 1, 2, 2])
    report = "echo $BERTH_REPLICA $CUDA_VISIBLE_DEVICES ${RANK-}"
    done = server.cli("run", *flags, "--", f"mpirun.{mpi}", "sh", "-c", report)
    assert len(set(done.stdout.splitlines())) == 3
    assert len({line.split()[1] for line in done.stdout.splitlines()}) == 3


@pytest.mark.parametrize(
    ("mpi", "launcher"),
    [
        ("openmpi", "mpirun.openmpi -np $SLURM_NTASKS"),
        ("mpich", "mpirun.mpich"),
        ("mpich", "mpirun.mpich -launcher slurm -launcher-exec srun -rmk slurm"),
        ("mpich", "srun"),
    ],
)
def test_a_script_starts_an_mpi_program(server, programs, tmp_path, mpi, launcher):
    script = write_script(tmp_path, f"#SBATCH -N2 --ntasks-per-node=2\n{launcher} {programs / mpi}")
    assert sums(server.cli("run", script).stdout) == expected_sums([0, 0, 1, 1])


def test_open_mpi_under_srun_fails_rather_than_running_alone(server, programs, tmp_path):
    script = write_script(tmp_path, f"#SBATCH -N2\nsrun {programs / 'openmpi'}")
    done = server.cli("run", script, check=False)
    assert done.returncode != 0 and not sums(done.stdout) and "PMI" in done.stderr


def test_a_task_that_never_reaches_mpi_init_ends_the_step(server, programs, tmp_path):
    text = f"#SBATCH -N2\nsrun sh -c '[ $SLURM_PROCID = 1 ] || exec {programs / 'mpich'}'"
    done = server.cli("run", write_script(tmp_path, text), check=False)
    assert done.returncode != 0 and "task 1 has ended" in done.stderr


def test_the_first_replica_decides_the_end(server):
    done = server.cli(
        "run", "--mpi", "-r", 2, "--command", "cat $BERTH_HOSTFILE; exit 3", check=False
    )
    assert (done.stdout, done.returncode) == ("main-0 slots=1\nmain-1 slots=1\n", 3)


def test_ssh_to_the_jobs_own_hosts_needs_no_sshd(server, tmp_path):
    write_script(tmp_path, 'echo "real $*"', name="ssh").chmod(0o755)
    text = """
        ssh -x -o BatchMode=yes main-1 -n 'echo $BERTH_REPLICA; exit 4'; echo $?
        ssh elsewhere true; ssh -p 2222 main-1 true
        """
    flags = ["--mpi", "-r", 2, "-e", f"PATH={tmp_path}:/bin", "--command", text]
    printed = server.cli("run", *flags).stdout.splitlines()
    assert printed == ["1", "4", "real elsewhere true", "real -p 2222 main-1 true"]


def test_across_agents(make_server, make_agent, programs, tmp_path):
    server = make_server("--grpc-listen", "127.0.0.1:0", "--backend", "none")
    for name, cpu, address in [("a", 2, "127.0.0.1"), ("b", 1, "127.0.0.2")]:
        make_agent(server, name, config={"machine": {"cpu": cpu, "gpus": 0, "address": address}})
    script = write_script(tmp_path, SURVEY)
    assert server.cli("run", "--sync", tmp_path, script).stdout.split() == ["0", "1", "2", "0"]
    for mpi in MPIS:
        done = server.cli("run", "--mpi", "-r", 3, "--", f"mpirun.{mpi}", programs / mpi)
        assert sums(done.stdout) == expected_sums([0, 1, 2])

    # No machine has three CPUs.
    script = write_script(tmp_path, "#SBATCH -n3\necho $SLURM_TASKS_PER_NODE")
    assert server.cli("run", script).stdout == "1(x3)\n"


def test_a_hostfile_from_srun_hostname_reaches_other_machines(
    make_server, make_agent, programs, tmp_path
):
    server = make_server("--grpc-listen", "127.0.0.1:0", "--backend", "none")
    for name, address in [("a", "127.0.0.1"), ("b", "127.0.0.2")]:
        config = {"machine": {"cpu": 2, "gpus": 0, "address": address}}
        make_agent(server, name, config=config, prefix=apart("--uts", f"hostname box-{name}"))
    text = f"""
        #SBATCH -N2 --ntasks-per-node=2
        srun -l hostname | sort -n | cut -d' ' -f2 >hosts
        srun -N1 -n1 -w $(tail -n1 hosts) berth-rsh $(hostname) printenv BERTH_REPLICA
        mpirun.openmpi -machinefile hosts --mca btl_tcp_if_include lo {programs / "openmpi"}
        """
    done = server.cli("run", "--sync", tmp_path, write_script(tmp_path, text))
    assert done.stdout.startswith("0\n") and sums(done.stdout) == expected_sums([0, 0, 1, 1])
    assert "warning" not in done.stderr


def test_open_mpi_on_a_machine_with_no_network(make_server, programs):
    server = make_server(config={"machine": MACHINE}, prefix=apart("--net", "ip link set lo up"))
    done = server.cli("run", "--mpi", "-r", 2, "--", "mpirun.openmpi", programs / "openmpi")
    assert sums(done.stdout) == expected_sums([0, 1])


def test_in_containers_on_an_agent(make_server, make_agent, tmp_path):
    with private_podman() as podman:
        server = make_server("--grpc-listen", "127.0.0.1:0", "--backend", "none")
        machine = {"cpu": 8, "gpus": 0, "containers": podman.config}
        agent = make_agent(server, "box", config={"machine": machine}, env=podman.env)
        script = write_script(
            tmp_path, SURVEY + "srun --container-image=other sh -c 'echo $ORIGIN'"
        )
        flags = ["--image", IMAGE, "--sync", tmp_path, script]
        wait_for(
            lambda: server.cli("run", "--dry-run", *flags, check=False).returncode == 0,
            "the agent to find its engine",
        )
        done = server.cli("run", *flags)
        agent.close()
    assert done.stdout.split() == ["0", "1", "2", "0", "image", "image", "image"]
