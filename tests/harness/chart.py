"""The Helm chart, and its service account on a test cluster."""

import hashlib
import json
import subprocess
import tarfile
from pathlib import Path

from harness.cluster import Cluster, Object, binary
from harness.server import FOR_IMAGES, REPOSITORY, wait_for

CHART = REPOSITORY / "deploy/helm/berth"
IMAGE = "localhost/berth:test"


def assemble_image(folder: Path) -> Path:
    """Writes the Dockerfile's last stage as an archive that containerd can import."""
    subprocess.run([REPOSITORY / "deploy/image-root.sh", FOR_IMAGES, folder / "root"], check=True)
    with tarfile.open(folder / "layer.tar", "w") as layer:
        layer.add(folder / "root", ".")
    digest = hashlib.sha256((folder / "layer.tar").read_bytes()).hexdigest()
    architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    config = {
        "os": "linux",
        "architecture": architecture,
        "config": {"Env": ["PATH=/usr/bin"], "User": "65532:65532"},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
    }
    entry = {"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "manifest.json").write_text(json.dumps([entry]))
    with tarfile.open(folder / "image.tar", "w") as image:
        for name in ("config.json", "manifest.json", "layer.tar"):
            image.add(folder / name, name)
    return folder / "image.tar"


def render(values: Object, *flags: str, release: str = "berth") -> subprocess.CompletedProcess[str]:
    command = [binary("helm"), "template", release, str(CHART), "-n", "berth", "-f", "-", *flags]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def rbac_rules(values: Object, release: str = "berth") -> str:
    """The chart's service account, and what that may do, as YAML."""
    rendered = render(values, "--show-only", "templates/rbac.yaml", release=release)
    assert rendered.returncode == 0, rendered.stderr
    return rendered.stdout


def chart_token(cluster: Cluster, values: Object | None = None, release: str = "berth") -> str:
    """Applies the chart's RBAC, and returns a token of its service account."""
    rules = rbac_rules(values or {}, release)
    namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: berth}}"
    config = cluster.dir / "admin.conf"
    config.write_text(json.dumps(cluster.config({"token": cluster.token})))
    kubectl = [binary("kubectl"), f"--kubeconfig={config}", f"--cache-dir={cluster.dir}/cache"]
    wait_for(lambda: "kube-system" in str(cluster.call("GET", "/api/v1/namespaces")), "kube-system")
    subprocess.run(
        [*kubectl, "apply", "--server-side", "--validate=false", "-f", "-"],
        input=f"---\n{namespace}\n{rules}",
        stdout=subprocess.DEVNULL,
        text=True,
        check=True,
    )
    account = release if "berth" in release else f"{release}-berth"
    path = f"/api/v1/namespaces/berth/serviceaccounts/{account}/token"
    token: str = cluster.call("POST", path, {"spec": {}})["status"]["token"]
    return token


def chart_kubeconfig(
    cluster: Cluster, values: Object | None = None, release: str = "berth"
) -> Path:
    """The same, as a kubeconfig."""
    path = cluster.dir / f"{release}.conf"
    user = {"token": chart_token(cluster, values, release)}
    path.write_text(json.dumps(cluster.config(user, "berth")))
    return path
