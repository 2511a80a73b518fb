"""Berth and kube-scheduler are given the same random pods, and must allow the same nodes.

A pod is tried on one node at a time by asking for a resource that only this node has: unlike a
selector, that does not change the nodes over which it is spread. BERTH_SEED repeats a run.
"""

import copy
import json
import os
import random
from concurrent.futures import ThreadPoolExecutor

from harness import Server, wait_for
from harness.cluster import Cluster, binary, container, node, pod, pod_path

WORLDS = 150 if os.environ.get("BERTH_SOAK") else 12
NODES, BOUND_PODS, WAITING_PODS = 4, 5, 4
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
APPS = ["web", "db", "cache"]


class World:
    """Nodes and pods that share no label key or namespace with those of another world."""

    def __init__(self, cluster, seed):
        self.cluster, self.name, self.random = cluster, f"w{seed}", random.Random(seed)
        self.zone, self.host = f"{self.name}/zone", f"{self.name}/host"
        self.namespaces = [f"{self.name}-a", f"{self.name}-b"]
        self.nodes = [self.draw_node(number) for number in range(NODES)]
        self.bound = [self.draw_bound(number) for number in range(BOUND_PODS)]
        self.waiting = [self.draw_waiting() for _ in range(WAITING_PODS)]
        self.tries = 0

    def one_in(self, times):
        return self.random.randrange(times) == 0

    def pick(self, *choices):
        return self.random.choice(choices)

    def sometimes(self, times, **fields):
        """Each of the fields, one time in `times`."""
        return {name: value for name, value in fields.items() if self.one_in(times)}

    def draw_node(self, number):
        name = f"{self.name}-{number}"
        labels = {
            "world": self.name,
            self.host: name,
            **self.sometimes(2, size=self.pick("9", "80")),
        }
        if not self.one_in(6):
            labels[self.zone] = self.pick("x", "y", "z")
        effect = self.pick("NoSchedule", "NoExecute", "PreferNoSchedule")
        spec = self.sometimes(5, taints=[{"key": "special", "value": "yes", "effect": effect}])
        spec |= self.sometimes(10, unschedulable=True)
        return node(name, cpu="4", labels=labels, extra={f"example.test/{number}": "1"}, **spec)

    def draw_selector(self):
        app = self.pick(*APPS)
        expression = self.pick(
            {"key": "app", "operator": "In", "values": [app, self.pick(*APPS)]},
            {"key": "app", "operator": "NotIn", "values": [app]},
            {"key": "revision", "operator": self.pick("Exists", "DoesNotExist")},
        )
        by_label = {"matchLabels": {"app": app}}
        return self.pick(by_label, by_label, by_label, {"matchExpressions": [expression]}, {})

    def draw_label_keys(self, selector, *fields):
        if "revision" in json.dumps(selector):
            return {}
        return self.sometimes(4, **{self.pick(*fields): ["revision"]})

    def draw_pod_term(self):
        selector = self.draw_selector()
        teams = self.pick({}, {"matchLabels": {"team": self.pick("a", "b")}})
        return {
            "topologyKey": self.pick(self.zone, self.host),
            "labelSelector": selector,
            **self.draw_label_keys(selector, "matchLabelKeys", "mismatchLabelKeys"),
            **self.sometimes(5, namespaces=[self.pick(*self.namespaces)], namespaceSelector=teams),
        }

    def draw_node_term(self):
        among = self.pick("In", "NotIn")
        if self.one_in(5):
            name = self.pick(*self.nodes)["metadata"]["name"]
            return {"matchFields": [{"key": "metadata.name", "operator": among, "values": [name]}]}
        expressions = [
            {"key": self.zone, "operator": among, "values": ["x", self.pick("y", "z")]},
            {"key": "size", "operator": self.pick("Gt", "Lt"), "values": ["40"]},
            {"key": "size", "operator": self.pick("Exists", "DoesNotExist")},
        ]
        return {"matchExpressions": self.random.sample(expressions, self.pick(1, 1, 2))}

    def draw_spread(self, key):
        selector = self.draw_selector()
        spread = {
            "topologyKey": key,
            "maxSkew": self.pick(1, 1, 2),
            "labelSelector": selector,
            **self.draw_label_keys(selector, "matchLabelKeys"),
            **self.sometimes(3, nodeAffinityPolicy="Ignore", nodeTaintsPolicy="Honor"),
        }
        if self.one_in(6):
            return spread | {"whenUnsatisfiable": "ScheduleAnyway"}
        return spread | {"whenUnsatisfiable": "DoNotSchedule", **self.sometimes(3, minDomains=3)}

    def some(self, draw):
        return [draw() for _ in range(self.pick(1, 1, 2))]

    def draw_pod(self, name, **spec):
        labels = {"app": self.pick(*APPS), **self.sometimes(2, revision=self.pick("1", "2"))}
        port = {"containerPort": 80, "hostPort": 80}
        port |= self.sometimes(3, protocol="UDP", hostIP=self.pick("127.0.0.1", "127.0.0.2"))
        main = container(requests={"cpu": "1"}, **self.sometimes(3, ports=[port]))
        drawn = pod(name, labels=labels, containers=[main], **spec)
        drawn["metadata"]["namespace"] = self.namespaces[self.one_in(4)]
        return drawn

    def draw_bound(self, number):
        affinity = self.sometimes(6, podAntiAffinity={REQUIRED: [self.draw_pod_term()]})
        home = self.pick(*self.nodes)["metadata"]["name"]
        return self.draw_pod(f"bound-{number}", nodeName=home, affinity=affinity)

    def draw_waiting(self):
        def rules(required, **preferred):
            soft = {PREFERRED: [{"weight": 10, **preferred}]}
            return self.pick({REQUIRED: required}, {REQUIRED: required, **soft}, soft)

        affinity = self.sometimes(
            3,
            nodeAffinity=rules(
                {"nodeSelectorTerms": self.some(self.draw_node_term)},
                preference=self.draw_node_term(),
            ),
            podAffinity=rules(self.some(self.draw_pod_term), podAffinityTerm=self.draw_pod_term()),
            podAntiAffinity=rules(
                self.some(self.draw_pod_term), podAffinityTerm=self.draw_pod_term()
            ),
        )
        toleration = self.pick(
            {"operator": "Exists"},
            {"key": "special", "value": self.pick("yes", "no")},
            {"key": "special", "operator": "Exists", "effect": "NoSchedule"},
            {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"},
        )
        keys = self.random.sample([self.zone, self.host], self.pick(1, 1, 2))
        spreads = [self.draw_spread(key) for key in keys]
        return self.draw_pod(
            "waiting",
            affinity=affinity,
            nodeSelector={"world": self.name, **self.sometimes(10, size="80")},
            **self.sometimes(2, tolerations=[toleration], topologySpreadConstraints=spreads),
        )

    def create(self):
        for name in self.namespaces:
            metadata = {"name": name, "labels": {"team": name[-1]}}
            self.cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        for each in self.nodes + self.bound:
            self.cluster.create(each)
        self.cluster.call("DELETE", f"{pod_path(self.bound[0])}?gracePeriodSeconds=3600")

    def allows(self, scheduler, waiting, number):
        self.tries += 1
        trial = copy.deepcopy(waiting)
        trial["metadata"]["name"] = f"trial-{self.tries}"
        trial["spec"]["schedulerName"] = scheduler
        trial["spec"]["containers"].append(container("pin", {f"example.test/{number}": "1"}))
        self.cluster.create(trial)

        def decided():
            found = self.cluster.call("GET", pod_path(trial))
            reasons = [each.get("reason") for each in found["status"].get("conditions", [])]
            return found if "nodeName" in found["spec"] or "Unschedulable" in reasons else None

        bound = "nodeName" in wait_for(decided, f"{scheduler} to decide {pod_path(trial)}")["spec"]
        self.cluster.call("DELETE", f"{pod_path(trial)}?gracePeriodSeconds=0")
        return bound

    def agreed(self, waiting, number):
        # A scheduler may judge a pod before it has seen the one before it go, but not each time.
        for _ in range(3):
            stock = self.allows("default-scheduler", waiting, number)
            if self.allows("berth", waiting, number) == stock:
                return stock
        facts = {
            "waiting": waiting,
            "nodes": self.nodes,
            "bound, the first terminating": self.bound,
        }
        who = "kube-scheduler" if stock else "Berth"
        raise AssertionError(f"only {who} allows {self.name}-{number}: {json.dumps(facts)}")

    def compare(self):
        return [self.agreed(each, number) for each in self.waiting for number in range(NODES)]


def start_kube_scheduler(cluster):
    cluster.spawn(
        "kube-scheduler",
        [
            binary("kube-scheduler"),
            f"--kubeconfig={cluster.kubeconfig}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=1000",
            "--kube-api-burst=1000",
        ],
    )


def test_both_schedulers_allow_the_same_nodes():
    seed = int(os.environ.get("BERTH_SEED", random.randrange(10**9)))
    print(f"BERTH_SEED={seed}")
    with Cluster() as cluster, ThreadPoolExecutor(12) as pool:
        worlds = [World(cluster, seed + number) for number in range(WORLDS)]
        list(pool.map(World.create, worlds))
        start_kube_scheduler(cluster)
        with Server("--kubeconfig", cluster.kubeconfig) as server:
            try:
                verdicts = [each for world in pool.map(World.compare, worlds) for each in world]
            finally:
                server.discard()
    print(f"both allow {sum(verdicts)} and refuse {verdicts.count(False)}")
    assert 0 < sum(verdicts) < len(verdicts)
