"""Links that are cut, and agents and servers that die, in the middle of a job."""

import contextlib
import signal

import pytest

from harness import wait_for
from harness.agent import grpc_address
from harness.processes import alive
from harness.server import read_until
from harness.tcp_proxy import TcpProxy

LEASE = {"lease": "5s"}


class Lab:
    """A server with no nodes of its own, and an agent that reaches it through a proxy."""

    def __init__(self, server, proxy, make_agent):
        self.server, self.proxy, self.folder = server, proxy, server.folder
        self.agent = make_agent(server, "far", pool="lab", address=proxy.address)

    def begin(self, script, *flags):
        """Submits a script that runs in `folder`, and waits until it has begun."""
        self.job = self.server.submit(
            "--workdir", self.folder, *flags, "--command", f"echo $$ >> pids; echo begun; {script}"
        )
        wait_for(lambda: self.server.logs(self.job), "the job's first output")
        self.pid = int(self.read("pids").split()[-1])

    def read(self, name):
        path = self.folder / name
        return path.read_text() if path.exists() else ""

    def release(self):
        (self.folder / "go").touch()


def gated(then):
    return f"until [ -e go ]; do sleep 0.02; done; {then}"


@pytest.fixture
def proxies():
    with contextlib.ExitStack() as cleanup:
        yield cleanup


@pytest.fixture
def make_lab(proxies, make_server, make_agent):
    made = []

    def make(**pool):
        config = {"pools": [{"name": "lab", **pool}], "scheduling": {"grace": "1s"}}
        server = make_server("--grpc-listen", "127.0.0.1:0", "--backend", "none", config=config)
        proxy = proxies.enter_context(TcpProxy(grpc_address(server)))
        made.append(proxy)
        return Lab(server, proxy, make_agent)

    yield make
    # An agent ends its jobs when it hears of its removal.
    for proxy in made:
        proxy.mend()


def test_brief_cuts_lose_and_repeat_no_output(make_lab):
    lab = make_lab()
    lab.begin("i=0; until [ -e go ]; do seq $((i+1)) $((i+=500)); sleep 0.005; done; echo $i >last")
    for _ in range(5):
        size = len(lab.server.logs(lab.job))
        wait_for(lambda size=size: len(lab.server.logs(lab.job)) > size, "more output")
        lab.proxy.cut("reset")
        lab.agent.wait_until_missed()
        lab.proxy.mend()
    lab.release()
    assert lab.server.wait(lab.job)["state"] == "succeeded"
    numbers = [str(number) for number in range(1, int(lab.read("last")) + 1)]
    assert lab.server.logs(lab.job).split() == ["begun", *numbers]
    assert len(lab.read("pids").split()) == 1


@pytest.mark.parametrize(
    ("fault", "restarted"),
    [
        ("black hole", []),
        ("reset", ["agent"]),
        ("reset", ["server"]),
        ("reset", ["agent", "server"]),
    ],
)
def test_a_result_from_a_long_cut_arrives_once(make_lab, fault, restarted):
    lab = make_lab()
    # More than the link holds unsaved, so that some waits on the machine's disk.
    lab.begin(gated("seq 300000; exit 5"))
    lab.proxy.cut(fault)
    lab.release()
    wait_for(lambda: not alive([lab.pid]), "the job to end")
    # The link in a black hole stays dead when the network is mended, until it is found silent.
    if fault == "reset":
        lab.agent.wait_until_missed()
    if "agent" in restarted:
        lab.agent.kill()
        lab.agent.launch()
    if "server" in restarted:
        lab.server.kill()
        lab.server.start()
    assert lab.server.job(lab.job)["state"] == "running"

    lab.proxy.mend()
    job = lab.server.wait(lab.job)
    assert (job["exitCode"], len(job["attempts"]), len(lab.read("pids").split())) == (5, 1, 1)
    assert lab.server.logs(lab.job).split() == ["begun", *map(str, range(1, 300001))]
    wait_for(lambda: not list((lab.agent.state / "replicas").iterdir()), "its files to go")


def test_a_cancel_waits_for_the_agent_and_sessions_fail_at_once(make_lab):
    lab = make_lab()
    lab.begin("sleep 600")
    with lab.server.spawn("exec", lab.job, "sh", "-c", "echo $$; exec sleep 600") as session:
        shell = int(read_until(session.stdout, b"\n"))
        lab.proxy.cut("reset")
        assert session.wait(60) == 125
        assert b"the link to agent far was cut" in session.stderr.read()
    wait_for(lambda: not alive([shell]), "the session's command to be hung up on")
    assert "not connected" in lab.server.cli("exec", lab.job, "true", check=False).stderr

    lab.server.cli("cancel", lab.job)
    assert lab.server.job(lab.job)["state"] == "stopping" and alive([lab.pid])
    assert "not connected" in lab.server.cli("show", lab.job).stdout
    lab.proxy.mend()
    assert lab.server.wait(lab.job)["state"] == "cancelled" and not alive([lab.pid])


def test_a_time_limit_holds_with_neither_server_nor_agent(make_lab):
    lab = make_lab()
    lab.begin("sleep 600", "--time", "4s")
    lab.agent.kill()
    lab.server.kill()
    wait_for(lambda: not alive([lab.pid]), "the time limit")
    lab.agent.launch()
    lab.server.start()
    assert lab.server.wait(lab.job)["exitCode"] == 124


def test_a_job_placed_on_a_dead_link_starts_elsewhere(make_lab, make_agent):
    lab = make_lab(**LEASE)
    lab.proxy.cut("black hole")
    job = lab.server.submit("true")
    make_agent(lab.server, "near", pool="lab")
    (attempt,) = lab.server.wait(job, "succeeded")["attempts"]
    assert attempt["replicas"][0]["node"] == "near"


def test_a_lease_outlasts_a_brief_cut(make_lab):
    lab = make_lab(lease="60s")
    lab.begin(gated("echo done"))
    lab.proxy.cut("reset")
    lab.agent.wait_until_missed()
    lab.proxy.mend()
    lab.agent.wait_until_ready()
    lab.release()
    assert len(lab.server.wait(lab.job, "succeeded")["attempts"]) == 1


def begin_exclusive_job(lab, make_agent):
    """It holds a lock for as long as any of its processes lives, and only SIGKILL ends them."""
    lab.begin(
        "trap '' TERM; exec 9>lock; flock -n 9 || echo overlap >> verdicts; "
        "echo alone >> verdicts; [ $BERTH_ATTEMPT != 0 ] || sleep 600"
    )
    wait_for(lambda: lab.read("verdicts"), "the first attempt's lock")
    make_agent(lab.server, "near", pool="lab")


def expect_a_second_attempt_alone(lab):
    job = lab.server.wait(lab.job, "succeeded")
    assert set(lab.read("verdicts").split()) == {"alone"} and not alive([lab.pid])
    return job


def restart_all_without_the_lease(lab):
    lab.proxy.cut("reset")
    lab.agent.kill()
    lab.agent.launch()
    lab.server.configure({"pools": [{"name": "lab"}]})
    lab.server.kill()
    lab.server.start()


def remove_unheard(lab):
    lab.proxy.cut("black hole")
    lab.server.cli("agents", "remove", "far")


def test_under_a_lease_nothing_runs_twice_at_once(make_lab, make_agent):
    faults = {
        "all restarted": restart_all_without_the_lease,
        "black hole": lambda lab: lab.proxy.cut("black hole"),
        "frozen": lambda lab: lab.agent.send_signal(signal.SIGSTOP),
        "killed": lambda lab: lab.agent.kill(),
        "removed": remove_unheard,
    }
    # Side by side, so that their leases run out together.
    labs = {}
    for name, fault in faults.items():
        labs[name] = lab = make_lab(**LEASE)
        begin_exclusive_job(lab, make_agent)
        fault(lab)

    jobs = {}
    for name, lab in labs.items():
        print(f"--- fault: {name}")
        jobs[name] = job = expect_a_second_attempt_alone(lab)
        assert "lease" in job["attempts"][0]["message"]
        assert job["attempts"][-1]["replicas"][0]["node"] == "near"
        lab.proxy.mend()
        lab.agent.send_signal(signal.SIGCONT) if lab.agent.running() else lab.agent.launch()

    assert labs.pop("removed").agent.wait() == 1
    for name, lab in labs.items():
        lab.agent.wait_until_ready()
        assert lab.server.job(lab.job) == jobs[name], name


def test_a_removed_agent_hands_leased_work_over_without_waiting_for_the_lease(make_lab, make_agent):
    lab = make_lab(lease="1h")
    begin_exclusive_job(lab, make_agent)
    lab.server.cli("agents", "remove", "far")
    assert "was removed" in expect_a_second_attempt_alone(lab)["attempts"][0]["message"]
    assert lab.agent.wait() == 1
