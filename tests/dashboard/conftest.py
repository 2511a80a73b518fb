"""A browser for each file, and a server for each test."""

from collections.abc import Iterator

import pytest

from harness.browser import Browser
from harness.dashboard import Site, serve


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with Browser(1280, 800) as browser:
        yield browser


@pytest.fixture
def site(browser: Browser) -> Iterator[Site]:
    with serve(browser) as site:
        yield site
