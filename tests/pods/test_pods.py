"""Pods that others make. The scenarios run side by side, on one control plane and one server."""

import inspect
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Server
from harness.chart import chart_kubeconfig
from harness.cluster import Cluster
from harness.scene import COSCHEDULING, JOBSET, VOLCANO, Scene, define, define_priorities
from pods.scenarios import conduct, dialects, fit, gangs

SCENARIOS = {
    name: function
    for module in (fit, gangs, dialects, conduct)
    for name, function in inspect.getmembers(module, inspect.isfunction)
    if function.__module__ == module.__name__ and not name.startswith("_")
}
CAPPED = [
    {"name": name, "limit": {"gpus": 1}} for name in ("capped", "capped-pool", "capped-group")
]
CONFIG = {"queues": [{"name": "shared"}, *CAPPED]}


@pytest.fixture(scope="module")
def outcomes(request):
    """A future for each scenario that was selected."""
    names = [item.callspec.id for item in request.session.items if item.module is request.module]
    with (
        Cluster() as cluster,
        Server("--kubeconfig", chart_kubeconfig(cluster), config=CONFIG) as server,
    ):
        define_priorities(cluster)
        meek = {"metadata": {"name": "meek"}, "value": 1000, "preemptionPolicy": "Never"}
        cluster.call("POST", "/apis/scheduling.k8s.io/v1/priorityclasses", meek)
        # The server is running already, so it has to notice these.
        for api, kind in ((COSCHEDULING, "PodGroup"), (VOLCANO, "PodGroup"), (JOBSET, "JobSet")):
            define(cluster, api, kind)
        probe = Scene(cluster, "probe", server)
        probe.node("a")
        probe.lands(*probe.gang("g", 1))

        def run(name):
            try:
                SCENARIOS[name](Scene(cluster, name.replace("_", "-"), server))
            finally:
                assert server.running(), server.log()

        with ThreadPoolExecutor(len(names)) as pool:
            yield {name: pool.submit(run, name) for name in names}
        server.discard()


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(outcomes, name):
    outcomes[name].result()
