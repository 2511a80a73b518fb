"""The local backend when the server or a shim is killed."""

import http.client
import json
import os
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_for
from harness.processes import ESCAPING_TREE, alive, wait_for_tree
from harness.rest import Rest
from harness.seeds import rounds, seeded

CONFIG = {"machine": {"cpu": 12}, "scheduling": {"grace": "0.3s"}}


def test_a_job_that_ends_with_no_server_keeps_its_output_and_code(server):
    script = "echo $$ > pid; echo before; until [ -e go ]; do sleep 0.02; done; echo after; exit 5"
    number = server.submit("--", "sh", "-c", script)
    wait_for(lambda: server.logs(number), "output")
    server.kill()
    (server.folder / "go").touch()
    wait_for(lambda: not alive([int((server.folder / "pid").read_text())]), "the job to end")
    server.start()
    assert server.wait(number)["exitCode"] == 5
    assert server.logs(number) == "before\nafter\n"


def test_an_adopted_job_holds_its_room_and_can_be_cancelled(make_server):
    server = make_server(config=CONFIG)
    first = server.submit("--cpu", 12, "--", "sh", "-c", f"{ESCAPING_TREE}; wait")
    tree = wait_for_tree(server.folder)
    server.kill()
    server.start()
    second = server.submit("--", "true")
    assert server.job(second)["state"] == "queued"
    assert alive(tree) == tree
    server.cli("cancel", first)
    server.wait(second, "succeeded")
    assert not alive(tree)


def test_the_time_limit_holds_with_no_server(make_server):
    server = make_server(config=CONFIG)
    number = server.submit("--time", "2s", "--", "sh", "-c", f"{ESCAPING_TREE}; wait")
    tree = wait_for_tree(server.folder)
    server.kill()
    wait_for(lambda: not alive(tree), "the job's processes to end")
    server.start()
    assert server.wait(number)["exitCode"] == 124


@pytest.mark.parametrize("server_down", [False, True])
@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGTERM])
def test_a_replica_is_lost_with_its_shim_and_its_job_restarts(make_server, sent, server_down):
    server = make_server(config=CONFIG)
    script = f"[ $BERTH_ATTEMPT = 0 ] || exit 0; echo $PPID; {ESCAPING_TREE}; wait"
    number = server.submit("--", "sh", "-c", script)
    tree = wait_for_tree(server.folder)
    shim = int(wait_for(lambda: server.logs(number), "output"))
    if server_down:
        server.kill()
    os.kill(shim, sent)
    if server_down:
        server.start()
    lost, _ = server.wait(number, "succeeded")["attempts"]
    assert lost["replicas"][0]["reason"] == "lost"
    assert not alive(tree)
    assert wait_for_tree(server.folder) == tree


def random_job(name, rng, runs):
    """A job's spec, its exit code, and the output of each of its replicas."""
    size = rng.choice([1, 1, 2, 4])
    # A failure would cut the output of the gang's others short.
    code = rng.randrange(1, 100) if size == 1 else 0
    lines = rng.choice([0, 3, 20_000])
    pause = rng.choice([0, 0.01, 0.1])
    script = f"echo {name} $RANK >> {runs}; seq {lines}; sleep {pause}; printf end; exit {code}"
    expected = "".join(f"{line}\n" for line in range(1, lines + 1)) + "end"
    return {"name": name, "replicas": size, "command": ["sh", "-c", script]}, code, expected


def submit_until_acknowledged(server, spec):
    def attempt():
        try:
            key = {"Idempotency-Key": spec["name"]}
            return Rest(server).post("/v1/jobs", spec, key)["job"]["id"]
        except (OSError, http.client.HTTPException):
            return None

    return wait_for(attempt, "a submission to be acknowledged")


def test_kills_at_random_instants_lose_and_repeat_nothing(make_server):
    rng = seeded()
    server = make_server(config=CONFIG)
    runs = server.folder / "runs"
    jobs = []
    with ThreadPoolExecutor(4) as clients:
        for _ in range(rounds(25)):
            for _ in range(4):
                spec, code, expected = random_job(f"job-{len(jobs)}", rng, runs)
                number = clients.submit(submit_until_acknowledged, server, spec)
                jobs.append((number, spec, code, expected))
            time.sleep(rng.uniform(0, rng.choice([0.005, 0.03, 0.15])))
            server.kill()
            server.start()

    for number, spec, code, expected in jobs:
        job = server.wait(number.result())
        assert (job["name"], job["exitCode"]) == (spec["name"], code), json.dumps(job)
        for rank in range(spec["replicas"]):
            exact = server.logs(job["id"], "--rank", rank) == expected
            assert exact, f"the output of rank {rank} of job {job['id']} differs"
    once_each = [
        f"{spec['name']} {rank}" for _, spec, *_ in jobs for rank in range(spec["replicas"])
    ]
    assert Counter(runs.read_text().splitlines()) == Counter(once_each)
    wait_for(lambda: not os.listdir(server.state / "replicas"), "the replicas' files to go")
