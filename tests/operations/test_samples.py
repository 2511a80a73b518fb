"""A database of each schema version opens whole, in SQLite and in PostgreSQL."""

import contextlib
import gzip
import json
import sqlite3
from dataclasses import replace

import pytest

from harness import REPOSITORY, Server
from harness.agent import agents_of
from harness.rest import Rest
from samples.make import read

SAMPLES = REPOSITORY / "tests/samples"
VERSIONS = sorted(int(path.stem[1:]) for path in SAMPLES.glob("v*.json"))


def unpack(version, path):
    path.write_bytes(gzip.decompress((SAMPLES / f"v{version}.db.gz").read_bytes()))
    return path


def query(path, sql):
    with contextlib.closing(sqlite3.connect(path)) as database:
        return database.execute(sql).fetchall()


def assert_holds(now, then, where):
    """A later version may add fields."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now.get(key), value, f"{where}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for place, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{where}[{place}]")
    else:
        assert now == then, where


def test_each_version_has_a_sample_and_the_last_migration_has_not_changed(server, tmp_path):
    fresh = tmp_path / "fresh.db"
    server.cli("server", "backup", fresh)
    [(version,)] = query(fresh, "PRAGMA user_version")
    assert list(range(1, version + 1)) == VERSIONS, "run tests/samples/make.py"
    sample = unpack(version, tmp_path / "sample.db")
    schema = "SELECT sql FROM sqlite_master ORDER BY name"
    assert query(fresh, schema) == query(sample, schema), "add a migration, and change none"
    for (table,) in query(sample, "SELECT name FROM sqlite_master WHERE type = 'table'"):
        assert query(sample, f"SELECT 1 FROM {table}"), f"the sample has no {table}"


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
@pytest.mark.parametrize("version", VERSIONS)
def test_a_sample_opens_whole_and_its_jobs_go_on(version, database, request, tmp_path):
    facts = json.loads((SAMPLES / f"v{version}.json").read_text())
    server = Server("--listen", "127.0.0.1:0", config=facts["config"])
    if database == "sqlite":
        unpack(version, server.state / "berth.db")
    else:
        url = request.getfixturevalue("postgres").new_database()
        server.cli("server", "restore", unpack(version, tmp_path / "sample.db"), "--database", url)
        server.command += ["--database", url]

    with server:
        operator = Rest(server)
        for target, then in facts["answers"].items():
            now = read(operator, target)
            if target == "/v1/audit":
                # The new server may have added its own.
                now["entries"] = now["entries"][-len(then["entries"]) :]
            assert_holds(now, then, target)
        assert list(agents_of(server)) == ["away"]

        # Its process did not come along, so it is to run again.
        assert server.wait(facts["running"], "queued")["attempts"][0]["reason"] == "lost"

        user = replace(operator.over_tcp(), token=facts["token"])
        again = user.post("/v1/jobs", facts["firstJob"], {"Idempotency-Key": "first"})
        assert again["job"]["id"] == "1"
        assert user.submit("true", waitForNodes=True) == facts["last"] + 1
        assert server.job(facts["waiting"])["state"] == "queued"
        server.cli("cancel", facts["waiting"] + 2)
        operator.post("/v1/nodes/here/resume")
        assert user.output(facts["waiting"]) == b"hello\n"
        assert server.wait(facts["waiting"] + 1)["state"] == "succeeded"
