"""Placeholders on a real API server, with a stand-in for the cluster's autoscaler."""

import pytest

from harness import wait_for
from harness.chart import chart_kubeconfig
from harness.cluster import Cluster, node

PODS = "/api/v1/namespaces/berth/pods"
JOB = ["--image", "localhost:1/absent:1", "--cpu", 1, "--memory", "1Gi"]


class Autoscaler:
    """Adds a node for each pod that both real ones act on, and tells which they would keep."""

    def __init__(self, cluster, group):
        self.cluster, self.group, self.served = cluster, group, set()

    def pods(self):
        pods = self.cluster.call("GET", PODS)["items"]
        return [pod for pod in pods if pod["spec"].get("nodeSelector") == {"group": self.group}]

    def unschedulable(self):
        def wants_node(pod):
            conditions = [
                (c["type"], c["status"], c.get("reason"))
                for c in pod["status"].get("conditions", [])
            ]
            return (
                ("PodScheduled", "False", "Unschedulable") in conditions
                and pod["spec"].get("priority", 0) >= -10
                and not pod["status"].get("nominatedNodeName")
            )

        return [pod for pod in self.pods() if wants_node(pod)]

    def add_node(self, name):
        self.cluster.create(node(name, gpus=8, labels={"group": self.group}))
        self.cluster.call("PATCH", f"/api/v1/nodes/{name}", {"spec": {"taints": []}})

    def scale_up(self):
        for pod in self.unschedulable():
            if pod["metadata"]["uid"] not in self.served:
                self.served.add(pod["metadata"]["uid"])
                self.add_node(f"{self.group}-{len(self.served)}")

    def kept_nodes(self):
        return {
            pod["spec"]["nodeName"]
            for pod in self.pods()
            if "nodeName" in pod["spec"]
            and pod["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] == "true"
            and pod["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"]
            == "false"
        }


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as api:
        yield api


@pytest.fixture
def start(cluster, make_server):
    def start(group, **sizing):
        machine = {"cpu": 7, "memory": "30Gi", "gpus": 8}
        pool = {
            "name": group,
            "gpuType": "h100",
            "nodeSelector": {"group": group},
            "placeholders": {"image": "localhost:1/pause:1"},
            "sizing": {"machine": machine, "maxMachines": 4, "listInterval": "1s"} | sizing,
        }
        config = {"pools": [pool], "kubernetes": {"nodeSelector": {"group": group}}}
        kubeconfig = chart_kubeconfig(cluster, {"config": config})
        server = make_server("--kubeconfig", kubeconfig, config=config)
        servers.append(server)
        return server, Autoscaler(cluster, group)

    servers = []
    yield start
    for server in servers:
        server.stop()
        server.discard()


def job_pods(cluster, job):
    pods = cluster.call("GET", f"{PODS}?labelSelector=berth.dev/job={job}")["items"]
    return [pod for pod in pods if "nodeName" in pod["spec"]]


def test_a_gang_without_pods_gets_nodes_that_go_when_idle(cluster, start):
    server, autoscaler = start("gang", idleTimeout="2s")
    autoscaler.add_node("gang-old")
    wait_for(lambda: "gang-old" in server.cli("nodes").stdout, "the server to see the node")
    job = server.submit(*JOB, "-r", 3, "--gpus", 8, "--", "train")
    # Until then a real autoscaler would count on the empty node for one of the placeholders.
    wait_for(lambda: "gang-old" in autoscaler.kept_nodes(), "a keeper on the empty node")

    def one_pod_for_each_of_three():
        machines = [pod["metadata"]["labels"]["berth.dev/machine"] for pod in autoscaler.pods()]
        return len(machines) == len(set(machines)) == 3 and len(autoscaler.unschedulable()) == 2

    wait_for(one_pod_for_each_of_three, "two more placeholders")
    wanted = autoscaler.unschedulable()[0]["spec"]["containers"][0]
    assert wanted["resources"]["requests"] == {"cpu": "7", "memory": "30Gi", "nvidia.com/gpu": "8"}
    assert wanted["image"] == "localhost:1/pause:1"

    wait_for(lambda: autoscaler.scale_up() or len(job_pods(cluster, job)) == 3, "the gang's pods")
    wait_for(lambda: len(autoscaler.kept_nodes()) == 3, "a keeper on each node")
    wait_for(lambda: not autoscaler.unschedulable(), "the placeholders to go")
    assert len(autoscaler.served) == 2

    server.cli("cancel", job)
    cluster.call("DELETE", f"{PODS}?labelSelector=berth.dev/job={job}&gracePeriodSeconds=0")
    wait_for(lambda: not autoscaler.pods(), "the idle nodes to be let go")


def test_free_room_is_held_without_being_in_the_way(cluster, start):
    server, autoscaler = start("spare", minFree={"gpus": 8})
    wait_for(lambda: autoscaler.scale_up() or autoscaler.kept_nodes(), "a node to be kept")
    (kept,) = server.nodes()
    assert [kept["free"][name] for name in ("cpu", "gpus")] == [8, 8]

    job = server.submit(*JOB, "--gpus", 8, "--", "train")
    (bound,) = wait_for(lambda: job_pods(cluster, job), "the job's pod")
    assert bound["spec"]["nodeName"] == kept["name"]
    assert kept["name"] in autoscaler.kept_nodes()
    wait_for(lambda: autoscaler.scale_up() or len(autoscaler.kept_nodes()) == 2, "another spare")
