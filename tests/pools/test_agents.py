"""Machines behind agents: joining, trust, and work through the link."""

import json
import os
import pwd
import random
import socket
import stat
import subprocess
import sys

import pytest

from harness import BUILD, need, wait_for
from harness.agent import agents_of, grpc_address, join_token
from harness.processes import alive
from harness.rest import Rest, make_certificate
from harness.server import read_until

GRPC = ["--grpc-listen", "127.0.0.1:0"]
LAB = {"pools": [{"name": "lab"}], "scheduling": {"grace": "1s"}}
ECHO = """
import os, socket
with socket.create_server(("127.0.0.1", int(os.environ["BERTH_PORT"]))) as listener:
    while peer := listener.accept()[0]:
        with peer:
            peer.sendall(peer.makefile("rb").read())
"""


@pytest.fixture
def server(make_server):
    return make_server(*GRPC, "--backend", "none", config=LAB)


def refusal(agent):
    agent.launch()
    assert agent.wait() == 1
    return agent.log()


def test_an_agent_joins_once_and_runs_jobs(server, make_agent):
    config = {"machine": {"cpu": 8, "gpus": 2, "gpuType": "t4"}}
    agent = make_agent(server, "box", pool="lab", config=config)
    run = server.cli("run", "--command", "env; echo problem >&2; exit 3", check=False)
    assert run.returncode == 3 and "problem" in run.stderr
    assert "BERTH_JOB_ID=1" in run.stdout and agent.token not in run.stdout
    assert server.job(1)["attempts"][0]["replicas"][0]["node"] == "box"
    assert stat.S_IMODE((agent.state / "identity").stat().st_mode) == 0o600

    job = server.submit("--gpus", 1, "sleep", 600)
    wait_for(lambda: agent.status().get("runningJobs") == 1, "a heartbeat with the job")
    wanted = {"pool": "lab", "kind": "machine", "readyNodes": 1, "gpus": 2, "freeGpus": 1}
    assert wanted.items() <= agent.status().items()
    assert "1/2" in server.cli("agents").stdout

    # Its credential does not depend on the token.
    (token,) = json.loads(server.cli("token", "ls", "-o", "json").stdout)["tokens"]
    server.cli("token", "revoke", token["id"])
    assert "revoked" in refusal(make_agent(server, "late", token=agent.token, start=False))
    assert agent.stop() == 0
    agent.token = ""
    agent.start()
    assert server.cli("exec", job, "--", "echo", "still here").stdout == "still here\n"


def test_names_are_made_unique_beside_the_servers_own_node(make_server, make_agent):
    server = make_server(*GRPC, config=LAB | {"machine": {"name": "box"}})
    token = join_token(server, "lab")
    names = [make_agent(server, "box", token=token).name for _ in range(2)]
    assert names == ["box-2", "box-3"]
    nodes = server.nodes()
    assert sorted(node["name"] for node in nodes) == ["box", *names]


def test_tokens_serve_only_their_purpose(make_server, make_agent):
    server = make_server(*GRPC, "--listen", "127.0.0.1:0", config=LAB)
    unknown = server.cli("token", "create", "--pool", "lba", check=False)
    assert unknown.returncode == 1 and "default or lab" in unknown.stderr
    assert "no role" in server.cli("token", "create", "--role", "agent", check=False).stderr

    operator = server.cli("token", "create", "--role", "operator").stdout.strip()
    assert "needs a join token" in refusal(make_agent(server, "a", token=operator, start=False))
    assert "set BERTH_TOKEN" in refusal(make_agent(server, "a", token="", start=False))
    mistyped = make_agent(server, "a", token="berth_mistyped", start=False)
    assert "unknown or revoked" in refusal(mistyped)
    mistyped.token = ""
    assert "set BERTH_TOKEN" in refusal(mistyped)
    assert not agents_of(server)

    agent = make_agent(server, "a", pool="lab")
    identity = (agent.state / "identity").read_bytes()
    credential = identity[identity.index(b"berth_agent_") :][:73].decode()
    address = "http://" + Rest(server).get("/v1/server")["listen"]
    for secret in (agent.token, credential):
        env = {"BERTH_SERVER": address, "BERTH_TOKEN": secret}
        for verb in (["ls"], ["agents"], ["submit", "true"]):
            assert "only for `berth agent`" in server.cli(*verb, env=env, check=False).stderr


def test_tls_is_verified(make_server, make_agent, tmp_path):
    certificate, key = make_certificate(tmp_path)
    other, _ = make_certificate(tmp_path, "other")
    tls = ["--tls-cert", certificate, "--tls-key", key]
    server = make_server(*GRPC, *tls, "--backend", "none", config=LAB)
    doubter = make_agent(server, "doubter", "--ca-file", other, pool="lab", start=False)
    plain = make_agent(server, "plain", pool="lab", start=False)
    doubter.launch()
    plain.launch()
    make_agent(server, "box", pool="lab", env={"BERTH_CA_FILE": str(certificate)})
    assert server.cli("run", "echo", "hello").stdout == "hello\n"
    doubter.wait_for_log("give --ca-file for a private CA")
    plain.wait_for_log("give --ca-file for a server with TLS")
    assert list(agents_of(server)) == ["box"]


@pytest.mark.parametrize(
    ("arguments", "config", "complaint"),
    [
        (["--server", "https://127.0.0.1:1"], "", "HOST:PORT"),
        (["--name", "a/b"], "", "--name"),
        (["--insecure", "--ca-file", "ca.pem"], "", "drop it"),
        (["--ca-file", "/dev/null"], "", "no certificate"),
        (["--backend", "kubernetes", "--shared"], "", "for a machine"),
        ([], "queues: [{name: a}]", "the rest is the server's"),
        ([], "machine: {cpus: 1}", "cpus"),
    ],
)
def test_bad_flags_and_configs_are_refused(tmp_path, arguments, config, complaint):
    (tmp_path / "config.yaml").write_text(config)
    address = [] if "--server" in arguments else ["--server", "127.0.0.1:1"]
    command = [BUILD / "berth", "agent", "--state", tmp_path, *address, *arguments]
    done = subprocess.run(command, env={}, capture_output=True, text=True, timeout=60)
    assert done.returncode == (1 if config else 2) and complaint in done.stderr


def test_a_removed_agent_stops_its_work_and_stays_out(server, make_agent):
    agent = make_agent(server, "old", pool="lab")
    job = server.submit("--command", "echo $$; exec sleep 600")
    pid = int(wait_for(lambda: server.logs(job)))
    make_agent(server, "new", token=agent.token)
    server.cli("agents", "remove", "old")
    assert agent.wait() == 1 and not alive([pid])
    wait_for(lambda: len(server.logs(job).split()) == 2, "the second attempt")
    assert server.job(job)["attempts"][1]["replicas"][0]["node"] == "new"
    assert server.cli("agents", "remove", "old", check=False).returncode == 1

    server.restart()
    assert "was removed" in refusal(agent)
    agent.token = join_token(server, "lab")
    agent.start()
    assert list(agents_of(server)) == ["new", "old"]


def test_a_copied_credential_waits_and_an_emptied_folder_joins_anew(server, make_agent):
    agent = make_agent(server, "box", pool="lab")
    job = server.submit("sleep", 600)
    server.wait(job, "running")
    twin = make_agent(server, "box", token="", start=False)
    (twin.state / "identity").write_bytes((agent.state / "identity").read_bytes())
    twin.launch()
    twin.wait_for_log("another process is connected as agent box")
    twin.stop()

    agent.kill()
    agent.wait_until_missed()
    blank = make_agent(server, "box", token=agent.token)
    assert blank.name == "box-2" and "`berth agents remove box`" in blank.log()
    agent.start()
    assert server.job(job)["state"] == "running" and len(server.job(job)["attempts"]) == 1


def test_work_outlasts_a_server_with_another_database(server, make_server, make_agent):
    agent = make_agent(server, "box", pool="lab")
    job = server.submit("--command", "echo $$; exec sleep 600")
    pid = int(wait_for(lambda: server.logs(job)))
    address = grpc_address(server)
    server.stop()
    stranger = make_server("--grpc-listen", address, "--backend", "none", config=LAB)
    agent.wait_for_log("another database")
    assert not agents_of(stranger)
    stranger.stop()
    stranger.discard()
    server.start()
    agent.wait_until_ready()
    assert alive([pid]) and server.job(job)["state"] == "running"


def test_servers_and_agents_keep_out_of_each_others_folders(server, make_agent):
    agent = make_agent(server, "box", pool="lab")
    agent.stop()
    flags = ["--server", grpc_address(server), "--state", server.state]
    assert "folder of a server" in server.cli("agent", *flags, check=False).stderr
    assert "folder of an agent" in server.cli("server", "--state", agent.state, check=False).stderr


def test_a_gang_spans_machines_and_fails_whole(server, make_agent):
    for name in "ab":
        make_agent(server, name, pool="lab")
    meet = """
import os, socket, time
address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
if os.environ["RANK"] == "0":
    print(socket.create_server(address).accept()[0].makefile().read())
else:
    while (peer := socket.socket()).connect_ex(address):
        time.sleep(0.02)
    peer.sendall(b"from rank 1")
"""
    whole = ["-r", 2, "--cpu", 8]
    assert server.cli("run", *whole, sys.executable, "-c", meet).stdout == "from rank 1\n"
    assert {replica["node"] for replica in server.job(1)["attempts"][0]["replicas"]} == {"a", "b"}
    failing = "[ $RANK = 0 ] && exit 7; sleep 600"
    assert server.cli("run", *whole, "--command", failing, check=False).returncode == 7


def test_output_uploads_and_sessions_cross_the_link(server, make_agent):
    make_agent(server, "box", pool="lab")
    load = random.Random(1).randbytes(3_000_000)
    (server.folder / "code").mkdir()
    (server.folder / "code/load").write_bytes(load)
    assert os.fsencode(server.cli("run", "--sync", "code", "cat", "load").stdout) == load
    assert server.cli("run", "-i", "cat", input="typed\n").stdout == "typed\n"

    job = server.submit("--port", 0, sys.executable, "-c", ECHO)
    server.cli("wait", "--ready", job)
    assert os.fsencode(server.cli("exec", "-i", job, "cat", input=load).stdout) == load
    port = server.job(job)["ranks"][0]["port"]
    with server.spawn("port-forward", job, f":{port}") as forward:
        host, local = read_until(forward.stdout, b"\n").decode().split(":")
        with socket.create_connection((host, int(local)), 60) as client:
            client.sendall(load)
            client.shutdown(socket.SHUT_WR)
            assert client.makefile("rb").read() == load


def test_a_warning_crosses_the_link(server, make_agent):
    make_agent(server, "box", pool="lab")
    script = "trap 'echo warned; exit' USR1; echo ready; while sleep 0.05; do :; done"
    flags = ["--time", "9h", "--warn-signal", "USR1", "--warn-before", "2h"]
    job = server.submit(*flags, "--command", script)
    wait_for(lambda: server.logs(job))
    server.cli("update", job, "--time", "2h1s")
    server.wait(job)
    assert server.logs(job) == "ready\nwarned\n"


def test_a_shared_agent_runs_jobs_as_their_owners(make_server, make_agent):
    need(os.geteuid() == 0, "--shared needs root")
    server = make_server(*GRPC, "--listen", "127.0.0.1:0", "--backend", "none", config=LAB)
    make_agent(server, "box", "--shared", pool="lab")
    address = "http://" + Rest(server).get("/v1/server")["listen"]

    def run_as(user):
        token = server.cli("token", "create", "--user", user).stdout.strip()
        env = {"BERTH_SERVER": address, "BERTH_TOKEN": token}
        return server.cli("run", "id", "-u", env=env, check=False)

    assert run_as("nobody").stdout == f"{pwd.getpwnam('nobody').pw_uid}\n"
    for user in ("root", "no-such-account"):
        refused = run_as(user)
        assert refused.returncode != 0 and not refused.stdout and user in refused.stderr
