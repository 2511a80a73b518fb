"""One queue over two real API servers and a machine, each behind an agent."""

import contextlib
import http.server
import json
import os
import ssl
import subprocess
import threading

import pytest

from harness import Server, wait_for
from harness.agent import Agent
from harness.cluster import Cluster, node
from harness.server import BUILD, REPOSITORY

IMAGE = "localhost/absent:1"
POOLS = [
    {"name": "east", "priority": 2, "gpuType": "a100"},
    {"name": "west", "priority": 1, "gpuType": "h100"},
    {"name": "lab", "gpuType": "l4"},
]


@contextlib.contextmanager
def log_server(cluster, line):
    """Stands in for kubelets as far as logs go, and gives a node's status that points to it."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = f"2026-01-01T00:00:00.000000000Z {line}\n".encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*cluster.admin_certificate())
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield {
                "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": server.server_port}},
            }
        finally:
            server.shutdown()


class Fleet:
    """East and west have two nodes each, and the lab one machine. Each has 8 CPUs and 2 GPUs."""

    def __init__(self, cleanup):
        arguments = ["--backend", "none", "--grpc-listen", "127.0.0.1:0"]
        self.clusters = {name: cleanup.enter_context(Cluster()) for name in ("east", "west")}
        self.server = cleanup.enter_context(Server(*arguments, config={"pools": POOLS}))
        self.agents = {}
        for name, cluster in self.clusters.items():
            reachable = cleanup.enter_context(log_server(cluster, f"in {name}"))
            for each in (node("n1", gpus=2), node("n2", gpus=2)):
                cluster.create(each | {"status": each["status"] | reachable})
            agent = Agent(self.server, name, "--kubeconfig", cluster.kubeconfig, pool=name)
            self.agents[name] = cleanup.enter_context(agent)
        machine = {"machine": {"cpu": 8, "memory": "32Gi", "gpus": 2}}
        cleanup.enter_context(Agent(self.server, "desk", pool="lab", config=machine))

    def pools(self):
        listed = json.loads(self.server.cli("pools", "-o", "json").stdout)["pools"]
        return {pool["name"]: pool for pool in listed}

    def submit(self, *arguments):
        return self.server.submit("--image", IMAGE, *arguments, "--", "work")

    def nodes_of(self, job):
        return [rank["node"] for rank in self.server.wait(job, "starting")["ranks"]]

    def pods(self, name):
        return self.clusters[name].call("GET", "/api/v1/pods")["items"]

    def succeed(self, name, count):
        """Does a kubelet's part for the `count` pods that are bound in that cluster."""

        def bound():
            pods = [each for each in self.pods(name) if each["spec"].get("nodeName")]
            return len(pods) == count and pods

        ended = {"name": "main", "image": IMAGE, "state": {"terminated": {"exitCode": 0}}}
        status = {"status": {"phase": "Succeeded", "containerStatuses": [ended]}}
        chosen = wait_for(bound, f"{count} bound pods in {name}")
        for each in chosen:
            path = "/api/v1/namespaces/default/pods/" + each["metadata"]["name"]
            self.clusters[name].call("PATCH", path + "/status", status)
        uids = {each["metadata"]["uid"] for each in chosen}
        wait_for(
            lambda: uids.isdisjoint(each["metadata"]["uid"] for each in self.pods(name)),
            f"the pods in {name} to be removed",
        )


@pytest.fixture(scope="module")
def fleet():
    with contextlib.ExitStack() as cleanup:
        yield Fleet(cleanup)


def test_one_queue_fills_the_pools_by_gpu_type_and_then_priority(fleet):
    server = fleet.server
    anywhere = fleet.submit("--gpus", 2)
    assert fleet.nodes_of(anywhere)[0].startswith("east/")
    picky = fleet.submit("--gpus", 2, "--gpu-type", "h100,a100")
    assert fleet.nodes_of(picky)[0].startswith("west/")
    more = [fleet.submit("--gpus", 2) for _ in range(2)]
    assert [fleet.nodes_of(job)[0].split("/")[0] for job in more] == ["east", "west"]

    process = server.submit("--gpus", "0.5", "--", "sh", "-c", "echo on $CUDA_VISIBLE_DEVICES")
    [replica] = server.wait(process, "succeeded")["attempts"][0]["replicas"]
    assert (replica["pool"], replica["agent"], server.logs(process)) == ("lab", "desk", "on 0\n")
    assert [pool["free"].get("gpus", 0) for pool in fleet.pools().values()] == [0, 0, 2]

    for name in fleet.clusters:
        fleet.succeed(name, 2)
    for job in (anywhere, picky, *more):
        server.wait(job, "succeeded")
    assert (server.logs(anywhere), server.logs(picky)) == ("in east\n", "in west\n")


def test_a_gang_never_spans_clusters(fleet):
    server = fleet.server
    refused = server.cli("submit", "--image", IMAGE, "-r", 3, "--cpu", 8, "--", "x", check=False)
    assert refused.returncode == 1 and "all in one cluster" in refused.stderr

    halves = [fleet.submit("--cpu", 8, "--pool", name) for name in fleet.clusters]
    for job in halves:
        server.wait(job, "starting")
    gang = fleet.submit("-r", 2, "--cpu", 8)
    wait_for(lambda: "the best has room for 1" in server.cli("why", gang).stdout, "its reason")

    fleet.succeed("west", 1)
    assert sorted(fleet.nodes_of(gang)) == ["west/n1", "west/n2"]
    fleet.succeed("west", 2)
    fleet.succeed("east", 1)
    for job in (gang, *halves):
        server.wait(job, "succeeded")


def test_work_goes_round_a_cluster_that_is_away_or_waits_for_it(fleet):
    server = fleet.server
    fleet.agents["east"].stop()
    wait_for(lambda: fleet.pools()["east"]["health"] == "offline", "east to be missed")
    elsewhere = fleet.submit("--gpus", 1)
    assert fleet.nodes_of(elsewhere)[0].startswith("west/")
    bound = fleet.submit("--gpus", 1, "--gpu-type", "a100")
    wait_for(lambda: server.job(bound)["reason"] == "pool_unavailable", "its reason")
    assert "Pool east is offline: agent east" in server.cli("why", bound).stdout

    fleet.agents["east"].start()
    for name, job in (("east", bound), ("west", elsewhere)):
        fleet.succeed(name, 1)
        server.wait(job, "succeeded")


def test_the_example_runs_a_job_in_each_pool():
    env = os.environ | {"PATH": f"{BUILD}:{os.environ['PATH']}"}
    script = REPOSITORY / "examples/pools/try.sh"
    printed = subprocess.check_output([script], env=env, text=True, timeout=120)
    assert printed.index("on lab-1") < printed.index("on spot-1")
