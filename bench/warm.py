#!/usr/bin/python3
"""From submission to first output on a real kubelet: in a warm worker, and in a pod of its own."""

import argparse
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from harness import Server  # noqa: E402
from harness.real_kubelets import IMAGE  # noqa: E402
from harness.server import read_until  # noqa: E402
from harness.workers import await_workers, worker_cluster, worker_pool, worker_server  # noqa: E402

# The image is on the node already, so a pod's start includes no pull.
KINDS = {"in a warm worker": ["--pool", "warm"], "in its own pod": ["--image", IMAGE]}


def first_output_milliseconds(server: Server, flags: list[str]) -> float:
    """Includes the start of the client."""
    start = time.perf_counter()
    with server.spawn("run", "--cpu", "0.1", *flags, "--", "echo", "first") as run:
        assert run.stdout and run.stderr
        read_until(run.stdout, b"first\n")
        took = time.perf_counter() - start
        if run.wait(120) != 0:
            sys.exit(run.stderr.read().decode())
    return took * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=30, help="of each kind")
    runs = parser.parse_args().runs

    pool = worker_pool("warm", {"cpu": "0.5", "memory": "256Mi"}, minMachines=1, maxMachines=1)
    config = {"pools": [pool | {"requiresSelector": True}]}
    with worker_cluster(1, gpus=0) as cluster, worker_server(cluster, config) as server:
        await_workers(server, "warm")
        # In turns, so that both meet the same noise. The first round only warms up.
        rounds = [
            [first_output_milliseconds(server, flags) for flags in KINDS.values()]
            for _ in range(runs + 1)
        ][1:]

    print(f"{f'{runs} runs, in ms':20}{'median':>9}{'90%':>9}{'max':>9}")
    medians = []
    for name, times in zip(KINDS, zip(*rounds, strict=True), strict=True):
        medians.append(statistics.median(times))
        high = statistics.quantiles(times, n=10, method="inclusive")[8]
        print(f"{name:20}{medians[-1]:9.1f}{high:9.1f}{max(times):9.1f}")
    print(f"a warm start is {medians[1] / medians[0]:.1f} times as fast at the median")


if __name__ == "__main__":
    main()
