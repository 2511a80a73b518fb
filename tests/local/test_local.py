"""Jobs as processes on this machine, through berth, berthd and berth-shim."""

import os
import pwd
import resource
import shlex
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, REPOSITORY, need, wait_for
from harness.processes import ESCAPING_TREE, alive, wait_for_tree

PYTHON = "/usr/bin/python3"
QUICK_KILL = {"machine": {"cpu": 64}, "scheduling": {"grace": "0.3s"}}
UNTIL_GO = "until [ -e go ]; do sleep 0.02; done"


def replicas(job):
    return job["attempts"][-1]["replicas"]


def run(server, *arguments, **options):
    """The job, once it has ended."""
    return server.wait(server.submit(*arguments, **options))


def output(server, job, rank=0):
    return server.logs(job["id"], "--rank", rank)


def environment(server, *flags, rank=0, **options):
    job = run(server, *flags, "--", "env", "-0", **options)
    return dict(entry.split("=", 1) for entry in output(server, job, rank).split("\0")[:-1])


def first_line(server, number, rank=0):
    return wait_for(lambda: server.logs(number, "--rank", rank), "output").splitlines()[0]


def only_node(server):
    (node,) = wait_for(server.nodes, "the node")
    return node


def test_the_example_gang_runs_with_no_config(make_server):
    printed = make_server().cli("run", "-f", REPOSITORY / "examples/hello.yaml").stdout
    for rank in range(4):
        assert printed.count(f"hello from rank {rank} of 4") == 1


def test_a_replica_learns_its_place_in_the_gang(server):
    env = environment(server, "-r", 3, rank=2, env={"FROM_SHELL": "kept", "RANK": "9"})
    assert (env["RANK"], env["WORLD_SIZE"], env["FROM_SHELL"]) == ("2", "3", "kept")
    hosts = env["BERTH_HOSTS"].split(",")
    assert len(hosts) == 3 and hosts[0] == env["MASTER_ADDR"]
    assert all(socket.getaddrinfo(host, None) for host in hosts)


def test_a_replica_starts_as_its_submitter_would(make_server):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    server = make_server(prefix=["prlimit", f"--nofile=700:{hard}"])
    (server.folder / "project/sub").mkdir(parents=True)
    script = "pwd; umask; ulimit -Sn; ls /proc/$$/fd; cat; grep -E 'Sig(Blk|Ign)' /proc/self/status"
    done = server.cli(
        "run", "--workdir", "sub", "--", "sh", "-c", script, cwd=server.folder / "project", umask=7
    )
    *settings, blocked, ignored = done.stdout.splitlines()
    assert settings == [str(server.folder / "project/sub"), "0007", "700", "0", "1", "2"]
    assert int(blocked.split()[1], 16) == 0
    assert int(ignored.split()[1], 16) % 2**31 == 0  # the C library keeps 32 and 33 for itself


def test_bytes_pass_exactly(server):
    words = [b"", b"a b", b"$(HOME) $$ \\", b"\xff\xfe\xc3", b"\n\t", "\U0010ff80é".encode()]
    folder = server.folder / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    script = 'printf "%s\\0" "$@" "$INHERITED" "$GIVEN" "$(pwd)"'
    done = server.cli(
        *("run", "--env", b"GIVEN=\x80=x", "--", "sh", "-c", script, "sh", *words),
        env={"INHERITED": os.fsdecode(b"\xf5\n")},
        cwd=folder,
    )
    expected = [*words, b"\xf5\n", b"\x80=x", bytes(folder)]
    assert os.fsencode(done.stdout).split(b"\0")[:-1] == expected


def test_the_streams_stay_apart(server):
    done = server.cli("run", "--", "sh", "-c", "echo one; echo oops >&2; printf two")
    assert done.stdout == "one\ntwo"
    assert "oops\n" in done.stderr


def test_a_flood_arrives_whole_and_can_be_cancelled(server):
    count = 4_000_000
    expected = subprocess.check_output(["seq", str(count)], text=True)
    whole = server.cli("run", "--", "seq", count).stdout == expected
    assert whole

    flood = server.submit("--", "yes")
    server.wait(flood, "running")
    assert run(server, "--", "true")["state"] == "succeeded"
    server.cli("cancel", flood)
    server.wait(flood, "cancelled")
    wait_for(lambda: not os.listdir(server.state / "replicas"), "the replicas' files to go")


def test_output_waits_for_room_on_a_full_disk(make_server):
    need(os.geteuid() == 0, "a mount namespace needs root")
    small_disk = 'cd "$BERTH_HOME"; mkdir -p replicas; mount -t tmpfs -o size=512k none replicas'
    server = make_server(prefix=["unshare", "-m", "sh", "-ec", f'{small_disk}; exec "$@"', "sh"])
    filler = Path(f"/proc/{server.process.pid}/root{server.state}/replicas/filler")
    number = server.submit("--cpu", "0.1", "--command", f"{UNTIL_GO}; seq 5000; touch written")
    # On a disk that is full already, it would not be started.
    server.wait(number, "running")
    filler.write_bytes(bytes(504 << 10))
    (server.folder / "go").touch()
    wait_for((server.folder / "written").exists, "the job to write")
    assert server.cli("logs", number).stdout.count("\n") < 5000
    filler.unlink()
    server.wait(number, "succeeded")
    assert server.logs(number) == "".join(f"{line + 1}\n" for line in range(5000))


def test_concurrent_gangs_get_ports_of_their_own(server, make_server):
    servers = [server] * 5 + [make_server(config={"machine": {"cpu": 64}})] * 5
    script = f"echo $MASTER_PORT; {UNTIL_GO}"
    jobs = [(each, each.submit("-r", 2, "--", "sh", "-c", script)) for each in servers]
    ports = [int(first_line(*job)) for job in jobs]
    assert ports == [int(first_line(*job, rank=1)) for job in jobs]
    assert len(set(ports)) == len(jobs)
    for port in ports:
        socket.create_server(("127.0.0.1", port)).close()


def fake_nvidia_smi(folder, script):
    program = folder / "nvidia-smi"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


def test_gpus_are_found_and_handed_out(make_server, tmp_path):
    listing = "".join(f"{index}, GPU-{index:08x}, NVIDIA H100 80GB HBM3\n" for index in range(4))
    env = fake_nvidia_smi(tmp_path, f"printf {shlex.quote(listing)}")
    server = make_server(config=QUICK_KILL, env=env | {"CUDA_VISIBLE_DEVICES": "1,GPU-00000002,3"})
    assert len(only_node(server)["gpus"]) == 3

    def hold(gpus):
        script = f"echo $CUDA_VISIBLE_DEVICES; {UNTIL_GO}"
        flags = ("--gpus", gpus, "--gpu-type", "h100", "--cpu", "1")
        return server.submit(*flags, "--", "sh", "-c", script)

    pair, half, other_half = (first_line(server, hold(gpus)) for gpus in ("2", "0.5", "0.5"))
    assert half == other_half
    assert sorted([*pair.split(","), half]) == ["1", "2", "3"]
    waiting = hold("0.25")
    assert environment(server, env={"CUDA_VISIBLE_DEVICES": "0"})["CUDA_VISIBLE_DEVICES"] == ""
    assert server.job(waiting)["state"] == "queued"
    (server.folder / "go").touch()
    server.wait(waiting, "succeeded")

    several = environment(server, "--gpus", "3", env={"RANK": "5"})
    assert "RANK" not in several
    assert (several["PET_NPROC_PER_NODE"], several["CUDA_DEVICE_ORDER"]) == ("3", "PCI_BUS_ID")


def test_a_failing_nvidia_smi_is_logged(make_server, tmp_path):
    server = make_server(env=fake_nvidia_smi(tmp_path, "echo no driver; exit 9"))
    assert run(server, "--cpu", "0.1", "--", "true")["state"] == "succeeded"
    assert "nvidia-smi exited with 9: no driver" in server.log()


def test_the_machine_follows_affinity_and_the_config(make_server):
    core = min(os.sched_getaffinity(0))
    server = make_server(prefix=["taskset", "-c", str(core)], config={"machine": {"gpus": 0}})
    assert 0 < only_node(server)["capacity"]["cpu"] <= 1
    job = server.submit("--wait-for-nodes", "--gpus", 2, "--", "printenv", "CUDA_VISIBLE_DEVICES")
    server.configure({"machine": {"name": "lab", "cpu": 8, "gpus": 2}})
    assert replicas(server.wait(job, "succeeded"))[0]["node"] == "lab"
    assert len(server.logs(job).split(",")) == 2
    assert only_node(server)["capacity"]["cpu"] == 8


def test_few_open_files_make_jobs_wait_and_not_fail(make_server):
    server = make_server(prefix=["prlimit", "--nofile=160"], config={"machine": {"cpu": 200}})
    gangs = [server.submit("-r", 30, "--", "sleep", "0.3") for _ in range(4)]
    for gang in gangs:
        server.wait(gang, "succeeded")


def test_cancel_ends_the_whole_tree(make_server):
    server = make_server(config=QUICK_KILL)
    number = server.submit("--", "sh", "-c", f"{ESCAPING_TREE}; wait")
    tree = wait_for_tree(server.folder)
    server.cli("cancel", number)
    assert server.wait(number, "cancelled")["exitCode"] == 130
    assert not alive(tree)


def test_sigterm_comes_first_and_leaves_time_to_save(server):
    script = "trap 'sleep 0.2; echo saved; exit' TERM; echo ready; while :; do sleep 0.02; done"
    number = server.submit("--", "setsid", "-fw", "sh", "-c", script)
    first_line(server, number)
    server.cli("cancel", number)
    server.wait(number, "cancelled")
    assert server.logs(number) == "ready\nsaved\n"


def test_the_time_limit_ends_the_whole_tree(make_server):
    server = make_server(config=QUICK_KILL)
    job = run(server, "--time", "2s", "--", "sh", "-c", f"{ESCAPING_TREE}; wait")
    assert (job["state"], job["exitCode"]) == ("failed", 124)
    assert not alive(wait_for_tree(server.folder))


def test_strays_end_with_the_main_process(make_server):
    server = make_server(config=QUICK_KILL)
    number = server.submit("--", "sh", "-c", f"{ESCAPING_TREE}; {UNTIL_GO}")
    tree = wait_for_tree(server.folder)
    (server.folder / "go").touch()
    server.wait(number, "succeeded")
    assert not alive(tree)


@pytest.mark.parametrize(
    ("ending", "field", "value", "exit_code"),
    [("exit 7", "exitCode", 7, 7), ("kill -USR1 $$", "signal", signal.SIGUSR1, 138)],
)
def test_one_failure_stops_the_gang(server, ending, field, value, exit_code):
    script = f'[ $RANK = 2 ] || exec sleep 1000; seq 500; echo "loss is NaN"; {ending}'
    job = run(server, "-r", 3, "--", "sh", "-c", script)
    assert (job["state"], job["exitCode"]) == ("failed", exit_code)
    assert [each["reason"] for each in replicas(job)] == ["stopped", "stopped", "exited"]
    failed = job["failure"]["replica"]
    assert (failed["rank"], failed["node"], failed[field]) == (2, only_node(server)["name"], value)
    assert job["failure"]["lastLines"][-2:] == ["500", "loss is NaN"]
    shown = server.cli("show", job["id"]).stdout
    assert "rank 2" in shown and failed["node"] in shown and "loss is NaN" in shown


@pytest.mark.parametrize(
    ("arguments", "exit_code", "advice"),
    [
        (["--", "no-such-program"], 127, "no such program on the job's PATH"),
        (["--", "plain"], 127, '"./plain"'),
        (["--", "./plain"], 126, "chmod +x"),
        (["--", "./windows"], 127, "Windows line end"),
        (["--workdir", "absent", "--", "true"], 126, "absent"),
    ],
)
def test_a_command_that_cannot_start_says_why(server, arguments, exit_code, advice):
    (server.folder / "plain").write_text("true\n")
    (server.folder / "windows").write_bytes(b"#!/bin/sh\r\ntrue\r\n")
    (server.folder / "windows").chmod(0o755)
    job = run(server, *arguments)
    assert (job["exitCode"], replicas(job)[0]["reason"]) == (exit_code, "start_failed")
    assert advice in replicas(job)[0]["message"]


def test_an_image_is_refused(server):
    done = server.cli("submit", "--image", "debian:12", "--", "true", check=False)
    assert done.returncode == 1
    assert "image" in done.stderr and "process" in done.stderr


SHARING_WORKERS = """
import os, time
data = b"x" * (60 << 20)
for _ in range(3):
    if os.fork() == 0:
        time.sleep(1)
        os._exit(0)
time.sleep(1)
"""
GREEDY_WORKER = """
import os, time
if os.fork() == 0:
    data = b"x" * (300 << 20)
time.sleep(1000)
"""


def check_memory_limit(server):
    assert run(server, "--memory", "150M", "--", PYTHON, "-c", SHARING_WORKERS)["exitCode"] == 0
    job = run(server, "--memory", "150M", "--", PYTHON, "-c", GREEDY_WORKER)
    assert (job["state"], replicas(job)[0]["reason"]) == ("failed", "out_of_memory")
    assert "ran out of memory: its limit is 150Mi" in server.cli("show", job["id"]).stdout


def test_memory_is_limited(server):
    check_memory_limit(server)


def test_memory_is_limited_where_no_cgroup_can_be_made(make_server):
    need(os.geteuid() == 0, "a mount namespace needs root")
    without_cgroups = 'mount -t tmpfs -o ro none /sys/fs/cgroup && exec "$@"'
    check_memory_limit(make_server(prefix=["unshare", "-m", "sh", "-c", without_cgroups, "sh"]))


def test_a_shared_server_runs_a_job_as_its_owner(make_server):
    need(os.geteuid() == 0, "acting as another user needs root")
    nobody = pwd.getpwnam("nobody")
    server = make_server("--shared", single_user=False)
    server.folder.chmod(0o755)
    (server.folder / "private").mkdir(0o700)
    as_nobody = {
        "executable": shutil.copy(BUILD / "berth", server.folder),
        "user": nobody.pw_uid,
        "group": nobody.pw_gid,
        "extra_groups": [],
        "check": False,
    }

    script = 'id -u; id -ru; id -G > /dev/stdout; ls "$BERTH_HOME/replicas"'
    done = server.cli("run", "--", "sh", "-c", script, **as_nobody)
    groups = os.getgrouplist(nobody.pw_name, nobody.pw_gid)
    assert list(map(int, done.stdout.split())) == [nobody.pw_uid, nobody.pw_uid, *groups]
    assert "Permission denied" in done.stderr

    done = server.cli("run", "--workdir", "private", "--", "true", **as_nobody)
    assert done.returncode == 126 and "Permission denied" in done.stderr


@pytest.mark.parametrize(
    ("flags", "launcher", "size"),
    [
        (["-r", 3], [PYTHON], 3),
        (["-r", 2, "--gpus", 2], [PYTHON, "-m", "torch.distributed.run"], 4),
    ],
    ids=["plain", "torchrun"],
)
def test_pytorch_all_reduce(make_server, flags, launcher, size):
    found = subprocess.run(
        [PYTHON, "-c", "import importlib.util as u; exit(not u.find_spec('torch'))"]
    )
    need(found.returncode == 0, "python3-torch is not installed")
    server = make_server(config={"machine": {"cpu": 8, "gpus": 4}})
    # Without these, Debian's torchrun 1.13 crashes on Python 3.11.
    env = {"PET_REDIRECTS": "1", "PET_TEE": "1"}
    script = REPOSITORY / "examples/allreduce.py"
    printed = server.cli("run", *flags, "--", *launcher, script, env=env, timeout=300).stdout
    for rank in range(size):
        assert f"rank {rank} of {size}: sum {size * (size + 1) // 2}" in printed
