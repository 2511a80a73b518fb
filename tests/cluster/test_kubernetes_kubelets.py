"""The Kubernetes backend on three real kubelets, with only the chart's permissions."""

import json
import time
from pathlib import Path

import pytest

from harness import REPOSITORY, need, wait_for
from harness.real_kubelets import IMAGE, real_cluster
from harness.seeds import rounds, seeded

NODES = ["node1", "node2", "node3"]
SMALL = ["--image", IMAGE, "--cpu", "0.05"]
# Every node has one slot, so this gang fills the cluster.
ONE_PER_NODE = [*SMALL, "-r", "3", "--resources", "test.berth.dev/slot=1"]


@pytest.fixture(scope="module")
def cluster():
    with real_cluster(len(NODES)) as kubelets:
        kubelets.apply_chart_rules({}, "berth")
        # The image has only busybox, so PyTorch comes from the host.
        shared = {"/usr": "/usr", "/etc/alternatives": "/etc/alternatives"}
        kubelets.mount_everywhere("berth", shared | {"/examples": str(REPOSITORY / "examples")})
        kubelets.offer({"test.berth.dev/slot": "1"}, *NODES)
        yield kubelets


@pytest.fixture
def server(cluster, make_server):
    kubeconfig = cluster.kubeconfig("berth", "berth")
    config = {"scheduling": {"grace": "5s"}}
    yield make_server("--kubeconfig", kubeconfig, prefix=cluster.prefix, config=config)
    await_nothing_left(cluster)


def await_nothing_left(cluster):
    selected = ["pods,services,configmaps", "-n", "berth", "-l", "berth.dev/server"]
    wait_for(lambda: not cluster.get(*selected)["items"], "the jobs' objects to go")


def shell(server, script, *flags):
    return server.submit(*flags, "--", "/bin/sh", "-c", script)


def replicas(job):
    return job["attempts"][-1]["replicas"]


def test_names_resolve_at_once_and_logs_outlive_the_pods(cluster, server):
    script = """for host in $(echo $BERTH_HOSTS | tr , ' '); do
                  /bin/ping -c 1 -W 5 $host >/dev/null || exit 9
                done
                printf '%s' "$RANK of $WORLD_SIZE is $(hostname), master ${MASTER_ADDR%%.*}" """
    job = shell(server, script, *ONE_PER_NODE)
    assert sorted(each["node"] for each in replicas(server.wait(job, "succeeded"))) == NODES
    await_nothing_left(cluster)
    for rank in range(3):
        assert (
            server.logs(job, "--rank", rank).strip() == f"{rank} of 3 is main-{rank}, master main-0"
        )


def test_bytes_arrive_exactly(server):
    words = ["$(RANK)", "$$(RANK)", "$$", "$", "$(", "", "a  b", "'\"\\", "é\t€", "two\nlines"]
    value = "$(BERTH_ROLE) $$ é"
    script = """/bin/ping -c 1 $BERTH_HOSTS >/dev/null && test ! -e /var/run/secrets &&
                printf '[%s]' "$VALUE" "$NVIDIA_VISIBLE_DEVICES" "$@" """
    done = server.cli(
        "run", *SMALL, "--env", f"VALUE={value}", "--", "sh", "-c", script, "sh", *words
    )
    assert done.stdout == "".join(f"[{word}]" for word in [value, "void", *words])


def test_a_flood_of_output_arrives_whole(server):
    script = "seq 100000; head -c 3000000 /dev/zero | tr '\\0' x; echo; echo end"
    expected = "".join(f"{n}\n" for n in range(1, 100001)) + "x" * 3000000 + "\nend\n"
    same = server.cli("run", *SMALL, "--", "sh", "-c", script).stdout == expected
    assert same


def test_past_its_limit_both_ends_of_the_output_are_kept(cluster, make_server):
    kubeconfig = cluster.kubeconfig("berth", "berth")
    config = {"limits": {"output": "1Mi"}}
    server = make_server("--kubeconfig", kubeconfig, prefix=cluster.prefix, config=config)
    # No label could hold this name.
    name = "$(a), b=c / é" + "x" * 100
    script = "echo first; seq 1000 3999 | while read n; do printf '%s%996s\\n' $n; done; echo last"
    job = shell(server, script, *SMALL, "--name", name)
    assert server.wait(job, "succeeded", timeout=180)["name"] == name
    logs = server.cli("logs", job)
    assert logs.stdout.startswith("first\n1000") and logs.stdout.endswith(" \nlast\n")
    assert len(logs.stdout) <= 1 << 20 and "limits.output" in logs.stderr
    await_nothing_left(cluster)


@pytest.mark.parametrize("launcher", ["/usr/bin/python3", "/usr/bin/torchrun"])
def test_all_reduce_across_nodes(server, launcher):
    need(Path("/usr/bin/torchrun").exists(), "Debian's python3-torch is not installed")
    # Debian's torchrun fails on Python 3.11 without these.
    env = ["--env", "PET_REDIRECTS=1", "--env", "PET_TEE=1"]
    done = server.cli(
        "run", *ONE_PER_NODE, *env, "--", launcher, "/examples/allreduce.py", timeout=300
    )
    for rank in range(3):
        assert f"rank {rank} of 3: sum 6" in done.stdout


def test_only_one_gang_has_pods_at_a_time(cluster, server):
    version = json.loads(cluster.kubectl("get", "--raw", "/api/v1/pods"))["metadata"][
        "resourceVersion"
    ]
    jobs = [shell(server, "true", *ONE_PER_NODE) for _ in range(3)]
    for job in jobs:
        server.wait(job, "succeeded", timeout=120)
    await_nothing_left(cluster)

    path = f"/api/v1/namespaces/berth/pods?watch=1&timeoutSeconds=1&resourceVersion={version}"
    present, created = {}, []
    for event in map(json.loads, cluster.kubectl("get", "--raw", path).splitlines()):
        metadata = event["object"]["metadata"]
        if event["type"] == "ADDED":
            created.append(int(metadata["labels"]["berth.dev/job"]))
            present[metadata["uid"]] = created[-1]
        elif event["type"] == "DELETED":
            del present[metadata["uid"]]
        assert len(set(present.values())) <= 1
    assert created == [job for job in jobs for _ in range(3)]


def test_one_failure_stops_the_gang(server):
    script = "if [ $RANK = 1 ]; then echo broken >&2; exit 7; fi; exec sleep 600"
    job = server.wait(shell(server, script, *ONE_PER_NODE), "failed")
    assert job["exitCode"] == 7
    assert job["failure"]["replica"]["rank"] == 1
    assert job["failure"]["lastLines"] == ["broken"]
    assert [each["reason"] for each in replicas(job)] == ["stopped", "exited", "stopped"]


def test_cancel_is_graceful_and_keeps_the_last_words(server):
    script = "trap 'sleep 1; echo saved; exit' TERM; echo ready; sleep 600 & wait"
    job = shell(server, script, *SMALL, "-r", "2")
    server.wait_for_output(job, "ready", 2)
    server.cli("cancel", job)
    # The last words are written while no server runs.
    server.wait(job, "stopping")
    server.kill()
    server.start()
    server.wait(job, "cancelled")
    assert server.logs(job).count("saved") == 2


def test_the_time_limit_ends_even_a_stubborn_job(server):
    job = server.wait(shell(server, "trap '' TERM; sleep 600", *SMALL, "--time", "10s"), "failed")
    assert job["exitCode"] == 124
    assert replicas(job)[0]["signal"] == 9


def test_each_kind_of_failure_is_named(server):
    hog = "exec dd if=/dev/zero of=/dev/null bs=500M count=1"
    jobs = {
        ("start_failed", 127): server.submit(*SMALL, "--", "no-such-program"),
        ("start_failed", 126): server.submit(*SMALL, "--", "/etc/passwd"),
        ("exited", 128 + 11): shell(server, "kill -SEGV $$", *SMALL),
        ("out_of_memory", 128 + 9): shell(server, "sleep 1; " + hog, *SMALL, "--memory", "64Mi"),
    }
    for expected, number in jobs.items():
        job = server.wait(number, "failed")
        assert (job["failure"]["replica"]["reason"], job["exitCode"]) == expected
    assert job["failure"]["replica"]["message"].startswith("its limit is 64Mi")


def test_a_missing_image_is_shown_and_holds_the_whole_gang(server):
    roles = [
        {"name": "good", "image": IMAGE, "cpu": 0.05, "command": "echo ran"},
        {"name": "bad", "image": "localhost/absent:1", "cpu": 0.05, "command": "true"},
    ]
    (server.folder / "job.json").write_text(json.dumps({"roles": roles}))
    job = server.submit("-f", "job.json")
    server.wait(job, "starting")

    def both_explained():
        good, bad = (each.get("message", "") for each in replicas(server.job(job)))
        return "every replica" in good and "localhost/absent:1" in bad

    wait_for(both_explained, "the pull to fail")
    server.cli("cancel", job)
    server.wait(job, "cancelled")
    assert server.logs(job) == ""


def test_a_drain_evicts_the_pod_and_the_job_starts_again(cluster, server):
    job = shell(server, "trap 'echo bye; exit 0' TERM; echo ready; sleep 600 & wait", *SMALL)
    server.wait_for_output(job, "ready")
    node = replicas(server.job(job))[0]["node"]
    try:
        cluster.kubectl("drain", node, "--delete-emptydir-data")
    finally:
        cluster.kubectl("uncordon", node)
    wait_for(lambda: len(server.job(job)["attempts"]) == 2, "another attempt")
    [replica] = server.job(job)["attempts"][0]["replicas"]
    assert (replica["reason"], replica["exitCode"]) == ("lost", 0)
    assert "evicted" in replica["message"]
    assert server.logs(job, "--attempt", 0) == "ready\nbye\n"
    server.cli("cancel", job)


def test_killing_the_server_loses_and_repeats_nothing(server):
    chance = seeded()
    # A second run would print another identifier.
    script = """id=$(cat /proc/sys/kernel/random/uuid)
                for n in $(seq 20); do echo $id $n; sleep 0.1; done; exit %d"""
    jobs = {}
    for turn in range(rounds(8)):
        size, code = (1, turn) if turn % 2 else (3, 0)
        jobs[shell(server, script % code, *SMALL, "-r", size)] = size, code
        for longest in (0.05, 0.2, 2):
            time.sleep(chance.uniform(0, longest))
            server.kill()
            server.start()

    for number, (size, code) in jobs.items():
        job = server.wait(number, timeout=180)
        assert (job["exitCode"], len(job["attempts"])) == (code, 1), job
        for rank in range(size):
            lines = server.logs(number, "--rank", rank).splitlines()
            assert lines == [f"{lines[0].split()[0]} {n}" for n in range(1, 21)]
