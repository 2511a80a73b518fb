"""Images are checked and pinned before a job has room, and pull secrets are kept current."""

import base64
import contextlib
import json

import pytest

from harness import REPOSITORY, wait_for
from harness.chart import chart_kubeconfig, render
from harness.cluster import Cluster, free_port, node
from harness.real_kubelets import real_cluster
from harness.registries import LOGIN, StandIn, docker_config, docker_registry, pull_secret
from harness.tenant import Tenant

EXAMPLE = REPOSITORY / "examples/private-image"


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as control_plane:
        control_plane.create(node("n1", cpu="64", memory="1Ti"))
        yield control_plane


@pytest.fixture
def tenant(cluster, make_server):
    return Tenant(cluster, make_server)


@pytest.fixture
def stand_in():
    with contextlib.ExitStack() as cleanup:
        yield lambda *tls: cleanup.enter_context(contextlib.closing(StandIn(*tls)))


def serve(tenant, host, *logins, **settings):
    """Lists the registry, and gives the queue one pull secret for each login."""
    names = [f"login-{i}" for i in range(len(logins))]
    for name, login in zip(names, logins, strict=True):
        tenant.cluster.create(pull_secret(tenant.name, name, docker_config(host, login)))
    registry = {"host": host, "insecure": True} | settings
    tenant.serve({"registries": [registry], "queues": [{"name": "default", "pullSecrets": names}]})


def image_of(tenant, image):
    job = tenant.submit(image=image)
    return tenant.pod(job)["spec"]["containers"][0]["image"], tenant.warnings(job)


def warning_for(tenant, image):
    """That of a job which goes ahead with its image as it is."""
    pulled, warning = image_of(tenant, image)
    assert pulled == image
    return warning


def refusal_of(tenant, image):
    return tenant.refusal(tenant.submit(image=image), "image_refused")


def test_tokens_are_fetched_reused_and_renewed(tenant, stand_in):
    registry = stand_in()
    serve(tenant, registry.host, "robot:stale", LOGIN)
    image = f"{registry.host}/team/train:3"
    assert "check its name and tag" in refusal_of(tenant, image)
    digest = registry.push("team/train:3")
    assert image_of(tenant, image) == (f"{image}@{digest}", "")

    registry.tokens.clear()
    digest = registry.push("team/train:3")
    assert image_of(tenant, image) == (f"{image}@{digest}", "")
    assert image_of(tenant, f"{image}@{digest}") == (f"{image}@{digest}", "")
    assert len(registry.tokens) == 1
    assert "no image" in refusal_of(tenant, f"{image}@sha256:{'0' * 64}")


def test_a_registry_that_states_no_digest_has_its_manifest_hashed(tenant, stand_in):
    registry = stand_in()
    registry.states_digests = False
    serve(tenant, registry.host)
    digest = registry.push("public/base:latest")
    image = f"{registry.host}/public/base"
    assert image_of(tenant, image) == (f"{image}@{digest}", "")


def test_a_refused_login_fails_the_job(tenant, stand_in):
    registry = stand_in()
    registry.push("team/train:3")
    serve(tenant, registry.host, "robot:stale")
    message = refusal_of(tenant, f"{registry.host}/team/train:3")
    assert "pull secret login-0" in message
    assert "stale" not in message + tenant.server.log()


def test_without_a_login_the_nodes_may_still_have_one(tenant, stand_in):
    registry = stand_in()
    serve(tenant, registry.host)
    assert "wants a login" in warning_for(tenant, f"{registry.host}/team/train:3")


def test_a_registry_that_does_not_tell_only_warns(tenant, stand_in):
    registry, silent, closed = stand_in(), stand_in(), f"127.0.0.1:{free_port()}"
    hosts = [registry.host, silent.host, closed]
    tenant.serve({"registries": [{"host": host, "insecure": True} for host in hosts]})
    assert "cannot reach" in warning_for(tenant, f"{closed}/a")
    for reply, words in [
        ((503, {}, b""), "HTTP 503"),
        ((403, {}, b"Blocked by the firewall"), "HTTP 403"),
        ((404, {}, b"<html>No such page"), "HTTP 404"),
        ((200, {"Content-Type": "text/html"}, b"<html>Sign in"), "not an image's manifest"),
        ((200, {}, b" " * (5 << 20)), "too large"),
        ((307, {"Location": "/again"}, b""), "without end"),
        ((429, {}, b""), "limiting requests"),
    ]:
        registry.reply = reply
        assert words in warning_for(tenant, f"{registry.host}/a")
    silent.answering.clear()
    for _ in range(2):
        assert "did not answer" in warning_for(tenant, f"{silent.host}/a")
    assert len(silent.seen) == 1


def test_only_listed_hosts_are_contacted(tenant, stand_in):
    registry, other = stand_in(), stand_in()
    serve(tenant, registry.host, LOGIN)
    assert warning_for(tenant, f"{other.host}/a") == ""
    registry.realm = other.realm
    assert "otherHosts" in warning_for(tenant, f"{registry.host}/a")
    registry.reply = (307, {"Location": f"{other.url}/v2/a/manifests/latest"}, b"")
    assert "otherHosts" in warning_for(tenant, f"{registry.host}/a")
    assert other.seen == []


def test_credentials_go_to_a_listed_realm_but_follow_no_redirect(tenant, stand_in):
    registry, realm, mirror = stand_in(), stand_in(), stand_in()
    registry.realm, registry.tokens = realm.realm, realm.tokens
    serve(tenant, registry.host, LOGIN, otherHosts=[realm.host, mirror.host])
    image, digest = f"{registry.host}/a:1", registry.push("a:1")
    assert image_of(tenant, image)[0] == f"{image}@{digest}"

    digest = mirror.push("open/a:1")
    registry.reply = (307, {"Location": f"{mirror.url}/v2/open/a/manifests/1"}, b"")
    assert image_of(tenant, image)[0] == f"{image}@{digest}"
    assert registry.seen[-1].authorization

    registry.reply = None
    realm.reply = (302, {"Location": f"{mirror.realm}?service=stand+in&scope=a"}, b"")
    assert "follow no redirect" in warning_for(tenant, f"{registry.host}/b:1")
    assert [each.authorization for each in mirror.seen] == [None, None]


def test_tls_is_verified_and_never_left(tenant, stand_in):
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout registry.key"
    name = "-subj /CN=registry -addext subjectAltName=IP:127.0.0.1 -out registry.crt"
    tenant.cluster.openssl("req", "-x509", *key.split(), *name.split())
    certificate = (tenant.cluster.dir / "registry.crt", tenant.cluster.dir / "registry.key")
    trusted, unknown, plain = stand_in(certificate), stand_in(certificate), stand_in()
    tenant.cluster.create(pull_secret(tenant.name, "login", docker_config(trusted.host)))
    listed = {"host": trusted.host, "caFile": str(certificate[0]), "otherHosts": [plain.host]}
    queue = {"name": "default", "pullSecrets": ["login"]}
    tenant.serve({"registries": [listed, {"host": unknown.host}], "queues": [queue]})

    digest = trusted.push("a:1")
    assert image_of(tenant, f"{trusted.host}/a:1")[0].endswith(digest)
    assert "certificate" in warning_for(tenant, f"{unknown.host}/a:1")
    trusted.realm = plain.realm
    assert "plain HTTP" in warning_for(tenant, f"{trusted.host}/b:1")
    assert unknown.seen == plain.seen == []


def test_a_job_never_gets_an_answer_from_before_its_submission(tenant, stand_in):
    registry = stand_in()
    serve(tenant, registry.host)
    image = f"{registry.host}/open/a:1"
    old = registry.push("open/a:1")
    registry.answering.clear()
    first = tenant.submit(image=image)
    wait_for(lambda: registry.seen, "the first request")
    new = registry.push("open/a:1")
    second = tenant.submit(image=image)
    registry.answering.set()
    assert tenant.pod(first)["spec"]["containers"][0]["image"].endswith(old)
    assert tenant.pod(second)["spec"]["containers"][0]["image"].endswith(new)


def dry_runs(cluster):
    lines = cluster.call("GET", "/metrics").splitlines()
    counts = [each for each in lines if each.startswith("apiserver_request_total{")]
    return sum(float(each.split()[-1]) for each in counts if 'dry_run="All"' in each)


@pytest.mark.parametrize(("cpu", "state"), [(100, "queued"), (200, "failed")])
def test_a_batch_shares_its_checks(tenant, stand_in, cpu, state):
    registry = stand_in()
    registry.push("team/train:3")
    tenant.create("LimitRange", "cpu", spec={"limits": [{"type": "Pod", "max": {"cpu": "150"}}]})
    serve(tenant, registry.host, LOGIN)
    job = {"image": f"{registry.host}/team/train:3", "cpu": cpu, "limits": {"cpu": cpu}}
    job |= {"waitForNodes": True}
    batch = [job | {"command": ["train", str(i)], "env": {"SEED": i}} for i in range(1000)]
    before = dry_runs(tenant.cluster)
    submitted = tenant.server.cli(
        "submit", "-f", "-", "-o", "json", input="\n---\n".join(map(json.dumps, batch))
    )
    last = json.loads(submitted.stdout)["ids"][-1]
    tenant.server.wait(last, state)
    wait_for(lambda: tenant.server.job(last)["reason"] != "checking", "the last job's checks")
    assert tenant.warnings(last) == ""
    assert 1 <= dry_runs(tenant.cluster) - before <= 10
    assert 1 <= len(registry.seen) <= 10


def login_in(secret):
    config = json.loads(base64.b64decode(secret["data"][".dockerconfigjson"])) if secret else None
    return config and base64.b64decode(config["auths"]["r.test"]["auth"]).decode()


def test_namespaces_and_pull_secrets_are_kept_current_with_the_charts_rights(tenant, tmp_path):
    cluster, file = tenant.cluster, tmp_path / "config.json"
    file.write_text(docker_config("r.test", "file:1"))
    cluster.create(pull_secret(tenant.name, "source", docker_config("r.test", "copy:1")))
    cluster.create(pull_secret(tenant.name, "filed", docker_config("r.test", "theirs:1")))
    sources = [{"name": "filed", "file": str(file)}]
    sources += [{"name": "copied", "copyOf": f"{tenant.name}/source"}]
    config = {
        "kubernetes": {"createNamespaces": True, "pullSecrets": sources},
        "queues": [
            {"name": "parent", "pullSecrets": "filed, copied"},
            {"name": "a", "parent": "parent", "jobNamespace": "made-a"},
            {"name": "b", "parent": "parent", "jobNamespace": "made-b", "pullSecrets": ["copied"]},
            {"name": "c", "parent": "parent", "jobNamespace": tenant.name},
        ],
    }
    server = tenant.serve(config, chart_kubeconfig(cluster, {"config": config}))

    def await_login(namespace, name, login):
        wait_for(lambda: login_in(tenant.find("secrets", name, namespace)) == login, login)

    pod = tenant.pod(tenant.submit(queue="a"), "made-a")
    assert pod["spec"]["imagePullSecrets"] == [{"name": "filed"}, {"name": "copied"}]
    assert login_in(tenant.find("secrets", "filed", "made-a")) == "file:1"

    file.write_text(docker_config("r.test", "file:2"))
    renewed = pull_secret(tenant.name, "source", docker_config("r.test", "copy:2"))
    cluster.call("PUT", f"/api/v1/namespaces/{tenant.name}/secrets/source", renewed)
    await_login("made-a", "filed", "file:2")
    for namespace in ("made-a", "made-b", tenant.name):
        await_login(namespace, "copied", "copy:2")
    assert not tenant.find("secrets", "filed", "made-b")

    job = tenant.submit(queue="c")
    tenant.pod(job)
    assert "someone else's Secret" in tenant.warnings(job)
    assert login_in(tenant.find("secrets", "filed")) == "theirs:1"

    file.write_text("{")
    wait_for(lambda: "not a JSON object" in server.log(), "a complaint")
    assert login_in(tenant.find("secrets", "filed", "made-a")) == "file:2"

    cluster.call("DELETE", "/api/v1/namespaces/made-b/secrets/copied")
    tenant.pod(tenant.submit(queue="b"), "made-b")
    assert login_in(tenant.find("secrets", "copied", "made-b")) == "copy:2"


def test_only_the_holder_of_the_lease_makes_namespaces(tenant):
    holder = tenant.serve({})
    wait_for(lambda: "holds the Lease" in holder.log(), "the first server to act")
    standby = tenant.serve({"kubernetes": {"createNamespaces": True, "namespace": "standby"}})
    wait_for(lambda: f"{tenant.name}" in standby.log(), "the second server to stand by")
    assert "standby" not in str(tenant.cluster.call("GET", "/api/v1/namespaces"))
    holder.stop()
    wait_for(lambda: "standby" in str(tenant.cluster.call("GET", "/api/v1/namespaces")))


def test_the_chart_carries_a_registrys_certificate():
    rendered = render({"configFiles": {"ca.pem": "a\nb"}}, "-s", "templates/config.yaml").stdout
    assert '\n  "ca.pem": "a\\nb"' in rendered


def test_the_chart_grants_only_the_secrets_that_the_config_names():
    def rules(config):
        rendered = render({"config": config}, "-s", "templates/rbac.yaml").stdout
        lines = [
            line for line in rendered.splitlines() if "[secrets]" in line or "[namespaces]" in line
        ]
        # A gang's own secret is made, and never read.
        lines.remove('  - {apiGroups: [""], resources: [secrets], verbs: [create]}')
        return lines

    assert rules({}) == []
    [rule] = rules({"queues": [{"name": "a", "secrets": "x, y", "pullSecrets": ["z"]}]})
    assert 'resourceNames: ["x","y","z"], verbs: [get]' in rule


class TestOnRealKubelets:
    @pytest.fixture(scope="class")
    def kubelets(self):
        with real_cluster(2) as running:
            running.offer({"nvidia.com/gpu": "1"}, "node1")
            yield running

    @pytest.fixture(scope="class")
    def registry(self, kubelets, tmp_path_factory):
        folder = tmp_path_factory.mktemp("registry")
        with docker_registry(folder, "10.77.0.1:5000", kubelets.prefix) as running:
            yield running

    @pytest.fixture
    def push(self, kubelets, registry):
        busybox = (kubelets.folder / "image/layer.tar").read_bytes()
        return lambda name, version, **options: registry.push(name, version, busybox, **options)

    @pytest.fixture
    def server(self, kubelets, registry, make_server, tmp_path):
        """Has the example's config."""
        (tmp_path / "docker-config.json").write_text(docker_config(registry.host))
        config = (EXAMPLE / "config.yaml").read_text().replace("/etc/berth", str(tmp_path))
        config = config.replace("registry.example.com", f"{registry.host}\n    insecure: true")
        kubeconfig = kubelets.folder / "admin.conf"
        return make_server(
            "--kubeconfig", kubeconfig, prefix=kubelets.prefix, config=config, env={"no_proxy": "*"}
        )

    def test_the_example_pulls_a_private_image(self, registry, push, server):
        push("team/train:3", "three", index=True)
        image = f"{registry.host}/team/train:3"
        output = server.cli("run", "-f", EXAMPLE / "job.yaml", "--image", image).stdout
        for rank in range(2):
            assert f"rank {rank} is user 1000, at home in /scratch" in output

    def test_a_mistyped_tag_or_password_never_takes_a_gpu(self, registry, push, server, tmp_path):
        def run(tag):
            image = f"{registry.host}/team/gpu:{tag}"
            flags = ["--queue", "vision", "--gpus", 1, "--cpu", "0.1", "--image", image]
            job = server.wait(server.submit(*flags, "--", "cat", "/version"))
            return job, (job["reason"], job["attempts"]) == ("image_refused", [])

        push("team/gpu:v1", "one")
        job, refused = run("v2")
        assert refused and "team/gpu:v2" in job["message"]
        job, _ = run("v1")
        assert server.logs(job["id"]).strip() == "one"
        (tmp_path / "docker-config.json").write_text(docker_config(registry.host, "robot:wrong"))
        job, refused = run("v1")
        assert refused and "team-registry" in job["message"]

    def test_a_tag_that_moves_does_not_change_a_jobs_image(self, kubelets, registry, push, server):
        # A kubelet pulls `latest` afresh for every pod.
        image = f"{registry.host}/team/moving:latest"
        script = 'echo "attempt $BERTH_ATTEMPT has $(cat /version)"; '
        flags = ["--queue", "vision", "--cpu", "0.1", "--image", image, "--", "sh", "-c"]
        push("team/moving:latest", "old")
        job = server.submit(*flags, script + "[ $BERTH_ATTEMPT = 1 ] || sleep 1000")
        wait_for(lambda: "attempt 0 has old" in server.logs(job), "the first attempt")
        push("team/moving:latest", "new")
        kubelets.kubectl("delete", "pods", "-n", "vision", "-l", f"berth.dev/job={job}")
        server.wait(job, "succeeded")
        assert "attempt 1 has old" in server.logs(job)
        assert "attempt 0 has new" in server.cli("run", *flags, script).stdout
