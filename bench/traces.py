#!/usr/bin/python3
"""Replays public traces with berth simulate, checks that each schedule is possible, and scores it.

The scores are worked out here from the schedule, and not taken from the simulator's report, except
where jobs are evicted. docs/simulator.md says where each trace is published.
"""

import argparse
import csv
import gzip
import json
import math
import random
import statistics
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

Row = dict[str, str]
Scores = dict[str, float]

POLICIES = ("fcfs", "easy", "fair", "shortest")
GPUS_PER_HELIOS_NODE = 8
HOUR = 3600
FIRST_SEED = 42


def open_text(path: Path) -> IO[str]:
    return gzip.open(path, "rt") if path.suffix == ".gz" else path.open()


def read_rows(path: Path) -> list[Row]:
    with open_text(path) as file:
        return list(csv.DictReader(file))


def require(holds: object, message: str) -> None:
    if not holds:
        raise SystemExit(f"impossible schedule: {message}")


def require_within(changes: list[tuple[float, int]], size: int) -> None:
    busy = 0
    for moment, change in sorted(changes):
        busy += change
        require(busy <= size, f"{busy} of {size} busy at {moment}")


@dataclass
class Simulator:
    berth: Path
    scratch: Path

    def run(self, *arguments: str | Path) -> str:
        command: list[str | Path] = [self.berth, "simulate", *arguments]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def schedule(self, *arguments: str | Path) -> dict[str, Row]:
        out = self.scratch / "schedule.csv"
        self.run(*arguments, "--out", out)
        return {row["job"]: row for row in read_rows(out)}


def usable_jobs(log: Path) -> tuple[int, dict[str, tuple[int, int, int]]]:
    """The machine's size, and each job's submit time, run time cut to its limit, and processors."""
    size, jobs = 0, {}
    with open_text(log) as file:
        for line in file:
            if "MaxProcs:" in line:
                size = int(line.split()[-1])
            elif (fields := line.split()) and not line.startswith(";"):
                numbers = [int(float(field)) for field in fields[1:9]]
                submit, _, run, allocated, _, _, requested, limit = numbers
                processors = requested if requested > 0 else allocated
                if min(run, limit, processors) > 0 <= submit and max(processors, allocated) <= size:
                    jobs[fields[0]] = (submit, min(run, limit), processors)
    return size, jobs


def score_queueing(simulator: Simulator, log: Path, policy: str) -> Scores:
    size, jobs = usable_jobs(log)
    rows = simulator.schedule(log, "--policy", policy)
    require(rows.keys() == jobs.keys(), f"{len(rows)} rows for {len(jobs)} usable jobs")
    changes, waits, slowdowns = [], [], []
    for job, (submit, run, processors) in jobs.items():
        start = float(rows[job]["start"])
        require(start >= submit, f"job {job} starts before it was submitted")
        changes += [(start, processors), (start + run, -processors)]
        waits.append(start - submit)
        slowdowns.append(max(1, (start - submit + run) / max(run, 10)))
    require_within(changes, size)
    return {
        "mean wait, s": statistics.mean(waits),
        "longest wait, s": max(waits),
        "bounded slowdown": statistics.mean(slowdowns),
    }


def score_tenants_apart(simulator: Simulator, log: Path, vcs: Path, policy: str) -> Scores:
    jobs = read_rows(log)
    rows = simulator.schedule(log, "--cluster", vcs, "--policy", policy)
    require(len(rows) == len(jobs), f"{len(rows)} rows for {len(jobs)} jobs")
    changes: dict[str, list[tuple[float, int]]] = defaultdict(list)
    waits = []
    for job in jobs:
        row, gpus = rows[job["job_id"]], int(job["gpu_num"])
        start, nodes = float(row["start"]), set(row["node"].split("|"))
        waits.append(start - float(job["submit_time"]))
        require(waits[-1] >= 0, f"job {row['job']} starts before it was submitted")
        require(len(nodes) == math.ceil(gpus / GPUS_PER_HELIOS_NODE), f"job {row['job']} is split")
        changes[job["vc"]] += [(start, gpus), (start + float(job["duration"]), -gpus)]
    for vc in read_rows(vcs):
        require_within(changes[vc["vc"]], GPUS_PER_HELIOS_NODE * int(vc["nodes"]))
    run = statistics.mean(float(job["duration"]) for job in jobs)
    return {
        "mean completion, h": (statistics.mean(waits) + run) / HOUR,
        "mean wait, h": statistics.mean(waits) / HOUR,
        "99.9% wait, h": statistics.quantiles(waits, n=1000)[-1] / HOUR,
    }


def score_tenants_lending(simulator: Simulator, log: Path, vcs: Path) -> Scores:
    queues = [
        {"name": vc["vc"], "guarantee": {"gpus": GPUS_PER_HELIOS_NODE * int(vc["nodes"])}}
        for vc in read_rows(vcs)
    ]
    config = simulator.scratch / "config.json"
    config.write_text(json.dumps({"queues": queues}))
    flags = ("--preemptible", "--eviction-cost", "60s", "-o", "json")
    report = json.loads(simulator.run(log, "--cluster", vcs, "--config", config, *flags))
    total = report["policies"][0]["total"]
    require(total["jobs"] == report["jobs"], f"{total['jobs']} of {report['jobs']} jobs ran")
    return {
        "mean completion, h": total["completionSeconds"]["mean"] / HOUR,
        "mean wait, h": total["waitSeconds"]["mean"] / HOUR,
        "99.9% wait, h": total["waitSeconds"]["p999"] / HOUR,
        "evictions": total["evictions"],
    }


class Node:
    """What is free on one node of an Alibaba list."""

    def __init__(self, row: Row) -> None:
        self.model = row["model"]
        self.free = {resource: int(row[resource]) for resource in ("cpu_milli", "memory_mib")}
        self.devices = [1000] * int(row["gpu"])

    def fits(self, pod: Row) -> bool:
        return (
            all(free >= int(pod[resource]) for resource, free in self.free.items())
            and (not pod.get("gpu_spec") or self.model in pod["gpu_spec"].split("|"))
            and sum(free >= int(pod["gpu_milli"]) for free in self.devices) >= int(pod["num_gpu"])
        )

    def take(self, pod: Row, devices: set[int]) -> None:
        require(self.fits(pod) and len(devices) == int(pod["num_gpu"]), f"{pod} does not fit")
        for resource in self.free:
            self.free[resource] -= int(pod[resource])
        for device in devices:
            self.devices[device] -= int(pod["gpu_milli"])
            require(self.devices[device] >= 0, f"{pod} over-fills device {device}")


def demand(pod: Row) -> int:
    return int(pod["num_gpu"]) * int(pod["gpu_milli"])


def resample(pods: list[Row], target: float, seed: int) -> list[Row]:
    """The pods shuffled, then thinned or added to until they ask for `target`."""
    rng = random.Random(seed)
    order = rng.sample(pods, len(pods))
    asked = sum(map(demand, order))
    grow = asked < target
    while asked > target:
        asked -= demand(order.pop(rng.randrange(len(order))))
    while grow and asked + int((extra := rng.choice(pods))["gpu_milli"]) <= target:
        order.append(extra)
        asked += demand(extra)
    return [pod | {"name": f"pod-{i}"} for i, pod in enumerate(order)]


def fill(
    simulator: Simulator, pod_list: Path, node_list: Path, seed: int
) -> dict[int, list[float]]:
    """The percentages of GPUs that were allocated, by the percentage that had been offered."""
    nodes = {row["sn"]: Node(row) for row in read_rows(node_list)}
    capacity = sum(sum(node.devices) for node in nodes.values())
    pods = resample(read_rows(pod_list), 1.3 * capacity, seed)
    offered = simulator.scratch / "offered.csv"
    with offered.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(pods[0]))
        writer.writeheader()
        writer.writerows(pods)
    placed = simulator.schedule(offered, "--cluster", node_list, "--fill")

    arrived = allocated = 0
    samples = defaultdict(list)
    for pod in pods:
        arrived += demand(pod)
        if row := placed.get(pod["name"]):
            nodes[row["node"]].take(pod, {int(d) for d in row["devices"].split("|") if d})
            allocated += demand(pod)
        else:
            require(not any(node.fits(pod) for node in nodes.values()), f"{pod} fits, unplaced")
        samples[round(100 * arrived / capacity)].append(100 * allocated / capacity)
    return samples


def score_packing(simulator: Simulator, pod_list: Path, node_list: Path, seeds: int) -> Scores:
    fills = [fill(simulator, pod_list, node_list, FIRST_SEED + i) for i in range(seeds)]
    return {
        f"% allocated at {offered}%": statistics.mean(statistics.mean(f[offered]) for f in fills)
        for offered in (100, 130)
    }


def score_all(simulator: Simulator, folder: Path, seeds: int) -> Iterator[tuple[str, Scores]]:
    for log in sorted(folder.rglob("*.swf*")):
        for policy in POLICIES:
            yield f"{log.name}, {policy}", score_queueing(simulator, log, policy)
    for vcs in sorted(folder.rglob("vc_nodes.csv")):
        for log in sorted(vcs.parent.glob("*jobs.csv*")):
            for policy in POLICIES:
                scores = score_tenants_apart(simulator, log, vcs, policy)
                yield f"{log.name}, VCs apart, {policy}", scores
            yield f"{log.name}, VCs lend, fair", score_tenants_lending(simulator, log, vcs)
    for node_list in sorted(folder.rglob("openb_node_list_gpu_node.csv")):
        for pod_list in sorted(node_list.parent.glob("openb_pod_list_*")):
            yield pod_list.name, score_packing(simulator, pod_list, node_list, seeds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder",
        type=Path,
        help="searched for *.swf, *jobs.csv beside vc_nodes.csv, and openb_pod_list_* beside "
        "openb_node_list_gpu_node.csv; logs and pod lists may be gzipped",
    )
    built = Path(__file__).resolve().parents[1] / "build/release/berth"
    parser.add_argument("--berth", type=Path, default=built, help="the program to run")
    parser.add_argument("--seeds", type=int, default=10, help="shuffles of each pod list")
    arguments = parser.parse_args()
    if arguments.seeds < 1:
        parser.error("--seeds must be 1 or more")
    found = False
    with tempfile.TemporaryDirectory() as scratch:
        simulator = Simulator(arguments.berth, Path(scratch))
        for name, scores in score_all(simulator, arguments.folder, arguments.seeds):
            found = True
            figures = "; ".join(f"{what}: {round(value, 2):,}" for what, value in scores.items())
            print(f"{name:48}{figures}", flush=True)
    if not found:
        parser.error(f"there is no trace in {arguments.folder}")


if __name__ == "__main__":
    main()
