"""The Python client as users get it: built as a wheel, and installed outside the checkout."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from harness import BUILD, REPOSITORY
from harness.rest import Rest

# It reads none of the account's settings.
PIP = [sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    source = shutil.copytree(REPOSITORY / "python", folder / "source")
    run(*PIP, "wheel", "--no-index", "--no-build-isolation", "--wheel-dir", folder, source)
    [built] = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def python(wheel, tmp_path_factory):
    """That of an environment which has nothing else."""
    venv = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(*PIP, "--python", venv / "bin/python", "install", "--no-index", wheel)
    return venv / "bin/python"


def run_example(python, name, env, folder):
    script = shutil.copy(REPOSITORY / "examples/python" / name, folder)
    return run(python, "-I", script, env=env, cwd=folder).splitlines()


def test_the_wheel_is_typed_and_has_berths_version(wheel):
    version = run(BUILD / "berth", "--version").split()[-1]
    assert wheel.name == f"berth-{version}-py3-none-any.whl"
    assert "berth/py.typed" in zipfile.ZipFile(wheel).namelist()


@pytest.mark.parametrize("over", ["socket", "tcp"])
def test_it_runs_a_gang(python, make_server, tmp_path, over):
    server = make_server("--listen", "127.0.0.1:0")
    remote = Rest(server).over_tcp("user", "ada")
    tcp = {"BERTH_SERVER": remote.address, "BERTH_TOKEN": remote.token}
    env = server.environment(tcp if over == "tcp" else {})
    ranks = [f"rank {rank} of 3" for rank in range(3)]
    assert run_example(python, "gang.py", env, tmp_path) == [*ranks, "the job is cancelled"]
    assert (server.job(1)["owner"] == "ada") == (over == "tcp")


def test_it_runs_a_sweep(python, server, tmp_path):
    assert run_example(python, "sweep.py", server.environment(), tmp_path) == ["best rate: 0.001"]
