"""A small client of the REST API, over a server's Unix socket, TCP or TLS."""

import contextlib
import http.client
import json
import os
import socket
import ssl
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness.server import Server

TIMEOUT = 60


@dataclass(frozen=True)
class Rest:
    """Uses `address` (HOST:PORT) if there is one, else the socket, as `uid` if that is given."""

    server: Server
    address: str = ""
    token: str = ""
    certificate: Path | None = None
    uid: int | None = None

    def over_tcp(self, role: str = "", user: str = "") -> "Rest":
        """A client of the server's --listen address, with a new token if `role` is given."""
        token = self.post("/v1/tokens", {"role": role, "user": user})["secret"] if role else ""
        return replace(self, address=self.get("/v1/server")["listen"], token=token)

    def connect(self) -> socket.socket:
        if not self.address:
            return self._connect_to_socket()
        host, port = self.address.rsplit(":", 1)
        plain = socket.create_connection((host, int(port)), TIMEOUT)
        if not self.certificate:
            return plain
        context = ssl.create_default_context(cafile=self.certificate)
        return context.wrap_socket(plain, server_hostname=host)

    def _connect_to_socket(self) -> socket.socket:
        client = socket.socket(socket.AF_UNIX)
        own = os.geteuid()
        try:
            os.seteuid(own if self.uid is None else self.uid)
            client.connect(str(self.server.socket))
        except OSError:
            client.close()
            raise
        finally:
            os.seteuid(own)
        client.settimeout(TIMEOUT)
        return client

    @contextlib.contextmanager
    def open(
        self, verb: str, target: str, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> Iterator[http.client.HTTPResponse]:
        """Gives the reply once its headers have come. A body that is not bytes is sent as JSON."""
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        authorization = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = self.connect()
            connection.request(verb, target, body, authorization | dict(headers or {}))
            with connection.getresponse() as reply:
                yield reply

    def call(
        self, verb: str, target: str, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> tuple[int, Any]:
        """Returns the status and the decoded body."""
        with self.open(verb, target, body, headers) as reply:
            return reply.status, json.load(reply)

    def get(self, target: str) -> Any:
        return _succeeded(*self.call("GET", target))

    def post(self, target: str, body: Any = None, headers: Mapping[str, str] | None = None) -> Any:
        return _succeeded(*self.call("POST", target, body, headers))

    def submit(self, command: str, **fields: Any) -> int:
        return int(self.post("/v1/jobs", {"command": command} | fields)["job"]["id"])

    def output(self, number: int) -> bytes:
        """All that a job prints, once it has ended."""
        target = f"/v1/jobs/{number}/logs?follow=true"
        with self.open("GET", target, headers={"Accept": "text/plain"}) as reply:
            return bytes(_succeeded(reply.status, reply.read()))


def _succeeded(status: int, body: Any) -> Any:
    assert status == 200, f"status {status}: {body}"
    return body


def make_certificate(folder: Path, name: str = "tls") -> tuple[Path, Path]:
    """Returns a self-signed certificate for 127.0.0.1, and its key."""
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=berth"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-out", str(certificate), "-keyout", str(key)]
    subprocess.run(["openssl", *options.split(), *names, *files], check=True, capture_output=True)
    return certificate, key
