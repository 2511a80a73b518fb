"""How the server's requests travel to API servers of several kinds."""

import json

import pytest

from harness import wait_for
from harness.cluster import Cluster, node, pod
from harness.connect_proxy import ConnectProxy

PODS = "/api/v1/namespaces/default/pods"
# One each for the Lease, other requests and watches. There are over ten watches.
SHARED_CONNECTIONS = 3


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--disable-http2-serving"],
        ["--goaway-chance=0.02", "--http2-max-streams-per-connection=3"],
    ],
    ids=["http2", "http1", "goaway and few streams"],
)
def test_every_pod_is_bound(flags, make_server, tmp_path):
    with Cluster(*flags) as cluster, ConnectProxy(cluster.port) as proxy:
        kubeconfig = tmp_path / "kubeconfig"
        config = cluster.config({"token": cluster.token}, proxy_url=proxy.url)
        kubeconfig.write_text(json.dumps(config))
        for number in range(3):
            cluster.create(node(f"n{number}"))
        server = make_server("--kubeconfig", kubeconfig)
        for number in range(200):
            cluster.create(pod(f"p{number}", cpu="10m", memory="1Mi", schedulerName="berth"))

        unbound = f"{PODS}?fieldSelector=spec.nodeName%3D"
        wait_for(lambda: not cluster.call("GET", unbound)["items"], "all bindings", 120)
        assert (len(proxy.requests) <= SHARED_CONNECTIONS) == (not flags), proxy.requests
        server.stop()
