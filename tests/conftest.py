"""Fixtures for all end-to-end tests."""

import contextlib
import signal
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from harness import Server, need
from harness.agent import Agent
from harness.postgres import Postgres, is_installed

# A shell starts background commands with SIGINT ignored, and the programs under test would inherit
# that.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def make_server() -> Iterator[Callable[..., Server]]:
    """Starts servers, given the arguments of Server, and closes them after the test."""
    with contextlib.ExitStack() as cleanup:

        def make(*arguments: Any, **options: Any) -> Server:
            server = Server(*arguments, **options)
            cleanup.callback(server.close)
            # pytest shows what is printed only if the test fails.
            cleanup.callback(lambda: print(f"--- log of berthd in {server.folder}\n{server.log()}"))
            server.start()
            return server

        yield make


@pytest.fixture
def server(make_server: Callable[..., Server]) -> Server:
    """A server on this machine, with the same room whatever the machine really has."""
    return make_server(config={"machine": {"cpu": 64, "memory": "256Gi", "gpus": 0}})


@pytest.fixture
def unstarted() -> Iterator[Server]:
    """A server that has never run, in a folder that other accounts can get into."""
    with contextlib.closing(Server()) as server:
        server.folder.chmod(0o755)
        yield server


@pytest.fixture
def make_agent(make_server: Callable[..., Server]) -> Iterator[Callable[..., Agent]]:
    """Starts agents, given the arguments of Agent, and closes them before their servers."""
    with contextlib.ExitStack() as cleanup:

        def make(*arguments: Any, start: bool = True, **options: Any) -> Agent:
            agent = Agent(*arguments, **options)
            cleanup.callback(agent.close)
            cleanup.callback(lambda: print(f"--- log of agent {agent.name}\n{agent.log()}"))
            if start:
                agent.start()
            return agent

        yield make


@pytest.fixture(scope="module")
def postgres() -> Iterator[Postgres]:
    need(is_installed(), "PostgreSQL is not installed")
    with Postgres() as started:
        yield started
