"""Users' text stays text, and their archives stay in their folder."""

import base64
import csv
import hashlib
import io
import json
import tarfile
import unicodedata

import pytest

from harness.rest import Rest

# It would retitle a terminal, clear it by a C1 code, and reverse and isolate what follows.
HOSTILE = "x\x1b]0;title\x07\x9b2J\u202e\u2066\u061c\u2028\x7f\r\ny"
CONFIG = {"machine": {"name": "box", "cpu": 64, "memory": "256Gi", "gpus": 0}}
SHELL_AND_SQL = [
    "$(touch made)",
    "`touch made`",
    "'; touch made; '",
    "' OR ''='",
    "x'); DROP TABLE jobs; --",
]


@pytest.fixture
def server(make_server):
    return make_server("--listen", "127.0.0.1:0", config=CONFIG)


def shown(server, *words):
    """All that a command prints, in which nothing may act on a terminal."""
    done = server.cli(*words, check=False)
    text = done.stdout + done.stderr
    acting = {c for c in text if unicodedata.category(c) in ("Cc", "Cf", "Cs", "Zl")} - {"\n"}
    assert not acting, (words, text)
    return text


def test_no_verb_passes_on_what_would_act_on_a_terminal(server):
    fields = ["-e", f"NOTE={HOSTILE}", "--", "sh", "-c", 'printf "%s" "$0"; exit 1', HOSTILE]
    failed = server.submit(*fields)
    missing = server.submit("--", HOSTILE)
    nowhere = server.submit("--workdir", f"/{HOSTILE}", "true")
    for job in failed, missing, nowhere:
        server.wait(job, "failed")
    server.cli("nodes", "drain", "box", "--reason", HOSTILE)
    waiting = server.submit(*fields)

    for words in ("show", failed), ("show", missing), ("show", nowhere), ("nodes",):
        assert r"\x1b]0;title" in shown(server, *words), words
        assert "]0;title" in shown(server, *words, "-o", "json"), words
    assert server.job(failed)["spec"]["roles"][0]["env"]["NOTE"] == HOSTILE
    for verb in f"why {waiting}", f"why {missing}", "ls -a", f"wait {missing}", "pools", "token ls":
        shown(server, *verb.split())
        shown(server, *verb.split(), "-o", "json")
    shown(server, "nodes", "-o", "jgf")
    shown(server, "submit", "--dry-run", *fields)
    assert "\x1b" not in server.log() and "\u202e" not in server.log()


def test_refusals_quote_such_text_harmlessly(server, tmp_path):
    for flag in ["--name", "--queue", "--pool", "--image", "--cpu", "--array", "--exclude"]:
        assert "title" in shown(server, "submit", flag, HOSTILE, "true"), flag
    assert "control character" in shown(server, "submit", "--name", "a\u202eb", "true")
    (file := tmp_path / "keys.yaml").write_text(json.dumps({HOSTILE: 1}))
    for words in [
        ("submit", "-f", file),
        ("config", "check", file),
        ("config", "check", HOSTILE),
        ("server", "--backend", HOSTILE),
        ("simulate", HOSTILE),
        ("nodes", "drain", HOSTILE),
        ("show", HOSTILE),
        (HOSTILE,),
    ]:
        assert "title" in shown(server, *words), words
    assert json.loads(shown(server, "ls", "-a", "-o", "json"))["jobs"] == []


def test_a_traces_text_stays_text_in_the_report_and_the_schedule(server, tmp_path):
    columns = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time"
    too_large = HOSTILE.replace("\r\n", "")
    (pods := tmp_path / "pods.csv").write_text(
        f"{columns},scheduled_time\n=1+1,1000,1,0,0,,0,9,0\n{too_large},999000,1,0,0,,0,9,0\n"
    )
    (nodes := tmp_path / "nodes.json").write_text(server.cli("nodes", "-o", "json").stdout)
    out = tmp_path / "out.csv"
    assert r"\x1b]0;title" in shown(server, "simulate", pods, "--cluster", nodes, "--out", out)
    assert out.read_text().splitlines()[1].startswith("'=1+1,")


def test_a_users_name_is_no_formula_in_usage(server):
    for name in ["=1+1", "@A1", "-2", "ada"]:
        user = Rest(server).over_tcp("user", name)
        user.output(user.submit("sleep 0.01"))
    rows = csv.DictReader(io.StringIO(server.cli("usage", "--by", "user", "-o", "csv").stdout))
    assert {row["user"] for row in rows} == {"'=1+1", "'@A1", "'-2", "ada"}


def test_text_is_never_sql_or_shell_code(server):
    for text in SHELL_AND_SQL:
        flags = ["--name", text, "--idempotency-key", text, "-e", f"TEXT={text}"]
        script = 'printf "%s\\n" "$0" "$TEXT"'
        assert server.cli("run", *flags, "sh", "-c", script, text).stdout == f"{text}\n" * 2
        # A command that is one line goes to a shell, and its `args` must not.
        job = {"command": "printf %s", "args": [text]}
        assert server.cli("run", "-f", "-", input=json.dumps(job)).stdout == text
        listed = server.cli("ls", "-a", "--user", text, "-o", "json").stdout
        assert json.loads(listed)["jobs"] == []
    jobs = json.loads(server.cli("ls", "-a", "-o", "json").stdout)["jobs"]
    assert len(jobs) == 2 * len(SHELL_AND_SQL)
    assert {job["name"] for job in jobs} >= set(SHELL_AND_SQL)
    assert not list(server.folder.rglob("made"))


def upload(api, entries):
    """Sends an archive of (name, type, target) entries, and returns its id."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, kind, target in entries:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = kind, target
            entry.size = 3 if kind == tarfile.REGTYPE else 0
            archive.addfile(entry, io.BytesIO(b"bad"))
    data = packed.getvalue()
    digest = hashlib.sha256(data).hexdigest()
    part = {"size": len(data), "data": base64.b64encode(data).decode()}
    assert api.call("PUT", f"/v1/uploads/{digest}", part)[0] == 200
    return digest


def test_an_archive_cannot_write_outside_its_folder(server, tmp_path):
    (kept := tmp_path / "kept").write_text("good")
    file, link, hard = tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE
    climbing = "../" * 20 + str(kept)
    for entries, cause in [
        ([(str(kept), file, "")], "leads out"),
        ([(climbing, file, "")], "leads out"),
        ([("out", link, str(tmp_path)), ("out/kept", file, "")], "through a symlink"),
        ([("out", link, str(tmp_path)), ("same", hard, "out/kept")], "through a symlink"),
        ([("same", hard, climbing), ("same", file, "")], "leads out"),
        # The file replaces the link.
        ([("same", link, str(kept)), ("same", file, "")], None),
    ]:
        done = server.cli(
            "run", "--upload", upload(Rest(server), entries), "cat", "same", check=False
        )
        assert cause in done.stderr if cause else done.stdout == "bad", done
        assert kept.read_text() == "good" and list(tmp_path.iterdir()) == [kept]
