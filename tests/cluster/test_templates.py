"""Pod templates, secrets and volumes, and the dry run that checks a job's pods."""

import json

import pytest

from harness import wait_for
from harness.chart import chart_kubeconfig
from harness.cluster import Cluster, node
from harness.real_kubelets import IMAGE, real_cluster
from harness.registries import encode
from harness.tenant import Tenant


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as control_plane:
        control_plane.create(node("plain", cpu="64", memory="1Ti"))
        reserved = [{"key": "reserved", "effect": "NoSchedule"}]
        labels = {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3", "pool": "fast"}
        control_plane.create(node("fast", gpus=8, labels=labels, taints=reserved))
        yield control_plane


@pytest.fixture
def tenant(cluster, make_server):
    return Tenant(cluster, make_server)


def with_template(spec, **queue):
    queues = [{"name": "default", "template": "base", **queue}]
    return {"queues": queues, "templates": [{"name": "base", "spec": spec}]}


def main_of(pod):
    [main] = pod["spec"]["containers"]
    return main


def test_the_queues_the_gpu_types_and_the_jobs_templates_merge(tenant):
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "nvidia"}
    tenant.cluster.create(runtime | {"metadata": {"name": "nvidia"}})
    tenant.serve("""
queues:
  - {name: default, template: base, templates: [fast]}
templates:
  - name: base
    metadata: {annotations: {from: queue, team: vision}}
    spec:
      serviceAccountName: trainer
      securityContext: {runAsUser: 1000}
      volumes: [{name: keys, secret: {secretName: keys, defaultMode: 0440}}]
      containers: [{name: proxy, image: localhost/proxy:1}]
  - name: hopper
    gpuType: h100
    metadata: {annotations: {from: type, fabric: "yes"}}
    spec: {runtimeClassName: nvidia}
  - name: fast
    metadata: {annotations: {from: job}}
    spec:
      nodeSelector: {pool: fast}
      tolerations: [{key: reserved, operator: Exists}]
      containers: [{name: proxy, args: [--fast]}]
""")
    pod = tenant.pod(tenant.submit(template="fast", gpus=1, memory="2Gi"))
    spec = pod["spec"]
    expected = {"from": "job", "team": "vision", "fabric": "yes"}
    assert expected.items() <= pod["metadata"]["annotations"].items()
    assert (spec["nodeName"], spec["runtimeClassName"]) == ("fast", "nvidia")
    assert (spec["serviceAccountName"], spec["securityContext"]["runAsUser"]) == ("trainer", 1000)
    [proxy] = [each for each in spec["initContainers"] if each["name"] == "proxy"]
    assert (proxy["image"], proxy["args"]) == ("localhost/proxy:1", ["--fast"])
    volumes = {each["name"]: each for each in spec["volumes"]}
    assert volumes["keys"]["secret"]["defaultMode"] == 0o440
    assert volumes["berth-shm"]["emptyDir"] == {"medium": "Memory", "sizeLimit": "2Gi"}

    spec = tenant.pod(tenant.submit())["spec"]
    assert (spec["nodeName"], spec.get("runtimeClassName")) == ("plain", None)


def test_a_job_cannot_grant_itself_anything(tenant):
    root = {"volumes": [{"name": "root", "hostPath": {"path": "/"}}], "serviceAccountName": "admin"}
    offered = {"name": "scratch", "source": {"emptyDir": {}}}
    tenant.create("Secret", "mine", data={"key": encode("1")})
    tenant.create("Secret", "theirs", data={"key": encode("2")})
    server = tenant.serve(
        {
            "templates": [{"name": "root", "spec": root}],
            "queues": [
                {"name": "default", "secrets": ["mine"], "volumes": [offered]},
                {"name": "ops", "templates": ["root"], "secrets": ["theirs"]},
            ],
        }
    )
    for fields in [
        {"template": "root"},
        {"volumes": ["root"]},
        {"volumes": ["/:/host"]},
        {"volumes": [{"name": "root", "hostPath": {"path": "/"}}]},
        {"secretEnv": {"A": "theirs/key"}},
        {"secretFiles": {"/a": "theirs"}},
        {"secretFiles": {"/a": "mine/../theirs"}},
        {"serviceAccountName": "admin"},
        {"securityContext": {"privileged": True}},
        {"spec": root},
    ]:
        job = json.dumps({"image": IMAGE, "command": ["work"]} | fields)
        refused = server.cli("submit", "-f", "-", input=job, check=False)
        assert refused.returncode != 0 and next(iter(fields)) in refused.stderr, fields

    # Text that would be a field if it were pasted into the manifest.
    text = '"}], "serviceAccountName": "admin", "hostPID": true, "a": [{"b": "'
    words = {"command": [text], "args": [text], "env": {"A": text}, "workdir": "/" + text}
    mounts = {"volumes": ["scratch:/host"], "secretFiles": {"/keys": "mine"}}
    pod = tenant.pod(tenant.submit(**words, **mounts))
    spec = pod["spec"]
    assert spec["automountServiceAccountToken"] is False
    assert not {"serviceAccountName", "hostPID", "hostNetwork", "hostIPC"} & spec.keys()
    kinds = {key for each in spec["volumes"] for key in each} - {"name"}
    assert kinds == {"emptyDir", "secret", "configMap"}
    assert "securityContext" not in main_of(pod)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"containers": [{"name": "main", "volumeMount": []}]}, "unknown field"),
        ({"containers": [{"name": "proxy"}]}, "image: Required value"),
        ({"runtimeClassName": "absent"}, 'RuntimeClass "absent" not found'),
        ({"volumes": [{"name": "a", "hostPath": {"path": "/a"}}]}, "violates PodSecurity"),
    ],
)
def test_a_pod_that_would_be_refused_fails_with_the_api_servers_message(tenant, spec, words):
    label = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}}
    tenant.cluster.call("PATCH", f"/api/v1/namespaces/{tenant.name}", label)
    tenant.serve(with_template(spec))
    assert words in tenant.refusal(tenant.submit(), "pod_refused")


def test_a_refusal_for_one_jobs_words_spares_the_others_of_its_batch(tenant):
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "no-mining"}}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule | {"resources": ["pods"]}]},
        "validations": [{"expression": "!('mine' in object.spec.containers[0].?args.orValue([]))"}],
    }
    binding = {"policyName": "no-mining", "validationActions": ["Deny"]}
    root = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic"
    tenant.cluster.call("POST", root + "ies", head | {"spec": policy})
    tenant.cluster.call("POST", root + "ybindings", head | {"spec": binding})
    server = tenant.serve({})

    def batch():
        jobs = [json.dumps({"image": IMAGE, "cpu": 0.1, "args": [word]}) for word in ("mine", "ok")]
        done = server.cli("submit", "-f", "-", "-o", "json", input="\n---\n".join(jobs))
        first, second = json.loads(done.stdout)["ids"]
        tenant.pod(second)
        return server.job(first)["reason"] == "pod_refused"

    wait_for(batch, "the policy to refuse the first job")


def test_a_quota_refuses_only_what_it_could_never_hold(tenant):
    full = {"requests.cpu": "2", "pods": "1"}
    status = {"hard": full, "used": full}
    tenant.create("ResourceQuota", "small", spec={"hard": full}, status=status)
    server = tenant.serve({})
    assert "exceeded quota" in tenant.refusal(tenant.submit(cpu=3), "pod_refused")
    job = tenant.submit(cpu=2)
    wait_for(lambda: "exceeded quota" in json.dumps(server.job(job)), "the job to wait")
    tenant.cluster.call("DELETE", f"/api/v1/namespaces/{tenant.name}/resourcequotas/small")
    tenant.pod(job)


def test_a_sidecars_requests_count_before_the_job_is_placed(tenant):
    sidecar = {"name": "proxy", "image": IMAGE, "resources": {"limits": {"cpu": 4}}}
    server = tenant.serve(with_template({"containers": [sidecar]}))
    first = tenant.submit(cpu=1)
    tenant.pod(first)
    assert "larger than planned" not in json.dumps(server.job(first))


def test_what_a_job_names_and_is_missing_is_told_early_with_the_charts_rights(tenant):
    tenant.create("Secret", "wandb", data={"key": encode("1")})
    volume = {"name": "data", "source": {"persistentVolumeClaim": {"claimName": "absent"}}}
    queue = {"name": "default", "jobNamespace": tenant.name, "secrets": ["wandb", "gone"]}
    config = {"queues": [queue | {"volumes": [volume]}]}
    tenant.serve(config, chart_kubeconfig(tenant.cluster, {"config": config}))
    message = tenant.refusal(tenant.submit(secretEnv={"KEY": "wandb/kye"}), "pod_refused")
    assert "has no key kye: it has key" in message
    message = tenant.refusal(tenant.submit(secretFiles={"/keys": "gone"}), "pod_refused")
    assert f"no Secret {tenant.name}/gone" in message
    job = tenant.submit(secretEnv={"KEY": "wandb/key"}, volumes=["data"])
    tenant.pod(job)
    assert tenant.warnings(job).startswith(f"the claim {tenant.name}/absent does not exist")


def test_a_placement_rule_that_the_cluster_adds_is_named(tenant):
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "kata"}
    runtime |= {"metadata": {"name": "kata"}, "scheduling": {"nodeSelector": {"kata": "yes"}}}
    tenant.cluster.create(runtime)
    tenant.serve(with_template({"runtimeClassName": "kata"}))
    job = tenant.submit()
    wait_for(lambda: "nodeSelector kata=yes" in tenant.warnings(job), "a warning")


def test_a_fault_in_a_template_names_its_line(server):
    path = server.folder / "config.yaml"
    path.write_text(
        "templates:\n- name: a\n  spec:\n    containers:\n    - name: main\n      image: b"
    )
    checked = server.cli("config", "check", path, check=False)
    assert f"{path}:6: templates[0].spec.containers[0].image: the job sets" in checked.stderr


def test_on_real_kubelets_a_gang_gets_its_secrets_volumes_and_sidecar(make_server):
    script = """
        until [ -e /shared/beat ]; do sleep 0.1; done
        echo "$TOKEN $(cat /keys/token) $(cat /mnt/data/file) $LOG"
        echo "shm $(df -k /dev/shm | awk 'END {print $2}')"
        touch /mnt/data/new 2>/dev/null || echo read-only
        echo "account $(cat /var/run/secrets/kubernetes.io/serviceaccount/namespace)"
    """
    shared = [{"name": "shared", "mountPath": "/shared"}]
    beat = ["sh", "-c", "touch /shared/beat; exec sleep 1000"]
    log = [{"name": "LOG", "value": "job-$(BERTH_JOB_ID).log"}]
    spec = {
        "serviceAccountName": "trainer",
        "volumes": [{"name": "shared", "emptyDir": {}}],
        "containers": [
            {"name": "beat", "image": IMAGE, "command": beat, "volumeMounts": shared},
            {"name": "main", "env": log, "volumeMounts": shared},
        ],
    }
    with real_cluster(1) as kubelets:
        (kubelets.folder / "data").mkdir()
        (kubelets.folder / "data/file").write_text("rows")
        source = {"hostPath": {"path": str(kubelets.folder / "data")}}
        volumes = [{"name": "data", "readOnly": True, "source": source}]
        kubelets.kubectl("create", "secret", "generic", "api", "--from-literal", "token=hush")
        server = make_server(
            "--kubeconfig",
            kubelets.folder / "admin.conf",
            prefix=kubelets.prefix,
            config=with_template(spec, secrets=["api"], volumes=volumes),
        )
        job = {"image": IMAGE, "command": script, "replicas": 2, "cpu": 0.1, "memory": "200Mi"}
        job |= {"secretEnv": {"TOKEN": "api/token"}, "secretFiles": {"/keys": "api"}}
        text = json.dumps(job | {"volumes": ["data"]})
        refused = server.wait(server.submit("-f", "-", input=text), "failed")
        assert 'serviceaccount "trainer" not found' in refused["message"]

        kubelets.kubectl("create", "serviceaccount", "trainer")
        number = server.submit("-f", "-", input=text)
        server.wait(number, "succeeded")
        assert server.logs(number, "--rank", 1).splitlines() == [
            f"hush hush rows job-{number}.log",
            f"shm {200 * 1024}",
            "read-only",
            "account default",
        ]
        wait_for(lambda: not kubelets.get("pods")["items"], "the pods and their sidecars to go")
        server.discard()
