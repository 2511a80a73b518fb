"""Monarch's calls against real kubelets. Server and client have only the chart's permissions."""

import json
import os
import re
import subprocess
import sys

import pytest
import yaml

from harness import REPOSITORY, wait_for
from harness.real_kubelets import IMAGE, real_cluster
from harness.server import BUILD, read_until

NODES = ["node1", "node2"]
CONFIG = {"bridges": {"monarch": {}}}
SLOT = "test.berth.dev/slot"
WORKERS = ["-l", "monarch.pytorch.org/mesh-name=workers"]
# The cluster's network has no way to a proxy.
DIRECT = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}


@pytest.fixture(scope="module")
def cluster():
    with real_cluster(len(NODES)) as kubelets:
        kubelets.apply_chart_rules({"config": CONFIG}, "berth", "team")
        kubelets.kubectl("create", "serviceaccount", "-n", "team", "ada")
        binding = "--clusterrole berth.berth.monarch-client --serviceaccount team:ada"
        kubelets.kubectl("create", "rolebinding", "-n", "team", "ada", *binding.split())
        kubelets.offer({SLOT: "2"}, *NODES)
        yield kubelets


def example(name, replicas):
    """Its ranks take a slot each, and listen only after a while."""
    mesh = yaml.safe_load((REPOSITORY / "examples/monarch/mesh.yaml").read_text())
    mesh["metadata"]["name"] = name
    mesh["spec"] |= {"replicas": replicas, "port": 7000}
    worker = mesh["spec"]["podTemplate"]["spec"]["containers"][0]
    worker["image"] = IMAGE
    worker["command"] = ["sh", "-c", 'sleep 1; exec "$@"', "sh", *worker["command"]]
    worker["resources"]["limits"] = {SLOT: "1"}
    return json.dumps(mesh)


def test_monarchs_client_reaches_every_rank(cluster, make_server):
    own = cluster.kubeconfig("berth", "berth")
    server = make_server("--kubeconfig", own, prefix=cluster.prefix, config=CONFIG)
    ada = cluster.kubeconfig("team", "ada")
    script = [*cluster.prefix, sys.executable, "-P", REPOSITORY / "tests/harness/monarch_client.py"]

    def client(*arguments):
        printed = subprocess.check_output([*script, ada, "team", *arguments], env=DIRECT)
        return json.loads(printed or "{}")

    def pods(name):
        selector = f"monarch.pytorch.org/mesh-name={name}"
        return cluster.get("pods", "-n", "team", "-l", selector)["items"]

    def status():
        return server.cli("server", "status", "-o", "json", check=False).stdout

    wait_for(lambda: "monarchmesh.yaml" in status(), "the server to miss the CRD")
    cluster.kubectl("apply", "-f", str(REPOSITORY / "deploy/crds/monarchmesh.yaml"))
    cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")

    first = client("up", example("workers", 2))
    assert (first["how"], first["hosts"]) == ("created", ["workers-0", "workers-1"])
    grown = client("up", example("workers", 3))
    assert (grown["how"], grown["hosts"]) == ("patched", ["workers-0", "workers-1", "workers-2"])
    assert grown["addresses"][:2] == first["addresses"]

    names = " ".join(f"workers-{rank}.workers-svc.team.svc.cluster.local" for rank in range(3))
    fetch = f"for name in {names}; do busybox wget -qO- http://$name:7000/hostname; done; true"
    inside = ["exec", "-n", "team", "workers-0", "--", "sh", "-c", fetch]
    wait_for(lambda: cluster.kubectl(*inside).split() == grown["hosts"], "every name to answer")

    attach = [*cluster.prefix, BUILD / "berth", "attach", "--kubeconfig", ada, *WORKERS, "-r", "3"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([*attach, "--forward", "0"], env=DIRECT, **pipes) as forwarding:
        try:
            remark = read_until(forwarding.stderr, b"Ctrl-C").decode()
            local = re.search(r"127\.0\.0\.1:\d+", remark)[0]
            cluster.kubectl(*inside[:-1], "busybox seq 500000 >/etc/long")
            long = "".join(f"{line}\n" for line in range(1, 500_001))
            for path, expected in (("hostname", "workers-0\n"), ("long", long)):
                wget = [*cluster.prefix, "busybox", "wget", "-qO-", f"http://{local}/{path}"]
                same = subprocess.check_output(wget, env=DIRECT, text=True) == expected
                assert same, path

            # Three of the four slots are taken, so this one gets none until they are freed.
            cluster.kubectl("apply", "-n", "team", "-f", "-", text=example("second", 3))
            waiting = ["get", "monarchmesh", "-n", "team", "second"]
            wait_for(lambda: "berth why" in cluster.kubectl(*waiting), "it to say why it waits")
            assert [pod["spec"].get("nodeName") for pod in pods("second")] == [None] * 3

            client("down", "workers")
            printed, complaint = forwarding.communicate(timeout=60)
            assert printed.decode().split() == grown["addresses"]
            assert (forwarding.returncode, b"has ended" in complaint) == (1, True)
        finally:
            forwarding.kill()

    assert client("up", example("second", 3))["hosts"] == ["second-0", "second-1", "second-2"]
    client("down", "second")
    wait_for(lambda: not cluster.get("pods,services", "-n", "team")["items"], "all to be freed")
