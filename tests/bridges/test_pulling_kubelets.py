"""The ClearML and Matrice bridges on a real kubelet, with only the chart's permissions."""

import hashlib
import json
import socket
import subprocess
import sys

import pytest

from harness import wait_for
from harness.clearml import ClearML
from harness.matrice import Matrice
from harness.real_kubelets import IMAGE, real_cluster
from harness.services import FAULTS, SECRET_KEY, all_jobs, database, reviving

CODES = ["K8S_JOB_CREATED", "K8S_JOB_RUNNING", "COMPLETED"]
KEY_HASH = hashlib.sha256(SECRET_KEY.encode()).hexdigest()
SEND_LISTENER = """import socket
listener = socket.create_server(("127.0.0.1", 0))
socket.send_fds(socket.socket(fileno=0), [b"."], [listener.fileno()])"""


@pytest.fixture(scope="module")
def cluster():
    with real_cluster(1) as kubelets:
        values = {"config": {"bridges": {"clearml": {}, "matrice": {}}}}
        kubelets.apply_chart_rules(values, "berth", "matrice-jobs")
        yield kubelets


@pytest.fixture
def listener(cluster):
    """On the loopback of the cluster's network, where the server runs."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        command = [*cluster.prefix, sys.executable, "-c", SEND_LISTENER]
        subprocess.run(command, stdin=theirs, check=True)
        return socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])


@pytest.fixture
def start(cluster, make_server):
    def start(service, config):
        arguments = ["--kubeconfig", cluster.kubeconfig("berth", "berth")]
        config = config | {"scheduling": {"grace": "1s"}}
        env = service.environment
        return make_server(*arguments, prefix=cluster.prefix, config=config, env=env)

    return start


def test_a_clearml_task_runs_in_its_container(cluster, listener, start):
    with ClearML("main", "broken", listener=listener) as clearml:
        # With an agent on the path, nothing is installed.
        agent = "echo $GREETING $SET_UP $*; printf %s $CLEARML_API_SECRET_KEY | sha256sum; exit 3"
        script = (
            f"mkdir /agent; echo '{agent}' >/agent/clearml-agent; chmod +x /agent/clearml-agent\n"
            "export SET_UP=done PATH=/agent:$PATH"
        )
        container = {"image": IMAGE, "arguments": "-e GREETING=hi", "setup_shell_script": script}
        task = clearml.add("main", **container)
        imageless = clearml.add("main")
        unpulled = clearml.add("main", image="localhost:1/absent:1")
        spared = [clearml.add("broken", image=IMAGE) for _ in range(2)]
        queues = [{"name": "broken", "template": "broken"}, {"name": "main", "cpu": "50m"}]
        config = {
            "templates": [{"name": "broken", "spec": {"dnsConfig": {"nameservers": ["none"]}}}],
            "queues": [{"name": "default", "templates": ["broken"]}],
            "bridges": {"clearml": {"queues": queues, "pollInterval": "200ms"}},
        }
        server = start(clearml, config)

        wait_for(lambda: KEY_HASH in clearml.console[task], "the task's last lines", timeout=120)
        arguments = f"execute --full-monitoring --require-queue --id {task}"
        assert f"hi done {arguments}" in clearml.console[task]
        assert clearml.status(task) == "failed" and "code 3" in clearml.message(task)
        assert clearml.status(imageless) == "failed" and "image" in clearml.message(imageless)

        wait_for(lambda: "ImagePull" in clearml.message(unpulled), "the reason", timeout=120)
        selected = ["pods", "-n", "berth", "-l", f"clearml-task-id={unpulled}"]
        (pod,) = cluster.get(*selected)["items"]
        assert not clearml.leaks(json.dumps(pod), server.log(), database(server))
        assert clearml.status(unpulled) == "queued"
        clearml.abort(unpulled)
        wait_for(lambda: not cluster.get(*selected)["items"], "the aborted task's pod to go")

        # The operator's mistake fails no task, and is tried again.
        wait_for(lambda: "nameservers" in clearml.message(spared[0]), "the refusal")
        wait_for(lambda: server.cli("ls", "--all").stdout.count(spared[0]) > 1, "another try")
        assert clearml.waiting("broken") == spared


@pytest.fixture
def matrice(listener):
    with Matrice(listener) as service:
        yield service


def start_agent(start, matrice, **settings):
    """A pod prints the hash of its key, and ends as its variable SCRIPT says."""
    command = 'printf %s $MATRICE_SECRET_ACCESS_KEY | sha256sum; eval "$SCRIPT"'
    startup = {"commands": [{"actions": "model_train", "command": command}]}
    # The image is only on the node.
    template = {"spec": {"containers": [{"name": "main", "imagePullPolicy": "Never"}]}}
    config = {
        "templates": [{"name": "local"} | template],
        "queues": [{"name": "default", "template": "local"}],
        "bridges": {"matrice": {"startup": startup} | settings},
    }
    return start(matrice, config)


def add(matrice, action, script="until [ -e /tmp/end ]; do sleep 0.1; done"):
    details = {"cpuRequest": "20m", "memoryRequest": "16Mi", "envVars": {"SCRIPT": script}}
    return matrice.add(action, docker=IMAGE, **details)


def see_through(cluster, matrice, server, actions):
    """Ends each action's pod once it is reported as running, and checks that it ran once."""
    for action in actions:
        running = reviving(server, lambda id=action: matrice.about(id, "RUNNING"), action)
        pod = running[0]["actionDetails"]["podName"]
        # Its end may cut this short.
        end = ["exec", "-n", "matrice-jobs", pod, "--", "sh", "-c", "mkdir -p /tmp/end"]
        subprocess.run(cluster.kubectl_command(*end), timeout=120)
    reviving(server, lambda: all(matrice.about(id, "COMPLETED") for id in actions), "the ends")
    matrice.behave()
    reviving(server, server.accepts, "the server")
    matrice.await_more("poll")
    assert [matrice.steps(action) for action in actions] == [CODES] * len(actions)
    jobs = all_jobs(server)
    assert sorted(job["spec"]["roles"][0]["env"]["ACTION_ID"] for job in jobs) == sorted(actions)
    assert [server.logs(job["id"]).count(KEY_HASH) for job in jobs] == [1] * len(actions)
    assert not matrice.leaks(server.log(), database(server))


def test_a_matrice_action_fails_only_after_its_retries(matrice, start):
    flaky = add(matrice, "flaky", '[ "$BERTH_ATTEMPT" = 1 ]')
    broken = add(matrice, "broken", "exit 5")
    server = start_agent(start, matrice, retries=1)
    wait_for(lambda: matrice.about(broken, "ERROR"), "the failure", timeout=180)
    wait_for(lambda: matrice.about(flaky, "COMPLETED"), "the success")
    assert not matrice.about(flaky, "ERROR")
    assert "code 5; giving up after 2 tries" in matrice.about(broken)[-1]["statusDescription"]
    assert sorted(len(job["attempts"]) for job in all_jobs(server)) == [2, 2]


@pytest.mark.parametrize("moment", ["before", "after"])
def test_matrice_with_a_kill_at_every_step(cluster, matrice, start, moment):
    server = start_agent(start, matrice)
    with matrice.lock:
        steps = matrice.kill_at_each_step(server, moment)
        action = add(matrice, f"killed-{moment}")
    see_through(cluster, matrice, server, [action])
    assert steps >= {(action, code) for code in CODES} | {("poll", 1), ("validate", 0)}


def test_matrice_with_every_fault_at_every_step(cluster, matrice, start):
    """Each action's reports get the fault that it is named for, and other calls get all in turn."""
    # Taken from the end. The first two let a call through.
    in_turn = sorted(FAULTS, key=lambda name: name not in ("401", "duplicate"))
    left = {}

    def fault(request):
        step = matrice.step(request)
        faults = left.setdefault(step, [step[0]] if request.name == "report" else list(in_turn))
        return faults.pop() if faults else None

    matrice.fault = fault
    actions = [add(matrice, name) for name in FAULTS]
    server = start_agent(start, matrice, api={"timeout": "300ms"})
    wait_for(lambda: len(left) > 4 and not any(left.values()), "every fault to be given", 120)
    see_through(cluster, matrice, server, actions)
    assert {(action, code) for action in actions for code in CODES} <= left.keys()
