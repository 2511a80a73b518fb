"""What proto/derive.py writes is current, and says what a real server and reader do."""

import json
import re
import subprocess

import jsonschema
import pytest
import yaml

import berth
from harness import REPOSITORY, wait_for
from harness.agent import join_token
from harness.rest import Rest


def derived(name):
    return json.loads((REPOSITORY / "proto/derived" / name).read_text())


def test_the_derived_files_are_current():
    command = [REPOSITORY / "proto/derive.py", "--check"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


class DescribedApi:
    """Makes calls, and holds both the request and the reply against the description."""

    def __init__(self, rest):
        self.rest = rest
        self.description = derived("openapi.json")
        # It allows for later fields, but today's server must have none that it lacks.
        for shape in self.description["components"]["schemas"].values():
            shape.setdefault("additionalProperties", False)
        self.operations = {
            operation["operationId"]: (verb.upper(), path, operation)
            for path, verbs in self.description["paths"].items()
            for verb, operation in verbs.items()
        }
        self.succeeded = set()

    def check(self, value, shape):
        jsonschema.Draft202012Validator(shape | self.description).validate(value)

    def __call__(self, name, body=None, /, status=200, **parameters):
        verb, target, operation = self.operations[name]
        known = {each["name"]: each for each in operation.get("parameters", [])}
        query = []
        for key, value in parameters.items():
            self.check(value, known[key]["schema"])
            if known[key]["in"] == "path":
                target = target.replace(f"{{{key}}}", str(value))
            else:
                query += [f"{key}={each}" for each in (value if type(value) is list else [value])]
        if body is not None and status == 200:
            self.check(body, operation["requestBody"]["content"]["application/json"]["schema"])

        with self.rest.open(verb, f"{target}?{'&'.join(query)}", body) as reply:
            assert reply.status == status, reply.read()
            response = operation["responses"][str(status)]
            if "$ref" in response:
                response = self.description["components"]["responses"][
                    response["$ref"].split("/")[-1]
                ]
            kind = reply.headers.get_content_type()
            shape = response["content"][kind]["schema"]
            text = reply.readline() if kind == "application/x-ndjson" else reply.read()
        value = text.decode() if kind == "text/plain" else json.loads(text)
        self.check(value, shape)
        if status == 200:
            self.succeeded.add(name)
        return value


def test_a_real_servers_replies_are_as_described(make_server, make_agent):
    config = {
        "machine": {"cpu": 8, "memory": "32Gi", "gpus": 2, "labels": {"a": "b"}},
        "queues": [{"name": "default", "limit": {"gpus": 4}, "maxPriority": 5}],
        "pools": [{"name": "far", "requiresSelector": True}],
    }
    server = make_server("--listen", "127.0.0.1:0", "--grpc-listen", "127.0.0.1:0", config=config)
    make_agent(server, "box", token=join_token(server, "far"))
    api = DescribedApi(Rest(server))

    job = {"command": "echo hello; sleep 600", "gpus": 2, "cpu": 1, "time": "1h", "env": {"A": 1}}
    assert api("SubmitJob", job, dryRun=True)["placement"]
    api("SubmitJob", job)
    failing = {"roles": [{"name": "a", "command": ["sh", "-c", "echo no; exit 3"]}]}
    api("SubmitJobs", {"jobs": [job, failing, {"command": "true", "array": "0-2"}]})
    assert api("WaitJob", id=1, ready=True)["ranks"]
    assert api("WaitJob", id=3)["failure"] and api("WaitJob", id=4)["array"]
    assert api("GetJob", id=4, index=1)["task"]
    wait_for(lambda: api("ExplainJob", id=2).get("estimate"), "an estimate")
    assert api("ListJobs", state=["queued", "running"], full=True, pageSize=1)["nextPageToken"]
    assert api("ReadLogs", id=1, follow=True)["data"] and api("WatchEvents", after=0)["jobId"]
    assert api("UpdateJob", {"priority": 1, "time": "2h"}, id=2)["spec"]["priority"] == 1
    for name in "Jobs", "Bookings", "Nodes", "Pools", "Agents", "Queues":
        assert api(f"List{name}")[name.lower()]
    for name in "HoldJob", "ReleaseJob", "CancelJob", "RequeueJob":
        api(name, id=2)
    api("PutUpload", {"size": 6, "data": "YWJj"}, id="a" * 64)
    assert api("DrainNode", {"reason": "test"}, name="box")["state"] == "drained"
    api("ResumeNode", name="box")
    api("RemoveAgent", name="box")
    token = api("CreateToken", {"role": "viewer", "user": "eve", "queues": "default"})
    assert api("ListTokens")["tokens"] and api("ListAudit")["entries"]
    api("GetUsage", by=["user", "day"])
    for name in "GetServer", "GetMetrics", "CheckHealth", "CheckReady", "CheckLeader":
        api(name)

    assert api("SubmitJob", {"comand": "x"}, status=400)["field"] == "comand"
    api("SubmitJob", {"command": "x", "gpus": 8}, status=422)
    api("GetJob", status=404, id=99)
    DescribedApi(Rest(server).over_tcp())("GetServer", status=401)
    DescribedApi(Rest(server).over_tcp("viewer", "eve"))("StopServer", status=403)
    api("RevokeToken", id=token["token"]["id"])
    api("StopServer")
    server.process.wait(60)
    assert api.operations.keys() - api.succeeded == {"OpenSession"}


def test_every_error_code_is_described_and_has_an_exception():
    source = (REPOSITORY / "src/schema/error_codes.cc").read_text()
    codes = set(re.findall(r'ErrorCode::k\w+, "(\w+)"', source))
    assert derived("openapi.json")["components"]["responses"].keys() == codes | {"other"}
    assert {kind.code for kind in berth.RequestError.__subclasses__()} == codes


def validator(kind):
    schema = derived(f"{kind}.schema.json")
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def written_files():
    """Each YAML document in examples/ and in the manual, with where it is."""
    for path in sorted(REPOSITORY.glob("examples/**/*.yaml")):
        yield from ((path, each) for each in yaml.safe_load_all(path.read_text()))
    for path in [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]:
        for block in re.findall(r"^```yaml\n(.*?)^```", path.read_text(), re.M | re.S):
            yield from ((path, each) for each in yaml.safe_load_all(block))


def test_the_examples_and_the_manuals_files_pass():
    validators = {kind: validator(kind) for kind in ("job", "config")}
    passed = []
    for path, document in written_files():
        # Kubernetes' objects, Helm's values and the simulator's clusters have no such field.
        kinds = [
            kind
            for kind, each in validators.items()
            if isinstance(document, dict)
            and "apiVersion" not in document
            and next(iter(document)) in each.schema["properties"]
        ]
        errors = {kind: list(validators[kind].iter_errors(document)) for kind in kinds}
        assert not kinds or not all(errors.values()), f"{path}: {errors}"
        passed += [kind for kind in kinds if not errors[kind]]
    assert min(passed.count("job"), passed.count("config")) >= 10


JOB = {"command": "true"}
GOOD_JOBS = [
    {"command": ["sleep", 1], "cpu": 0.5, "name": 7, "env": {"A": True, "B": 1.5}},
    JOB | {"gpus": 1, "gpu_type": "h100,a100", "wait-for-nodes": "Yes"},
    {"Command": "true", "CPU": "500m", "work_dir": "/", "replicas": "2", "preemptible": 0},
    JOB | {"priority": "-3", "retries": 2.0, "queue": None, "env": None, "topology": None},
    {"roles": [JOB | {"name": "a", "tolerations": [{"operator": "Exists"}]}], "completeWhen": "a"},
]
BAD_JOBS = [
    {"comand": "true"},
    [JOB],
    JOB | {"replicas": -1},
    JOB | {"replicas": 1.5},
    JOB | {"replicas": "two"},
    JOB | {"replicas": True},
    JOB | {"priority": 2**31},
    JOB | {"preemptible": "maybe"},
    JOB | {"preemptible": 2},
    JOB | {"name": ["a"]},
    JOB | {"args": "a"},
    JOB | {"args": [None]},
    JOB | {"args": [["a"]]},
    JOB | {"env": ["A=1"]},
    JOB | {"env": {"A": None}},
    JOB | {"resources": {"limits": {"cpu": 1}}},
    JOB | {"topology": "rack"},
    JOB | {"topology": {"requierd": "rack"}},
    JOB | {"Gpu_Type": {"a": 1}},
    {"roles": JOB},
    {"roles": [None]},
    {"roles": [JOB | {"queue": "default"}]},
]
TEMPLATE = {"name": "t", "spec": {"hostIPC": True, "containers": [{"name": "main"}]}}
GOOD_CONFIGS = [
    {},
    {"queues": [{"name": "a", "weight": "2.5", "user_limit": {"gpus": 4}, "namespaces": "x,y"}]},
    {"templates": [TEMPLATE], "scheduling": None, "Healing": {"quarantine": {"max-nodes": 0}}},
]
BAD_CONFIGS = [
    {"queus": []},
    {"queues": {"name": "a"}},
    {"queues": [{"name": "a", "weight": "heavy"}]},
    {"queues": [{"name": "a", "limit": 4}]},
    {"queues": [{"name": "a", "limit": {"gpu": 4}}]},
    {"machine": {"gpus": "many"}},
    {"templates": [TEMPLATE | {"spec": ["a"]}]},
    {"templates": [TEMPLATE | {"spec": {"containers": [{"name": None}]}}]},
    {"templates": [TEMPLATE | {"metadata": {"labels": {"$patch": "delete"}}}]},
]


@pytest.mark.parametrize(
    ("kind", "verb", "good", "bad"),
    [
        ("job", ["submit", "--dry-run", "-f"], GOOD_JOBS, BAD_JOBS),
        ("config", ["config", "check"], GOOD_CONFIGS, BAD_CONFIGS),
    ],
    ids=["job", "config"],
)
def test_the_schema_and_the_reader_agree(server, kind, verb, good, bad):
    schema, file = validator(kind), server.folder / "file.yaml"
    for document in good + bad:
        file.write_text(yaml.safe_dump(document))
        done = server.cli(*verb, file, check=False)
        verdicts = (schema.is_valid(document), done.returncode == 0)
        assert verdicts == (document in good,) * 2, f"{document}: {done.stderr}"
