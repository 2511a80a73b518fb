"""Jobs that look after themselves on the local backend, as their users see them."""

import pytest

from harness.server import read_until

MACHINE = {"name": "box", "cpu": 8, "memory": "16Gi", "gpus": 0}


@pytest.fixture
def server(make_server):
    return make_server(config={"machine": MACHINE})


def reasons(job):
    return [attempt["reason"] for attempt in job["attempts"]]


def node(server):
    return server.nodes()[0]


def test_the_whole_gang_is_retried_and_run_says_why(server):
    script = (
        "echo $BERTH_ATTEMPT; [ $BERTH_ATTEMPT = 2 ] && exit; [ $RANK = 1 ] && exit 7; sleep 600"
    )
    done = server.cli("run", "-r", 2, "--retries", 3, "--command", script)
    assert done.stdout.endswith("2\n2\n")
    remarks = [line for line in done.stderr.splitlines() if "restarts" in line]
    assert [line.split(": ")[1] for line in remarks] == [
        f"job 1 restarts after attempt {n}" for n in (0, 1)
    ]
    assert all("rank 1" in line and "7" in line for line in remarks)
    job = server.job(1)
    assert (job["retriesUsed"], job["restarts"], len(job["attempts"])) == (2, 0, 3)
    assert server.logs(1, "--attempt", 1, "--rank", 1) == "1\n"
    assert server.cli("logs", 1).stderr.splitlines() == remarks
    shown = server.cli("show", 1).stdout
    assert "2 of 3 used" in shown
    attempts = shown.split("CAUSE\n")[1].split("\n\n")[0].splitlines()
    assert [("box" in row, "rank 1" in row) for row in attempts] == [
        (True, True),
        (True, True),
        (True, False),
    ]


def test_retries_run_out_and_silent_restarts_are_told(server):
    done = server.cli("run", "--retries", 2, "--command", "exit 5", check=False)
    assert (done.returncode, done.stderr.count("restarts after")) == (5, 2)
    assert len(server.job(1)["attempts"]) == 3


def test_a_retry_goes_before_the_jobs_that_waited(server):
    script = "echo retried >>order; until [ -e open ]; do sleep 0.02; done; [ $BERTH_ATTEMPT = 1 ]"
    first = server.submit("--cpu", 8, "--retries", 1, "--command", script)
    second = server.submit("--cpu", 8, "--command", "echo other >>order")
    (server.folder / "open").touch()
    server.cli("wait", first, second)
    assert (server.folder / "order").read_text().split() == ["retried", "retried", "other"]


def test_a_silent_job_is_restarted_and_a_talking_one_is_not(server):
    script = "echo $BERTH_ATTEMPT; [ $BERTH_ATTEMPT = 1 ] || sleep 600"
    talking = server.submit(
        "--stall-timeout", "2s", "--command", "for i in $(seq 30); do echo; sleep 0.1; done"
    )
    done = server.cli("run", "--stall-timeout", "1s", "--retries", 1, "--command", script)
    assert done.stdout == "0\n1\n"
    assert "restarts after attempt 0" in done.stderr
    assert reasons(server.job(2))[0] == "stalled"
    assert reasons(server.wait(talking)) == reasons(server.job(2))[1:]


def test_the_warning_comes_before_the_time_limit_to_those_that_handle_it(server):
    script = "trap 'echo saved' USR1; trap 'echo stopped; exit' TERM; sleep 600 & wait; "
    script += "kill -0 $! && echo spared; wait"
    flags = ["--time", "3s", "--warn-signal", "USR1", "--warn-before", "1s"]
    done = server.cli("run", *flags, "--command", script, check=False)
    assert (done.returncode, done.stdout) == (124, "saved\nspared\nstopped\n")


def test_a_victim_is_warned_and_its_clean_exit_is_still_an_eviction(server):
    script = "trap 'echo saved; exit 0' USR1; echo up $BERTH_ATTEMPT; "
    script += "[ $BERTH_ATTEMPT = 1 ] || { sleep 600 & wait; }"
    flags = ["--cpu", 8, "--preemptible", "--warn-signal", "USR1"]
    with server.spawn("run", *flags, "--command", script) as run:
        read_until(run.stdout, b"up 0\n")
        urgent = server.submit("--cpu", 8, "--priority", 10, "sleep", 600)
        read_until(run.stderr, b"job 1 restarts after attempt 0")
        server.wait(urgent, "running")
        server.cli("cancel", urgent)
        assert run.communicate(timeout=60)[0] == b"saved\nup 1\n"
        assert run.returncode == 0
    job = server.job(1)
    assert (reasons(job)[0], job["retriesUsed"]) == ("evicted", 0)


def test_requeue_restarts_a_job_that_runs_or_has_ended(server):
    number = server.submit("--command", "echo $BERTH_ATTEMPT; [ $BERTH_ATTEMPT != 0 ] || sleep 600")
    with server.spawn("logs", "-f", number) as logs:
        read_until(logs.stdout, b"0\n")
        server.cli("requeue", number)
        output, remarks = logs.communicate(timeout=60)
    assert output == b"1\n" and b"restarts after attempt 0" in remarks
    server.cli("requeue", number)
    server.cli("wait", number)
    assert server.logs(number) == "0\n1\n2\n"
    assert server.job(number)["retriesUsed"] == 0


def test_a_drained_node_finishes_its_work_and_takes_no_more(server):
    running = server.submit("sleep", 600)
    server.wait(running, "running")
    partly = server.cli("nodes", "drain", "bx", "box", "--reason", "Xid 79", check=False)
    assert partly.returncode == 1 and "bx" in partly.stderr
    waiting = server.submit("true")
    server.restart()
    row = server.cli("nodes").stdout.splitlines()[1]
    assert row.split()[:2] == ["box", "drained"] and "Xid 79" in row
    assert [server.job(number)["state"] for number in (running, waiting)] == ["running", "queued"]
    server.cli("nodes", "resume", "box")
    server.cli("wait", waiting)
    assert (node(server)["state"], len(server.job(running)["attempts"])) == ("ready", 1)


def test_a_drain_that_evicts_spends_no_retry(server):
    script = "echo $BERTH_ATTEMPT; [ $BERTH_ATTEMPT = 1 ] || sleep 600"
    with server.spawn("run", "--command", script) as run:
        read_until(run.stdout, b"0\n")
        server.cli("nodes", "drain", "box", "--evict")
        assert b"drain" in read_until(run.stderr, b"1st in queue")
        server.cli("nodes", "resume", "box")
        assert run.communicate(timeout=60)[0] == b"1\n"
    assert (server.job(1)["state"], server.job(1)["retriesUsed"]) == ("succeeded", 0)


def test_an_excluded_node_is_never_used(server):
    refusal = server.cli("submit", "--exclude", "box", "true", check=False)
    assert refusal.returncode == 1 and "exclude" in refusal.stderr
