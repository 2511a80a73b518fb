"""A small run of bench/chaos.py, and proof that its checks can fail."""

import pytest

from harness.chaos import run_chaos
from harness.pod_history import Order, find_violations
from harness.seeds import rounds, seeded


def test_jobs_survive_each_fault():
    report = run_chaos(rounds(56), rounds(1), nodes=4, term=2, choice=seeded())
    print(report.log)
    assert report.violations == []
    assert len(report.orders) == rounds(56)


def change(uid, phase, node="n", number=1):
    container = {"command": ["work", "a"], "resources": {"limits": {"nvidia.com/gpu": "8"}}}
    pod = {
        "metadata": {"uid": uid, "labels": {"berth.dev/job": str(number)}},
        "spec": {"nodeName": node, "containers": [container]},
        "status": {"phase": phase},
    }
    return {"type": "MODIFIED", "object": pod}


@pytest.mark.parametrize(
    ("events", "complaint"),
    [
        ([change(1, "Running")], "was lost"),
        ([change(1, "Pending"), change(2, "Pending")], "over-full"),
        ([change(1, "Running"), change(2, "Running", node="m")], "twice at once"),
        ([change(1, "Running"), change(1, "Failed"), change(2, "Running")], "restarted"),
        ([change(1, "Pending", number=2)], "never acknowledged"),
    ],
)
def test_a_bad_history_is_found_out(events, complaint):
    assert complaint in str(find_violations(events, {"a": Order(1, 1, 8)}, node_gpus=8))
