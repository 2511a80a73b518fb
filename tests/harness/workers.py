"""A server with pools of workers, on real kubelets and with only the chart's permissions."""

import contextlib
import subprocess
from collections.abc import Iterator
from typing import Any

from harness.chart import IMAGE as BERTH_IMAGE
from harness.chart import assemble_image
from harness.cluster import Object
from harness.real_kubelets import IMAGE, SCRIPT, Kubelets, real_cluster
from harness.server import Server, wait_for

# The control plane's, on which the server runs too.
ADDRESS = "10.77.0.1"


def worker_pool(name: str, machine: Object, **sizing: Any) -> Object:
    """Its image is a bare busybox, so all that the agent needs is copied in."""
    workers = {"image": IMAGE, "agentImage": BERTH_IMAGE}
    return {"name": name, "workers": workers, "sizing": {"machine": machine, **sizing}}


@contextlib.contextmanager
def worker_cluster(nodes: int, gpus: int) -> Iterator[Kubelets]:
    with real_cluster(nodes) as cluster:
        (cluster.folder / "berth-image").mkdir()
        image = assemble_image(cluster.folder / "berth-image")
        for node in range(1, nodes + 1):
            ctr = [str(SCRIPT), "node", str(cluster.folder), str(node), "--", "ctr", "-n", "k8s.io"]
            subprocess.run([*ctr, "images", "import", image], check=True, capture_output=True)
            cluster.offer({"nvidia.com/gpu": str(gpus)}, f"node{node}")
        cluster.kubectl("create", "namespace", "berth")
        yield cluster


@contextlib.contextmanager
def worker_server(cluster: Kubelets, config: Object) -> Iterator[Server]:
    cluster.apply_chart_rules({"config": config})
    certificate, key = f"{cluster.folder}/grpc.crt", f"{cluster.folder}/grpc.key"
    subject = ["-subj", "/CN=berth", "-addext", f"subjectAltName=IP:{ADDRESS}"]
    files = ["-keyout", key, "-out", certificate]
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files]
    subprocess.run(request, check=True, capture_output=True)
    # The network is the cluster's own, so the port is free.
    listen = ["--grpc-listen", f"{ADDRESS}:8421", "--tls-cert", certificate, "--tls-key", key]
    config["agents"] = {"caFile": certificate}
    kubeconfig = cluster.kubeconfig("berth", "berth")
    with Server(
        "--kubeconfig", kubeconfig, *listen, prefix=cluster.prefix, config=config
    ) as server:
        yield server


def ready_workers(server: Server, pool: str) -> list[Object]:
    nodes = server.nodes()
    return [node for node in nodes if node.get("pool") == pool and node.get("schedulable")]


def await_workers(server: Server, pool: str) -> list[Object]:
    return wait_for(lambda: ready_workers(server, pool), f"a worker in {pool}", timeout=120)
