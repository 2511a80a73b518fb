"""Several servers on one cluster, each with only the chart's permissions."""

import itertools
import json
import signal

import pytest

from harness import wait_for
from harness.chart import chart_token
from harness.cluster import Cluster, node
from harness.connect_proxy import ConnectProxy

LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/berth"
PODS = "/api/v1/namespaces/berth/pods"
JOB = ["--image", "localhost/absent:1", "--cpu", "8", "--", "work"]
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def control_plane():
    with Cluster() as cluster:
        cluster.create(node("n1"))
        yield cluster, chart_token(cluster)


@pytest.fixture
def cluster(control_plane):
    """Has one node, which one JOB fills, and no pods."""
    cluster = control_plane[0]
    cluster.call("DELETE", PODS, {"gracePeriodSeconds": 0})
    cluster.call("DELETE", LEASE.removesuffix("/berth"))
    return cluster


@pytest.fixture
def connect(control_plane, cluster, make_server, tmp_path):
    def start(*flags, token=control_plane[1], **fields):
        path = tmp_path / f"kubeconfig-{next(NUMBERS)}"
        path.write_text(json.dumps(cluster.config({"token": token}, "berth", **fields)))
        return make_server("--kubeconfig", path, *flags)

    return start


def problem(server):
    return json.loads(server.cli("server", "status", "-o", "json").stdout).get("problem", "")


def active(server):
    wait_for(lambda: not problem(server), "a healthy server")
    return server


def standing_by(server):
    wait_for(lambda: "standing by" in problem(server), "a standby")
    return server


def lease(cluster):
    return cluster.call("GET", LEASE)["spec"]


def holds(cluster, server):
    return f"_{server.process.pid}_" in lease(cluster).get("holderIdentity", "")


def bound(cluster):
    return [each for each in cluster.call("GET", PODS)["items"] if each["spec"].get("nodeName")]


def lease_exists(cluster):
    # The API server keeps a Lease of its own in that namespace.
    leases = cluster.call("GET", LEASE.removesuffix("/berth"))["items"]
    return any(lease["metadata"]["name"] == "berth" for lease in leases)


def test_a_standby_names_the_holder_and_follows_a_clean_stop(cluster, connect):
    first = active(connect())
    second = standing_by(connect())
    assert lease(cluster)["holderIdentity"] in problem(second)
    assert first.stop() == 0
    assert not holds(cluster, first)
    active(second)
    assert holds(cluster, second)
    assert lease(cluster)["leaseTransitions"] == 1


def test_a_killed_server_resumes_without_standing_by(cluster, connect):
    server = active(connect())
    server.submit(*JOB)
    server.kill()
    server.start()
    active(server)
    assert holds(cluster, server)
    assert "standing by" not in server.log()


def test_a_restored_copy_leaves_the_lease_to_the_original(cluster, connect, tmp_path):
    original, copy = active(connect()), connect()
    copy.stop()
    for path in copy.state.glob("berth.db*"):
        path.unlink()
    original.cli("server", "backup", tmp_path / "backup.db")
    copy.cli("server", "restore", tmp_path / "backup.db")
    copy.start()
    standing_by(copy)
    assert holds(cluster, original)
    assert lease(cluster)["leaseTransitions"] == 0


def test_a_frozen_holder_is_replaced_and_writes_nothing_when_it_wakes(cluster, connect):
    first = active(connect())
    second = standing_by(connect())
    running = first.submit(*JOB)
    [made] = wait_for(lambda: bound(cluster), "the first job's pod")
    waiting = first.submit(*JOB)
    first.process.send_signal(signal.SIGSTOP)
    try:
        active(second)
        cluster.call("DELETE", f"{PODS}/{made['metadata']['name']}?gracePeriodSeconds=0")
        second.submit(*JOB)
        [theirs] = wait_for(lambda: bound(cluster), "the second server's pod")
    finally:
        first.process.send_signal(signal.SIGCONT)
    standing_by(first)
    assert cluster.call("GET", PODS)["items"] == [theirs]

    # Back in charge, it starts from what the other left.
    second.stop()
    second.discard()
    active(first)
    assert "another server has been at work" in first.log()
    assert bound(cluster) == [theirs]
    first.cli("cancel", running, waiting, check=False)


def test_a_holder_that_is_cut_off_stops_and_goes_on_when_it_is_back(cluster, connect):
    with ConnectProxy(cluster.port) as proxy:
        server = active(connect(proxy_url=proxy.url))
        proxy.cut = True
        wait_for(lambda: "could not renew the Lease" in server.log(), "the deadline")
        proxy.cut = False
        active(server)
        assert lease(cluster)["leaseTransitions"] == 0


def test_a_deleted_lease_is_made_again_by_its_holder(cluster, connect):
    first = active(connect())
    second = standing_by(connect())
    cluster.call("DELETE", LEASE)
    wait_for(lambda: lease_exists(cluster), "a new Lease")
    assert holds(cluster, first)
    assert "standing by" in problem(second)


def test_another_lease_lets_a_second_server_act_if_it_is_permitted(cluster, connect):
    active(connect())
    refused = connect("--lease", "other")
    wait_for(lambda: "forbidden" in problem(refused), "a refusal")
    assert "kube-system/other" in problem(refused)
    token = chart_token(cluster, {"lease": "other"}, "other")
    active(connect("--lease", "kube-system/other", token=token))


def test_an_observer_takes_no_lease_and_no_jobs(cluster, connect):
    observer = active(connect("--observe", token=chart_token(cluster, {"observe": True}, "eye")))
    assert "n1" in observer.cli("nodes").stdout
    refusal = observer.cli("submit", *JOB, check=False)
    assert refusal.returncode == 1
    assert "--observe" in refusal.stderr
    assert not lease_exists(cluster)
