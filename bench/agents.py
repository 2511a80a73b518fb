#!/usr/bin/python3
"""What connected agents cost a server: memory, CPU and a job's latency, beside one agent's."""

import argparse
import contextlib
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from harness import BUILD, Server, wait_for  # noqa: E402
from harness.agent import Agent, agents_of, grpc_address, join_token  # noqa: E402
from harness.processes import cpu_seconds  # noqa: E402

# More at once would only measure how slowly one machine starts processes.
AGENTS_PER_WAVE = 25
COLUMNS = ("agents", "server MiB", "idle CPU %", "run median", "run 90%", "MiB an agent", "cuts")


def pid_of(program: Server | Agent) -> int:
    assert program.process
    return program.process.pid


def mebibytes(pid: int, field: str) -> float:
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:")) / 1024


def count_ready(server: Server) -> int:
    agents = agents_of(server).values()
    return sum(bool(agent.get("connected")) and not agent.get("problem") for agent in agents)


def measure(server: Server, agents: list[Agent], seconds: float, runs: int) -> None:
    pid = pid_of(server)
    before = cpu_seconds(pid)
    time.sleep(seconds)
    idle_share = (cpu_seconds(pid) - before) / seconds
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        server.cli("run", "--", "true")
        times.append((time.perf_counter() - start) * 1000)
    if (ready := count_ready(server)) != len(agents):
        sys.exit(f"only {ready} of {len(agents)} agents are still connected")
    deciles = statistics.quantiles(times, n=10, method="inclusive")
    figures = [mebibytes(pid, "Rss"), 100 * idle_share, deciles[4], deciles[8]]
    figures.append(mebibytes(pid_of(agents[0]), "Anonymous"))
    cuts = server.log().count("is not connected any more")
    print(f"{len(agents):14}", *(f"{figure:14.1f}" for figure in figures), f"{cuts:14}", sep="")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=500, help="real `berthd agent` processes")
    parser.add_argument("--seconds", type=float, default=20, help="over which idle CPU is measured")
    parser.add_argument("--runs", type=int, default=200, help="of `berth run -- true`, in ms")
    parser.add_argument("--folder", type=Path, default=BUILD, help="where the state is kept")
    options = parser.parse_args()

    flags = ["--backend", "none", "--grpc-listen", "127.0.0.1:0"]
    with contextlib.ExitStack() as cleanup:
        server = cleanup.enter_context(Server(*flags, parent=options.folder.resolve()))
        address, token = grpc_address(server), join_token(server, "default")
        agents: list[Agent] = []

        def grow_to(count: int) -> None:
            while len(agents) < count:
                for _ in range(min(AGENTS_PER_WAVE, count - len(agents))):
                    agents.append(Agent(server, f"a{len(agents)}", address=address, token=token))
                    agents[-1].launch()
                    cleanup.callback(agents[-1].kill)
                wait_for(lambda: count_ready(server) == len(agents), "agents to join", 300)

        print(*(f"{column:>14}" for column in COLUMNS), sep="")
        for count in (1, options.agents):
            grow_to(count)
            measure(server, agents, options.seconds, options.runs)

        server.kill()
        start = time.perf_counter()
        server.start()
        wait_for(lambda: count_ready(server) == len(agents), "agents to return", 300)
        print(f"after kill -9 of the server, all were back in {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
