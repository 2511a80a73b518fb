"""The API in protobuf's binary form: over gRPC, and over HTTP as the CLI speaks it."""

import queue
import struct
from functools import partial

import grpc
import pytest

from harness import wait_for
from harness.rest import Rest, make_certificate
from harness.schema import message_classes

MACHINE = {"machine": {"cpu": 64, "memory": "256Gi", "gpus": 0}}
PROTOBUF = {"Content-Type": "application/x-protobuf"}


@pytest.fixture(scope="module")
def v1():
    return message_classes()


class Client:
    """Calls methods by name, with the request's fields as keywords."""

    def __init__(self, v1, rest, role, certificate=None):
        self.v1 = v1
        self.metadata = []
        if role:
            secret = rest.post("/v1/tokens", {"role": role})["secret"]
            self.metadata = [("authorization", f"Bearer {secret}")]
        address = rest.get("/v1/server")["grpcListen"]
        options = [("grpc.enable_http_proxy", 0)]
        if certificate:
            trust = grpc.ssl_channel_credentials(certificate.read_bytes())
            self.channel = grpc.secure_channel(address, trust, options)
        else:
            self.channel = grpc.insecure_channel(address, options)

    def session(self, inputs):
        """Sends each of `inputs`, the fields of a SessionInput, and gives the outputs."""
        request, response = self.v1["SessionInput"], self.v1["SessionOutput"]
        stub = self.channel.stream_stream(
            "/berth.v1.Berth/OpenSession", request.SerializeToString, response.FromString
        )
        return stub((request(**fields) for fields in inputs), metadata=self.metadata, timeout=60)

    def __call__(self, name, **fields):
        method = self.v1["Error"].DESCRIPTOR.file.services_by_name["Berth"].methods_by_name[name]
        request, response = self.v1[method.input_type.name], self.v1[method.output_type.name]
        streamed = name in ("ReadLogs", "WatchEvents")
        stub = (self.channel.unary_stream if streamed else self.channel.unary_unary)(
            f"/berth.v1.Berth/{name}", request.SerializeToString, response.FromString
        )
        return stub(request(**fields), metadata=self.metadata, timeout=60)


@pytest.fixture
def rest(make_server):
    return Rest(make_server("--grpc-listen", "127.0.0.1:0", config=MACHINE))


def failure(action):
    with pytest.raises(grpc.RpcError) as caught:
        action()
    return f"{caught.value.code().name} {caught.value.details()}"


def test_a_job_runs_over_grpc(v1, rest):
    call = Client(v1, rest, "user")
    number = call("SubmitJob", job={"command": ["seq", "200000"]}).job.id
    output = b"".join(chunk.data for chunk in call("ReadLogs", id=number, follow=True))
    assert output.split() == [b"%d" % line for line in range(1, 200_001)]
    assert call("WaitJob", id=number).state == v1["Job"].succeeded
    assert [job.id for job in call("ListJobs").jobs] == [number]


def running_job(rest):
    number = rest.submit("sleep 600")
    assert rest.get(f"/v1/jobs/{number}/wait?ready=true")["ready"]
    return number


def test_a_session_carries_both_ways_and_a_half_close_ends_its_input(v1, rest):
    command = {"command": ["sh", "-c", "cat; exit 3"], "stdin": True}
    parts = [bytes([part]) * 100_000 for part in range(40)]
    inputs = [{"open": {"id": running_job(rest), "exec": command}}, *({"data": p} for p in parts)]
    outputs = list(Client(v1, rest, "user").session(inputs))
    assert outputs[0].opened
    assert b"".join(output.out for output in outputs) == b"".join(parts)
    assert outputs[-1].exit_code == 3


def test_a_cancelled_session_hangs_up_without_ending_the_input(v1, rest, tmp_path):
    script = f"cd {tmp_path}; exec 2>&-; trap 'touch hung-up; exit' HUP; echo; cat && touch ended"
    command = {"command": ["sh", "-c", script], "stdin": True}
    inputs = queue.Queue()
    inputs.put({"open": {"id": running_job(rest), "exec": command}})
    call = Client(v1, rest, "user")
    session = call.session(iter(inputs.get, None))
    assert next(session).opened and next(session).out
    session.cancel()
    inputs.put(None)
    wait_for(lambda: list(tmp_path.iterdir()), "the command to end")
    assert [path.name for path in tmp_path.iterdir()] == ["hung-up"]


def test_bad_sessions_fail_with_their_cause(v1, rest):
    opening = {"open": {"id": running_job(rest), "exec": {"command": ["sleep", "600"]}}}
    for role, inputs, cause in [
        ("", [opening], "UNAUTHENTICATED"),
        ("viewer", [opening], "PERMISSION_DENIED"),
        ("user", [], "INVALID_ARGUMENT a session's first message"),
        ("user", [opening, opening], "INVALID_ARGUMENT the session is open already"),
        ("user", [{"open": {"id": 41, "port": 1}}], "NOT_FOUND there is no job 41"),
    ]:
        call = Client(v1, rest, role)
        assert failure(partial(list, call.session(inputs))).startswith(cause)


def test_errors_have_grpc_codes(v1, rest):
    stranger, viewer, user = (Client(v1, rest, role) for role in ("", "viewer", "user"))
    assert failure(lambda: stranger("ListJobs")).startswith("UNAUTHENTICATED")
    assert failure(lambda: viewer("SubmitJob")).startswith("PERMISSION_DENIED")
    assert failure(lambda: user("GetJob", id=41)).startswith("NOT_FOUND")
    assert failure(lambda: list(user("ReadLogs", id=41))).startswith("NOT_FOUND")
    job = {"command": ["true"], "memory": "16"}
    assert "memory: " in failure(lambda: user("SubmitJob", job=job))

    def raw(method, request):
        stub = user.channel.unary_unary(f"/berth.v1.Berth/{method}")
        return failure(lambda: stub(request, metadata=user.metadata, timeout=60))

    assert raw("Nothing", b"").startswith("UNIMPLEMENTED")
    assert raw("GetJob", b"\xff").startswith("INVALID_ARGUMENT")


def test_a_stranger_is_refused_before_its_request_has_come(v1, rest):
    stub = Client(v1, rest, "").channel.stream_unary("/berth.v1.Berth/SubmitJob")
    requests = queue.Queue()
    refusal = failure(lambda: stub(iter(requests.get, None), timeout=60))
    requests.put(None)
    assert refusal.startswith("UNAUTHENTICATED")


def test_streams_end_on_cancel_on_revocation_and_on_stop(v1, rest):
    call, other = Client(v1, rest, "user"), Client(v1, rest, "viewer")
    cancelled, revoked, stopped = (client("WatchEvents") for client in (call, call, other))
    for stream in (cancelled, revoked, stopped):
        stream.initial_metadata()
    cancelled.cancel()
    number = rest.submit("true")
    assert next(revoked).job_id == next(stopped).job_id == number

    rest.call("DELETE", f"/v1/tokens/{rest.get('/v1/tokens')['tokens'][0]['id']}")
    assert failure(lambda: list(revoked)).startswith("UNAUTHENTICATED")
    assert Client(v1, rest, "operator")("StopServer").pid == rest.server.process.pid
    assert failure(lambda: list(stopped)).startswith("UNAVAILABLE")
    assert rest.server.process.wait(60) == 0


def test_a_stalled_reader_does_not_keep_the_server_from_stopping(v1, rest):
    number = rest.submit("head -c 12000000 /dev/zero")
    rest.get(f"/v1/jobs/{number}/wait")
    call = Client(v1, rest, "operator")
    stalled = call("ReadLogs", id=number)
    assert next(stalled).data
    assert rest.server.stop() == 0


def test_grpc_over_tls(v1, make_server, tmp_path):
    certificate, key = make_certificate(tmp_path)
    rest = Rest(
        make_server("--grpc-listen", "127.0.0.1:0", "--tls-cert", certificate, "--tls-key", key)
    )
    assert Client(v1, rest, "viewer", certificate)("GetServer").role == "viewer"
    assert failure(lambda: Client(v1, rest, "viewer")("GetServer")).startswith("UNAVAILABLE")


def test_the_binary_form_over_http(v1, rest):
    def post(method, request):
        with rest.open("POST", f"/berth.v1.Berth/{method}", request, PROTOBUF) as reply:
            assert reply.getheader("Content-Type") == PROTOBUF["Content-Type"]
            return reply.status, reply.read()

    by_id = v1["JobRequest"](id=rest.submit("printf hello")).SerializeToString()
    status, body = post("WaitJob", by_id)
    assert (status, v1["Job"].FromString(body).state) == (200, v1["Job"].succeeded)

    status, body = post("ReadLogs", by_id)
    kind, size = struct.unpack_from(">BI", body)
    assert (status, kind, v1["LogChunk"].FromString(body[5 : 5 + size]).data) == (200, 0, b"hello")
    assert body[5 + size :] == b"\x02\0\0\0\0"

    unknown_field = b"\xf8\x07\x01"
    for method, request, status, cause in [
        ("ReadLogs", v1["JobRequest"](id=41).SerializeToString(), 404, "41"),
        ("GetJob", by_id + unknown_field, 400, "does not know"),
        ("OpenSession", b"", 400, "WebSocket"),
        ("Nothing", b"", 404, "no method"),
    ]:
        got, body = post(method, request)
        assert got == status
        assert cause in v1["Error"].FromString(body).message
