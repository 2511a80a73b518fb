#!/usr/bin/python3
"""Runs jobs through failures of the servers, their database and the API server, and checks them."""

import argparse
import random
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from harness.chaos import run_chaos  # noqa: E402


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=5, help="how often each fault strikes")
    parser.add_argument("--nodes", type=int, default=32, help="of 8 GPUs each")
    parser.add_argument("--takeover", type=float, default=7, help="the servers' flag, in seconds")
    parser.add_argument("--seed", type=int, default=random.randrange(2**32))
    parser.add_argument("--log", type=Path, help="write the servers' logs here")
    flags = parser.parse_args()
    print(f"seed {flags.seed}", flush=True)
    start = time.monotonic()
    choice = random.Random(flags.seed)
    report = run_chaos(flags.jobs, flags.rounds, flags.nodes, flags.takeover, choice)
    if flags.log:
        flags.log.write_text(report.log)

    pods = sum(order.replicas for order in report.orders.values())
    gangs = sum(order.replicas > 1 for order in report.orders.values())
    seconds = time.monotonic() - start
    print(f"{len(report.orders)} jobs, {gangs} of them gangs, {pods} pods, in {seconds:.0f} s")
    for fault, count in sorted(report.faults.items()):
        print(f"{count:4} x {fault}")
    print("seconds after   answers: median  most  schedules: median  most")
    for fault, times in sorted(report.takeovers.items()):
        answers, schedules = zip(*times, strict=True)
        print(
            f"{fault:14}{statistics.median(answers):17.1f}{max(answers):6.1f}"
            f"{statistics.median(schedules):19.1f}{max(schedules):6.1f}"
        )
    print(*report.violations[:50], f"{len(report.violations)} violations", sep="\n")
    return 1 if report.violations else 0


if __name__ == "__main__":
    sys.exit(main())
