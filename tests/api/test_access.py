"""Every method of the API, for every kind of caller, on REST and on gRPC."""

import json
import re
import struct
import urllib.parse
from dataclasses import replace

import grpc
import pytest
from google.protobuf import json_format

from harness import REPOSITORY, wait_for
from harness.rest import Rest
from harness.schema import message_classes

CONFIG = {
    "machine": {"name": "here", "cpu": 64, "memory": "256Gi", "gpus": 0},
    "queues": [{"name": "lab"}, {"name": "vision", "parent": "lab"}, {"name": "speech"}],
}
SPEC = {"queue": "vision", "command": ["true"], "gpus": "1", "waitForNodes": True}
OUTCOMES = {"+": "ok", "-": "denied", "?": "not_found"}
CALLERS = [
    (role, queues)
    for queues in ([], ["lab"], ["speech"])
    for role in ("viewer", "user", "operator")
]

# Every caller is ada, and every job is in vision. The columns are CALLERS: a viewer, a user and an
# operator of the whole server, then of vision's parent, then of another queue.
EVERYONE = "+++ +++ +++"
SEES_JOB = "+++ +++ ???"
OWN_JOB = "-++ -++ -??"
THEIR_JOB = "--+ --+ -??"
OF_SERVER = "--+ --- ---"


def on_jobs(method, own, theirs, state="waiting", **fields):
    return [
        (method, own, lambda world: {"id": world.job("ada", state)} | fields),
        (method, theirs, lambda world: {"id": world.job("bo", state)} | fields),
    ]


# A request is its fields, or a function of the World that gives them anew for each call.
TABLE = [
    ("GetServer", EVERYONE, {}),
    ("GetMetrics", "+++ --- ---", {}),
    ("ListNodes", EVERYONE, {}),
    ("ListBookings", EVERYONE, {}),
    ("ListPools", EVERYONE, {}),
    ("ListAgents", EVERYONE, {}),
    ("ListQueues", EVERYONE, {}),
    ("ListJobs", EVERYONE, {}),
    ("ListJobs", "+++ +++ ---", {"queue": "vision"}),
    ("GetUsage", EVERYONE, {}),
    ("GetUsage", "+++ +++ ---", {"queue": "vision"}),
    ("WatchEvents", EVERYONE, {"after": 0}),
    *on_jobs("GetJob", SEES_JOB, SEES_JOB),
    *on_jobs("ExplainJob", SEES_JOB, SEES_JOB),
    *on_jobs("WaitJob", SEES_JOB, SEES_JOB, "ended"),
    ("SubmitJob", "-++ -++ ---", {"job": SPEC}),
    ("SubmitJobs", "-++ -++ ---", {"jobs": [SPEC]}),
    ("PutUpload", "-++ -++ -++", {"id": "0" * 64, "size": 1}),
    *on_jobs("CancelJob", OWN_JOB, THEIR_JOB),
    *on_jobs("CancelJob", OWN_JOB, THEIR_JOB, "ended"),
    *on_jobs("RequeueJob", OWN_JOB, THEIR_JOB, "ended"),
    *on_jobs("HoldJob", OWN_JOB, THEIR_JOB),
    *on_jobs("ReleaseJob", OWN_JOB, THEIR_JOB, "held"),
    *on_jobs("UpdateJob", OWN_JOB, THEIR_JOB, priority=1),
    *on_jobs("UpdateJob", "-++ --- -??", "--+ --- -??", queue="speech"),
    *on_jobs("ReadLogs", OWN_JOB, THEIR_JOB, "running"),
    *on_jobs("OpenSession", OWN_JOB, THEIR_JOB, "running", exec={"command": ["true"]}),
    ("ListAudit", "--+ --+ --+", {}),
    ("ListAudit", "--+ --+ ---", {"queue": "vision"}),
    ("DrainNode", OF_SERVER, {"name": "here"}),
    ("ResumeNode", OF_SERVER, {"name": "here"}),
    ("RemoveAgent", "--? --- ---", {"name": "absent"}),
    ("CreateToken", OF_SERVER, {"role": "viewer", "queues": ["vision"]}),
    ("ListTokens", OF_SERVER, {}),
    ("RevokeToken", OF_SERVER, lambda world: {"id": world.token()["token"]["id"]}),
    ("StopServer", OF_SERVER, {}),
]


def schema_methods():
    """Each method of the schema, with the text of its route."""
    text = (REPOSITORY / "proto/berth/v1/api.proto").read_text()
    routes = dict(re.findall(r"rpc (\w+)\(.*?\(route\) = \{(.*?)\};", text, re.DOTALL))
    service = message_classes()["Error"].DESCRIPTOR.file.services_by_name["Berth"]
    return {method.name: (method, routes[method.name]) for method in service.methods}


class World:
    def __init__(self, server):
        self.server = server
        self.methods = schema_methods()
        self.admin = Rest(server)
        self._find_ports()
        self._owners = {name: self.token(user=name)["secret"] for name in ("ada", "bo")}
        self._running = {}
        # So that every caller has an event to watch.
        self.admin.post("/v1/jobs", SPEC | {"queue": "speech"})
        self.admin.post("/v1/jobs", SPEC)

    def _find_ports(self):
        about = self.admin.get("/v1/server")
        self.tcp = Rest(self.server, about["listen"])
        self.channel = grpc.insecure_channel(about["grpcListen"], [("grpc.enable_http_proxy", 0)])

    def restart_once_stopped(self):
        wait_for(lambda: not self.server.running(), "the server to stop")
        self.channel.close()
        self.server.start()
        self._find_ports()

    def token(self, **fields):
        return self.admin.post("/v1/tokens", fields)

    def job(self, owner, state):
        client = replace(self.tcp, token=self._owners[owner])
        if state == "running":
            if owner not in self._running:
                self._running[owner] = client.submit("sleep 600", queue="vision")
                client.get(f"/v1/jobs/{self._running[owner]}/wait?ready=true")
            return self._running[owner]
        number = client.post("/v1/jobs", SPEC)["job"]["id"]
        if state != "waiting":
            client.post(f"/v1/jobs/{number}/{'hold' if state == 'held' else 'cancel'}")
        return int(number)

    def record_of(self, request):
        """What a refused request must leave as it is."""
        if not isinstance(request.get("id"), int):
            return None
        job = self.admin.get(f"/v1/jobs/{request['id']}")
        return job["history"], job["spec"]

    def over_rest(self, name, request, token):
        route = dict(re.findall(r'(\w+): "(.*?)"', self.methods[name][1]))
        client = replace(self.tcp, token=token)
        if name == "OpenSession":
            return session_over_websocket(client, route["path"], request)
        fields = dict(request)
        target = re.sub(r"\{(\w+)\}", lambda part: str(fields.pop(part[1])), route["path"])
        body = fields if route.get("body") == "*" else fields.get(route.get("body"))
        if body is None and fields:
            target += "?" + urllib.parse.urlencode(fields)
        with client.open(route["verb"], target, body) as reply:
            return "ok" if reply.status == 200 else json.load(reply)["code"]

    def over_grpc(self, name, request, token):
        is_session = name == "OpenSession"
        message = message_classes()[self.methods[name][0].input_type.name]()
        json_format.ParseDict({"open": request} if is_session else request, message)
        # On the wire, every kind of method is a stream both ways.
        replies = self.channel.stream_stream(f"/berth.v1.Berth/{name}")(
            iter([message.SerializeToString()]),
            metadata=[("authorization", f"Bearer {token}")] if token else [],
            timeout=60,
        )
        try:
            next(replies, None)
        except grpc.RpcError as error:
            return error.code().name.lower().removeprefix("permission_")
        finally:
            replies.cancel()
        return "ok"


def session_over_websocket(client, path, request):
    head = [f"GET {path} HTTP/1.1", "Host: localhost", "Connection: Upgrade", "Upgrade: websocket"]
    head += ["Sec-WebSocket-Version: 13", f"Sec-WebSocket-Key: {'A' * 22}=="]
    if client.token:
        head.append(f"Authorization: Bearer {client.token}")
    with client.connect() as connection, connection.makefile("rb") as reply:
        connection.sendall("\r\n".join([*head, "", ""]).encode())
        status = int(reply.readline().split()[1])
        while reply.readline().strip():
            pass
        if status != 101:
            return {401: "unauthenticated", 403: "denied"}[status]
        first = json.dumps({"open": request}).encode()
        # One text frame, under a mask of zeros.
        connection.sendall(struct.pack("!BBI", 0x81, 0x80 | len(first), 0) + first)
        length = reply.read(2)[1]
        if length == 126:
            (length,) = struct.unpack("!H", reply.read(2))
        return json.loads(reply.read(length)).get("error", {"code": "ok"})["code"]


def test_the_table_has_every_method_of_the_schema():
    assert {name for name, _, _ in TABLE} == set(schema_methods())


@pytest.mark.parametrize("transport", [World.over_rest, World.over_grpc], ids=["rest", "grpc"])
def test_each_caller_may_do_just_what_the_table_says(make_server, transport):
    ports = ("--listen", "127.0.0.1:0", "--grpc-listen", "127.0.0.1:0")
    world = World(make_server(*ports, config=CONFIG))
    revoked = world.token(role="operator")
    world.admin.call("DELETE", f"/v1/tokens/{revoked['token']['id']}")
    expired = world.token(role="operator", expires="1ms")["secret"]
    wait_for(lambda: replace(world.tcp, token=expired).call("GET", "/v1/server")[0] == 401)
    outsiders = [
        ("no token", "", "unauthenticated"),
        ("a revoked token", revoked["secret"], "unauthenticated"),
        ("an expired token", expired, "unauthenticated"),
        ("a join token", world.token(pool="default")["secret"], "denied"),
    ]
    insiders = [
        (f"{role} of {queues}", world.token(user="ada", role=role, queues=queues)["secret"])
        for role, queues in CALLERS
    ]

    wrong = []
    for name, row, fields in TABLE:
        expected = [OUTCOMES[mark] for mark in row.replace(" ", "")]
        cells = [(*caller, outcome) for caller, outcome in zip(insiders, expected, strict=True)]
        for caller, token, outcome in outsiders + cells:
            request = fields(world) if callable(fields) else fields
            before = world.record_of(request)
            got = transport(world, name, request, token)
            if (name, got) == ("StopServer", "ok"):
                world.restart_once_stopped()
            if got != outcome or (got != "ok" and world.record_of(request) != before):
                wrong.append(f"{name} {request} by {caller}: {got}, and should be {outcome}")
    world.channel.close()
    assert not wrong, "\n".join(wrong)
