"""Pools that grow and shrink through the example provider, whose machines are real agents."""

import json
import os
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from harness import BUILD, REPOSITORY, Server, wait_for
from harness.agent import agents_of, grpc_address
from harness.processes import alive

PROVIDER = REPOSITORY / "examples/sized-pool/provider.sh"
# The provider, with faults that files in the folder $1 turn on.
WRAPPER = f"""
if [ $2 = create ]; then
  echo "$BERTH_TOKEN" >>$1.tokens
  [ -e $1.fail ] && echo "no capacity for $BERTH_TOKEN" >&2 && exit 1
  [ -e $1.hang ] && echo $$ >>$1.hung && while [ -e $1.hang ]; do sleep 0.05; done
fi
exec {PROVIDER} "$@"
"""


class Cloud:
    """One pool's config and machines."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self.fleet = folder / name
        self.fleet.mkdir()

    def pool(self, timeout: str = "2m", priority: int = 0, **sizing: Any) -> dict[str, Any]:
        verbs = ("create", "list", "delete")
        commands = {verb: ["sh", "-c", WRAPPER, "sh", str(self.fleet), verb] for verb in verbs}
        machine = {"cpu": 4, "memory": "8Gi", "gpus": 2}
        usual = {"machine": machine, "maxMachines": 3, "idleTimeout": "1s", "listInterval": "200ms"}
        return {
            "name": self.name,
            "priority": priority,
            "gpuType": "h100",
            "sizing": usual | sizing,
            "health": {"degradeAfter": "200ms", "recoverAfter": "200ms"},
            "commands": commands | {"timeout": timeout},
        }

    def file(self, kind: str) -> Path:
        return self.fleet.with_suffix(f".{kind}")

    def lines(self, kind: str) -> list[str]:
        return self.file(kind).read_text().split() if self.file(kind).exists() else []

    def machines(self) -> list[str]:
        return sorted(os.listdir(self.fleet))

    def wait_for_machines(self, count: int) -> None:
        wait_for(lambda: len(self.machines()) == count, f"{self.name} to have {count} machines")

    def pid(self, machine: str) -> int:
        return int((self.fleet / machine / "pid").read_text())

    def reclaim(self, machine: str) -> None:
        env = os.environ | {"BERTH_MACHINE": machine}
        subprocess.run([PROVIDER, self.fleet, "delete"], env=env, check=True, timeout=60)

    def close(self) -> None:
        self.file("hang").unlink(missing_ok=True)
        wait_for(lambda: not alive([int(pid) for pid in self.lines("hung")]), "creations to end")
        for machine in self.machines():
            self.reclaim(machine)


@pytest.fixture
def clouds(tmp_path_factory: pytest.TempPathFactory) -> Iterator[tuple[Cloud, Cloud]]:
    """Ask for it before the server, so that it is closed after that."""
    folder = tmp_path_factory.mktemp("c")
    both = Cloud(folder, "first"), Cloud(folder, "second")
    yield both
    for cloud in both:
        cloud.close()


def config(*pools: dict[str, Any]) -> dict[str, Any]:
    return {"machine": {"cpu": 1, "gpus": 0}, "pools": list(pools)}


@pytest.fixture
def serve(clouds: object, make_server: Callable[..., Server]) -> Callable[..., Server]:
    def start(*pools: dict[str, Any]) -> Server:
        path = {"PATH": f"{BUILD}:{os.environ['PATH']}"}
        server = make_server("--grpc-listen", "127.0.0.1:0", config=config(*pools), env=path)
        grpc_address(server)
        return server

    return start


def pool_of(server: Server, name: str) -> dict[str, Any]:
    pools = json.loads(server.cli("pools", "-o", "json").stdout)["pools"]
    return next(pool for pool in pools if pool["name"] == name)


def run_gang(server: Server, replicas: int) -> list[dict[str, Any]]:
    """Returns its replicas."""
    job = server.wait(server.submit("-r", replicas, "--gpus", 2, "--", "true"), timeout=120)
    assert (job["state"], len(job["attempts"])) == ("succeeded", 1), job
    ran: list[dict[str, Any]] = job["attempts"][0]["replicas"]
    return ran


def test_a_pool_grows_from_zero_for_a_gang_and_shrinks_to_its_minimum(
    clouds: tuple[Cloud, Cloud], serve: Callable[..., Server]
) -> None:
    cloud, _ = clouds
    server = serve(cloud.pool())
    assert pool_of(server, "first")["nodes"] == 0
    script = f"echo rank $BERTH_REPLICA; until [ -e {cloud.file('go')} ]; do sleep 0.05; done"
    number = server.submit("-r", 3, "--gpus", 2, "--", "sh", "-c", script)
    job = server.wait(number, "running")
    assert sorted(each["node"] for each in job["attempts"][0]["replicas"]) == cloud.machines()
    assert len(cloud.machines()) == 3
    agents = [cloud.pid(machine) for machine in cloud.machines()]

    server.configure(config())
    wait_for(lambda: "pool first still has 3 machines" in server.log(), "the config's refusal")
    server.configure(config(cloud.pool(minMachines=1)))
    wait_for(
        lambda: (
            not json.loads(server.cli("server", "status", "-o", "json").stdout).get("configProblem")
        ),
        "the new config",
    )
    cloud.file("go").touch()
    assert server.wait(number)["state"] == "succeeded"
    assert all(f"rank {rank}" in server.logs(number) for rank in range(3))
    cloud.wait_for_machines(1)
    assert list(agents_of(server)) == cloud.machines()
    assert (len(alive(agents)), len(cloud.lines("tokens"))) == (1, 3)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("fail", "exited with 1: no capacity for ***"), ("hang", "did not finish within")],
)
def test_work_fails_over_and_returns(
    clouds: tuple[Cloud, Cloud], serve: Callable[..., Server], fault: str, cause: str
) -> None:
    first, second = clouds
    first.file(fault).touch()
    timeout = "1s" if fault == "hang" else "2m"
    server = serve(first.pool(timeout, priority=1), second.pool())
    assert {replica["pool"] for replica in run_gang(server, 2)} == {"second"}
    wait_for(lambda: pool_of(server, "first")["health"] == "degraded", "the verdict")
    assert cause in pool_of(server, "first")["message"]
    hung = [int(pid) for pid in first.lines("hung")]
    wait_for(lambda: not alive(hung), "the hung creations to be killed")

    server.configure(config(first.pool(priority=1), second.pool()))
    first.file(fault).unlink()
    wait_for(lambda: pool_of(server, "first")["health"] == "healthy", "recovery")
    second.wait_for_machines(0)
    assert {replica["pool"] for replica in run_gang(server, 2)} == {"first"}
    first.wait_for_machines(0)
    assert not any(token in server.log() for token in first.lines("tokens"))


def test_no_machine_leaks_and_no_work_is_lost_across_kill_9(
    clouds: tuple[Cloud, Cloud], serve: Callable[..., Server]
) -> None:
    cloud, _ = clouds
    cloud.file("hang").touch()
    server = serve(cloud.pool(maxMachines=2))
    script = f"until [ -e {cloud.file('go')} ]; do sleep 0.05; done"
    number = server.submit("-r", 2, "--gpus", 2, "--", "sh", "-c", script)

    # These two creations outlive their server, and go through after the next has given them up.
    wait_for(lambda: len(cloud.lines("hung")) == 2, "two creations")
    server.kill()
    server.start()
    wait_for(lambda: len(cloud.lines("hung")) == 4, "two more creations")
    cloud.file("hang").unlink()
    job = server.wait(number, "running")
    nodes = sorted(replica["node"] for replica in job["attempts"][0]["replicas"])
    wait_for(lambda: not alive([int(pid) for pid in cloud.lines("hung")]), "creations to end")
    wait_for(lambda: cloud.machines() == nodes, "the late machines to be removed")
    agents = [cloud.pid(machine) for machine in nodes]

    server.kill()
    server.start()
    cloud.file("go").touch()
    job = server.wait(number)
    assert (job["state"], len(job["attempts"])) == ("succeeded", 1)
    server.kill()
    server.start()
    cloud.wait_for_machines(0)
    assert (alive(agents), agents_of(server)) == ([], {})


def test_the_cleaner_removes_only_strays_and_a_reclaimed_machine_is_replaced(
    clouds: tuple[Cloud, Cloud], serve: Callable[..., Server]
) -> None:
    cloud, _ = clouds
    server = serve(cloud.pool(minMachines=1))
    (machine,) = wait_for(lambda: list(agents_of(server)), "a machine")
    foreign = "berth-00000000-first-abc123"
    for name in (foreign, machine[:-6] + "abc123"):
        (cloud.fleet / name).mkdir()
    wait_for(lambda: set(cloud.machines()) == {foreign, machine}, "the stray to be removed")

    cloud.reclaim(machine)
    wait_for(lambda: set(agents_of(server)) - {machine}, "another machine")
    wait_for(lambda: machine not in agents_of(server), "the old agent to be dismissed")
    assert foreign in cloud.machines()


def test_a_server_without_a_way_in_for_agents_is_refused(clouds: tuple[Cloud, Cloud]) -> None:
    server = Server(config=config(clouds[0].pool()))
    with pytest.raises(RuntimeError, match="start the server with --grpc-listen"), server:
        pass
