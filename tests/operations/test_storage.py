"""Backups, the move to PostgreSQL, a lost commit and a full disk, with real servers."""

import contextlib
import errno
import json
import os
import select
import signal
import socket
import sqlite3
import stat
import subprocess
from pathlib import Path

import pytest

from harness import Server, need, wait_for
from harness.agent import Agent, join_token
from harness.processes import alive
from harness.rest import Rest
from harness.server import read_until
from harness.tcp_proxy import TcpProxy

MACHINE = {"machine": {"cpu": 8, "memory": "32Gi", "gpus": 0}}


def until(flag):
    return f"until [ -e {flag} ]; do sleep 0.05; done"


def refusal(server, *arguments, **options):
    done = server.cli(*arguments, check=False, **options)
    assert done.returncode != 0
    return done.stderr


def audited(server):
    entries = json.loads(server.cli("audit", "-o", "json").stdout)["entries"]
    return [(entry["method"], entry["via"], entry.get("detail")) for entry in entries]


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_backup_of_a_running_server_restores(database, make_server, postgres, tmp_path):
    env = {"BERTH_DATABASE": postgres.new_database()} if database == "postgres" else {}
    server = make_server(config=MACHINE, env=env)
    server.cli("run", "--", "echo", "kept")
    backup = tmp_path / "backup.db"
    said = server.cli("server", "backup", backup, env=env).stderr
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert "not overwritten" in refusal(server, "server", "backup", backup, env=env)
    assert "is using" in refusal(server, "server", "restore", backup, env=env)
    assert postgres.password not in said + server.log() + server.cli("server", "status").stdout
    if env:
        assert "--database" in refusal(server, "server", "backup", tmp_path / "other.db")

    # As from a pod, through pipes.
    restored = Server(config=MACHINE)
    restored.cli(
        "server", "restore", "-", input=server.cli("server", "backup", "-", env=env).stdout
    )
    restored.state.chmod(0o711)
    assert "not empty" in refusal(restored, "server", "restore", backup)
    assert stat.S_IMODE(restored.state.stat().st_mode) == 0o711
    assert not [*server.state.glob("backup-*"), *restored.state.glob("backup-*")]
    with restored:
        assert restored.logs(1) == "kept\n"
        assert restored.submit("--", "true") == 2
        assert ("Restore", "database", "from the standard input") in audited(restored)


def test_a_restore_adopts_the_jobs_that_it_knows_and_stops_the_rest(make_server, tmp_path):
    server, backup = make_server(config=MACHINE), tmp_path / "backup.db"
    rest, go, finish = Rest(server), tmp_path / "go", tmp_path / "finish"
    # Enough that the supervisor erases what has been stored.
    known = rest.submit(f"echo before; {until(go)}; seq 500000; {until(finish)}; echo after")
    server.wait_for_output(known, "before")
    server.cli("server", "backup", backup)
    go.touch()
    later = rest.submit("echo $$; exec sleep 100")
    stray = int(wait_for(lambda: server.logs(later)))
    server.wait_for_output(known, "500000")
    server.stop()
    for path in server.state.glob("berth.db*"):
        path.unlink()
    server.cli("server", "restore", backup)
    server.start()
    wait_for(lambda: not alive([stray]), "the stray to be stopped")
    finish.touch()
    assert len(server.wait(known, "succeeded")["attempts"]) == 1
    output = rest.output(known)
    assert output.startswith(b"before\n") and output.endswith(b"after\n")
    assert b"output is missing here" in output and b"\0" not in output


def test_followers_do_not_take_another_job_for_one_that_a_restore_forgot(make_server, tmp_path):
    server, backup = make_server(config=MACHINE), tmp_path / "backup.db"
    assert server.submit("--", "true") == 1
    server.wait(1)
    server.cli("server", "backup", backup)
    with contextlib.ExitStack() as stack:
        run = stack.enter_context(server.spawn("run", "--", "sh", "-c", "echo old; sleep 100"))
        read_until(run.stdout, b"old\n")
        logs = stack.enter_context(server.spawn("logs", "-f", 2))
        read_until(logs.stdout, b"old\n")
        failed = server.submit("--", "false")
        wait = stack.enter_context(server.spawn("wait", failed, 2))
        read_until(wait.stderr, b"job 3 failed")
        followers = (run, logs, wait)
        for follower in followers:
            follower.send_signal(signal.SIGSTOP)
        server.stop()
        for path in server.state.glob("berth.db*"):
            path.unlink()
        server.cli("server", "restore", backup)
        server.start()
        assert server.submit("--", "sh", "-c", "echo new; sleep 0.2; echo newer") == 2
        server.wait(2, "succeeded")
        for follower in followers:
            follower.send_signal(signal.SIGCONT)
            output, said = follower.communicate(timeout=90)
            assert (follower.returncode != 0, output) == (True, b"")
            assert b"has forgotten job 2" in said and b"berth cancel" not in said


def test_a_wrong_database_stops_no_job(make_server, postgres):
    server = make_server("--database", postgres.new_database(), config=MACHINE)
    number = Rest(server).submit("echo $$; exec sleep 100")
    pid = int(wait_for(lambda: server.logs(number)))
    server.stop()
    server.command[server.command.index("--database") + 1] = postgres.new_database()
    with pytest.raises(RuntimeError, match="has running jobs of another database"):
        server.start()
    assert alive([pid])
    (server.state / "install-id").unlink()
    server.start()
    wait_for(lambda: not alive([pid]), "the stray to be stopped")


def test_a_restore_says_what_is_wrong_with_a_stream(server, tmp_path):
    fresh = ("--state", tmp_path / "fresh")
    assert "standard input is empty" in refusal(server, "server", "restore", "-", *fresh)
    backup = server.cli("server", "backup", "-").stdout
    said = refusal(server, "server", "restore", "-", *fresh, input=backup[:-100])
    assert "the standard input is cut short" in said
    # A pipe with a name, as from <(zcat FILE).
    server.cli("server", "restore", "/dev/stdin", *fresh, input=backup)


def test_an_exported_url_does_not_overrule_a_state_folder(server, make_server, postgres, tmp_path):
    env = {"BERTH_DATABASE": postgres.new_database() + "\n"}
    shared, backup = make_server(env=env), ("server", "backup", tmp_path / "backup.db")
    assert "two databases" in refusal(server, *backup, "--state", server.state, env=env)
    server.cli(*backup, "--state", shared.state, env=env)


def test_a_move_to_postgresql_restarts_no_job(server, postgres, tmp_path):
    go, url = tmp_path / "go", postgres.new_database()
    number = Rest(server).submit(f"echo before; {until(go)}; echo after")
    wait_for(lambda: server.logs(number))
    assert "berth server stop" in refusal(server, "server", "move", "--database", url)
    server.stop()
    server.cli("server", "move", "--database", url)
    with pytest.raises(RuntimeError, match="was moved to postgresql://berth@127.0.0.1"):
        server.start()

    server.command += ["--database", url]
    server.start()
    go.touch()
    job = server.wait(number)
    assert (job["state"], len(job["attempts"])) == ("succeeded", 1)
    assert server.logs(number) == "before\nafter\n"
    assert ("Move", "database", f"from {server.state}/berth.db") in audited(server)


def test_a_newer_database_is_refused_untouched(server, postgres):
    server.stop()
    path = server.state / "berth.db"
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 999")
    before = path.read_bytes()
    with pytest.raises(RuntimeError, match="schema version 999"):
        server.start()
    # Nor is it passed over, which would make strays of its jobs.
    server.command += ["--database", postgres.new_database()]
    with pytest.raises(RuntimeError, match="has a database of its own"):
        server.start()
    assert path.read_bytes() == before


def test_an_exported_url_reaches_no_job(make_server, postgres):
    env = {"BERTH_DATABASE": postgres.new_database()}
    server = make_server("--backend", "none", "--grpc-listen", "127.0.0.1:0", env=env)
    with Agent(server, "box", token=join_token(server, "default"), env=env) as agent:
        peek = f"env; cat /proc/{agent.process.pid}/environ"
        seen = server.cli("run", "--", "sh", "-c", peek, env=env | {"OTHER": "kept"}).stdout
    assert "OTHER=kept" in seen and postgres.password not in seen
    assert postgres.password not in server.cli("server", "backup", "-", env=env).stdout


class CommitLoser(TcpProxy):
    """Breaks a connection in place of the answer to any COMMIT that inserted rows."""

    commits = 0

    def finish_request(self, client, _):
        with contextlib.suppress(OSError), socket.create_connection(self.target) as database:
            other, has_inserted = {client: database, database: client}, False
            while data := (source := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                has_inserted |= source is database and b"INSERT 0 " in data
                if self.fault == "lose commits" and has_inserted and b"COMMIT\0" in data:
                    self.commits += 1
                    return
                has_inserted &= b"COMMIT\0" not in data
                other[source].sendall(data)


def test_a_commit_whose_answer_is_lost_counts_once(postgres):
    url = postgres.new_database()
    with CommitLoser(f"127.0.0.1:{postgres.port}") as proxy:
        through_proxy = url.replace(f"127.0.0.1:{postgres.port}", proxy.address)
        with Server("--database", through_proxy, config=MACHINE) as server:
            server.cli("run", "--", "true")
            proxy.fault = "lose commits"
            assert server.cli("run", "--", "echo", "once").stdout == "once\n"
            proxy.mend()
            assert proxy.commits >= 2
            assert [len(server.job(number)["attempts"]) for number in (1, 2)] == [1, 1]
            assert postgres.sql("SELECT count(*) FROM jobs", url) == "2"


class SmallDisk:
    """A server whose state is on a tmpfs, in a mount namespace of its own."""

    def __init__(self, stack, *arguments):
        self.server = server = Server(*arguments)
        mount = f"mount -t tmpfs -o size=40m none {server.state} && echo && read _"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = stack.enter_context(
            subprocess.Popen(["unshare", "-m", "sh", "-c", mount], **pipes)
        )
        stack.callback(server.close)
        need(holder.stdout.readline(), "this account cannot mount a tmpfs")
        server.command[:0] = ["nsenter", "-m", "-t", str(holder.pid)]
        server.state = Path(f"/proc/{holder.pid}/root{server.state}")
        server.socket = server.state / "berth.sock"
        server.configure(MACHINE)
        server.start()
        self.filler = server.state / "filler"

    def fill(self, leaving=0):
        with self.filler.open("ab", buffering=0) as file:
            with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
                while True:
                    file.write(bytes(1 << 16))
            file.truncate(file.tell() - leaving)


@pytest.fixture
def make_disk():
    with contextlib.ExitStack() as stack:
        yield lambda *arguments: SmallDisk(stack, *arguments)


def test_a_full_disk_refuses_new_work_keeps_running_jobs_and_recovers(make_disk, tmp_path):
    disk = make_disk()
    server, rest = disk.server, Rest(disk.server)
    go, ended, finish = (tmp_path / name for name in ("go", "ended", "finish"))
    chatty = rest.submit(f"{until(go)}; seq 200000")
    brief = rest.submit(f"{until(go)}; touch {ended}; exit 3")
    steady = rest.submit(until(finish))
    for number in (chatty, brief, steady):
        server.wait(number, "running")

    disk.fill()
    assert "disk" in refusal(server, "submit", "--", "true")
    go.touch()
    wait_for(ended.exists)
    wait_for(lambda: "disk is full" in rest.get("/v1/server").get("problem", ""))
    assert rest.call("GET", "/readyz")[0] == 503
    assert rest.call("POST", "/v1/jobs", {"command": "true"})[0] == 503
    assert server.job(steady)["state"] == "running"

    disk.filler.unlink()
    assert server.wait(brief)["exitCode"] == 3
    assert rest.output(chatty) == b"".join(b"%d\n" % line for line in range(1, 200001))
    finish.touch()
    job = server.wait(steady)
    assert (job["state"], len(job["attempts"])) == ("succeeded", 1)
    assert rest.submit("true") == steady + 1


def test_a_nearly_full_disk_takes_no_work_but_lets_jobs_end(make_disk):
    disk = make_disk()
    rest = Rest(disk.server)
    number = rest.submit("sleep 1000")
    disk.server.wait(number, "running")
    disk.fill(leaving=4 << 20)
    status, answer = rest.call("POST", "/v1/jobs", {"command": "true"})
    assert status == 503 and "free some" in answer["message"]
    assert rest.call("PUT", f"/v1/uploads/{'0' * 64}", {"size": 3, "data": "YWJj"})[0] == 503
    disk.server.cli("cancel", number)
    assert disk.server.wait(number)["state"] == "cancelled"


def test_the_space_of_removed_records_counts_as_room(make_disk):
    disk = make_disk()
    server, rest = disk.server, Rest(disk.server)
    server.wait(rest.submit("head -c 12000000 /dev/zero"), "succeeded")
    disk.fill(leaving=8 << 20)
    assert "free some" in refusal(server, "submit", "--", "true")
    server.configure(MACHINE | {"retention": {"logs": "1s"}})
    wait_for(lambda: server.cli("submit", "--", "true", check=False).returncode == 0, "room")


def test_a_start_waits_for_room_for_its_files(make_disk, postgres):
    disk = make_disk("--database", postgres.new_database())
    disk.fill()
    number = Rest(disk.server).submit("echo ran")
    wait_for(lambda: "free on the disk" in disk.server.log())
    assert disk.server.job(number)["state"] == "starting"
    disk.filler.unlink()
    assert Rest(disk.server).output(number) == b"ran\n"
    assert len(disk.server.job(number)["attempts"]) == 1
