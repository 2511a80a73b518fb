"""Meshes and `berth attach` on a real API server, whose nodes have no kubelets."""

import contextlib
import http.client
import itertools
import json
import ssl

import pytest
import yaml

from harness import REPOSITORY, Server, wait_for
from harness.cluster import ApiError, Cluster, container
from harness.scene import Scene, find
from harness.server import read_until

API = "/apis/monarch.pytorch.org/v1alpha1"
RANK = "apps.kubernetes.io/pod-index"
NUMBERS = itertools.count()
READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        crd = yaml.safe_load((REPOSITORY / "deploy/crds/monarchmesh.yaml").read_text())
        cluster.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd)
        wait_for(lambda: find(cluster, f"{API}/monarchmeshes"), "meshes to be served")
        yield cluster


class Meshes(Scene):
    """Has four nodes of one GPU. Each rank takes one, and ends at once when it is deleted."""

    def __init__(self, cluster, name):
        super().__init__(cluster, name, Server("--kubeconfig", cluster.kubeconfig, "--lease", name))
        self.path = f"{API}/namespaces/{name}/monarchmeshes"
        self.configure({"monarch": {}})
        for node in "abcd":
            self.node(node, gpus=1)

    def configure(self, bridges):
        self.config = {"kubernetes": {"namespaces": [self.name]}, "bridges": bridges}
        self.server.configure(self.config)

    def mesh(self, name, replicas, annotations=None, **spec):
        spec |= {
            "containers": [container("worker", {"nvidia.com/gpu": "1"})],
            "nodeSelector": {"scene": self.name},
            "terminationGracePeriodSeconds": 0,
        }
        mesh = {
            "apiVersion": API.removeprefix("/apis/"),
            "kind": "MonarchMesh",
            "metadata": {"name": name, "annotations": annotations or {}},
            "spec": {"replicas": replicas, "podTemplate": {"spec": spec}},
        }
        return self.cluster.call("POST", self.path, mesh)

    def patch(self, name, **spec):
        self.cluster.call("PATCH", f"{self.path}/{name}", {"spec": spec})

    def remove(self, name):
        self.cluster.call("DELETE", f"{self.path}/{name}")

    def pods(self, mesh):
        selector = f"labelSelector=monarch.pytorch.org/mesh-name={mesh}"
        return self.cluster.call("GET", f"{self.pods_path}?{selector}")["items"]

    def placed(self, mesh):
        """The UIDs of its pods that are bound, in the order of their ranks."""
        return [pod["metadata"]["uid"] for pod in self.pods(mesh) if "nodeName" in pod["spec"]]

    def holds(self, mesh, count):
        def probe():
            return len(placed := self.placed(mesh)) == count and (placed,)

        return self.until(probe, f"{mesh} to hold {count}")[0]

    def status(self, mesh):
        return self.cluster.call("GET", f"{self.path}/{mesh}").get("status", {})

    def reports(self, mesh, reason, words=""):
        def probe():
            ready = self.status(mesh).get("conditions", [{}])[0]
            return ready.get("reason") == reason and words in ready["message"]

        self.until(probe, f"{mesh} to say {reason}: {words}")

    def mesh_jobs(self, mesh):
        return [(job["state"], job["reason"]) for job in self.jobs(mesh)]


@pytest.fixture
def idle(cluster):
    """Its server is not started."""
    s = Meshes(cluster, f"meshes-{next(NUMBERS)}")
    yield s
    print(s.server.log(), json.dumps(cluster.call("GET", s.path))[:20_000])
    s.server.discard()
    s.server.close()


@pytest.fixture
def s(idle):
    idle.server.start()
    return idle


def test_a_mesh_is_mended_resized_and_freed(s):
    s.mesh("m", 2)
    first = s.holds("m", 2)
    s.set_status("m-0", "m-1", **READY)
    s.reports("m", "AllReady")
    assert (s.status("m")["replicas"], s.status("m")["readyReplicas"]) == (2, 2)
    job = s.job("m", "running")
    assert (job["owner"], job["bridge"], job["spec"]["time"]) == ("monarch", "monarch", "7d")

    s.server.kill()
    s.set_status("m-1", phase="Failed")
    s.server.start()
    s.until(lambda: first[1] not in s.placed("m"), "the failed rank to go")
    mended = s.holds("m", 2)
    assert mended[0] == first[0]
    s.reports("m", "Waiting", "Rank 1 is not ready")

    longer = {"berth.dev/time": "10d"}
    s.cluster.call("PATCH", f"{s.path}/m", {"metadata": {"annotations": longer}})
    s.until(lambda: longer.items() <= s.get("m-0")["metadata"]["annotations"].items(), "more time")
    s.patch("m", replicas=4)
    assert s.holds("m", 4)[:2] == mended
    s.patch("m", replicas=1)
    assert s.holds("m", 1) == mended[:1]
    s.until(lambda: s.get("m-0")["metadata"]["annotations"]["berth.dev/gang-size"] == "1", "size 1")

    s.patch("m", port=7000)
    s.until(lambda: s.placed("m") not in ([], mended[:1]), "the changed rank to be placed")
    service = f"/api/v1/namespaces/{s.name}/services/m-svc"
    assert s.cluster.call("GET", service)["spec"]["ports"][0]["port"] == 7000

    s.remove("m")
    s.until(lambda: not s.pods("m") and not find(s.cluster, service), "all of it to go")
    s.job("m", "cancelled")


def history(s, since):
    """The pods' events after one version, up to the latest of the pods that now exist."""
    pods = s.cluster.call("GET", s.pods_path)["items"]
    unseen = {pod["metadata"]["resourceVersion"] for pod in pods}
    trust = ssl.create_default_context(cafile=s.cluster.authority)
    connection = http.client.HTTPSConnection("127.0.0.1", s.cluster.port, context=trust, timeout=60)
    headers = {"Authorization": f"Bearer {s.cluster.token}"}
    connection.request("GET", f"{s.pods_path}?watch=true&resourceVersion={since}", None, headers)
    with contextlib.closing(connection):
        lines = connection.getresponse()
        while unseen:
            event = json.loads(lines.readline())
            unseen.discard(event["object"]["metadata"]["resourceVersion"])
            yield event["type"], event["object"]


def test_two_meshes_that_do_not_fit_together_take_turns(s):
    since = s.cluster.call("GET", s.pods_path)["metadata"]["resourceVersion"]
    s.mesh("a", 4)
    s.mesh("b", 4)
    winner = s.until(lambda: next((m for m in "ab" if len(s.placed(m)) == 4), None), "a start")
    loser = "ab".replace(winner, "")
    s.reports(loser, "Waiting", "berth why")
    s.remove(winner)
    s.holds(loser, 4)

    bound = set()
    for kind, pod in history(s, since):
        holds_room = kind != "DELETED" and "nodeName" in pod["spec"]
        (bound.add if holds_room else bound.discard)(pod["metadata"]["name"])
        assert len({name[0] for name in bound}) <= 1, bound
    assert len(bound) == 4


def test_two_meshes_that_both_grow_do_not_keep_half_each(s):
    for name in "ab":
        s.mesh(name, 2)
        s.holds(name, 2)
    for name in "ab":
        s.patch(name, replicas=4)

    def has_all(one, other):
        waits_whole = "needs 4 replicas" in json.dumps(s.status(other)) and not s.placed(other)
        return waits_whole and len(s.placed(one)) == 4 and (one, other)

    winner, loser = s.until(lambda: has_all("a", "b") or has_all("b", "a"), "one to have all")
    s.remove(winner)
    s.holds(loser, 4)


def test_a_bad_mesh_gets_a_status_and_stalls_no_other(s):
    s.mesh("privileged", 1, volumes=[{"name": "root", "hostPath": {"path": "/"}}])
    s.mesh("misspelt", 2, dnsConfig={"nameserverz": []})
    s.mesh("deep", 1, affinity=json.loads('{"a":' * 300 + "1" + "}" * 300))
    s.mesh("nowhere", 1, {"berth.dev/queue": "missing"})
    s.running("taken-0", "a")
    s.mesh("taken", 1)
    long = "m" * 63
    s.mesh(long, 2)

    s.holds(long, 2)
    s.reports("privileged", "Invalid", "volumes[0].hostPath: queue default does not offer")
    s.reports("misspelt", "PodRefused", "nameserverz")
    s.reports("deep", "Invalid", "nested")
    s.reports("nowhere", "Invalid", 'no queue "missing"')
    s.reports("taken", "Waiting", "already exists")
    assert not any(map(s.pods, ["privileged", "misspelt", "deep", "nowhere", "taken"]))
    s.patch("misspelt", podTemplate={"spec": {"dnsConfig": None}})
    s.holds("misspelt", 2)


def test_a_rank_that_keeps_failing_takes_the_mesh_out_of_its_room(s):
    s.mesh("m", 2)
    first = s.holds("m", 2)

    # The pauses double, so however slow this is, it comes to look during one.
    def pauses():
        with contextlib.suppress(ApiError):
            s.set_status("m-1", phase="Failed", message="Pod was rejected")
        says = "m-1 keeps failing: Pod was rejected" in json.dumps(s.status("m"))
        return says and not s.pods("m")

    s.until(pauses, "the mesh to pause")
    assert not set(s.holds("m", 2)) & set(first)


def test_an_ordinary_template_runs_once_its_queue_offers_its_parts(s):
    volumes = [
        {"name": "shm", "emptyDir": {"medium": "Memory"}},
        {"name": "code", "configMap": {"name": "code", "defaultMode": 0o755}},
    ]
    tolerations = [{"key": "nvidia.com/gpu", "operator": "Exists"}]
    s.mesh("bare", 1, volumes=volumes[:1], tolerations=tolerations)
    s.holds("bare", 1)
    s.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "trainer"}})
    s.mesh("full", 2, volumes=volumes, tolerations=tolerations, serviceAccountName="trainer")
    s.reports("full", "Invalid", "queue default does not offer")

    code = {"name": "code", "source": {"configMap": {"name": "code"}}}
    queue = {"name": "team", "namespaces": [s.name], "templates": ["own"], "volumes": [code]}
    template = {"name": "own", "spec": {"serviceAccountName": "trainer"}}
    s.server.configure(s.config | {"queues": [queue], "templates": [template]})
    s.holds("full", 2)
    assert s.job("full", "starting")["queue"] == "team"
    assert s.get("full-1")["spec"]["serviceAccountName"] == "trainer"


def test_a_mesh_ends_with_its_time_limit_or_its_job(s):
    s.mesh("brief", 1, {"berth.dev/time": "1s"})
    s.mesh("runs", 1)
    s.mesh("waits", 5)
    s.holds("runs", 1)
    s.reports("waits", "Waiting", "berth why")
    s.server.cli("cancel", s.jobs("runs")[-1]["id"], s.job("waits", "queued")["id"])
    s.until(lambda: not s.cluster.call("GET", s.path)["items"], "the meshes to go")
    s.until(lambda: not s.cluster.call("GET", s.pods_path)["items"], "their pods to go")
    s.until(lambda: ("failed", "time_limit") in s.mesh_jobs("brief"), "its job to say why")


def test_the_upstream_operators_meshes_are_left_alone(idle):
    s = idle
    theirs = s.mesh("theirs", 1)
    owner = {key: theirs[key] for key in ("apiVersion", "kind")}
    owner |= {"name": "theirs", "uid": theirs["metadata"]["uid"], "controller": True}
    labels = {"app.kubernetes.io/name": "monarch-worker", "monarch.pytorch.org/mesh-name": "theirs"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container()]}}
    metadata = {"name": "theirs", "labels": labels, "ownerReferences": [owner]}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    s.create({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": spec})
    s.mesh("ours", 2)
    s.server.start()
    s.holds("ours", 2)
    assert (s.pods("theirs"), s.status("theirs")) == ([], {})
    s.cluster.call("DELETE", f"/apis/apps/v1/namespaces/{s.name}/statefulsets/theirs")
    s.holds("theirs", 1)


def test_only_the_active_server_with_the_bridge_on_writes(s, make_server):
    s.mesh("early", 1)
    early = s.holds("early", 1)
    access = ("--kubeconfig", s.cluster.kubeconfig)
    observer = make_server(*access, "--observe", config=s.config)
    standby = make_server(*access, "--lease", s.name, config=s.config)
    assert "--observe" in observer.cli("server", "status", "-o", "json", check=False).stdout

    # The new queue shows that the config has been read.
    s.server.configure(s.config | {"bridges": {}, "queues": [{"name": "reloaded"}]})
    s.until(lambda: "reloaded" in s.server.cli("queues").stdout, "the reload")
    s.mesh("late", 1)
    s.lands(s.pod("plain"))
    s.settle()
    assert (s.pods("late"), s.status("late")) == ([], {})
    observer.discard()
    standby.discard()

    s.configure({"monarch": {}})
    s.holds("late", 1)
    assert s.placed("early") == early


def test_the_example_policy_keeps_a_mesh_to_its_owner(idle):
    s = idle
    for part in yaml.safe_load_all((REPOSITORY / "examples/monarch/owner-policy.yaml").read_text()):
        plural = (
            part["kind"].lower().replace("policy", "policies").replace("iesbinding", "ybindings")
        )
        s.cluster.call("POST", f"/apis/{part['apiVersion']}/{plural}", part)
    s.mesh("mine", 1, {"berth.dev/owner": "admin"})
    s.mesh("adas", 1, {"berth.dev/owner": "ada"})
    s.mesh("anyones", 1)

    def refused():
        try:
            s.cluster.call("PATCH", f"{s.path}/adas?dryRun=All", {"spec": {"replicas": 2}})
        except ApiError as error:
            return "belongs to ada" in str(error)

    s.until(refused, "the policy to apply")
    s.patch("mine", replicas=2)
    s.remove("anyones")


@pytest.mark.parametrize(
    ("name", "resource"),
    [("monarch/network-policy.yaml", "networkpolicies"), ("fluence/group.yaml", "jobs")],
)
def test_the_api_server_takes_the_examples(cluster, name, resource):
    example = yaml.safe_load((REPOSITORY / "examples" / name).read_text())
    path = f"/apis/{example['apiVersion']}/namespaces/default/{resource}"
    made = cluster.call("POST", f"{path}?dryRun=All&fieldValidation=Strict", example)
    assert made["kind"] == example["kind"]


def test_attach_waits_for_one_ready_pod_of_each_rank(idle):
    s = idle
    own = s.server.folder / "kubeconfig"
    own.write_text(json.dumps(s.cluster.config({"token": s.cluster.token}, s.name)))
    env = {"KUBECONFIG": str(own)}
    attach = ["attach", "--selector", "app=x", "--replicas", "4", "--rank-label", "rank"]

    def add(name, rank, ip=None, **fields):
        s.running(name, "a", labels={"app": "x", "rank": str(rank)}, **fields)
        if ip:
            s.set_status(name, podIP=ip, **READY)

    add(
        "zero", 0, "10.0.0.10", containers=[container(env=[{"name": "MONARCH_PORT", "value": "7"}])]
    )
    add("one", 1, "10.0.0.11")
    add("twin", 1, "10.0.0.21")
    add("old", 2, "10.0.0.22")
    s.delete("old", grace=3600)
    add("beyond", 4, "10.0.0.14")
    add("unranked", "x")

    def complaint():
        done = s.server.cli(*attach, "--timeout", "1s", env=env, check=False)
        assert (done.returncode, done.stdout) == (1, "")
        return "still lacks" in done.stderr and done.stderr

    missing = s.until(complaint, "a list within the timeout")
    for words in ("1 (several ready pods)", "2 (terminating", "3 (no pod)", "--rank-label"):
        assert words in missing

    with s.server.spawn(*attach, env=env) as waiting:
        assert s.name.encode() in read_until(waiting.stderr, b"3 (no pod)")
        s.delete("twin")
        add("two", 2, "10.0.0.12")
        add("three", 3, "fd00::13")
        printed, _ = waiting.communicate(timeout=60)
    addresses = ["10.0.0.10:7", "10.0.0.11:26600", "10.0.0.12:26600", "[fd00::13]:26600"]
    assert (waiting.returncode, printed.decode().split()) == (0, [f"tcp://{a}" for a in addresses])
    listed = json.loads(s.server.cli(*attach, "--port", "9", "-o", "json", env=env).stdout)["ranks"]
    assert [(each["pod"], each["port"]) for each in listed][1:3] == [("one", 9), ("two", 9)]

    for flags, code, words in (
        (["-l", "app in", "-r", "1"], 1, "cannot follow"),
        (["-l", "app=x", "-r", "0"], 2, "--replicas"),
        (["-l", "app=x", "-r", "1", "--timeout", "30"], 2, "--timeout"),
    ):
        done = s.server.cli("attach", *flags, env=env, check=False)
        assert (done.returncode, words in done.stderr) == (code, True), done.stderr
