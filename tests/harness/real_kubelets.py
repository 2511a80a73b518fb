"""A cluster with real kubelets, made by real-cluster.sh."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.chart import rbac_rules
from harness.cluster import Object, binary
from harness.needs import need
from harness.server import wait_for

SCRIPT = Path(__file__).with_name("real-cluster.sh")
IMAGE = "localhost/busybox:1"


class Kubelets:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # Runs a command on the cluster's network, from where alone its API server can be reached.
        self.prefix: list[str | Path] = [SCRIPT, "run", folder, "--"]

    def kubectl_command(self, *arguments: str) -> list[str | Path]:
        return [*self.prefix, binary("kubectl"), *arguments]

    def node_command(self, node: str, *command: str) -> list[str | Path]:
        return [SCRIPT, "node", self.folder, node.removeprefix("node"), "--", *command]

    def kubectl(self, *arguments: str, text: str = "") -> str:
        command = self.kubectl_command(*arguments)
        done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, f"kubectl {arguments}: {done.stderr}"
        return done.stdout

    def apply(self, *objects: Object) -> None:
        listed = {"apiVersion": "v1", "kind": "List", "items": objects}
        self.kubectl("apply", "-f", "-", text=json.dumps(listed))

    def get(self, *arguments: str) -> Any:
        return json.loads(self.kubectl("get", *arguments, "-o", "json"))

    def apply_chart_rules(self, values: Object, *new_namespaces: str) -> None:
        """Makes those namespaces, and gives the chart's service account its rights."""
        for namespace in new_namespaces:
            self.kubectl("create", "namespace", namespace)
        self.kubectl("apply", "-f", "-", text=rbac_rules(values))

    def offer(self, amounts: dict[str, str], *nodes: str) -> None:
        """Has each of the nodes claim these extended resources."""
        patch = json.dumps({"status": {"capacity": amounts, "allocatable": amounts}})
        self.kubectl("patch", "node", *nodes, "--subresource", "status", "-p", patch)

    def crash(self, node: str) -> None:
        """Ends the node for good. Nobody is told, not even its pods' peers."""
        subprocess.run([SCRIPT, "crash", self.folder, node.removeprefix("node")], check=True)

    def kubeconfig(self, namespace: str, account: str) -> Path:
        """Writes a kubeconfig for a service account, with its namespace as the context's."""
        config = json.loads(self.kubectl("config", "view", "--flatten", "-o", "json"))
        token = self.kubectl("create", "token", "-n", namespace, account, "--duration", "24h")
        config["users"][0]["user"] = {"token": token.strip()}
        config["contexts"][0]["context"]["namespace"] = namespace
        path = self.folder / f"{namespace}-{account}.conf"
        path.write_text(json.dumps(config))
        return path

    def mount_everywhere(self, namespace: str, mounts: dict[str, str]) -> None:
        """Gives every new pod in `namespace` these folders of the host, by path in the pod."""
        volumes = ", ".join(
            f"Object.spec.volumes{{name: 'host-{i}', "
            f"hostPath: Object.spec.volumes.hostPath{{path: '{source}'}}}}"
            for i, source in enumerate(mounts.values())
        )
        points = ", ".join(
            "Object.spec.containers.volumeMounts"
            f"{{name: 'host-{i}', mountPath: '{target}', readOnly: true}}"
            for i, target in enumerate(mounts)
        )
        container = f"Object.spec.containers{{name: 'main', volumeMounts: [{points}]}}"
        patch = f"Object{{spec: Object.spec{{volumes: [{volumes}], containers: [{container}]}}}}"
        head = {
            "apiVersion": "admissionregistration.k8s.io/v1beta1",
            "metadata": {"name": namespace},
        }
        rule = {
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "operations": ["CREATE"],
            "resources": ["pods"],
        }
        self.apply(
            head
            | {
                "kind": "MutatingAdmissionPolicy",
                "spec": {
                    "matchConstraints": {
                        "resourceRules": [rule],
                        "namespaceSelector": {
                            "matchLabels": {"kubernetes.io/metadata.name": namespace}
                        },
                    },
                    "reinvocationPolicy": "Never",
                    "mutations": [
                        {
                            "patchType": "ApplyConfiguration",
                            "applyConfiguration": {"expression": patch},
                        }
                    ],
                },
            },
            head | {"kind": "MutatingAdmissionPolicyBinding", "spec": {"policyName": namespace}},
        )
        trial = f"run main -n {namespace} --image {IMAGE} --dry-run=server -o json".split()
        wait_for(lambda: "host-0" in self.kubectl(*trial), "the API server to apply the policy")


@contextlib.contextmanager
def real_cluster(nodes: int, node_grace_seconds: int = 50) -> Iterator[Kubelets]:
    """A node that is silent for `node_grace_seconds` is no longer Ready."""
    need(os.geteuid() == 0, "real kubelets need root")
    need(Path("/sys/fs/cgroup/memory").is_dir(), "real-cluster.sh needs cgroup v1")
    for program in ("containerd", "runc", "nft", "/usr/lib/cni/bridge", "/bin/busybox"):
        need(shutil.which(program), f"{program} is not installed")
    for program in ("etcd", "coredns", "kubelet", "kube-apiserver"):
        binary(program)
    with tempfile.TemporaryDirectory(prefix="kubelets-", dir="/tmp") as parent:
        folder = Path(parent) / "cluster"
        try:
            env = os.environ | {"NODE_GRACE": str(node_grace_seconds)}
            subprocess.run([SCRIPT, "up", folder, str(nodes)], env=env, check=True)
            yield Kubelets(folder)
        finally:
            subprocess.run([SCRIPT, "down", folder], check=True)
