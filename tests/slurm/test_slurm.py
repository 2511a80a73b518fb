"""sbatch scripts on one machine."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, Server, need, wait_for
from harness.processes import ESCAPING_TREE, alive, wait_for_tree
from harness.sbatch import check_common_styles, check_warning_and_requeue, warn_now, write_script

MACHINE = {"cpu": 64, "memory": "256Gi", "gpus": 8, "gpuType": "a100", "labels": {"ssd": "true"}}
CONFIG = {"machine": MACHINE, "scheduling": {"grace": "2s"}}


@pytest.fixture(scope="module")
def server():
    with Server(config=CONFIG) as shared:
        yield shared


@pytest.fixture
def sbatch(server, tmp_path):
    """Runs a script in the test's folder, where Slurm's own commands would find no cluster."""

    def run(text, *flags, verb="run", shell="/bin/sh", arguments=(), env=None, **options):
        script = write_script(tmp_path, text, shell, "job.sbatch").name
        env = {"SLURM_CONF": "/dev/null"} | (env or {})
        options |= {"check": False, "cwd": tmp_path, "env": env}
        return server.cli(verb, *flags, script, *arguments, **options)

    return run


def test_scripts_in_the_common_styles_run(server):
    check_common_styles(server)


def test_the_script_runs_once_and_srun_passes_on_its_surroundings(sbatch, tmp_path):
    done = sbatch(
        """
        #SBATCH -N 2 -n 3
        echo "$# [$1] ${RANK-}${WORLD_SIZE-}${NODE_RANK-}${PET_NNODES-}${SLURM_ARRAY_TASK_ID-}"
        mkdir in; cd in; umask 027; export A='x  y'; unset B
        echo fed | srun -l sh -c 'echo $BERTH_REPLICA "$A" ${B-none} ${PWD##*/} $(umask; cat)' |
          sort
        srun -n1 --export=A,C=3 sh -c 'echo "$A" $B $C'
        srun -n1 --export=C=4,ALL sh -c 'echo "$A" $B $C'
        srun -N2 -n2 -o 'out/%s-%t' sh -c 'echo $SLURM_PROCID; exit $((SLURM_PROCID + 3))'
        echo "code $?" $(cat out/3-0 out/3-1)
        srun -n1 missing-program
        """,
        arguments=["a b", "--c"],
        env={"B": "b", "RANK": "7", "SLURM_JOB_ID": "99", "SLURM_ARRAY_TASK_ID": "9"},
    )
    assert done.stdout.splitlines() == [
        "2 [a b] ",
        *(f"{task}: {replica} x  y none in 0027 fed" for task, replica in enumerate([0, 0, 1])),
        "x  y b 3",
        "x  y 4",
        "code 4 0 1",
    ]
    assert "task 1: Exited with exit code 4" in done.stderr
    assert done.returncode == 127 and "missing-program" in done.stderr


def test_tasks_get_the_scripts_limits(sbatch):
    text = "#SBATCH -N2\nulimit -S -s 4000 -n 300; srun bash -c 'echo $(ulimit -s; ulimit -n)'"
    assert sbatch(text, shell="/bin/bash").stdout == "4000 300\n" * 2


def test_hostname_names_the_callers_own_node(sbatch):
    done = sbatch(
        """
        #SBATCH -N2
        srun -N1 -x $(hostname) sh -c 'echo $BERTH_REPLICA
                                       srun -w $(hostname) printenv BERTH_REPLICA'
        berth-rsh $(hostname) printenv BERTH_REPLICA
        """
    )
    assert done.stdout.split() == ["1", "1", "0"], done.stderr


def test_hostnames_that_do_not_tell_nodes_apart_are_warned_of(sbatch):
    assert "share a machine" in sbatch("#SBATCH -N2\nsrun /bin/hostname -s").stderr
    assert "share a machine" not in sbatch("#SBATCH -n2\nsrun hostname").stderr


def test_squeue_tells_a_job_of_itself(sbatch):
    done = sbatch(
        """
        #SBATCH -J fit -N2 -t 2-1
        squeue -h -j $SLURM_JOB_ID -o '%.8j|%D|%l'
        squeue --job=$SLURM_JOB_ID -O TimeLimit,state:9
        squeue -hj$SLURM_JOB_ID --format %L | cut -c1-3
        squeue -j 1$SLURM_JOB_ID || squeue -j $SLURM_JOB_ID -o %q || squeue -u me || echo refused
        """
    )
    expected = ["fit|2|2-01:00:00", "TIMELIMIT STATE", "2-01:00:00 RUNNING", "2-0", "refused"]
    assert done.stdout.splitlines() == expected, done.stderr


def test_any_interpreter_will_do_and_bash_keeps_srun(sbatch):
    python = "import subprocess; subprocess.run('srun printenv SLURM_NNODES'.split())"
    assert sbatch(python, "-r", 2, shell="/usr/bin/env python3").stdout == "2\n2\n"
    done = sbatch("srun echo a; PATH=/nowhere; srun /bin/echo b; nothing", shell="/bin/bash -l")
    assert (done.stdout.split()[-2:], done.returncode) == (["a", "b"], 127)


def test_output_goes_to_its_files_and_to_the_log(sbatch, tmp_path):
    script = "#SBATCH -J fit -o logs/%x.out {}\necho out; srun sh -c 'echo err >&2'"
    done = sbatch(script.format("-e %x.err"))
    assert done.stdout == (tmp_path / "logs/fit.out").read_text() == "out\n"
    assert "err\n" in done.stderr and (tmp_path / "fit.err").read_text() == "err\n"
    sbatch(script.format("--open-mode=append"))
    assert (tmp_path / "logs/fit.out").read_text() == "out\nout\nerr\n"
    done = sbatch("#SBATCH -o /proc/none/out\necho ran")
    assert done.returncode == 126 and "/proc/none/out" in done.stderr and not done.stdout


def test_much_input_and_output_pass_whole(sbatch):
    done = sbatch(
        """
        #SBATCH -N2
        seq 300000 | srun cat | sort -n | uniq -c | awk '$1 == 2' | wc -l
        srun yes | head -n 1
        """
    )
    assert done.stdout.split() == ["300000", "y"]


def test_directives_are_refused_warned_of_or_replaced_by_flags(sbatch):
    done = sbatch("#SBATCH -J a\n#SBATCH --begin=16:00\ntrue", verb="submit")
    assert done.returncode == 1 and "job.sbatch:3: --begin: " in done.stderr
    script = "#SBATCH -N 9 --mail-type=END\n#SBATCH -p gpu\nsrun echo $SLURM_JOB_PARTITION"
    assert "job.sbatch:3: --partition: " in sbatch(script).stderr
    done = sbatch(script, "-q", "default", "-r", 2)
    assert done.stdout == "default\n" * 2 and "warning: job.sbatch:2: --mail-type" in done.stderr
    assert sbatch("#SBATCH --export=NONE\necho ${A-none}", env={"A": "1"}).stdout == "none\n"


def test_a_dependency_and_a_whole_node(server, sbatch):
    first = int(sbatch("exit 1", verb="submit").stdout)
    done = sbatch(f"#SBATCH -d afternotok:{first} -N2 --exclusive\necho $SLURM_JOB_CPUS_PER_NODE")
    assert done.stdout == "32(x2)\n"


def test_a_feature_is_a_gpu_type_or_a_label(server, sbatch):
    number = int(sbatch("#SBATCH -G1 -C gpu&ssd&H100|A100\ntrue", verb="submit").stdout)
    role = server.wait(number, "succeeded")["spec"]["roles"][0]
    assert (role["gpuType"], role["nodeSelector"]) == (["a100"], {"ssd": "true"})
    assert sbatch("#SBATCH -G a100:1 -C a100\ntrue").returncode == 0
    for directives in ("-G1 -C h100", "-C a100", "-C gpu"):
        done = sbatch(f"#SBATCH {directives}\ntrue", verb="submit")
        assert done.returncode == 1 and "job.sbatch:2: --constraint: " in done.stderr
        assert ("add the flag --gpus" in done.stderr) == ("-G1" not in directives)


def test_a_singleton_waits_for_every_unfinished_job_of_its_name(server, sbatch, tmp_path):
    text = "#SBATCH -J {} -d singleton\nuntil [ -e go ]; do sleep 0.05; done"
    first, second, other, third = (
        int(sbatch(text.format(name), verb="submit").stdout) for name in ["a", "a", "b", "a"]
    )
    server.cli("cancel", second)
    for number in (first, other):
        server.wait(number, "running")
    assert server.job(third)["reason"] == "dependency"
    (tmp_path / "go").touch()
    for number in (first, other, third):
        server.wait(number, "succeeded")


def test_steps_that_divide_the_job_take_turns_on_its_gpus(sbatch, tmp_path):
    done = sbatch(
        """
        #SBATCH -N2 -n4 --gpus-per-node=2
        export CUDA_VISIBLE_DEVICES=99
        for i in 1 2 3 4 5 6 7 8; do
          srun -n1 --gpus=1 sh -c 'g=gpu$CUDA_VISIBLE_DEVICES; mkdir $g && echo $g >>seen &&
            until [ $(wc -l <seen) -ge 4 ]; do sleep 0.05; done && rmdir $g' &
        done
        wait
        """
    )
    seen = (tmp_path / "seen").read_text().split()
    assert (len(seen), len(set(seen))) == (8, 4) and "gpu99" not in seen, done.stderr


def test_srun_passes_on_signals_and_ends_steps_when_asked(sbatch):
    done = sbatch(
        """
        #SBATCH -N2
        srun sh -c 'trap "exit 7" USR1; echo >>up; while sleep 0.05; do :; done; sleep 99' &
        until [ "$(cat up | wc -l)" = 2 ]; do sleep 0.05; done 2>/dev/null
        kill -USR1 $!; wait $!; echo $?
        for flag in -K --wait=1 --time=0:01; do
          srun $flag sh -c '[ $SLURM_PROCID = 0 ] && exit 1; exec sleep 1000'; echo $?
        done
        """
    )
    assert done.stdout.split() == ["7", "143", "137", "143"], done.stderr


def test_scancel_signals_the_tasks_the_script_or_both(sbatch):
    done = sbatch(
        """
        #SBATCH -N2
        trap 'echo script USR1' USR1; trap 'echo script USR2' USR2; trap 'echo script HUP' HUP
        await() { until [ $(wc -l <seen) = $1 ]; do sleep 0.05; done; }
        : >seen
        srun sh -c 'for s in USR1 USR2 HUP; do trap "echo $s >>seen" $s; done; echo up >>seen
                    while :; do sleep 0.05; done' &
        await 2; scancel --signal=USR1 $SLURM_JOB_ID
        await 4; scancel -b -s SIGUSR2 $SLURM_JOB_ID; scancel $SLURM_JOB_ID --full -s1
        await 6; cat seen
        scancel -s NONE $SLURM_JOB_ID || scancel -s USR1 1$SLURM_JOB_ID || echo refused
        """
    )
    tasks = ["up", "up", "USR1", "USR1", "HUP", "HUP"]
    assert done.stdout.splitlines() == ["script USR2", "script HUP", *tasks, "refused"], done.stderr


@pytest.mark.parametrize("ending", ["step", "srun", "job"])
def test_tasks_and_all_that_they_start_end_with(ending, server, sbatch, tmp_path):
    write_script(tmp_path, ESCAPING_TREE + "\nuntil [ -e go ]; do sleep 0.05; done", name="task")
    script = "#SBATCH -N2\nsrun -N1 -r1 sh task & echo $! >srun; sleep 1000"
    number = int(sbatch(script, verb="submit").stdout)
    tree = wait_for_tree(tmp_path)
    if ending == "step":
        (tmp_path / "go").touch()
    elif ending == "srun":
        os.kill(int(wait_for((tmp_path / "srun").read_text)), signal.SIGKILL)
    else:
        server.cli("cancel", number)
    wait_for(lambda: not alive(tree), "the task's processes to end")
    if ending != "job":
        assert server.job(number)["state"] == "running"
        server.cli("cancel", number)
    server.wait(number, "cancelled")
    wait_for(lambda: not list((server.state / "gangs").glob(f"{number}.*")), "its folders to go")


def test_a_task_counts_towards_its_replicas_memory(server, sbatch):
    hog = "srun -N1 -r1 python3 -c 'import time; x = b\"x\" * (300 << 20); time.sleep(1000)'"
    job = server.wait(
        int(sbatch(f"#SBATCH -N2 --mem=100\n{hog}; sleep 1000", verb="submit").stdout)
    )
    assert (job["reason"], job["failure"]["replica"]["rank"]) == ("out_of_memory", 1)


def test_a_warned_script_requeues_itself(server):
    check_warning_and_requeue(server)


def test_without_b_the_tasks_are_warned_and_no_requeue_is_final(server, sbatch):
    text = """
        #SBATCH -N2 -t 60 --signal=USR2@600 --no-requeue
        srun sh -c 'trap "echo warned; exit" USR2; echo up; while :; do sleep 0.05; done'
        scontrol requeue $SLURM_JOB_ID || scancel 1$SLURM_JOB_ID || sacct || exit 199
        """
    number = int(sbatch(text, verb="submit").stdout)
    warn_now(server, number, tasks=2)
    assert server.wait(number)["exitCode"] == 1
    done = server.cli("logs", number)
    assert done.stdout.count("warned") == 2
    for refusal in ("--no-requeue", "only itself", "sacct: error", "199"):
        assert refusal in done.stderr


def test_steps_start_after_the_server_has_restarted(make_server):
    server = make_server(config=CONFIG)
    text = "#SBATCH -N2\ntouch up; until [ -e go ]; do sleep 0.05; done; srun echo on"
    number = server.submit(write_script(server.folder, text))
    wait_for((server.folder / "up").exists)
    server.kill()
    server.start()
    (server.folder / "go").touch()
    assert len(server.wait(number, "succeeded")["attempts"]) == 1
    assert server.logs(number) == "on\non\n"


def listening_ports(pid):
    sockets = {os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").iterdir()}
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return [int(r[1][-4:], 16) for r in rows if r[3] == "0A" and f"socket:[{r[9]}]" in sockets]


def test_nothing_outside_the_gang_starts_anything(server, sbatch, tmp_path):
    need(os.geteuid() == 0, "seeing the shim's sockets needs root")
    text = """
        #SBATCH -N2
        srun sh -c 'grep PPid /proc/$PPID/status' | cut -f2 >shims
        env -0 >env.part; mv env.part env
        until [ -e go ]; do sleep 0.05; done; srun echo unharmed
        """
    number = int(sbatch(text, verb="submit").stdout)
    wait_for((tmp_path / "env").exists)
    env = dict(each.split("=", 1) for each in (tmp_path / "env").read_text().split("\0")[:-1])
    folder = env["BERTH_GANG"]
    assert "card" not in os.listdir(folder)

    # The same user, with the job's whole environment: from outside any job, and from another.
    for command in (["srun"], ["berth-rsh", "main-1"]):
        words = [f"{folder}/{command[0]}", *command[1:], "touch", tmp_path / "intruded"]
        done = subprocess.run(words, env=env, capture_output=True, text=True)
        assert done.returncode == 1 and "refused" in done.stderr
    done = sbatch(f"BERTH_GANG={folder} srun touch intruded")
    assert done.returncode == 1 and "refused" in done.stderr

    # Over the network: wrong answers, and more silent callers than it keeps.
    ports = [
        port for pid in (tmp_path / "shims").read_text().split() for port in listening_ports(pid)
    ]
    assert len(ports) == 2
    for port in ports:
        with socket.create_connection(("127.0.0.1", port), timeout=60) as caller:
            greeting = caller.recv(4096)
            caller.sendall(greeting[-32:] * 2)
            assert caller.recv(4096) == b""
    silent = [socket.create_connection(("127.0.0.1", p)) for p in ports for _ in range(300)]
    (tmp_path / "go").touch()
    server.wait(number, "succeeded")
    for caller in silent:
        caller.close()
    assert server.logs(number) == "unharmed\n" * 2 and not (tmp_path / "intruded").exists()


def test_on_a_shared_server_tasks_run_as_the_owner(make_server):
    need(os.geteuid() == 0, "acting as another user needs root")
    nobody = pwd.getpwnam("nobody")
    server = make_server("--shared", single_user=False, config=CONFIG)
    server.folder.chmod(0o755)
    script = write_script(server.folder, "#SBATCH -N2\nsrun id -u")
    berth = shutil.copy(BUILD / "berth", server.folder)
    identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    assert (
        server.cli("run", script, executable=berth, **identity).stdout == f"{nobody.pw_uid}\n" * 2
    )
