"""The REST API of a real server."""

import base64
import contextlib
import hashlib
import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
import websocket

from harness import wait_for
from harness.rest import Rest

MACHINE = {"machine": {"cpu": 64, "memory": "256Gi", "gpus": 0}}
# No node has a GPU, so this job stays queued.
WAITING = {"command": "true", "gpus": 1, "waitForNodes": True}


@pytest.fixture
def api(make_server):
    return Rest(make_server("--listen", "127.0.0.1:0", config=MACHINE))


def ids(api, query=""):
    return [int(job["id"]) for job in api.get(f"/v1/jobs{query}")["jobs"]]


def events_until(reply, state):
    events = [json.loads(reply.readline())]
    while events[-1]["state"] != state:
        events.append(json.loads(reply.readline()))
    return events


def test_a_job_is_submitted_awaited_and_read(api):
    number = api.submit(r"printf 'a\377\n'; exit 3", name="first")
    job = api.get(f"/v1/jobs/{number}/wait")
    assert (job["name"], job["state"], job["exitCode"]) == ("first", "failed", 3)
    assert api.output(number) == b"a\xff\n"
    with api.open("GET", f"/v1/jobs/{number}/logs") as reply:
        assert reply.getheader("Content-Type") == "application/x-ndjson"
        assert b"".join(base64.b64decode(json.loads(line)["data"]) for line in reply) == b"a\xff\n"


def test_a_waiting_job_is_held_changed_and_cancelled(api):
    path = f"/v1/jobs/{api.submit(**WAITING)}"
    assert api.get(f"{path}/wait?timeout=0.05s")["state"] == "queued"
    assert api.get(f"{path}/why")["reason"]
    assert api.post(f"{path}/hold")["state"] == "held"
    assert api.call("PATCH", path, {"priority": 5})[0] == 200
    assert api.get(path)["spec"]["priority"] == 5
    assert api.post(f"{path}/release")["state"] == "queued"
    assert api.post(f"{path}/cancel")["state"] == "cancelled"


def test_a_batch_is_listed_page_by_page(api):
    submitted = [int(id_) for id_ in api.post("/v1/jobs:batch", {"jobs": [WAITING] * 7})["ids"]]
    pages, token = [], ""
    while token or not pages:
        page = api.get(f"/v1/jobs?pageSize=3&page_token={token}")
        pages.append([int(job["id"]) for job in page["jobs"]])
        token = page["nextPageToken"]
    assert pages == [submitted[:3:-1], submitted[3:0:-1], submitted[:1]]
    assert ids(api, "?state=running,failed") == []


def test_one_bad_job_refuses_its_whole_batch(api):
    status, error = api.call(
        "POST", "/v1/jobs:batch", {"jobs": [WAITING, WAITING | {"memory": 16}]}
    )
    assert (status, error["field"]) == (400, "jobs[1].memory")
    assert ids(api) == []


def test_an_idempotency_key_makes_one_job_also_at_once_and_after_a_crash(api):
    def submit(_=None):
        return int(api.post("/v1/jobs", WAITING, {"Idempotency-Key": "once"})["job"]["id"])

    with ThreadPoolExecutor(16) as pool:
        (number,) = set(pool.map(submit, range(32)))
    api.server.kill()
    api.server.start()
    assert submit() == number
    other = WAITING | {"name": "other"}
    assert api.call("POST", "/v1/jobs", other, {"Idempotency-Key": "once"})[0] == 409
    assert ids(api) == [number]


def test_events_stream_live_and_resume_after_a_restart(api):
    with api.open("GET", "/v1/events") as reply:
        number = api.submit("true")
        events = events_until(reply, "succeeded")
    assert events[0]["state"] == "queued"
    assert {int(event["jobId"]) for event in events} == {number}
    api.server.restart()
    with api.open("GET", f"/v1/events?after={events[0]['sequence']}") as reply:
        assert events_until(reply, "succeeded") == events[1:]


def test_bad_requests_are_refused_with_their_cause(api):
    cases = [
        ("POST", "/v1/jobs", b"{", 400, "invalid", "JSON"),
        ("POST", "/v1/jobs", b"", 400, "invalid", "empty"),
        ("POST", "/v1/jobs", {"comand": "true"}, 400, "invalid", "command"),
        ("POST", "/v1/jobs", {"command": "true", "cpu": 999}, 422, "refused", "999"),
        ("GET", "/v1/jobs?pagesise=1", None, 400, "invalid", "pageSize"),
        ("GET", "/v1/jobs/41", None, 404, "not_found", "41"),
        ("GET", "/v1/jobs/41/logs", None, 404, "not_found", "41"),
        ("GET", "/v1/jobs/41/wait", None, 404, "not_found", "41"),
        ("GET", "/v1/events?jobId=41", None, 404, "not_found", "41"),
        ("GET", "/v1/session", None, 400, "invalid", "WebSocket"),
        ("PUT", "/v1/uploads/x", {"data": "!"}, 400, "invalid", "base64"),
        ("GET", "/v1/node", None, 404, "not_found", "/v1/nodes"),
        ("PUT", "/v1/jobs", None, 405, "invalid", "POST or GET"),
        ("POST", "/v1/tokens", {"role": "admin"}, 400, "invalid", "viewer, user or operator"),
        ("DELETE", "/v1/tokens/none", None, 404, "not_found", "token"),
        ("POST", "/v1/jobs", b" " * (65 << 20), 413, "invalid", "64Mi"),
    ]
    for verb, target, body, status, code, cause in cases:
        got, error = api.call(verb, target, body)
        assert (got, error["code"]) == (status, code), error
        assert cause in error["message"]
    assert ids(api) == []


def test_tcp_needs_a_token_except_for_the_probes(api):
    stranger = api.over_tcp()
    for client in (stranger, replace(stranger, token="berth_wrong")):
        for target in ("/v1/jobs", "/v1/events", "/v1/nothing"):
            with client.open("GET", target) as reply:
                assert (reply.status, reply.getheader("WWW-Authenticate")) == (401, "Bearer")
    for probe in ("/healthz", "/readyz"):
        with stranger.open("GET", probe) as reply:
            assert (reply.status, reply.read()) == (200, b"ok\n")


def test_a_stranger_is_refused_before_its_body_has_come(api):
    for authorization in ("", "Authorization: Bearer berth_wrong\r\n"):
        with api.over_tcp().connect() as client:
            head = f"POST /v1/jobs HTTP/1.1\r\n{authorization}Content-Length: 60000000\r\n\r\n"
            client.sendall(head.encode())
            assert client.makefile().readline().startswith("HTTP/1.1 401")


def test_each_role_may_do_its_part_and_no_more(api):
    roles = ["viewer", "user", "operator"]
    least_roles = {
        "viewer": "GET /v1/jobs, GET /v1/jobs/41, GET /v1/jobs/41/why, GET /v1/jobs/41/wait, "
        "GET /v1/events, GET /v1/nodes, GET /v1/queues, GET /v1/usage, GET /v1/server",
        "user": "POST /v1/jobs, POST /v1/jobs:batch, POST /v1/jobs/41/cancel, PATCH /v1/jobs/41, "
        "POST /v1/jobs/41/hold, POST /v1/jobs/41/release, GET /v1/jobs/41/logs, "
        "POST /v1/jobs/41/requeue, PUT /v1/uploads/x, GET /v1/session",
        "operator": "POST /v1/nodes/x/drain, POST /v1/nodes/x/resume, "
        "POST /v1/tokens, GET /v1/tokens, DELETE /v1/tokens/x, POST /v1/server/stop",
    }
    for role in roles:
        client = api.over_tcp(role)
        for least, routes in least_roles.items():
            for route in routes.split(", "):
                with client.open(*route.split()) as reply:
                    denied = reply.status == 403
                assert denied == (roles.index(role) < roles.index(least)), (role, route)
    assert api.server.process.wait(60) == 0


def test_users_act_only_on_their_own_jobs(api):
    ada, bob = api.over_tcp("user", "ada"), api.over_tcp("user", "bob")
    path = f"/v1/jobs/{ada.submit(**WAITING)}"
    assert bob.get(path)["owner"] == "ada"
    assert bob.call("POST", f"{path}/cancel")[0] == 403
    assert bob.call("GET", f"{path}/logs")[0] == 403
    assert ada.post(f"{path}/cancel")["state"] == "cancelled"


def test_tokens_and_their_revocation_survive_a_crash_and_no_secret_is_stored(api):
    kept, revoked = (api.post("/v1/tokens", {"name": name, "user": "ada"}) for name in "ab")
    assert api.get("/v1/tokens")["tokens"] == [kept["token"], revoked["token"]]
    assert api.call("DELETE", f"/v1/tokens/{revoked['token']['id']}") == (200, revoked["token"])
    api.server.kill()
    stored = b"".join(path.read_bytes() for path in api.server.state.glob("berth.db*"))
    assert kept["token"]["id"].encode() in stored
    assert kept["secret"].encode() not in stored + api.server.log().encode()

    api.server.start()
    me = replace(api.over_tcp(), token=kept["secret"]).get("/v1/server")
    assert (me["user"], me["role"]) == ("ada", "user")
    assert replace(api.over_tcp(), token=revoked["secret"]).call("GET", "/v1/server")[0] == 401


def test_revoking_a_token_ends_its_streams(api):
    ada = api.over_tcp("user", "ada")
    logs = f"/v1/jobs/{ada.submit(**WAITING)}/logs?follow=true"
    with (
        ada.open("GET", "/v1/events") as events,
        ada.open("GET", logs, headers={"Accept": "text/plain"}) as output,
    ):
        api.call("DELETE", f"/v1/tokens/{api.get('/v1/tokens')['tokens'][0]['id']}")
        assert json.loads(events.readlines()[-1])["error"]["code"] == "unauthenticated"
        with pytest.raises(http.client.IncompleteRead):
            output.read()


def test_a_reader_that_stalls_holds_up_nobody_and_loses_nothing(api):
    number = api.submit("head -c 8000000 /dev/zero")
    target = f"/v1/jobs/{number}/logs?follow=true"
    with api.open("GET", target, headers={"Accept": "text/plain"}) as stalled:
        assert api.get(f"/v1/jobs/{number}/wait")["state"] == "succeeded"
        assert api.output(api.submit("echo free")) == b"free\n"
        assert stalled.read() == bytes(8_000_000)


def test_clients_that_leave_free_their_connections(api):
    def descriptors():
        return len(list(Path(f"/proc/{api.server.process.pid}/fd").iterdir()))

    path = f"/v1/jobs/{api.submit(**WAITING)}"
    before = descriptors()
    clients = [api.connect() for _ in range(30)]
    targets = ["/v1/events", f"{path}/wait", f"{path}/logs?follow=true"] * 10
    for client, target in zip(clients, targets, strict=True):
        client.sendall(f"GET {target} HTTP/1.1\r\n\r\n".encode())
    wait_for(lambda: descriptors() >= before + 25, "the connections to be accepted")
    for client in clients:
        client.close()
    wait_for(lambda: descriptors() <= before, "the connections to be closed")
    assert api.post(f"{path}/cancel")["state"] == "cancelled"


def test_an_upload_comes_in_parts_that_may_be_repeated(api):
    archive = bytes(range(256)) * 10
    path = f"/v1/uploads/{hashlib.sha256(archive).hexdigest()}"

    def put(start, end):
        data = base64.b64encode(archive[start:end]).decode()
        status, upload = api.call(
            "PUT", path, {"size": len(archive), "offset": start, "data": data}
        )
        assert status == 200, upload
        return int(upload["received"])

    parts = [(0, 0), (0, 1000), (0, 1000), (2000, 2560), (1000, 2560), (0, 0)]
    assert [put(*part) for part in parts] == [0, 1000, 1000, 1000, 2560, 2560]
    assert int(api.get("/v1/server")["uploadLimit"]) == 256 << 20


@contextlib.contextmanager
def websocket_of(client, target="/v1/session", **options):
    header = [f"Authorization: Bearer {client.token}"] if client.token else []
    with client.connect() as connection:
        url = f"ws://localhost{target}"
        yield websocket.create_connection(url, 60, socket=connection, header=header, **options)


def opening(api, *command):
    """The first message of a session that runs `command` in a new job."""
    number = api.submit("sleep 600")
    assert api.get(f"/v1/jobs/{number}/wait?ready=true")["ready"]
    return json.dumps({"open": {"id": number, "exec": {"command": command, "stdin": True}}})


def until_closed(session):
    return [json.loads(text) for text in iter(session.recv, "")]


def test_a_session_is_a_websocket_of_json(api):
    with websocket_of(api.over_tcp("user")) as session:
        session.send(opening(api, "sh", "-c", "tr a-z A-Z >&2; exit 3"))
        session.send(json.dumps({"data": base64.b64encode(b"hi\xff").decode()}))
        session.send(json.dumps({"end": True}))
        shouted = base64.b64encode(b"HI\xff").decode()
        assert until_closed(session) == [{"opened": True}, {"err": shouted}, {"exitCode": 3}]


def test_a_session_is_refused_before_the_upgrade_where_it_can_be(api):
    for client, options, status in [
        (api.over_tcp(), {}, 401),
        (api.over_tcp("viewer"), {}, 403),
        (api, {"origin": "https://elsewhere.example"}, 403),
        (api, {"origin": "null"}, 403),
        (api, {"target": "/v1/session?id=1"}, 400),
    ]:
        with (
            pytest.raises(websocket.WebSocketBadStatusException) as caught,
            websocket_of(client, **options),
        ):
            pass
        assert caught.value.status_code == status


def test_a_failed_session_ends_with_its_cause(api):
    sleep = opening(api, "sleep", "600")
    for client, messages, code, cause in [
        (api, ["{"], "invalid", "JSON"),
        (api, ['{"end": true}'], "invalid", "first message"),
        (api, [sleep, "{}"], "invalid", "says nothing"),
        (api, [sleep, '{"end": true}', '{"data": "AA=="}'], "invalid", "may follow"),
        (api, ['{"open": {"id": 41, "port": 1}}'], "not_found", "41"),
        (api.over_tcp("user", "bob"), [sleep], "denied", "job 1"),
    ]:
        with websocket_of(client) as session:
            for message in messages:
                session.send(message)
            error = until_closed(session)[-1]["error"]
        assert (error["code"], cause in error["message"]) == (code, True), error


def test_revoking_a_token_ends_its_sessions(api):
    with websocket_of(api.over_tcp("user")) as session:
        session.send(opening(api, "sleep", "600"))
        assert json.loads(session.recv()) == {"opened": True}
        api.call("DELETE", f"/v1/tokens/{api.get('/v1/tokens')['tokens'][0]['id']}")
        assert until_closed(session)[-1]["error"]["code"] == "unauthenticated"


def test_a_session_takes_only_what_its_command_reads_and_notices_a_client_leave(api, tmp_path):
    script = f"sleep 600 & trap 'touch {tmp_path}/hung-up; exit' HUP; echo; wait"
    part = json.dumps({"data": base64.b64encode(bytes(60_000)).decode()})
    with websocket_of(api) as session:
        session.send(opening(api, "sh", "-c", script))
        assert "opened" in session.recv() and "out" in session.recv()
        session.settimeout(1)
        with pytest.raises(websocket.WebSocketTimeoutException):
            for _ in range(200):
                session.send(part)
    wait_for((tmp_path / "hung-up").exists, "the command to be hung up on")
