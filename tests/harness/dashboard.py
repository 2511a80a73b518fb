"""A real server with GPUs and two queues, and a browser on its dashboard."""

import contextlib
import shlex
from collections.abc import Iterator
from typing import Any

from harness.browser import Browser
from harness.rest import Rest
from harness.server import Server
from harness.tcp_proxy import TcpProxy

CONFIG = {
    "machine": {"name": "box", "cpu": 64, "memory": "256Gi", "gpus": 8, "gpuType": "h100"},
    "queues": [
        {"name": "speech", "limit": {"gpus": 8}},
        {"name": "vision", "limit": {"gpus": 8}},
    ],
    "scheduling": {"grace": "1s"},
}


class Site:
    """The browser reaches the server through `network`, which can fail."""

    def __init__(self, server: Server, browser: Browser, network: TcpProxy) -> None:
        self.server = server
        self.browser = browser
        self.network = network
        self.api = Rest(server)
        self.url = f"http://{network.address}/"

    def token(self, role: str = "operator", user: str = "ada", **fields: Any) -> str:
        return str(self.api.post("/v1/tokens", {"role": role, "user": user} | fields)["secret"])

    def visit(self, route: str, token: str = "") -> None:
        """Signs in, by default as an operator."""
        self.browser.open(f"{self.url}#token={token or self.token()}&next={route}")
        self.browser.see("Live", ".bar")

    def submit(self, command: str = "sleep 600", **fields: Any) -> int:
        return self.api.submit(command, **({"queue": "vision"} | fields))

    def until(self, gate: str) -> str:
        """A shell command that waits for `open`."""
        return f"until [ -e {shlex.quote(str(self.server.folder / gate))} ]; do sleep 0.05; done"

    def open(self, gate: str) -> None:
        (self.server.folder / gate).touch()


@contextlib.contextmanager
def serve(browser: Browser) -> Iterator[Site]:
    with (
        Server("--listen", "127.0.0.1:0", config=CONFIG) as server,
        TcpProxy(Rest(server).get("/v1/server")["listen"]) as network,
    ):
        site = Site(server, browser, network)
        try:
            yield site
        finally:
            # A later server may get the same port.
            browser.devtools("Storage.clearDataForOrigin", origin=site.url, storageTypes="all")
            browser.open("about:blank")
            browser.errors()
