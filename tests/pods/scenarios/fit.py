"""Placement rules for single pods, all of which the stock kube-scheduler follows too."""

from harness.cluster import container
from harness.scene import Scene

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"


def _node_affinity(*terms):
    return {
        "nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {
                "nodeSelectorTerms": [{"matchExpressions": list(term)} for term in terms]
            }
        }
    }


def _pod_affinity(kind, app, key):
    return {
        kind: {
            "requiredDuringSchedulingIgnoredDuringExecution": [
                {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}
            ]
        }
    }


def _refuses_then_accepts(s: Scene, refused, accepted, on="a"):
    s.settle()
    s.pod("refused", **refused)
    s.waits("refused")
    s.delete("refused")
    s.pod("accepted", **accepted)
    s.lands("accepted", on=on)


def exact_fit(s: Scene):
    s.node("a", cpu="3920m", memory="16e9")
    _refuses_then_accepts(s, dict(cpu="3.92", memory="16000000001"), dict(cpu="3.92", memory="16G"))


def foreign_pods_count(s: Scene):
    s.node("a", gpus=8)
    s.running("other", on="a", gpus=6, schedulerName="default-scheduler")
    _refuses_then_accepts(s, dict(gpus=3), dict(gpus=2))


def finished_pods_do_not_count(s: Scene):
    s.node("a", gpus=8)
    s.running("done", on="a", gpus=8, phase="Succeeded")
    s.running("crashed", on="a", gpus=8, phase="Failed")
    s.pod("p", gpus=8)
    s.lands("p")


def terminating_pods_count(s: Scene):
    s.node("a", gpus=8)
    s.running("old", on="a", gpus=8)
    s.delete("old", grace=600)
    s.settle()
    s.pod("new", gpus=8)
    s.waits("new")
    s.delete("old")
    s.lands("new")


def init_containers_take_the_max(s: Scene):
    s.node("a", cpu="8")
    _refuses_then_accepts(
        s,
        dict(initContainers=[container("i", {"cpu": "9"})]),
        dict(cpu="7", initContainers=[container("i", {"cpu": "8"}), container("j", {"cpu": "8"})]),
    )


def sidecars_add_up(s: Scene):
    s.node("a", cpu="8")
    sidecar = container("side", {"cpu": "3"}, restartPolicy="Always")
    _refuses_then_accepts(
        s, dict(cpu="6", initContainers=[sidecar]), dict(cpu="5", initContainers=[sidecar])
    )


def pod_count_limit(s: Scene):
    s.node("a", extra={"pods": "1"})
    s.running("other", on="a")
    s.settle()
    s.pod("p")
    s.waits("p")
    s.finish("other")
    s.lands("p")


def any_extended_resource(s: Scene):
    s.node("a", extra={"amd.com/gpu": "4", "rdma/hca": "1k"})
    s.node("b", gpus=8)
    _refuses_then_accepts(
        s,
        dict(containers=[container(requests={"amd.com/gpu": "5"})]),
        dict(containers=[container(requests={"amd.com/gpu": "4", "rdma/hca": "1000"})]),
    )


def taints(s: Scene):
    s.node("a", taints=[{"key": "gpu", "value": "yes", "effect": "NoSchedule"}])
    _refuses_then_accepts(
        s,
        dict(tolerations=[{"key": "gpu", "value": "no"}]),
        dict(tolerations=[{"key": "gpu", "operator": "Exists"}]),
    )


def cordon_and_uncordon(s: Scene):
    s.node("a", unschedulable=True)
    s.pod("p")
    s.waits("p")
    s.patch_node("a", {"spec": {"unschedulable": False}})
    s.lands("p")


def affinity_terms_are_alternatives(s: Scene):
    s.node("a", labels={"vram": "80", "model": "h100"})
    s.node("b", labels={"vram": "9", "model": "t4"})
    big, absent = (
        {"key": "vram", "operator": "Gt", "values": ["40"]},
        {"key": "model", "operator": "DoesNotExist"},
    )
    _refuses_then_accepts(
        s,
        dict(affinity=_node_affinity([big, absent])),
        dict(affinity=_node_affinity([absent], [big])),
    )


def host_ports(s: Scene):
    def listening(protocol):
        return [container(ports=[{"containerPort": 80, "hostPort": 29500, "protocol": protocol}])]

    s.node("a")
    s.running("other", on="a", containers=listening("TCP"))
    _refuses_then_accepts(s, dict(containers=listening("TCP")), dict(containers=listening("UDP")))


def anti_affinity_of_a_running_pod(s: Scene):
    s.node("a")
    s.running("loner", on="a", affinity=_pod_affinity("podAntiAffinity", "noisy", HOST))
    _refuses_then_accepts(s, dict(labels={"app": "noisy"}), dict(labels={"app": "quiet"}))


def affinity_to_a_zone(s: Scene):
    for name, zone in (("a", "east"), ("b", "east"), ("c", "west")):
        s.node(name, labels={ZONE: zone})
    s.running("cache", on="a", cpu="8", labels={"app": "cache"})
    s.settle()
    s.pod("p", affinity=_pod_affinity("podAffinity", "cache", ZONE))
    s.lands("p", on="b")


def topology_spread(s: Scene):
    s.node("a", cpu="64", labels={ZONE: "east"})
    s.node("b", cpu="4", labels={ZONE: "west"})
    s.settle()
    spread = [
        {
            "maxSkew": 1,
            "topologyKey": ZONE,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"app": "w"}},
        }
    ]
    for i in range(4):
        s.pod(f"p{i}", labels={"app": "w"}, topologySpreadConstraints=spread)
    assert sorted(s.lands("p0", "p1", "p2", "p3")) == ["a", "a", "b", "b"], "skew above 1"


def scheduling_gates(s: Scene):
    s.node("a")
    s.pod("p", schedulingGates=[{"name": "example.test/hold"}])
    s.waits("p")
    s.cluster.call("PATCH", f"{s.pods_path}/p", {"spec": {"schedulingGates": None}})
    s.lands("p")


def other_schedulers_pods_are_left_alone(s: Scene):
    s.node("a")
    _refuses_then_accepts(s, dict(schedulerName="default-scheduler"), {})


def autoscalers_see_unschedulable(s: Scene):
    def flagged():
        return any(
            (c["type"], c["status"], c.get("reason")) == ("PodScheduled", "False", "Unschedulable")
            and c.get("message")
            for c in s.get("p")["status"].get("conditions", [])
        )

    s.node("a")
    s.pod("p", gpus=1)
    s.until(flagged, "the Unschedulable condition")
    s.node("b", gpus=1)
    s.lands("p", on="b")


def bound_volume_pins_the_zone(s: Scene):
    s.node("a", cpu="2", labels={ZONE: "east"})
    s.node("b", cpu="64", labels={ZONE: "west"})
    s.node("c", cpu="1", labels={ZONE: "west"})
    size = {"storage": "1Gi"}
    s.cluster.create(
        {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": s.full("disk")},
            "spec": {
                "capacity": size,
                "accessModes": ["ReadWriteOnce"],
                "hostPath": {"path": "/data"},
                "claimRef": {"namespace": s.name, "name": "data"},
                "nodeAffinity": {
                    "required": {
                        "nodeSelectorTerms": [
                            {
                                "matchExpressions": [
                                    {"key": ZONE, "operator": "In", "values": ["east"]}
                                ]
                            }
                        ]
                    }
                },
            },
        }
    )
    s.pod("p", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}])
    s.waits("p")
    s.create(
        {
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": "data", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
            "spec": {
                "accessModes": ["ReadWriteOnce"],
                "resources": {"requests": size},
                "volumeName": s.full("disk"),
            },
            "status": {"phase": "Bound"},
        }
    )
    s.lands("p", on="a")


def late_volume_gets_a_selected_node(s: Scene):
    def selected():
        claim = s.cluster.call("GET", f"/api/v1/namespaces/{s.name}/persistentvolumeclaims/data")
        return claim["metadata"].get("annotations", {}).get("volume.kubernetes.io/selected-node")

    s.node("a")
    s.cluster.create(
        {
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {"name": s.name},
            "provisioner": "example.test/disk",
            "volumeBindingMode": "WaitForFirstConsumer",
        }
    )
    s.create(
        {
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": "data"},
            "spec": {
                "accessModes": ["ReadWriteOnce"],
                "resources": {"requests": {"storage": "1Gi"}},
                "storageClassName": s.name,
            },
        }
    )
    s.settle()
    s.pod("p", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}])
    assert s.until(selected, "a selected node") == s.full("a")
    s.waits("p")


def preemption_takes_the_least(s: Scene):
    s.node("a", gpus=8)
    s.running("cheap", on="a", gpus=4, priorityClassName="low")
    s.running("dear", on="a", gpus=4, priorityClassName="mid")
    s.settle()
    s.pod("p", gpus=4, priorityClassName="high")
    s.evicted("cheap")
    s.spared("dear")
    s.waits("p")
    s.delete("cheap")
    s.lands("p")


def no_preemption_that_cannot_help(s: Scene):
    s.node("a", gpus=8)
    s.running("cheap", on="a", gpus=4, priorityClassName="low")
    s.running("peer", on="a", gpus=4, priorityClassName="high")
    s.settle()
    s.pod("p", gpus=8, priorityClassName="high")
    s.spared("cheap", "peer")
    s.finish("cheap", "peer")
    s.lands("p")


def a_gpu_pod_needs_its_own_toleration(s: Scene):
    s.node("a", gpus=8, taints=[{"key": "nvidia.com/gpu", "value": "yes", "effect": "NoSchedule"}])
    s.lands(s.pod("tolerant", gpus=1, tolerations=[{"key": "nvidia.com/gpu", "value": "yes"}]))
    s.says(s.pod("plain", gpus=1), "Unschedulable", "taint")
    other = [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoExecute"}]
    s.says(s.pod("other-effect", gpus=1, tolerations=other), "Unschedulable", "taint")


def _shunning(labels):
    term = {"labelSelector": {"matchLabels": labels}, "topologyKey": "kubernetes.io/hostname"}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def a_later_selector_tells_members_apart(s: Scene):
    s.group("g", 3)
    for name in "abc":
        s.node(name, gpus=1)
    nodes = s.lands(*[s.member("g", i, gpus=1, labels={"i": str(i)}) for i in range(3)])
    for i, taken in enumerate(nodes):
        shuns = {"affinity": _shunning({"i": str(i)})}
        for j, node in enumerate(nodes):
            name = s.pod(f"p{i}{j}", nodeSelector={"kubernetes.io/hostname": s.full(node)}, **shuns)
            s.says(name, "Unschedulable", "anti-affinity") if node == taken else s.lands(name)
    s.finish("g-1")
    s.lands("p11")
    s.finish("g-0", "g-2")
    s.job("g", "succeeded")
