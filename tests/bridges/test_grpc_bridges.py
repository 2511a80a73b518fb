"""beta9's and Fluence's services, called with messages that are built from their field numbers."""

import itertools
import json
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.protobuf import descriptor_pb2, message_factory

from harness import Server, wait_for
from harness.agent import Agent
from harness.cluster import Cluster
from harness.rest import Rest
from harness.scene import GROUP_LABEL, Scene

# Each field is "NUMBER TYPE NAME", and repeated if its type ends in [].
WIRE = {
    "VersionRequest": "",
    "VersionResponse": "1 string version",
    "RunContainerRequest": "1 string container_id, 2 string[] env, 3 string[] entry_point, "
    "4 string cpu, 5 string memory, 6 string gpu, 10 string image_id, 12 float schedule_timeout, "
    "20 string from_a_newer_client",
    "RunContainerResponse": "3 bool success, 4 string error",
    "PodSpec": "1 string id, 2 string container, 3 int32 cpu, 4 int64 memory, 5 int64 gpu, "
    "6 int64 storage, 7 string[] labels",
    "MatchRequest": "1 PodSpec ps, 2 string request, 3 int32 count",
    "NodeAlloc": "1 string nodeID, 2 int32 tasks",
    "MatchResponse": "1 string podID, 2 NodeAlloc[] nodelist, 3 int64 jobID",
    "CancelRequest": "2 int64 jobID",
    "CancelResponse": "1 int64 jobID, 2 int32 error",
}
METHODS = {
    "GetVersion": ("scheduler.Scheduler", "Version"),
    "RunContainer": ("scheduler.Scheduler", "RunContainer"),
    "Match": ("fluxcli.FluxcliService", "Match"),
    "Cancel": ("fluxcli.FluxcliService", "Cancel"),
}
MACHINE = {"machine": {"cpu": 4, "memory": "16Gi", "gpus": 1, "gpuType": "NVIDIA-A100-SXM4-40GB"}}
ANY_PORT = "127.0.0.1:0"
ZONE = "topology.kubernetes.io/zone"
NUMBERS = itertools.count()


def build_messages():
    file = descriptor_pb2.FileDescriptorProto(name="wire.proto", package="wire", syntax="proto3")
    for name, fields in WIRE.items():
        message = file.message_type.add(name=name)
        for number, kind, field_name in map(str.split, filter(None, fields.split(","))):
            field = message.field.add(name=field_name, number=int(number))
            field.label = field.LABEL_REPEATED if kind.endswith("[]") else field.LABEL_OPTIONAL
            kind = kind.removesuffix("[]")
            field.type = getattr(field, f"TYPE_{kind.upper()}", field.TYPE_MESSAGE)
            if kind in WIRE:
                field.type_name = f".wire.{kind}"
    return message_factory.GetMessages([file])


MESSAGES = build_messages()


def call(address, method, token="", **fields):
    service, stem = METHODS[method]
    request, response = MESSAGES[f"wire.{stem}Request"], MESSAGES[f"wire.{stem}Response"]
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    with grpc.insecure_channel(address, options) as channel:
        path = f"/{service}/{method}"
        stub = channel.unary_unary(path, request.SerializeToString, response.FromString)
        metadata = [("authorization", f"Bearer {token}")] if token else []
        return stub(request(**fields), metadata=metadata, timeout=60)


def failure(action, *arguments, **fields):
    with pytest.raises(grpc.RpcError) as caught:
        action(*arguments, **fields)
    return f"{caught.value.code().name} {caught.value.details()}"


def all_jobs(server):
    """Oldest first."""
    return Rest(server).get("/v1/jobs?full=true")["jobs"][::-1]


def problems(server):
    return " ".join(Rest(server).get("/v1/server")["bridgeProblems"])


class Beta9:
    def __init__(self, server, user="beta9"):
        self.server = server
        self.token = Rest(server).post("/v1/tokens", {"user": user})["secret"]

    def __call__(self, method, **fields):
        return call(Rest(self.server).get("/v1/server")["grpcListen"], method, self.token, **fields)

    def run(self, name, command="true", **fields):
        usual = {"cpu": "100", "memory": "64", "entry_point": ["sh", "-c", command]}
        return self("RunContainer", container_id=name, **usual | fields)

    def submit(self, name, command="true", **fields):
        answer = self.run(name, command, **fields)
        assert (answer.success, answer.error) == (True, "")
        return all_jobs(self.server)[-1]["id"]


@pytest.fixture
def beta9(make_server):
    return Beta9(
        make_server("--grpc-listen", ANY_PORT, config=MACHINE | {"bridges": {"beta9": {}}})
    )


def test_a_container_runs_with_beta9s_units(beta9):
    assert beta9("GetVersion").version == "0.1.0"
    number = beta9.submit(
        "c-1",
        "echo $CONTAINER_ID $A $CUDA_VISIBLE_DEVICES $BETA9_SCHEDULE_DEADLINE",
        env=["A=b=c"],
        cpu="2",
        memory="1Gi",
        gpu="A100-40",
        schedule_timeout=600,
    )
    job = beta9.server.wait(number, "succeeded")
    assert job["totals"] == {"replicas": 1, "cpu": 0.002, "memoryBytes": 2**30, "gpus": 1}
    assert (job["name"], job["owner"], job["bridge"]) == ("c-1", "beta9", "beta9")
    assert beta9.server.logs(number) == "c-1 b=c 0\n"


def test_a_bad_request_fails_in_the_response_and_makes_no_job(beta9):
    for fields, words in (
        ({"cpu": "0.5"}, "cpu: "),
        ({"memory": "1G"}, "memory: "),
        ({"gpu": "H100"}, "could never start"),
        ({"image_id": "unknown"}, "image_id: "),
        ({"entry_point": []}, "entry_point: "),
        ({"env": ["1=x"]}, "env"),
        ({"from_a_newer_client": "x"}, "field 20"),
    ):
        answer = beta9.run("c", **fields)
        assert (answer.success, words in answer.error) == (False, True), answer
    assert all_jobs(beta9.server) == []
    beta9.submit("c")


def test_running_a_container_needs_the_bridges_token_and_the_bridge(beta9, make_server):
    assert failure(Beta9(beta9.server, "eve").run, "c").startswith("PERMISSION_DENIED")
    stranger = Beta9(beta9.server)
    stranger.token = ""
    assert failure(stranger.run, "c").startswith("UNAUTHENTICATED")
    assert all_jobs(beta9.server) == []

    beta9.server.configure(MACHINE)
    wait_for(lambda: "is off" in beta9.run("c", cpu="bad").error, "the bridge to be off")
    assert failure(beta9, "GetVersion").startswith("FAILED_PRECONDITION")

    stray = make_server(config="bridges:\n  beta9:\n  monarch: {}\n")
    assert "--grpc-listen" in problems(stray) and "--kubeconfig" in problems(stray)


def test_a_container_id_has_one_job_until_that_ends(beta9):
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: beta9.run("c", "sleep 600").success, range(4)))
    assert sorted(answers) == [False, False, False, True]
    beta9.server.kill()
    beta9.server.start()
    assert "as job 1" in beta9.run("c").error
    beta9.server.cli("cancel", 1)
    beta9.server.wait(1, "cancelled")
    assert int(beta9.submit("c")) == 2


def test_schedule_timeout_ends_only_a_wait_and_outlasts_the_server(beta9):
    server = beta9.server
    go, ran, gone = (server.folder / name for name in ("go", "ran", "gone"))
    script = f"until test -e {go}; do sleep 0.1; done; touch {gone}"
    holder = beta9.submit("holder", script, gpu="any", schedule_timeout=3)
    server.wait(holder, "running")
    hasty = server.wait(beta9.submit("hasty", gpu="any", schedule_timeout=0.2), "cancelled")
    assert "schedule_timeout" in hasty["message"]

    patient = beta9.submit("patient", gpu="any", schedule_timeout=600)
    late = beta9.submit("late", f"touch {ran}", gpu="any", schedule_timeout=3)
    server.kill()
    go.write_text("")
    wait_for(lambda: gone.exists() and go.stat().st_mtime + 3 < time.time(), "the deadline")
    server.start()
    assert [server.wait(job)["state"] for job in (holder, patient, late)] == [
        "succeeded",
        "succeeded",
        "cancelled",
    ]
    assert not ran.exists()


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        yield cluster


class Fluence(Scene):
    """Has the nodes a and b, each with 4 GPUs and in a zone of its own."""

    def __init__(self, cluster, name):
        flags = ("--kubeconfig", cluster.kubeconfig, "--lease", name, "--grpc-listen", ANY_PORT)
        super().__init__(cluster, name, Server(*flags))
        self.configure()
        for node in "ab":
            self.node(node, {ZONE: f"zone-{node}"}, gpus=4)
        self.start()

    def configure(self, more=None, **fluence):
        scope = {"namespace": self.name, "namespaces": [self.name]}
        config = {
            "kubernetes": scope | {"nodeSelector": {"scene": self.name}},
            "bridges": {"fluence": {"listen": ANY_PORT} | fluence},
        }
        self.server.configure(config | (more or {}))

    def start(self):
        self.server.start()
        self.until(lambda: not Rest(self.server).get("/v1/server")["problem"], "the cluster")

    def reload(self, more=None, **fluence):
        marker = f"reloaded-{next(NUMBERS)}"
        more = dict(more or {})
        more["queues"] = [*more.get("queues", []), {"name": marker}]
        self.configure(more, **fluence)
        self.until(lambda: marker in self.server.cli("queues").stdout, "the reload")

    def address(self):
        return re.findall(r"serving Fluence on (\S+)", self.server.log())[-1]

    def match(self, name, count, **fields):
        pod = {"id": name, "container": "image", "cpu": 1, "memory": 2**30, "gpu": 2} | fields
        return call(self.address(), "Match", ps=pod, request="allocate", count=count)

    def cancel(self, job):
        return call(self.address(), "Cancel", jobID=job)

    def fill(self, answer):
        """Binds a pod to each place, as Fluence would. Yields their names."""
        nodes = [each.nodeID for each in answer.nodelist for _ in range(each.tasks)]
        for index, node in enumerate(nodes):
            name = self.member(answer.podID, index, gpus=2, schedulerName="fluence")
            binding = {"metadata": {"name": name}, "target": {"name": node}}
            self.cluster.call("POST", f"{self.pods_path}/{name}/binding", binding)
            yield name

    def free(self):
        return sum(node["free"]["gpus"] for node in Rest(self.server).get("/v1/nodes")["nodes"])

    def used(self):
        queues = Rest(self.server).get("/v1/queues")["queues"]
        return sum(queue["used"].get("gpus", 0) for queue in queues)

    def comes_to(self, free, used):
        self.until(lambda: (self.free(), self.used()) == (free, used), f"{free} free, {used} used")


@pytest.fixture
def s(cluster):
    scene = Fluence(cluster, f"fluence-{next(NUMBERS)}")
    yield scene
    print(scene.server.log())
    scene.server.discard()
    scene.server.close()


def test_an_allocation_and_its_pods_are_counted_once(s):
    answer = s.match("g", 3)
    assert answer.podID == "g"
    assert sorted(each.tasks for each in answer.nodelist) == [1, 2]
    assert {each.nodeID for each in answer.nodelist} == {s.full("a"), s.full("b")}
    assert (s.free(), s.used()) == (2, 6)
    assert s.cluster.call("GET", s.pods_path)["items"] == []

    pods = list(s.fill(answer))
    job = s.server.wait(answer.jobID, "running")
    assert (job["owner"], job["bridge"], s.free(), s.used()) == ("fluence", "fluence", 2, 6)

    s.server.kill()
    s.finish(pods[0])
    s.start()
    s.comes_to(free=4, used=4)
    # Fluence cancels as soon as one pod has ended.
    assert s.cancel(answer.jobID).error == 0
    assert (s.free(), s.used()) == (4, 4)
    s.finish(*pods[1:])
    s.server.wait(answer.jobID, "succeeded")
    s.comes_to(free=8, used=0)


def test_a_match_that_does_not_fit_now_leaves_nothing(s):
    s.reload({"queues": [{"name": "default", "limit": {"gpus": 6}}]})
    for count, fields, words in (
        (5, {}, "FAILED_PRECONDITION"),
        (4, {}, "limit"),
        (3, {"labels": ["zone"]}, "zone"),
        (0, {}, "INVALID_ARGUMENT count"),
        (1, {"cpu": -1}, "INVALID_ARGUMENT ps.cpu"),
    ):
        assert words in failure(s.match, "g", count, **fields)
    assert all_jobs(s.server) == []

    def attempt(index):
        try:
            return s.match(f"g{index}", 2, cpu=0, memory=0, labels=["zone"])
        except grpc.RpcError:
            return None

    with ThreadPoolExecutor(4) as pool:
        (won,) = filter(None, pool.map(attempt, range(4)))
    assert [each.tasks for each in won.nodelist] == [2]
    assert len(all_jobs(s.server)) == 1
    cancelled = s.cancel(won.jobID)
    assert (cancelled.jobID, cancelled.error, s.free()) == (won.jobID, 0, 8)
    assert s.cancel(won.jobID).error == s.cancel(404).error == s.cancel(-1).error == 0


def test_a_match_offers_only_the_servers_own_nodes(s):
    with Agent(s.server, "box", config={"machine": {"cpu": 64, "memory": "256Gi", "gpus": 8}}):
        assert s.free() == 16
        assert "FAILED_PRECONDITION" in failure(s.match, "g", 1, gpu=8)
        assert {each.nodeID for each in s.match("g", 4).nodelist} == {s.full("a"), s.full("b")}
        assert "no room" in failure(s.match, "more", 1)


def test_places_that_no_pod_fills_expire(s):
    empty, half = s.match("empty", 2), s.match("half", 2)
    pod = next(s.fill(half))
    s.until(lambda: s.server.job(half.jobID)["ranks"][0]["state"] == "running", "a place to fill")
    s.reload(fillTimeout="1s")
    assert "fillTimeout" in s.server.wait(empty.jobID, "cancelled")["message"]
    s.comes_to(free=6, used=2)

    # Its pod is not Berth's to stop, and still holds its room.
    s.server.cli("cancel", half.jobID)
    s.server.wait(half.jobID, "cancelled")
    assert (s.free(), s.used()) == (6, 0)
    s.finish(pod)
    s.comes_to(free=8, used=0)


def test_fluences_listener_serves_nothing_else_and_follows_the_config(s):
    api = Rest(s.server).get("/v1/server")["grpcListen"]
    token = Rest(s.server).post("/v1/tokens", {"role": "operator"})["secret"]
    assert failure(call, api, "Match", token).startswith("UNIMPLEMENTED")
    assert failure(call, s.address(), "RunContainer", token).startswith("UNIMPLEMENTED")
    s.lands(s.pod("plain"))
    plain = s.job("plain", "starting")["id"]
    assert s.cancel(int(plain)).error == 0
    assert s.server.job(plain)["state"] == "starting"

    answer = s.match("g", 1)
    s.reload({"bridges": {}})
    (pod,) = s.fill(answer)
    s.server.wait(answer.jobID, "running")
    s.finish(pod)
    s.server.wait(answer.jobID, "succeeded")

    with socket.create_server(("127.0.0.1", 0)) as squatter:
        s.reload(listen=f"127.0.0.1:{squatter.getsockname()[1]}")
        assert "fluence: " in problems(s.server)
    s.reload()
    assert (problems(s.server), s.match("again", 1).podID) == ("", "again")


def test_pods_with_fluences_labels_are_a_gang_without_a_podgroup(s):
    labels = {GROUP_LABEL: "g", "fluence.group-size": "2", "jobspec": "zone"}
    s.says(s.pod("g-0", gpus=2, labels=labels), "GangIncomplete")
    assert len(set(s.lands("g-0", s.pod("g-1", gpus=2, labels=labels)))) == 1


def test_an_image_id_becomes_the_configured_image(s):
    s.reload({"bridges": {"beta9": {"otherImages": "localhost/runners:{id}"}}})
    Beta9(s.server).submit("c", image_id="abc123", gpu="any", cpu="1500m")
    (pod,) = s.until(lambda: s.cluster.call("GET", s.pods_path)["items"], "its pod")
    main = pod["spec"]["containers"][0]
    assert main["image"] == "localhost/runners:abc123"
    assert main["resources"]["requests"] == {
        "cpu": "1500m",
        "memory": "64Mi",
        "nvidia.com/gpu": "1",
    }


def test_the_graph_has_each_nodes_parts_under_its_zone(s):
    s.server.cli("nodes", "drain", s.full("b"))
    graph = json.loads(s.server.cli("nodes", "-o", "jgf").stdout)["graph"]
    vertices = {vertex["id"]: vertex["metadata"] for vertex in graph["nodes"]}
    paths = {key: vertex["paths"]["containment"] for key, vertex in vertices.items()}
    assert len(set(paths.values())) == len(graph["nodes"]) == len(graph["edges"]) + 1
    for edge in graph["edges"]:
        assert (
            paths[edge["target"]] == f"{paths[edge['source']]}/{vertices[edge['target']]['name']}"
        )

    def total(kind):
        return sum(vertex["size"] for vertex in vertices.values() if vertex["type"] == kind)

    kinds = ("cluster", "subnet", "node", "core", "gpu", "memory")
    assert [total(kind) for kind in kinds] == [1, 2, 2, 16, 8, 64 * 1024]
    assert f"/cluster0/zone-zone-a/{s.full('a')}/gpu3" in paths.values()
    assert [vertex["name"] for vertex in vertices.values() if vertex["status"]] == [s.full("b")]
