"""The Kubernetes backend against a real API server, whose nodes exist only as objects."""

import base64
import http.client
import itertools
import json
import socket
import sys

import pytest

from harness import Server, wait_for
from harness.cluster import Cluster, container, node, pod, pod_path
from harness.connect_proxy import ConnectProxy

IMAGE = "localhost/absent:1"
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def control_plane():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(control_plane):
    """Has one node, n1, and no pods."""
    control_plane.call("DELETE", "/api/v1/nodes")
    for each in control_plane.call("GET", "/api/v1/pods")["items"]:
        remove_pod(control_plane, each)
    control_plane.create(node("n1"))
    return control_plane


@pytest.fixture
def space(cluster):
    return new_namespace(cluster)


@pytest.fixture
def connect(cluster, space, make_server, tmp_path):
    """Starts a server, given the user and the cluster fields of its kubeconfig."""

    def start(user=None, **fields):
        path = tmp_path / f"kubeconfig-{next(NUMBERS)}"
        config = cluster.config(user or {"token": cluster.token}, space, **fields)
        path.write_text(json.dumps(config))
        return make_server("--kubeconfig", path, "--lease", path.name)

    return start


def new_namespace(cluster):
    name = f"test-{next(NUMBERS)}"
    cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    return name


def create_in(cluster, space, kind, **fields):
    metadata = {"name": "test", "namespace": space}
    return cluster.create({"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields})


def objects(cluster, space, resource="pods"):
    return cluster.call("GET", f"/api/v1/namespaces/{space}/{resource}")["items"]


def remove_pod(cluster, each):
    cluster.call("DELETE", pod_path(each) + "?gracePeriodSeconds=0")


def set_status(cluster, each, **status):
    cluster.call("PATCH", pod_path(each) + "/status", {"status": status})


def bound_pods(cluster, space, count):
    def probe():
        bound = [each for each in objects(cluster, space) if each["spec"].get("nodeName")]
        return len(bound) == count and bound

    return wait_for(probe, f"{count} bound pods")


def get(server, path):
    connection = http.client.HTTPConnection("berth")
    connection.sock = socket.socket(socket.AF_UNIX)
    try:
        connection.sock.connect(str(server.socket))
        connection.request("GET", path)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()
    finally:
        connection.close()


def problem(server):
    status, text = get(server, "/readyz")
    return "" if status == 200 else text


def nodes(server):
    wait_for(lambda: not problem(server), "a current view")
    listed = json.loads(get(server, "/v1/nodes?pageSize=1000")[1])
    return {each["name"]: each for each in listed.get("nodes", [])}


def await_free_cpus(server, cpus):
    wait_for(lambda: nodes(server)["n1"]["free"].get("cpu", 0) == cpus, f"{cpus} free CPUs")


def submit(server, *arguments):
    return server.submit("--image", IMAGE, *arguments, "--", "work")


def seem_to_run(cluster, space, server):
    job = submit(server)
    state = {"name": "main", "image": IMAGE, "ready": True, "state": {"running": {}}}
    [made] = bound_pods(cluster, space, 1)
    set_status(cluster, made, phase="Running", containerStatuses=[state])
    server.wait(job, "running")
    return job


def first_end(server, job):
    """The first replica of the first attempt, once that has ended."""

    def probe():
        attempts = server.job(job).get("attempts", [])
        return attempts and "endTime" in attempts[0] and attempts[0]["replicas"][0]

    return wait_for(probe, "the attempt's end")


def await_withdrawal(server, job, words):
    def probe():
        return any(words in step.get("message", "") for step in server.job(job)["history"])

    wait_for(probe, f"a withdrawal for {words}")


def test_client_certificates_as_files_and_as_data(cluster, connect):
    certificate, key = cluster.admin_certificate()
    assert "n1" in nodes(connect({"client-certificate": str(certificate), "client-key": str(key)}))
    data = {
        "client-certificate-data": base64.b64encode(certificate.read_bytes()).decode(),
        "client-key-data": base64.b64encode(key.read_bytes()).decode(),
    }
    assert "n1" in nodes(connect(data))


def test_an_exec_plugin_may_give_a_certificate(cluster, connect):
    certificate, key = cluster.admin_certificate()
    status = {"clientCertificateData": certificate.read_text(), "clientKeyData": key.read_text()}
    version = "client.authentication.k8s.io/v1beta1"
    reply = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})
    plugin = {"apiVersion": version, "command": "printf", "args": ["%s", reply]}
    assert "n1" in nodes(connect({"exec": plugin}))


def test_the_name_in_the_certificate_is_verified(connect):
    assert "n1" in nodes(connect(tls_server_name="kubernetes.default.svc"))
    server = connect(tls_server_name="other.invalid")
    wait_for(lambda: "other.invalid" in problem(server), "a complaint about the name")


def test_impersonation_is_honoured(cluster, connect):
    server = connect({"token": cluster.token, "as": "nobody"})
    wait_for(lambda: "nobody" in problem(server), "a refusal that names the user")
    assert "n1" in nodes(
        connect({"token": cluster.token, "as": "x", "as-groups": ["system:masters"]})
    )


def test_unusable_credentials_stop_the_server_with_the_cause(cluster, tmp_path):
    path = tmp_path / "kubeconfig"
    path.write_text(json.dumps(cluster.config({"tokenFile": "absent"})))
    server = Server("--kubeconfig", path)
    try:
        with pytest.raises(RuntimeError, match=f"{tmp_path}/absent: No such file"):
            server.start()
    finally:
        server.close()


def test_tokens_rotate_across_restarts_of_the_api_server(cluster, connect, tmp_path):
    token = tmp_path / "token"
    plugin = tmp_path / "plugin.py"
    plugin.write_text(
        "import json, os\n"
        "reply = json.loads(os.environ['KUBERNETES_EXEC_INFO'])\n"
        "assert reply['spec']['cluster']['server'].startswith('https://127.0.0.1')\n"
        "print(json.dumps(reply | {'status': {'token': open(os.environ['SOURCE']).read()}}))\n"
    )
    command = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": [str(plugin)],
        "env": [{"name": "SOURCE", "value": str(token)}],
        "provideClusterInfo": True,
        "interactiveMode": "Never",
    }
    token.write_text("not-yet-valid\n")
    servers = [connect({"tokenFile": "token"}), connect({"exec": command})]
    for server in servers:
        wait_for(lambda server=server: "401" in problem(server), "failing health")

    token.write_text(cluster.token + "\n")
    assert all("n1" in nodes(server) for server in servers)

    # The old token stops working, and only a 401 tells the servers so.
    cluster.token = "rotated"
    token.write_text("rotated\n")
    cluster.restart_api_server()
    cluster.create(node("n2"))
    for server in servers:
        wait_for(lambda server=server: "n2" in nodes(server), "the new node")


def test_a_stale_view_binds_nothing_and_is_listed_again_after_a_410(cluster, space, connect):
    old = cluster.create(pod("old", cpu="3", nodeName="n1"))
    with ConnectProxy(cluster.port) as proxy:
        server = connect(proxy_url=proxy.url)
        await_free_cpus(server, 5)
        assert proxy.requests[0].startswith(f"CONNECT 127.0.0.1:{cluster.port} ")

        proxy.cut = True
        wait_for(lambda: problem(server), "a stale view")
        job = submit(server, "--cpu", "5")
        remove_pod(cluster, old)
        new = cluster.create(pod("new", cpu="6", nodeName="n1"))
        # A new API server remembers no events from before its start.
        cluster.restart_api_server()
        proxy.cut = False

        await_free_cpus(server, 2)
        assert "too old resource version" in server.log()
        assert server.job(job)["state"] == "queued"
        assert not objects(cluster, space)
        remove_pod(cluster, new)
        bound_pods(cluster, space, 1)
        server.cli("cancel", job)
        server.wait(job)


def test_a_silent_watch_is_replaced(cluster, connect):
    with ConnectProxy(cluster.port) as proxy:
        server = connect(proxy_url=proxy.url)
        cluster.create(node("n2"))
        cluster.create(pod("first", cpu="1", nodeName="n1"))
        await_free_cpus(server, 7)
        wait_for(lambda: "n2" in nodes(server), "the second node")
        proxy.silence_open_tunnels()
        cluster.create(pod("second", cpu="3", nodeName="n1"))
        await_free_cpus(server, 4)
        assert "sent nothing" in server.log()


def test_lists_are_read_to_their_last_page(cluster, connect):
    for number in range(510):
        cluster.create(node(f"many-{number}"))
    assert len(nodes(connect())) == 511


def test_other_pods_count_until_they_are_finished_or_gone(cluster, space, connect):
    sidecar = container("sidecar", {"cpu": "250m"}, restartPolicy="Always")
    leaving = cluster.create(pod("leaving", cpu="4", nodeName="n1", initContainers=[sidecar]))
    finishing = cluster.create(pod("finishing", cpu="2", nodeName="n1"))
    cluster.create(pod("unbound", cpu="1"))
    server = connect()
    await_free_cpus(server, 1.75)

    job = submit(server, "--cpu", "6")
    cluster.call("DELETE", pod_path(leaving))
    set_status(cluster, finishing, phase="Succeeded")
    await_free_cpus(server, 3.75)
    assert server.job(job)["state"] == "queued"
    remove_pod(cluster, leaving)
    bound_pods(cluster, space, 1)


def test_gpu_jobs_alone_go_to_tainted_gpu_nodes(cluster, space, connect):
    taint = {"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}
    labels = {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"}
    cluster.create(node("cordoned", gpus=8, labels=labels, unschedulable=True))
    cluster.create(node("gpu", cpu="64", gpus=8, labels=labels, taints=[taint]))
    server = connect()
    submit(server, "-r", "2", "--gpus", "4", "--gpu-type", "h100", "--cpu", "1", "--memory", "1G")
    for each in bound_pods(cluster, space, 2):
        assert each["spec"]["nodeName"] == "gpu"
        limits = each["spec"]["containers"][0]["resources"]["limits"]
        assert limits == {"nvidia.com/gpu": "4", "memory": "1Gi"}
    assert server.cli("submit", "--image", IMAGE, "--cpu", "32", "--", "x", check=False).returncode


def submit_then_limit(cluster, space, server, limit, *arguments):
    """Submits a job that has room only once it was checked, and a LimitRange was made."""
    job = submit(server, "--wait-for-nodes", "--resources", "test.berth.dev/late=1", *arguments)
    wait_for(lambda: server.job(job)["reason"] != "checking", "the job's checks")
    create_in(cluster, space, "LimitRange", spec={"limits": [{"type": "Container"} | limit]})
    trial = (f"/api/v1/namespaces/{space}/pods?dryRun=All", pod("trial"))
    wait_for(lambda: "LimitRanger" in str(cluster.call("POST", *trial)), "the LimitRange to apply")
    for name in ("n2", "n3"):
        cluster.create(node(name, extra={"test.berth.dev/late": "2"}))
    return job


def test_a_gang_that_admission_enlarges_is_planned_again(cluster, space, connect):
    server = connect()
    defaults = {"defaultRequest": {"ephemeral-storage": "60Gi"}}
    job = submit_then_limit(cluster, space, server, defaults, "-r", "2")
    assert {each["spec"]["nodeName"] for each in bound_pods(cluster, space, 2)} == {"n2", "n3"}
    await_withdrawal(server, job, "larger than planned")


def test_a_gang_beyond_its_quota_waits_whole(cluster, space, connect):
    room = {"hard": {"pods": "2"}}
    create_in(cluster, space, "ResourceQuota", spec=room, status=room | {"used": {"pods": "0"}})
    server = connect()
    job = submit(server, "-r", "3")
    await_withdrawal(server, job, "exceeded quota")
    assert not any(each["spec"].get("nodeName") for each in objects(cluster, space))
    cluster.call("DELETE", f"/api/v1/namespaces/{space}/resourcequotas/test")
    bound_pods(cluster, space, 3)


def test_a_refused_pod_fails_with_the_servers_message(cluster, space, connect):
    server = connect()
    number = submit_then_limit(
        cluster, space, server, {"max": {"cpu": "1"}}, "-r", "2", "--cpu", "2"
    )
    job = server.wait(number, "failed")
    assert job["failure"]["replica"]["reason"] == "start_failed"
    assert "less than or equal to cpu limit" in job["failure"]["replica"]["message"]
    wait_for(lambda: not objects(cluster, space, "services"), "the Service to go")


@pytest.mark.parametrize("replicas", [1, 2])
def test_a_kubelets_refusal_requeues_the_job(cluster, space, connect, replicas):
    server = connect()
    job = submit(server, "-r", replicas)
    first = bound_pods(cluster, space, replicas)
    message = "Pod was rejected: Node didn't have enough resource: cpu"
    set_status(cluster, first[0], phase="Failed", reason="OutOfcpu", message=message)
    await_withdrawal(server, job, message)
    uids = {each["metadata"]["uid"] for each in first + bound_pods(cluster, space, replicas)}
    assert len(uids) == 2 * replicas


def test_a_replica_is_lost_with_its_node(cluster, space, connect):
    server = connect()
    job = seem_to_run(cluster, space, server)
    cluster.call("DELETE", "/api/v1/nodes/n1")
    replica = first_end(server, job)
    assert replica["reason"] == "lost"
    assert "node" in replica["message"]


def test_a_pod_on_a_lost_node_holds_its_room_while_it_lingers(cluster, space, connect):
    server = connect()
    server.configure({"healing": {"nodeTimeout": "1s"}})
    job = seem_to_run(cluster, space, server)
    conditions = [{"type": "Ready", "status": "Unknown"}]
    cluster.call("PATCH", "/api/v1/nodes/n1/status", {"status": {"conditions": conditions}})
    assert first_end(server, job)["reason"] == "lost"
    wait_for(lambda: "deletionTimestamp" in objects(cluster, space)[0]["metadata"], "its deletion")
    server.cli("cancel", job)
    cluster.call("PATCH", "/api/v1/nodes/n1/status", {"status": node("n1")["status"]})
    await_free_cpus(server, 7)
    remove_pod(cluster, objects(cluster, space)[0])
    await_free_cpus(server, 8)


@pytest.mark.parametrize("kind", ["certificate", "proxy and name", "impersonation"])
def test_sessions_reach_the_api_server_as_requests_do(cluster, space, connect, kind):
    certificate, key = cluster.admin_certificate()
    user = {
        "certificate": {"client-certificate": str(certificate), "client-key": str(key)},
        "impersonation": {"token": cluster.token, "as": "x", "as-groups": ["y", "system:masters"]},
    }.get(kind)
    with ConnectProxy(cluster.port) as proxy:
        way = {"proxy_url": proxy.url, "tls_server_name": "kubernetes.default.svc"}
        server = connect(user, **({} if user else way))
        job = seem_to_run(cluster, space, server)
        # Only a caller who may exec gets as far as hearing that the node has no address.
        assert "no preferred addresses" in server.cli("exec", job, "--", "x", check=False).stderr
        server.discard()


def test_only_a_synced_job_needs_the_servers_architecture(cluster, space, connect):
    labels = {"kubernetes.io/arch": "s390x"}
    cluster.call("PATCH", "/api/v1/nodes/n1", {"metadata": {"labels": labels}})
    server = connect()
    (server.folder / "code").mkdir()
    message = first_end(server, submit(server, "--sync", "code"))["message"]
    assert "node n1 is s390x" in message
    submit(server)
    bound_pods(cluster, space, 1)
    assert not objects(cluster, space, "configmaps")


def test_a_pod_that_vanished_unseen_is_not_run_again(cluster, space, connect):
    server = connect()
    job = submit(server)
    [made] = bound_pods(cluster, space, 1)
    server.kill()
    remove_pod(cluster, made)
    server.start()
    assert first_end(server, job)["reason"] == "lost"
    assert [
        each["metadata"]["labels"]["berth.dev/attempt"] for each in bound_pods(cluster, space, 1)
    ] == ["1"]


def test_an_attempt_survives_a_change_of_namespace(cluster, space, connect):
    server = connect()
    job = submit(server)
    before = bound_pods(cluster, space, 1)
    other = new_namespace(cluster)
    server.kill()
    server.configure({"kubernetes": {"namespace": other}})
    server.start()
    submit(server)
    bound_pods(cluster, other, 1)
    assert objects(cluster, space) == before
    await_free_cpus(server, 6)

    server.cli("cancel", job)
    server.wait(job, "cancelled")
    wait_for(lambda: not objects(cluster, space, "services"), "the Service to go")
    # No kubelet ends the pod, so it goes on holding its room.
    assert objects(cluster, space)[0]["metadata"]["deletionTimestamp"]
    await_free_cpus(server, 6)


def test_a_sweep_removes_only_this_servers_leftovers(cluster, space, connect):
    mine, theirs = connect(), connect()
    submit(mine)
    labels = bound_pods(cluster, space, 1)[0]["metadata"]["labels"] | {"berth.dev/job": "77"}
    submit(theirs)
    bound_pods(cluster, space, 2)
    mine.kill()
    metadata = {
        "name": f"berth-77-0-{labels['berth.dev/server']}",
        "namespace": space,
        "labels": labels,
    }
    cluster.create(pod("stray") | {"metadata": metadata})
    cluster.create(
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"clusterIP": "None"}}
    )
    mine.start()
    wait_for(lambda: len(objects(cluster, space, "services")) == 2, "the sweep")
    left = [each["metadata"] for each in objects(cluster, space)]
    assert [(each["labels"]["berth.dev/job"], "deletionTimestamp" in each) for each in left] == [
        ("1", False)
    ] * 2
