"""Warm workers on two real kubelets, with two GPUs each."""

import json

import pytest

from harness import wait_for
from harness.cluster import pod
from harness.real_kubelets import IMAGE
from harness.workers import await_workers, ready_workers, worker_cluster, worker_pool, worker_server

SMALL = ["--cpu", "0.05", "--memory", "16Mi"]
MACHINE = {"cpu": "0.3", "memory": "256Mi", "gpus": 1}
PACE = {"idleTimeout": "2s", "listInterval": "1s"}


@pytest.fixture(scope="module")
def cluster():
    with worker_cluster(2, gpus=2) as kubelets:
        yield kubelets


@pytest.fixture(scope="module")
def shared_server(cluster):
    warm = worker_pool("warm", MACHINE, minMachines=1, maxMachines=1, **PACE)
    warm["gpuType"] = "h100"
    warm |= {"queues": ["default"], "nodeSelector": {"kubernetes.io/hostname": "node1"}}
    warm["workers"]["template"] = "unprivileged"
    cold = worker_pool("cold", MACHINE, maxMachines=2, **PACE) | {"queues": ["other"]}
    cold["gpuType"] = "h100"
    main = {"name": "main", "workingDir": "/tmp", "env": [{"name": "ORIGIN", "value": "pod"}]}
    spec = {"securityContext": {"runAsUser": 1234}, "containers": [main]}
    config = {
        "queues": [{"name": "default", "guarantee": {"gpus": 2}}, {"name": "other"}],
        "templates": [{"name": "unprivileged", "spec": spec}],
        "pools": [warm, cold],
        "scheduling": {"grace": "1s"},
    }
    with worker_server(cluster, config) as server:
        yield server


@pytest.fixture
def server(shared_server):
    try:
        await_workers(shared_server, "warm")
        yield shared_server
    finally:
        print(shared_server.log())


def objects(cluster, kind, *selector):
    return cluster.get(kind, "-n", "berth", *selector)["items"]


def pods_of(cluster, pool):
    return objects(cluster, "pods", "-l", f"berth.dev/pool={pool}")


def read(server, verb):
    return json.loads(server.cli(verb, "-o", "json").stdout)[verb]


def hold(server, *flags, script="echo up"):
    job = server.submit(*SMALL, *flags, "--", "sh", "-c", f"{script}; exec sleep 1000")
    wait_for(lambda: server.logs(job), "the job's first output", timeout=120)
    return job


def end(server, *jobs):
    server.cli("cancel", *jobs)
    for job in jobs:
        server.wait(job)


def nodes_of(server, job):
    return [replica["node"] for replica in server.job(job)["attempts"][-1]["replicas"]]


def test_fractions_are_packed_into_one_worker(cluster, server):
    script = "echo $CUDA_VISIBLE_DEVICES $ORIGIN $PWD $(id -u)"
    jobs = [hold(server, "--gpus", "0.25", script=script) for _ in range(4)]
    (worker,) = pods_of(cluster, "warm")
    assert worker["spec"]["nodeName"] == "node1"
    assert [nodes_of(server, job) for job in jobs] == [[worker["metadata"]["name"]]] * 4
    assert {server.logs(job) for job in jobs} == {"0 pod /tmp 1234\n"}
    fifth = server.submit(*SMALL, "--gpus", "0.25", "--", "true")
    assert server.job(fifth)["state"] == "queued"
    end(server, *jobs)
    assert server.wait(fifth)["state"] == "succeeded"


def test_a_job_finds_no_token_or_credential(server):
    look = "env; cat /proc/*/environ | tr '\\0' '\\n'; find /berth/state -type f -size +0"
    seen = server.cli("run", *SMALL, "--", "sh", "-c", look).stdout
    assert "ORIGIN=pod" in seen and ".journal" in seen
    assert "BERTH_TOKEN" not in seen and "/identity" not in seen
    memory = server.cli(
        "run", *SMALL, "--", "sh", "-c", "cat /proc/$(pidof ld.so)/mem", check=False
    )
    assert "Permission denied" in memory.stderr


def test_gpus_count_once_and_the_rest_of_the_node_stays_usable(cluster, server):
    as_pod = ["--image", IMAGE, "--gpus", 1, "--node-selector", "kubernetes.io/hostname=node1"]
    jobs = [hold(server, "--gpus", 1), hold(server, *as_pod)]
    assert sum(pool.get("capacity", {}).get("gpus", 0) for pool in read(server, "pools")) == 4
    assert sum(node.get("free", {}).get("gpus", 0) for node in read(server, "nodes")) == 2
    (queue,) = [each for each in read(server, "queues") if each["name"] == "default"]
    assert queue["used"]["gpus"] == 2
    listed = json.loads(server.cli("ls", "-o", "json").stdout)["jobs"]
    assert {int(job["id"]) for job in listed if job["state"] == "running"} == set(jobs)
    end(server, *jobs)


def test_another_queue_gets_workers_of_its_own_which_go_when_idle(cluster, server):
    meet = (
        "if [ $RANK = 0 ]; then nc -l -p $MASTER_PORT -e echo met; "
        "else until nc $MASTER_ADDR $MASTER_PORT 2>/dev/null | grep .; do sleep 0.1; done; fi"
    )
    job = hold(server, "--queue", "other", "-r", 2, "--gpus", 1, script=meet)
    names = {each["metadata"]["name"] for each in pods_of(cluster, "cold")}
    assert set(nodes_of(server, job)) == names and len(names) == 2
    assert "met" in server.logs(job)
    end(server, job)
    wait_for(lambda: not pods_of(cluster, "cold"), "the idle workers to go")
    wait_for(lambda: len(objects(cluster, "secrets")) == 1, "their Secrets to go")
    assert len(ready_workers(server, "warm")) == 1


@pytest.mark.parametrize("fate", ["drained", "crashed"])
def test_a_lost_worker_is_replaced_and_its_job_restarts(cluster, server, fate):
    job = hold(server, script="echo attempt $BERTH_ATTEMPT")
    (first,) = nodes_of(server, job)
    if fate == "drained":
        cluster.kubectl("drain", "node1", "--delete-emptydir-data")
        cluster.kubectl("uncordon", "node1")
    else:
        server.cli("exec", job, "--", "sh", "-c", "kill -9 $(pidof ld.so)", check=False)
    wait_for(lambda: "attempt 1" in server.logs(job), "the second attempt", timeout=120)
    assert nodes_of(server, job) != [first]
    assert server.job(job)["attempts"][0]["replicas"][0]["reason"] == "lost"
    wait_for(lambda: len(pods_of(cluster, "warm")) == 1, "the first worker's pod to go")
    end(server, job)


def test_the_cleaner_removes_only_this_installs_strays(cluster, server):
    (worker,) = pods_of(cluster, "warm")
    prefix, labels = worker["metadata"]["name"][:-6], worker["metadata"]["labels"]
    for name, changes in {
        "others": {"berth.dev/server": "another"},
        "plainx": dict.fromkeys(labels, "none"),
        "strays": {},
    }.items():
        marks = labels | {"berth.dev/machine": prefix + name} | changes
        idle = pod(prefix + name, labels=marks, schedulingGates=[{"name": "test.berth.dev/idle"}])
        idle["metadata"]["namespace"] = "berth"
        cluster.apply(idle)

    def left():
        names = {each["metadata"]["name"] for each in objects(cluster, "pods")}
        return {name for name in ("others", "plainx", "strays") if prefix + name in names}

    wait_for(lambda: "strays" not in left(), "the stray to go")
    assert left() == {"others", "plainx"}
