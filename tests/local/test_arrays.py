"""Arrays, dependencies and roles on the local backend."""

import json
import os
import subprocess

from harness import BUILD, REPOSITORY, wait_for

GATE = "until [ -e open ]; do sleep 0.02; done"


def lists(server, number):
    array = server.job(number)["array"]
    return {state: indices["list"] for state, indices in array.items() if indices["count"]}


def listed(server, *flags):
    return json.loads(server.cli("ls", *flags, "-o", "json").stdout)["jobs"]


def test_each_index_runs_once_and_has_its_own_log(server):
    done = server.cli("run", "--array", "1,5,10-14:2", "--command", "echo is $BERTH_ARRAY_INDEX")
    expected = {f"[{index}] is {index}" for index in (1, 5, 10, 12, 14)}
    assert sorted(done.stdout.splitlines()) == sorted(expected)
    assert sorted(server.logs(1).splitlines()) == sorted(expected)
    assert server.logs("1_12") == server.logs(1, "--index", 12) == "is 12\n"
    assert lists(server, 1) == {"succeeded": "1,5,10,12,14"}
    assert server.job("1_5")["task"] == {"array": "1", "index": 5}
    assert server.cli("show", "1_5").stdout.split()[1] == "1_5"
    assert "2" in server.cli("logs", "1_2", check=False).stderr

    (row,) = server.cli("ls").stdout.splitlines()[1:]
    assert "5 succeeded" in row
    tasks = [row.split()[0] for row in server.cli("ls", 1).stdout.splitlines()[1:]]
    assert tasks == ["1_1", "1_5", "1_10", "1_12", "1_14"]
    assert listed(server, "--array", 1) == listed(server, 1)
    assert "not an array" in server.cli("ls", server.submit("true"), check=False).stderr


def test_the_tasks_of_a_gang_array_are_told_apart(server):
    lines = server.cli("run", "-a", "0-1", "-r", 2, "--label", "printf", "hi").stdout.splitlines()
    assert sorted(lines) == ["[0/0] hi", "[0/1] hi", "[1/0] hi", "[1/1] hi"]


def test_a_hundred_thousand_indices_are_one_record_and_keep_to_their_throttle(server):
    number = server.submit("--array", "0-99999%3", "--command", f"echo up; {GATE}")
    wait_for(lambda: lists(server, number) == {"running": "0-2", "waiting": "3-99999"})
    assert len(listed(server, "--all")) == 1 and len(listed(server, number)) == 3
    assert "3 running, 99997 waiting" in server.cli("ls").stdout
    assert server.cli("show", f"{number}_99999").stdout.split()[1:5] == [
        "1_99999",
        "(echo)",
        "State",
        "queued:",
    ]

    server.cli("cancel", number, "--index", "1,4-99989")
    after = {"running": "0,2-3", "waiting": "99990-99999", "cancelled": "1,4-99989"}
    wait_for(lambda: lists(server, number) == after, "the next index to start")
    server.kill()
    server.start()
    assert lists(server, number) == after
    assert "99987: 1,4-99989" in server.cli("show", number).stdout

    (server.folder / "open").touch()
    assert server.cli("wait", f"{number}_99999").returncode == 0
    server.wait(number)
    assert lists(server, number) == {"succeeded": "0,2-3,99990-99999", "cancelled": "1,4-99989"}


def test_what_failed_is_requeued_by_index(server):
    script = "echo try $BERTH_ATTEMPT; [ -e fixed ] || [ $((BERTH_ARRAY_INDEX % 2)) = 0 ] || exit 3"
    failed = server.cli("run", "--array", "0-5", "--command", script, check=False)
    assert failed.returncode == 3
    assert lists(server, 1) == {"succeeded": "0,2,4", "failed": "1,3,5"}
    assert len(listed(server, 1, "--status", "failed")) == 3
    (server.folder / "fixed").touch()

    server.cli("requeue", "1_3")
    assert server.cli("wait", 1, check=False).returncode == 3
    assert lists(server, 1) == {"succeeded": "0,2-4", "failed": "1,5"}
    server.cli("requeue", 1)
    assert server.cli("wait", 1).returncode == 0
    assert [server.logs(f"1_{i}") for i in (0, 3, 5)] == ["try 0\n", *["try 0\ntry 1\n"] * 2]


def test_each_task_has_its_own_retries(server):
    script = "echo $BERTH_ATTEMPT; [ $BERTH_ATTEMPT -ge $BERTH_ARRAY_INDEX ]"
    done = server.cli("run", "--array", "0-2", "--retries", 1, "--command", script, check=False)
    assert "job 1_1 restarts after attempt 0" in done.stderr and "1_0" not in done.stderr
    assert lists(server, 1) == {"succeeded": "0-1", "failed": "2"}


def test_an_array_is_held_released_and_cancelled_whole(server):
    blocker = server.submit("--cpu", 64, "sleep", 600)
    number = server.submit("--array", "0-999%2", "sleep", 600)
    server.cli("hold", number)
    server.cli("cancel", blocker)
    server.cli("run", "true")
    assert lists(server, number) == {"waiting": "0-999"}
    server.cli("release", number)
    wait_for(lambda: lists(server, number).get("running") == "0-1")
    server.cli("update", f"{number}_1", "--time", "2h")
    assert server.job(f"{number}_1")["spec"]["time"] == "2h"
    server.cli("cancel", number)
    assert server.cli("wait", number, check=False).returncode == 130
    assert lists(server, number) == {"cancelled": "0-999"}


def test_bad_arrays_and_dependencies_name_their_flag(server):
    for flag, value in [("array", "5-1"), ("array", "0-9%0"), ("after", "41"), ("after", "ok:x")]:
        refusal = server.cli("submit", f"--{flag}", value, "true", check=False)
        assert (refusal.returncode, f"--{flag}: " in refusal.stderr) == (1, True), refusal.stderr
    plain = server.submit("sleep", 600)
    assert server.cli("cancel", plain, "--index", 0, check=False).returncode == 1
    assert server.job(plain)["state"] not in ("stopping", "cancelled")


def test_dependencies_follow_the_outcome(server):
    good, bad = (server.submit("--command", f"{GATE}; exit {code}") for code in (0, 1))
    meetable = [f"{good}", f"failure:{bad}", f"any:{bad}", f"success:{good},any:{bad}"]
    hopeless = [f"{bad}", f"failure:{good}", f"{good},{bad}"]
    jobs = {after: server.submit("--after", after, "true") for after in meetable + hopeless}
    chained = server.submit("--after", jobs[f"{bad}"], "true")
    assert server.cli("run", "true").returncode == 0
    server.restart()
    assert {server.job(number)["state"] for number in jobs.values()} == {"queued"}
    assert json.loads(server.cli("why", jobs[f"{good}"], "-o", "json").stdout)["waitsFor"] == ["1"]

    (server.folder / "open").touch()
    assert {server.wait(jobs[after])["state"] for after in meetable} == {"succeeded"}
    for number in [*(jobs[after] for after in hopeless), chained]:
        job = server.wait(number)
        assert job["state"] != "succeeded" and not job["attempts"]
        assert "depend" in job["reason"]
    assert server.cli("run", "--after", good, "echo", "late").stdout == "late\n"


def test_a_job_ends_with_the_role_that_it_names(server):
    roles = [
        {"name": "server", "command": "touch up; sleep 600"},
        {
            "name": "worker",
            "replicas": 2,
            "command": "until [ -e up ]; do sleep 0.02; done; echo $BERTH_HOSTS_SERVER",
        },
    ]
    spec = json.dumps({"roles": roles})
    done = server.cli("run", "-f", "-", "--complete-when", "worker", "--label", input=spec)
    assert sorted(line.split("] ")[0] for line in done.stdout.splitlines()) == [
        "[worker 0",
        "[worker 1",
    ]
    replicas = server.job(1)["attempts"][0]["replicas"]
    assert [replica["reason"] for replica in replicas] == ["stopped", "exited", "exited"]
    typo = server.cli("submit", "-f", "-", "--complete-when", "wroker", input=spec, check=False)
    assert "--complete-when: " in typo.stderr


def test_the_example_sweeps_and_reports(server):
    env = server.environment({"PATH": f"{BUILD}:{os.environ['PATH']}"})
    output = subprocess.check_output(
        [REPOSITORY / "examples/sweep.sh"], env=env, text=True, timeout=120
    )
    assert "[5] trial 5 scored 11\n" in output and output.count("scored") == 12
    assert "every trial succeeded\n" in output
    (alarm,) = (job for job in listed(server, "--all") if job["name"] == "alarm")
    assert not server.wait(alarm["id"])["attempts"]
