"""Pods that others make, with a server that is restarted, confined, cut off or only observing."""

import itertools
import json

import pytest

from harness import Server, wait_for
from harness.cluster import ApiError, Cluster, binary, container, pod
from harness.connect_proxy import ConnectProxy
from harness.scene import COSCHEDULING, JOBSET, VOLCANO, Scene, define, define_priorities

NUMBERS = itertools.count()
POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic"


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        define_priorities(cluster)
        define(cluster, COSCHEDULING, "PodGroup")
        yield cluster


@pytest.fixture
def scene(cluster):
    """Makes a scene whose server is not started yet, and keeps to the scene's namespace."""
    servers = []

    def make(*arguments, kubeconfig=None, **scope):
        name = f"scene-{next(NUMBERS)}"
        config = {"kubernetes": {"namespaces": [name], **scope}}
        own = ("--kubeconfig", kubeconfig or cluster.kubeconfig)
        if "--observe" not in arguments:
            own += ("--lease", name)
        servers.append(Server(*own, *arguments, config=config))
        return Scene(cluster, name, servers[-1])

    yield make
    for server in servers:
        print(server.log())
        server.discard()
        server.close()


def refuse(s, name, what):
    """Has the API server refuse one pod's "binding" or "eviction". Returns what ends that."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
    expression = f"request.namespace != '{s.name}' || request.name != '{name}'"
    policy = {
        "matchConstraints": {"resourceRules": [rule | {"resources": [f"pods/{what}"]}]},
        "validations": [{"expression": expression, "message": "not today"}],
    }
    binding = {"policyName": s.name, "validationActions": ["Deny"]}
    s.cluster.call("POST", POLICIES + "ies", {"metadata": {"name": s.name}, "spec": policy})
    s.cluster.call("POST", POLICIES + "ybindings", {"metadata": {"name": s.name}, "spec": binding})

    def refused():
        trial = {"metadata": {"name": name}}
        if what == "binding":
            trial["target"] = {"name": "any"}
        else:
            trial |= {"apiVersion": "policy/v1", "kind": "Eviction"}
        try:
            s.cluster.call("POST", f"{s.pods_path}/{name}/{what}?dryRun=All", trial)
        except ApiError as error:
            return "not today" in str(error)
        return False

    wait_for(refused, "the policy to apply")

    def allow():
        s.cluster.call("DELETE", f"{POLICIES}ybindings/{s.name}")
        wait_for(lambda: not refused(), "the policy to end")

    return allow


@pytest.mark.parametrize("keeps_state", [True, False])
def test_a_half_bound_gang_is_completed_after_a_crash(scene, keeps_state):
    s = scene()
    s.node("a", gpus=8)
    s.node("b", gpus=8)
    gang = s.gang("g", 2, gpus=8)
    allow = refuse(s, "g-1", "binding")
    s.server.start()
    s.lands("g-0")
    if keeps_state:
        s.server.kill()
    else:
        s.server.stop()
        for path in s.server.state.glob("*.db*"):
            path.unlink()
    allow()
    s.pod("rival", gpus=8)
    s.server.start()
    assert sorted(s.lands(*gang)) == ["a", "b"]
    s.says("rival", "Unschedulable")


@pytest.mark.parametrize("deleted", ["before", "meanwhile"])
def test_a_deleted_success_still_counts_after_a_restart(scene, deleted):
    s = scene()
    s.node("a")
    s.group("g", 3, scheduleTimeoutSeconds=1)
    gang = [s.member("g", i) for i in range(3)]
    s.server.start()
    s.lands(*gang)
    s.finish(gang[0])
    if deleted == "before":
        s.delete(gang[0])
    words = f"1 succeeded, {int(deleted == 'before')} of"
    s.until(lambda: words in str(s.condition(gang[1], "berth.dev/GangProgress")), "a note")
    s.server.kill()
    if deleted == "meanwhile":
        s.delete(gang[0])
    s.server.start()
    s.lands(s.pod("probe"))
    s.spared(*gang[1:])
    s.delete(gang[1])
    s.evicted(gang[2])


def test_a_refused_eviction_moves_to_another_victim(scene):
    s = scene()
    s.node("a", gpus=2)
    s.running("cheap", on="a", gpus=1, priorityClassName="low")
    s.running("dear", on="a", gpus=1, priorityClassName="mid")
    allow = refuse(s, "cheap", "eviction")
    s.server.start()
    s.pod("p", gpus=1, priorityClassName="high")
    s.evicted("dear")
    s.delete("dear")
    s.lands("p")
    s.says(s.pod("next", gpus=1, priorityClassName="high"), "Unschedulable")
    assert [job["state"] for job in s.jobs("cheap")] == ["running"]
    assert not s.events("cheap", "Preempted")
    allow()
    s.evicted("cheap")


def test_an_owner_that_cannot_be_read_stalls_only_its_own_pods(scene):
    s = scene()
    s.node("a")
    # An API group whose server is missing answers 503.
    group, version = JOBSET.split("/")
    services = "/apis/apiregistration.k8s.io/v1/apiservices"
    spec = {"group": group, "version": version, "groupPriorityMinimum": 1, "versionPriority": 1}
    spec |= {"service": {"namespace": s.name, "name": "missing"}}
    s.cluster.call("POST", services, {"metadata": {"name": f"{version}.{group}"}, "spec": spec})
    s.settle()
    s.pod("member", labels={"jobset.sigs.k8s.io/jobset-name": "set"})
    s.pod("plain")
    s.server.start()
    s.lands("plain")
    s.says("member", "GroupMissing", "cannot read its owner set yet")
    s.cluster.call("DELETE", f"{services}/{version}.{group}")
    s.lands("member")


def test_a_real_job_is_evicted_whole_and_comes_back_whole(cluster, scene):
    s = scene()
    s.node("a", gpus=1)
    s.node("b", gpus=1)
    spec = pod("", gpus=1, schedulerName="berth", nodeSelector={"scene": s.name})["spec"]
    ignore = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
    job = {"parallelism": 2, "completions": 2, "completionMode": "Indexed", "backoffLimit": 0}
    job |= {"podFailurePolicy": {"rules": [ignore]}, "template": {"spec": spec}}
    metadata = {"name": "j", "annotations": {"berth.dev/gang": "true"}}
    s.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": job})

    def two_live_pods():
        pods = cluster.call("GET", s.pods_path + "?labelSelector=job-name%3Dj")["items"]
        live = [each["metadata"] for each in pods if "deletionTimestamp" not in each["metadata"]]
        return len(live) == 2 and [each["name"] for each in live]

    flags = ["--controllers=job", "--leader-elect=false", "--secure-port=0"]
    command = [binary("kube-controller-manager"), f"--kubeconfig={cluster.kubeconfig}", *flags]
    controller = cluster.spawn("controller", command)
    try:
        s.server.start()
        first = s.until(two_live_pods, "the Job's pods")
        s.lands(*first)
        s.pod("urgent", gpus=1, priorityClassName="high")
        s.evicted(*first)
        s.set_status(*first, phase="Failed")
        s.lands("urgent")
        second = s.until(two_live_pods, "their replacements")
        for name in second:
            s.says(name, "Unschedulable")
        s.finish("urgent")
        s.lands(*second)
        s.finish(*second)
        path = f"/apis/batch/v1/namespaces/{s.name}/jobs/j"
        s.until(lambda: cluster.call("GET", path)["status"].get("succeeded") == 2, "the Job")
        s.job("j", "succeeded")
    finally:
        controller.kill()


def test_rules_see_the_pods_of_submitted_jobs(scene):
    s = scene()
    s.node("a")
    scope = {"namespace": s.name, "namespaces": [s.name], "nodeSelector": {"scene": s.name}}
    s.server.configure({"kubernetes": scope})
    s.server.start()
    number = s.server.submit("--image", "localhost/absent:1", "--cpu", "4", "--", "true")
    bound = s.pods_path + "?fieldSelector=spec.nodeName!%3D"
    (replica,) = s.until(lambda: s.cluster.call("GET", bound)["items"], "the job's pod")
    selector = {"matchLabels": {"berth.dev/job": str(number)}}
    term = {"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    s.lands(s.pod("beside", cpu="3", affinity={"podAffinity": required}))
    s.says(s.pod("apart", affinity={"podAntiAffinity": required}), "Unschedulable", "anti-affinity")
    s.delete(replica["metadata"]["name"])
    s.server.cli("cancel", number, check=False)
    s.lands("apart")


def test_a_restart_keeps_jobs_and_catches_up(scene):
    s = scene()
    s.node("a", gpus=8)
    s.running("foreign", on="a", gpus=2, schedulerName="default-scheduler")
    s.server.start()
    gang = s.gang("g", 2, gpus=2)
    s.lands(*gang, s.pod("short", gpus=2))
    s.says(s.pod("big", gpus=4), "Unschedulable")
    s.says(s.pod("dropped", gpus=4), "Unschedulable")
    numbers = [s.jobs(name)[0]["id"] for name in ("g", "big")]
    version = s.get("big")["metadata"]["resourceVersion"]
    s.server.kill()
    s.finish("short")
    s.delete("dropped")
    s.server.start()
    s.job("short", "succeeded")
    s.job("dropped", "cancelled")
    s.waits("big")
    assert s.get("big")["metadata"]["resourceVersion"] == version
    assert [job["id"] for job in s.jobs("g") + s.jobs("big")] == numbers
    s.finish(gang[0])
    s.lands("big")


def test_the_scope_follows_the_config(scene):
    s = scene(nodeSelector={"pool": "x"})
    other = Scene(s.cluster, s.name + "-other", s.server)
    s.node("outside")
    other.node("a", labels={"pool": "x"})
    s.server.start()
    s.pod("alias", schedulerName="volcano")
    other.pod("p")
    s.says(s.pod("p"), "Unschedulable")
    assert not s.condition("alias") and not other.condition("p")

    scope = {"namespaces": [s.name, other.name], "schedulerNames": ["volcano"]}
    s.server.configure({"kubernetes": scope})
    s.lands("p", "alias")
    other.lands("p")

    s.says(s.pod("large", gpus=1, schedulerName="volcano"), "Unschedulable")
    s.server.configure({"kubernetes": {"namespaces": [s.name]}})
    s.job("large", "cancelled")
    assert not s.leaving("large")


def test_an_observer_writes_nothing(scene):
    s = scene("--observe", schedulerNames=["default-scheduler"])
    s.node("a", gpus=1)
    s.node("b")
    s.node("c", extra={"example.test/disk": "1"})
    disk = [container(requests={"example.test/disk": "1"})]
    s.running("cheap", on="c", containers=disk, priorityClassName="low")
    s.pod("p", gpus=1, schedulerName="default-scheduler")
    s.pod("urgent", containers=disk, priorityClassName="high")
    s.pod("large", gpus=2)
    before = s.cluster.call("GET", s.pods_path)["items"]
    s.server.start()

    def shown():
        return s.server.cli("show", s.job("p", "starting")["id"], "-o", "json").stdout

    s.until(lambda: f"would be bound to {s.full('a')}" in shown(), "a plan")
    s.waits("p")
    assert s.cluster.call("GET", s.pods_path)["items"] == before
    assert not s.events("large", "FailedScheduling")

    binding = {"metadata": {"name": "p"}, "target": {"name": s.full("b")}}
    s.cluster.call("POST", f"{s.pods_path}/p/binding", binding)
    s.set_status("p", phase="Running")
    assert s.full("b") in json.dumps(s.job("p", "running"))
    assert len(s.jobs("p")) == 1


def test_broken_connections_lose_no_binding_and_repeat_none(cluster, scene, tmp_path):
    with ConnectProxy(cluster.port) as proxy:
        kubeconfig = tmp_path / "kubeconfig"
        config = cluster.config({"token": cluster.token}, proxy_url=proxy.url)
        kubeconfig.write_text(json.dumps(config))
        s = scene(kubeconfig=kubeconfig)
        for i in range(20):
            s.node(f"n{i}", cpu="10")
        for i in range(201):
            s.pod(f"p{i}")

        def nodes():
            pods = cluster.call("GET", s.pods_path + "?fieldSelector=spec.nodeName!%3D")["items"]
            return [each["spec"]["nodeName"] for each in pods]

        s.server.start()
        wait_for(nodes, "the first binding")
        proxy.cut = True
        wait_for(lambda: "cannot follow" in s.server.log(), "the break to be noticed")
        proxy.cut = False
        wait_for(lambda: len(nodes()) >= 200, "all that fit to be bound")
        s.settle()
        bound = nodes()
        assert {bound.count(name) for name in bound} == {10}


def test_a_crd_may_come_and_go(scene):
    s = scene()
    s.node("a")
    s.server.start()
    member = {"annotations": {"scheduling.k8s.io/group-name": "g"}}
    s.says(s.pod("p0", **member), "GroupMissing")
    define(s.cluster, VOLCANO, "PodGroup")
    s.group("g", 2, api=VOLCANO)
    s.says("p0", "GangIncomplete")
    crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    s.cluster.call("DELETE", f"{crds}/podgroups.scheduling.volcano.sh")
    s.says("p0", "GroupMissing")
    s.lands(s.pod("plain"))
    assert "cannot follow" not in s.server.log()
