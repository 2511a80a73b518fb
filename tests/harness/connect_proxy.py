"""An HTTP proxy on loopback that can break or silence its tunnels."""

import contextlib
import select
import socket
import socketserver
import threading
from typing import Self


class ConnectProxy(socketserver.ThreadingTCPServer):
    """Tunnels every CONNECT to one port on loopback, whatever it names."""

    daemon_threads = True

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", 0), Tunnel)
        self.target = ("127.0.0.1", port)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.requests: list[str] = []
        # While set, tunnels are closed and new ones refused.
        self.cut = False
        # A tunnel opened in an earlier era stays open, and carries nothing.
        self.era = 0

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.cut = True
        self.shutdown()
        self.server_close()

    def silence_open_tunnels(self) -> None:
        self.era += 1


class Tunnel(socketserver.StreamRequestHandler):
    server: ConnectProxy

    def handle(self) -> None:
        proxy, era = self.server, self.server.era
        proxy.requests.append(self.rfile.readline().decode().strip())
        while self.rfile.readline().strip():
            pass
        with contextlib.suppress(OSError), socket.create_connection(proxy.target) as target:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {self.request: target, target: self.request}
            while not proxy.cut:
                readable = select.select(list(other) if era == proxy.era else [], [], [], 0.05)[0]
                for source in readable if era == proxy.era else []:
                    if not (data := source.recv(65536)):
                        return
                    other[source].sendall(data)
