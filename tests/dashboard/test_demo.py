"""berth demo, explored as a visitor would."""

import collections
import json
import signal
import subprocess

import pytest

from harness import BUILD, wait_for
from harness.demo import serve

NOTICE = "berth: this is a demo: its nodes and jobs are simulated\n"


@pytest.fixture(scope="module")
def demo():
    with serve() as started:
        yield started


def test_it_says_that_it_is_simulated(demo):
    assert "SIMULATED" in demo.welcome
    assert f"http://{demo.rest.address}/#token={demo.rest.token}\n" in demo.welcome
    assert demo.rest.get("/v1/server")["backend"] == "simulated"
    assert demo.cli("queues").stderr == NOTICE


def test_every_view_has_something_to_show_at_once(demo):
    nodes = demo.rest.get("/v1/nodes")["nodes"]
    states = collections.Counter(node["state"] for node in nodes)
    assert states["drained"] == 1 and states["quarantined"] >= 1 and len(nodes) == 96
    assert len(demo.rest.get("/v1/pools")["pools"]) == 3
    assert len(demo.rest.get("/v1/usage?by=day")["usage"]) >= 28

    jobs = demo.jobs("--all")
    assert {job["state"] for job in jobs} >= {"held", "queued", "running", "succeeded", "failed"}
    assert len({job["owner"] for job in jobs}) > 10 and any("array" in job for job in jobs)
    ends = {attempt["reason"] for job in jobs for attempt in job["attempts"]}
    assert ends >= {"completed", "exited", "out_of_memory", "time_limit", "lost"}
    assert demo.rest.get("/v1/audit?method=Evict")["entries"]
    wait_for(lambda: demo.rest.get("/v1/bookings?reserved=true")["bookings"], "a reservation")
    crashed = next(job for job in jobs if job["reason"] == "exited" and "array" not in job)
    assert "Traceback" in demo.cli("logs", crashed["id"]).stderr


def test_it_lives_by_itself(demo):
    with demo.rest.open("GET", "/v1/events") as events:
        wanted = {"queued", "running"}
        while wanted:
            wanted.discard(json.loads(events.readline()).get("state"))
    oldest = demo.jobs("--status", "running", "--queue", "vision")[-1]["id"]
    before = demo.cli("logs", oldest).stdout

    def grown():
        now = demo.cli("logs", oldest).stdout
        return now != before or demo.rest.get(f"/v1/jobs/{oldest}")["state"] != "running"

    wait_for(grown, "more output")
    assert before.startswith("[simulated]")


def test_a_visitors_job_is_scheduled_and_never_executed(demo):
    trace = demo.user.folder / "executed"
    command = f"touch {trace}; sleep 1; exit 3"
    done = demo.cli("run", "-r", 2, "--cpu", 1, "--command", command, check=False)
    assert done.returncode == 3 and "Nothing is executed" in done.stdout
    assert "rank 1 is on" in done.stdout and not trace.exists()

    job = int(demo.cli("submit", "--image", "team/a:1", "--", "sleep", 500).stdout)
    refused = demo.cli("exec", job, "--", "touch", trace, check=False)
    assert refused.returncode == 125 and "no process to enter" in refused.stderr
    demo.cli("cancel", job)
    assert demo.cli("wait", job, check=False).returncode == 130 and not trace.exists()


def test_replicas_that_leave_their_port_to_berth_each_get_one(demo):
    job = demo.rest.submit("sleep 500", replicas=2, port=0)
    ranks = demo.rest.get(f"/v1/jobs/{job}/wait?ready=true")["ranks"]
    assert len({rank["port"] for rank in ranks} - {0}) == 2
    demo.cli("cancel", job)


def test_search_finds_names_among_all_jobs(demo):
    everyone = [job for job in demo.jobs("--all") if "pretrain" in job["name"]]
    found = [job["id"] for job in demo.jobs("--search", "retrain")]
    assert len(everyone) > 10 and found[-len(everyone) :] == [job["id"] for job in everyone]
    assert [job["id"] for job in demo.jobs("--search", "retrain", "-n", 3)] == found[:3]
    assert demo.jobs("--search", "no such name") == []
    assert demo.cli("ls", "--search", "", check=False).returncode == 2


@pytest.mark.parametrize("end", [signal.SIGINT, signal.SIGHUP])
def test_it_takes_a_size_and_leaves_nothing_behind(end):
    with serve("--nodes", 33, "--jobs", 2500, "--seed", 7) as demo:
        assert len(demo.rest.get("/v1/nodes")["nodes"]) == 33
        assert int(demo.jobs("-n", 1)[0]["id"]) >= 2500
        assert list(demo.user.folder.glob("berth-demo-*/berth.db"))
        demo.process.send_signal(end)
        assert demo.process.wait(60) == 0
        assert list(demo.user.folder.rglob("*")) == [demo.user.state]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--nodes", "3"], "--nodes is from 32"),
        (["--jobs", "-1"], "not a whole number"),
        (["--jobs", "2000000"], "--jobs is at most"),
        (["--listen", "8400"], "not HOST:PORT"),
        (["--listen", ":8400"], "--insecure"),
        (["--insecure"], "leave it out"),
    ],
)
def test_wrong_flags_are_refused(flags, message):
    command = [BUILD / "berth", "demo", *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and message in done.stderr
