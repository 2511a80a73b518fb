"""A cluster of real kubelets behind an agent, which has only the chart's permissions."""

import json
import subprocess
from datetime import UTC, datetime

import pytest

from harness import wait_for
from harness.cluster import pod
from harness.real_kubelets import IMAGE, real_cluster

SMALL = ["--image", IMAGE, "--cpu", "0.05"]
AGENT = {"agent": {"server": "127.0.0.1:1", "tokenSecret": "join"}, "insecure": True}


@pytest.fixture(scope="module")
def cluster():
    with real_cluster(1) as kubelets:
        kubelets.apply_chart_rules(AGENT, "berth")
        yield kubelets


@pytest.fixture
def make_site(cluster, make_server, make_agent):
    def make(**pool):
        config = {"pools": [{"name": "far", **pool}], "scheduling": {"grace": "1s"}}
        flags = ["--grpc-listen", "127.0.0.1:0", "--backend", "none"]
        server = make_server(*flags, prefix=cluster.prefix, config=config)
        access = ["--kubeconfig", cluster.kubeconfig("berth", "berth")]
        return server, make_agent(server, "east", *access, pool="far", prefix=cluster.prefix)

    return make


def pods(cluster):
    return cluster.get("pods", "-n", "berth", "-l", "berth.dev/server")["items"]


def test_jobs_logs_and_sessions_go_through_a_cluster_agent(cluster, make_site):
    server, agent = make_site()
    (server.folder / "site").mkdir()
    (server.folder / "site/index.html").write_text("from a pod\n")
    script = "echo serving; exec httpd -f -p 8080"
    job = server.submit(*SMALL, "--sync", "site", "--port", 8080, "--", "/bin/sh", "-c", script)
    server.cli("wait", "--ready", job)
    assert server.job(job)["attempts"][0]["replicas"][0]["node"] == "east/node1"
    assert {"kind": "cluster", "nodes": 1}.items() <= agent.status().items()
    wait_for(lambda: server.logs(job) == "serving\n", "the pod's output")

    agent.stop()
    agent.start()
    assert server.cli("exec", "-i", job, "--", "cat", input="echoed").stdout == "echoed"
    with server.spawn("port-forward", job, ":8080") as forward:
        address = forward.stdout.readline().decode().strip()
        fetch = ["/bin/busybox", "wget", "-Y", "off", "-qO-", f"http://{address}"]
        assert subprocess.check_output(fetch, timeout=60) == b"from a pod\n"
    server.cli("cancel", job)
    assert len(server.wait(job, "cancelled")["attempts"]) == 1
    assert server.logs(job) == "serving\n"
    wait_for(lambda: not pods(cluster), "the pod to go")


def test_pods_that_others_made_take_room_and_are_left_alone(cluster, make_site):
    server, _ = make_site()

    def free_cpu():
        return server.nodes()[0]["free"]["cpu"]

    before = free_cpu()
    main = {"name": "main", "image": IMAGE, "command": ["sleep", "600"]}
    main["resources"] = {"requests": {"cpu": "0.3"}}
    spec = {"schedulerName": "berth", "terminationGracePeriodSeconds": 0, "containers": [main]}
    made = [pod("pending"), pod("bound", nodeName="node1")]
    cluster.apply(*(each | {"spec": each["spec"] | spec} for each in made))
    try:
        wait_for(lambda: free_cpu() < before - 0.29, "the bound pod to take its room")
        assert not json.loads(server.cli("ls", "-a", "-o", "json").stdout).get("jobs")
        pending = cluster.get("pod", "pending")
        assert "nodeName" not in pending["spec"] and "conditions" not in pending["status"]
    finally:
        cluster.kubectl("delete", "pod", "pending", "bound", "--wait=false")


def test_a_restarted_agent_deletes_leased_pods_with_no_server(cluster, make_site):
    server, agent = make_site(lease="6s")
    job = server.submit(*SMALL, "--", "/bin/sh", "-c", "[ $BERTH_ATTEMPT != 0 ] || sleep 600")
    server.wait(job, "running")
    server.kill()
    agent.stop()
    agent.launch()
    wait_for(lambda: not pods(cluster), "the lease to end the pod")
    server.start()
    assert "lease" in server.wait(job, "succeeded")["attempts"][0]["message"]


def test_a_restarted_agent_enforces_a_time_limit_with_no_server(cluster, make_site):
    server, agent = make_site()
    job = server.submit(*SMALL, "--time", "1h", "--", "/bin/sh", "-c", "echo begun; sleep 600")
    wait_for(lambda: server.logs(job), "the pod's output")
    record = agent.state / "deadlines"
    before = wait_for(lambda: record.exists() and record.read_bytes(), "the first limit")
    (attempt,) = server.job(job)["attempts"]
    age = datetime.now(UTC) - datetime.fromisoformat(attempt["startTime"])
    server.cli("update", job, "--time", f"{age.seconds + 6}s")
    wait_for(lambda: record.read_bytes() != before, "the new limit")
    server.kill()
    agent.stop()
    agent.launch()
    wait_for(lambda: all(pod["status"]["phase"] == "Failed" for pod in pods(cluster)), "the limit")
    server.start()
    assert server.wait(job)["exitCode"] == 124 and server.logs(job) == "begun\n"
