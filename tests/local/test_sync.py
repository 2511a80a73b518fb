"""--sync on the local backend, and its choice of files beside git's own."""

import io
import json
import os
import pty
import random
import shutil
import socket
import subprocess
import tarfile

import pytest

from harness import BUILD, REPOSITORY
from harness.rest import Rest
from harness.seeds import rounds, seeded
from harness.server import read_until


@pytest.fixture(autouse=True)
def no_git_config(monkeypatch, tmp_path):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


@pytest.fixture
def code(tmp_path):
    (tmp_path / "code").mkdir()
    return tmp_path / "code"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(os.fsencode(content))


def git(folder, *words):
    return os.fsdecode(subprocess.check_output(["git", "-C", folder, *words]))


def kept_by_git(folder):
    return set(git(folder, "ls-files", "-z", "-co", "--exclude-standard").split("\0")[:-1])


def synced(server, folder):
    found = server.cli("run", "--sync", folder, "find", "-not", "-type", "d", "-print0")
    return {path.removeprefix("./") for path in found.stdout.split("\0")[:-1]}


def upload_of(server, folder):
    done = server.cli("submit", "--sync", folder, "-o", "json", "true")
    return json.loads(done.stdout)["spec"]["upload"], done.stderr


def test_an_edit_reaches_the_example(server, tmp_path):
    folder = shutil.copytree(REPOSITORY / "examples/sync", tmp_path / "example")
    write(folder, {"model.ckpt": "large"})
    first = server.cli("run", "-f", folder / "job.yaml").stdout
    assert first.endswith("holds: job.yaml message.txt show.sh\n")
    write(folder, {"message.txt": "edited\n"})
    assert server.cli("run", "-f", "example/job.yaml", cwd=tmp_path).stdout.startswith("edited\n")


def test_every_kind_of_entry_arrives(server, code):
    long = "/".join(["d" * 90] * 3) + "/" + "f" * 200
    odd = os.fsdecode(b"odd \xff\n\xc3\xa9")
    files = {"tool": "#!/bin/sh\n", "empty": "", long: "deep", odd: "x" * 512, "n" * 100: "edge"}
    write(code, files | {".git/config": "no", "big": random.Random(1).randbytes(2_500_000)})
    (code / "tool").chmod(0o700)
    (code / "hollow").mkdir()
    (code / "link").symlink_to(long)
    (code / "outward").symlink_to("../elsewhere")
    os.mkfifo(code / "pipe")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(code / "socket"))
    done = server.cli("run", "--sync", code, "tar", "c", ".")
    assert "not synced: pipe and socket" in done.stderr
    assert "without their targets: outward" in done.stderr

    with tarfile.open(fileobj=io.BytesIO(os.fsencode(done.stdout))) as tar:
        members = {member.name.removeprefix("./"): member for member in tar}
        contents = {name: tar.extractfile(m).read() for name, m in members.items() if m.isfile()}
    assert contents == {name: (code / name).read_bytes() for name in [*files, "big"]}
    assert members["hollow"].isdir()
    assert (members["link"].linkname, members["outward"].linkname) == (long, "../elsewhere")
    assert [name for name in contents if members[name].mode & 0o100] == ["tool"]


def test_each_replica_and_attempt_starts_in_a_fresh_copy(server, code):
    write(code, {"sub/data": "original\n"})
    script = "cat data; echo changed >data; [ $BERTH_ATTEMPT = 1 ]"
    flags = ["--sync", code, "--workdir", "sub", "--retries", 1]
    assert server.cli("run", *flags, "--command", script).stdout == "original\n" * 2
    assert server.cli("run", *flags, "-r", 2, "cat", "data").stdout == "original\n" * 2
    assert (code / "sub/data").read_text() == "original\n"


def test_the_same_content_is_uploaded_once(server, code, tmp_path):
    write(code, {"b": "2", "a/c": "1"})
    first, remarks = upload_of(server, code)
    assert "2 files" in remarks and "the server had" not in remarks
    write(tmp_path / "copy", {"a/c": "1", "b": "2"})
    os.utime(tmp_path / "copy/b", (1, 1))
    second, remarks = upload_of(server, tmp_path / "copy")
    assert second == first and "which the server had" in remarks
    server.restart()
    assert server.cli("run", "--upload", first, "cat", "b").stdout == "2"


def test_a_batch_packs_once_and_a_dry_run_uploads_nothing(server, code):
    write(code, {"data": "x", "jobs.yaml": "{sync: ., command: cat data}\n---\n" * 3})
    dry = server.cli("submit", "-f", code / "jobs.yaml", "--dry-run")
    assert dry.stderr.count("would sync") == 1 and dry.stdout.count("would start now") == 3
    batch = server.cli("submit", "-f", code / "jobs.yaml")
    assert batch.stderr.count("synced") == 1 and "the server had" not in batch.stderr
    assert [server.logs(number, "-f") for number in batch.stdout.split()] == ["x"] * 3


def test_a_terminal_sees_progress(server, code):
    write(code, {"big": random.Random(1).randbytes(2_500_000)})
    master, slave = pty.openpty()
    with (
        open(master, "rb", buffering=0) as screen,
        open(slave, "wb") as terminal,
        server.spawn("submit", "--sync", code, "true", stderr=terminal),
    ):
        shown = read_until(screen, b"job 1 ")
    assert b"\rberth: packing " in shown and b"\rberth: uploading " in shown


def test_a_folder_past_the_limit_is_refused_with_its_largest_files(make_server, code):
    server = make_server(config={"limits": {"upload": "1Mi"}})
    noise = random.Random(1).randbytes
    write(code, {"runs/a.ckpt": noise(900_000), "runs/b.ckpt": noise(300_000), "train.py": "x"})
    refusal = server.cli("submit", "--sync", code, "true", check=False).stderr
    assert "limit of 1Mi" in refusal and ".gitignore" in refusal
    assert refusal.index("runs/a.ckpt") < refusal.index("runs/b.ckpt") < refusal.index("train.py")
    assert Rest(server).get("/v1/jobs")["jobs"] == []
    write(code, {".gitignore": "a.ckpt\n", "zeros": bytes(5_000_000)})
    assert synced(server, code) == {".gitignore", "runs/b.ckpt", "train.py", "zeros"}


def test_what_cannot_be_synced_is_named(server, code):
    write(code, {"file": "", "job.yaml": "command: pwd\nsync: missing\n", "all/.gitignore": "*"})
    for flags, cause in [
        (["--sync", code / "file"], "is not a folder"),
        (["-f", code / "job.yaml"], f"job.yaml:2: sync: cannot find {code}/missing"),
        (["--sync", code / "all"], "ignores every file"),
        (["--upload", "0" * 64], "--upload: "),
    ]:
        assert cause in server.cli("submit", *flags, "true", check=False).stderr
    (code / "file").chmod(0)
    # Root reads anything, unless it gives that up.
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    command = [*prefix, BUILD / "berth", "submit", "--sync", code, "true"]
    done = subprocess.run(command, env=server.environment(), capture_output=True, text=True)
    assert f"cannot read {code}/file: Permission denied" in done.stderr
    assert Rest(server).get("/v1/jobs")["jobs"] == []


def test_all_of_a_repositorys_rules_count_in_its_subfolder(server, code, tmp_path):
    git(code, "init", "-q")
    write(tmp_path, {"config/git/ignore": "*.swp\n"})
    write(code, {".git/info/exclude": "notes\n!b.swp\n", ".gitignore": "*.log\n/a/b/top\nout/\n"})
    write(code, {"a/.gitignore": "!keep.log\nb/data/\n"})
    expected = {"keep.log", "sub/top", "b.swp", "out/forced", "train.py"}
    ignored = {"x.log", "top", "notes", "a.swp", "data/x", "out/x"}
    write(code / "a/b", dict.fromkeys(expected | ignored, ""))
    git(code, "add", "-f", "a/b/out/forced")
    assert synced(server, code / "a/b") == kept_by_git(code / "a/b") == expected

    write(code / "a/b/module", {"x.log": "", "x.o": "", ".gitignore": "*.o"})
    git(code / "a/b/module", "init", "-q")
    assert synced(server, code / "a/b") == expected | {"module/x.log", "module/.gitignore"}


NAMES = ["a", "b", "ab", "a.c", "B1", "-", "]", "a b", "a ", "!a", "#a", "*", "\\"]
PIECES = [
    *[
        "a",
        "b",
        "ab",
        ".c",
        "*",
        "*",
        "*",
        "?",
        "/",
        "/",
        "/**/",
        "/**",
        "-",
        "]",
        " ",
        "\\ ",
        "\\",
    ],
    *[
        "[ab]",
        "[!a]",
        "[^b]",
        "[a-c]",
        "[c-a]",
        "[]a]",
        "[a-]",
        "[a/]",
        "[\\]]",
        "[a",
        "\\*",
        "\\\\",
    ],
    *["[[:upper:]]", "[[:digit:]-]", "[[:nope:]]", "[[:a]", "\\!a", "\\#a", "#a", "a/**/b"],
]


def random_rules(dice):
    lines = [
        dice.choice(["", "", "!"])
        + dice.choice(["", "", "", "/", "**/"])
        + "".join(dice.choices(PIECES, k=dice.choice([1, 1, 2, 2, 3])))
        + dice.choice(["", "", "", "/", "  ", "\r"])
        for _ in range(dice.randint(1, 5))
    ]
    return dice.choice(["", "", "\ufeff"]) + "\n".join(lines) + dice.choice(["", "\n"])


def grow(folder, dice, depth):
    folder.mkdir()
    if depth == 0 or dice.random() < 0.3:
        (folder / ".gitignore").write_text(random_rules(dice))
    for name in dice.sample(NAMES, 5):
        if depth < 3 and dice.random() < 0.3:
            grow(folder / name, dice, depth + 1)
        elif dice.random() < 0.1:
            (folder / name).symlink_to(".")
        else:
            (folder / name).touch()


def test_random_rules_leave_out_what_git_does(server, code):
    dice = seeded()
    for case in range(rounds(300)):
        grow(code / str(case), dice, 0)
    outside = synced(server, code)
    git(code, "init", "-q")
    assert git(code, "ls-files", "-oi", "--exclude-standard").count("\n") > 500
    assert outside == kept_by_git(code)
