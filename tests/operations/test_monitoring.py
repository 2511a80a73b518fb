"""Metrics, the example alerts, and the log."""

import json
import re
import shutil
import socket
import subprocess
from datetime import datetime
from urllib.parse import quote

import pytest
import yaml

from harness import Server, wait_for
from harness.agent import Agent
from harness.cluster import free_port
from harness.metrics import families, fetch, samples, scrape, wait_for_sample
from harness.needs import need
from harness.rest import Rest, make_certificate
from harness.server import REPOSITORY

RULES = REPOSITORY / "deploy/alerts/rules.yaml"
CASES = REPOSITORY / "tests/operations/alert_cases.yaml"
GPU_TYPE = 'H100 "x\\y"'
CONFIG = {
    "machine": {"cpu": 64, "memory": "256Gi", "gpus": 8, "gpuType": [GPU_TYPE]},
    "queues": [{"name": "team", "guarantee": {"gpus": 2}, "limit": {"gpus": 6}}],
    "pools": [{"name": "lab"}],
    "webhooks": [{"name": "unused", "url": "http://127.0.0.1:1/", "onRequest": True}],
}


def program(name):
    need(shutil.which(name), f"{name} is not installed")
    return name


def promtool(*arguments, **options):
    done = subprocess.run([program("promtool"), *arguments], capture_output=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def alerts():
    groups = yaml.safe_load(RULES.read_text())["groups"]
    return [rule for group in groups for rule in group["rules"]]


def entries(daemon):
    return [json.loads(line) for line in daemon.log().split("\n")[:-1]]


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """A server that has a series of every metric."""
    certificate, key = make_certificate(tmp_path_factory.mktemp("tls"))
    flags = ["--listen", "127.0.0.1:0", "--grpc-listen", "127.0.0.1:0"]
    flags += ["--tls-cert", certificate, "--tls-key", key]
    address = f"127.0.0.1:{free_port()}"
    with (
        Server(*flags, "--metrics-listen", address, config=CONFIG) as server,
        Agent(server, "one", "--ca-file", certificate, pool="lab"),
    ):
        server.wait(server.submit("-q", "team", "false"))
        server.wait(server.submit("-q", "team", "-g", "5", "sleep", "1000"), "running")
        server.submit("-q", "team", "-g", "2", "sleep", "1000")
        server.cli("show", 99, check=False)
        wait_for_sample(server, "berth_api_errors_total{method=GetJob,code=not_found}", 1)
        server.metrics_address, server.certificate = address, certificate
        yield server


def test_promtool_accepts_the_metrics_and_they_are_true(busy):
    text = scrape(busy)
    promtool("check", "metrics", input=text.encode())
    expected = {
        "berth_leader": 1,
        "berth_jobs_submitted_total{queue=team}": 3,
        "berth_jobs_scheduled_total{queue=team}": 2,
        "berth_jobs_waiting{queue=team,reason=queue_limit}": 1,
        "berth_queue_used{queue=team,resource=gpus}": 5,
        "berth_pool_health{pool=lab,health=healthy}": 1,
        "berth_agents{pool=lab,state=working}": 1,
    }
    found = samples(text)
    assert {series: found.get(series) for series in expected} == expected
    assert found["berth_commit_duration_seconds_count"] > 0
    assert found["process_resident_memory_bytes"] > 2**20


def test_the_api_wants_a_token_and_the_metrics_port_serves_nothing_else(busy):
    stranger = Rest(busy, certificate=busy.certificate).over_tcp()
    assert stranger.call("GET", "/metrics")[0] == 401
    with (
        Rest(busy, certificate=busy.certificate)
        .over_tcp("viewer", "prometheus")
        .open("GET", "/metrics") as reply
    ):
        assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
        assert families(reply.read().decode()) == families(fetch(busy.metrics_address)[1])
    assert fetch(busy.metrics_address, "/v1/jobs")[0] == 404
    assert fetch(busy.metrics_address, verb="DELETE")[0] == 405


def test_prometheus_scrapes_both_ways_and_evaluates_the_alerts(busy, tmp_path):
    viewer = Rest(busy, certificate=busy.certificate).over_tcp("viewer", "prometheus")
    with_token = {
        "job_name": "with-token",
        "scheme": "https",
        "authorization": {"credentials": viewer.token},
        "tls_config": {"ca_file": str(busy.certificate)},
        "static_configs": [{"targets": [viewer.address]}],
    }
    plain = {"job_name": "berth", "static_configs": [{"targets": [busy.metrics_address]}]}
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES)],
        "scrape_configs": [plain, with_token],
    }
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    command = [program("prometheus"), f"--config.file={tmp_path}/config.yaml"]
    command += [f"--storage.tsdb.path={tmp_path}/data", f"--web.listen-address={address}"]

    def ask(target):
        try:
            status, body = fetch(address, target)
        except OSError:
            return None
        return json.loads(body)["data"] if status == 200 else None

    def idle_gpus():
        found = (ask(f"/api/v1/query?query={quote('berth_gpus_idle')}") or {}).get("result", [])
        return found if len(found) == 2 else None

    def evaluated_rules():
        rules = [rule for group in ask("/api/v1/rules")["groups"] for rule in group["rules"]]
        return all(rule["health"] != "unknown" for rule in rules) and rules

    with subprocess.Popen(command) as prometheus:
        try:
            for series in wait_for(idle_gpus, "both scrapes", 120):
                assert (series["metric"]["gpu_type"], series["value"][1]) == (GPU_TYPE, "3")
            assert {rule["health"] for rule in wait_for(evaluated_rules)} == {"ok"}
        finally:
            prometheus.kill()


def test_each_alert_fires_for_its_fault_and_not_before():
    promtool("check", "rules", RULES)
    promtool("test", "rules", CASES)
    tested = set(re.findall(r"alertname: (\w+)", CASES.read_text()))
    assert tested == {rule["alert"] for rule in alerts()}


def test_the_alerts_name_only_metrics_and_labels_that_exist(busy):
    labels = {}
    for series in samples(scrape(busy)):
        labels.setdefault(series.split("{")[0], {"job"}).update(re.findall(r"[{,](\w+)=", series))
    for rule in alerts():
        named = re.findall(r"(berth_\w+)(?:\{(.*?)\})?", rule["expr"])
        assert named or rule["expr"].startswith("up{")
        for metric, selector in named:
            assert metric in labels, rule["alert"]
            assert set(re.findall(r"(\w+)[=!]", selector)) <= labels[metric], rule["alert"]


def test_the_manual_lists_exactly_the_metrics_that_there_are(busy):
    manual = (REPOSITORY / "docs/monitoring.md").read_text()
    rows = re.findall(r"^\| (`(?:berth|process)_.*?) \|", manual, re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", " ".join(rows))) == set(families(scrape(busy)))


def test_json_logs_follow_a_job_on_server_and_agent(make_server, make_agent):
    flags = ["--log-format", "json", "--log-level", "debug"]
    server = make_server(*flags, "--backend", "none", "--grpc-listen", "127.0.0.1:0")
    agent = make_agent(server, "one", *flags, start=False)
    agent.launch()
    agent.wait_until_ready()
    forgery = '/none"}\n{"level":"error","message":"forged\u2028'
    job = server.submit("--name", "train", "--", forgery)
    owner = server.wait(job)["owner"]

    def lines_of(daemon, count):
        lines = [entry for entry in entries(daemon) if entry.get("job") == job]
        return len(lines) >= count and lines

    lines = wait_for(lambda: lines_of(server, 3))
    assert [(line["level"], line["state"]) for line in lines] == [
        ("debug", "queued"),
        ("info", "starting"),
        ("info", "failed"),
    ]
    common = {"name": "train", "queue": "default", "user": owner, "attempt": 0, "node": "one"}
    for last in (lines[-1], wait_for(lambda: lines_of(agent, 2))[-1]):
        assert last.items() >= (common | {"reason": "start_failed"}).items()
        assert "forged" in last["detail"]
        assert datetime.fromisoformat(last["time"]).tzinfo
    assert not [entry for entry in entries(server) + entries(agent) if entry["level"] == "error"]
    assert len(server.log().splitlines()) == len(entries(server))


def test_what_grpc_has_to_say_is_an_entry_too(make_server, tmp_path):
    certificate, key = make_certificate(tmp_path)
    port = free_port()
    flags = ["--grpc-listen", f"127.0.0.1:{port}", "--tls-cert", certificate, "--tls-key", key]
    server = make_server(*flags, "--log-format", "json")
    with socket.create_connection(("127.0.0.1", port)) as without_tls:
        without_tls.sendall(b"GET / HTTP/1.1\r\n\r\n")
        wait_for(lambda: "Handshake failed" in server.log(), "the refusal")
    assert [each["level"] for each in entries(server) if "gRPC: " in each["message"]] == ["warning"]


def test_a_level_quietens_the_log_and_a_fatal_error_is_an_entry(make_server):
    server = make_server("--log-format", "json", "--log-level", "warning", config=CONFIG)
    server.wait(server.submit("true"))
    assert {entry["level"] for entry in entries(server)} <= {"warning"}

    second = server.cli("server", "--log-format", "json", check=False)
    assert second.returncode == 1
    assert "another server" in json.loads(second.stderr)["message"]
    for flag in ("--log-format", "--log-level", "--metrics-listen"):
        wrong = server.cli("server", flag, "loud", check=False)
        assert (wrong.returncode, flag in wrong.stderr) == (2, True)
