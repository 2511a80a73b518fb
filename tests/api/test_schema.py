"""The protobuf schema keeps what proto/baseline.txt promises."""

import shutil
import subprocess

import pytest

from harness import REPOSITORY


def check(*arguments):
    command = [REPOSITORY / "proto/baseline.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def schema(tmp_path):
    return shutil.copytree(REPOSITORY / "proto", tmp_path / "proto")


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def test_the_schema_matches_its_baseline():
    done = check()
    assert done.returncode == 0, done.stderr


HOSTS = "repeated uint64 hosts = 8;"
BREAKS = {
    "removed field": ("internal/records", HOSTS, "", "JobStatus.hosts"),
    "renumbered field": ("internal/records", HOSTS, HOSTS.replace("8", "88"), "JobStatus.hosts"),
    "retyped field": ("internal/records", HOSTS, HOSTS.replace("uint", "sint"), "JobStatus.hosts"),
    "list made single": ("internal/records", HOSTS, "uint64 hosts = 8;", "JobStatus.hosts"),
    "renamed field": ("v1/api", " page_size = ", " page_length = ", "ListJobsRequest.page_size"),
    "renamed value": ("v1/job", " held = 2", " paused = 2", "State.held"),
    "renumbered value": ("v1/job", " held = 2", " held = 22", "State.held"),
    "renamed method": ("v1/api", "rpc HoldJob", "rpc PauseJob", "HoldJob"),
    "stream made single": ("v1/api", "(stream Event)", "(Event)", "WatchEvents"),
    "moved route": ("v1/api", "{id}/cancel", "{id}/end", "/v1/jobs/{id}/cancel"),
}


@pytest.mark.parametrize(("file", "old", "new", "named"), BREAKS.values(), ids=BREAKS)
def test_a_breaking_change_is_refused_even_by_an_update(schema, file, old, new, named):
    edit(schema / f"berth/{file}.proto", old, new)
    done = check("--folder", schema, "--update")
    assert done.returncode == 1
    assert "breaks clients" in done.stderr and named in done.stderr


def test_an_addition_is_recorded_and_then_protected(schema):
    records, added = schema / "berth/internal/records.proto", "bool added = 999;"
    edit(records, HOSTS, HOSTS + added)
    assert "--update" in check("--folder", schema).stderr
    assert check("--folder", schema, "--update").returncode == 0
    assert check("--folder", schema).returncode == 0
    edit(records, added, "")
    assert "breaks clients" in check("--folder", schema).stderr
