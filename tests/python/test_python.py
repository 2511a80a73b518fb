"""The Python client's calls, against a real server."""

import concurrent.futures
import os
import pickle
import signal
import socket
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import berth
from harness import BUILD, REPOSITORY, wait_for
from harness.rest import Rest

LISTEN = """
import os, socket
server = socket.create_server(("", int(os.environ["BERTH_PORT"])))
while True:
    with server.accept()[0] as peer:
        if peer.recv(1):
            peer.sendall(os.environ["RANK"].encode())
"""
WORKERS = {"command": [sys.executable, "-c", LISTEN], "port": 0, "replicas": 3}


@pytest.fixture
def client(server, monkeypatch):
    monkeypatch.setenv("PATH", f"{BUILD}:{os.environ['PATH']}")
    return berth.Client(state=server.state)


def output(client, job, **filters):
    return [line.text for line in client.logs(job, follow=True, **filters)]


def states(client):
    return [job.state for job in client.list()]


def test_a_job_runs_and_is_described_in_pythons_types(client):
    before = datetime.now(UTC)
    job = client.submit(command="echo $RANK", replicas=2, cpu=0.25, time=timedelta(minutes=90))
    ended = client.wait(job)
    assert (ended.id, ended.state, ended.exit_code, ended.totals.cpu) == (1, "succeeded", 0, 0.5)
    assert before <= ended.submit_time <= ended.end_time <= datetime.now(UTC)
    assert (ended.spec["time"], ended.spec["roles"][0]["replicas"]) == ("5400s", 2)
    assert ended.failure is None and ended == client.get(1) == client.get("1")
    assert sorted((line.rank, str(line)) for line in client.logs(job)) == [(0, "0"), (1, "1")]
    assert output(client, job, rank=1) == ["1"]


@pytest.mark.parametrize("padding", [0, 40_000])
def test_a_local_job_gets_the_callers_surroundings(client, monkeypatch, tmp_path, padding):
    monkeypatch.chdir(tmp_path)
    odd = os.fsdecode(b"a&b=c,d+\xff" + b"x" * padding)
    monkeypatch.setenv("ODD", odd)
    monkeypatch.setenv("BERTH_DATABASE", "secret")
    before = os.umask(0o027)
    try:
        job = client.submit(command='printf %s "$ODD$BERTH_DATABASE" >made')
    finally:
        os.umask(before)
    client.wait(job)
    assert (tmp_path / "made").read_bytes() == os.fsencode(odd)
    assert (tmp_path / "made").stat().st_mode & 0o777 == 0o640
    with pytest.raises(berth.InvalidError, match="^memory: ") as caught:
        client.submit(command="true", memory="16")
    assert caught.value.field == "memory"


def test_values_reach_the_job_as_python_spells_them(client):
    job = client.submit(command=["echo", 1e-05, 7, Path("/a b"), "é"], env={"A": 1})
    assert output(client, job) == ["1e-05 7 /a b é"]
    raw = client.submit(command=["echo", os.fsdecode(b"\xff")])
    assert raw.spec["roles"][0]["command"][1] == os.fsdecode(b"\xff")


@pytest.mark.parametrize("form", ["dict", "file", "spec"])
def test_keywords_override_a_job_as_flags_do(client, tmp_path, form):
    (tmp_path / "job.yaml").write_text("{name: a, command: echo no, env: {A: 007, B: 1}}")
    base = {
        "dict": lambda: {"Name": "a", "command": "echo no", "env": {"A": "007", "B": 1}},
        "file": lambda: tmp_path / "job.yaml",
        "spec": lambda: client.submit(tmp_path / "job.yaml").spec,
    }[form]()
    command = ["sh", "-c", "echo $A $B"]
    job = client.submit(base, name="b", command=command, env={"B": "2,3"}, preemptible=True)
    assert (job.name, job.spec["preemptible"], output(client, job)) == ("b", True, ["007 2,3"])
    assert len(client.dry_run(base, replicas=3).placement) == 3


def test_a_bad_file_is_refused_with_its_line_and_a_batch_is_not_submitted(client, tmp_path):
    file = tmp_path / "job.yaml"
    file.write_text("command: 'true'\nreplcas: 2\n")
    with pytest.raises(berth.RefusedError, match=r"job.yaml:2: replcas: .* mean replicas"):
        client.submit(file)
    file.write_text("command: a\n---\ncommand: b\n")
    with pytest.raises(berth.InvalidError, match="has 2 jobs"):
        client.submit(file)
    assert states(client) == []


def test_a_folder_is_synced(client, tmp_path, monkeypatch):
    (tmp_path / "code").write_text("synced\n")
    first = client.submit(sync=tmp_path, command="cat code")
    (tmp_path / "code").write_text("changed\n")
    jobs = first, client.submit(first.spec), client.submit(first.spec, sync=tmp_path)
    assert [output(client, job) for job in jobs] == [["synced"], ["synced"], ["changed"]]
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(berth.RefusedError, match="sync needs berth on the PATH"):
        client.submit(sync=tmp_path, command="cat code")


def test_a_dry_run_explains_and_stores_nothing(client):
    client.wait(client.submit(command="sleep 600", cpu=64), ready=True)
    tried = client.dry_run(command="true")
    assert (tried.placement, tried.explanation.reason) == ([], "resources")
    assert len(states(client)) == 1


def test_a_key_makes_one_job(client):
    first = client.submit(command="true", idempotency_key="é 1")
    assert client.submit(command="true", idempotency_key="é 1").id == first.id
    with pytest.raises(berth.ConflictError):
        client.submit(command="false", idempotency_key="é 1")


def test_the_servers_advice_is_logged(client, caplog):
    client.submit(command="true", topology={"preferred": "rack"})
    assert "preferred topology has no effect" in caplog.text


def test_hold_release_why_and_cancel(client):
    first = client.submit(command="sleep 600")
    second = client.submit(command="true", after=f"any:{first.id}")
    assert client.why(second).waits_for == [first.id]
    assert client.hold(second).state == "held"
    client.cancel(first)
    with pytest.raises(berth.JobCancelledError, match="^job 1 was cancelled by "):
        client.wait(first)
    assert client.get(second).state == "held"
    client.release(second)
    assert client.wait(second).state == "succeeded"


def test_an_array_and_a_job_after_it(client):
    array = client.submit(command="echo $BERTH_ARRAY_INDEX", array=range(1, 7, 2))
    client.wait(client.submit(command="true", after=array))
    assert [job.task.index for job in client.list(array=array)] == [5, 3, 1]
    assert {line.index: line.text for line in client.logs(array)} == {1: "1", 3: "3", 5: "5"}
    assert output(client, f"{array.id}_3") == ["3"]


def test_a_list_has_every_page_and_filters(client, server):
    waiting = {"command": "true", "gpus": 1, "waitForNodes": True}
    Rest(server).post("/v1/jobs:batch", {"jobs": [waiting] * 250})
    client.wait(client.submit(command="true", name="needle"))
    assert [job.id for job in client.list(full=True)] == list(range(251, 0, -1))
    assert [job.id for job in client.list(state=["succeeded", "failed"])] == [251]
    assert [job.id for job in client.list(search="EEDL")] == [251]
    server.discard()


def test_lines_are_whole_wherever_output_was_cut(client, tmp_path):
    script = rf"""
        printf 'a\303'; echo cut >&2
        until [ -e {tmp_path}/go ]; do sleep 0.01; done
        printf '\251\r\n1%%\r2%%\r\377\n\nlast'
    """
    lines = client.logs(client.submit(command=script), follow=True)
    first = next(lines)
    assert (first.stream, first.text) == ("err", "cut")
    (tmp_path / "go").touch()
    assert [line.text for line in lines] == ["aé", "1%", "2%", "\ufffd", "", "last"]


def test_an_attempts_unfinished_line_comes_before_the_next_attempt(client):
    job = client.submit(command='printf "try $BERTH_ATTEMPT"; [ $BERTH_ATTEMPT = 1 ]', retries=1)
    lines = [(line.attempt, line.text) for line in client.logs(job, follow=True)]
    assert lines == [(0, "try 0"), (1, "try 1")]


def test_removed_output_is_marked_and_joins_no_lines(make_server):
    client = berth.Client(state=make_server(config={"limits": {"output": "1Mi"}}).state)
    job = client.wait(client.submit(command="seq -f %0999.0f 8000", cpu=0.1))
    lines = list(client.logs(job))
    [notice] = [line for line in lines if not line.role]
    assert "were removed" in notice.text
    assert (int(lines[0].text), int(lines[-1].text)) == (1, 8000)
    assert max(len(line.text) for line in lines) == 999


def test_a_failed_job_raises_with_its_cause_also_across_processes(client):
    job = client.submit(command="echo boom; exit 3")
    with pytest.raises(berth.JobFailedError, match=r"exited with code 3\n  \| boom") as caught:
        client.wait(job)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy), copy.job.exit_code) == (caught.type, str(caught.value), 3)
    assert client.wait(job, check=False) == copy.job


def test_a_timeout_leaves_the_job_running(client):
    job = client.wait(client.submit(command="sleep 600"), ready=True)
    with pytest.raises(TimeoutError) as caught:
        client.wait(job, timeout=0.05)
    assert isinstance(caught.value, berth.WaitTimeoutError)
    assert caught.value.job.state == client.get(job).state == "running"


MISTAKES = {
    "typo": (lambda c: c.submit(comand="x"), berth.InvalidError, "did you mean command"),
    "too large": (lambda c: c.submit(command="x", gpus=8), berth.RefusedError, "never start"),
    "no such job": (lambda c: c.get(99), berth.NotFoundError, "no job 99"),
    "no such log": (lambda c: list(c.logs(99)), berth.NotFoundError, "no job 99"),
    "not a job": (lambda c: c.cancel("1/../2"), berth.InvalidError, "is not a job"),
    "a line as file": (lambda c: c.submit("python a.py"), berth.InvalidError, "use command="),
    "words as job": (lambda c: c.submit(["python"]), TypeError, "use command="),
    "odd value": (lambda c: c.submit(env={"A": print}), berth.InvalidError, "^env.A: "),
    "empty array": (lambda c: c.submit(array=range(0)), berth.InvalidError, "^array: "),
    "text timeout": (lambda c: c.wait(1, timeout="5m"), berth.InvalidError, "give seconds"),
    "no such state": (lambda c: list(c.list(state="runing")), berth.InvalidError, "running"),
}


def test_mistakes_raise_typed_errors(client):
    for call, kind, said in MISTAKES.values():
        with pytest.raises(kind, match=said) as caught:
            call(client)
        assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert states(client) == []


def test_threads_share_a_client(client):
    def run(number):
        return output(client, client.submit(command=["echo", number], cpu=0.1))

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert list(pool.map(run, range(16))) == [[str(number)] for number in range(16)]


def ask(address):
    host, port = address.rsplit(":", 1)
    with socket.create_connection((host, int(port)), 60) as worker:
        worker.sendall(b"?")
        return worker.recv(10).decode()


def test_a_gang_gives_its_addresses_by_rank_and_is_freed(client):
    with client.gang(WORKERS) as gang:
        assert [ask(address) for address in gang.addresses] == ["0", "1", "2"]
    assert states(client) == ["cancelled"]


def test_a_gang_without_a_port_gives_the_master_port(client):
    with client.gang(command="echo $MASTER_PORT; sleep 600") as gang:
        port = next(client.logs(gang.job, follow=True))
        assert gang.addresses == [f"{gang.job.ranks[0].address}:{port}"]


def test_text_that_cannot_be_encoded_is_invalid(client):
    with pytest.raises(berth.InvalidError, match="surrogate"):
        client.submit(command="echo \ud800")


def test_a_gang_is_freed_whatever_goes_wrong(client):
    with pytest.raises(ZeroDivisionError), client.gang(WORKERS):
        print(1 / 0)
    deaf = client.gang(command="sleep 600", port=0, timeout=0.2)
    with pytest.raises(berth.WaitTimeoutError), deaf:
        pytest.fail("it has no listener")
    with pytest.raises(berth.JobFailedError), client.gang(command="exit 1", port=0):
        pytest.fail("it has failed")
    with pytest.raises(berth.JobError, match="ended before"), client.gang(command="true", port=0):
        pytest.fail("it has ended")
    assert states(client) == ["succeeded", "failed", "cancelled", "cancelled"]


@pytest.mark.parametrize("moment", ["waiting", "submitting"])
def test_a_gang_is_freed_on_ctrl_c(client, server, moment):
    script = """if 1:
        import http.client, sys, berth
        real = http.client.HTTPConnection.getresponse
        def interrupted(self):
            http.client.HTTPConnection.getresponse = real
            real(self)
            input()
        if sys.argv[1] == "submitting":
            http.client.HTTPConnection.getresponse = interrupted
        with berth.Client().gang(command="sleep 600", port=0):
            pass
    """
    env = server.environment({"PYTHONPATH": str(REPOSITORY / "python")})
    command = [sys.executable, "-c", script, moment]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=env, **pipes) as process:
        wait_for(lambda: states(client) == ["running"], "the gang to run")
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.stderr.read()
    assert states(client) == ["cancelled"]
