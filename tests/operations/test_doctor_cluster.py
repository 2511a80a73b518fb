"""`berth doctor` against a real API server, and its list of rights against the chart's."""

import itertools
import json

import pytest
import yaml

from harness import wait_for
from harness.chart import chart_kubeconfig, render
from harness.cluster import Cluster, free_port, node
from harness.doctor import Diagnosis

EVERYTHING = {
    "kubernetes": {
        "namespace": "jobs",
        "namespaces": ["a", "b"],
        "pullSecrets": [{"name": "pull", "copyOf": "vault/original"}],
    },
    "queues": [{"name": "q", "jobNamespace": "q", "secrets": ["s"], "pullSecrets": ["pull"]}],
    "templates": [{"name": "t", "spec": {"imagePullSecrets": [{"name": "from-template"}]}}],
    "pools": [
        {
            "name": "warm",
            "sizing": {"machine": {"cpu": 4, "memory": "8Gi"}, "maxMachines": 1},
            "workers": {"namespace": "warm", "image": "localhost/worker:1"},
        },
        {
            "name": "cloud",
            "sizing": {"machine": {"cpu": 4, "memory": "8Gi"}, "maxMachines": 1},
            "nodeSelector": {"group": "cloud"},
            "placeholders": {},
        },
    ],
    "agents": {"server": "127.0.0.1:1"},
    "access": {"grants": [{"role": "user", "serviceAccounts": ["a/*"]}]},
    "bridges": {
        "monarch": {},
        "clearml": {"queues": [{"name": "q"}], "api": {"url": "http://127.0.0.1:1"}},
        "matrice": {"namespaces": ["actions"], "api": {"url": "http://127.0.0.1:1"}},
    },
}
MAKES_NAMESPACES = EVERYTHING | {"kubernetes": {"createNamespaces": True}}


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as running:
        yield running


def granted(values):
    """The rights that the chart binds to its service account, in the doctor's words."""
    rendered = render(values, "--show-only", "templates/rbac.yaml")
    assert rendered.returncode == 0, rendered.stderr
    objects = [each for each in yaml.safe_load_all(rendered.stdout) if each]
    rules = {each["metadata"]["name"]: each["rules"] for each in objects if "rules" in each}
    rights = set()
    for binding in (each for each in objects if "roleRef" in each):
        place = binding["metadata"].get("namespace")
        for rule in rules[binding["roleRef"]["name"]]:
            names = rule.get("resourceNames", [""])
            for verb, resource, group, name in itertools.product(
                rule["verbs"], rule["resources"], rule["apiGroups"], names
            ):
                words = [f"{verb} {resource}", group and f".{group}", name and f" named {name}"]
                rights.add("".join(words) + (f" in {place}" if place else ""))
    return rights


@pytest.mark.parametrize(
    ("values", "flags"),
    [
        ({}, []),
        ({"config": EVERYTHING, "lease": "other"}, ["--lease", "other"]),
        ({"config": MAKES_NAMESPACES}, []),
        ({"config": {"access": EVERYTHING["access"]}, "observe": True}, ["--observe"]),
        (
            {"config": {"kubernetes": {"namespace": "jobs"}}, "database": {"secretName": "db"}},
            ["--pod", "berth/berth-0"],
        ),
    ],
)
def test_it_asks_for_exactly_the_rights_that_the_chart_grants(cluster, unstarted, values, flags):
    kubeconfig = unstarted.folder / "kubeconfig"
    kubeconfig.write_text(json.dumps(cluster.config({"token": cluster.token}, "berth")))
    unstarted.configure(values.get("config", {}))
    found = Diagnosis(unstarted, "--kubeconfig", kubeconfig, *flags)
    found.one("config", "ok")
    assert set(found.one("cluster.rights", "ok")["items"]) == granted(values)


def test_it_names_the_rights_and_namespaces_that_a_changed_config_lacks(cluster, unstarted):
    kubeconfig = chart_kubeconfig(cluster)

    def diagnose():
        return Diagnosis(unstarted, "--kubeconfig", kubeconfig)

    wait_for(lambda: not diagnose().failed & {"cluster.rights"}, "the roles to take effect")
    assert diagnose().says("cluster.namespaces", "ok", "berth")

    unstarted.configure({"queues": [{"name": "q", "jobNamespace": "new", "secrets": ["s"]}]})
    found = diagnose()
    missing = set(found.one("cluster.rights", "failure")["items"])
    assert {"create pods in new", "get secrets named s in berth"} <= missing
    assert not {"create pods in berth", "create pods/binding in new"} & missing
    assert found.says("cluster.namespaces", "failure", "new, which does not exist")


def test_nodes_whose_gpus_cannot_be_used(cluster, unstarted):
    def diagnose(group):
        unstarted.configure({"kubernetes": {"nodeSelector": {"group": group}}})
        return Diagnosis(unstarted, "--kubeconfig", cluster.kubeconfig)

    typed = {"nvidia.com/gpu.product": "H100"}
    good, bad = {"group": "good"}, {"group": "bad"}
    one_lost = node("one-lost", gpus=8, labels=typed | bad)
    one_lost["status"]["allocatable"] = one_lost["status"]["capacity"] | {"nvidia.com/gpu": "7"}
    for each in (
        node("whole", gpus=8, labels=typed | good),
        node("plain", labels=good),
        node("sliced", labels=typed | good, extra={"nvidia.com/mig-1g.10gb": "7"}),
        node("no-plugin", labels=typed | bad),
        node("untyped", gpus=8, labels=bad),
        one_lost,
    ):
        cluster.create(each)

    assert diagnose("good").says("cluster.gpus", "ok", "8 GPUs allocatable on 3 nodes")
    assert diagnose("none").says("cluster.gpus", "warning", "no node")
    found = [each for each in diagnose("bad").findings if each["check"] == "cluster.gpus"]
    assert [(each["status"], each["items"]) for each in found] == [
        ("failure", ["no-plugin"]),
        ("warning", ["one-lost: 7 of 8"]),
        ("warning", ["untyped"]),
    ]


def test_a_cluster_that_cannot_be_reached_or_refuses_the_token(cluster, unstarted):
    kubeconfig = unstarted.folder / "kubeconfig"
    assert Diagnosis(unstarted, "--kubeconfig", kubeconfig).failed == {"cluster"}
    for config in (
        cluster.config({"token": "wrong"}),
        cluster.config({"token": cluster.token}, server=f"https://127.0.0.1:{free_port()}"),
    ):
        kubeconfig.write_text(json.dumps(config))
        assert Diagnosis(unstarted, "--kubeconfig", kubeconfig).failed == {"cluster"}
