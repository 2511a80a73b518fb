"""The ways to write a gang."""

from harness.cluster import container
from harness.scene import JOBSET, VOLCANO, Scene

RACK = "example.test/rack"


def _starts_only_whole(s: Scene, make):
    s.node("a", gpus=8)
    first = make(0)
    s.says(first, "GangIncomplete", "needs 2 pods")
    second = make(1)
    s.says(first, "Unschedulable")
    s.says(second, "Unschedulable")
    s.node("b", gpus=8)
    s.lands(first, second)


def _job(s: Scene, name, annotations=None, **spec):
    template = {"spec": {"restartPolicy": "Never", "containers": [container()]}}
    metadata = {"name": name, "annotations": annotations or {}}
    spec["template"] = template
    return s.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})


def _phase_becomes(s: Scene, phase, **where):
    s.until(lambda: s.group_status("g", **where).get("phase") == phase, f"phase {phase}")


def gang_and_size_need_no_crd(s: Scene):
    gang = {"berth.dev/gang": "g", "berth.dev/gang-size": "2"}
    _starts_only_whole(s, lambda i: s.pod(f"p{i}", gpus=8, annotations=gang))


def kueue_pod_group(s: Scene):
    labels = {"kueue.x-k8s.io/pod-group-name": "g"}
    count = {"kueue.x-k8s.io/pod-group-total-count": "2"}
    _starts_only_whole(s, lambda i: s.pod(f"p{i}", gpus=8, labels=labels, annotations=count))


def kueue_topology(s: Scene):
    s.node("a", gpus=8, labels={RACK: "r1"})
    s.node("b", gpus=8, labels={RACK: "r2"})
    gang = s.gang("g", 2, gpus=8, annotations={"kueue.x-k8s.io/podset-required-topology": RACK})
    s.says(gang[0], "Unschedulable")
    s.node("c", gpus=8, labels={RACK: "r2"})
    assert sorted(s.lands(*gang)) == ["b", "c"]


def one_annotation_on_a_job(s: Scene):
    job = _job(s, "j", {"berth.dev/gang": "true"}, parallelism=2, completions=3)
    _starts_only_whole(s, lambda i: s.pod(f"p{i}", job, gpus=8))
    s.finish("p0", "p1")
    s.lands(s.pod("p2", job, gpus=8))


def one_annotation_on_a_template(s: Scene):
    job = _job(s, "j", parallelism=2)
    gang = {"berth.dev/gang": "true"}
    _starts_only_whole(s, lambda i: s.pod(f"p{i}", job, gpus=8, annotations=gang))


def one_annotation_on_a_jobset(s: Scene):
    jobs = [
        {"name": "leader", "template": {"spec": {}}},
        {"name": "worker", "replicas": 1, "template": {"spec": {"parallelism": 1}}},
        {"name": "report", "dependsOn": [{"name": "worker"}], "template": {"spec": {}}},
    ]
    metadata = {"name": "set", "annotations": {"berth.dev/gang": "true"}}
    spec = {"replicatedJobs": jobs}
    s.create({"apiVersion": JOBSET, "kind": "JobSet", "metadata": metadata, "spec": spec})
    labels = {"jobset.sigs.k8s.io/jobset-name": "set"}
    _starts_only_whole(s, lambda i: s.pod(f"p{i}", _job(s, f"j{i}"), gpus=8, labels=labels))


def a_plain_job_is_no_gang(s: Scene):
    s.node("a")
    job = _job(s, "j", parallelism=2)
    s.lands(s.pod("p", job))
    job["metadata"] |= {"name": "deleted", "uid": "0"}
    s.lands(s.pod("orphan", job))


def a_job_that_shrinks_starts(s: Scene):
    s.node("a")
    job = _job(s, "j", {"berth.dev/gang": "true"}, parallelism=2)
    s.says(s.pod("p", job), "GangIncomplete")
    path = f"/apis/batch/v1/namespaces/{s.name}/jobs/j"
    s.cluster.call("PATCH", path, {"spec": {"parallelism": 1}})
    s.lands("p")


def pod_group_status(s: Scene):
    s.node("a")
    s.says(s.member("g", 0), "GroupMissing", "PodGroup g")
    s.group("g", 2)
    _phase_becomes(s, "Pending")
    s.lands("g-0", s.member("g", 1))
    _phase_becomes(s, "Scheduling")
    s.set_status("g-0", "g-1", phase="Running")
    _phase_becomes(s, "Running")
    s.finish("g-0", "g-1")
    _phase_becomes(s, "Finished")
    assert s.group_status("g")["succeeded"] == 2


def min_resources_hold_a_driver_back(s: Scene):
    s.node("a", extra={"example.test/spark": "8"})
    s.group("g", 1, minResources={"example.test/spark": "12", "cpu": "4"})
    s.says(s.member("g", 0), "Unschedulable", "minResources")
    s.running("busy", on="b", containers=[container(requests={"example.test/spark": "8"})])
    s.settle()
    s.node("b", extra={"example.test/spark": "8"})
    s.waits("g-0")
    s.finish("busy")
    s.lands("g-0")


def a_group_beyond_its_queues_limit_gets_no_pods(s: Scene):
    s.group("g", 2, api=VOLCANO, queue="capped-group", minResources={"nvidia.com/gpu": "2"})
    s.job("g", "queued")
    s.settle()
    assert s.group_status("g", VOLCANO).get("phase", "Pending") == "Pending"
    s.says(s.pod("p0", annotations={"scheduling.k8s.io/group-name": "g"}), "GangIncomplete")
    s.pod("p1", annotations={"scheduling.k8s.io/group-name": "g"})
    s.says("p0", "MinResources")


def a_group_gives_its_priority(s: Scene):
    s.node("a", gpus=1)
    s.running("cheap", on="a", gpus=1, priorityClassName="low")
    s.group("g", 1, api=VOLCANO, priorityClassName=s.name)
    s.says(s.pod("p", gpus=1, annotations={"scheduling.k8s.io/group-name": "g"}), "Invalid", s.name)
    late = {"metadata": {"name": s.name}, "value": 11}
    s.cluster.call("POST", "/apis/scheduling.k8s.io/v1/priorityclasses", late)
    s.evicted("cheap")


def kueues_queue_counts_if_berth_has_it(s: Scene):
    s.node("a")
    key = "kueue.x-k8s.io/queue-name"
    job = _job(s, "j")
    labels = {"metadata": {"labels": {key: "shared"}}}
    s.cluster.call("PATCH", f"/apis/batch/v1/namespaces/{s.name}/jobs/j", labels)
    pods = s.pod("own", labels={key: "shared"}), s.pod("owned", job), s.pod("p", labels={key: "x"})
    s.lands(*pods)
    assert [s.job(name, "starting")["queue"] for name in pods] == ["shared", "shared", "default"]


def volcano_operators_wait_for_inqueue(s: Scene):
    s.group("g", 2, api=VOLCANO, minResources={"example.test/volcano": "16"})
    _phase_becomes(s, "Inqueue", api=VOLCANO)
    member = {"annotations": {"scheduling.k8s.io/group-name": "g"}, "tolerations": [{"key": "t"}]}
    s.says(s.pod("p0", **member), "GangIncomplete")
    s.says(s.pod("p1", **member), "Unschedulable")
    s.says("p0", "Unschedulable")
    s.node("a", extra={"example.test/volcano": "16"}, taints=[{"key": "t", "effect": "NoSchedule"}])
    s.lands("p0", "p1")
    _phase_becomes(s, "Running", api=VOLCANO)
    s.finish("p0", "p1")
    _phase_becomes(s, "Completed", api=VOLCANO)
    assert [job["state"] for job in s.jobs("g")] == ["succeeded"]


def a_group_names_its_queue_and_limit(s: Scene):
    s.node("a")
    s.group("g", 1, {"berth.dev/time": "1s"}, api=VOLCANO, queue="shared")
    s.lands(s.pod("p", annotations={"scheduling.k8s.io/group-name": "g"}))
    s.evicted("p")
    s.delete("p")
    # With its pod gone, the group may wait again, as another job.
    job = s.until(lambda: next((j for j in s.jobs("g") if j["state"] == "failed"), None), "an end")
    assert (job["queue"], job["reason"]) == ("shared", "time_limit")


def ranks_follow_the_topology(s: Scene):
    for name, zone in zip("abcd", "xyxy", strict=True):
        s.node(name, gpus=8, labels={"topology.kubernetes.io/zone": s.full(zone)})
    s.group("g", 4)
    s.settle()
    index = "batch.kubernetes.io/job-completion-index"
    for name, rank in zip("mnop", "0213", strict=True):
        s.pod(name, gpus=8, labels={"scheduling.x-k8s.io/pod-group": "g", index: rank})
    assert set(s.lands("m", "o")) in ({"a", "c"}, {"b", "d"})


def later_members_stay_in_the_domain(s: Scene):
    s.node("a", gpus=2, labels={RACK: "r1"})
    s.group("g", 2, {"berth.dev/topology-required": RACK})
    s.lands(s.member("g", 0, gpus=1), s.member("g", 1, gpus=1))
    s.node("b", gpus=8, labels={RACK: "r2"})
    s.settle()
    s.says(s.member("g", 2, gpus=1), "Unschedulable")
    s.node("c", gpus=8, labels={RACK: "r1"})
    s.lands("g-2", on="c")


def what_is_not_understood_stalls_nobody(s: Scene):
    s.node("a")
    s.says(s.pod("time", annotations={"berth.dev/time": "soon"}), "Invalid", "berth.dev/time")
    s.says(s.pod("size", annotations={"berth.dev/gang": "g"}), "Invalid", "gang-size")
    s.says(s.pod("queue", labels={"berth.dev/queue": "nowhere"}), "QueueRefused", "nowhere")
    s.says(s.pod("dra", resourceClaims=[{"name": "c", "resourceClaimName": "c"}]), "Unsupported")
    s.group("bad", "many")
    s.says(s.member("bad", 0), "Invalid", "minMember")
    s.lands(s.pod("good"))
    mended = {"metadata": {"annotations": {"berth.dev/time": "1h"}}}
    s.cluster.call("PATCH", f"{s.pods_path}/time", mended)
    s.lands("time")
