"""Webhooks, from a real server to receivers on loopback."""

import base64
import hmac
import json
import re
import secrets
import time

import pytest

from harness import wait_for
from harness.metrics import fetch, samples, scrape, wait_for_sample
from harness.receiver import Receiver
from harness.replicated import Pair
from harness.rest import Rest, make_certificate

MACHINE = {"machine": {"cpu": 64, "memory": "256Gi", "gpus": 0}}
DIRECT = {"no_proxy": "127.0.0.1"}


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running


@pytest.fixture
def serve(make_server):
    def make(*webhooks, arguments=()):
        return make_server(*arguments, config=MACHINE | {"webhooks": webhooks}, env=DIRECT)

    return make


def signature(letter, key):
    signed = f"{letter.headers['webhook-id']}.{letter.headers['webhook-timestamp']}.".encode()
    return "v1," + base64.b64encode(hmac.digest(key, signed + letter.body, "sha256")).decode()


def test_a_notice_is_signed_with_each_key_and_holds_no_secret(serve, receiver, tmp_path):
    old, new = secrets.token_bytes(32), secrets.token_hex(16).encode()
    keys = tmp_path / "keys"
    keys.write_bytes(b"whsec_" + base64.b64encode(old) + b"\n")
    server = serve({"name": "all", "url": f"{receiver.url}/all", "secretFile": str(keys)})

    job = server.submit("--name", "train", "-e", "KEY=hush-1", "--", "/no/hush-2", "hush-3")
    letter = receiver.wait("/all")
    assert letter.headers["webhook-signature"] == signature(letter, old)
    assert abs(int(letter.headers["webhook-timestamp"]) - time.time()) < 300
    assert b"hush" not in letter.body
    told, shown = letter.json(), server.job(job)
    assert "hush" in shown["message"]
    assert (told["type"], told["timestamp"]) == ("job.ended", shown["endTime"])
    for field in ("id", "name", "queue", "owner", "state", "reason", "exitCode"):
        assert told["data"][field] == shown[field]

    keys.write_bytes(keys.read_bytes() + new)
    server.submit("true")
    letter = receiver.wait("/all", 2)
    assert letter.headers["webhook-signature"].split() == [signature(letter, k) for k in (old, new)]


def test_a_notice_outlives_a_dead_receiver_and_a_killed_server(serve, receiver):
    receiver.status = 503
    server = serve({"name": "all", "url": f"{receiver.url}/all"})
    server.submit("true")
    first = receiver.wait("/all")
    doctor = wait_for(
        lambda: (done := server.cli("doctor", check=False)).returncode and done.stdout, "a problem"
    )
    assert "webhook all: it answered with the status 503" in doctor

    server.kill()
    receiver.status = 204
    server.start()
    wait_for_sample(server, "berth_webhook_deliveries_total{webhook=all}", 1)
    again = receiver.at("/all")[-1]
    assert (again.headers["webhook-id"], again.body) == (first.headers["webhook-id"], first.body)


def test_a_job_names_its_own_chat_which_others_cannot_read(serve, receiver):
    prefix = {"name": "chat", "urlPrefix": f"{receiver.url}/chat/", "format": "slack"}
    server = serve(prefix, arguments=("--listen", "127.0.0.1:0"))
    refused = server.cli("submit", "--notify", f"{receiver.url}/hush", "true", check=False)
    assert refused.returncode == 1
    assert f"choose a URL below {receiver.url}/chat/" in refused.stderr

    url = f"{receiver.url}/chat/hush"
    job = server.submit("--notify", url, "--notify-on", "failed", "--array", "0-2", "false")
    text = receiver.wait("/chat/hush").json()["text"]
    assert text.startswith(f"Array {job} `false`")
    assert text.endswith(": 0 succeeded, 3 failed, 0 cancelled.")
    assert "hush" not in json.dumps(Rest(server).over_tcp("viewer", "eve").get(f"/v1/jobs/{job}"))
    assert "hush" not in server.log() + scrape(server)
    assert len(receiver.letters) == 1


def test_a_hanging_or_redirecting_receiver_affects_no_other(serve, receiver):
    server = serve(
        {"name": "hangs", "url": f"{receiver.url}/hangs", "timeout": "1h"},
        {"name": "moved", "url": f"{receiver.url}/moved"},
        {"name": "works", "url": f"{receiver.url}/works"},
    )
    for _ in range(8):
        server.submit("true")
    receiver.wait("/works", 8)
    receiver.wait("/hangs", 4)
    wait_for(lambda: "redirects are not followed" in server.log(), "the redirect's refusal")
    assert len(receiver.at("/hangs")) == 4
    assert not receiver.at("/target")
    assert server.stop() == 0


def test_a_receiver_must_show_a_trusted_certificate(serve, tmp_path):
    tls = make_certificate(tmp_path)
    with Receiver(tls) as receiver:
        (tmp_path / "url").write_text(f"{receiver.url}/trusted\n")
        server = serve(
            {"name": "trusted", "urlFile": str(tmp_path / "url"), "caFile": str(tls[0])},
            {"name": "stranger", "url": f"{receiver.url}/stranger"},
        )
        server.submit("true")
        receiver.wait("/trusted")
        failures = "berth_webhook_failures_total{webhook=stranger}"
        wait_for(lambda: samples(scrape(server))[failures], "the refusal")
        assert not receiver.at("/stranger")


def test_a_config_whose_key_is_unusable_is_refused(serve, receiver, tmp_path):
    (tmp_path / "key").write_text("short\n")
    webhook = {"name": "all", "url": receiver.url, "secretFile": str(tmp_path / "key")}
    with pytest.raises(RuntimeError, match=r"webhooks\[0\].secretFile: .* at least 16 bytes"):
        serve(webhook)

    server = serve()
    server.configure(MACHINE | {"webhooks": [webhook]})
    wait_for_sample(server, "berth_config_refused", 1)
    (tmp_path / "key").write_text(secrets.token_hex(16))
    wait_for_sample(server, "berth_config_refused", 0)


def test_a_standby_says_so_in_its_metrics_and_delivers_what_the_leader_left(
    postgres, receiver, monkeypatch
):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    receiver.status = 503
    config = {"webhooks": [{"name": "all", "url": f"{receiver.url}/all"}]}
    flags = ["--backend", "none", "--metrics-listen", "127.0.0.1:0"]

    def metrics(member):
        address = re.findall(r"metrics are at http://(.*)/metrics", member.log())[-1]
        return samples(fetch(address)[1])

    with Pair(postgres.new_database(), *flags, config=config) as pair:
        leader, standby = pair.settle()
        wait_for(lambda: metrics(leader)["berth_leader"] == 1, "the leader's metrics")
        assert metrics(standby)["berth_leader"] == 0
        pair.cli("cancel", pair.cli("submit", "--wait-for-nodes", "true").stdout.strip())
        first = receiver.wait("/all")

        leader.stop()
        receiver.status = 200
        delivered = "berth_webhook_deliveries_total{webhook=all}"
        wait_for(lambda: metrics(standby).get(delivered) == 1, "the successor to deliver")
        assert receiver.letters[-1].headers["webhook-id"] == first.headers["webhook-id"]
