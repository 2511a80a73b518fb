"""The Matrice bridge against a stand-in for Matrice, on a real API server without kubelets."""

import base64
import itertools
import json
from datetime import datetime, timedelta

import pytest

from harness import wait_for
from harness.chart import chart_kubeconfig
from harness.cluster import ApiError, Cluster, node, pod_path
from harness.matrice import CLUSTER_ID, Matrice
from harness.services import ACCESS_KEY, SECRET_KEY, all_jobs, bridge_problems, database

IMAGE = "localhost/absent:1"
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        taint = {"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}
        cluster.create(node("plain", cpu="64", memory="256Gi", gpus=2, taints=[taint]))
        extra = {"nvidia.com/gpu-memory": "64", "amd.com/gpu": "1"}
        cluster.create(node("marked", cpu="1", gpus=2, labels={"fast": "true"}, extra=extra))
        yield cluster


@pytest.fixture(scope="module")
def kubeconfig(cluster):
    """With the chart's permissions, and a Lease for each test, so that none waits for the last."""
    config = {"kubernetes": {"createNamespaces": True}, "bridges": {"matrice": {}}}
    path = chart_kubeconfig(cluster, {"config": config})
    role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/berth.berth.lease"
    rules = cluster.call("GET", role)["rules"]
    cluster.call("PATCH", role, {"rules": [rule | {"resourceNames": []} for rule in rules]})
    return path


@pytest.fixture
def matrice():
    with Matrice() as service:
        yield service


@pytest.fixture
def home():
    return f"home-{next(NUMBERS)}"


@pytest.fixture
def start(cluster, kubeconfig, matrice, home, make_server):
    servers = []

    def start(env=None, **settings):
        config = {"bridges": {"matrice": settings}}
        env = matrice.environment | {"JOB_NAMESPACE": home} | (env or {})
        arguments = ["--kubeconfig", kubeconfig, "--lease", home]
        servers.append(make_server(*arguments, config=config, env=env))
        return servers[-1]

    yield start
    for server in servers:
        server.discard()
    for each in cluster.call("GET", "/api/v1/pods")["items"]:
        cluster.call("DELETE", pod_path(each) + "?gracePeriodSeconds=0")


def pod_of(cluster, action):
    def bound():
        pods = cluster.call("GET", f"/api/v1/pods?labelSelector=action-id%3D{action}")["items"]
        return next((pod for pod in pods if pod["spec"].get("nodeName")), None)

    return wait_for(bound, f"the pod of {action}")


def secret(cluster, namespace, name):
    try:
        data = cluster.call("GET", f"/api/v1/namespaces/{namespace}/secrets/{name}")["data"]
    except ApiError:
        return {}
    return {key: base64.b64decode(value).decode() for key, value in data.items()}


def set_state(cluster, pod, phase, state):
    status = {"phase": phase, "containerStatuses": [{"name": "main", "state": state}]}
    status["startTime"] = pod["metadata"]["creationTimestamp"]
    cluster.call("PATCH", pod_path(pod) + "/status", {"status": status})


def reported(matrice, action, step, text=""):
    def probe():
        return [each for each in matrice.about(action, step) if text in each["statusDescription"]]

    return wait_for(probe, f"{step} {text!r} about {action}")[0]


def test_an_action_with_only_an_image_gets_every_default(cluster, matrice, home, start):
    action = matrice.add("65f0c1d2e3a4b5c6d7e8f901", docker=IMAGE, cpuRequest=None)
    server = start()
    pod = pod_of(cluster, action)
    (container,) = pod["spec"]["containers"]
    assert pod["metadata"]["namespace"] == home
    labels = {"app": "matrice-action", "action-type": "model_train"}
    assert labels.items() <= pod["metadata"]["labels"].items()
    assert (container["args"], container["imagePullPolicy"]) == ([action], "Always")
    assert "command" not in container
    assert container["resources"] == {
        "requests": {"cpu": "500m", "memory": "512Mi"},
        "limits": {"cpu": "2", "memory": "4Gi"},
    }
    assert pod["spec"]["imagePullSecrets"] == [{"name": "matrice-registry"}]
    assert "node-role.kubernetes.io/control-plane" in str(pod["spec"]["tolerations"])
    env = {each["name"]: each.get("value") or each["valueFrom"] for each in container["env"]}
    own = {"ENV": "prod", "ACTION_ID": action, "EXECUTION_MODE": "kubernetes"}
    assert (own | {"KUBERNETES_CLUSTER_ID": CLUSTER_ID}).items() <= env.items()
    keys = {"MATRICE_ACCESS_KEY_ID": ACCESS_KEY, "MATRICE_SECRET_ACCESS_KEY": SECRET_KEY}
    assert secret(cluster, home, "berth-matrice") == keys
    for name in keys:
        assert env[name] == {"secretKeyRef": {"name": "berth-matrice", "key": name}}
    namespace = cluster.call("GET", f"/api/v1/namespaces/{home}")
    assert namespace["metadata"]["labels"]["managed-by"] == "matrice-scheduler"

    details = reported(matrice, action, "K8S_JOB_CREATED")["actionDetails"]
    assert datetime.fromisoformat(details.pop("jobCreatedAt")).utcoffset() == timedelta(0)
    name = "action-model-train-65f0c1d2-1"
    assert details == {"kubernetesJobName": name, "kubernetesNamespace": home}
    set_state(cluster, pod, "Pending", {"waiting": {"reason": "ImagePullBackOff"}})
    reported(matrice, action, "K8S_JOB_CREATED", "ImagePullBackOff")
    assert matrice.steps(action) == ["K8S_JOB_CREATED"]

    set_state(cluster, pod, "Running", {"running": {}})
    assert reported(matrice, action, "K8S_JOB_RUNNING")["actionDetails"] == {
        "podName": pod["metadata"]["name"],
        "podPhase": "Running",
        "resourceUsage": {
            "requests": {"cpu": "500m", "memory": "512Mi", "gpu": "0"},
            "limits": {"cpu": "2000m", "memory": "4Gi", "gpu": "0", "gpuMemory": ""},
        },
    }
    matrice.await_more("poll", 5)
    assert len(matrice.about(action, "RUNNING")) == len(all_jobs(server)) == 1
    seen = [server.log(), database(server), json.dumps([pod, all_jobs(server), matrice.reports])]
    assert not matrice.leaks(*seen)
    assert matrice.password not in str(seen)


def test_every_field_is_used_and_secrets_stay_current_everywhere(cluster, matrice, home, start):
    other = f"team-{home}"
    details = {
        "docker": IMAGE,
        "serviceId": "service-1",
        "kubernetesNamespace": other,
        "cpuRequest": "250m",
        "cpuLimit": 1,
        "memoryRequest": "1G",
        "memoryLimit": "2Gi",
        "gpuRequired": True,
        "gpuCount": 2,
        "gpuMemoryLimit": "16",
        "gpuNodeSelector": "fast",
        "registrySecret": "mirror",
        "envVars": {"EPOCHS": 3, "ACTION_ID": "another"},
    }
    action = matrice.add("full", **details)
    # Its name is the same, and its fate its own.
    twin = matrice.add("twin", **details)
    start(namespaces="team-*", pullSecrets="mirror", env={"ENV": "staging"})
    pod = pod_of(cluster, action)
    (container,) = pod["spec"]["containers"]
    gpus = {"nvidia.com/gpu": "2", "nvidia.com/gpu-memory": "16"}
    assert container["resources"] == {
        "requests": {"cpu": "250m", "memory": "1G"} | gpus,
        "limits": {"cpu": "1", "memory": "2Gi"} | gpus,
    }
    assert (pod["metadata"]["namespace"], pod["spec"]["nodeName"]) == (other, "marked")
    assert (container["args"], pod["spec"]["imagePullSecrets"]) == (
        ["service-1"],
        [{"name": "mirror"}],
    )
    env = {each["name"]: each.get("value") for each in container["env"]}
    assert (env["EPOCHS"], env["ACTION_ID"], env["ENV"]) == ("3", action, "staging")
    reported(matrice, action, "CREATED", "envVars.ACTION_ID is not used")
    reported(matrice, twin, "CREATED", "is queued")

    def logins():
        found = (secret(cluster, space, "matrice-registry") for space in (home, other))
        return [json.loads(each.get(".dockerconfigjson", "{}")) for each in found]

    matrice.password = "renewed"
    auth = base64.b64encode(b"matrice:renewed").decode()
    login = {"username": "matrice", "password": "renewed", "auth": auth}
    wanted = [{"auths": {"https://index.docker.io/v1/": login}}] * 2
    wait_for(lambda: logins() == wanted, "the new password")
    cluster.call("DELETE", f"/api/v1/namespaces/{other}/secrets/matrice-registry")
    wait_for(lambda: logins() == wanted, "the Secret to be made again")


def test_malformed_actions_are_answered_once_and_block_nothing(cluster, matrice, start):
    matrice.actions += [None, "text", {"action": "no id"}, {"_id": "bare"}]
    causes = {
        "bare": "docker",
        matrice.add("quantity", docker=IMAGE, memoryLimit="4GB"): "memoryLimit",
        matrice.add("elsewhere", docker=IMAGE, kubernetesNamespace="kube-system"): "not allowed",
        matrice.add("variable", docker=IMAGE, envVars={"1": ""}): "cannot name a variable",
        matrice.add("huge", docker=IMAGE, gpuRequired=True, gpuCount=64): "could never start",
    }
    # No Secret can be written in a namespace that is being deleted.
    cluster.call("POST", "/api/v1/namespaces", {"metadata": {"name": "closing"}})
    cluster.call("DELETE", "/api/v1/namespaces/closing")
    waiting = matrice.add("closing", docker=IMAGE, kubernetesNamespace="closing")
    amd = {"gpuRequired": True, "gpuResourceKey": "amd.com/gpu"}
    good = matrice.add("good", "deploy_add", docker=IMAGE, **amd)
    server = start(startup={}, namespaces="closing")
    (container,) = pod_of(cluster, good)["spec"]["containers"]
    assert container["command"][3:6] == ["deploy.py", "matrice_common", "matrice"]
    assert container["resources"]["limits"]["amd.com/gpu"] == "1"
    for action, cause in causes.items():
        assert reported(matrice, action, "ERROR", cause)["status"] == "ERROR"
    matrice.await_more("poll")
    assert [len(matrice.about(action)) for action in causes] == [1] * len(causes)
    assert "without a usable id" in bridge_problems(server)
    assert server.log().count("without a usable id") == 1
    assert "closing/berth-matrice" in bridge_problems(server) and not matrice.about(waiting)
    assert not secret(cluster, "kube-system", "berth-matrice")


def test_reports_outlast_an_outage_a_restart_and_being_turned_off(cluster, matrice, home, start):
    matrice.delivers_once = True
    matrice.fault = lambda request: "503" if request.name in ("report", "registry") else None
    action = matrice.add("kept", docker=IMAGE)
    server = start()
    pod_of(cluster, action)
    wait_for(lambda: "the reports of 1 item wait" in bridge_problems(server), "the problem")
    server.configure({})
    server.kill()
    server.start()
    late = matrice.add("late", docker=IMAGE)
    server.cli("cancel", 1)
    server.wait(1)
    matrice.fault = lambda _: None
    reported(matrice, action, "ERROR", "cancelled by")
    assert matrice.steps(action) == ["K8S_JOB_CREATED", "ERROR"]
    assert [each["_id"] for each in matrice.actions] == [late]
    wait_for(lambda: not bridge_problems(server), "no problem")


def test_tokens_are_renewed_before_they_expire(matrice, start):
    matrice.token_life = timedelta(seconds=1)
    server = start()
    matrice.await_more("refresh", 3)
    assert matrice.count("validate") == 1
    matrice.tokens.clear()
    wait_for(lambda: matrice.count("validate") == 2, "a new login")
    assert not matrice.leaks(server.log())


@pytest.mark.parametrize(
    ("env", "problem"),
    [
        ({"CLUSTER_ID": ""}, "set CLUSTER_ID"),
        ({"POLL_INTERVAL": "soon"}, "POLL_INTERVAL"),
        ({"MATRICE_SECRET_ACCESS_KEY": "wrong-key-77"}, "check the keys"),
    ],
)
def test_a_bad_variable_is_named(start, env, problem):
    server = start(env)
    wait_for(lambda: problem in bridge_problems(server), problem)
    assert "wrong-key-77" not in server.log()
