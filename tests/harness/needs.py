"""Tests that cannot run on every machine."""

import os

import pytest


def need(condition: object, why: str) -> None:
    """Skips the test unless `condition` holds. CI must run every test, so there it fails."""
    if condition:
        return
    if os.environ.get("CI") == "true":
        pytest.fail(f"cannot run: {why}", pytrace=False)
    pytest.skip(why)
