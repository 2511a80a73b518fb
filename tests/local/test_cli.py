"""The berth command against a real server."""

import csv
import json
import os
import pty
import re
import select
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import BUILD, REPOSITORY, need, wait_for
from harness.cluster import Cluster, free_port, node
from harness.rest import make_certificate
from harness.server import read_until
from harness.tenant import Tenant

GATE = "until [ -e open ]; do sleep 0.02; done"
NEVER = ["--resources", "example.com/none=1", "--wait-for-nodes", "--", "true"]


def as_json(server, *arguments, **options):
    return json.loads(server.cli(*arguments, "-o", "json", **options).stdout)


def listed(server, *flags):
    return [int(job["id"]) for job in as_json(server, "ls", *flags)["jobs"]]


def test_every_verb_has_help_with_examples(unstarted):
    overview = unstarted.cli("--help").stdout.split("Verbs:\n")[1].split("\n\n")[0]
    verbs = [line.strip().split("  ")[0] for line in overview.splitlines()]
    assert {"run", "server stop", "token create"} <= set(verbs)
    for verb in set(verbs) - {"config", "simulate"}:
        assert f"  berth {verb} " in unstarted.cli(*verb.split(), "--help").stdout
    assert unstarted.cli("--version").stdout.startswith("berth 0.")


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        ("sumbit", "did you mean submit?"),
        ("squeue", "did you mean ls?"),
        ("run --replcas 2 -- true", "did you mean --replicas?"),
        ("submit --mem=1G true", "did you mean --memory?"),
        ("submit --time -- true", "--time needs a value"),
        ("submit --time", "--time needs a value"),
        ("submit --name= python train.py", "--name needs a value"),
        ("server stpo", "status, stop"),
        ("submit job.yaml", "write -f job.yaml"),
        ("run", "nothing to run"),
        ("show", "needs JOB"),
        ("show 1 2", "too many"),
        ("cancel train", "not a job's number"),
        ("ls -o yaml", "table or json"),
        ("ls --state running", "--status running"),
        ("ls --status done", "not one of queued"),
        ("token", "create, ls or revoke"),
        ("update 1", "needs --priority"),
        ("run -t 2h -- true", "write --time 2h"),
        ("submit --sync . --upload abc true", "give only one"),
        ("cancel 4_", "index is empty"),
        ("cancel 4_1 --index 2", "has an index already"),
        ("logs 4_1-3", "not one index"),
        ("ls train", "not an array's number"),
        ("exec -it", "needs JOB"),
        ("exec 4 --rnak 1 -- true", "did you mean --rank?"),
        ("exec --attach 4 -- top", "give no command"),
        ("port-forward 4", "needs a port"),
        ("port-forward 4 80:70000", "is not a port"),
        ("nodes drain", "needs NAME"),
        ("nodes darin a", "drain or resume"),
    ],
)
def test_wrong_usage_gets_a_hint_and_starts_nothing(unstarted, words, hint):
    done = unstarted.cli(*words.split(), check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert hint in done.stderr
    assert not list(unstarted.state.iterdir())


def test_every_field_of_a_job_has_a_flag_of_its_name(unstarted):
    schema = (REPOSITORY / "proto/berth/v1/spec.proto").read_text()
    fields = set(re.findall(r"(\w+) = \d+[ ;]", schema.split("message Topology")[0]))
    assert {"retries", "secret_env"} <= fields
    flags = set(re.findall(r"--([\w-]+)", unstarted.cli("submit", "--help").stdout))
    missing = {field for field in fields if field.replace("_", "-") not in flags}
    assert missing == {"version", "roles", "slurm", "topology"}


def test_list_flags_add_up_and_replace_the_files(server):
    flags = ["-f", "-", "--exclude", "b,c", "-x", "d", "--dry-run"]
    dry = as_json(server, "submit", *flags, input="{command: pwd, exclude: [a]}")
    assert dry["job"]["spec"]["exclude"] == ["b", "c", "d"]


def test_the_command_loads_no_heavy_library():
    libraries = subprocess.check_output(["ldd", BUILD / "berth"], text=True)
    assert "libprotobuf" in libraries
    assert not re.search("grpc|curl|sqlite", libraries)


def test_one_replica_passes_through_byte_for_byte(server):
    words = [b"", b"a b", b"[x,y]", b"--", b"--help", b"$(A)", b"\xff\xfe", b"\r\n"]
    script = 'printf "<%s>" "$@" "$GIVEN" "$INHERITED" "$(umask)"; printf problem >&2'
    command = ["run", "-e", b"GIVEN=a=\xfd", "sh", "-c", script, "sh", *words]
    done = server.cli(*command, env={"INHERITED": os.fsdecode(b"\xfc")}, umask=0o027)
    expected = [*words, b"a=\xfd", b"\xfc", b"0027"]
    assert os.fsencode(done.stdout) == b"".join(b"<%s>" % word for word in expected)
    assert done.stderr.endswith("problem")


def test_replicas_are_merged_by_whole_lines(server):
    script = 'for i in $(seq 300); do printf "$RANK-"; printf "$i\\n"; done; printf "$RANK-end"'
    lines = server.cli("run", "-r", 3, "--command", script).stdout.splitlines()
    for rank in range(3):
        own = [line for line in lines if line.startswith(f"{rank}-")]
        assert own == [f"{rank}-{i}" for i in [*range(1, 301), "end"]]
    assert server.logs(1, "--rank", 1).endswith("1-300\n1-end")
    assert "no rank 3" in server.cli("logs", 1, "--rank", 3, check=False).stderr


def test_a_terminal_gets_ranks_and_colour(server):
    def on_terminal(*arguments):
        master, slave = pty.openpty()
        env = server.environment({"TERM": "xterm", "NO_COLOR": ""})
        subprocess.run([BUILD / "berth", *arguments], env=env, stdout=slave, check=True, timeout=60)
        os.write(slave, b"<end>")
        with open(master, "rb", buffering=0) as screen, open(slave, "wb"):
            return read_until(screen, b"<end>")

    assert b"[1] hi" in on_terminal("run", "-r", "2", "echo", "hi")
    assert b"\x1b[" in on_terminal("ls")
    assert "\x1b" not in server.cli("ls").stdout


def test_run_and_wait_exit_as_the_job_did(server):
    script = 'test $RANK = 1 || exec sleep 600; printf "\\033[2Jboom\\n" >&2; exit 7'
    failed = server.cli("run", "-r", 2, "--command", script, check=False)
    assert failed.returncode == 7
    assert "job 1 failed" in failed.stderr
    shown = server.cli("show", 1).stdout
    assert "Rank 1 failed on " in shown
    assert "exit code 7. Its last lines:\n  \\x1b[2Jboom" in shown

    assert server.cli("run", "--time", "100ms", "sleep", 600, check=False).returncode == 124
    assert server.cli("run", "--cpu", 1000, "true", check=False).returncode == 125
    assert server.cli("wait", server.submit("true"), 1, 2, check=False).returncode == 7
    assert server.cli("wait", 999, check=False).returncode == 125
    assert server.cli("wait", server.submit(*NEVER), 999, check=False).returncode == 125
    assert (
        server.cli("wait", server.submit(*NEVER), "--timeout", "0", check=False).returncode == 124
    )


def test_run_says_why_it_waits(server):
    blocker = server.submit("--cpu", 64, "sleep", 600)
    with server.spawn("run", "echo", "at last") as run:
        read_until(run.stderr, b"job 2 is 1st in queue default")
        server.cli("cancel", blocker)
        assert run.communicate(timeout=60)[0] == b"at last\n"


def test_ctrl_c_cancels_and_shows_the_last_words(server):
    script = f"trap 'echo bye; exit' TERM; echo ready; {GATE}"
    with server.spawn("run", "--command", script) as run:
        read_until(run.stdout, b"ready\n")
        run.send_signal(signal.SIGINT)
        assert run.communicate(timeout=60)[0] == b"bye\n"
        assert run.returncode == 130
    assert server.job(1)["state"] == "cancelled"


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_on_a_terminal_also_ends_the_shells_loop(make_server, presses):
    server = make_server(config={"scheduling": {"grace": "10m"}})
    script = f"{'trap : TERM;' * (presses - 1)} echo ready; {GATE}"
    loop = 'for seed in 1 2; do "$0" run --command "$1"; touch open; done'
    master, slave = pty.openpty()
    with (
        open(master, "r+b", buffering=0) as screen,
        open(slave, "r+b", buffering=0) as terminal,
        subprocess.Popen(
            ["setsid", "--ctty", "bash", "-c", loop, BUILD / "berth", script],
            env=server.environment(),
            cwd=server.folder,
            **dict.fromkeys(["stdin", "stdout", "stderr"], terminal),
        ) as shell,
    ):
        for prompt in [b"ready", b"cancelling"][:presses]:
            read_until(screen, prompt)
            screen.write(b"\x03")
        assert shell.wait(60) == -signal.SIGINT
    assert listed(server) == [1]
    (server.folder / "open").touch()


def test_run_says_that_its_input_goes_nowhere(server, tmp_path):
    (tmp_path / "input").write_text("lost\n")
    with (tmp_path / "input").open() as file:
        assert "does not get this standard input" in server.cli("run", "cat", stdin=file).stderr
    assert server.cli("run", "-f", "-", input="command: cat").stderr == ""
    assert server.cli("run", "cat").stderr == ""


def test_a_second_ctrl_c_leaves(make_server):
    server = make_server(config={"scheduling": {"grace": "10m"}})
    with server.spawn("run", "--command", f"trap '' TERM; echo ready; {GATE}") as run:
        read_until(run.stdout, b"ready\n")
        run.send_signal(signal.SIGINT)
        server.wait(1, "stopping")
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == 130
    (server.folder / "open").touch()


def test_a_hang_up_does_not_cancel(server):
    with server.spawn("run", "--command", f"echo ready; {GATE}") as run:
        read_until(run.stdout, b"ready\n")
        run.send_signal(signal.SIGHUP)
        run.wait(60)
    (server.folder / "open").touch()
    assert server.wait(1)["state"] == "succeeded"


def test_run_resumes_after_the_server_is_killed(server):
    with server.spawn("run", "--command", f"echo before; {GATE}; echo after; exit 3") as run:
        read_until(run.stdout, b"before\n")
        server.kill()
        read_until(run.stderr, b"trying again")
        (server.folder / "open").touch()
        server.start()
        assert run.communicate(timeout=60)[0] == b"after\n"
        assert run.returncode == 3


def test_a_lost_answer_makes_no_second_job(server, tmp_path):
    def relay(listener):
        for passes_answer in (False, True):
            with listener.accept()[0] as client, socket.socket(socket.AF_UNIX) as upstream:
                upstream.connect(str(server.socket))
                while upstream not in select.select([client, upstream], [], [], 60)[0]:
                    upstream.sendall(client.recv(65536))
                if passes_answer:
                    client.sendall(upstream.recv(65536))

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(tmp_path / "berth.sock"))
        listener.listen()
        threading.Thread(target=relay, args=[listener], daemon=True).start()
        done = server.cli("--state", tmp_path, "submit", "true")
    assert "trying again" in done.stderr
    assert listed(server, "--all") == [int(done.stdout)]


def test_a_dry_run_stores_nothing_and_a_key_makes_one_job(server):
    assert "would start now" in server.cli("submit", "--dry-run", "-r", 2, "true").stdout
    assert "would be 1st" in server.cli("run", "--dry-run", *NEVER).stdout
    assert listed(server, "--all") == []
    assert {server.submit("--idempotency-key", "k", "true") for _ in range(2)} == {1}


def test_waiting_jobs_are_held_changed_and_cancelled(server):
    first, second = server.submit(*NEVER), server.submit(*NEVER)
    assert "2nd in queue default" in server.cli("why", second).stdout
    server.cli("hold", first, second)
    server.cli("release", second)
    server.cli("update", second, "--priority", -5, "--time", "2h")
    assert listed(server, "--status", "held") == [first]
    assert server.job(second)["spec"]["priority"] == -5
    partly = server.cli("cancel", first, 999, second, check=False)
    assert partly.returncode == 1
    assert listed(server, "--status", "cancelled") == [second, first]


def test_ls_shows_what_is_current_and_pages_through_history(server):
    waiting = server.submit(*NEVER)
    batch = server.cli("submit", "-f", "-", *NEVER, input="name: x\n---\n" * 230).stdout.split()
    server.cli("cancel", *batch)
    assert listed(server) == [*range(231, 221, -1), waiting]
    assert listed(server, "-n", 2) == [231, 230]
    assert listed(server, "--user", "nobody-at-all") == []
    history = as_json(server, "ls", "--all")["jobs"]
    assert len(history) == 231
    assert all(job["spec"]["roles"] and job["history"] for job in history)


def test_nodes_queues_and_usage(make_server):
    machine = {"name": "box", "cpu": 8, "memory": "16G", "gpus": 2, "gpuType": "h100"}
    queues = [{"name": "lab", "limit": {"gpus": 1}}, {"name": "vision", "parent": "lab"}]
    server = make_server(config={"machine": machine, "queues": queues})
    server.wait(server.submit("-q", "vision", "--gpus", "0.5", "sleep", 600), "running")
    assert server.cli("nodes").stdout.splitlines()[1].split()[:4] == [
        "box",
        "ready",
        "1.5/2",
        "h100",
    ]
    assert "\n  vision " in server.cli("queues").stdout
    rows = csv.DictReader(server.cli("usage", "--by", "queue", "-o", "csv").stdout.splitlines())
    assert [row["queue"] for row in rows] == ["vision"]
    assert "--since: " in server.cli("usage", "--since", "monday", check=False).stderr


def test_tls_and_tokens(make_server, tmp_path):
    certificate, key = make_certificate(tmp_path)
    server = make_server("--listen", "127.0.0.1:0", "--tls-cert", certificate, "--tls-key", key)
    address = as_json(server, "server", "status")["listen"]
    secret = server.cli("token", "create", "--name", "laptop").stdout
    env = {"BERTH_SERVER": f"https://{address}", "BERTH_TOKEN": secret, "PRIVATE": "x"}
    env["BERTH_CA_FILE"] = str(certificate)

    script = "echo ${PRIVATE-unsent}; head -c 3000000 /dev/zero"
    assert server.cli("run", "--command", script, env=env).stdout == "unsent\n" + "\0" * 3000000
    for change, hint in [
        ({"BERTH_CA_FILE": ""}, "not trusted"),
        ({"BERTH_CA_FILE": ""}, "berth login --ca-file"),
        ({"BERTH_TOKEN": ""}, "set BERTH_TOKEN"),
        ({"BERTH_SERVER": address}, "https://"),
    ]:
        assert hint in server.cli("ls", env=env | change, check=False).stderr
    plain = server.cli("submit", "true", env=env | {"BERTH_SERVER": address}, check=False)
    assert "https://" in plain.stderr and "may have been submitted" not in plain.stderr
    server.cli("token", "revoke", as_json(server, "token", "ls")["tokens"][0]["id"])
    assert server.cli("ls", env=env, check=False).returncode == 1


def test_clients_at_once_start_one_background_server(unstarted):
    assert "no server is running" in unstarted.cli("ls", check=False).stderr
    with ThreadPoolExecutor(6) as pool:
        runs = list(pool.map(lambda i: unstarted.cli("run", "echo", i), range(6)))
    assert [run.stdout for run in runs] == [f"{i}\n" for i in range(6)]
    assert sum("started a server" in run.stderr for run in runs) == 1
    pid = as_json(unstarted, "server", "status")["pid"]
    assert (os.getsid(pid), os.readlink(f"/proc/{pid}/cwd")) == (pid, "/")

    unstarted.cli("server", "stop")
    assert unstarted.cli("server", "status", check=False).returncode == 1
    assert len(listed(unstarted)) == 6


def test_run_revives_a_background_server_that_crashed(unstarted):
    with unstarted.spawn("run", "--command", f"echo before; {GATE}; echo after") as run:
        read_until(run.stdout, b"before\n")
        os.kill(as_json(unstarted, "server", "status")["pid"], signal.SIGKILL)
        (unstarted.folder / "open").touch()
        assert run.communicate(timeout=60)[0] == b"after\n"


def test_a_background_server_that_fails_shows_its_log(unstarted):
    unstarted.configure("queus: []\n")
    assert "did you mean queues?" in unstarted.cli("submit", "true", check=False).stderr
    unstarted.configure({})
    unstarted.cli("run", "true")


def test_root_starts_no_server_on_a_users_folder(unstarted):
    need(os.geteuid() == 0, "giving a folder away needs root")
    unstarted.cli("run", "true")
    unstarted.cli("server", "stop")
    os.chown(unstarted.state, 65534, -1)
    for words in (["ls"], ["submit", "true"]):
        assert "belongs to uid 65534" in unstarted.cli(*words, check=False).stderr
    assert not unstarted.accepts()


def test_no_server_is_started_on_the_folder_of_one_started_by_hand(unstarted):
    unstarted.cli("run", "true")
    unstarted.cli("server", "stop")
    with unstarted.spawn("--state", unstarted.state, "server"):
        wait_for(unstarted.accepts, "the server's socket")
    for words in (["ls"], ["submit", "true"]):
        refusal = unstarted.cli(*words, check=False).stderr
        assert "started by hand" in refusal and f"touch {unstarted.state}/background" in refusal
    (unstarted.state / "background").touch()
    unstarted.cli("run", "true")


def test_an_account_without_a_server_uses_the_machines_service(server, tmp_path):
    need(os.geteuid() == 0, "a mount namespace needs root")
    script = """
        mount -t tmpfs none /var/lib && ln -s "$1" /var/lib/berth
        state() { "$0" server status 2>&1 | grep -o '/[^ ]*berth$'; }
        state
        BERTH_HOME=/var/lib/other-berth state
        mkdir -p ~/.local/state/berth && touch ~/.local/state/berth/berth.db
        state
    """
    command = ["unshare", "--mount", "bash", "-ec", script, BUILD / "berth", server.state]
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    folders = subprocess.check_output(command, env=env, text=True, timeout=60).split()
    assert folders == ["/var/lib/berth", "/var/lib/other-berth", f"{tmp_path}/.local/state/berth"]


def test_run_and_show_give_a_warning_that_comes_after_submission(make_server):
    with Cluster() as cluster:
        cluster.create(node("n1", cpu="8", memory="16Gi"))
        closed = f"127.0.0.1:{free_port()}"
        config = {"registries": [{"host": closed, "insecure": True}]}
        server = Tenant(cluster, make_server).serve(config)
        with server.spawn("run", "--image", f"{closed}/a", "work") as run:
            assert b"berth: warning: " in read_until(run.stderr, b"cannot reach")
        assert "cannot reach" in server.cli("show", 1).stdout
        server.discard()
