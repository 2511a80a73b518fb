"""Two servers on one PostgreSQL, with an agent, and the clients that must follow the leader."""

import contextlib
import json
import socket
from pathlib import Path
from urllib.parse import urlsplit

import grpc
import pytest

from harness import wait_for
from harness.agent import Agent, join_token
from harness.processes import alive
from harness.replicated import Pair
from harness.rest import Rest, make_certificate
from harness.server import read_until

# Long enough that a busy machine does not depose a leader by itself.
TERM = 3
FLAGS = ("--backend", "none", "--takeover", f"{TERM}s")
MACHINE = {"machine": {"cpu": 8, "memory": "32Gi", "gpus": 0}}


def counting_until(stop):
    """A command that counts from 1 until the file exists, and then says where it got to."""
    return f"i=0; until [ -e {stop} ]; do echo $((i += 1)); sleep 0.02; done; echo end $i"


def assert_counted(output):
    *numbers, end, last = output.split()
    assert (end, numbers) == ("end", [str(i + 1) for i in range(int(last))])


def status(member):
    return json.loads(member.cli("server", "status", "-o", "json").stdout)


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def fleet(postgres, tls):
    with Pair(postgres.new_database(), *FLAGS, tls=tls) as pair:
        leader = pair.leader()
        token = join_token(leader, "default")
        with Agent(leader, "box", "--ca-file", tls[0], address=pair.grpc, token=token) as agent:
            try:
                yield pair, agent
            finally:
                agent.server = pair.leader()


@pytest.fixture
def pair(fleet):
    pair, agent = fleet
    pair.settle()
    yield pair
    print(pair.log(), agent.log())


@contextlib.contextmanager
def deposed(pair, how):
    """Gives the old leader, which is back as the standby afterwards."""
    leader, _ = pair.settle()
    {"kill": leader.kill, "freeze": leader.freeze, "stop": leader.stop}[how]()
    try:
        yield leader
    finally:
        leader.thaw() if how == "freeze" else leader.start()


def test_a_standby_says_so_wherever_it_is_asked(pair, tls):
    leader, standby = pair.settle()
    ours, theirs = status(leader), status(standby)
    assert (ours["standing"], theirs["standing"]) == ("leader", "standby")
    assert theirs["leader"]["pid"] == ours["leader"]["pid"] == leader.process.pid
    assert f"pid {leader.process.pid}" in standby.cli("server", "status").stdout
    routes = ("/healthz", "/readyz?standby=ok", "/readyz", "/leaderz")
    assert [standby.probe(route)[0] for route in routes] == [200, 200, 503, 503]
    assert standby.probe("/")[0] == 200, "the dashboard must load, to say who leads"
    assert [leader.probe(route)[0] for route in routes] == [200] * 4

    said = "this server is a standby"
    assert said in standby.cli("submit", "--", "true", check=False).stderr
    token = pair.env["BERTH_TOKEN"]
    code, error = Rest(standby, urlsplit(standby.url).netloc, token, tls[0]).call("GET", "/v1/jobs")
    assert (code, said in error["message"]) == (503, True)
    trust = grpc.ssl_channel_credentials(tls[0].read_bytes())
    with grpc.secure_channel(standby.grpc, trust, [("grpc.enable_http_proxy", 0)]) as channel:
        stop = channel.unary_unary("/berth.v1.Berth/StopServer")
        with pytest.raises(grpc.RpcError) as refusal:
            stop(b"", metadata=[("authorization", f"Bearer {token}")], timeout=60)
    assert refusal.value.code() == grpc.StatusCode.UNAVAILABLE
    assert said in refusal.value.details()

    standby.cli("server", "stop")
    assert standby.process.wait(30) == 0
    standby.start()


@pytest.mark.parametrize("how", ["kill", "freeze", "stop"])
def test_a_job_and_its_followers_carry_on(pair, how, tmp_path):
    with contextlib.ExitStack() as stack:
        command = counting_until(tmp_path / "stop")
        run = stack.enter_context(pair.spawn("run", "--", "sh", "-c", command))
        first = read_until(run.stdout, b"\n3\n")
        number = json.loads(pair.cli("ls", "-n", "1", "-o", "json").stdout)["jobs"][0]["id"]
        logs = stack.enter_context(pair.spawn("logs", "-f", number))
        wait = stack.enter_context(pair.spawn("wait", number))
        seen = read_until(logs.stdout, b"\n3\n")
        with deposed(pair, how):
            # It is sent while there is no leader, or to one that never answers.
            extra = int(pair.cli("submit", "--", "true").stdout)
            (tmp_path / "stop").touch()
            output = (first + run.communicate(timeout=90)[0]).decode()
            assert (seen + logs.communicate(timeout=90)[0]).decode() == output
            assert (run.returncode, logs.returncode, wait.wait(90)) == (0, 0, 0)
            assert pair.cli("logs", number).stdout == output
    assert_counted(output)
    assert len(pair.job(number)["attempts"]) == 1
    assert extra == int(number) + 1
    pair.cli("wait", extra)


def test_a_wait_whose_timeout_falls_into_a_takeover_reports_the_job(pair):
    failed = int(pair.cli("submit", "--", "false").stdout)
    pair.cli("wait", failed, check=False)
    number = int(pair.cli("submit", "--", "sleep", "100").stdout)
    with pair.spawn("wait", "--timeout", "2s", failed, number) as wait:
        read_until(wait.stderr, b" failed")
        with deposed(pair, "freeze"):
            assert f"job {number} is still".encode() in wait.communicate(timeout=90)[1]
    pair.cli("cancel", number)


def test_a_session_leaves_a_frozen_leader(pair):
    number = int(pair.cli("submit", "--", "sleep", "100").stdout)
    with pair.spawn("exec", number, "--", "sh", "-c", "echo inside; sleep 100") as session:
        read_until(session.stdout, b"inside")
        with deposed(pair, "freeze"):
            assert b"connection to the server was lost" in session.communicate(timeout=60)[1]
    assert session.returncode == 125
    pair.cli("cancel", number)


def test_a_change_whose_answer_is_lost_says_that_it_may_have_acted(server):
    with socket.create_server(("127.0.0.1", 0)) as dying:
        dying.settimeout(60)
        address = f"127.0.0.1:{dying.getsockname()[1]}"
        with server.spawn("requeue", 1, "--server", address) as change:
            with dying.accept()[0] as asked, asked.makefile("rb", 0) as requests:
                read_until(requests, b"\r\n\r\n")
                asked.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nepoch 1")
                read_until(requests, b"RequeueJob")
            said = change.communicate(timeout=90)[1]
    assert change.returncode == 1
    assert b"it may have acted" in said and b"TLS" not in said


def test_synced_code_reaches_a_job_that_starts_after_a_takeover(pair, tmp_path):
    (tmp_path / "hello").write_text("from before")
    first = int(pair.cli("submit", "--", "sh", "-c", counting_until(tmp_path / "stop")).stdout)
    job = ["--after", first, "--sync", tmp_path, "--", "cat", "hello"]
    number = int(pair.cli("submit", *job).stdout)
    with deposed(pair, "kill"):
        (tmp_path / "stop").touch()
        assert pair.cli("logs", "-f", number).stdout == "from before"


def test_a_leader_that_wakes_answers_nothing_and_stands_by(pair):
    leader, standby = pair.settle()
    with contextlib.closing(Rest(leader).connect()) as asking:
        with deposed(pair, "freeze"):
            asking.sendall(b"GET /v1/jobs HTTP/1.1\r\nHost: berth\r\n\r\n")
            wait_for(standby.leads, "the takeover")
        with contextlib.suppress(ConnectionResetError):
            assert asking.recv(100) == b""
    wait_for(leader.stands_by, "the old leader to stand by")
    assert status(leader)["pid"] == leader.process.pid
    assert Path(f"/proc/{leader.process.pid}/comm").read_text() == "berthd\n"


def test_a_deposed_leader_ends_its_providers_commands_and_runs_no_more(postgres, tmp_path):
    calls = tmp_path / "calls"
    calls.touch()
    commands = {
        "create": f"echo $PPID $$ >>{calls}; exec sleep 100",
        "list": "true",
        "delete": "true",
    }
    sizing = {"machine": {"cpu": 1, "memory": "1Gi"}, "minMachines": 1, "maxMachines": 1}
    with Pair(postgres.new_database(), *FLAGS) as pair:
        leader, standby = pair.settle()
        config = {"pools": [{"name": "cloud", "sizing": sizing, "commands": commands}]}
        leader.configure(config)
        wait_for(lambda: "agents.server" in status(leader).get("configProblem", ""), "a refusal")
        leader.configure(config | {"agents": {"server": pair.grpc}})
        standby.configure(config | {"agents": {"server": pair.grpc}})
        parent, command = map(int, wait_for(calls.read_text, "an order").split())
        assert parent == leader.process.pid
        with deposed(pair, "freeze"):
            wait_for(standby.leads, "the takeover")
            assert alive([command])
        wait_for(lambda: not Path(f"/proc/{command}").exists(), "the command to be collected")
        wait_for(leader.stands_by, "the old leader to stand by")
        assert calls.read_text().split()[::2].count(str(parent)) == 1
        # So that it ends the commands that it has run since.
        standby.stop()


def test_a_leader_that_was_told_to_stop_while_frozen_stops(pair):
    with deposed(pair, "freeze") as leader:
        leader.process.terminate()
        pair.leader()
    assert leader.process.wait(30) == 0
    leader.start()


# It is well formed, but lacks agents.server.
UNUSABLE = {
    "pools": [
        {
            "name": "cloud",
            "sizing": {"machine": {"cpu": 1, "memory": "1Gi"}, "maxMachines": 1},
            "commands": dict.fromkeys(["create", "list", "delete"], "true"),
        }
    ]
}


@pytest.mark.parametrize(("queue", "refused"), [("one", "queues: 7"), ("two", UNUSABLE)])
def test_a_standby_whose_config_is_refused_leads_with_the_last_one(pair, queue, refused):
    leader, standby = pair.settle()
    leader.configure({"queues": [{"name": queue}]})
    wait_for(lambda: queue in pair.cli("queues").stdout.split(), "the queue")
    standby.configure(refused)
    try:
        with deposed(pair, "stop"):
            wait_for(standby.leads, "the takeover")
            wait_for(lambda: status(standby).get("configProblem"), "the refusal")
            assert queue in pair.cli("queues").stdout.split()
    finally:
        standby.configure({})
    wait_for(lambda: not status(standby).get("configProblem"), "the mended file")


def test_no_token_goes_to_a_server_that_does_not_lead(pair):
    with socket.create_server(("127.0.0.1", 0)) as other:
        servers = f"127.0.0.1:{other.getsockname()[1]}"
        mixed = pair.cli("ls", "--server", f"{servers},{pair.leader().url}", check=False)
        assert "only one uses TLS" in mixed.stderr
        other.settimeout(60)
        with pair.spawn("ls", "--server", servers), other.accept()[0] as asked:
            head = read_until(asked.makefile("rb", 0), b"\r\n\r\n")
    assert head.startswith(b"GET /leaderz ")
    assert pair.env["BERTH_TOKEN"].encode() not in head


def test_the_local_backend_rides_out_the_database_and_has_no_standby(
    postgres, make_server, tmp_path
):
    flags = ("--database", postgres.new_database(), *FLAGS[2:])
    server = make_server(*flags, config=MACHINE)
    with server.spawn("run", "--", "sh", "-c", counting_until(tmp_path / "stop")) as run:
        first = read_until(run.stdout, b"\n3\n")
        for name in ("cmdline", "environ"):
            assert (
                postgres.password.encode()
                not in Path(f"/proc/{server.process.pid}/{name}").read_bytes()
            )
        with pytest.raises(RuntimeError, match="local backend has no standby"):
            make_server(*flags)

        postgres.restart()
        postgres.kill()
        wait_for(lambda: "stands by" in server.log(), "the lead to lapse")
        postgres.start()
        wait_for(lambda: server.cli("ls", check=False).returncode == 0, "the lead")

        assert server.stop() == 0
        with pytest.raises(RuntimeError, match="runs on the local backend of another state folder"):
            make_server(*flags)
        server.start()
        (tmp_path / "stop").touch()
        assert_counted((first + run.communicate(timeout=90)[0]).decode())
    assert len(server.wait(1, "succeeded")["attempts"]) == 1
    assert postgres.password not in server.log() + server.cli("server", "status").stdout


def test_a_state_folder_does_not_change_its_database_unnoticed(postgres, make_server):
    flags = ["--database", postgres.new_database()]
    own, shared = make_server(), make_server(*flags)
    for server, changed, complaint in (
        (own, own.command + flags, "berth server move"),
        (shared, [word for word in shared.command if word not in flags], "give that again"),
    ):
        server.stop()
        usual, server.command = server.command, changed
        with pytest.raises(RuntimeError, match=complaint):
            server.start()
        server.command = usual
