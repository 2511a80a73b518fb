"""Jobs that flood their output, and readers that do not keep up."""

import contextlib
import os
import re
import subprocess

import pytest

from harness import need, wait_for
from harness.rest import Rest

MIB = 1 << 20
MACHINE = {"machine": {"cpu": 64, "memory": "256Gi", "gpus": 0}}
CAPPED = {"limits": {"output": "2Mi"}}
FLOOD = "echo first; head -c {} /dev/zero; echo last"


def disk_use(folder):
    return int(subprocess.run(["du", "-sk", folder], capture_output=True).stdout.split()[0]) * 1024


@pytest.mark.parametrize("place", ["server", "agent"])
def test_of_a_flood_both_ends_are_kept_and_the_job_goes_on(make_server, make_agent, place):
    if place == "server":
        server = make_server(config=MACHINE | CAPPED)
    else:
        server = make_server("--grpc-listen", "127.0.0.1:0", "--backend", "none", config=CAPPED)
        make_agent(server, "box")
    job = server.submit("--command", FLOOD.format(100 * MIB))
    [warning] = server.wait(job, "succeeded")["warnings"]
    assert "limits.output" in warning and warning in server.cli("show", job).stdout

    for flags in [], ["--rank", 0, "--label"]:
        logs = server.cli("logs", job, *flags)
        assert "first\n" in logs.stdout[:20] and logs.stdout.endswith("last\n")
        assert 1.5 * MIB < len(logs.stdout) <= 2 * MIB
        notice = re.fullmatch(
            r"\nberth: (\d+) bytes of output were removed .*output\n", logs.stderr
        )
        assert int(notice[1]) + logs.stdout.count("\0") == 100 * MIB
    server.stop()
    assert disk_use(server.state) < 20 * MIB


def test_others_run_while_a_gang_floods_and_its_readers_stall(make_server):
    server = make_server(config=MACHINE | CAPPED)
    api = Rest(server)
    flood = api.submit("cat /dev/zero", replicas=8, cpu=0.1)
    with contextlib.ExitStack() as readers:
        for _ in range(20):
            readers.enter_context(api.open("GET", f"/v1/jobs/{flood}/logs?follow=true"))
        for number in range(5):
            assert api.output(api.submit(f"echo {number}")) == f"{number}\n".encode()
        # Each replica's shim holds up to 8Mi, and the rest is the database.
        assert disk_use(server.state) < 150 * MIB
        assert api.get(f"/v1/jobs/{flood}")["state"] == "running"
        api.post(f"/v1/jobs/{flood}/cancel")
        server.wait(flood, "cancelled")


def test_stalled_readers_hold_little_of_what_they_have_yet_to_read(make_server):
    # The sanitizer would keep what is freed.
    options = os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=1"
    server = make_server(config=MACHINE, env={"ASAN_OPTIONS": options})
    api = Rest(server)
    job = api.submit(f"head -c {30 * MIB} /dev/zero")
    server.wait(job, "succeeded")
    before = server.memory("RssAnon")
    with contextlib.ExitStack() as readers:
        raw = {"Accept": "text/plain"}
        opened = [api.open("GET", f"/v1/jobs/{job}/logs", headers=raw) for _ in range(40)]
        replies = [readers.enter_context(each) for each in opened]
        assert len(replies[0].read()) == 30 * MIB
        assert server.memory("RssAnon") - before < 40 * 3 * MIB


def test_without_a_server_a_flood_leaves_room_on_the_disk(make_server, tmp_path):
    need(os.geteuid() == 0, "mounting a small disk needs root")
    mount = 'mount -t tmpfs -o size=40m none "$0" && echo && exec cat'
    (disk := tmp_path / "disk").mkdir()
    with contextlib.ExitStack() as cleanup:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = subprocess.Popen(["unshare", "--mount", "sh", "-c", mount, disk], **pipes)
        cleanup.enter_context(holder).stdout.readline()
        seen_from_here = f"/proc/{holder.pid}/root{disk}"
        server = make_server(config=MACHINE | CAPPED)
        server.stop()
        with contextlib.suppress(FileNotFoundError):
            (server.state / "replicas").rmdir()
        (server.state / "replicas").symlink_to(seen_from_here)
        server.start()
        go = tmp_path / "go"
        script = f"until [ -e {go} ]; do sleep 0.02; done; {FLOOD.format(60 * MIB)}"
        job = server.submit("--command", script)
        server.wait(job, "running")
        server.stop()
        go.touch()

        readings = []

        def is_held_back():
            room = os.statvfs(seen_from_here)
            readings.append(room.f_bavail * room.f_frsize)
            return readings[-1] < 4 * MIB and readings[-5:] == readings[-1:] * 5

        wait_for(is_held_back, "the flood to be held back")
        assert readings[-1] > 3 * MIB
        server.start()
        server.wait(job, "succeeded")
        assert server.logs(job).endswith("last\n")
