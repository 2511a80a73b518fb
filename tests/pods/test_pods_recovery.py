"""Scheduling pods under the chart's service account, while the way to the API server fails."""

import contextlib
import itertools
import json

import pytest

from harness import wait_for
from harness.chart import chart_token
from harness.cluster import ApiError, Cluster
from harness.connect_proxy import ConnectProxy
from harness.scene import COSCHEDULING, Scene, define, find

NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        define(cluster, COSCHEDULING, "PodGroup")
        yield cluster


@pytest.fixture
def proxy(cluster):
    with ConnectProxy(cluster.port) as proxy:
        yield proxy


@pytest.fixture
def token(cluster, tmp_path):
    path = tmp_path / "token"
    path.write_text(chart_token(cluster))
    return path


@pytest.fixture
def connect(cluster, proxy, token, make_server):
    kubeconfig = token.with_name("kubeconfig")
    config = cluster.config({"tokenFile": str(token)}, "berth", proxy_url=proxy.url)
    kubeconfig.write_text(json.dumps(config))
    servers = []

    def start():
        servers.append(make_server("--kubeconfig", kubeconfig))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()
        server.discard()


@pytest.fixture
def scene(cluster, connect):
    """Has three nodes with a GPU each, and a pod `first` on one."""
    scene = Scene(cluster, f"scene-{next(NUMBERS)}", connect())
    for name in "abc":
        scene.node(name, gpus=1)
    scene.lands(scene.pod("first", gpus=1))
    return scene


def test_a_restart_a_410_and_a_new_token(cluster, proxy, token, scene):
    taken = scene.where("first")
    gang = scene.gang("g", 3, gpus=1)
    scene.says(gang[0], "Unschedulable")
    proxy.cut = True
    scene.delete("first")
    scene.running("foreign", on=taken, gpus=1, schedulerName="default-scheduler")
    scene.node("d", gpus=1)
    cluster.call("DELETE", "/api/v1/namespaces/berth/serviceaccounts/berth")
    cluster.restart_api_server()
    proxy.cut = False
    wait_for(lambda: "HTTP 401" in scene.server.log(), "the old token to be refused")

    token.write_text(chart_token(cluster))
    wait_for(lambda: all(map(scene.where, gang)), "the gang to be bound", timeout=120)
    assert set(scene.lands(*gang)) == set("abcd") - {taken}
    assert "too old resource version" in scene.server.log()


def test_a_standby_takes_over_what_the_holder_bound(connect, scene):
    standby = connect()
    wait_for(lambda: "standing by" in standby.log(), "a standby")
    scene.lands(scene.pod("second", gpus=1))
    gang = scene.gang("g", 2, gpus=1)
    scene.says(gang[0], "Unschedulable")
    assert not json.loads(standby.cli("ls", "--all", "-o", "json").stdout).get("jobs")

    scene.server.stop()
    scene.server = standby
    scene.job("g", "queued")
    scene.finish("first")
    assert set(scene.lands("second", *gang)) == set("abc")


def test_a_silent_watch(proxy, scene):
    proxy.silence_open_tunnels()
    gang = scene.gang("g", 2, gpus=1)
    wait_for(lambda: "sent nothing" in scene.server.log(), "the silence to be noticed")
    assert set(scene.lands("first", *gang)) == set("abc")


def test_a_deletion_that_was_cut_short_is_completed(cluster, scene):
    # The API server asks admission again between marking a pod and removing it. Only Berth's
    # deletions have preconditions.
    policies = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic"
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
    own = {"matchLabels": {"kubernetes.io/metadata.name": scene.name}}
    match = {"namespaceSelector": own, "resourceRules": [rule | {"operations": ["DELETE"]}]}
    passes = "!has(oldObject.metadata.deletionTimestamp) || has(request.options.preconditions)"
    policy = {"matchConstraints": match, "validations": [{"expression": passes}]}
    binding = {"policyName": scene.name, "validationActions": ["Deny"]}
    for plural, spec in (("ies", policy), ("ybindings", binding)):
        cluster.call("POST", policies + plural, {"metadata": {"name": scene.name}, "spec": spec})

    def is_cut_short(name):
        with contextlib.suppress(ApiError):
            scene.delete(name)
        return find(cluster, f"{scene.pods_path}/{name}")

    probes = (scene.pod(f"probe-{i}", schedulerName="other") for i in itertools.count())
    scene.until(lambda: is_cut_short(next(probes)), "the policy to apply")
    scene.server.kill()
    assert "deletionTimestamp" in is_cut_short("first")["metadata"]
    scene.server.start()
    scene.lands(*scene.gang("g", 3, gpus=1))
    assert not find(cluster, f"{scene.pods_path}/first")
