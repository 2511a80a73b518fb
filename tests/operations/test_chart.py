"""The Helm chart: what it renders, and what it does when installed on real kubelets."""

import base64
import json
import re
import subprocess

import pytest
import yaml

from harness import BUILD, wait_for
from harness.chart import CHART, assemble_image, render
from harness.cluster import binary
from harness.postgres import SCRIPT as POSTGRES
from harness.postgres import Postgres
from harness.real_kubelets import IMAGE, SCRIPT, real_cluster

SERVER = ["-n", "berth", "deploy/berth"]
DATABASE = {"secretName": "database"}


def test_an_observer_has_no_verb_that_writes():
    def verbs(values):
        lists = re.findall(r"verbs: \[(.*?)\]", render(values, "-s", "templates/rbac.yaml").stdout)
        return set(", ".join(lists).split(", "))

    assert verbs({"observe": True}) == {"get", "list", "watch"}
    assert "create" in verbs({})
    assert "*" not in str(verbs({}))


@pytest.mark.parametrize("role", ["schedule", "monarch"])
@pytest.mark.parametrize("namespaces", [["a", "b"], "a, b"])
def test_a_list_of_namespaces_bounds_the_right_to_schedule(namespaces, role):
    config = {"kubernetes": {"namespaces": namespaces}, "bridges": {"monarch": {}}}
    rendered = render({"config": config}).stdout
    pattern = rf'kind: (\w+Binding)\nmetadata:\n  name: \S+{role}\n(?:  namespace: "(\w+)")?'
    assert re.findall(pattern, rendered) == [("RoleBinding", "a"), ("RoleBinding", "b")]


def test_workers_are_told_of_the_service_and_monarch_gets_its_roles():
    pools = [{"name": "warm", "workers": {"namespace": "hot"}}]
    rendered = render({"config": {"pools": pools, "bridges": {"monarch": {}}}}).stdout
    assert "server: berth.berth.svc:8421" in rendered
    assert 'name: berth.berth.workers\n  namespace: "hot"' in rendered
    assert rendered.count("name: berth.berth.monarch-client") == 1
    assert "monarch" not in render({}).stdout


def test_matrice_has_rights_only_in_its_namespaces():
    def granted(role, values):
        rendered = render(values, "-s", "templates/rbac.yaml").stdout
        pattern = rf'Binding\nmetadata:\n  name: \S+\.{role}\n(?:  namespace: "(\S+)")?'
        return sorted(re.findall(pattern, rendered))

    least = {"config": {"bridges": {"matrice": None, "clearml": {}}}}
    assert (granted("matrice", least), granted("clearml", least)) == (["matrice-jobs"], ["berth"])
    assert (granted("jobs", least), granted("namespaces", least)) == (["berth", "matrice-jobs"], [])
    config = {"bridges": {"matrice": {"namespaces": "a, b"}}}
    named = {"config": config, "env": [{"name": "JOB_NAMESPACE", "value": "c"}]}
    assert granted("matrice", named) == ["a", "b", "c"]
    anywhere = {"config": config | {"kubernetes": {"createNamespaces": True}}}
    assert granted("matrice", anywhere) == granted("jobs", anywhere) == [""]


def objects(values):
    return {each["kind"]: each for each in yaml.safe_load_all(render(values).stdout) if each}


def test_servers_with_a_database_are_kept_apart_and_have_no_volume():
    alone, several = objects({}), objects({"database": DATABASE | {"replicas": 3}})
    assert alone.keys() ^ several.keys() == {"PersistentVolumeClaim", "PodDisruptionBudget"}
    assert several["Deployment"]["spec"]["replicas"] == 3

    def affinity(values):
        rendered = objects({"database": DATABASE, "affinity": values})
        return rendered["Deployment"]["spec"]["template"]["spec"]["affinity"]

    assert affinity({"nodeAffinity": {}}).keys() == {"nodeAffinity", "podAntiAffinity"}
    own = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": []}}
    assert affinity(own) == own


def test_metrics_are_scraped_from_the_pod_and_not_the_service():
    rendered = objects({"metrics": {"podMonitor": True, "port": 9000}})
    template = rendered["Deployment"]["spec"]["template"]
    assert template["metadata"]["annotations"]["prometheus.io/port"] == "9000"
    assert {"name": "metrics", "containerPort": 9000} in template["spec"]["containers"][0]["ports"]
    assert "PodMonitor" in rendered
    assert "metrics" not in str(rendered["Service"])
    assert "metrics" not in render({"metrics": {"enabled": False}}).stdout


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"insecure": True, "tls": {"secretName": "mine"}}, "drop it or tls.secretName"),
        ({"state": {"persistent": False, "existingClaim": "mine"}}, "needs state.persistent"),
        ({"observ": True}, "observ"),
        ({"config": {"bridges": {"matrice": {"namespaces": "a-*"}}}}, "createNamespaces"),
        ({"lease": "a/b"}, "lease"),
        ({"database": {"replicas": 3}}, "need database.secretName"),
        ({"database": DATABASE, "observe": True}, "shares no database"),
        ({"database": DATABASE, "state": {"existingClaim": "mine"}}, "have no volume"),
        ({"agent": {"name": "east"}}, "need agent.server"),
        ({"agent": {"server": "a:1"}}, "needs agent.tokenSecret"),
        ({"agent": {"server": "a:1", "tokenSecret": "join"}}, "either agent.caFile"),
        ({"agent": {"server": "a:1", "tokenSecret": "join", "caFile": "ca"}}, "one of configFiles"),
    ],
)
def test_bad_values_are_refused(values, complaint):
    rendered = render(values)
    assert rendered.returncode != 0
    assert complaint in rendered.stderr


def helm(cluster, verb, **values):
    values |= {"image": {"tag": "test", "pullPolicy": "Never"}}
    command = [*cluster.prefix, binary("helm"), verb, "berth", CHART, "-n", "berth", "-f", "-"]
    notes = subprocess.check_output(command, input=json.dumps(values), text=True)
    cluster.kubectl("rollout", "status", *SERVER)
    return notes


def berth(cluster, *arguments):
    return cluster.kubectl("exec", *SERVER, "--", "berth", *arguments)


def add_volume(cluster, name):
    (cluster.folder / name).mkdir()
    here = {"key": "kubernetes.io/hostname", "operator": "In", "values": ["node1"]}
    spec = {
        "capacity": {"storage": "10Gi"},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": str(cluster.folder / name)},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
    }
    cluster.apply(
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}
    )


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """One node, with the chart installed in a namespace that admits only restricted pods."""
    binary("helm")
    with real_cluster(1) as kubelets:
        image = assemble_image(tmp_path_factory.mktemp("image"))
        ctr = [SCRIPT, "node", kubelets.folder, "1", "--", "ctr", "-n", "k8s.io"]
        subprocess.run([*ctr, "images", "import", image], check=True)
        add_volume(kubelets, "state")
        restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
        kubelets.apply(
            {
                "apiVersion": "v1",
                "kind": "Namespace",
                "metadata": {"name": "berth", "labels": restricted},
            }
        )
        try:
            helm(kubelets, "install", config={"kubernetes": {"namespace": "default"}})
            yield kubelets
        finally:
            print(kubelets.kubectl("describe", "pods", "-n", "berth"))
            print(kubelets.kubectl("logs", *SERVER))


def test_a_first_token_submits_a_job_over_tls(cluster, tmp_path):
    token = berth(cluster, "token", "create", "--user", "admin", "--role", "operator").strip()
    certificate = cluster.get("secret", "-n", "berth", "berth-tls")["data"]["tls.crt"]
    (tmp_path / "berth.crt").write_bytes(base64.b64decode(certificate))
    forward = cluster.kubectl_command("port-forward", "-n", "berth", "service/berth", ":8420")
    with subprocess.Popen(forward, stdout=subprocess.PIPE, text=True) as forwarder:
        try:
            address = re.search(r"127.0.0.1:\d+", forwarder.stdout.readline())[0]
            settings = [f"BERTH_SERVER=https://{address}", f"BERTH_TOKEN={token}"]
            client = ["env", *settings, f"BERTH_CA_FILE={tmp_path}/berth.crt", BUILD / "berth"]
            job = ["-r", "2", "--image", IMAGE, "--cpu", "0.05", "--", "sh", "-c", "echo is $RANK"]
            output = subprocess.check_output(
                [*cluster.prefix, *client, "run", *job], text=True, timeout=120
            )
        finally:
            forwarder.kill()
    assert "is 0" in output
    assert "is 1" in output


def test_a_job_runs_as_a_gang(cluster):
    container = {"name": "main", "image": IMAGE, "command": ["true"]}
    template = {
        "spec": {"schedulerName": "berth", "restartPolicy": "Never", "containers": [container]}
    }
    cluster.apply(
        {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": "trio", "annotations": {"berth.dev/gang": "true"}},
            "spec": {"parallelism": 3, "completions": 3, "template": template},
        }
    )
    wait_for(lambda: cluster.get("job", "trio")["status"].get("succeeded") == 3, "the Job")
    jobs = json.loads(berth(cluster, "ls", "--all", "-o", "json"))["jobs"]
    assert len([job for job in jobs if "trio" in job["name"]]) == 1
    assert "forbidden" not in cluster.kubectl("logs", *SERVER)


def test_an_agent_release_joins_over_tls(cluster):
    token = berth(cluster, "token", "create", "--pool", "default").strip()
    cluster.kubectl(
        "create", "secret", "-n", "berth", "generic", "join", f"--from-literal=token={token}"
    )
    certificate = cluster.get("secret", "-n", "berth", "berth-tls")["data"]["tls.crt"]
    add_volume(cluster, "agent-state")
    values = {
        "image": {"tag": "test", "pullPolicy": "Never"},
        "agent": {"server": "berth.berth.svc:8421", "tokenSecret": "join", "caFile": "server.crt"},
        "configFiles": {"server.crt": base64.b64decode(certificate).decode()},
        "lease": "east",
    }
    command = [*cluster.prefix, binary("helm"), "-n", "berth"]
    install = [*command, "install", "east", CHART, "-f", "-"]
    subprocess.run(install, input=json.dumps(values), text=True, check=True)
    try:
        wait_for(lambda: "east/node1" in berth(cluster, "nodes"), "the agent's node")
        pod = cluster.get("deploy", "-n", "berth", "east-berth")["spec"]["template"]["spec"]
        assert {"name": "BERTH_HOME", "value": "/var/lib/berth"} in pod["containers"][0]["env"]
    finally:
        # The agent may have joined before its pod is reported as running, and has logs.
        subprocess.run(cluster.kubectl_command("logs", "-n", "berth", "deploy/east-berth"))
        subprocess.run([*command, "uninstall", "east"], check=True)
    berth(cluster, "agents", "remove", "east")


def test_an_upgrade_keeps_the_state_and_the_certificate(cluster):
    berth(cluster, "token", "create", "--name", "survivor")
    before = cluster.get("secret", "-n", "berth", "berth-tls")["data"]
    assert "writes nothing" in helm(cluster, "upgrade", observe=True)
    assert "survivor" in berth(cluster, "token", "ls")
    assert "node1" in berth(cluster, "nodes")
    assert cluster.get("secret", "-n", "berth", "berth-tls")["data"] == before


class PostgresForPods(Postgres):
    """Listens on the cluster's own network."""

    HOST = "10.77.0.1"

    def __init__(self, cluster):
        super().__init__()
        self.command = [*cluster.prefix, POSTGRES, self.folder, "-F", "-h", self.HOST]

    def _launch(self):
        self.process = subprocess.Popen([*self.command, "-p", str(self.port)])

    def admit_pods(self):
        """Returns their URL."""
        with (self.folder / "data/pg_hba.conf").open("a") as rules:
            rules.write("host all berth 10.77.0.0/16 scram-sha-256\n")
        self.sql("SELECT pg_reload_conf()")
        return self.url.replace("127.0.0.1", self.HOST)


def test_the_service_follows_the_leader_through_an_update(cluster):
    def leaders():
        pods = cluster.get("pods", "-n", "berth", "-l", "berth.dev/leader")["items"]
        return [pod["metadata"] for pod in pods]

    def new_leader(old):
        def moved():
            pods = leaders()
            return len(pods) == 1 and "deletionTimestamp" not in pods[0] and pods[0]["name"]

        return wait_for(lambda: (name := moved()) != old and name, "the label to move")

    with PostgresForPods(cluster) as postgres:
        secret = ["generic", "database", f"--from-literal=url={postgres.admit_pods()}"]
        cluster.kubectl("create", "secret", "-n", "berth", *secret)
        config = {"kubernetes": {"namespace": "default"}}
        values = {"database": DATABASE, "insecure": True, "config": config}
        assert "exec service/berth" in helm(cluster, "upgrade", **values)
        first = new_leader(None)
        make_token = ["service/berth", "--", "berth", "token", "create"]
        token = cluster.kubectl("exec", "-n", "berth", *make_token).strip()
        address = cluster.get("service", "-n", "berth", "berth")["spec"]["clusterIP"]
        settings = [f"BERTH_SERVER=http://{address}:8420", f"BERTH_TOKEN={token}"]
        client = [SCRIPT, "node", cluster.folder, "1", "--", "env", *settings, BUILD / "berth"]

        def ask(*words):
            return subprocess.run([*client, *words], capture_output=True, text=True).stdout

        wait_for(lambda: "node1" in ask("nodes"), "the Service")
        count = "i=0; until [ -e /tmp/stop ]; do echo $((i += 1)); sleep 0.1; done"
        job = ["run", "--image", IMAGE, "--cpu", "0.05", "--", "sh", "-c", count]
        with subprocess.Popen([*client, *job], stdout=subprocess.PIPE, text=True) as run:
            try:
                assert run.stdout.readline() == "1\n"
                helm(cluster, "upgrade", podAnnotations={"version": "next"}, **values)
                new_leader(first)
                stop = ["exec", "1", "--", "sh", "-c", "touch /tmp/stop; echo done"]
                wait_for(lambda: ask(*stop) or run.poll() is not None, "the new leader")
                numbers = run.stdout.read().split()
                assert run.wait() == 0
            finally:
                run.kill()
        assert numbers == [str(i + 2) for i in range(len(numbers))]
        assert len(json.loads(ask("show", "1", "-o", "json"))["attempts"]) == 1
