"""The limits on requests and connections, at their bounds and past them, and renewed TLS files."""

import contextlib
import http.client
import json
import os
import resource
import socket
import ssl
import struct
from dataclasses import replace

import grpc
import pytest
import websocket

from harness import need, wait_for
from harness.rest import Rest, make_certificate

PORTS = ["--listen", "127.0.0.1:0", "--grpc-listen", "127.0.0.1:0"]
MACHINE = {"machine": {"cpu": 64, "memory": "256Gi", "gpus": 0}}
CONNECTIONS, STREAMS, SPARE = 4, 3, 64
TIGHT = MACHINE | {"limits": {"connections": CONNECTIONS, "streamsPerUser": STREAMS}}
PROTOBUF = {"Content-Type": "application/x-protobuf"}
MIB = 1 << 20


@pytest.fixture
def api(make_server):
    return Rest(make_server(*PORTS, config=TIGHT))


@pytest.fixture
def held():
    """What a test keeps open."""
    with contextlib.ExitStack() as stack:
        yield stack


class Channel:
    """One gRPC connection of a REST client's caller. Messages are bytes."""

    def __init__(self, client, held, trust=None):
        address = replace(client, address="", token="").get("/v1/server")["grpcListen"]
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        # It takes in little more than is read.
        options += [("grpc.http2.bdp_probe", 0)]
        if trust:
            credentials = grpc.ssl_channel_credentials(trust)
            self.channel = held.enter_context(grpc.secure_channel(address, credentials, options))
        else:
            self.channel = held.enter_context(grpc.insecure_channel(address, options))
        self.options = {"metadata": [("authorization", f"Bearer {client.token}")], "timeout": 120}

    def refusal(self, method="ListQueues", request=b""):
        """The call's error; None if it succeeds."""
        try:
            self.channel.unary_unary(f"/berth.v1.Berth/{method}")(request, **self.options)
        except grpc.RpcError as error:
            return error
        return None

    def watch(self):
        stream = self.channel.unary_stream("/berth.v1.Berth/WatchEvents")(b"", **self.options)
        stream.initial_metadata()
        return stream


def watch(client, held):
    reply = held.enter_context(client.open("GET", "/v1/events"))
    assert reply.status == 200
    return reply


def assert_exhausted(client, target, setting):
    with client.open("GET", target) as reply:
        error = json.load(reply)
        assert (reply.status, reply.headers["Retry-After"]) == (429, "1"), error
    assert error["code"] == "exhausted" and setting in error["message"]


def assert_grpc_exhausted(error, setting):
    assert error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED and setting in error.details()
    assert ("retry-after", "1") in error.trailing_metadata()


def descriptors(server):
    return len(os.listdir(f"/proc/{server.process.pid}/fd"))


def test_a_users_streams_are_counted_over_all_transports(api, held):
    ada, bob = api.over_tcp("user", "ada"), api.over_tcp("user", "bob")
    channel = Channel(ada, held)
    watch(ada, held)
    over_grpc = channel.watch()
    header = [f"Authorization: Bearer {ada.token}"]
    connection = held.enter_context(ada.connect())
    websocket.create_connection("ws://localhost/v1/session", 60, socket=connection, header=header)

    assert_exhausted(ada, "/v1/events", "limits.streamsPerUser")
    assert_grpc_exhausted(channel.watch().exception(), "limits.streamsPerUser")
    assert ada.get("/v1/jobs") and watch(bob, held)
    over_grpc.cancel()

    def status():
        with ada.open("GET", "/v1/events") as reply:
            return reply.status

    wait_for(lambda: status() == 200, "the cancelled stream to stop counting")


def test_a_full_port_refuses_and_still_answers_probes_and_the_socket(api, held):
    late = api.over_tcp("user", "late")
    for number in range(CONNECTIONS):
        watch(api.over_tcp("user", f"user{number}"), held)
    assert_exhausted(late, "/v1/jobs", "limits.connections")
    with replace(late, token="").open("GET", "/healthz") as reply:
        assert reply.status == 200
    assert api.output(api.submit("echo in")) == b"in\n"
    assert Channel(late, held).refusal() is None

    api.server.configure(MACHINE)
    wait_for(lambda: late.call("GET", "/v1/jobs")[0] == 200, "the raised limit to apply")


def test_a_full_grpc_port_refuses_until_a_call_ends(api, held):
    users = [api.over_tcp("user", f"user{number}") for number in range(CONNECTIONS + 1)]
    *busy, late = [Channel(user, held) for user in users]
    streams = [channel.watch() for channel in busy]
    assert_grpc_exhausted(late.refusal(), "limits.connections")
    assert busy[0].refusal() is None
    streams[0].cancel()
    wait_for(lambda: late.refusal() is None, "the connection to be let in")


def test_an_agent_gets_in_on_a_port_that_users_have_filled(api, held, make_agent):
    *busy, late = [Channel(api.over_tcp("user", f"user{n}"), held) for n in range(CONNECTIONS + 1)]
    streams = [channel.watch() for channel in busy]
    assert_grpc_exhausted(late.refusal(), "limits.connections")
    assert make_agent(api.server, "box").status()["connected"]
    assert all(stream.is_active() for stream in streams)


def test_with_few_open_files_one_user_still_cannot_fill_a_port(api, held):
    resource.prlimit(api.server.process.pid, resource.RLIMIT_NOFILE, (1024, 1024))
    api.server.configure(MACHINE | {"queues": [{"name": "marker"}]})
    wait_for(lambda: "marker" in api.server.cli("queues").stdout, "the config to apply")
    ada = api.over_tcp("user", "ada")
    # A stream that has an event to give opens without delay.
    api.submit("true")
    for _ in range(64):
        assert held.enter_context(ada.open("GET", "/v1/events?after=0")).status == 200
    assert_exhausted(ada, "/v1/events", "limit on open files")
    assert api.over_tcp("user", "bob").get("/v1/jobs")


def test_an_operator_gets_in_on_a_socket_that_users_have_filled(make_server, held):
    need(os.geteuid() == 0, "acting as others needs root")
    server = make_server("--shared", config=TIGHT, single_user=False)
    server.folder.chmod(0o711)
    for uid in range(70_000, 70_000 + CONNECTIONS):
        watch(Rest(server, uid=uid), held)
    user = Rest(server, uid=71_000)
    assert_exhausted(user, "/v1/jobs", "limits.connections")
    for _ in range(2 * SPARE):
        held.enter_context(user.connect())
    watch(Rest(server), held)
    assert server.cli("nodes").stdout


@pytest.mark.parametrize("port", ["listen", "grpcListen"])
def test_a_stranger_who_holds_connections_keeps_nobody_out(api, held, port):
    user = api.over_tcp("user")
    channel = Channel(user, held)
    streams = watch(user, held), channel.watch()
    host, number = api.get("/v1/server")[port].split(":")
    before = descriptors(api.server)
    for count in range(5 * SPARE):
        stranger = socket.create_connection((host, number), 60, ("127.0.0.2", 0))
        held.enter_context(stranger)
        if count % 2:
            stranger.sendall(b"GET /v1/jo" if port == "listen" else b"PRI * HT")

    assert user.get("/v1/jobs") and Channel(user, held).refusal() is None
    # A gRPC connection takes two.
    most = before + 2 * (CONNECTIONS + SPARE) + 8
    wait_for(lambda: descriptors(api.server) <= most, "the stranger's connections to be closed")
    assert "from 127.0.0.2" in api.server.log()
    api.submit("true")
    assert streams[0].readline() and next(streams[1])
    held.close()
    wait_for(lambda: descriptors(api.server) <= before, "all connections to be forgotten")


def test_slow_senders_of_large_bodies_are_given_up_and_others_served(api, held):
    user = api.over_tcp("user")
    head = f"POST /v1/jobs HTTP/1.1\r\nAuthorization: Bearer {user.token}\r\n"
    head += f"Expect: 100-continue\r\nContent-Length: {60 * MIB}\r\n\r\n"
    senders = [held.enter_context(user.connect()) for _ in range(9)]
    for sender in senders:
        sender.sendall(head.encode())
        assert sender.recv(25) == b"HTTP/1.1 100 Continue\r\n\r\n"
        sender.setblocking(False)

    def refusals():
        replies = []
        for sender in senders:
            with contextlib.suppress(BlockingIOError):
                replies.append(sender.recv(1000, socket.MSG_PEEK))
        return replies

    [refusal] = wait_for(refusals, "one of nine to be refused")
    assert refusal.startswith(b"HTTP/1.1 429") and b"512Mi" in refusal
    assert user.output(user.submit("echo served")) == b"served\n"


def test_many_small_stalled_bodies_do_not_displace_anothers_large_one(api, held):
    user = api.over_tcp("user")
    host, port = user.address.split(":")

    def announce(size, source):
        sender = held.enter_context(socket.create_connection((host, port), 60, (source, 0)))
        head = f"POST /v1/jobs HTTP/1.1\r\nAuthorization: Bearer {user.token}\r\n"
        sender.sendall(f"{head}Expect: 100-continue\r\nContent-Length: {size}\r\n\r\n".encode())
        assert sender.recv(25) == b"HTTP/1.1 100 Continue\r\n\r\n"
        return sender

    for _ in range(51):
        announce(10 * MIB, "127.0.0.2")
    honest = announce(11 * MIB, "127.0.0.1")
    honest.sendall(b'{"command": "true"}'.ljust(11 * MIB))
    assert honest.recv(12) == b"HTTP/1.1 200"


def test_a_token_that_leaves_its_grpc_answers_unread_is_refused(api, held):
    user, other = api.over_tcp("user", "ada"), api.over_tcp("user", "bob")
    user.submit("true", args=["x" * 100_000] * 75, gpus=1, waitForNodes=True)
    channel = Channel(user, held)
    # As a stream, an answer is read only when it is asked for.
    get_job = channel.channel.unary_stream("/berth.v1.Berth/GetJob")
    unread = []
    while not (error := channel.refusal()):
        assert len(unread) < 40
        unread.append(get_job(b"\x08\x01", **channel.options))
        unread[-1].initial_metadata()
    assert len(unread) >= 35 and "256Mi" in error.details()
    assert Channel(other, held).refusal() is None
    for answer in unread:
        answer.cancel()
    wait_for(lambda: channel.refusal() is None, "the cancelled answers to stop counting")


def padded_listing(size):
    """A ListQueuesRequest of `size` bytes: one field that no version knows."""
    length = size - 6
    varint = bytes(
        (length >> shift) & 0x7F | (0x80 if shift < 21 else 0) for shift in (0, 7, 14, 21)
    )
    return b"\xc2\x3e" + varint + bytes(length)


def test_sizes_at_their_bounds(api, held):
    user = api.over_tcp("user")
    # One of the largest size is read, and only then refused for what it says.
    path = "/berth.v1.Berth/ListQueues"
    channel = Channel(user, held)
    for size, status, code in [
        (64 * MIB, 400, grpc.StatusCode.INVALID_ARGUMENT),
        (64 * MIB + 1, 413, grpc.StatusCode.RESOURCE_EXHAUSTED),
    ]:
        with user.open("POST", path, padded_listing(size), PROTOBUF) as reply:
            assert reply.status == status
        assert channel.refusal(request=padded_listing(size)).code() == code

    for size, status in [(31_000, 200), (32 * 1024, 431)]:
        assert user.call("GET", "/v1/queues", headers={"Padding": "x" * size})[0] == status

    for size, opcode in [(4 * MIB, 1), (4 * MIB + 1, 8)]:
        with api.connect() as connection:
            session = websocket.create_connection(
                "ws://localhost/v1/session", 60, socket=connection
            )
            # A frame's header with a mask of zeros; of the larger, nothing more need be sent.
            connection.sendall(struct.pack("!BBQI", 0x82, 0xFF, size, 0))
            if opcode == 1:
                connection.sendall(padded_listing(size))
            frame = session.recv_frame()
            assert frame.opcode == opcode
            assert (b"does not know" if opcode == 1 else struct.pack("!H", 1009)) in frame.data


def test_a_small_request_cannot_grow_without_bound(api, held):
    user = api.over_tcp("user")
    # Parsed, these eight million empty jobs would take gigabytes.
    empty_jobs = b"\x0a\x00" * (8 * MIB)
    with user.open("POST", "/berth.v1.Berth/SubmitJobs", empty_jobs, PROTOBUF) as reply:
        assert reply.status == 400 and b"at most 2000000 values" in reply.read()
    assert "2000000 values" in Channel(user, held).refusal("SubmitJobs", empty_jobs).details()
    assert api.server.memory("VmHWM") < 1024 * MIB

    for body, cause in [
        (b'{"args": [' + b"0," * 1_999_998 + b"0]}", "at most 2000000 values"),
        (b"[" * 100_000, "32 levels"),
        ({"command": "true", "replicas": 100_001}, "at most 100000"),
        ({"command": "true", "array": "0-1000000"}, "at most 1000000"),
        ({"command": "true", "env": {f"V{n}": "x" * 100_000 for n in range(90)}}, "at most 8Mi"),
    ]:
        status, error = user.call("POST", "/v1/jobs", body)
        assert status == 400 and cause in error["message"], error
    assert user.get("/v1/jobs")["jobs"] == []


def test_renewed_tls_files_are_taken_up_on_both_ports(make_server, tmp_path, held):
    certificate, key = make_certificate(tmp_path)
    new_certificate, new_key = make_certificate(tmp_path, "new")
    old, new = certificate.read_bytes(), new_certificate.read_bytes()
    server = make_server(*PORTS, "--tls-cert", certificate, "--tls-key", key, config=MACHINE)
    user = Rest(server).over_tcp("user")
    (tmp_path / "old.crt").write_bytes(old)
    by_old = replace(user, certificate=tmp_path / "old.crt")
    by_new = replace(user, certificate=new_certificate)
    streams = watch(by_old, held), Channel(user, held, old).watch()

    def works(client):
        with contextlib.suppress(ssl.SSLError, http.client.HTTPException):
            return client.get("/v1/queues")
        return None

    certificate.write_bytes(new)
    wait_for(
        lambda: by_old.get("/v1/queues") and "does not hold the key" in server.log(),
        "half a renewal to be noticed",
    )
    assert Channel(user, held, old).refusal() is None

    new_key.rename(key)
    wait_for(lambda: works(by_new), "the new certificate")
    assert not works(by_old)
    assert Channel(user, held, new).refusal() is None
    assert Channel(user, held, old).refusal().code() == grpc.StatusCode.UNAVAILABLE
    Rest(server).submit("true")
    assert streams[0].readline() and next(streams[1])
