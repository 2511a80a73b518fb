"""Jobs with an image on a machine, through a real podman."""

import os
import pty
import pwd
import signal
import subprocess
import urllib.request
from pathlib import Path

import pytest

from harness import BUILD, Server, wait_for
from harness.podman import IMAGE, private_podman
from harness.processes import alive
from harness.server import read_until


@pytest.fixture(scope="module")
def podman():
    with private_podman() as engine:
        yield engine


def config(podman):
    machine = {"cpu": 64, "memory": "256Gi", "gpus": 0, "containers": podman.config}
    return {"machine": machine, "scheduling": {"grace": "1s"}}


@pytest.fixture(scope="module")
def machine(podman):
    with Server(config=config(podman), env=podman.env | {"BERTH_TOKEN": "of-the-server"}) as server:
        yield server


@pytest.fixture
def server(machine, podman):
    yield machine
    print(machine.log())
    wait_for(lambda: not podman.containers(), "the containers to go")


def shell(server, script, *flags):
    return server.submit("--image", IMAGE, *flags, "--", "sh", "-c", script)


def replica(job):
    return job["attempts"][0]["replicas"][0]


def first_process(podman):
    return int(podman.run("inspect", "--format={{.State.Pid}}", *podman.containers()))


def test_a_job_gets_the_image_and_its_own_variables_only(server):
    script = 'echo "$ORIGIN $PWD $GIVEN [$SUBMITTED$BERTH_TOKEN] $RANK"; echo oh >&2; exit 125'
    flags = ["--image", IMAGE, "--env", "GIVEN= a 'b' #c", "--", "sh", "-c", script]
    done = server.cli("run", *flags, env={"SUBMITTED": "here"}, check=False)
    assert (done.returncode, done.stdout) == (125, "image /srv  a 'b' #c [] 0\n")
    assert "oh\n" in done.stderr and "start" not in done.stderr.split("oh\n")[1]


def test_args_follow_the_entrypoint(server):
    (server.folder / "job.yaml").write_text(f"image: {IMAGE}\nargs: [to, the entrypoint]\n")
    assert server.cli("run", "-f", "job.yaml").stdout == "to the entrypoint\n"


def test_what_cannot_start_says_why(server):
    absent = server.wait(server.submit("--image", "localhost/absent:1", "--", "true"))
    assert replica(absent)["reason"] == "start_failed"
    assert "localhost/absent:1" in replica(absent)["message"]
    misplaced = server.wait(shell(server, "true", "--workdir", "/bin/sh"))
    assert replica(misplaced)["reason"] == "start_failed"
    missing = server.cli("run", "--image", IMAGE, "--", "nothing", check=False)
    assert missing.returncode == 127 and 'cannot run "nothing"' in missing.stderr


def test_a_gang_meets_on_its_port_with_synced_code(server):
    code = server.folder / "code"
    code.mkdir()
    (code / "meet.sh").write_text(
        'if [ $RANK = 0 ]; then nc -l -p $MASTER_PORT -e echo "hello from $PWD"\n'
        "else until nc $MASTER_ADDR $MASTER_PORT 2>/dev/null | grep .; do sleep 0.1; done; fi\n"
    )
    job = shell(server, "sh meet.sh", "-r", 2, "--sync", code)
    assert server.wait(job)["state"] == "succeeded"
    assert "hello from /berth/work" in server.logs(job)


def test_sessions_and_warnings_reach_into_the_container(server):
    script = "echo served > /tmp/a; httpd -p $BERTH_PORT -h /tmp; trap 'echo warned' USR1; echo up"
    flags = ["--port", 0, "--warn-signal", "USR1", "--warn-before", "1h", "--time", "2h"]
    job = shell(server, f"{script}; while :; do sleep 0.1; done", *flags, "--env", "KEY=hidden")
    wait_for(lambda: replica(server.wait(job, "running")).get("ready"), "the port")
    server.wait_for_output(job, "up")
    for command_line in Path("/proc").glob("[0-9]*/cmdline"):
        arguments = subprocess.run(["cat", command_line], capture_output=True).stdout
        assert not (b"podman" in arguments.split(b"\0")[0] and b"hidden" in arguments)

    done = server.cli("exec", job, "--", "sh", "-c", "cat /tmp/a; echo $KEY; exit 4", check=False)
    assert (done.returncode, done.stdout) == (4, "served\nhidden\n")
    with server.spawn("port-forward", job, f"0:{replica(server.job(job))['port']}") as forward:
        port = read_until(forward.stdout, b"\n").decode().split(":")[1].split()[0]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert direct.open(f"http://127.0.0.1:{port}/a").read() == b"served\n"
    server.cli("update", job, "--time", "1h1s")
    server.wait_for_output(job, "warned")
    server.cli("cancel", job)
    server.wait(job)


def test_input_and_a_terminal(server):
    assert (
        server.cli("run", "-i", "--image", IMAGE, "--", "wc", "-l", input="a\nb\n").stdout == "2\n"
    )
    ours, theirs = pty.openpty()
    flags = ["-it", "--image", IMAGE, "--", "sh", "-c", "tty; read a; echo got $a; exit 3"]
    with (
        server.spawn("run", *flags, stdin=theirs, stdout=theirs) as run,
        os.fdopen(ours, "rb", buffering=0) as terminal,
    ):
        read_until(terminal, b"/dev/pts/")
        os.write(ours, b"word\r")
        read_until(terminal, b"got word")
        assert run.wait(60) == 3
    os.close(theirs)


def test_memory_is_limited(server):
    job = server.wait(shell(server, "exec tail /dev/zero", "--memory", "32Mi"))
    assert replica(job)["reason"] == "out_of_memory"


def test_a_stop_reaches_every_process_and_then_insists(server, podman):
    inner = "trap 'sleep 0.1; echo saved' TERM; echo up; while :; do sleep 0.1; done"
    job = shell(server, f'sh -c "{inner}"; true')
    server.wait_for_output(job, "up")
    first = first_process(podman)
    server.cli("cancel", job)
    assert server.wait(job)["state"] == "cancelled"
    assert not alive([first]) and server.logs(job).count("saved") == 1


def test_a_time_limit_holds_without_a_server_and_a_dead_shim_leaves_nothing(make_server, podman):
    server = make_server(config=config(podman), env=podman.env)
    job = shell(server, "echo up; [ $BERTH_ATTEMPT != 0 ] || exec sleep 1000")
    server.wait_for_output(job, "up")
    shim = subprocess.check_output(["pgrep", "-P", str(server.process.pid), "berth-shim"])
    first = first_process(podman)
    server.kill()
    os.kill(int(shim), signal.SIGKILL)
    server.start()
    assert replica(server.wait(job))["reason"] == "lost"
    assert not alive([first])
    wait_for(lambda: not podman.containers(), "the containers to go")

    job = shell(server, "echo up; exec sleep 1000", "--time", "4s")
    wait_for(lambda: podman.containers() or server.job(job)["state"] == "failed", "its container")
    server.kill()
    wait_for(lambda: not podman.containers(), "the container to go")
    server.start()
    assert server.wait(job)["exitCode"] == 124


def test_on_a_shared_machine_a_container_has_only_its_owners_rights(make_server, podman):
    server = make_server("--shared", single_user=False, config=config(podman), env=podman.env)
    owner = pwd.getpwnam("nobody")
    code = server.folder / "code"
    code.mkdir()
    (code / "look.sh").write_text("id -u; grep -E 'CapBnd|NoNewPrivs' /proc/self/status; touch a")
    server.folder.chmod(0o755)
    client = server.folder / "berth"
    client.write_bytes((BUILD / "berth").read_bytes())
    client.chmod(0o755)
    done = subprocess.run(
        [client, "run", "--image", IMAGE, "--sync", ".", "--", "sh", "look.sh"],
        env=server.environment(),
        cwd=code,
        user=owner.pw_uid,
        group=owner.pw_gid,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == [str(owner.pw_uid), "CapBnd:", "0" * 16, "NoNewPrivs:", "1"]


def test_an_engine_that_does_not_work_is_not_offered(make_server):
    server = make_server(config={"machine": {"containers": {"engine": "/bin/false"}}})
    wait_for(lambda: "jobs with an image cannot run" in server.log(), "the engine to be tried")
    done = server.cli("submit", "--image", IMAGE, "--", "true", check=False)
    assert done.returncode == 1 and "image" in done.stderr


def test_a_lease_ends_a_container_while_its_agent_is_frozen(make_server, make_agent, podman):
    pools = {"pools": [{"name": "lab", "lease": "5s"}], "scheduling": {"grace": "1s"}}
    server = make_server("--backend", "none", "--grpc-listen", "127.0.0.1:0", config=pools)
    machine = {"machine": config(podman)["machine"]}
    agent = make_agent(server, "box", pool="lab", config=machine, env=podman.env)
    agent.wait_for_log("jobs with an image run through")
    job = shell(server, "trap '' TERM; echo up; [ $BERTH_ATTEMPT != 0 ] || exec sleep 1000")
    server.wait_for_output(job, "up")
    agent.send_signal(signal.SIGSTOP)
    wait_for(lambda: not podman.containers(), "the container to go")
    agent.send_signal(signal.SIGCONT)
    ended = server.wait(job)
    assert (ended["state"], replica(ended)["reason"]) == ("succeeded", "lost")
