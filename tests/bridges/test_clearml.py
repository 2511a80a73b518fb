"""The ClearML bridge against a stand-in for ClearML, with tasks that run as processes."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import REPOSITORY, Server, need, wait_for
from harness.agent import Agent
from harness.clearml import SCHEMAS, ClearML, check_request
from harness.podman import IMAGE, private_podman
from harness.services import (
    ACCESS_KEY,
    FAULTS,
    SECRET_KEY,
    Request,
    all_jobs,
    bridge_problems,
    database,
    reviving,
)

AGENT = REPOSITORY / "tests/harness/clearml_agent.py"
MACHINE = {"name": "box", "cpu": 64, "memory": "64Gi", "gpus": 4}
COMPLETES = "-e ENDING=completed"


class Rig:
    """Berth as ClearML's worker. Unless a queue says otherwise, a task takes all four GPUs."""

    def __init__(self, make_server, clearml, folder):
        self.make_server, self.clearml, self.folder = make_server, clearml, folder
        (folder / "clearml-agent").symlink_to(AGENT)

    def config(self, *queues, **settings):
        env = {"PATH": f"{self.folder}:/usr/bin:/bin", "SCRATCH": str(self.folder)}
        usual = {"name": "main", "gpus": 4, "cpu": 1, "memory": "256Mi", "env": env}
        bridge = {"queues": [usual | queue for queue in queues or [{}]], "pollInterval": "100ms"}
        return {
            "machine": MACHINE,
            "queues": [{"name": "other"}],
            "bridges": {"clearml": bridge | {"worker": "berth"} | settings},
        }

    def start(self, *queues, env=None, **settings) -> Server:
        env = self.clearml.environment | (env or {})
        self.server = self.make_server(config=self.config(*queues, **settings), env=env)
        return self.server

    def until(self, probe, what):
        return reviving(self.server, probe, what)

    def reach(self, task, status):
        self.until(lambda: self.clearml.status(task) == status, f"{task} to be {status}")

    def told(self, task, text):
        self.until(lambda: text in self.clearml.message(task), f"{text!r} as {task}'s message")

    def logged(self, task, text):
        self.until(lambda: text in self.clearml.console[task], f"{text!r} in {task}'s console")

    def finish(self, task, ending="completed"):
        (self.folder / f"{task}.end").write_text(ending)

    def variables(self, task):
        return json.loads((self.folder / f"{task}.env").read_text())

    def job(self, task):
        return int(self.variables(task)["BERTH_JOB_ID"])

    def occupy(self, gpus, *flags):
        job = self.server.submit("--gpus", gpus, "--cpu", 1, *flags, "--", "sleep", "600")
        self.server.wait(job, "running")
        return job

    def settle(self):
        """Waits until no job is left, and the bridge has looked several times since."""
        wait_for(lambda: all("endTime" in job for job in all_jobs(self.server)), "all jobs to end")
        self.clearml.await_more("queues.peek_task")


def check_requests(service):
    for request in {each.name + each.text: each for each in service.requests}.values():
        if SCHEMAS:
            check_request(request)


@pytest.fixture
def clearml():
    with ClearML("main", "low", "a.b (c)") as service:
        yield service
    # pytest shows what is printed only if the test fails.
    print(service.tasks, service.console)
    check_requests(service)


@pytest.fixture
def rig(clearml, make_server, tmp_path):
    return Rig(make_server, clearml, tmp_path)


def test_the_schemas_are_there_and_refuse_bad_requests():
    need(SCHEMAS, "scripts/test installs the clearml package, if there is a conda")
    import jsonschema

    def check(name, **body):
        headers = {"content-type": "application/json"}
        check_request(Request("POST", f"/v2.23/{name}", headers, json.dumps(body), name))

    check("workers.status_report", worker="w", timestamp=1)
    with pytest.raises(jsonschema.ValidationError):
        check("workers.status_report", worker="w")
    with pytest.raises(AssertionError):
        check("queues.get_next_task", queue="q", task_id="t")
    with pytest.raises(AssertionError):
        check("tasks.get_all", only_fields=["docker"])


def test_a_task_stays_in_its_queue_until_it_can_start(rig, clearml):
    server = rig.start()
    blocker = rig.occupy(2, "--time", "1h")
    first, second = clearml.add("main"), clearml.add("main", arguments=COMPLETES)
    rig.told(first, "Reserved: starts by")
    # The room that is free is kept for it.
    small = server.submit("--gpus", 1, "--cpu", 1, "--time", "2h", "--", "true")
    assert "reserved" in server.cli("why", small).stdout.lower()
    server.cli("cancel", small)

    clearml.waiting("main").reverse()
    rig.told(second, "Waiting for Berth")
    assert clearml.count("queues.get_next_task") == 0
    server.cli("cancel", blocker)
    rig.reach(first, "in_progress")
    assert clearml.starts == [second, first]
    assert clearml.workers == {"berth": ["id-main"]}
    job = server.job(rig.job(first))
    assert (job["name"], job["owner"], job["bridge"]) == ("clearml-my-task1", "clearml", "clearml")
    assert rig.variables(first)["CLEARML_WORKER_ID"] == f"berth:{first}"

    # Enqueued again, it is a new run.
    rig.finish(first)
    clearml.enqueue(second, "main")
    wait_for(lambda: clearml.starts == [second, first, second], "the second run")
    rig.settle()
    assert [clearml.status(first), clearml.status(second)] == ["completed"] * 2
    assert not clearml.leaks(server.log(), database(server), json.dumps(all_jobs(server)))


def test_queues_are_served_in_order_and_up_to_the_cap(rig, clearml):
    low, high, next_high = clearml.add("low"), clearml.add("a.b (c)"), clearml.add("a.b (c)")
    rig.start({"name": "a.b (c)", "gpus": 1}, {"name": "low", "gpus": 1}, maxPods=2)
    rig.told(low, "runs at most 2 tasks at once")
    rig.reach(high, "in_progress")
    rig.reach(next_high, "in_progress")
    assert clearml.waiting("low") == [low]
    rig.finish(high)
    rig.reach(low, "in_progress")


def test_a_head_that_waits_holds_up_later_queues_unless_it_fits_no_node(rig, clearml):
    queues = [{"name": "a.b (c)", "gpus": 8}, {"name": "main"}, {"name": "low", "gpus": 1}]
    server = rig.start(*queues)
    rig.occupy(1)
    huge, big = clearml.add("a.b (c)"), clearml.add("main")
    rig.told(big, "in queue default")
    small = clearml.add("low")
    rig.told(small, "the queue main goes first")
    assert "Waiting for Berth: job" in clearml.message(huge)
    # Queues that map to different Berth queues do not wait for each other.
    queues[2] |= {"queue": "other", "priority": 1}
    server.configure(rig.config(*queues))
    rig.reach(small, "in_progress")
    assert clearml.starts == [small]


def test_a_range_gets_as_many_gpus_as_are_free_and_fractions_share_one(rig, clearml):
    server = rig.start({"gpus": "1-3"}, {"name": "low", "gpus": 0.5})
    halves = [clearml.add("low") for _ in range(2)]
    for half in halves:
        rig.reach(half, "in_progress")
    assert len({rig.variables(half)["CUDA_VISIBLE_DEVICES"] for half in halves}) == 1
    blocker = rig.occupy(3)
    first = clearml.add("main")
    rig.told(first, "in queue default")
    server.cli("cancel", blocker)
    rig.reach(first, "in_progress")
    second = clearml.add("main")
    for half in halves:
        rig.finish(half)
    rig.reach(second, "in_progress")
    assert [server.job(rig.job(task))["totals"]["gpus"] for task in (first, second)] == [3, 1]


def test_bad_tasks_are_told_why_and_block_nothing(rig, clearml):
    unquoted = clearml.add("main", arguments="-e 'A=1")
    misnamed = clearml.add("main", arguments="-e 1A=1")
    stale, deleted = clearml.add("main"), clearml.add("main")
    clearml.set_status(stale, "failed")
    del clearml.tasks[deleted]
    dying = clearml.add("main", arguments="-e ENDING=7")
    arguments = f"{COMPLETES} -e 'A=b c' --ipc=host -v /secret:/x -e CLEARML_API_HOST=x"
    good = clearml.add("main", arguments=arguments, image="a:1", setup_shell_script="exit 1")
    rig.start({"processes": True})
    rig.reach(good, "completed")
    for task, cause in [(unquoted, "leave a ' open"), (misnamed, "env.1A"), (dying, "code 7")]:
        rig.reach(task, "failed")
        assert cause in clearml.message(task)
        rig.logged(task, cause)
    rig.logged(dying, "the agent is dying")
    for unused in ("--ipc or -v", "CLEARML_API_HOST", "its image", "its set-up script"):
        rig.logged(good, unused)
    assert "/secret" not in clearml.console[good]
    assert rig.variables(good)["A"] == "b c"
    assert (clearml.starts, clearml.waiting("main")) == ([dying, good], [])


def test_a_task_whose_agent_exits_well_without_a_word_is_completed(rig, clearml):
    task = clearml.add("main", arguments="-e ENDING=0")
    rig.start()
    rig.reach(task, "completed")
    assert "exited with code 0" in clearml.message(task)
    clearml.await_more("workers.status_report", 1)


def test_aborts_and_cancels_reach_the_other_side(rig, clearml):
    server = rig.start()
    running, waiting, cancelled, deleted = (clearml.add("main") for _ in range(4))
    rig.reach(running, "in_progress")
    rig.told(waiting, "in queue default")
    clearml.abort(waiting)
    rig.told(cancelled, "in queue default")
    server.cli("cancel", all_jobs(server)[-1]["id"])
    rig.reach(cancelled, "stopped")
    assert "cancelled by" in clearml.message(cancelled)
    clearml.abort(running)
    rig.reach(deleted, "in_progress")
    assert clearml.status(running) == "stopped"
    del clearml.tasks[deleted]
    rig.settle()
    assert [job["state"] for job in all_jobs(server)] == ["cancelled"] * 4

    server.cli("requeue", rig.job(running))
    assert server.wait(rig.job(running))["state"] == "cancelled"
    assert "anew in ClearML" in server.cli("logs", rig.job(running)).stderr
    assert clearml.starts == [running, deleted]


def test_an_evicted_task_goes_back_to_the_front_of_its_queue(rig, clearml):
    server = rig.start({"preemptible": True})
    victim, behind = clearml.add("main"), clearml.add("main")
    rig.reach(victim, "in_progress")
    job = rig.job(victim)
    urgent = rig.occupy(4, "--priority", 10)
    rig.logged(victim, f"evicted for job {urgent}")
    rig.told(victim, "in queue default")
    assert clearml.waiting("main") == [victim, behind]
    server.cli("cancel", urgent)
    wait_for(lambda: clearml.starts == [victim, victim], "the victim to run again")
    assert (rig.job(victim), rig.variables(victim)["BERTH_ATTEMPT"]) == (job, "1")


def test_a_task_that_another_worker_pops_is_left_to_it(rig, clearml):
    stolen = clearml.add("main")

    def steal(request):
        if request.name == "queues.get_next_task" and stolen in clearml.waiting("main"):
            clearml.waiting("main").remove(stolen)
        elif request.name == "queues.get_all" and "entries" in request.text:
            clearml.set_status(stolen, "in_progress")

    clearml.fault = steal
    mine = clearml.add("main", arguments=COMPLETES)
    rig.start()
    rig.reach(mine, "completed")
    assert (clearml.starts, clearml.status(stolen)) == ([mine], "in_progress")


def test_a_task_that_is_enqueued_anew_just_before_the_pop_runs_as_it_now_is(rig, clearml):
    task = clearml.add("main", arguments="-e ENDING=9")

    def edit(request):
        if request.name == "queues.get_next_task" and clearml.count(request.name) == 1:
            clearml.abort(task)
            clearml.tasks[task]["container"]["arguments"] = COMPLETES
            clearml.enqueue(task, "main")

    clearml.fault = edit
    rig.start()
    rig.reach(task, "completed")
    assert clearml.starts == [task]


def test_a_pop_that_takes_effect_late_loses_no_task(rig, clearml):
    task = clearml.add("main", arguments=COMPLETES)
    inquiries = []

    def delay(request):
        """The pop is applied only once Berth has looked, and found the task in its queue."""
        if inquiries and task in clearml.waiting("main"):
            clearml.waiting("main").remove(task)
        if "entries" in request.text:
            inquiries.append(request)
        return "503" if request.name == "queues.get_next_task" else None

    clearml.fault = delay
    rig.start()
    rig.reach(task, "completed")
    assert clearml.starts == [task]


def test_what_clearml_refuses_holds_up_nothing_else(rig, clearml):
    def refuses(request):
        is_closed = request.name == "queues.peek_task" and "id-low" in request.text
        is_end = request.name in ("tasks.failed", "tasks.stopped")
        return is_closed or (is_end and "x-workload" not in request.headers)

    clearml.refuses = refuses
    bad = clearml.add("main", arguments="'")
    dying = clearml.add("main", arguments="-e ENDING=7")
    interrupted = clearml.add("main", arguments="-e SILENT=1")
    good = clearml.add("main", arguments=COMPLETES)
    server = rig.start({"name": "low"}, {}, maxPods=1)
    rig.reach(interrupted, "in_progress")
    server.cli("requeue", rig.job(interrupted))
    rig.reach(good, "completed")
    rig.logged(interrupted, "cannot be enqueued again")
    for problem in ("the queue low is closed", "tasks.failed"):
        wait_for(lambda text=problem: text in bridge_problems(server), problem)

    clearml.refuses = lambda _: False
    rig.reach(bad, "failed")
    rig.reach(dying, "failed")
    wait_for(lambda: not bridge_problems(server), "no problem")


def test_a_queue_that_cannot_be_served_says_why_and_holds_up_no_other(rig, clearml):
    stuck, free = clearml.add("main", image="localhost/absent:1"), clearml.add("low")
    rig.start({}, {"name": "low"})
    rig.told(stuck, "processes: true")
    rig.reach(free, "in_progress")
    assert clearml.waiting("main") == [stuck]


def test_a_missing_agent_fails_no_task(rig, clearml):
    first, second = (clearml.add("main", arguments=COMPLETES) for _ in range(2))
    link = rig.folder / "clearml-agent"
    link.unlink()
    rig.start({"env": {"PATH": str(rig.folder), "SCRATCH": str(rig.folder)}})
    wait_for(lambda: "operator" in clearml.message(first) + clearml.message(second), "the reason")
    rig.logged(first, "no such program")
    link.symlink_to(AGENT)
    rig.reach(first, "completed")
    rig.reach(second, "completed")
    assert sorted(clearml.starts) == [first, second]


def test_on_an_agent_a_task_with_an_image_gets_a_container(make_server, rig, clearml):
    script = 'echo "$ORIGIN $READY ${#CLEARML_API_SECRET_KEY} $CLEARML_TASK_ID"; exit 3'
    config = rig.config({"pool": "lab", "gpus": 0, "command": script})
    config["pools"] = [{"name": "lab"}]
    arguments = ["--grpc-listen", "127.0.0.1:0"]
    rig.server = make_server(*arguments, config=config, env=clearml.environment)
    with private_podman() as podman:
        own = {"machine": {"cpu": 8, "memory": "8Gi", "gpus": 0, "containers": podman.config}}
        with Agent(rig.server, "lab-1", pool="lab", config=own, env=podman.env):
            contained = clearml.add("main", image=IMAGE, setup_shell_script="export READY=yes")
            plain = clearml.add("main")
            rig.logged(contained, f"image yes {len(SECRET_KEY)} {contained}")
            rig.logged(plain, f"\n  {len(SECRET_KEY)} {plain}")
    assert not clearml.leaks(rig.server.log(), database(rig.server))


def play_every_step(rig, clearml):
    """One task is refused, one dies, and one is interrupted and then completes."""
    bad = clearml.add("main", arguments="'")
    dying = clearml.add("main", arguments="-e ENDING=7")
    task = clearml.add("main", arguments="-e SILENT=1")
    rig.reach(task, "in_progress")
    job = rig.job(task)
    # With the lock held, the stand-in cannot kill the server during the request.
    while True:
        with clearml.lock:
            if rig.server.running() and rig.server.accepts():
                rig.server.cli("requeue", job)
                break
        rig.until(rig.server.accepts, "the server")
    rig.until(lambda: clearml.starts.count(task) == 2, "the task to run again")
    rig.finish(task)
    rig.reach(task, "completed")
    rig.logged(bad, "cannot run")
    rig.logged(dying, "code 7")
    rig.logged(task, "goes back")
    clearml.behave()
    rig.until(rig.server.accepts, "the server")
    rig.settle()
    assert clearml.starts == [dying, task, task]
    assert [clearml.status(each) for each in (bad, dying, task)] == ["failed"] * 2 + ["completed"]
    assert not clearml.leaks(rig.server.log(), database(rig.server), str(clearml.console))


def test_a_kill_or_a_fault_at_every_step(make_server, tmp_path):
    """All at once, since each mostly waits."""

    def play(trouble):
        (tmp_path / trouble).mkdir()
        with ClearML("main") as clearml:
            rig = Rig(make_server, clearml, tmp_path / trouble)
            if trouble in FAULTS:
                steps = clearml.fail_each_step(trouble)
                rig.start(**({"api": {"timeout": "300ms"}} if trouble == "slow" else {}))
            else:
                steps = clearml.kill_at_each_step(rig.start(), trouble)
            play_every_step(rig, clearml)
        names = {step[0] for step in steps}
        assert names >= {"queues.get_next_task", "tasks.failed", "tasks.stopped", "tasks.enqueue"}
        check_requests(clearml)

    troubles = ["before", "after", *FAULTS]
    with ThreadPoolExecutor(len(troubles)) as pool:
        list(pool.map(play, troubles))


def test_room_is_given_back_while_the_pop_fails(rig, clearml):
    clearml.fault = lambda request: "503" if request.name == "queues.get_next_task" else None
    task = clearml.add("main", arguments=COMPLETES)
    server = rig.start()
    wait_for(lambda: clearml.count("queues.get_next_task"), "a pop")
    server.cli("run", "--gpus", 4, "--cpu", 1, "--", "true")
    clearml.fault = lambda _: None
    rig.reach(task, "completed")
    assert clearml.starts == [task]


def test_trouble_shows_in_the_status_and_takes_no_task(rig, clearml, tmp_path):
    task = clearml.add("main", arguments=COMPLETES)
    key = tmp_path / "key"
    settings = {"api": {"secretKeyFile": str(key)}}
    server = rig.start({"image": "localhost/absent:1"}, {"name": "missing"}, **settings)

    def shows(text):
        wait_for(lambda: text in bridge_problems(server), f"{text!r} in the status")

    shows(str(key))
    key.write_text("wrong-key-77\n")
    shows("check the keys")
    assert "Bridge" in server.cli("server", "status").stdout
    with ClearML() as elsewhere:
        clearml.fault = lambda _: elsewhere.url
        key.write_text(SECRET_KEY + "\r\n")
        shows("keys never follow a redirect")
        assert not elsewhere.requests
    clearml.fault = lambda _: None
    server.configure(rig.config({"image": "localhost/absent:1"}, {"name": "missing"}, **settings))
    shows("no queue missing")
    shows("the tasks of main cannot be submitted")
    assert clearml.waiting("main") == [task]

    server.configure(rig.config(**settings))
    rig.reach(task, "completed")
    wait_for(lambda: not bridge_problems(server), "no problem")
    logins = [
        each.headers["authorization"][6:] for each in clearml.requests if "login" in each.name
    ]
    assert not [each for each in (ACCESS_KEY, "wrong-key-77", *logins) if each in server.log()]


def test_turning_it_off_strands_nothing(rig, clearml):
    server = rig.start()
    running, waiting = clearml.add("main"), clearml.add("main")
    rig.reach(running, "in_progress")
    rig.told(waiting, "in queue default")
    offered = all_jobs(server)[-1]["id"]
    server.configure({"machine": MACHINE})
    assert server.wait(offered)["state"] == "cancelled"
    server.restart()
    rig.finish(running, "3")
    rig.logged(running, "code 3")
    wait_for(lambda: not clearml.workers, "the worker to leave")
    assert (clearml.status(running), clearml.waiting("main")) == ("failed", [waiting])
    assert not bridge_problems(server)
