"""berthd as a program: its flags, its state folder, its config file, and starting and stopping."""

import contextlib
import json
import os
import pwd
import signal
import socket
import stat
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from harness import BUILD, need, wait_for
from harness.rest import Rest, make_certificate

WAITING = {"command": "true", "resources": {"example.com/none": 1}, "waitForNodes": True}


def berthd(*arguments):
    command = [BUILD / "berthd", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def refusal(*arguments, exit_code=1):
    done = berthd(*arguments)
    assert done.returncode == exit_code, done.stderr
    return done.stderr


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def queues(api):
    return {queue["name"] for queue in api.get("/v1/queues")["queues"]} - {"default"}


def config_problem(api):
    return api.get("/v1/server")["configProblem"]


def test_version_help_and_wrong_usage(tmp_path):
    assert berthd("--version").stdout.startswith("berthd 0.")
    assert "Examples:" in berthd("server", "--help").stdout
    state = tmp_path / "state"
    assert "--lisen" in refusal("server", "--state", state, "--lisen", "x", exit_code=2)
    assert "--insecure" in refusal("server", "--state", state, "--listen", ":0", exit_code=2)
    assert "empty" in refusal("server", "--state", state, "--kubeconfig", "", exit_code=2)
    assert not state.exists()


def test_a_second_server_on_one_folder_is_refused(server):
    assert f"pid {server.process.pid}" in refusal("server", "--state", server.state)
    assert Rest(server).get("/v1/server")["pid"] == server.process.pid


def test_a_port_in_use_is_refused(make_server, tmp_path):
    taken = Rest(make_server("--grpc-listen", "127.0.0.1:0")).get("/v1/server")["grpcListen"]
    for flag in ("--listen", "--grpc-listen"):
        assert f"{taken}: Address already in use" in refusal(
            "server", "--state", tmp_path, flag, taken
        )
        assert not (tmp_path / "berth.sock").exists()


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT, "StopServer"])
def test_stopping_is_clean_and_leaves_jobs_running(server, how):
    api, gate = Rest(server), server.folder / "gate"
    number = api.submit(f"echo before; until [ -e {gate} ]; do sleep 0.05; done; echo after")
    with api.open("GET", f"/v1/jobs/{number}/logs?follow=true") as follower:
        assert follower.readline()
        if how == "StopServer":
            api.post("/v1/server/stop")
        else:
            server.process.send_signal(how)
        assert server.process.wait(60) == 0
    assert not server.socket.exists()
    server.start()
    gate.touch()
    assert api.output(number) == b"before\nafter\n"


def test_a_folder_with_unfinished_jobs_keeps_its_backend(server):
    api = Rest(server)
    number = api.submit(**WAITING)
    server.stop()
    other = ["server", "--state", server.state, "--kubeconfig", server.folder / "no-kubeconfig"]
    assert f"unfinished jobs of the local backend, such as job {number}" in refusal(*other)
    server.start()
    api.post(f"/v1/jobs/{number}/cancel")
    server.stop()
    assert "no-kubeconfig" in refusal(*other)


def test_a_server_that_cannot_reach_its_cluster_is_alive_but_not_ready(make_server, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        kubeconfig = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": f"https://{address}"}}],
            "users": [{"name": "test", "user": {"token": "none"}}],
        }
        (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
        api = Rest(make_server("--kubeconfig", tmp_path / "kubeconfig"))
        wait_for(lambda: address in api.get("/v1/server")["problem"], "the problem to be noticed")
        status, error = api.call("GET", "/readyz")
        assert status == 503 and address in error["message"]
        with api.open("GET", "/healthz") as reply:
            assert reply.status == 200


def test_rest_over_tls(make_server, tmp_path):
    certificate, key = make_certificate(tmp_path)
    server = make_server("--listen", "127.0.0.1:0", "--tls-cert", certificate, "--tls-key", key)
    plain = Rest(server).over_tcp("user")
    secure = replace(plain, certificate=certificate)
    assert secure.output(secure.submit("head -c 1000000 /dev/zero")) == bytes(1_000_000)
    with plain.open("GET", "/healthz") as reply:
        assert reply.status == 400
        assert b"use https://" in reply.readline()


def test_unusable_tls_files_are_refused(tmp_path):
    certificate, key = make_certificate(tmp_path)
    _, other_key = make_certificate(tmp_path, "other")
    start = ["server", "--state", tmp_path, "--listen", "127.0.0.1:0"]
    for cert_file, key_file, cause in [
        (certificate, other_key, "does not hold the key"),
        (key, key, "no usable certificate"),
        (certificate, tmp_path / "missing", "No such file"),
    ]:
        assert cause in refusal(*start, "--tls-cert", cert_file, "--tls-key", key_file, exit_code=2)


def test_the_config_is_reloaded_and_a_bad_one_refused_whole(make_server):
    api = Rest(server := make_server())
    server.configure("queues: [{name: vision}]")
    wait_for(lambda: queues(api) == {"vision"}, "the new file to be read")

    server.configure("queues:\n- name: speech\n  wieght: 2\n")
    problem = wait_for(lambda: config_problem(api), "the file to be refused")
    assert "config.yaml:3" in problem and "weight" in problem
    assert problem in server.log()
    assert queues(api) == {"vision"}

    number = api.submit(**WAITING, queue="vision")
    server.configure("queues: [{name: speech}]")
    wait_for(lambda: "vision" in config_problem(api), "the queue's job to be noticed")
    api.post(f"/v1/jobs/{number}/cancel")
    wait_for(lambda: queues(api) == {"speech"}, "the emptied queue to go")
    assert config_problem(api) == ""


def test_the_config_is_reloaded_through_a_config_maps_links(make_server, tmp_path):
    def publish(name):
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.yaml").write_text(f"queues: [{{name: {name}}}]")
        (tmp_path / "..next").symlink_to(name)
        (tmp_path / "..next").rename(tmp_path / "..data")

    publish("old")
    (tmp_path / "config.yaml").symlink_to("..data/config.yaml")
    api = Rest(make_server("--config", tmp_path / "config.yaml"))
    assert queues(api) == {"old"}
    publish("new")
    wait_for(lambda: queues(api) == {"new"}, "the swapped file to be read")


def test_a_bad_config_fails_the_check_and_the_start(tmp_path):
    config = tmp_path / "config.yaml"
    assert str(config) in refusal("server", "--state", tmp_path, "--config", config)
    config.write_text("version: 1\nqueues: [{name: a, weight: heavy}]\n")
    assert f"{config}:2" in refusal("config", "check", config)
    assert f"{config}:2" in refusal("server", "--state", tmp_path)
    config.write_text("queues: [{name: a}]\n")
    assert berthd("config", "check", config).stdout == f"{config} is valid\n"


def test_the_server_outlasts_a_shortage_of_descriptors(make_server):
    api = Rest(server := make_server(prefix=["prlimit", "--nofile=32:64"]))
    limits = Path(f"/proc/{server.process.pid}/limits").read_text()
    assert "open files 64 64" in " ".join(limits.split())
    clients = [api.connect() for _ in range(100)]
    wait_for(lambda: "Too many open files" in server.log(), "descriptors to run out")
    last = clients.pop()
    last.sendall(b"GET /healthz HTTP/1.1\r\n\r\n")
    for client in clients:
        client.close()
    with last:
        assert last.recv(100).startswith(b"HTTP/1.1 200")
    assert api.output(api.submit("echo alive")) == b"alive\n"


def test_every_descriptor_closes_on_exec(make_server):
    server = make_server("--listen", "127.0.0.1:0", "--grpc-listen", "127.0.0.1:0")
    flags = {}
    with Rest(server).over_tcp("viewer").open("GET", "/v1/events"):
        for info in Path(f"/proc/{server.process.pid}/fdinfo").iterdir():
            # The connections of earlier requests may be closing.
            with contextlib.suppress(FileNotFoundError):
                flags[info.name] = int(info.read_text().split("flags:")[1].split()[0], 8)
    assert {fd for fd, bits in flags.items() if not bits & os.O_CLOEXEC} == {"0", "1", "2"}


def test_a_private_server_admits_no_other_account(server):
    assert (mode(server.state), mode(server.socket)) == (0o700, 0o600)
    need(os.geteuid() == 0, "acting as another account needs root")
    # The server checks for itself, whatever the files allow.
    for path in (server.folder, server.state, server.socket):
        path.chmod(0o777)
    status, error = Rest(server, uid=pwd.getpwnam("nobody").pw_uid).call("GET", "/v1/jobs")
    assert status == 403 and "--shared" in error["message"]


def test_a_shared_server_runs_each_job_as_its_owner(make_server):
    need(os.geteuid() == 0, "--shared needs root")
    server = make_server("--shared", "--listen", "127.0.0.1:0", single_user=False)
    server.folder.chmod(0o755)
    uid = pwd.getpwnam("nobody").pw_uid
    nobody = Rest(server, uid=uid)
    me = nobody.get("/v1/server")
    assert (me["user"], me["role"]) == ("nobody", "user")
    for client in (nobody, Rest(server).over_tcp("user", "nobody")):
        assert client.output(client.submit("id -u", workdir="/")) == b"%d\n" % uid
    assert nobody.call("POST", "/v1/server/stop")[0] == 403

    without_account = Rest(server).over_tcp("user", "no-such-account")
    assert without_account.call("POST", "/v1/jobs", {"command": "true"})[0] in (403, 422)
    assert [path.name for path in server.state.iterdir() if mode(path) & 0o077] == ["berth.sock"]
