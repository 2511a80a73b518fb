"""sbatch scripts and MPI programs on three real kubelets, with only the chart's permissions."""

import base64
import json

import pytest

from harness import Server, wait_for
from harness.real_kubelets import IMAGE, real_cluster
from harness.sbatch import (
    MPIS,
    build_allreduce,
    check_common_styles,
    check_warning_and_requeue,
    expected_sums,
    sums,
    write_script,
)

NODES = ["node1", "node2", "node3"]
# The image has only busybox. These lend it the host's bash, Python and MPI.
LENT = {"usr": "/usr", "alternatives": "/etc/alternatives", "openmpi": "/etc/openmpi"}
HOST = {
    "volumes": [{"name": name, "hostPath": {"path": path}} for name, path in LENT.items()],
    "containers": [
        {
            "name": "main",
            "volumeMounts": [
                {"name": name, "mountPath": path, "readOnly": True} for name, path in LENT.items()
            ],
        }
    ],
}
CONFINED = {
    "securityContext": {"runAsUser": 1234, "runAsNonRoot": True},
    "containers": [{"name": "main", "securityContext": {"readOnlyRootFilesystem": True}}],
}


@pytest.fixture(scope="module")
def cluster():
    with real_cluster(len(NODES)) as kubelets:
        kubelets.apply_chart_rules({}, "berth")
        kubelets.offer({"nvidia.com/gpu": "2"}, *NODES)
        yield kubelets


@pytest.fixture(scope="module")
def server(cluster):
    templates = {"host": HOST, "confined": CONFINED}
    config = {
        "queues": [{"name": "default", "templates": list(templates), "defaults": {"image": IMAGE}}],
        "templates": [{"name": name, "spec": spec} for name, spec in templates.items()],
        "scheduling": {"grace": "5s"},
    }
    kubeconfig = cluster.kubeconfig("berth", "berth")
    with Server("--kubeconfig", kubeconfig, prefix=cluster.prefix, config=config) as shared:
        yield shared
        print(shared.log())


def test_scripts_in_the_common_styles_run(server):
    check_common_styles(server, "--template", "host")


@pytest.mark.parametrize("mpi", MPIS)
def test_an_all_reduce_across_three_pods(server, tmp_path, mpi):
    flags = ["--mpi", "-r", 3, "--gpus", 2, "--cpu", "0.05", "--template", "host"]
    command = [f"mpirun.{mpi}", f"./{mpi}"]
    number = server.submit(*flags, "--sync", build_allreduce(tmp_path), "--", *command)
    job = server.wait(number, timeout=300)
    assert sums(server.logs(number)) == expected_sums([0, 0, 1, 1, 2, 2]), server.logs(number)
    assert job["state"] == "succeeded"
    assert sorted(replica["node"] for replica in job["attempts"][0]["replicas"]) == NODES


def test_a_warned_script_requeues_itself(server):
    check_warning_and_requeue(server, "--template", "confined")


def test_the_secret_stays_hidden_outlives_the_server_and_goes_with_the_job(cluster, server):
    text = """
        #SBATCH -N3
        echo up; until [ -e $BERTH_GANG/go ]; do sleep 0.1; done
        srun sh -c '[ $(hostname) = $SLURMD_NODENAME ] && env'
        echo "nodes $SLURM_JOB_NODELIST"
        srun sh -c 'trap "sleep 0.3; echo saved; exit" TERM; echo ready; sleep 1000 & wait'
        """
    number = server.submit("--cpu", "0.05", write_script(server.folder, text))
    wait_for(lambda: "up" in server.logs(number), "the script to start", timeout=180)
    selected = ["-n", "berth", "-l", f"berth.dev/job={number}"]
    (secret,) = cluster.get("secrets", *selected)["items"]
    key = base64.b64decode(secret["data"]["main"])[8:40]
    server.kill()
    server.start()
    wait_for(
        lambda: not server.cli("exec", number, "touch", "/berth/gang/go", check=False).returncode
    )
    wait_for(lambda: server.logs(number).count("ready") == 3, "the tasks")

    objects = cluster.kubectl("get", "pods,configmaps,services", *selected, "-o", "json")
    shown = objects + json.dumps(server.job(number)) + server.logs(number) + server.log()
    for form in (key.hex(), base64.b64encode(key).decode()[:40], secret["data"]["main"][12:52]):
        assert form not in shown
    assert "nodes main-[0-2]" in shown and shown.count("SLURMD_NODENAME=main-") == 3

    # A cancellation gives the tasks of every pod their grace.
    server.cli("cancel", number)
    server.wait(number, "cancelled")
    assert server.logs(number).count("saved") == 3
    wait_for(lambda: not cluster.get("secrets", *selected)["items"], "the Secret to go")
