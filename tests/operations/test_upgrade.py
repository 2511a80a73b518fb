"""The programs are replaced on disk, as a package manager does it, while jobs run."""

import shutil

import pytest

from harness import BUILD, Server, wait_for
from harness.chart import chart_kubeconfig
from harness.cluster import Cluster, node
from harness.replicated import Pair

PODS = "/api/v1/namespaces/berth/pods"


@pytest.fixture
def install(tmp_path):
    """Each call puts other files under the same names, and returns berthd's path."""
    versions = []

    def replace():
        versions.append(len(versions))
        for name in ("berth-shim", "berthd"):
            draft = shutil.copy(BUILD / name, tmp_path / "draft")
            with draft.open("ab") as file:
                file.write(bytes(versions))
            draft.rename(tmp_path / name)
        return tmp_path / "berthd"

    yield replace
    (tmp_path / "berthd").unlink()


def test_processes_go_on(install, tmp_path):
    server = Server(config={"machine": {"cpu": 8, "memory": "32Gi", "gpus": 0}})
    server.command[0] = install()
    command = [
        "--",
        "sh",
        "-c",
        f"echo $$; until [ -e {tmp_path}/go ]; do sleep 0.05; done; echo $$",
    ]
    with server:
        jobs = [server.submit("-r", "2", *command)]
        server.wait(jobs[0], "running")
        install()
        # The old server starts this one with the new supervisor.
        jobs.append(server.submit("-r", "2", *command))
        server.wait(jobs[1], "running")
        server.restart()
        (tmp_path / "go").touch()
        for job in jobs:
            assert len(server.wait(job, "succeeded")["attempts"]) == 1
            pids = server.logs(job).split()
            assert (len(pids), len(set(pids))) == (4, 2)


def test_pods_go_on_while_each_server_is_restarted(install, postgres):
    with Cluster() as cluster:
        cluster.create(node("n1"))
        pair = Pair(postgres.new_database(), "--kubeconfig", chart_kubeconfig(cluster))
        program = install()
        for member in pair.members:
            member.command[0] = program

        def bound():
            pods = cluster.call("GET", PODS)["items"]
            return [pod["metadata"] for pod in pods if pod["spec"].get("nodeName")]

        def submit():
            return int(pair.cli("submit", "--image", "localhost/absent:1", "--", "work").stdout)

        with pair:
            job = submit()
            [before] = wait_for(bound, "the job's pod")
            state = {"name": "main", "image": "absent", "ready": True, "state": {"running": {}}}
            status = {"status": {"phase": "Running", "containerStatuses": [state]}}
            before = cluster.call("PATCH", f"{PODS}/{before['name']}/status", status)["metadata"]
            wait_for(lambda: pair.job(job)["state"] == "running", "the job to run")
            install()
            for member in reversed(pair.settle()):
                member.restart()
                pair.settle()
            submit()
            wait_for(lambda: len(bound()) == 2, "the new leader to schedule")
            assert before in bound()
            after = pair.job(job)
            assert (after["state"], len(after["attempts"])) == ("running", 1)
            assert "holds the Lease kube-system" not in pair.log()
