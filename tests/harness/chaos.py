"""Jobs on two servers, PostgreSQL and an API server, while each of those fails in turn."""

import contextlib
import json
import random
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from harness.chart import chart_kubeconfig
from harness.cluster import Cluster, Object, pod
from harness.fake_kubelets import FakeKubelets
from harness.pod_history import Order, find_violations
from harness.postgres import Postgres
from harness.replicated import Member, Pair
from harness.server import END_STATES, Job, wait_for

NAMESPACE = "berth"
ROOT = f"/api/v1/namespaces/{NAMESPACE}"
NODE_GPUS = 8
# Replicas, and the GPUs of each.
SHAPES = [(1, 1)] * 5 + [(1, 2)] * 2 + [(1, 8), (2, 4), (4, 2)]
SUBMITTERS = 4


@dataclass
class Report:
    faults: Counter[str] = field(default_factory=Counter)
    # By fault: the seconds until the standby answered as the leader, and until it could schedule.
    takeovers: defaultdict[str, list[tuple[float, float]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    orders: dict[str, Order] = field(default_factory=dict)
    violations: list[str] = field(default_factory=list)
    log: str = ""


class Chaos:
    def __init__(self, cluster: Cluster, postgres: Postgres, pair: Pair, term: float) -> None:
        self.cluster, self.postgres, self.pair, self.term = cluster, postgres, pair, term
        self.report = Report()
        self.faults: dict[str, Callable[[], None]] = {
            "kill -9 of the leader": self.kill_leader,
            "SIGSTOP of the leader": self.freeze_leader,
            "SIGTERM of the leader": self.stop_leader,
            "kill -9 of both servers": self.kill_both,
            "restart of the database": postgres.restart,
            "crash of the database": self.crash_database,
            "kill -9 of the API server": cluster.restart_api_server,
        }
        self._abandoned = threading.Event()

    def _time_takeover(self, fault: str, strike: Callable[[Member], object]) -> Member:
        leader, standby = self.pair.settle()
        start = time.monotonic()
        strike(leader)
        times = []
        for route in ("/leaderz", "/readyz"):
            # Unlike wait_for, this looks as often at the end as at the start.
            while standby.probe(route)[0] != 200:
                assert time.monotonic() < start + 120, f"no takeover:\n{standby.log()[-3000:]}"
                time.sleep(0.02)
            times.append(time.monotonic() - start)
        self.report.takeovers[fault].append((times[0], times[1]))
        return leader

    def kill_leader(self) -> None:
        self._time_takeover("kill -9", Member.kill).start()

    def freeze_leader(self) -> None:
        self._time_takeover("SIGSTOP", Member.freeze).thaw()

    def stop_leader(self) -> None:
        self._time_takeover("SIGTERM", Member.stop).start()

    def kill_both(self) -> None:
        for step in (Member.kill, Member.start):
            for member in self.pair.members:
                step(member)

    def crash_database(self) -> None:
        """For longer than a leader lasts without it."""
        self.postgres.kill()
        time.sleep(self.term)
        self.postgres.start()

    def submit(self, name: str, replicas: int, gpus: int) -> None:
        flags = ["--name", name, "--idempotency-key", name, "-r", str(replicas), "-g", str(gpus)]
        while not self._abandoned.is_set():
            words = ["submit", *flags, "--image", "localhost/absent:1", "--", "work", name]
            done = self.pair.cli(*words, check=False)
            if done.returncode == 0:
                self.report.orders[name] = Order(int(done.stdout), replicas, gpus)
                return
            assert done.returncode != 2, done.stderr
            time.sleep(0.2)

    def unfinished(self) -> list[Job]:
        return [job for job in self.jobs() if job["state"] not in END_STATES]

    def jobs(self, *flags: str) -> list[Job]:
        listed = self.pair.cli("ls", *flags, "-o", "json")
        jobs: list[Job] = json.loads(listed.stdout).get("jobs", [])
        return jobs

    def run(self, jobs: int, rounds: int, choice: random.Random) -> None:
        """Each fault strikes once in a round, while its share of the jobs is submitted and run."""
        plan = [
            fault
            for _ in range(rounds)
            for fault in choice.sample([*self.faults], len(self.faults))
        ]
        shares = [range(place, jobs, len(plan)) for place in range(len(plan))]
        with ThreadPoolExecutor(SUBMITTERS) as pool:
            try:
                for fault, share in zip(plan, shares, strict=True):
                    work = [
                        pool.submit(self.submit, f"j{i}", *choice.choice(SHAPES)) for i in share
                    ]
                    # Some are running by then, some starting, and some still to be acknowledged.
                    for future in work[: choice.randint(len(work) // 4, len(work) * 3 // 4)]:
                        future.result(300)
                    self.faults[fault]()
                    self.report.faults[fault] += 1
                    for future in work:
                        future.result(300)
                    self.pair.settle()
                    wait_for(lambda: self.pair.leader().probe("/readyz")[0] == 200, "health", 120)
                    self.drain(down_to=len(share))
            finally:
                self._abandoned.set()
        self.drain(down_to=0)

    def drain(self, down_to: int) -> None:
        """Gives up if no job ends for two minutes."""
        left, deadline = -1, 0.0
        while (count := len(unfinished := self.unfinished())) > down_to:
            if count != left:
                left, deadline = count, time.monotonic() + 120
            assert time.monotonic() < deadline, f"{count} jobs are stuck, such as {unfinished[-1]}"
            time.sleep(0.5)

    def check_records(self, choice: random.Random) -> Iterator[str]:
        """What Berth says of its jobs."""
        stored = self.jobs("--all")
        orders = self.report.orders
        if sorted((job["name"], int(job["id"])) for job in stored) != sorted(
            (name, order.number) for name, order in orders.items()
        ):
            yield f"{len(orders)} jobs were acknowledged, and {len(stored)} or others are stored"
        for job in stored:
            if job["state"] != "succeeded":
                yield f"{job['name']} is {job['state']}"
        for name in choice.sample(sorted(orders), min(len(orders), 500)):
            lines = self.pair.cli("logs", orders[name].number).stdout.split()
            if not len(lines) == len(set(lines)) == orders[name].replicas:
                yield f"{name} has the output {lines}"

    def leftovers(self) -> list[str]:
        kinds = ("pods", "services", "configmaps", "secrets")
        listed = {kind: self.cluster.call("GET", f"{ROOT}/{kind}")["items"] for kind in kinds}
        return [f"{kind}/{each['metadata']['name']}" for kind in kinds for each in listed[kind]]

    def history(self, version: str) -> Iterator[Object]:
        # Without its cache the API server replays what etcd holds.
        self.cluster.restart_api_server("--watch-cache=false")
        self.cluster.call("POST", f"{ROOT}/pods", pod("last", schedulerName="none"))
        while True:
            for event in self.cluster.watch(f"{ROOT}/pods", version):
                if event["object"]["metadata"]["name"] == "last":
                    return
                version = event["object"]["metadata"]["resourceVersion"]
                yield event


def run_chaos(jobs: int, rounds: int, nodes: int, term: float, choice: random.Random) -> Report:
    """`term` is the servers' --takeover, in seconds."""
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(Cluster("--etcd-compaction-interval=0"))
        postgres = stack.enter_context(Postgres(durable=True))
        flags = ("--kubeconfig", chart_kubeconfig(cluster), "--takeover", f"{term}s")
        first_version = cluster.call("GET", f"{ROOT}/pods")["metadata"]["resourceVersion"]
        kubelets = stack.enter_context(FakeKubelets(cluster, NAMESPACE, seconds=term / 2))
        for index in range(nodes):
            kubelets.add_node(f"n{index}", NODE_GPUS)
        pair = stack.enter_context(Pair(postgres.url, *flags))
        chaos = Chaos(cluster, postgres, pair, term)
        report = chaos.report
        try:
            chaos.run(jobs, rounds, choice)
            report.violations += chaos.check_records(choice)
        except BaseException:
            print(pair.log())
            raise
        with contextlib.suppress(TimeoutError):
            wait_for(lambda: not chaos.leftovers())
        report.violations += (f"{each} was left behind" for each in chaos.leftovers())
        report.log = pair.log()
        for member in pair.members:
            member.kill()
        report.violations += find_violations(chaos.history(first_version), report.orders, NODE_GPUS)
    return report
