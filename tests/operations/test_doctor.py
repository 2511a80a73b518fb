"""`berth doctor` on one machine, and against a server over the network."""

import contextlib
import json
import os
import shutil
import signal
import sqlite3
import subprocess

from harness import BUILD, Server, need, wait_for
from harness.cluster import free_port
from harness.doctor import Diagnosis
from harness.postgres import Postgres, is_installed
from harness.replicated import Pair
from harness.rest import Rest, make_certificate

MACHINE = {"machine": {"cpu": 8, "memory": "32Gi", "gpus": 0}}


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def snapshot(folder):
    return {
        path: (path.stat().st_mode, path.is_file() and path.read_bytes())
        for path in folder.rglob("*")
    }


def test_it_changes_nothing_and_starts_no_server(unstarted):
    unstarted.state.rmdir()
    found = Diagnosis(unstarted)
    assert found.says("state", "ok", "does not exist yet") and found.says(
        "server", "warning", "none"
    )
    assert not unstarted.state.exists()

    unstarted.cli("run", "true")
    unstarted.cli("server", "stop")
    before = snapshot(unstarted.state)
    found = Diagnosis(unstarted)
    assert not found.failed and found.says("database", "ok", "is sound")
    assert snapshot(unstarted.state) == before


def test_it_takes_the_flags_of_the_running_server(make_server, tmp_path):
    certificate, key = make_certificate(tmp_path)
    config = tmp_path / "elsewhere.yaml"
    config.write_text(json.dumps(MACHINE))
    tls = ["--listen", "127.0.0.1:0", "--tls-cert", certificate, f"--tls-key={key}"]
    server = make_server("--config", config, *tls)
    found = Diagnosis(server)
    assert not found.failed
    assert found.says("config", "ok", str(config))
    for check in ("programs", "state", "tls", "server.tls", "server.clock", "server.nodes"):
        found.one(check, "ok")

    config.write_text("queues: [{name: a, wieght: 2}]")
    wait_for(lambda: Diagnosis(server).failed == {"config", "server.config"}, "the refusal")
    shown = server.cli("doctor", check=False)
    assert f"{config}:1" in shown.stdout and "Fix: " in shown.stdout
    assert "\n2 failures, " in shown.stdout


def test_it_does_not_trust_the_flags_of_another_accounts_server():
    need(os.geteuid() == 0, "running as another account needs root")
    with contextlib.closing(Server("--backend", "none", "--grpc-listen", "127.0.0.1:0")) as server:
        server.folder.chmod(0o755)
        os.chown(server.state, 65534, 65534)
        server.command[0] = shutil.copy(BUILD / "berthd", server.folder)
        server.command[:0] = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        server.start()
        assert Diagnosis(server).says("flags", "warning", "not known")


def test_a_shared_servers_folder_is_not_its_users_to_check():
    need(os.geteuid() == 0, "running as another account needs root")
    with Server("--shared", config=MACHINE, single_user=False) as server:
        server.folder.chmod(0o755)
        for program in "berth", "berthd", "berth-shim":
            shutil.copy(BUILD / program, server.folder)
        doctor = [server.folder / "berth", "doctor", "--state", server.state]
        shown = subprocess.run(doctor, user=65534, group=65534, capture_output=True, text=True)
        assert "is another account's" in shown.stdout
        assert "berth.db" not in shown.stdout
        assert "you may not write" not in shown.stdout


def test_files_that_every_account_can_use(unstarted):
    key = unstarted.folder / "key"
    webhook = {"name": "w", "url": "http://127.0.0.1:1/", "secretFile": str(key)}
    unstarted.configure(MACHINE | {"webhooks": [webhook]})
    assert Diagnosis(unstarted).says("config.files", "failure", "webhooks[0].secretFile")
    key.touch(0o600)
    assert Diagnosis(unstarted).says("config.files", "failure", "at least 16 bytes")
    key.write_text("k" * 32)
    unstarted.start()
    assert not Diagnosis(unstarted).failed

    unstarted.state.chmod(0o711)
    for path, mode, check, status in [
        (key, 0o644, "config.files", "failure"),
        (unstarted.state / "config.yaml", 0o666, "config", "failure"),
        (unstarted.state / "berth.db", 0o644, "state", "failure"),
        (unstarted.state, 0o777, "state", "failure"),
        (unstarted.socket, 0o666, "state", "warning"),
    ]:
        former = path.stat().st_mode
        path.chmod(mode)
        assert Diagnosis(unstarted).says(check, status, str(path))
        path.chmod(former)
    assert Diagnosis(unstarted, "--state", key / "below").says("state", "failure", "cannot be made")


def test_a_certificate_and_its_key(unstarted):
    certificate, key = make_certificate(unstarted.folder)

    def diagnose(key):
        return Diagnosis(unstarted, "--tls-cert", certificate, "--tls-key", key)

    other = make_certificate(unstarted.folder, "other")[1]
    assert diagnose(other).says("tls", "failure", "does not hold the key")
    renew = ["x509", "-in", certificate, "-signkey", key, "-days", "3", "-out", certificate]
    subprocess.run(["openssl", *renew], check=True, capture_output=True)
    key.chmod(0o644)
    found = diagnose(key)
    assert found.says("tls", "warning", "expires in") and found.says("tls", "failure", "open to")


def test_programs_that_are_missing_or_of_another_version(unstarted, tmp_path):
    shutil.copy(BUILD / "berthd", tmp_path)
    script(tmp_path / "berth", "echo berth 0.0.1")
    done = subprocess.run(
        [tmp_path / "berthd", "doctor"], env=unstarted.environment(), capture_output=True, text=True
    )
    (tmp_path / "berthd").unlink()
    failures = [line for line in done.stdout.splitlines() if line.startswith("failure  programs")]
    assert done.returncode == 1
    assert '"berth 0.0.1"' in failures[0] and "berth-shim" in failures[1]


def test_a_nearly_full_disk(unstarted):
    need(os.geteuid() == 0, "mounting a small disk needs root")
    steps = 'mount -t tmpfs -o size=8m,mode=700 none "$BERTH_HOME" && exec "$0" doctor'
    command = ["unshare", "--mount", "sh", "-c", steps, BUILD / "berth"]
    done = subprocess.run(command, env=unstarted.environment(), capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    assert "8Mi of 8Mi is free" in done.stdout


def test_a_database_that_is_newer_or_damaged(unstarted):
    unstarted.start()
    unstarted.discard()
    path = unstarted.state / "berth.db"
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 999")
    assert Diagnosis(unstarted).says("database", "failure", "999")
    path.write_bytes(b"not a database" * 1000)
    assert Diagnosis(unstarted).failed == {"database"}


def test_postgresql(unstarted):
    need(is_installed(), "PostgreSQL is not installed")
    with Postgres(durable=True) as postgres:
        found = Diagnosis(unstarted, "--database", postgres.url)
        assert not found.failed and postgres.password not in found.text
        assert postgres.sql("SELECT count(*) FROM pg_tables WHERE tableowner = 'berth'") == "0"

        with Pair(postgres.url, "--backend", "none") as pair:
            leader, standby = pair.settle()
            assert Diagnosis(leader).says("database", "warning", "not checked")
            found = Diagnosis(standby, env={"BERTH_DATABASE": postgres.url})
            assert not found.failed and found.says("server.scheduling", "ok", "stands by")
            assert "server.access" not in found.checks()

        wrong = postgres.url.replace(postgres.password, "hush")
        found = Diagnosis(unstarted, env={"BERTH_DATABASE": wrong})
        assert found.says("database", "failure", "password") and "hush" not in found.text

        # The pair may not have let go of its lease yet.
        url = postgres.new_database()
        with Server("--database", url, config=MACHINE) as server:
            assert Diagnosis(server).says("database", "warning", "URL is not known")
            found = Diagnosis(server, env={"BERTH_DATABASE": url})
            assert found.says("database", "ok", "is sound")
            server.stop()
            assert Diagnosis(server).says("database", "warning", "URL is not known")

        with Server(config=MACHINE) as server:
            url = postgres.new_database()
            server.stop()
            server.cli("server", "move", "--database", url)
            server.command += ["--database", url]
            server.start()
            assert Diagnosis(server).says("database", "warning", "URL is not known")

        postgres.sql("ALTER SYSTEM SET fsync = off")
        postgres.restart()
        found = Diagnosis(unstarted, "--database", postgres.url)
        assert "fsync" in str(found.one("database", "failure")["items"])


def test_gpus(unstarted):
    def diagnose(smi, **env):
        script(unstarted.folder / "bin/nvidia-smi", smi)
        return Diagnosis(unstarted, env={"PATH": f"{unstarted.folder}/bin"} | env)

    two = "echo 0, GPU-a, NVIDIA H100; echo 1, GPU-b, NVIDIA H100"
    assert diagnose(two, CUDA_VISIBLE_DEVICES="0,1").says("gpus", "ok", "2 NVIDIA H100")
    assert diagnose(two, CUDA_VISIBLE_DEVICES="1").says("gpus", "warning", "leaves 1 of 2")
    assert diagnose("echo version mismatch; exit 18").says("gpus", "failure", "version mismatch")
    unstarted.configure({"machine": {"gpus": 4}})
    assert diagnose(two, CUDA_VISIBLE_DEVICES="0,1").says("gpus", "warning", "machine.gpus is 4")


def test_a_remote_server_with_its_pools_and_agents(make_server, make_agent):
    flags = ["--backend", "none", "--listen", "127.0.0.1:0", "--grpc-listen", "127.0.0.1:0"]
    server = make_server(*flags, config={"pools": [{"name": "lab"}]})
    agent = make_agent(server, "one", pool="lab")
    viewer = Rest(server).over_tcp("viewer", "eve")

    def diagnose(token=viewer.token, address=viewer.address):
        return Diagnosis(server, "--server", address, env={"BERTH_TOKEN": token})

    found = diagnose()
    assert not found.failed and not found.checks() & {"state", "database", "gpus"}
    assert found.says("server.access", "ok", "eve") and found.says("server.agents", "ok", "1 agent")
    assert diagnose(token="wrong").failed == {"server.access"}
    assert diagnose(address=f"127.0.0.1:{free_port()}").failed == {"server"}

    own = Diagnosis(server, "--state", agent.state)
    assert not own.failed and own.says("flags", "ok", "agent") and "database" not in own.checks()
    assert own.says("agent", "ok", "it runs")

    agent.process.send_signal(signal.SIGTERM)
    agent.process.wait()
    (agent.state / "config.yaml").write_text("queues: [{name: a}]")
    own = Diagnosis(server, "--state", agent.state)
    assert own.says("agent", "warning", "none runs")
    assert own.says("config", "failure", "the rest is the server's")
    found = wait_for(lambda: (now := diagnose()).failed and now, "the pool to go offline")
    assert found.says("server.pools", "failure", "pool lab is offline")
    assert found.one("server.agents", "warning")["items"][0].startswith("one: ")


def test_wrong_usage(unstarted):
    for flags in (["-o", "xml"], ["--backend", "x"], ["--state", "a", "--server", "127.0.0.1:1"]):
        assert unstarted.cli("doctor", *flags, check=False).returncode == 2
