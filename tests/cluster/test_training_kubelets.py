"""Training jobs on four real kubelets, with only the chart's permissions."""

import contextlib
import fcntl
import hashlib
import json
import os
import pty
import re
import select
import shutil
import socket
import struct
import subprocess
import termios
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import BUILD, REPOSITORY, need, wait_for
from harness.real_kubelets import IMAGE, real_cluster

NODES = ["node1", "node2", "node3", "node4"]
SMALL = ["--image", IMAGE, "--cpu", "0.05"]
SLOT = "test.berth.dev/slot"


def host_folders(*paths):
    """A template that lends the image, which has only busybox, the host's Python and PyTorch."""
    names = {f"host-{number}": path for number, path in enumerate(paths)}
    mounts = [{"name": name, "mountPath": path, "readOnly": True} for name, path in names.items()]
    return {
        "volumes": [{"name": name, "hostPath": {"path": path}} for name, path in names.items()],
        "containers": [{"name": "main", "volumeMounts": mounts}],
    }


def configuration(cluster):
    confined = {"allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True}
    small = {"requests": {"cpu": "10m"}}
    sidecar = {"name": "agent", "image": IMAGE, "command": ["sleep", "600"], "resources": small}
    templates = {
        "python": host_folders("/usr", "/etc/alternatives"),
        "confined": {
            "securityContext": {"runAsUser": 1234, "runAsNonRoot": True},
            "containers": [{"name": "main", "securityContext": confined}],
        },
        "sidecar": {"containers": [sidecar]},
    }
    shared = {"hostPath": {"path": str(cluster.folder / "shared"), "type": "DirectoryOrCreate"}}
    queue = {
        "name": "default",
        "templates": list(templates),
        "volumes": [
            {"name": "checkpoints", "source": shared},
            {"name": "missing", "source": {"configMap": {"name": "never-made"}}},
        ],
    }
    return {
        "queues": [queue],
        "templates": [{"name": name, "spec": spec} for name, spec in templates.items()],
        "scheduling": {"grace": "2s"},
        "healing": {"nodeTimeout": "1s"},
    }


@pytest.fixture(scope="module")
def cluster():
    with real_cluster(len(NODES), node_grace_seconds=15) as kubelets:
        kubelets.apply_chart_rules({}, "berth")
        kubelets.offer({SLOT: "1"}, *NODES)
        yield kubelets


@pytest.fixture
def server(cluster, make_server):
    kubeconfig = cluster.kubeconfig("berth", "berth")
    config = configuration(cluster)
    return make_server("--kubeconfig", kubeconfig, prefix=cluster.prefix, config=config)


def shell(server, script, *flags):
    return server.submit(*SMALL, *flags, "--", "sh", "-c", script)


def example(server, name):
    """Copies an example, with the one image that the nodes have, and returns its job file."""
    job = Path(shutil.copytree(REPOSITORY / "examples" / name, server.folder / name)) / "job.yaml"
    ours = rf"\1image: {IMAGE}\n\1template: python"
    text = re.sub(r"^( *)image: .*", ours, job.read_text(), flags=re.MULTILINE)
    job.write_text(text)
    return job


@contextlib.contextmanager
def running(server, *arguments, **options):
    command = [BUILD / "berth", *map(str, arguments)]
    with subprocess.Popen(command, env=server.environment(), **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Terminal:
    def __init__(self, keyboard, process):
        self.keyboard, self.process, self.unread = keyboard, process, ""

    def type(self, text):
        os.write(self.keyboard, text.encode())

    def expect(self, text):
        """Returns what came before `text`."""
        while text not in self.unread:
            assert select.select([self.keyboard], [], [], 60)[0], f"no {text!r}: {self.unread!r}"
            self.unread += os.read(self.keyboard, 4096).decode()
        before, _, self.unread = self.unread.partition(text)
        return before


def resize(fd, rows, columns):
    fcntl.ioctl(fd, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))


@contextlib.contextmanager
def terminal(server, *arguments):
    keyboard, screen = pty.openpty()
    # Shells guess this size, so being told it is no news to them.
    resize(keyboard, 24, 80)
    ends = {"stdin": screen, "stdout": screen, "stderr": screen, "start_new_session": True}
    try:
        with running(
            server, *arguments, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0), **ends
        ) as process:
            yield Terminal(keyboard, process)
    finally:
        os.close(keyboard)
        os.close(screen)


def test_two_roles_find_each_other_and_end_with_the_workers(server):
    number = server.submit("-f", example(server, "two-roles"))
    job = server.wait(number, "succeeded", timeout=120)
    assert (
        sorted(
            server.logs(number, "--role", "worker").count(f"{n} squared is {n * n}\n")
            for n in range(1, 11)
        )
        == [1] * 10
    )
    ends = [(each["role"], each["reason"]) for each in job["attempts"][-1]["replicas"]]
    assert ends == [("server", "stopped"), ("worker", "exited"), ("worker", "exited")]


def test_an_edited_file_reaches_the_job(server):
    job = example(server, "sync")
    assert "Hello from a synced folder" in server.cli("run", "-f", job, *SMALL).stdout
    job.with_name("message.txt").write_text("edited\n")
    assert server.cli("run", "-f", job, *SMALL).stdout.startswith("edited\n")


def test_a_confined_user_owns_the_synced_folder(server):
    code = server.folder / "code"
    (code / "src").mkdir(parents=True)
    data = os.urandom(5_000_000)
    (code / "src/data").write_bytes(data)
    flags = [*SMALL, "--sync", code, "--template", "confined"]
    done = server.cli(
        "run", *flags, "--", "sh", "-c", "cd src && touch data ../new && id -u && md5sum data"
    )
    assert done.stdout == f"1234\n{hashlib.md5(data).hexdigest()}  data\n"


def test_a_restarted_server_finishes_a_sync(cluster, server):
    code = server.folder / "code"
    code.mkdir()
    (code / "word").write_text("arrived\n")
    job = shell(server, "cat word", "--sync", code, "-r", 2)
    selected = ["pods", "-n", "berth", "-l", "berth.dev/replica=1"]

    def pods():
        return cluster.get(*selected)["items"]

    wait_for(lambda: any(each["spec"].get("nodeName") for each in pods()), "a bound pod")
    server.kill()
    wait_for(lambda: '"running"' in json.dumps(pods()), "its init container")
    server.start()
    assert len(server.wait(job, "succeeded")["attempts"]) == 1
    assert server.logs(job).count("arrived") == 2


def test_a_sync_outlasts_a_lost_connection_to_the_node(cluster, server):
    code = server.folder / "code"
    code.mkdir()
    data = os.urandom(50_000_000)
    (code / "data").write_bytes(data)
    cut = """
        until pkill -STOP -f 'berth-shim [u]npack'; do sleep 0.01; done
        ss --kill sport = :10250
        pkill -CONT -f 'berth-shim [u]npack'
    """
    with subprocess.Popen(
        cluster.node_command("node1", "timeout", "90", "sh", "-c", cut)
    ) as cutter:
        here = "kubernetes.io/hostname=node1"
        job = shell(server, "md5sum data", "--sync", code, "--node-selector", here)
    assert cutter.returncode == 0
    assert len(server.wait(job, "succeeded")["attempts"]) == 1
    assert server.logs(job) == f"{hashlib.md5(data).hexdigest()}  data\n"


def test_exec_carries_bytes_and_exit_codes(server):
    job = shell(server, "sleep 600", "-r", 2)
    done = server.cli(
        "exec", job, "--rank", 1, "--", "sh", "-c", "echo $RANK; echo oh >&2; exit 3", check=False
    )
    assert (done.returncode, done.stdout) == (3, "1\n")
    assert done.stderr.endswith("oh\n")

    data = os.fsdecode(os.urandom(6_000_000))
    same = server.cli("exec", "-i", job, "--", "cat", input=data).stdout == data
    assert same

    missing = server.cli("exec", job, "--", "no-such-program", check=False)
    assert missing.returncode != 0
    assert '"no-such-program": executable file not found' in missing.stderr

    assert "not UTF-8" in server.cli("exec", job, "--", "echo", b"\xff", check=False).stderr

    # A reader that stalls holds the command up, since nothing on the way keeps all its output.
    flood = "for n in $(seq 100); do echo $n >>/tmp/sent; head -c 1000000 /dev/zero; done"
    settle = 'until [ "$n" = $(tail -n1 /tmp/sent) ]; do n=$(tail -n1 /tmp/sent); sleep 1; done'
    with running(server, "exec", job, "--", "sh", "-c", flood, stdout=subprocess.PIPE) as reader:
        assert reader.stdout.read(1) == b"\0"
        assert int(server.cli("exec", job, "--", "sh", "-c", settle + "; echo $n").stdout) < 100
        assert sum(map(len, iter(lambda: reader.stdout.read(1 << 20), b""))) == 99_999_999
        assert reader.wait(30) == 0


def test_a_slow_reader_of_exec_gets_all_output_or_a_warning(server):
    job = shell(server, "sleep 600")
    size = 20_000_000

    def read_slowly(*flags):
        command = ["exec", *flags, job, "--", "head", "-c", size, "/dev/zero"]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with running(server, *command, **pipes) as reader:
            count = 0
            # The command ends with megabytes on their way, and pings come every five seconds.
            while part := reader.stdout.read(100_000):
                count += len(part)
                time.sleep(0.15)
            return count, reader.wait(30), reader.stderr.read().decode()

    with ThreadPoolExecutor() as pool:
        with_input = pool.submit(read_slowly, "-i")
        assert read_slowly() == (size, 0, "")
        assert "may have dropped the end of this output" in with_input.result()[2]


def test_exec_gives_a_terminal(server):
    job = shell(server, "sleep 600", "--env", "PS1=ready>")
    with terminal(server, "exec", "-it", job, "--", "sh") as screen:
        screen.expect("ready>")
        screen.type("until [ \"$(stty size)\" = '24 80' ]; do :; done; tty\n")
        screen.expect("/dev/pts/")
        resize(screen.keyboard, 40, 120)
        screen.type("until [ \"$(stty size)\" = '40 120' ]; do :; done; echo $((6 * 7)); cat\n")
        screen.expect("42\r\n")
        screen.type("\x03")
        screen.expect("ready>")
        screen.type("exit 5\n")
        assert screen.process.wait(30) == 5

    with terminal(server, "exec", "-it", job, "--", "sh", "-s", "left-behind") as screen:
        screen.type("echo $((6 * 7)); sleep 500\n")
        screen.expect("42\r\n")
    wait_for(lambda: "left-behind" not in server.cli("exec", job, "--", "ps").stdout, "a hang-up")


def test_run_gives_a_terminal_from_the_first_prompt(server):
    script = "echo welcome; PS1='ready>' exec /usr/bin/bash --norc"
    flags = [*SMALL, "--template", "python"]
    with terminal(server, "run", "-it", *flags, "--", "sh", "-c", script) as screen:
        assert screen.expect("ready>").count("welcome\r\n") == 1
        screen.type("until [ \"$(stty size)\" = '24 80' ]; do :; done; exit 6\n")
        assert screen.process.wait(60) == 6


def test_run_misses_nothing_of_a_quick_command(server):
    with terminal(
        server, "run", "-it", *SMALL, "--", "sh", "-c", "printf qu%sck i; exit 4"
    ) as screen:
        screen.expect("quick")
        assert screen.process.wait(60) == 4
    script = "echo before; wc -l; exit 2"
    done = server.cli(
        "run", "-i", *SMALL, "--", "sh", "-c", script, input="a\n" * 500_000, check=False
    )
    assert (done.returncode, done.stdout) == (2, "before\n500000\n")


def test_ready_ranks_are_listed_and_their_ports_carry_http(server):
    script = """echo rank $RANK >/tmp/index.html
                until [ $RANK = 0 -o -e /tmp/go ]; do sleep 0.1; done
                exec httpd -f -p $BERTH_PORT -h /tmp"""
    job = shell(server, script, "-r", 2, "--port", 0)
    wait_for(lambda: any(each.get("ready") for each in server.job(job).get("ranks", [])), "rank 0")
    early = server.cli("wait", "--ready", "--timeout", "1s", job, check=False)
    assert early.returncode == 124
    assert "rank 1" in early.stderr
    assert "rank 0" not in early.stderr
    server.cli("exec", job, "--rank", 1, "--", "touch", "/tmp/go")
    server.cli("wait", "--ready", job)

    second = server.job(job)["ranks"][1]
    url = f"http://{second['address']}:{second['port']}"
    assert server.cli("exec", job, "--", "wget", "-qO-", url).stdout == "rank 1\n"

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    ports = [f":{second['port']}", ":9"]
    with running(server, "port-forward", job, "--rank", 1, *ports, **pipes) as forward:
        served, closed = (int(forward.stdout.readline().split(":")[1]) for _ in ports)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert direct.open(f"http://127.0.0.1:{served}", timeout=30).read() == b"rank 1\n"
        with socket.create_connection(("127.0.0.1", served), 30) as client:
            client.sendall(b"GET / HTTP/1.0\r\n\r\n")
            client.shutdown(socket.SHUT_WR)
            assert client.makefile().read().endswith("rank 1\n")
        with (
            socket.create_connection(("127.0.0.1", closed), 30) as client,
            pytest.raises(ConnectionError),
        ):
            client.recv(1)


@pytest.mark.parametrize("synced", [False, True])
def test_a_warning_comes_before_the_time_limit(server, synced):
    (server.folder / "code").mkdir()
    # Only the inner shell handles the signal. The outer one would die of it.
    inner = "trap 'echo warned; exit' USR1; echo ready; while sleep 0.1; do :; done"
    flags = ["--time", "2h", "--warn-signal", "USR1", "--warn-before", "1h", "-r", 2]
    job = shell(server, f'sh -c "{inner}"; echo survived', *flags, *["--sync", "code"] * synced)
    server.wait_for_output(job, "ready", 2)
    server.cli("update", job, "--time", "1h1s")
    server.wait(job, "succeeded")
    for rank in range(2):
        assert server.logs(job, "--rank", rank) == "ready\nwarned\nsurvived\n"


def test_a_relative_workdir_starts_in_the_synced_folder(server, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "note").write_text("below\n")
    flags = ["--sync", tmp_path, "--workdir", "src"]
    assert server.cli("run", *SMALL, *flags, "--", "cat", "note").stdout == "below\n"


def test_the_start_deadline_names_a_missing_volume(server):
    number = shell(server, "true", "--volumes", "missing", "--start-timeout", "8s")

    def first_attempt_ended():
        return next(
            (each for each in server.job(number).get("attempts", []) if "endTime" in each), None
        )

    assert '"never-made" not found' in wait_for(first_attempt_ended, "the deadline")["message"]


def test_a_huge_array_has_pods_only_where_there_is_room(cluster, server):
    def pods():
        return [pod["metadata"]["name"] for pod in cluster.get("pods", "-n", "berth")["items"]]

    wait_for(lambda: not pods(), "earlier tests' pods to go")
    slot = ["--resources", f"{SLOT}=1"]
    blocker = shell(server, "sleep 600", *slot, "-r", len(NODES))
    server.wait(blocker, "running")
    array = shell(server, "echo $BERTH_ARRAY_INDEX; sleep 600", *slot, "--array", "0-99999")
    wait_for(lambda: server.job(array)["reason"] == "resources", "its turn")
    assert [name for name in pods() if not name.startswith(f"berth-{blocker}-")] == []

    server.cli("cancel", blocker)
    server.wait_for_output(f"{array}_3", "3\n")
    assert server.job(array)["array"]["running"]["list"] == "0-3"
    assert len([name for name in pods() if not name.startswith(f"berth-{blocker}-")]) == len(NODES)


def test_a_sidecar_neither_keeps_a_replica_alive_nor_decides_its_end(cluster, server):
    job = shell(
        server,
        "[ $RANK = 1 ] || until [ -e /tmp/go ]; do sleep 0.1; done",
        "-r",
        2,
        "--template",
        "sidecar",
    )
    selected = ["pods", "-n", "berth", "-l", "berth.dev/replica=1", "--field-selector"]
    wait_for(
        lambda: "agent" in str(cluster.get(*selected, "status.phase=Failed")), "the sidecar's end"
    )
    server.cli("exec", job, "--", "touch", "/tmp/go", check=False)
    assert server.wait(job, "succeeded")["exitCode"] == 0


# It comes last, since the node stays lost.
def test_training_loses_a_node_and_finishes_from_its_checkpoint(cluster, server):
    need(Path("/usr/bin/torchrun").exists(), "Debian's python3-torch is not installed")
    flags = ["--cpu", "0.05", "--resources", f"{SLOT}=1", "--env", "STEPS=60"]
    number = server.submit("-f", example(server, "checkpoints"), *flags)
    server.wait_for_output(number, "saved step 10")
    lost = server.job(number)["ranks"][1]["node"]
    cluster.crash(lost)

    job = server.wait(number, "succeeded", timeout=300)
    first, second = job["attempts"]
    assert first["replicas"][1]["reason"] == "lost"
    assert {each["node"] for each in second["replicas"]} == set(NODES) - {lost}
    assert (job.get("retriesUsed", 0), job["restarts"]) == (0, 1)
    log = server.logs(number, "--attempt", 1, "--rank", 0)
    assert re.search(r"resumed from step [1-5]0\n", log)
    assert "saved step 10\n" not in log
    assert "finished: y = 3.0 x + 2.0" in log
    [left] = cluster.get("pods", "-n", "berth", "--field-selector", f"spec.nodeName={lost}")[
        "items"
    ]
    assert left["metadata"]["deletionTimestamp"]
