"""Getting into jobs on the local backend: exec, run -it, port-forward and wait --ready."""

import contextlib
import fcntl
import os
import pty
import random
import signal
import socket
import struct
import subprocess
import sys
import termios
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import BUILD, REPOSITORY, wait_for
from harness.processes import alive
from harness.rest import Rest, make_certificate
from harness.server import read_until

# Echoes what each connection sends, and adds "bye" and its attempt and rank at the end.
ECHO = """
import os, socketserver

class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(65536):
            self.request.sendall(data)
        self.request.sendall("bye {BERTH_ATTEMPT} {BERTH_REPLICA}".format(**os.environ).encode())

class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    request_queue_size = 64

Server(("127.0.0.1", int(os.environ["BERTH_PORT"])), Echo).serve_forever()
"""


class Terminal:
    """berth, with a pseudo-terminal as its controlling terminal."""

    def __init__(self, server, *arguments):
        master, self.slave = pty.openpty()
        self.screen = os.fdopen(master, "r+b", buffering=0)
        self.resize(30, 100)
        self.settings = termios.tcgetattr(self.slave)
        self.process = subprocess.Popen(
            ["setsid", "--ctty", BUILD / "berth", *map(str, arguments)],
            env=server.environment({"TERM": "vt220", "PS1": "ready> "}),
            cwd=server.folder,
            **dict.fromkeys(["stdin", "stdout", "stderr"], self.slave),
        )

    def close(self):
        self.process.kill()
        self.process.wait()
        self.screen.close()
        os.close(self.slave)

    def resize(self, rows, columns):
        fcntl.ioctl(self.slave, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def is_restored(self):
        return termios.tcgetattr(self.slave) == self.settings

    def expect(self, text):
        return read_until(self.screen, text.encode()).decode()

    def type(self, keys, answer=""):
        wait_for(lambda: not self.is_restored(), "the terminal to become raw")
        self.screen.write(keys.encode())
        return self.expect(answer)

    def exit_code(self):
        code = self.process.wait(60)
        assert self.is_restored()
        return code


@pytest.fixture
def on_terminal(server):
    with contextlib.ExitStack() as stack:
        yield lambda *words: stack.enter_context(contextlib.closing(Terminal(server, *words)))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def connect(address):
    host, port = address.decode().split(":")
    return socket.create_connection((host, int(port)), 60)


def exchange(address, data=b""):
    """Sends `data`, closes that half of the connection, and returns all that comes back."""

    def send():
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)

    with connect(address) as client, client.makefile("rb") as reply, ThreadPoolExecutor(1) as pool:
        pool.submit(send)
        return reply.read()


def test_exec_runs_as_the_replica_does(server):
    job = server.submit("-r", 3, "-e", "GIVEN=x", "sleep", 600)
    script = 'echo "$RANK $GIVEN $PWD $1"; cat; echo problem >&2; exit 7'
    words = ["sh", "-c", script, "sh", b"--\xff"]
    done = server.cli("exec", job, "--rank", 2, "--", *words, input="unsent", check=False, cwd="/")
    assert os.fsencode(done.stdout) == b"2 x %s --\xff\n" % bytes(server.folder)
    assert (done.returncode, done.stderr) == (7, "problem\n")
    assert server.cli("exec", job, "sh", "-c", "kill -9 $$", check=False).returncode == 137
    assert server.cli("exec", job, input="echo $((6 * 7))").stdout == "42\n"
    assert server.logs(job) == ""


def test_exec_says_what_it_cannot_reach(server):
    job, ended = server.submit("sleep", 600), server.submit("true")
    array = server.submit("--array", "7", "sleep", 600)
    server.wait(ended)
    for words, cause in [
        ([job, "--rank", 1], "no rank 1"),
        ([job, "--role", "loader"], 'no role "loader"'),
        ([job, "--attach"], "without -i or -t"),
        ([ended], "succeeded"),
        ([array], "name one of its tasks"),
        ([999], "999"),
    ]:
        done = server.cli("exec", *words, check=False)
        assert (done.returncode, cause in done.stderr) == (125, True), done.stderr
    missing = server.cli("exec", job, "no-such-program", check=False)
    assert missing.returncode != 0 and "no-such-program" in missing.stderr
    assert server.cli("exec", f"{array}_7", "printenv", "BERTH_ARRAY_INDEX").stdout == "7\n"


@pytest.mark.parametrize("over", ["socket", "tls"])
def test_exec_pipes_bytes_both_ways_at_once(make_server, tmp_path, over):
    certificate, key = make_certificate(tmp_path)
    server = make_server("--listen", "127.0.0.1:0", "--tls-cert", certificate, "--tls-key", key)
    env = {}
    if over == "tls":
        env["BERTH_SERVER"] = "https://" + Rest(server).get("/v1/server")["listen"]
        env["BERTH_TOKEN"] = server.cli("token", "create").stdout
        env["BERTH_CA_FILE"] = str(certificate)
    job = server.submit("sleep", 600)
    data = random.Random(1).randbytes(20_000_000)
    with server.spawn("exec", "-i", job, "cat", env=env) as cat:
        assert cat.communicate(data, timeout=60) == (data, b"")
        assert cat.returncode == 0


def test_a_reader_that_stalls_holds_the_command_back_and_loses_nothing(server):
    job = server.submit("sleep", 600)
    with server.spawn("exec", job, "sh", "-c", "head -c 30000000 /dev/zero; touch done") as flood:
        first = flood.stdout.read(1)
        assert server.cli("exec", job, "sh", "-c", "sleep 1; ls").stdout.count("done") == 0
        assert first + flood.communicate(timeout=60)[0] == bytes(30_000_000)


def test_exec_gives_a_working_terminal(server, on_terminal):
    shell = on_terminal("exec", server.submit("sleep", 600))
    shell.type("echo $TERM-$(stty size)\r", "vt220-30 100")
    shell.resize(40, 120)
    shell.type("until [ \"$(stty size)\" = '40 120' ]; do sleep 0.02; done; echo a$?\r", "a0")
    shell.type("sh -c 'echo b$?; exec sleep 600'\r", "b0")
    shell.type("\x03")
    shell.type("echo c$?\r", "c130")
    shell.type("exit 5\r")
    assert shell.exit_code() == 5


@pytest.mark.parametrize("way", ["escape", "signal", "cancel", "crash"])
def test_the_terminal_is_restored_on_every_way_out(server, on_terminal, way):
    job = server.submit("sleep", 600)
    shell = on_terminal("exec", "-it", job, "--", "sh")
    shell.type("~~ 2>&1 | tr '~' @; echo $$ >pid; echo a$?\r", "a0")
    if way == "escape":
        shell.type("~.", "the job goes on")
    elif way == "signal":
        shell.process.terminate()
    elif way == "cancel":
        server.cli("cancel", job)
    else:
        server.kill()
        shell.expect("connection to the server was lost")
    assert shell.exit_code() != 0
    pid = int((server.folder / "pid").read_text())
    wait_for(lambda: not alive([pid]), "the shell to be hung up on")


def test_run_with_a_terminal_waits_attaches_and_exits_as_the_job_does(server, on_terminal):
    blocker = server.submit("--cpu", 64, "sleep", 600)
    shell = on_terminal("run", "-it", "--", "sh", "-c", "echo welcome; exec sh")
    shell.expect("job 2 is 1st in queue default")
    server.cli("cancel", blocker)
    shell.expect("welcome")
    shell.type("echo $BERTH_JOB_ID-$(stty size)\r", "2-30 100")
    shell.type("exit 6\r")
    assert shell.exit_code() == 6
    assert "2-30 100" in server.logs(2)


def test_run_with_a_terminal_shows_a_job_that_ends_at_once(on_terminal):
    brief = on_terminal("run", "-it", "--", "sh", "-c", "test -t 0 && echo a$?; exit 3")
    assert brief.expect("failed").count("a0") == 1
    assert brief.exit_code() == 3


def test_an_attached_job_survives_leaving_a_hang_up_and_a_server_crash(server, on_terminal):
    first = on_terminal("run", "-it", "sh")
    first.type("kept=41; echo a$?\r", "a0")
    first.type("~.", "berth exec --attach 1")
    assert first.exit_code() == 0

    second = on_terminal("exec", "--attach", 1)
    second.type("echo $((kept + 1))\r", "42")
    second.screen.close()
    second.process.wait(60)

    third = on_terminal("exec", "--attach", 1)
    third.type("echo $((kept + 2))\r", "43")
    server.kill()
    third.expect("trying again")
    server.start()
    third.type("exit $kept\r")
    assert third.exit_code() == 41


def test_sigterm_cancels_an_attached_run(server, on_terminal):
    shell = on_terminal("run", "-it", "sh", "-c", "echo up; exec cat")
    shell.expect("up")
    shell.process.terminate()
    assert shell.exit_code() == 130
    assert server.job(1)["state"] == "cancelled"


def test_run_pipes_its_input_to_the_first_replica(server):
    data = random.Random(2).randbytes(3_000_000)
    with server.spawn("run", "-i", "--command", "echo first; cat; exit 4") as run:
        assert run.communicate(data, timeout=60)[0] == b"first\n" + data
        assert run.returncode == 4
    counts = server.cli("run", "-i", "-r", 2, "--label", "wc", "-l", input="a\nb\n").stdout
    assert sorted(counts.splitlines()) == ["[0] 2", "[1] 0"]
    assert server.cli("run", "-i", "echo", "unread", input="a\n" * 500_000).stdout == "unread\n"


def test_a_restart_never_passes_for_the_end_of_piped_input(server):
    script = "wc -c; [ $BERTH_ATTEMPT = 1 ]"
    run = server.cli("run", "-i", "--retries", 1, "--command", script, input="data", check=False)
    assert (run.returncode, run.stdout) == (125, "4\n")
    assert "an earlier attempt took its input" in run.stderr
    server.cli("cancel", 1)


def test_piped_input_that_is_cut_is_reported_and_not_ended(server):
    with server.spawn("run", "-i", "cat") as run:
        run.stdin.write(b"one\n")
        read_until(run.stdout, b"one\n")
        server.restart()
        assert run.wait(60) == 125
        assert b"berth exec --attach 1" in run.stderr.read()
    server.cli("exec", "--attach", 1, input="two\n")
    assert server.logs(1) == "one\ntwo\n"


def test_wait_ready_lists_what_is_missing_and_then_the_ranks(server):
    gate = "[ $RANK = 0 ] || until [ -e open ]; do sleep 0.02; done"
    blocker = server.submit("--cpu", 64, "sleep", 600)
    script = f'{gate}; exec {sys.executable} -c "$ECHO"'
    job = server.submit("-r", 3, "--port", 0, "-e", f"ECHO={ECHO}", "--command", script)

    def missing():
        done = server.cli("wait", "--ready", job, "--timeout", "50ms", check=False)
        assert done.returncode == 124
        return done.stderr

    assert "ranks 0-2: not placed" in missing() and "1st in queue" in missing()
    server.cli("cancel", blocker)
    wait_for(lambda: [rank["ready"] for rank in server.job(job)["ranks"]] == [True, False, False])
    assert "rank 0" not in missing()
    assert "not yet accepting connections on port" in missing()
    (server.folder / "open").touch()
    server.cli("wait", "--ready", job)
    addresses = [f"{rank['address']}:{rank['port']}" for rank in server.job(job)["ranks"]]
    assert [exchange(a.encode()) for a in addresses] == [b"bye 0 0", b"bye 0 1", b"bye 0 2"]
    assert all(address in server.cli("show", job).stdout for address in addresses)
    failing = server.submit("--port", 0, "--command", "exit 9")
    assert server.cli("wait", "--ready", failing, check=False).returncode == 9


def test_port_forward_waits_carries_many_and_outlives_restarts(server):
    port = free_port()
    blocker = server.submit("--cpu", 64, "sleep", 600)
    job = server.submit("--port", port, sys.executable, "-c", ECHO)
    with server.spawn("port-forward", job, port) as forward:
        read_until(forward.stderr, b"1st in queue")
        server.cli("cancel", blocker)
        address = read_until(forward.stdout, b"\n").strip()
        assert address.startswith(b"127.0.0.1:")

        loads = [random.Random(seed).randbytes(1_000_000) for seed in range(20)]
        with ThreadPoolExecutor(len(loads)) as pool:
            replies = list(pool.map(lambda load: exchange(address, load), loads))
        assert replies == [load + b"bye 0 0" for load in loads]

        server.cli("requeue", job)
        wait_for(lambda: len(server.job(job)["attempts"]) == 2, "the job to restart")
        assert exchange(address) == b"bye 1 0"
        server.restart()
        assert exchange(address) == b"bye 1 0"
        server.cli("cancel", job)
        assert forward.wait(60) == 0


def test_port_forward_reaches_a_rank_and_only_the_jobs_own_listeners(server):
    job = server.submit("-r", 2, "--port", 0, sys.executable, "-c", ECHO)
    server.cli("wait", "--ready", job)
    port, local = server.job(job)["ranks"][1]["port"], free_port()
    with socket.create_server(("127.0.0.1", 0)) as foreign:
        other = foreign.getsockname()[1]
        with server.spawn("port-forward", job, f"{local}:{port}", other, "--rank", 1) as forward:
            addresses = [forward.stdout.readline().strip() for _ in range(2)]
            assert addresses[0] == b"127.0.0.1:%d" % local
            assert exchange(addresses[0]) == b"bye 0 1"
            with pytest.raises(ConnectionResetError), connect(addresses[1]) as refused:
                refused.recv(1)
            read_until(forward.stderr, b"port %d: " % other)
            forward.send_signal(signal.SIGINT)
            assert forward.wait(60) == -signal.SIGINT
        taken = server.cli("port-forward", job, f"{other}:{port}", check=False)
        assert "in use" in taken.stderr


def test_the_example_serves_http(server):
    port = free_port()
    job = server.submit("-f", REPOSITORY / "examples/serve.yaml", "--port", port)
    server.cli("wait", "--ready", job)
    with server.spawn("port-forward", job, port) as forward:
        page = exchange(forward.stdout.readline().strip(), b"GET / HTTP/1.0\r\n\r\n")
    assert page.startswith(b"HTTP/1.0 200") and page.endswith(b"hello from job 1\n")
