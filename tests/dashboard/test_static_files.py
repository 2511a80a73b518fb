"""The dashboard's files and the schemas, and the way that `berth dashboard` opens to them."""

import contextlib
import json
import os
import pwd
import shutil
import signal
import stat
import urllib.parse
from dataclasses import replace
from pathlib import Path

import pytest

from harness import BUILD, REPOSITORY, need, wait_for
from harness.rest import Rest
from harness.server import read_until

SCHEMAS = {
    "openapi": ("/openapi.json", "proto/derived/openapi.json"),
    "job": ("/schemas/job.json", "proto/derived/job.schema.json"),
    "config": ("/schemas/config.json", "proto/derived/config.schema.json"),
}
TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".json": "application/json",
    ".svg": "image/svg+xml",
    ".woff2": "font/woff2",
    ".txt": "text/plain",
}


@pytest.fixture
def listening(make_server):
    return make_server("--listen", "127.0.0.1:0")


@pytest.fixture
def browser(tmp_path):
    """An environment whose browser writes down its arguments, and a function that gives them."""
    program, note = tmp_path / "browser", tmp_path / "opened"
    program.write_text(f'#!/bin/sh\necho "$PPID $*" >{note}.new && mv {note}.new {note}\n')
    program.chmod(0o755)

    def arguments():
        wait_for(note.exists, "the browser")
        return note.read_text().split()[1:]

    yield {"BROWSER": f"absent:{program} --new-tab", "TMPDIR": str(tmp_path)}, arguments
    if note.exists():
        with contextlib.suppress(ProcessLookupError):
            os.killpg(int(note.read_text().split()[0]), signal.SIGKILL)


def client_at(server, link):
    url = urllib.parse.urlsplit(link)
    return Rest(server, url.netloc, urllib.parse.parse_qs(url.fragment)["token"][0])


@contextlib.contextmanager
def relay(server, **options):
    with server.spawn("dashboard", "--no-browser", **options) as process:
        yield client_at(server, read_until(process.stdout, b"\n").decode().strip())
        process.terminate()
        assert process.wait(60) == 0


def test_files_are_those_of_the_tree_and_need_no_token(listening):
    stranger = Rest(listening).over_tcp()
    files = {"/": "web/dist/index.html"} | dict(SCHEMAS.values())
    for asset in (REPOSITORY / "web/dist/assets").iterdir():
        files[f"/assets/{asset.name}"] = f"web/dist/assets/{asset.name}"
    for target, path in files.items():
        with stranger.open("GET", target + "?fresh") as reply:
            assert (reply.status, reply.read()) == (200, (REPOSITORY / path).read_bytes()), path
            assert reply.headers.get_content_type() == TYPES[Path(path).suffix]
            assert reply.headers["X-Content-Type-Options"] == "nosniff"
            policy = reply.headers["Content-Security-Policy"]
            assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
            assert "unsafe" not in policy
    assert Rest(listening).get("/v1/audit")["entries"] == []

    for target in ("/v1/jobs", "/metrics", "/report.html", "/schemas/"):
        assert stranger.call("GET", target)[0] == 401
    for target in ("/assets/", "/assets/absent.js", "/assets/../report.html"):
        assert stranger.call("GET", target)[0] == 404
    assert stranger.call("POST", "/", {})[0] == 405


def test_a_file_that_the_client_holds_is_not_sent_again(server):
    client = Rest(server)
    with client.open("HEAD", "/") as reply:
        tag = reply.headers["ETag"]
        size = (REPOSITORY / "web/dist/index.html").stat().st_size
        assert int(reply.headers["Content-Length"]) == size
    for target, held, status in [
        ("/", tag, 304),
        ("/", f'"older", W/{tag}', 304),
        ("/", '"older"', 200),
        ("/openapi.json", tag, 200),
    ]:
        with client.open("GET", target, headers={"If-None-Match": held}) as reply:
            assert (reply.status, bool(reply.read())) == (status, status == 200)


def test_schema_prints_what_is_served(server):
    for kind, (_, path) in SCHEMAS.items():
        assert server.cli("schema", kind).stdout == (REPOSITORY / path).read_text()
    wrong = server.cli("schema", "jobs", check=False)
    assert wrong.returncode == 2 and "job" in wrong.stderr


def test_the_relay_serves_only_those_with_its_secret(server):
    with relay(server) as client:
        assert client.get("/v1/server")["user"] == Rest(server).get("/v1/server")["user"]
        for token in ("wrong", client.token[:-1], ""):
            stranger = replace(client, token=token)
            status, error = stranger.call("POST", "/v1/jobs", {"command": "true"})
            assert status == 401 and "berth dashboard" in error["message"]
        with stranger.open("GET", "/") as page:
            assert page.status == 200
        for host, status in [("localhost:9000", 200), ("localhost.example.com", 403)]:
            assert client.call("GET", "/v1/jobs", headers={"Host": host})[0] == status
    assert Rest(server).get("/v1/jobs")["jobs"] == []


def test_the_relay_carries_streams_errors_and_a_restart(server):
    with relay(server) as client:
        gate = server.folder / "gate"
        wait = f"until [ -e {gate} ]; do sleep 0.05; done"
        job = client.submit(f"echo first; {wait}; head -c 3000000 /dev/zero")
        target = f"/v1/jobs/{job}/logs?follow=true"
        with client.open("GET", target, headers={"Accept": "text/plain"}) as reply:
            assert reply.readline() == b"first\n"
            gate.touch()
            assert reply.read() == bytes(3_000_000)
        assert client.call("GET", "/v1/jobs/99") == Rest(server).call("GET", "/v1/jobs/99")

        server.stop()
        status, error = client.call("GET", "/v1/jobs")
        assert status == 503 and "no server is running" in error["message"]
        server.start()
        with client.open("GET", "/v1/events?after=1") as events:
            assert json.loads(events.readline())["jobId"] == str(job)


def test_the_relay_has_the_rights_of_its_account_on_a_shared_server(make_server):
    need(os.geteuid() == 0, "a shared server needs root")
    config = {"access": {"grants": [{"accounts": ["nobody"], "role": "viewer"}]}}
    server = make_server("--shared", config=config, single_user=False)
    server.folder.chmod(0o755)
    program = shutil.copy(BUILD / "berthd", server.folder)
    with relay(server, executable=program, user=pwd.getpwnam("nobody").pw_uid) as client:
        me = client.get("/v1/server")
        assert (me["user"], me["role"]) == ("nobody", "viewer")
        status, error = client.call("POST", "/v1/jobs", {"command": "true"})
        assert status == 403 and error["message"].startswith("this needs the role user")


def test_the_browser_gets_the_secret_from_a_private_file(server, browser):
    env, arguments = browser
    job = server.submit("true")
    assert "no job 9" in server.cli("dashboard", 9, env=env, check=False).stderr
    with server.spawn("dashboard", job, env=env) as process:
        link = read_until(process.stdout, b"\n").decode().strip()
        flag, page = arguments()
    assert flag == "--new-tab" and link.endswith(f"&next=/jobs/{job}")
    assert link.replace("&", "&#38;") in Path(page).read_text()
    assert stat.S_IMODE(Path(page).parent.stat().st_mode) == 0o700


def test_a_server_with_an_address_gets_a_link_that_can_be_shared(listening, browser):
    env, arguments = browser
    client = Rest(listening).over_tcp("viewer", "ada")
    env |= {"BERTH_SERVER": client.address, "BERTH_TOKEN": client.token}
    job = listening.submit("true")
    link = listening.cli("dashboard", job, env=env).stdout
    assert link == f"http://{client.address}/#/jobs/{job}\n"
    assert f"#token={client.token}" in Path(arguments()[-1]).read_text()
    assert listening.cli("dashboard", "--port", 8400, env=env, check=False).returncode == 2
