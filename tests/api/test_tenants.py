"""Tokens, grants, the audit trail, limits on callers, and `berth login`, as people use them."""

import grp
import json
import os
import pty
import pwd
import socket
import stat
import subprocess
from dataclasses import replace

import pytest
import websocket

from harness import wait_for
from harness.agent import agents_of
from harness.cluster import Cluster
from harness.needs import need
from harness.rest import Rest, make_certificate
from harness.server import read_until
from harness.tenant import Tenant

CONFIG = {
    "machine": {"cpu": 8, "memory": "32Gi", "gpus": 0},
    "queues": [{"name": "lab"}, {"name": "vision", "parent": "lab"}, {"name": "speech"}],
}
NEVER_STARTS = ("--gpus", "1", "--wait-for-nodes", "--", "true")


@pytest.fixture
def server(make_server):
    return make_server("--listen", "127.0.0.1:0", "--grpc-listen", "127.0.0.1:0", config=CONFIG)


def new_token(server, *flags):
    return server.cli("token", "create", *flags).stdout.strip()


def bearer(server, *flags):
    return replace(Rest(server).over_tcp(), token=new_token(server, *flags))


def variables(client):
    return {"BERTH_SERVER": client.address, "BERTH_TOKEN": client.token}


def audit(server, *flags, **options):
    return json.loads(server.cli("audit", "-o", "json", *flags, **options).stdout)["entries"]


def test_a_stream_ends_when_its_token_expires(server):
    number = server.submit(*NEVER_STARTS)
    short = bearer(server, "--expires", "3s")
    ended = server.cli("wait", number, env=variables(short), check=False)
    assert ended.returncode == 125 and "expired" in ended.stderr
    assert "expired" in server.cli("token", "ls").stdout


def test_a_follower_goes_on_with_the_token_that_replaces_its_own(server, tmp_path):
    old, new = (bearer(server, "--user", name, "--role", "operator") for name in ("old", "new"))
    token_file, go = tmp_path / "token", tmp_path / "go"
    token_file.write_text(old.token)
    number = old.submit(f"echo before; until [ -e {go} ]; do sleep 0.02; done; echo after")
    in_pod = {"BERTH_SERVER": old.address, "BERTH_TOKEN_FILE": str(token_file)}
    with server.spawn("logs", "-f", number, env=in_pod) as follower:
        read_until(follower.stdout, b"before\n")
        token_file.write_text(new.token)
        server.cli("token", "revoke", Rest(server).get("/v1/tokens")["tokens"][0]["id"])
        go.touch()
        assert follower.communicate(timeout=60)[0] == b"after\n"
        assert follower.returncode == 0


def test_the_audit_trail_has_the_job_of_a_session_that_was_denied(server):
    number = server.submit("--queue", "vision", "--", "sleep", "600")
    server.wait(number, "running")
    bo = bearer(server, "--user", "bo", "--queue", "vision")
    header = [f"Authorization: Bearer {bo.token}"]
    with bo.connect() as connection:
        url = "ws://localhost/v1/session"
        session = websocket.create_connection(url, 60, socket=connection, header=header)
        session.send(json.dumps({"open": {"id": number, "exec": {"command": ["true"]}}}))
        assert "denied" in session.recv()
    (entry,) = audit(server, "--job", number, "--outcome", "denied")
    assert (entry["user"], entry["method"], entry["queue"]) == ("bo", "OpenSession", "vision")


def test_a_join_token_admits_only_so_many_agents(server, make_agent):
    token = new_token(server, "--pool", "default", "--max-uses", "1")
    first = make_agent(server, "first", token=token)
    second = make_agent(server, "second", token=token, start=False)
    second.launch()
    wait_for(lambda: "used up" in second.log(), "the second agent's refusal")
    first.kill()
    first.start()
    assert list(agents_of(server)) == ["first"]
    (joined,) = audit(server, "--method", "Join", "--outcome", "ok")
    assert joined["detail"] == "agent first in pool default"


def test_the_audit_trail_says_who_did_what_and_holds_no_secret(server):
    ada = bearer(server, "--user", "ada", "--queue", "vision")
    bo = bearer(server, "--user", "bo", "--queue", "vision")
    lead = bearer(server, "--user", "lead", "--queue", "lab", "--role", "operator")
    number = ada.submit("echo hunter2; sleep 600", env={"KEY": "hunter2"})
    assert ada.call("POST", "/v1/jobs", {"command": "true", "cpu": "hunter2"})[0] == 400
    assert bo.call("POST", f"/v1/jobs/{number}/cancel")[0] == 403
    assert replace(bo, token="berth_hunter2").call("GET", "/v1/jobs")[0] == 401
    server.wait(number, "running")
    server.cli("exec", number, "--", "echo", "hunter2", env=variables(lead))
    server.cli("logs", number, env=variables(lead))
    server.cli("cancel", number, env=variables(lead))
    server.kill()
    server.start()

    entries = audit(server, "--job", number)[::-1]
    assert [(each["user"], each["method"], each["outcome"]) for each in entries] == [
        ("ada", "SubmitJob", "ok"),
        ("bo", "CancelJob", "denied"),
        ("lead", "OpenSession", "ok"),
        ("lead", "ReadLogs", "ok"),
        ("lead", "CancelJob", "ok"),
    ]
    assert {(each["address"], each["queue"]) for each in entries} == {("127.0.0.1", "vision")}
    assert entries[0]["via"].removeprefix("token ") in server.cli("token", "ls").stdout
    failures = [each["outcome"] for each in audit(server, "--outcome", "failed", "--since", "1h")]
    assert failures == ["unauthenticated", "denied", "invalid"]
    whole = server.cli("audit", "-o", "csv").stdout
    assert f"socket,uid {os.geteuid()},CreateToken" in whole
    assert not any(secret in whole for secret in ("hunter2", ada.token, lead.token))
    lead = replace(lead, address=Rest(server).over_tcp().address)
    assert audit(server, env=variables(lead)) == entries[::-1]


def test_a_queues_operator_finds_all_that_was_done_to_an_array_under_its_number(server):
    ada, bo = (bearer(server, "--user", name, "--queue", "vision") for name in ("ada", "bo"))
    lead = variables(bearer(server, "--user", "lead", "--queue", "lab", "--role", "operator"))
    number = ada.submit("sleep 600", array="0-1%1")
    ada.get(f"/v1/jobs/{number}/wait?index=0&ready=true")
    server.cli("exec", f"{number}_0", "--", "true", env=lead)
    server.cli("logs", f"{number}_0", env=lead)
    server.cli("update", f"{number}_0", "--priority", "3", env=lead)
    server.cli("cancel", number, env=lead)
    server.wait(number, "cancelled")
    assert bo.call("GET", f"/v1/jobs/{number}/logs?index=0")[0] == 403

    wait_for(lambda: audit(server, "--outcome", "denied", env=lead), "the ended job's entry")
    entries = audit(server, "--job", number, env=lead)[::-1]
    assert [(each["user"], each["method"], each["detail"]) for each in entries] == [
        ("ada", "SubmitJob", ""),
        ("lead", "OpenSession", "index 0, exec on rank 0"),
        ("lead", "ReadLogs", "index 0, of ada"),
        ("lead", "UpdateJob", "index 0, priority 3"),
        ("lead", "CancelJob", ""),
        ("bo", "ReadLogs", f"job {number}_0 is ada's"),
    ]


def test_a_filter_takes_the_queues_below_and_those_that_were_but_no_misspelt_one(server):
    ada = bearer(server, "--user", "ada", "--queue", "vision")
    number = ada.submit("true")
    server.wait(number, "succeeded")

    def listed(queue):
        jobs = json.loads(server.cli("ls", "--queue", queue, "-o", "json").stdout)["jobs"]
        return [int(job["id"]) for job in jobs]

    assert (listed("lab"), listed("speech")) == ([number], [])
    for verb in "ls", "audit", "usage":
        assert "did you mean vision?" in server.cli(verb, "--queue", "visoin", check=False).stderr
    server.configure(CONFIG | {"queues": [{"name": "speech"}]})
    wait_for(lambda: "vision" not in server.cli("queues").stdout, "the config to apply")
    assert listed("vision") == [number] and audit(server, "--queue", "vision")
    assert ada.get("/v1/server")["queueRoles"] == {"vision": "user"}


def test_a_scripts_unset_variable_widens_no_token_and_no_list(server):
    flags = [f"token create --{flag}" for flag in ("user", "pool", "queue", "role", "expires")]
    for words in [*flags, "audit --user", "ls --user", "usage --queue"]:
        refused = server.cli(*words.split(), "", check=False)
        assert refused.returncode == 2 and "is empty" in refused.stderr, words
    assert Rest(server).get("/v1/tokens")["tokens"] == []


def test_past_a_limit_comes_a_429_which_the_cli_waits_out_or_explains(make_server):
    limits = {"requestsPerSecond": 1, "waitingJobsPerUser": 3}
    server = make_server("--listen", "127.0.0.1:0", config=CONFIG | {"limits": limits})
    ada, bo = bearer(server, "--user", "ada"), bearer(server, "--user", "bo")

    def refusal():
        with ada.open("GET", "/v1/server") as reply:
            return reply.status == 429 and (reply.headers["Retry-After"], json.load(reply))

    pause, error = next(filter(None, (refusal() for _ in range(1000))))
    assert pause == "1" and "limits.requestsPerSecond" in error["message"]
    server.submit("--array", "0-2", *NEVER_STARTS, env=variables(bo))
    assert "vision" in server.cli("queues", env=variables(ada)).stdout
    refused = server.cli("submit", *NEVER_STARTS, env=variables(bo), check=False)
    assert refused.returncode == 1 and "bo has 3 jobs waiting" in refused.stderr
    assert "may have" not in refused.stderr


def test_accounts_of_a_shared_server_get_the_roles_that_the_config_grants(make_server):
    need(os.geteuid() == 0, "--shared needs root")
    account = pwd.getpwnam("nobody")
    grant = {"role": "user", "queues": "lab", "groups": grp.getgrgid(account.pw_gid).gr_name}
    config = CONFIG | {"access": {"grants": [grant]}}
    server = make_server("--shared", config=config, single_user=False)
    server.folder.chmod(0o755)
    nobody = Rest(server, uid=account.pw_uid)
    assert nobody.get("/v1/server")["queueRoles"] == {"lab": "user", "vision": "user"}
    number = nobody.submit("sleep 600", workdir="/")
    assert server.job(number)["queue"] == "vision"
    status, error = Rest(server, uid=pwd.getpwnam("daemon").pw_uid).call("GET", "/v1/jobs")
    assert status == 403 and "daemon has no role" in error["message"]

    with nobody.open("GET", "/v1/events") as events:
        server.configure(CONFIG | {"access": {"grants": [grant | {"queues": "speech"}]}})
        assert b"your roles have changed" in events.read()
    assert nobody.call("GET", f"/v1/jobs/{number}")[0] == 404


@pytest.mark.parametrize(
    ("grantee", "remedy"),
    [({"accounts": "ada"}, "--shared"), ({"serviceAccounts": "a/b"}, "--kubeconfig")],
)
def test_a_grant_that_the_server_could_not_honour_is_refused(server, grantee, remedy):
    server.configure(CONFIG | {"access": {"grants": [{"role": "user"} | grantee]}})
    assert remedy in wait_for(lambda: Rest(server).get("/v1/server")["configProblem"])


def test_service_accounts_are_known_through_their_cluster(make_server):
    with Cluster() as cluster:
        tenant = Tenant(cluster, make_server)
        grants = [
            {"role": "user", "queues": "vision", "serviceAccounts": f"{tenant.name}/ci"},
            {"role": "viewer", "kubernetesGroups": "system:serviceaccounts:default"},
        ]
        flags = ("--kubeconfig", cluster.kubeconfig, "--listen", "127.0.0.1:0")
        config = {"queues": CONFIG["queues"], "access": {"grants": grants}}
        server = make_server(*flags, config=config, env={"no_proxy": "*"})
        tcp = Rest(server).over_tcp()

        def client(namespace, name, audiences=("berth",)):
            accounts = f"/api/v1/namespaces/{namespace}/serviceaccounts"
            cluster.call("POST", accounts, {"metadata": {"name": name}})
            request = {"spec": {"audiences": audiences}}
            made = cluster.call("POST", f"{accounts}/{name}/token", request)
            return replace(tcp, token=made["status"]["token"])

        ci = client(tenant.name, "ci")
        token_file = server.folder / "token"
        token_file.write_text(ci.token + "\n")
        in_pod = {"BERTH_SERVER": tcp.address, "BERTH_TOKEN_FILE": str(token_file)}
        job = server.job(server.submit("--image", "localhost/none:1", *NEVER_STARTS, env=in_pod))
        assert (job["owner"], job["queue"]) == (f"system:serviceaccount:{tenant.name}:ci", "vision")
        assert client("default", "board").get("/v1/server")["role"] == "viewer"
        assert client(tenant.name, "ungranted").call("GET", "/v1/jobs")[0] == 403
        status, error = client("default", "for-the-cluster", ()).call("GET", "/v1/jobs")
        assert status == 401 and "audience berth" in error["message"]

        flood = [replace(tcp, token=f"a.b.c{n}").call("GET", "/v1/jobs")[0] for n in range(200)]
        assert set(flood) == {401, 429}
        assert ci.call("GET", "/v1/jobs")[0] == 200
        server.discard()


def test_login_keeps_named_servers(make_server, tmp_path):
    certificate, key = make_certificate(tmp_path)
    tls = ("--tls-cert", certificate, "--tls-key", key)
    prod = make_server("--listen", "127.0.0.1:0", *tls, config=CONFIG)
    test = make_server("--listen", "127.0.0.1:0", config=CONFIG)
    address = {each: Rest(each).over_tcp().address for each in (prod, test)}
    token = new_token(prod, "--user", "ada", "--queue", "vision")
    home = {"XDG_CONFIG_HOME": str(tmp_path), "XDG_STATE_HOME": str(tmp_path), "BERTH_HOME": ""}
    saved = tmp_path / "berth/servers.json"

    def berth(*words, **options):
        return prod.cli(*words, env=home, **options)

    def user(*flags):
        return json.loads(berth("server", "status", "-o", "json", *flags).stdout)["user"]

    to_prod = ("login", f"https://{address[prod]}", "--name", "prod", "--ca-file", certificate)
    assert "unknown or revoked" in berth(*to_prod, input="berth_wrong", check=False).stderr
    assert not saved.exists()
    assert "as ada (user in vision; until" in berth(*to_prod, input=token + "\n").stderr
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600

    master, slave = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], slave)
    typed = new_token(test, "--user", "bo")
    with (
        open(master, "r+b", buffering=0) as screen,
        prod.spawn("login", address[test], "--name", "test", env=home, **streams) as login,
    ):
        read_until(screen, b"Token: ")
        screen.write(typed.encode() + b"\n")
        assert typed.encode() not in read_until(screen, b"logged in")
        assert login.wait(60) == 0
        assert b" echo " in subprocess.check_output(["stty", "-a"], stdin=slave)
    os.close(slave)

    assert (user(), user("--server", "prod")) == ("bo", "ada")
    berth("servers", "use", "prod")
    assert user() == "ada"
    listed = berth("servers").stdout + berth("servers", "-o", "json").stdout
    assert address[test] in listed and token not in listed
    assert "choose prod or test" in berth("ls", "--server", "pord", check=False).stderr
    saved.chmod(0o644)
    assert "chmod 600" in berth("ls", check=False).stderr
    saved.chmod(0o600)

    prod.cli("token", "revoke", Rest(prod).get("/v1/tokens")["tokens"][0]["id"])
    assert "`berth login prod`" in berth("ls", check=False).stderr
    token = new_token(prod, "--user", "cy")
    berth("login", "prod", input=token)
    assert user() == "cy"
    berth("logout")
    assert token not in saved.read_text() and user("--server", "test") == "bo"


def test_a_login_may_name_several_addresses(server, tmp_path):
    ada = bearer(server, "--user", "ada")
    home = {"XDG_CONFIG_HOME": str(tmp_path)}
    with socket.socket() as down:
        down.bind(("127.0.0.1", 0))
        both = f"127.0.0.1:{down.getsockname()[1]},{ada.address}"
        server.cli("login", both, "--name", "pair", input=ada.token, env=home)
        assert "ada (user" in server.cli("server", "status", "--server", "pair", env=home).stdout
