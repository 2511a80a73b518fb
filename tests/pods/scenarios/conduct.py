"""Conditions, events, budgets, and what becomes of pods and gangs once they are bound."""

from harness.scene import Scene


def _budget(s: Scene, allowed):
    status = {"observedGeneration": 1, "disruptionsAllowed": allowed, "expectedPods": 2}
    status |= {"currentHealthy": 2, "desiredHealthy": 2 - allowed}
    path = f"/apis/policy/v1/namespaces/{s.name}/poddisruptionbudgets"
    if not s.cluster.call("GET", path)["items"]:
        spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "kept"}}}
        s.cluster.call("POST", path, {"metadata": {"name": "b"}, "spec": spec})
    s.cluster.call("PATCH", f"{path}/b/status", {"status": status})


def _running_gang(s: Scene, **spec):
    s.node("a", gpus=8)
    s.node("b", gpus=8)
    s.group("g", 2, **spec)
    gang = [s.member("g", i, gpus=8) for i in range(2)]
    s.lands(*gang)
    return gang


def a_condition_is_written_once(s: Scene):
    s.node("a", gpus=1)
    s.running("busy", on="a", gpus=1)
    s.settle()
    s.pod("p", gpus=1, schedulingGates=[{"name": "example.test/hold"}])
    s.set_status("p", conditions=[{"type": "example.test/Other", "status": "True"}])
    s.cluster.call("PATCH", f"{s.pods_path}/p", {"spec": {"schedulingGates": None}})
    s.says("p", "Unschedulable", "berth why")
    version = s.get("p")["metadata"]["resourceVersion"]
    assert s.condition("p", "example.test/Other")
    s.lands(s.pod("other"))
    s.waits("p")
    assert s.get("p")["metadata"]["resourceVersion"] == version
    s.finish("busy")
    s.lands("p")
    assert s.condition("p")["status"] == "True"
    s.until(lambda: s.events("p", "Scheduled"), "the Scheduled event")
    assert [event["count"] for event in s.events("p", "FailedScheduling")] == [1]


def quota_buys_no_nodes(s: Scene):
    s.node("a", gpus=8)
    capped = {"berth.dev/queue": "capped"}
    s.lands(s.pod("first", gpus=1, labels=capped))
    s.says(s.pod("second", gpus=1, labels=capped), "QueueLimit")
    s.finish("first")
    s.lands("second")


def a_pod_is_a_job(s: Scene):
    s.node("a")
    s.lands(s.pod("p"))
    s.set_status("p", phase="Running")
    s.job("p", "running")
    ended = {"terminated": {"exitCode": 3, "reason": "Error"}}
    container = {"name": "main", "image": "i", "imageID": "", "ready": False, "restartCount": 0}
    s.set_status("p", phase="Failed", containerStatuses=[container | {"state": ended}])
    assert s.job("p", "failed")["exitCode"] == 3


def cancelling_deletes_the_pods(s: Scene):
    s.node("a")
    s.lands(s.pod("bound"))
    waiting = s.gang("g", 2, gpus=1)
    s.says(waiting[0], "Unschedulable")
    s.server.cli("cancel", s.job("bound", "starting")["id"], s.job("g", "queued")["id"])
    s.evicted("bound", *waiting)


def a_victim_that_exits_0_was_evicted(s: Scene):
    s.node("a", gpus=8)
    s.running("cheap", on="a", gpus=8, priorityClassName="low")
    s.settle()
    s.says(s.pod("meek", gpus=8, priorityClassName="meek"), "Unschedulable")
    s.spared("cheap")
    s.delete("meek")
    s.pod("p", gpus=8, priorityClassName="high")
    s.evicted("cheap")
    assert s.condition("cheap", "DisruptionTarget")["status"] == "True"
    s.until(lambda: s.events("cheap", "Preempted"), "the Preempted event")
    s.finish("cheap")
    s.lands("p")
    assert s.job("cheap", "failed")["reason"] == "evicted"


def a_budget_moves_the_eviction(s: Scene):
    s.node("a", gpus=8)
    _budget(s, 0)
    s.running("cheap", on="a", gpus=4, priorityClassName="low", labels={"app": "kept"})
    s.running("dear", on="a", gpus=4, priorityClassName="mid")
    s.settle()
    s.pod("p", gpus=4, priorityClassName="high")
    s.evicted("dear")
    s.spared("cheap")


def a_budget_must_allow_the_whole_gang(s: Scene):
    s.node("a", gpus=8)
    _budget(s, 1)
    gang = s.gang("g", 2, gpus=4, priorityClassName="low", labels={"app": "kept"})
    s.lands(*gang)
    s.set_status(*gang, phase="Running", conditions=[{"type": "Ready", "status": "True"}])
    s.settle()
    s.pod("p", gpus=4, priorityClassName="high")
    s.spared(*gang)
    _budget(s, 2)
    s.evicted(*gang)


def later_members_leave_with_their_gang(s: Scene):
    s.node("a", gpus=3)
    gang = s.gang("g", 2, gpus=1, priorityClassName="low")
    s.lands(*gang)
    s.lands(s.member("g", 2, gpus=1, priorityClassName="low"))
    s.pod("p", gpus=3, priorityClassName="high")
    s.evicted(*gang, "g-2")


def a_repair_goes_first(s: Scene):
    gang = _running_gang(s)
    s.says(s.pod("older", gpus=8), "Unschedulable")
    s.delete(gang[0], grace=600)
    s.says(s.member("g", 2, gpus=8), "Unschedulable")
    s.delete(gang[0])
    s.lands("g-2")
    assert not s.where("older") and not s.leaving(gang[1])


def a_refused_member_stops_its_gang(s: Scene):
    gang = _running_gang(s, scheduleTimeoutSeconds=2)
    s.set_status(gang[0], phase="Failed", reason="OutOfcpu", message="Pod was rejected: no CPU")
    s.evicted(gang[1])
    assert s.condition(gang[1], "DisruptionTarget")["status"] == "True"


def a_member_that_cannot_start_stops_its_gang(s: Scene):
    gang = _running_gang(s, scheduleTimeoutSeconds=3)
    stuck = {"waiting": {"reason": "ImagePullBackOff", "message": "no such image"}}
    container = {"name": "main", "image": "i", "imageID": "", "ready": False, "restartCount": 0}
    s.set_status(gang[0], containerStatuses=[container | {"state": stuck}])
    s.evicted(*gang)
    assert "no such image" in s.server.cli("show", s.jobs("g")[-1]["id"], "-o", "json").stdout


def a_deleted_success_still_counts(s: Scene):
    gang = _running_gang(s, scheduleTimeoutSeconds=1)
    s.finish(gang[0])
    s.delete(gang[0])
    s.spared(gang[1])


def old_pods_are_no_members(s: Scene):
    gang = _running_gang(s)
    for name in gang:
        s.delete(name, grace=600)
    s.node("c", gpus=8)
    s.says(s.member("g", 2, gpus=8), "GangIncomplete")
    s.says(s.member("g", 3, gpus=8), "Unschedulable")
    s.delete(gang[0])
    s.lands("g-2", "g-3")
    s.delete(gang[1])
    s.spared("g-2", "g-3")


def a_name_may_be_used_again(s: Scene):
    s.node("a")
    long = "p" * 250
    s.lands(s.pod(long + "1"), s.pod(long + "2"))
    s.delete(long + "1")
    s.lands(s.pod(long + "1"))
    s.until(lambda: len(s.events(long + "1", "Scheduled")) == 2, "an event for each pod")


def quota_buys_no_nodes_for_an_empty_pool(s: Scene):
    capped = {"berth.dev/queue": "capped-pool"}
    s.says(s.pod("hopeless", gpus=1, labels=capped, nodeSelector={"typo": "x"}), "Unschedulable")
    s.says(s.pod("too-large", gpus=2, labels=capped), "QueueLimit")
    s.says(s.pod("first", gpus=1, labels=capped), "Unschedulable")
    for i in range(4):
        s.says(s.pod(f"p{i}", gpus=1, labels=capped), "QueueLimit")
    s.delete("first")
    s.says("p0", "Unschedulable")


def _kept(s: Scene, *names, **fields):
    for name in names:
        s.running(name, priorityClassName="low", labels={"app": "kept"}, **fields)
    s.set_status(*names, conditions=[{"type": "Ready", "status": "True"}])


def a_budget_must_allow_all_victims(s: Scene):
    s.node("a", gpus=8)
    _budget(s, 1)
    _kept(s, "one", "two", on="a", gpus=4)
    s.settle()
    s.pod("p", gpus=8, priorityClassName="high")
    s.spared("one", "two")
    s.says("p", "Unschedulable")
    assert [job["state"] for job in s.jobs("one") + s.jobs("two")] == ["running", "running"]
    _budget(s, 2)
    s.evicted("one", "two")


def victims_beyond_a_budget_are_replaced(s: Scene):
    s.node("a", gpus=3)
    _budget(s, 1)
    _kept(s, "one", "two", on="a", gpus=1)
    s.running("dear", on="a", gpus=1, priorityClassName="mid")
    s.settle()
    s.pod("p", gpus=2, priorityClassName="high")
    s.evicted("dear")
    s.settle()
    assert s.leaving("one") != s.leaving("two")


def a_node_that_refused_a_pod_is_paused(s: Scene):
    s.node("a", gpus=2)
    s.node("b", gpus=8)
    s.settle()
    s.lands(s.pod("first", gpus=1), on="a")
    s.set_status("first", phase="Failed", reason="OutOfcpu", message="Pod was rejected: no CPU")
    s.lands(s.pod("second", gpus=1), on="b")
    s.lands(s.pod("third", nodeSelector={"kubernetes.io/hostname": s.full("a")}))
