"""Judges a run by what the API server stored of its pods, and asks Berth nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from harness.cluster import Object


@dataclass(frozen=True)
class Order:
    """A job whose submission was acknowledged. Its command's last word is its name."""

    number: int
    replicas: int
    gpus: int


def find_violations(
    events: Iterable[Object], orders: Mapping[str, Order], node_gpus: int
) -> list[str]:
    """`events` are all changes of pods, in order."""
    violations = []
    # A pod holds its room from its binding until it ends or is gone.
    holders: dict[str, tuple[str, str, int]] = {}
    used: Counter[str] = Counter()
    at_once: Counter[str] = Counter()
    ran: defaultdict[str, set[str]] = defaultdict(set)
    succeeded: defaultdict[str, set[str]] = defaultdict(set)
    for event in events:
        pod = event["object"]
        uid, phase = pod["metadata"]["uid"], pod["status"]["phase"]
        container, node = pod["spec"]["containers"][0], pod["spec"].get("nodeName")
        name = [*container.get("command", []), *container.get("args", [])][-1]
        if name not in orders or pod["metadata"]["labels"]["berth.dev/job"] != str(
            orders[name].number
        ):
            violations.append(f"{name} has a pod under a number that was never acknowledged")
            continue
        if phase == "Running":
            ran[name].add(uid)
        if phase == "Succeeded":
            succeeded[name].add(uid)
        holds = node and event["type"] != "DELETED" and phase in ("Pending", "Running")
        if holds and uid not in holders:
            gpus = int(container["resources"]["limits"]["nvidia.com/gpu"])
            holders[uid] = (name, node, gpus)
            used[node] += gpus
            at_once[name] += 1
            if used[node] > node_gpus:
                violations.append(f"{node} was over-full, with {used[node]} GPUs bound")
            if at_once[name] > orders[name].replicas:
                violations.append(f"{name} ran twice at once")
        elif not holds and uid in holders:
            name, node, gpus = holders.pop(uid)
            used[node] -= gpus
            at_once[name] -= 1
    for name, order in orders.items():
        if len(succeeded[name]) < order.replicas:
            violations.append(f"{name} was lost: {len(succeeded[name])} of its pods succeeded")
        if len(ran[name]) > order.replicas:
            violations.append(f"{name} was restarted: {len(ran[name])} of its pods ran")
    return violations
