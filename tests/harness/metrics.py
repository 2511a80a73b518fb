"""Reads a server's metrics."""

import http.client
import re
from contextlib import closing

from harness.rest import TIMEOUT, Rest
from harness.server import Server, wait_for


def scrape(server: Server) -> str:
    with Rest(server).open("GET", "/metrics") as reply:
        assert reply.status == 200, reply.read()
        return reply.read().decode()


def fetch(address: str, target: str = "/metrics", verb: str = "GET") -> tuple[int, str]:
    """Asks a --metrics-listen address, with no token."""
    with closing(http.client.HTTPConnection(address, timeout=TIMEOUT)) as connection:
        connection.request(verb, target)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def samples(text: str) -> dict[str, float]:
    """By series, as in `berth_jobs{queue=a,state=queued}`."""
    lines = (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    return {series.replace('"', ""): float(value) for series, value in lines}


def families(text: str) -> dict[str, str]:
    """The type of each metric."""
    return dict(re.findall(r"^# TYPE (\S+) (\S+)$", text, re.MULTILINE))


def wait_for_sample(server: Server, series: str, value: float) -> None:
    wait_for(lambda: samples(scrape(server)).get(series) == value, f"{series} to be {value}")
