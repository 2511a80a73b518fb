"""How the Python client finds its server, and rides out its loss."""

import concurrent.futures
import http.server
import os
import pickle
import socket
import threading

import pytest

import berth
from berth import _client, _discovery, _transport
from berth._encoding import decode
from harness import BUILD, Server
from harness.cluster import free_port
from harness.replicated import Pair
from harness.rest import Rest, make_certificate
from harness.tcp_proxy import TcpProxy

MACHINE = {"machine": {"cpu": 64, "memory": "256Gi", "gpus": 0}}


@pytest.fixture(autouse=True)
def own_surroundings(monkeypatch, tmp_path):
    """No default leads out of the test's folder."""
    for name in [name for name in os.environ if name.startswith(("BERTH_", "XDG_"))]:
        if name != "BERTH_CONTAINER_ENGINE":
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(_discovery, "_SERVICE_FOLDER", tmp_path / "service")
    monkeypatch.setattr(_discovery, "_SERVICE_ENABLED", tmp_path / "enabled")


@pytest.fixture
def server(make_server):
    return make_server("--listen", f"127.0.0.1:{free_port()}", config=MACHINE)


@pytest.fixture
def remote(server):
    return Rest(server).over_tcp("user", "ada")


@pytest.fixture
def pool():
    with concurrent.futures.ThreadPoolExecutor() as threads:
        yield threads


def owner(client):
    return client.dry_run(command="true").job.owner


def counting_until(stop):
    return f"i=0; until [ -e {stop} ]; do echo $((i += 1)); sleep 0.02; done; echo end $i"


def assert_counted(lines):
    *numbers, last = map(str, lines)
    assert (numbers, last) == ([str(i + 1) for i in range(len(numbers))], f"end {len(numbers)}")


def test_servers_are_chosen_in_the_order_of_the_command(server, remote, monkeypatch, tmp_path):
    assert repr(berth.Client()).endswith(f" {tmp_path}/.local/state/berth>")
    server.cli("login", remote.address, "--name", "lab", input=remote.token)
    assert owner(berth.Client()) == owner(berth.Client("lab")) == "ada"
    with pytest.raises(berth.NotFoundError, match="only lab"):
        berth.Client("lob")

    monkeypatch.setenv("BERTH_HOME", str(server.state))
    me = Rest(server).get("/v1/server")["user"]
    assert owner(berth.Client()) == me
    monkeypatch.setenv("BERTH_SERVER", remote.address)
    monkeypatch.setenv("BERTH_TOKEN", Rest(server).over_tcp("user", "bob").token)
    assert owner(berth.Client()) == "bob"
    assert owner(berth.Client("lab")) == owner(berth.Client(token=remote.token)) == "ada"
    assert owner(berth.Client("local")) == owner(berth.Client(state=server.state)) == me
    assert owner(pickle.loads(pickle.dumps(berth.Client()))) == "bob"

    (tmp_path / ".config/berth/servers.json").chmod(0o644)
    with pytest.raises(berth.RefusedError, match="open to others"):
        berth.Client("lab")


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("example.com:8420", "https://example.com:8420"),
        ("localhost:8420", "http://localhost:8420"),
        ("[::1]:1, 127.0.0.2:2", "http://[::1]:1,http://127.0.0.2:2"),
        ("HTTPS://example.com/", "https://example.com:443"),
    ],
)
def test_only_loopback_goes_without_tls_unasked(given, meant):
    assert repr(berth.Client(given)) == f"<berth.Client of {meant}>"


@pytest.mark.parametrize(
    "given", ["host", "host:0", "host:x", "ftp://h:1", "http://u@h:1", "h:1/v1", "h:1,localhost:1"]
)
def test_a_bad_address_is_refused(given):
    with pytest.raises(berth.InvalidError, match="https://"):
        berth.Client(given)


def test_tokens_and_rights(server, remote, monkeypatch, tmp_path):
    with pytest.raises(berth.UnauthenticatedError, match="berth login"):
        berth.Client(remote.address).get(1)
    with pytest.raises(berth.UnauthenticatedError):
        berth.Client(remote.address, token="wrong").submit(command=["x" * 100_000] * 50)
    with pytest.raises(berth.DeniedError):
        owner(berth.Client(remote.address, token=Rest(server).over_tcp("viewer", "eve").token))

    monkeypatch.setenv("BERTH_TOKEN_FILE", str(file := tmp_path / "token"))
    file.write_text(remote.token + "\n")
    client = berth.Client(remote.address)
    assert owner(client) == "ada"
    file.write_text(Rest(server).over_tcp("user", "bob").token)
    assert owner(client) == "bob"


def test_over_tcp_a_job_gets_nothing_of_the_caller(remote, monkeypatch, tmp_path):
    monkeypatch.setenv("PRIVATE", "leaked")
    monkeypatch.setenv("PATH", f"{BUILD}:{os.environ['PATH']}")
    client = berth.Client(remote.address, token=remote.token)
    (tmp_path / "job.yaml").write_text("command: echo [$PRIVATE$BERTH_TOKEN]")
    for job in client.submit(command="echo [$PRIVATE]"), client.submit(tmp_path / "job.yaml"):
        assert (job.owner, *map(str, client.logs(job, follow=True))) == ("ada", "[]")


def test_a_job_that_a_restore_forgot_is_not_mistaken_for_another(server, tmp_path):
    client = berth.Client(state=server.state)
    server.cli("server", "backup", tmp_path / "backup.db")
    old = client.submit(command="echo old; sleep 100")
    lines = client.logs(old.id, follow=True)
    assert next(lines).text == "old"
    server.stop()
    for path in server.state.glob("berth.db*"):
        path.unlink()
    server.cli("server", "restore", tmp_path / "backup.db")
    server.start()
    assert client.wait(client.submit(command="echo new")).id == old.id
    for follow in (lambda: client.wait(old), lambda: next(lines)):
        with pytest.raises(berth.NotFoundError, match=f"has forgotten job {old.id}"):
            follow()


def test_a_limit_raises_and_a_rate_is_waited_out(make_server):
    limits = {"waitingJobsPerUser": 1, "requestsPerSecond": 20}
    client = berth.Client(state=make_server(config=MACHINE | {"limits": limits}).state)
    job = client.submit(command="true", gpus=1, wait_for_nodes=True)
    with pytest.raises(berth.ExhaustedError):
        client.submit(command="true")
    assert {client.get(job).state for _ in range(30)} == {"queued"}


def test_tls_needs_trust(make_server, tmp_path):
    certificate, key = make_certificate(tmp_path)
    server = make_server("--listen", "127.0.0.1:0", "--tls-cert", certificate, "--tls-key", key)
    remote = Rest(server).over_tcp("user", "ada")
    url = f"https://{remote.address}"
    assert owner(berth.Client(url, token=remote.token, ca_file=certificate)) == "ada"
    for ca_file in None, make_certificate(tmp_path, "other")[0]:
        with pytest.raises(berth.DeniedError, match="not trusted"):
            owner(berth.Client(url, token=remote.token, ca_file=ca_file))
    with pytest.raises(berth.DeniedError, match="not trusted"):
        owner(berth.Client(url.replace("127.0.0.1", "localhost"), ca_file=certificate))
    with pytest.raises(berth.InternalError, match="needs https://"):
        owner(berth.Client(remote.address))


def test_a_wrong_address_fails_without_retries(remote, monkeypatch, tmp_path):
    monkeypatch.setattr(_transport._Retries, "pause", lambda *_: pytest.fail("it tried again"))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(berth.UnavailableError, match="no server is running"):
        berth.Client().submit(command="true")
    with socket.socket() as deaf, pytest.raises(berth.UnavailableError, match="refused"):
        deaf.bind(("127.0.0.1", 0))
        berth.Client(f"127.0.0.1:{deaf.getsockname()[1]}").wait(1)
    with pytest.raises(berth.UnavailableError, match="write http://"):
        berth.Client(f"https://{remote.address}").get(1)
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as other:
        threading.Thread(target=other.handle_request, daemon=True).start()
        with pytest.raises(berth.InternalError, match="is not Berth's"):
            berth.Client(f"127.0.0.1:{other.server_port}").get(1)


def test_submitting_starts_the_background_server(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", f"{BUILD}:{os.environ['PATH']}")
    # Too long a path for a socket's address.
    (parent := tmp_path / ("long" * 30)).mkdir()
    server = Server(parent=parent)
    client = berth.Client(state=server.state)
    try:
        with pytest.raises(berth.UnavailableError, match="no server is running"):
            client.get(1)
        job = client.wait(client.submit(command="true", cpu=0.1))
        server.cli("server", "stop")
        assert client.get(job) == job
    finally:
        server.cli("server", "stop", check=False)


@pytest.mark.parametrize("over", ["socket", "tcp"])
@pytest.mark.parametrize("how", ["stop", "kill"])
def test_waits_and_logs_carry_on_across_a_restart(pool, server, remote, tmp_path, over, how):
    client = berth.Client(state=server.state)
    if over == "tcp":
        client = berth.Client(remote.address, token=remote.token)
    job = client.submit(command=counting_until(tmp_path / "stop"))
    waiting = pool.submit(client.wait, job, timeout=90)
    lines = client.logs(job, follow=True)
    first = [next(lines) for _ in range(3)]
    rest = pool.submit(list, lines)
    getattr(server, how)()
    extra = pool.submit(client.submit, command="true")
    server.start()
    (tmp_path / "stop").touch()
    assert_counted(first + rest.result(90))
    assert (waiting.result(90).state, extra.result(90).id) == ("succeeded", job.id + 1)


def test_a_silent_connection_is_replaced(pool, remote, monkeypatch, tmp_path):
    monkeypatch.setattr(_transport, "SILENCE", 1.0)
    monkeypatch.setattr(_client, "_TURN", 0.1)
    with TcpProxy(remote.address) as proxy:
        client = berth.Client(proxy.address, token=remote.token)
        job = client.submit(command=counting_until(tmp_path / "stop"))
        lines = client.logs(job, follow=True)
        first = next(lines)
        proxy.cut("black hole")
        waiting = pool.submit(client.wait, job, timeout=90)
        with pytest.raises(berth.UnavailableError, match="it may have acted"):
            client.hold(job)
        proxy.mend()
        (tmp_path / "stop").touch()
        assert_counted([first, *lines])
        assert waiting.result(90).state == "succeeded"


def test_a_submission_whose_reply_is_lost_makes_one_job(pool, server, remote):
    host, port = remote.address.split(":")
    with socket.create_server(("127.0.0.1", 0)) as relay:
        relay.settimeout(60)
        client = berth.Client(f"127.0.0.1:{relay.getsockname()[1]}", token=remote.token)
        submitted = pool.submit(client.submit, command="true")
        for is_lost in (True, False, False):
            with relay.accept()[0] as near, socket.create_connection((host, int(port))) as far:
                request = b""
                while not request.endswith(b"}" if request.startswith(b"POST") else b"\r\n\r\n"):
                    request += near.recv(65536)
                far.sendall(request.replace(b"\r\n", b"\r\nConnection: close\r\n", 1))
                reply = b"".join(iter(lambda far=far: far.recv(65536), b""))
                assert reply.startswith(b"HTTP/1.1 200")
                near.sendall(reply[:-10] if is_lost else reply)
    assert submitted.result(60).id == 1
    assert len(Rest(server).get("/v1/jobs")["jobs"]) == 1


def test_an_outage_that_lasts_says_what_may_be_left(server, monkeypatch, caplog):
    monkeypatch.setattr(_transport, "PATIENCE", 0.1)
    client = berth.Client(state=server.state)
    with pytest.raises(ZeroDivisionError), client.gang(command="sleep 600"):
        server.stop()
        print(1 / 0)
    assert "`berth cancel 1`" in caplog.text
    with pytest.raises(berth.UnavailableError, match="idempotency_key="):
        client.submit(command="true")


def test_the_leader_is_found_and_followed(pool, postgres):
    flags = ("--backend", "none", "--takeover", "3s")
    with Pair(postgres.new_database(), *flags) as pair:
        leader, standby = pair.settle()
        client = berth.Client(f"{standby.url},{leader.url}", token=pair.env["BERTH_TOKEN"])
        job = client.submit(command="true", wait_for_nodes=True)
        waiting = pool.submit(client.wait, job, timeout=90, check=False)
        leader.freeze()
        client.cancel(job)
        leader.thaw()
        assert waiting.result(90).state == "cancelled"
        assert pair.leader() is standby


def test_a_newer_or_an_older_servers_reply_is_read(server):
    reply = Rest(server).post("/v1/jobs", {"command": "true"})["job"]
    del reply["warnings"], reply["bridge"]
    job = decode(reply | {"later": {"a": 1}}, berth.Job)
    assert (job.id, job.warnings, job.bridge) == (1, [], "")


def test_an_account_without_a_server_uses_the_machines_service(server, tmp_path):
    def found():
        return _discovery.find(None, None, None, None).folder

    own = tmp_path / ".local/state/berth"
    assert found() == own
    (tmp_path / "service").symlink_to(server.state)
    assert berth.Client().submit(command="true").id == 1
    assert found() == tmp_path / "service"
    own.mkdir(parents=True)
    (own / "berth.db").touch()
    assert found() == own
