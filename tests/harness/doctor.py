"""Runs `berth doctor`, and reads what it finds."""

import json
from pathlib import Path
from typing import Any

from harness.server import Server

Finding = dict[str, Any]


class Diagnosis:
    """Of `berth doctor ARGUMENTS`, for that server unless they name another."""

    def __init__(self, server: Server, *arguments: str | Path, **options: Any) -> None:
        done = server.cli("doctor", "-o", "json", *arguments, check=False, **options)
        assert done.stdout, done.stderr
        self.text = done.stdout
        whole = json.loads(done.stdout)
        self.findings: list[Finding] = whole["findings"]
        self.failed = {each["check"] for each in self.findings if each["status"] == "failure"}
        assert (done.returncode, whole["healthy"]) == ((1, False) if self.failed else (0, True))
        for each in self.findings:
            assert bool(each["fix"]) == (each["status"] in ("warning", "failure")), each

    def checks(self) -> set[str]:
        return {each["check"] for each in self.findings}

    def one(self, check: str, status: str) -> Finding:
        """The only finding of that check with that status."""
        found = [
            each for each in self.findings if (each["check"], each["status"]) == (check, status)
        ]
        assert len(found) == 1, self.text
        return found[0]

    def says(self, check: str, status: str, words: str) -> bool:
        assert words in self.one(check, status)["message"], self.text
        return True
